//! Computes a level's exact target from its edges and its majority target.

use std::sync::Arc;

use super::{Level, LevelSummary};
use crate::area::{AreaInput, AreaTarget};
use crate::base::context::{CancellationToken, Context};
use crate::base::error::Result;
use crate::base::memory;
use crate::base::pixel::{Label, Pixel, iter_differences};
use crate::geometry::Grid;
use crate::graph::{Assignment, Conflict};
use crate::regions::{Region, RegionMap};
use crate::repair::repair;
use crate::rules::{Preserve, Rules};

/// The report data of one solved level.
pub struct Solution {
    /// Shared between levels that have the same specks.
    pub map: Arc<RegionMap>,
    pub lower_bound: usize,
    /// The number of regions lost to `max_changed` or to the area quotas, in addition to `lower_bound`.
    pub dropped_count: usize,
    pub majority_lost_count: usize,
    /// The target offset and the majority label of each cell that differs from majority.
    pub changes: Vec<(usize, Label)>,
    /// Their region indices refer to `map`.
    pub conflicts: Vec<Conflict>,
    /// Whether the target is the area-preserving one.
    pub preserves_area: bool,
}

/// The pieces of a whole map, and its summary on one grid.
pub(crate) struct LevelInput<'a> {
    pub summary: LevelSummary,
    pub pieces: &'a [Region],
    /// Whether each piece is a region. It may be empty if `summary` has no table.
    pub is_region: &'a [bool],
}

/// The region-preserving assignment of a level, and the area-preserving target if that is selected.
pub(crate) struct SolvedLevel<'a> {
    pieces: &'a [Region],
    pub assignment: Assignment,
    pub area_target: Option<AreaTarget<'a>>,
}

impl<'a> LevelInput<'a> {
    pub fn solve(
        self,
        grid: &'a Grid,
        rules: &'a Rules,
        cancellation: &CancellationToken,
    ) -> Result<SolvedLevel<'a>> {
        let Self { summary: LevelSummary { edges, table }, pieces, is_region } = self;
        let mut assignment = Assignment::solve(pieces, edges, grid.max_cell_area(), rules, cancellation)?;
        assignment.enforce_change_limit(rules.max_changed_cells(grid.target.size()), pieces, cancellation)?;
        let area_target = match table {
            Some(table) => AreaInput { table, pieces, is_region, grid, rules }
                .solve_if_selected(&assignment, cancellation)?,
            None => None,
        };
        Ok(SolvedLevel { pieces, assignment, area_target })
    }
}

impl SolvedLevel<'_> {
    /// Returns the logical index and the label of each cell that differs from majority.
    pub fn collect_patch(&self) -> Result<Vec<(u64, Label)>> {
        match &self.area_target {
            Some(target) => memory::collect(target.patch.iter().copied()),
            None => memory::collect(self.assignment.iter_patch(self.pieces)),
        }
    }
}

impl<T: Pixel> Level<'_, T> {
    /// Returns an iterator that writes `patch` into the target, and yields each cell's offset and old label.
    fn apply_patch(&mut self, patch: &[(u64, Label)]) -> impl Iterator<Item = (usize, Label)> {
        let layout = &self.grid.target;
        patch.iter().map(|&(cell, label)| {
            let offset = layout.offset(layout.unravel_index(cell));
            (offset, std::mem::replace(&mut self.target[offset], T::from_label(label)).into())
        })
    }

    /// Turns the majority target into the exact one, without the data for a report.
    pub(crate) fn write_target(&mut self, input: LevelInput, rules: &Rules, context: Context) -> Result<()> {
        let grid = self.grid;
        let patch = match input.summary {
            LevelSummary { table: Some(table), .. } if rules.preserve == Preserve::Area => {
                let LevelInput { pieces, is_region, .. } = input;
                AreaInput { table, pieces, is_region, grid, rules }.solve(context.cancellation)?.patch
            }
            LevelSummary { table: None, edges } if edges.list.is_empty() => return Ok(()),
            summary => {
                LevelInput { summary, ..input }.solve(grid, rules, context.cancellation)?.collect_patch()?
            }
        };
        self.apply_patch(&patch).for_each(drop);
        Ok(())
    }

    /// Writes the exact target, runs the local search if `rules` enable it, and returns the report
    /// data. `build_map` is called after the matching's memory is freed. It returns the source's region map
    /// and the index in that map of each of the pieces of `input`.
    pub(crate) fn solve<'m>(
        &mut self,
        input: LevelInput,
        build_map: impl FnOnce() -> Result<(Arc<RegionMap>, Option<&'m [u32]>)>,
        rules: &Rules,
        context: Context,
    ) -> Result<Solution> {
        let uses_local_search = rules.repair || rules.intact;
        let majority = memory::collect(self.target.iter().copied().take(if uses_local_search {
            usize::MAX
        } else {
            0
        }))?;
        let solved = input.solve(self.grid, rules, context.cancellation)?;
        let mut changes = memory::collect(self.apply_patch(&solved.collect_patch()?))?;
        let SolvedLevel { assignment, area_target, .. } = solved;
        let lower_bound = assignment.lower_bound;
        let preserves_area = area_target.is_some();
        let mut dropped_count = match area_target {
            Some(target) => target.match_kept_regions(context.cancellation)?.lower_bound - lower_bound,
            None => assignment.dropped_count(),
        };
        let majority_lost_count = if changes.is_empty() {
            lower_bound + dropped_count
        } else {
            assignment.count_lost_by_majority(context.cancellation)?
        };
        let mut conflicts = assignment.into_conflicts()?;
        let (map, new_indices) = build_map()?;
        for Conflict { regions, .. } in &mut conflicts {
            for region in &mut *regions {
                *region = new_indices.map_or(*region, |new_indices| new_indices[*region as usize]);
            }
            regions.sort_unstable();
        }
        if uses_local_search {
            dropped_count = repair(&map, self.grid, self.target, &majority, dropped_count, rules, context)?;
            changes = memory::collect(
                iter_differences(&majority, self.target).map(|offset| (offset, majority[offset].into())),
            )?;
        }
        Ok(Solution {
            map,
            lower_bound,
            dropped_count,
            majority_lost_count,
            changes,
            conflicts,
            preserves_area,
        })
    }
}
