//! The residual graph of a [`Network`] under one objective, as lists of incoming arcs.

use std::ops::Range;

use super::network::{Costs, Network};
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory;

/// The cost of a direction that has no residual capacity.
pub const SATURATED: i32 = i32::MAX;

/// A residual arc into a node: one direction of an arc, or one choice of a cell.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Link {
    /// The node that gives up a unit.
    pub tail: u32,
    pub cost: i32,
}

/// The arc or the cell behind a [`Link`].
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Origin {
    index: u32,
    is_cell: bool,
}

/// An objective's costs, divided by `2^shift` and rounded.
#[derive(Clone, Copy)]
pub struct CostScale {
    pub objective: usize,
    pub shift: u32,
}

impl CostScale {
    #[inline]
    pub fn apply(self, costs: &Costs) -> i32 {
        (costs[self.objective] + (1 << self.shift >> 1)) >> self.shift
    }
}

pub struct ResidualGraph<'a> {
    pub network: &'a mut Network,
    pub scale: CostScale,
    /// The first link of each node, and then the number of links.
    starts: Vec<u32>,
    pub links: Vec<Link>,
    origins: Vec<Origin>,
    /// The links at the tail and at the head of each arc.
    arc_links: Vec<[u32; 2]>,
    choice_links: Vec<u32>,
}

impl<'a> ResidualGraph<'a> {
    /// Lists the arcs and cells that can still change. Their costs are set by the `update` methods.
    pub fn new(network: &'a mut Network, scale: CostScale) -> Result<Self> {
        check_limit(MAX_COUNT, 2 * network.arcs.len() + network.choices.len(), "arcs between groups")?;
        let arcs = || network.arcs.iter().enumerate().filter(|(_, arc)| arc.min_position < arc.max_position);
        let cells = || network.cells.iter().enumerate().filter(|(_, cell)| cell.choice_range().len() > 1);
        // A counting sort. The count of node `n` is at `n + 2`, so that its cursor ends as the next start.
        let mut starts = memory::zeroed::<u32>(network.excess.len() + 2)?;
        let choice_nodes = cells().flat_map(|(_, cell)| &network.choices[cell.choice_range()]);
        let nodes =
            arcs().flat_map(|(_, arc)| [arc.tail, arc.head]).chain(choice_nodes.map(|choice| choice.node));
        nodes.for_each(|node| starts[node as usize + 2] += 1);
        for node in 2..starts.len() {
            starts[node] += starts[node - 1];
        }
        let link_count = starts[starts.len() - 1] as usize;
        let mut origins = memory::zeroed(link_count)?;
        let mut add_link = |node: u32, index: usize, is_cell: bool| {
            let link = starts[node as usize + 1];
            starts[node as usize + 1] += 1;
            origins[link as usize] = Origin { index: index as u32, is_cell };
            link
        };
        let mut arc_links = memory::zeroed(network.arcs.len())?;
        for (index, arc) in arcs() {
            arc_links[index] = [add_link(arc.tail, index, false), add_link(arc.head, index, false)];
        }
        let mut choice_links = memory::zeroed(network.choices.len())?;
        for (index, cell) in cells() {
            for choice in cell.choice_range() {
                choice_links[choice] = add_link(network.choices[choice].node, index, true);
            }
        }
        Ok(Self {
            network,
            scale,
            starts,
            links: memory::zeroed(link_count)?,
            origins,
            arc_links,
            choice_links,
        })
    }

    #[inline]
    pub fn link_range(&self, node: u32) -> Range<u32> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    #[inline]
    pub fn update_arc(&mut self, index: usize, position: u32) {
        self.network.set_position(index, position);
        let arc = self.network.arcs[index];
        let cost_of = |unit: u32| self.scale.apply(&self.network.units[unit as usize]);
        let forward = if position < arc.max_position { cost_of(position) } else { SATURATED };
        let backward = if position > arc.min_position { -cost_of(position - 1) } else { SATURATED };
        let [at_tail, at_head] = self.arc_links[index];
        self.links[at_tail as usize] = Link { tail: arc.head, cost: backward };
        self.links[at_head as usize] = Link { tail: arc.tail, cost: forward };
    }

    #[inline]
    pub fn update_cell(&mut self, index: usize, owner: u32) {
        self.network.set_owner(index, owner);
        let choices = &self.network.choices;
        let tail = choices[owner as usize].node;
        let owner_cost = self.scale.apply(&choices[owner as usize].costs);
        for choice in self.network.cells[index].choice_range() {
            let cost = self.scale.apply(&choices[choice].costs) - owner_cost;
            self.links[self.choice_links[choice] as usize] = Link { tail, cost };
        }
    }

    /// Moves one unit over a `link` of the node `head`.
    #[inline]
    pub fn push_unit(&mut self, link: u32, head: u32) {
        let Origin { index, is_cell } = self.origins[link as usize];
        let index = index as usize;
        if is_cell {
            let mut choices = self.network.cells[index].choice_range();
            let owner = choices.find(|&choice| self.network.choices[choice].node == head);
            self.update_cell(index, owner.expect("`head` is a choice of the cell") as u32);
        } else {
            let arc = self.network.arcs[index];
            self.update_arc(index, if arc.head == head { arc.position + 1 } else { arc.position - 1 });
        }
    }
}
