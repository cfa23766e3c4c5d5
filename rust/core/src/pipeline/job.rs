//! The pipeline for an in-memory map: summarize its blocks, merge, solve and patch.

use std::sync::Arc;

use super::blocks::BlockPartition;
use super::{Level, LevelInput, LevelSummary, ResolvedSummary, Solution, Summary};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory;
use crate::base::pixel::Pixel;
use crate::geometry::{Grid, Layout};
use crate::regions::{BlockRuns, Region, RegionMap, Runs, SpeckFilter};
use crate::rules::{Preserve, Rules};

/// One map with its options and execution context.
#[derive(Clone, Copy)]
pub struct Job<'a, T> {
    pub pixels: &'a [T],
    pub layout: &'a Layout,
    pub rules: &'a Rules,
    pub context: Context<'a>,
}

impl<T: Pixel> Job<'_, T> {
    /// Writes the exact target of each level.
    pub fn downsample(self, levels: &mut [Level<T>]) -> Result<()> {
        let Self { rules, context, .. } = self;
        if rules.repair || rules.intact {
            return self.solve(levels).map(drop);
        }
        let partition = BlockPartition::new(self, levels);
        if context.thread_count > 1 && levels.len() > 1 && partition.max_block_fraction() > 0.9 {
            // Levels with fractional scales may share no cell boundary, so parallelize over levels instead.
            let groups = levels.chunks_mut(levels.len().div_ceil(context.thread_count));
            return context
                .parallel_map(groups, |levels, context| Job { context, ..self }.downsample(levels))
                .map(drop);
        }
        let (ResolvedSummary { regions, levels: summaries, .. }, _) =
            self.summarize(&partition, levels, false)?;
        let select_regions =
            |grid: &Grid| SpeckFilter::new(&regions, rules)?.select_regions(&regions, grid.max_cell_area());
        let write_level = |(level, summary): (&mut Level<T>, LevelSummary), context: Context| {
            let is_region = if summary.table.is_some() { select_regions(level.grid)? } else { Vec::new() };
            level.write_target(
                LevelInput { summary, pieces: &regions, is_region: &is_region },
                rules,
                context,
            )
        };
        // Only the flow problems take long enough to pay for threads.
        let thread_count = if rules.preserve == Preserve::Regions { 1 } else { context.thread_count };
        Context { thread_count, ..context }
            .parallel_map(levels.iter_mut().zip(summaries), write_level)
            .map(drop)
    }

    /// Writes the exact target of each level, and returns the data for its report.
    pub fn solve(self, levels: &mut [Level<T>]) -> Result<Vec<Solution>> {
        let (ResolvedSummary { regions, region_of_piece, levels: summaries }, runs) =
            self.summarize(&BlockPartition::new(self, levels), levels, true)?;
        let speck_filter = SpeckFilter::new(&regions, self.rules)?;
        let mut solutions = Vec::new();
        let mut cached_map = None::<(Vec<bool>, Arc<RegionMap>, Vec<u32>)>;
        for (level, summary) in levels.iter_mut().zip(summaries) {
            let cached_map = &mut cached_map;
            let is_region = speck_filter.select_regions(&regions, level.grid.max_cell_area())?;
            let map = || {
                // Moving the reference into the closure lets the result borrow from it.
                let cached_map = cached_map;
                let entry = match cached_map.take() {
                    Some(cached) if cached.0 == is_region => cached,
                    _ => {
                        let (map, new_indices) =
                            self.merge_blocks(&runs, &region_of_piece, &regions, &is_region)?;
                        (memory::collect(is_region.iter().copied())?, Arc::new(map), new_indices)
                    }
                };
                let (_, map, new_indices) = Option::insert(cached_map, entry);
                Ok((Arc::clone(map), Some(&new_indices[..])))
            };
            let input = LevelInput { summary, pieces: &regions, is_region: &is_region };
            solutions.push(level.solve(input, map, self.rules, self.context)?);
        }
        Ok(solutions)
    }

    /// Labels the regions of the map. `max_cell_area` determines which pieces are specks.
    pub fn build_region_map(self, max_cell_area: usize) -> Result<RegionMap> {
        let (ResolvedSummary { regions, region_of_piece, .. }, runs) =
            self.summarize(&BlockPartition::new(self, &[]), &mut [], true)?;
        let is_region = SpeckFilter::new(&regions, self.rules)?.select_regions(&regions, max_cell_area)?;
        Ok(self.merge_blocks(&runs, &region_of_piece, &regions, &is_region)?.0)
    }

    /// Returns the region map of `blocks`, and the index in it of each of `regions`.
    fn merge_blocks(
        self,
        blocks: &[BlockRuns],
        region_of_piece: &[u32],
        regions: &[Region],
        is_region: &[bool],
    ) -> Result<(RegionMap, Vec<u32>)> {
        RegionMap::new(*self.layout, regions, is_region, self.rules, |new_indices| {
            let new_indices =
                memory::collect(region_of_piece.iter().map(|&region| new_indices[region as usize]))?;
            Runs::concatenate(self.layout.shape, blocks, &new_indices, self.context)
        })
    }

    /// Writes the majority target of each level, without the matching.
    pub fn pool_majority(self, levels: &mut [Level<T>]) -> Result<()> {
        let pooled = BlockPartition::new(self, levels).map_blocks(self, levels, |source, levels, context| {
            levels.iter_mut().try_for_each(|level| source.pool_majority(level, self.rules, context))
        });
        pooled.map(drop)
    }

    /// Summarizes and merges all blocks. If `keep_runs` is set, also returns each block's runs and piece
    /// count.
    fn summarize(
        self,
        partition: &BlockPartition,
        levels: &mut [Level<T>],
        keep_runs: bool,
    ) -> Result<(ResolvedSummary, Vec<BlockRuns>)> {
        let blocks = partition.map_blocks(self, levels, |source, levels, context| {
            let (summary, runs) = Summary::build(source, levels, keep_runs, self.rules, context)?;
            let kept_runs = keep_runs.then_some((runs, summary.pieces.len()));
            Ok((summary, kept_runs))
        })?;
        let (mut summaries, runs): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        let mut merged = summaries.remove(0);
        for next in summaries {
            merged.merge(next, partition.axis, self.rules)?;
        }
        Ok((merged.resolve(self.rules)?, runs.into_iter().flatten().collect()))
    }
}
