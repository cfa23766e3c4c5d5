//! The cells that exactly two groups share, which are most mixed cells. Each pair of groups has one arc.

use super::network::{Choice, Costs, Network};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec, HashMap};

/// The costs of giving a cell to the head of its arc in place of the tail, packed so that they sort quickly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Zeroable)]
struct PackedCosts(i32);

impl PackedCosts {
    const ZERO: Self = Self::new(0, 0);

    /// `change_count` is -1, 0 or 1.
    const fn new(pixel_loss: i32, change_count: i32) -> Self {
        Self(4 * pixel_loss + change_count + 1)
    }

    fn unpack(self) -> Costs {
        [0, self.0 >> 2, (self.0 & 3) - 1]
    }
}

#[derive(Default)]
pub struct PairCells {
    arc_of_pair: HashMap<[u32; 2], u32>,
    /// The tail and the head of each arc, and its number of cells.
    arcs: Vec<([u32; 2], u32)>,
    /// The arc and the costs of each cell, in logical order.
    cells: Vec<(u32, PackedCosts)>,
}

impl PairCells {
    /// Adds a cell whose choices are in ascending order of node.
    #[inline]
    pub fn add_cell(&mut self, tail: Choice, head: Choice) -> Result<()> {
        let pair = [tail.node, head.node];
        let arc = match self.cells.last() {
            Some(&(arc, _)) if self.arcs[arc as usize].0 == pair => arc,
            _ => self.find_or_insert_arc(pair)?,
        };
        self.arcs[arc as usize].1 += 1;
        let costs = PackedCosts::new(head.costs[1] - tail.costs[1], head.costs[2] - tail.costs[2]);
        self.cells.try_push((arc, costs))
    }

    fn find_or_insert_arc(&mut self, pair: [u32; 2]) -> Result<u32> {
        self.arc_of_pair.try_reserve(1)?;
        let arc = *self.arc_of_pair.entry(pair).or_insert(self.arcs.len() as u32);
        if arc as usize == self.arcs.len() {
            self.arcs.try_push((pair, 0))?;
        }
        Ok(arc)
    }

    /// Adds the arcs to `network`, which must have none yet. Each cell starts with its cheaper group.
    pub fn add_arcs(&self, network: &mut Network) -> Result<()> {
        let starts =
            self.arcs.iter().scan(0, |start, &(_, count)| Some(std::mem::replace(start, *start + count)));
        let mut cursors = memory::collect(starts)?;
        let mut units = memory::zeroed(self.cells.len())?;
        for &(arc, costs) in &self.cells {
            units[cursors[arc as usize] as usize] = costs;
            cursors[arc as usize] += 1;
        }
        for (&([tail, head], count), end) in self.arcs.iter().zip(cursors) {
            let units = &mut units[(end - count) as usize..end as usize];
            units.sort_unstable();
            network.excess[tail as usize] += i64::from(count);
            let flow = units.partition_point(|&costs| costs < PackedCosts::ZERO);
            network.add_arc(tail, head, end - count..end, flow as u32)?;
        }
        network.units.try_extend(units.into_iter().map(PackedCosts::unpack))
    }

    /// Iterates over the owners of the cells in the solved `network`.
    ///
    /// The flow of an arc determines how many of the cells at its marginal cost go to the head, but not which.
    /// They are spread evenly in logical order, so a thin strip becomes a dashed line and no side is favored.
    pub fn iter_owners(&self, network: &Network) -> Result<impl Iterator<Item = u32>> {
        let mut start = 0;
        let mut dividers = memory::collect(self.arcs.iter().zip(&network.arcs).map(|(&(_, count), arc)| {
            let units = &network.units[start..start + count as usize];
            let divider = TieDivider::new(units, arc.position as usize - start);
            start += count as usize;
            divider
        }))?;
        Ok(self.cells.iter().map(move |&(arc, costs)| {
            self.arcs[arc as usize].0[usize::from(dividers[arc as usize].goes_to_head(costs))]
        }))
    }
}

/// Bresenham's algorithm over the cells of one arc that have its marginal cost.
struct TieDivider {
    marginal_costs: PackedCosts,
    tied_count: u64,
    flowing_count: u64,
    accumulator: u64,
}

impl TieDivider {
    fn new(units: &[Costs], flow: usize) -> Self {
        let marginal = units[flow.saturating_sub(1)];
        let first_tied = units.partition_point(|&costs| costs < marginal);
        let tied_count = (units.partition_point(|&costs| costs <= marginal) - first_tied) as u64;
        Self {
            marginal_costs: PackedCosts::new(marginal[1], marginal[2]),
            tied_count,
            flowing_count: (flow - first_tied) as u64,
            accumulator: tied_count / 2,
        }
    }

    #[inline]
    fn goes_to_head(&mut self, costs: PackedCosts) -> bool {
        self.accumulator += u64::from(costs == self.marginal_costs) * self.flowing_count;
        let has_overflowed = self.accumulator >= self.tied_count;
        self.accumulator -= u64::from(has_overflowed) * self.tied_count;
        has_overflowed || costs < self.marginal_costs
    }
}
