//! Area-preserving targets, in which every region and label is within one cell of its area in the source. This
//! objective is original to matchdown.
//!
//! Each region is a *group*, and so are the remaining pixels of each label. A group's *quota* is the sum, over
//! the cells, of its fraction of their voting pixels. The target assigns each cell to a group that has a pixel in
//! it, such that every group and every label gets the floor or the ceiling of its quota. Among those targets
//! it gives a cell to the most regions, then agrees with the most pixels, then changes the fewest cells.
//!
//! The fractions are a feasible fractional flow from cells through groups to labels, so an integer flow exists.
//! Only cells with several groups offer a choice: [`table`] lists them, [`problem`] builds their [`network`],
//! and [`flow`] solves it. Groups and cells enter in a canonical order, so the target is independent of layout,
//! threads and blocks.

mod depth_first;
mod flow;
mod groups;
mod network;
mod pairs;
mod problem;
mod residual;
mod table;
#[cfg(test)]
mod tests;

pub use table::CellTable;

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::geometry::Grid;
use crate::graph::{Assignment, Cost, Edge, Edges};
use crate::regions::Region;
use crate::rules::{Preserve, Rules};

/// `Preserve::Auto` keeps the region-preserving target only if it changes at most one cell in this many.
const CELLS_PER_AUTO_CHANGE: usize = 20;
/// `Preserve::Auto` keeps the region-preserving target only if it has this fraction of the foreground.
const MIN_AUTO_FOREGROUND_FRACTION: f64 = 0.75;

/// The pieces of a whole map, with its table on one grid.
pub struct AreaInput<'a> {
    pub table: CellTable,
    pub pieces: &'a [Region],
    /// Whether each piece is a region, and not background or a speck.
    pub is_region: &'a [bool],
    pub grid: &'a Grid,
    pub rules: &'a Rules,
}

pub struct AreaTarget<'a> {
    input: AreaInput<'a>,
    /// The logical index and the label of each cell that differs from majority, sorted.
    pub patch: Vec<(u64, Label)>,
}

impl<'a> AreaInput<'a> {
    pub fn solve(mut self, cancellation: &CancellationToken) -> Result<AreaTarget<'a>> {
        self.table.sort_cells();
        let patch = problem::solve(&self, cancellation)?;
        Ok(AreaTarget { input: self, patch })
    }

    /// Returns the area-preserving target, unless `Preserve::Auto` selects the target of `assignment`.
    pub fn solve_if_selected(
        mut self,
        assignment: &Assignment,
        cancellation: &CancellationToken,
    ) -> Result<Option<AreaTarget<'a>>> {
        self.table.sort_cells();
        if self.rules.preserve == Preserve::Auto {
            let mut patch = memory::collect(assignment.iter_patch(self.pieces))?;
            patch.sort_unstable();
            if self.is_acceptable_for_auto(&patch) {
                return Ok(None);
            }
        }
        self.solve(cancellation).map(Some)
    }

    fn is_acceptable_for_auto(&self, patch: &[(u64, Label)]) -> bool {
        if patch.len() > self.grid.target.size().div_ceil(CELLS_PER_AUTO_CHANGE) {
            return false;
        }
        let is_foreground = |label: Label| !self.rules.is_background(label);
        let uniform_counts = self.table.uniform_counts.iter().zip(self.pieces);
        let mut target_area: u64 =
            uniform_counts.filter(|(_, piece)| is_foreground(piece.label)).map(|(count, _)| count).sum();
        // The cells are in logical order, so this sum is the same for any blocks.
        let mut source_area = target_area as f64;
        for (cell, label) in self.table.iter_patched_cells(self.pieces, patch) {
            let entries = self.table.entries_of(cell).iter();
            let voter_count: u32 = entries.clone().map(|entry| entry.pixels).sum();
            let foreground = entries.filter(|entry| is_foreground(self.pieces[entry.piece as usize].label));
            source_area +=
                f64::from(foreground.map(|entry| entry.pixels).sum::<u32>()) / f64::from(voter_count);
            target_area += u64::from(is_foreground(label));
        }
        target_area as f64 >= MIN_AUTO_FOREGROUND_FRACTION * source_area
    }
}

impl AreaTarget<'_> {
    /// Matches the regions to the cells that have their label. The result's `lower_bound` is the number of
    /// regions that this target loses. It lists no region that has a cell without another piece.
    pub fn match_kept_regions(&self, cancellation: &CancellationToken) -> Result<Assignment> {
        let AreaInput { table, pieces, is_region, grid, rules } = &self.input;
        let is_settled =
            table.uniform_counts.iter().zip(*is_region).map(|(&count, is_region)| count > 0 || !is_region);
        let mut edges = Edges { settled: memory::collect(is_settled)?, list: Vec::new() };
        for (cell, label) in table.iter_patched_cells(pieces, &self.patch) {
            let first_edge = edges.list.len();
            let candidates = table.entries_of(cell).iter().map(|entry| entry.piece);
            let regions = candidates
                .filter(|&piece| !edges.settled[piece as usize] && pieces[piece as usize].label == label);
            edges.list.try_extend(regions.map(|region| Edge {
                cell: cell.index,
                region,
                cost: Cost::FREE,
            }))?;
            if let [edge] = &mut edges.list[first_edge..] {
                edge.cost = Cost::HELD;
            }
        }
        Assignment::solve(pieces, edges, grid.max_cell_area(), rules, cancellation)
    }

    /// Iterates over the labels of the cells that have voting pixels, with repeats.
    pub fn iter_labels(&self) -> impl Iterator<Item = Label> {
        let AreaInput { table, pieces, .. } = &self.input;
        let uniform = table.uniform_counts.iter().zip(*pieces).filter(|(count, _)| **count > 0);
        let mixed = table.iter_patched_cells(pieces, &self.patch);
        uniform.map(|(_, piece)| piece.label).chain(mixed.map(|(_, label)| label))
    }
}
