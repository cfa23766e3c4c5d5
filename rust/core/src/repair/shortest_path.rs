//! Finds the cheapest path from one component of a region to any of its other cells.
//!
//! A path consists of cells in which the region has a pixel, and Dijkstra's algorithm finds the one that
//! loses the fewest pixels.
//!
//! ```text
//! # # + . . . .      #  cells that the region owns
//! . + + + . . .      +  cells in which it has pixels, but not the majority
//! . . . + # # #      .  cells in which it has none
//! ```
//!
//! All searches share a visit budget, so together they cost O(n log n) in the cells of the target.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::flood_fill::FloodFill;
use super::state::{Move, SearchState};
use crate::NONE;
use crate::analysis::Overlay;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// The visit budget has one term per cell of the target, and one per path search.
const VISITS_PER_CELL: usize = 4;
const VISITS_PER_PATH: usize = 64;

/// A node of the search tree: the move that assigns its cell, and the index of its parent node.
#[derive(Clone, Copy)]
struct PathNode {
    assignment: Move,
    parent: u32,
}

/// The buffers and the visit budget that all path searches share.
#[derive(Default)]
pub struct PathBuffers {
    /// For each cell, a Bloom-style filter with bit `region % 8` set for each region that has a pixel in it.
    /// It avoids counting most cells that do not contain a region. Empty until the first search.
    region_filter: Vec<u8>,
    visit_budget: usize,
    nodes: Vec<PathNode>,
    /// The cost of a path, its last node, and whether the cost already includes that node's contact penalty.
    queue: BinaryHeap<Reverse<(u64, u32, bool)>>,
}

/// One shortest-path search, which starts from the cells of the last flood fill.
pub struct PathFinder<'a, 'b> {
    pub state: &'b mut SearchState<'a>,
    pub flood_fill: &'b mut FloodFill<'a>,
    pub buffers: &'b mut PathBuffers,
}

impl PathFinder<'_, '_> {
    /// Returns the moves of the path, starting at the filled component, and the cell of `region` at which it
    /// ends.
    pub fn find_cheapest_path(&mut self, region: u32) -> Result<Option<(Vec<Move>, usize)>> {
        let overlay @ Overlay { padded_grid, .. } = self.state.overlay;
        if self.buffers.region_filter.is_empty() {
            let mut region_filter = memory::zeroed::<u8>(padded_grid.size)?;
            for footprint in &overlay.footprints {
                overlay
                    .iter_footprint_cells(footprint)
                    .for_each(|cell| region_filter[cell] |= 1 << (footprint.region % 8));
            }
            self.buffers.region_filter = region_filter;
            self.buffers.visit_budget = VISITS_PER_CELL * overlay.cells.count();
        }
        self.buffers.nodes.clear();
        self.buffers.queue.clear();
        self.buffers.visit_budget += VISITS_PER_PATH;
        // Most cells adjacent to the component lead only to other such cells, and need not be counted.
        let mut frontier = Vec::new();
        for index in 0..self.flood_fill.cells.len() {
            for cell in padded_grid
                .filter_neighbors(self.flood_fill.cells[index], &|next| self.is_candidate(next, region))
            {
                self.flood_fill.mark_visited(cell);
                frontier.try_push(cell)?;
            }
        }
        for cell in frontier {
            if padded_grid.filter_neighbors(cell, &|next| self.is_candidate(next, region)).next().is_some() {
                self.push_node(cell, (0, NONE), region)?;
            }
        }
        while let Some(Reverse((cost, node_index, has_penalty))) = self.buffers.queue.pop() {
            let state = &*self.state;
            let cell = self.buffers.nodes[node_index as usize].assignment.cell;
            let owners = &state.owners.owner_of_cell;
            let creates_contact = |other: usize| {
                state
                    .find_violating_pair([region, owners[other]])
                    .is_some_and(|pair| !state.contact_counts.contains(pair))
            };
            if !has_penalty && padded_grid.neighbors(cell).any(creates_contact) {
                self.buffers.queue.push(Reverse((cost + self.penalty(), node_index, true)));
            } else if let Some(end) = padded_grid
                .neighbors(cell)
                .find(|&end| owners[end] == region && !self.flood_fill.is_visited(end))
            {
                let get_node = |node_index: u32| self.buffers.nodes.get(node_index as usize);
                let nodes_to_start =
                    std::iter::successors(get_node(node_index), |node| get_node(node.parent));
                let mut path = memory::collect(nodes_to_start.map(|node| node.assignment))?;
                path.reverse();
                return Ok(Some((path, end)));
            } else {
                for next in padded_grid.filter_neighbors(cell, &|next| self.is_candidate(next, region)) {
                    self.flood_fill.mark_visited(next);
                    self.push_node(next, (cost, node_index), region)?;
                }
            }
        }
        Ok(None)
    }

    /// Returns the extra cost of a step that causes a violation.
    fn penalty(&self) -> u64 {
        2 * self.state.overlay.cells.grid.max_cell_area() as u64
    }

    /// Returns true for every unvisited `cell` in which `region` has a pixel, with few false positives.
    #[inline]
    fn is_candidate(&self, cell: usize, region: u32) -> bool {
        self.buffers.region_filter[cell] >> (region % 8) & u8::from(!self.flood_fill.is_visited(cell)) != 0
    }

    /// Queues `cell`. The cost of a step depends only on its cell, so the first path to reach a cell is the
    /// cheapest.
    fn push_node(&mut self, cell: usize, (cost, parent): (u64, u32), region: u32) -> Result<()> {
        let Some(visit_budget) = self.buffers.visit_budget.checked_sub(1) else { return Ok(()) };
        self.buffers.visit_budget = visit_budget;
        self.state.overlay.context.cancellation.check_periodically(visit_budget)?;
        let Some(assignment) = self.state.find_assignment(cell, region)? else { return Ok(()) };
        let evicts_owner = self.state.owners.cell_count(self.state.owners.owner_of_cell[cell]) == Some(1);
        let cost = cost + 1 + assignment.pixels_lost.max(0) as u64 + u64::from(evicts_owner) * self.penalty();
        self.buffers.queue.try_reserve(1)?;
        self.buffers.queue.push(Reverse((cost, self.buffers.nodes.len() as u32, false)));
        self.buffers.nodes.try_push(PathNode { assignment, parent })
    }
}
