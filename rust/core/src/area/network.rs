//! A flow network whose unit of flow is one cell.
//!
//! A cell that two groups share is one unit of the [`Arc`] between them. The units of an arc are sorted by
//! cost, so its marginal cost is one lookup however many cells it has. A cell that more groups share is a
//! [`SharedCell`], which acts as an arc from its current owner to each other group.

use std::ops::Range;

use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::FallibleVec;

/// The number of objectives, which are minimized in order.
pub const OBJECTIVE_COUNT: usize = 3;

/// The cost of one unit under each objective.
pub type Costs = [i32; OBJECTIVE_COUNT];

#[derive(Clone, Copy)]
pub struct Arc {
    pub tail: u32,
    pub head: u32,
    /// The index in `Network::units` of the first unit that does not flow. Earlier units of the arc do.
    pub position: u32,
    /// The lower bound of `position` that keeps the solved objectives optimal.
    pub min_position: u32,
    /// The upper bound of `position` that keeps the solved objectives optimal.
    pub max_position: u32,
}

/// A node that may own a [`SharedCell`].
#[derive(Clone, Copy)]
pub struct Choice {
    pub node: u32,
    pub costs: Costs,
}

#[derive(Clone, Copy)]
pub struct SharedCell {
    /// The index in `Network::choices` of the current owner.
    pub owner: u32,
    pub first_choice: u32,
    /// The end of the choices that keep the solved objectives optimal.
    pub end_choice: u32,
}

impl SharedCell {
    #[inline]
    pub fn choice_range(self) -> Range<usize> {
        self.first_choice as usize..self.end_choice as usize
    }
}

#[derive(Default)]
#[cfg_attr(test, derive(Clone))]
pub struct Network {
    /// The inflow minus the outflow of each node. A flow is feasible when all are zero.
    pub excess: Vec<i64>,
    pub arcs: Vec<Arc>,
    pub units: Vec<Costs>,
    pub cells: Vec<SharedCell>,
    pub choices: Vec<Choice>,
}

impl Network {
    /// Adds a node, and returns its index.
    pub fn add_node(&mut self, excess: i64) -> Result<u32> {
        self.excess.try_push(excess)?;
        Ok(self.excess.len() as u32 - 1)
    }

    /// Adds an arc over `units`, which must be sorted. The first `flow` of them flow.
    pub fn add_arc(&mut self, tail: u32, head: u32, units: Range<u32>, flow: u32) -> Result<()> {
        self.excess[tail as usize] -= i64::from(flow);
        self.excess[head as usize] += i64::from(flow);
        let position = units.start + flow;
        self.arcs.try_push(Arc { tail, head, position, min_position: units.start, max_position: units.end })
    }

    /// Adds an arc of capacity 1.
    pub fn add_unit_arc(&mut self, tail: u32, head: u32, costs: Costs, is_flowing: bool) -> Result<()> {
        let unit = self.units.len() as u32;
        self.units.try_push(costs)?;
        self.add_arc(tail, head, unit..unit + 1, u32::from(is_flowing))
    }

    /// Adds a cell that belongs to its cheapest choice.
    pub fn add_cell(&mut self, choices: impl Iterator<Item = Choice>) -> Result<()> {
        let first = self.choices.len();
        self.choices.try_extend(choices)?;
        let end = self.choices.len();
        check_limit(MAX_COUNT, end, "pairs of a group and a mixed cell")?;
        let owner = (first..end).min_by_key(|&choice| self.choices[choice].costs).unwrap_or(first);
        self.excess[self.choices[owner].node as usize] += 1;
        self.cells.try_push(SharedCell {
            owner: owner as u32,
            first_choice: first as u32,
            end_choice: end as u32,
        })
    }

    #[inline]
    pub fn set_position(&mut self, arc: usize, position: u32) {
        let arc = &mut self.arcs[arc];
        let flow = i64::from(position) - i64::from(std::mem::replace(&mut arc.position, position));
        self.excess[arc.tail as usize] -= flow;
        self.excess[arc.head as usize] += flow;
    }

    #[inline]
    pub fn set_owner(&mut self, cell: usize, choice: u32) {
        let previous = std::mem::replace(&mut self.cells[cell].owner, choice);
        self.excess[self.choices[previous as usize].node as usize] -= 1;
        self.excess[self.choices[choice as usize].node as usize] += 1;
    }
}
