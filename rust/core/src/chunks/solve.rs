//! The central step of a chunked run: solves one level from the pruned summary of the whole map.

use super::{PrunedSummary, sort_and_dedup};
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::geometry::Grid;
use crate::graph::{Conflict, Edge};
use crate::pipeline::{LevelInput, SolvedLevel, Summary};
use crate::regions::{Region, SpeckFilter};
use crate::rules::Rules;

/// A region in a conflict.
pub struct ConflictRegion {
    pub region: Region,
    pub tier: u32,
    /// The logical index of its cell, if it is kept.
    pub cell: Option<u64>,
}

pub struct LevelResult {
    pub region_count: u64,
    pub speck_count: u64,
    /// The number of regions lost to `max_changed` or to the area quotas, in addition to the lower bound.
    pub dropped_count: usize,
    /// The logical index and the label of each cell that differs from majority.
    pub patch: Vec<(u64, Label)>,
    /// The labels present in the target, possibly including background.
    pub present_labels: Vec<Label>,
    /// The foreground labels of the source that are absent from the target.
    pub lost_labels: Vec<Label>,
    /// The regions of all conflicts, in the order of `conflicts`.
    pub conflict_regions: Vec<ConflictRegion>,
    pub conflicts: Vec<Conflict>,
    /// Whether the target is the area-preserving one.
    pub preserves_area: bool,
}

impl PrunedSummary {
    /// Solves the level on `grid`. The summary must cover the whole map and have exactly one level.
    pub fn solve(self, grid: &Grid, rules: &Rules, cancellation: &CancellationToken) -> Result<LevelResult> {
        let Self { summary, pruned } = self.prune(rules, cancellation)?;
        let max_cell_area = grid.max_cell_area();
        let Summary { pieces: regions, mut levels, faces, .. } = summary;
        drop(faces);
        let summary = levels.remove(0);
        let edges = &summary.edges;
        let (mut region_count, mut speck_count) = pruned.count_for_grid(max_cell_area);
        let speck_filter = SpeckFilter::new(&regions, rules)?;
        let mut is_present = memory::collect(edges.settled.iter().copied())?;
        for piece in regions.iter().filter(|piece| !rules.is_background(piece.label)) {
            *if speck_filter.is_speck(piece, max_cell_area) {
                &mut speck_count
            } else {
                &mut region_count
            } += 1;
        }
        // A speck is never assigned a cell, but its label may have the majority in one.
        let is_speck_majority = |edge: &Edge| {
            !edge.cost.changes_cell() && speck_filter.is_speck(&regions[edge.region as usize], max_cell_area)
        };
        let speck_edges = memory::collect(edges.list.iter().copied().filter(is_speck_majority))?;
        let is_region = speck_filter.select_regions(&regions, max_cell_area)?;
        drop(speck_filter);
        let solved = LevelInput { summary, pieces: &regions, is_region: &is_region }.solve(
            grid,
            rules,
            cancellation,
        )?;
        let mut patch = solved.collect_patch()?;
        patch.sort_unstable();
        let SolvedLevel { assignment, area_target, .. } = solved;
        let area_matching =
            area_target.as_ref().map(|target| target.match_kept_regions(cancellation)).transpose()?;
        let dropped_count = area_matching
            .as_ref()
            .map_or(assignment.dropped_count(), |kept| kept.lower_bound - assignment.lower_bound);

        let mut tiers_and_cells = memory::filled(regions.len(), (0, None))?;
        for (region, cell) in area_matching.as_ref().unwrap_or(&assignment).iter_assigned_cells() {
            is_present[region as usize] = cell.is_some();
            tiers_and_cells[region as usize].1 = cell;
        }
        assignment.iter_tiers().for_each(|(region, tier)| tiers_and_cells[region as usize].0 = tier);
        let conflicts = assignment.into_conflicts()?;
        let members = conflicts.iter().flat_map(|conflict| &conflict.regions);
        let conflict_regions = memory::collect(members.map(|&member| {
            let (tier, cell) = tiers_and_cells[member as usize];
            ConflictRegion { region: regions[member as usize], tier, cell }
        }))?;
        drop(tiers_and_cells);

        let mut present_labels = pruned.labels;
        if let Some(target) = &area_target {
            present_labels.try_extend(target.iter_labels())?;
        } else {
            for edge in speck_edges {
                is_present[edge.region as usize] |=
                    patch.binary_search_by_key(&edge.cell, |&(cell, _)| cell).is_err();
            }
            present_labels.try_extend(
                regions.iter().zip(is_present).filter(|pair| pair.1).map(|(region, _)| region.label),
            )?;
            present_labels.try_extend(patch.iter().map(|&(_, label)| label))?;
        }
        sort_and_dedup(&mut present_labels);
        let is_lost =
            |label: &Label| !rules.is_background(*label) && present_labels.binary_search(label).is_err();
        let mut lost_labels = memory::collect(regions.iter().map(|region| region.label).filter(is_lost))?;
        sort_and_dedup(&mut lost_labels);

        Ok(LevelResult {
            region_count,
            speck_count,
            dropped_count,
            patch,
            present_labels,
            lost_labels,
            conflict_regions,
            conflicts,
            preserves_area: area_target.is_some(),
        })
    }
}
