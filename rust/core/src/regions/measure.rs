//! The area and the first pixel of each region, from its runs.
//!
//! Background and specks get region indices too.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::base::union_find::UnionFind;
use crate::geometry::{Block, Layout};
use crate::regions::Runs;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Region {
    pub label: Label,
    pub area: u64,
    /// The lowest logical index of its pixels.
    pub first_pixel: u64,
}

/// The regions of one block, in the order of their first run.
pub struct Regions {
    pub list: Vec<Region>,
    /// The indices of the first and the last run of each region.
    pub run_bounds: Vec<[u32; 2]>,
}

/// Running totals over the runs of one region.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Accumulator {
    area: u64,
    last_run: u32,
}

impl Regions {
    /// Computes the measurements that labeling skipped, for the regions accepted by `is_selected`: the first
    /// pixel if the map is read transposed, since any run may then contain it, and the area if `count_areas`
    /// is set.
    pub fn complete_measurements(
        &mut self,
        is_selected: impl Fn(usize, &Region) -> bool,
        count_areas: bool,
        runs: &Runs,
        layout: &Layout,
        block: Block,
    ) -> Result<()> {
        if layout.is_c_order() && !count_areas {
            return Ok(());
        }
        // The first pixel is in the region's leftmost column, so only runs that start before its column limit
        // can contain it.
        let initial_limit = |(index, region)| if is_selected(index, region) { u32::MAX } else { 0 };
        let mut column_limits = memory::collect(self.list.iter().enumerate().map(initial_limit))?;
        let selected_regions = memory::collect(
            (0..column_limits.len() as u32).filter(|&region| column_limits[region as usize] > 0),
        )?;
        let origin = layout.logical_index(block.origin);
        let width = runs.shape[2] as u32;
        let mut row = 0;
        for run_range in self.merge_run_ranges(&selected_regions)? {
            let mut start = runs.span(run_range.start).start as u32;
            for (run, (&region, &end)) in
                run_range.clone().zip(runs.regions[run_range.clone()].iter().zip(&runs.ends[run_range]))
            {
                if count_areas && column_limits[region as usize] > 0 {
                    self.list[region as usize].area += u64::from(end - start);
                }
                if start < column_limits[region as usize] {
                    column_limits[region as usize] = start + 1;
                    row = runs.find_row_from(row, run);
                    let first_pixel = &mut self.list[region as usize].first_pixel;
                    *first_pixel = (origin + first_pixel_offset(run, row, runs, layout)).min(*first_pixel);
                }
                start = select_unpredictable(end == width, 0, end);
            }
        }
        Ok(())
    }

    /// Returns disjoint ranges of run indices that cover every run of `regions`, which must be sorted.
    pub fn merge_run_ranges(&self, regions: &[u32]) -> Result<Vec<Range<usize>>> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for &region in regions {
            let [first, last] = self.run_bounds[region as usize].map(|run| run as usize);
            match ranges.last_mut() {
                Some(range) if first <= range.end => range.end = range.end.max(last + 1),
                _ => ranges.try_push(first..last + 1)?,
            }
        }
        Ok(ranges)
    }

    /// Replaces each run's piece index by its region index, and measures the regions. `pieces` has the first
    /// run and the label of each piece, and `union_find` has their equivalences.
    pub(super) fn new(
        union_find: UnionFind,
        pieces: &[(u32, Label)],
        runs: &mut Runs,
        layout: &Layout,
        block: Block,
    ) -> Result<Self> {
        let (region_of_piece, region_count) = union_find.into_set_indices();
        // Every second run may be background. Four accumulators per region break that dependency chain.
        let lane_bits = if region_count < runs.count() / 32 { 2 } else { 0 };
        let mut accumulators = memory::zeroed(region_count << lane_bits)?;
        if lane_bits == 0 {
            accumulate_runs::<1>(runs, &region_of_piece, accumulators.as_chunks_mut().0);
        } else {
            accumulate_runs::<4>(runs, &region_of_piece, accumulators.as_chunks_mut().0);
        }
        let mut list = memory::with_capacity::<Region>(region_count)?;
        let mut run_bounds = memory::with_capacity(region_count)?;
        for (&region, &(run, label)) in region_of_piece.iter().zip(pieces) {
            if region as usize == list.len() {
                let accumulators = &accumulators[list.len() << lane_bits..][..1 << lane_bits];
                list.push(Region {
                    label,
                    area: accumulators.iter().map(|accumulators| accumulators.area).sum(),
                    first_pixel: 0,
                });
                run_bounds.push([
                    run,
                    accumulators.iter().fold(run, |last, accumulators| last.max(accumulators.last_run)),
                ]);
            }
        }
        let mut regions = Self { list, run_bounds };
        set_first_pixels(&mut regions, runs, layout, block);
        Ok(regions)
    }
}

/// Replaces `pieces` by their regions. `region_of_piece` must number the regions in order of their first piece.
pub fn merge_pieces(pieces: &mut Vec<Region>, region_of_piece: &[u32]) {
    let mut region_count = 0;
    for (piece, &region) in region_of_piece.iter().enumerate() {
        let piece = pieces[piece];
        let merged_region = &mut pieces[region as usize];
        if region as usize == region_count {
            *merged_region = piece;
            region_count += 1;
        } else {
            merged_region.area += piece.area;
            merged_region.first_pixel = merged_region.first_pixel.min(piece.first_pixel);
        }
    }
    pieces.truncate(region_count);
}

#[inline(never)]
fn accumulate_runs<const LANE_COUNT: usize>(
    runs: &mut Runs,
    region_of_piece: &[u32],
    accumulators: &mut [[Accumulator; LANE_COUNT]],
) {
    let width = runs.shape[2] as u32;
    let mut start = 0;
    for (run, (region, &end)) in runs.regions.iter_mut().zip(&runs.ends).enumerate() {
        *region = region_of_piece[*region as usize];
        let accumulator = &mut accumulators[*region as usize][run / 2 % LANE_COUNT];
        accumulator.area += u64::from(end - start);
        accumulator.last_run = run as u32;
        start = select_unpredictable(end == width, 0, end);
    }
}

/// Sets each region's `first_pixel` to the start of its first run, which is exact in C order.
pub(super) fn set_first_pixels(regions: &mut Regions, runs: &Runs, layout: &Layout, block: Block) {
    let origin = layout.logical_index(block.origin);
    let mut row = 0;
    for (region, &[run, _]) in regions.list.iter_mut().zip(&regions.run_bounds) {
        row = runs.find_row_from(row, run as usize);
        region.first_pixel = origin + first_pixel_offset(run as usize, row, runs, layout);
    }
}

/// Returns the logical index of the first pixel of `run`, relative to the block's origin.
#[inline]
fn first_pixel_offset(run: usize, row: usize, runs: &Runs, layout: &Layout) -> u64 {
    let row = row as u32;
    let height = runs.shape[1] as u32;
    layout.logical_index([(row / height) as usize, (row % height) as usize, runs.span(run).start])
}
