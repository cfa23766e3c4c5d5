//! Tests the connectivity of a region's cells by flood fill.
//!
//! Removing cells from a region cannot split it if its cells adjacent to them are still connected. This is
//! the *simple point* test of digital topology, extended from one cell's neighborhood to a few steps. Longer
//! detours are not found, so the test may reject a valid change, but it never accepts one that splits a
//! region, and its cost is bounded.

use std::collections::VecDeque;

use crate::analysis::PaddedGrid;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// The maximum distance, in steps, that a search moves from the last endpoint that it reached.
const MAX_DETOUR_STEPS: u32 = 4;
/// The number of visited cells after which a search expands only from endpoints.
const MAX_VISITS: usize = 200;
/// The maximum size of a small component. It is below `MAX_DETOUR_STEPS`, so a fill always covers one
/// completely.
const MAX_SMALL_COMPONENT_CELLS: usize = 3;

/// The result of a fill that did not reach all endpoints.
#[derive(Clone, Copy)]
pub struct Split {
    pub region: u32,
    /// Whether the fill covered a complete component of at most [`MAX_SMALL_COMPONENT_CELLS`] cells.
    pub is_small_component: bool,
}

pub struct FloodFill<'a> {
    padded_grid: &'a PaddedGrid,
    /// For each cell, the `generation` of the last fill that visited it. `generation - 1` marks an unvisited
    /// endpoint.
    stamps: Vec<u32>,
    generation: u32,
    /// The cells visited by the last fill.
    pub cells: Vec<usize>,
    /// The cells to expand, each with its distance from the last endpoint reached.
    queue: VecDeque<(usize, u32)>,
}

impl<'a> FloodFill<'a> {
    pub fn new(padded_grid: &'a PaddedGrid) -> Self {
        Self { padded_grid, stamps: Vec::new(), generation: 0, cells: Vec::new(), queue: VecDeque::new() }
    }

    fn start(&mut self, cell: usize) -> Result<()> {
        if self.stamps.is_empty() || self.generation > u32::MAX - 2 {
            self.stamps = memory::zeroed(self.padded_grid.size)?;
            self.generation = 0;
        }
        self.generation += 2;
        self.cells.clear();
        self.mark_visited(cell);
        self.cells.try_push(cell)
    }

    #[inline]
    pub fn is_visited(&self, cell: usize) -> bool {
        self.stamps[cell] == self.generation
    }

    /// Marks `cell` as visited, and returns whether it was unvisited.
    #[inline]
    pub fn mark_visited(&mut self, cell: usize) -> bool {
        std::mem::replace(&mut self.stamps[cell], self.generation) != self.generation
    }

    /// Visits all cells that are connected to `first` and have the same owner.
    pub fn fill(&mut self, owners: &[u32], first: usize) -> Result<()> {
        self.start(first)?;
        let padded_grid = self.padded_grid;
        let mut head = 0;
        while head < self.cells.len() {
            for next in padded_grid.neighbors(self.cells[head]) {
                if owners[next] == owners[first] && self.mark_visited(next) {
                    self.cells.try_push(next)?;
                }
            }
            head += 1;
        }
        Ok(())
    }

    /// Searches for short paths between `endpoints`, which have one owner. If they are disconnected, `cells`
    /// is one side of the split: the small component if there is one.
    pub fn find_split(&mut self, owners: &[u32], endpoints: &[usize]) -> Result<Option<Split>> {
        let Some(&first) = endpoints.first() else { return Ok(None) };
        let split = self.connect(owners, first, endpoints)?;
        match endpoints.iter().find(|&&endpoint| !self.is_visited(endpoint)) {
            Some(&other) if self.cells.len() > MAX_SMALL_COMPONENT_CELLS => {
                self.connect(owners, other, endpoints)
            }
            _ => Ok(split),
        }
    }

    fn connect(&mut self, owners: &[u32], first: usize, endpoints: &[usize]) -> Result<Option<Split>> {
        self.start(first)?;
        let padded_grid = self.padded_grid;
        let endpoint_stamp = self.generation - 1;
        let region = owners[first];
        let others = endpoints.iter().filter(|&&endpoint| endpoint != first);
        let mut unreached_count = others
            .filter(|&&endpoint| {
                std::mem::replace(&mut self.stamps[endpoint], endpoint_stamp) != endpoint_stamp
            })
            .count();
        self.queue.clear();
        self.queue.push_back((first, 0));
        while unreached_count > 0 {
            let Some((cell, steps)) = self.queue.pop_front() else {
                return Ok(Some(Split {
                    region,
                    is_small_component: self.cells.len() <= MAX_SMALL_COMPONENT_CELLS,
                }));
            };
            if steps == MAX_DETOUR_STEPS || (steps > 0 && self.cells.len() > MAX_VISITS) {
                continue;
            }
            for next in padded_grid.neighbors(cell).filter(|&next| owners[next] == region) {
                let is_endpoint = self.stamps[next] == endpoint_stamp;
                if self.mark_visited(next) {
                    self.cells.try_push(next)?;
                    unreached_count -= usize::from(is_endpoint);
                    if is_endpoint {
                        self.queue.push_front((next, 0));
                    } else {
                        self.queue.push_back((next, steps + 1));
                    }
                }
            }
        }
        Ok(None)
    }
}
