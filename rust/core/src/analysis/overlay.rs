//! The cells of a grid in which each region has pixels, found without counting the pixels.
//!
//! A source run overlaps a range of cells, and the rows of one band mostly repeat the same ranges. Merging
//! them leaves several times fewer *footprints* than runs, so one pass over the runs serves any number of
//! queries about targets on the grid.

use std::ops::Range;

use super::PaddedGrid;
use crate::base::context::{CancellationToken, Context};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::geometry::{Block, BlockCells, Grid};
use crate::regions::RegionMap;
use crate::rules::Rules;

pub struct Overlay<'a> {
    pub map: &'a RegionMap,
    pub rules: &'a Rules,
    pub context: Context<'a>,
    pub cells: BlockCells,
    pub padded_grid: PaddedGrid,
    /// The footprints of all regions except specks and background, in band order.
    pub footprints: Vec<Footprint>,
    /// The padded index of each band's first cell.
    first_cells: Vec<usize>,
}

impl<'a> Overlay<'a> {
    pub fn new(map: &'a RegionMap, grid: &Grid, rules: &'a Rules, context: Context<'a>) -> Result<Self> {
        let cells = BlockCells::new(grid, Block::from_layout(&map.layout))?;
        let footprints = context.flat_map_ranges(cells.band_count(), |bands| {
            compute_footprints(map, &cells, bands, context.cancellation)
        })?;
        let padded_grid = PaddedGrid::new(&grid.target, rules.connectivity);
        let first_cells = memory::collect(
            cells.iter_bands(0..cells.shape[0]).map(|[z, y]| padded_grid.cell_index([z, y, 0])),
        )?;
        Ok(Self { map, rules, context, cells, padded_grid, footprints, first_cells })
    }

    /// Applies `process` in parallel to ranges of bands and their footprints, and returns the results in
    /// order. `process` may allocate a value per region, so the thread count is limited to keep the total
    /// linear in the runs.
    pub fn map_bands<R: Send>(
        &self,
        process: impl Fn(Range<usize>, &[Footprint]) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let max_thread_count = 1 + self.map.runs.count() / self.map.regions.len().max(1);
        let context =
            Context { thread_count: self.context.thread_count.min(max_thread_count), ..self.context };
        context.map_ranges(self.cells.band_count(), |bands| {
            let [first, end] = [bands.start, bands.end]
                .map(|band| self.footprints.partition_point(|footprint| (footprint.band as usize) < band));
            process(bands, &self.footprints[first..end])
        })
    }

    /// Iterates over the padded indices of a footprint's cells.
    #[inline]
    pub fn iter_footprint_cells(
        &self,
        &Footprint { band, start, end, .. }: &Footprint,
    ) -> impl Iterator<Item = usize> + use<> {
        let first = self.first_cells[band as usize];
        let step = self.padded_grid.strides[2];
        (start..end).map(move |x| first + x as usize * step)
    }
}

/// Consecutive cells of a band in each of which `region` has a pixel. Footprints may overlap.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub region: u32,
    /// The row index in the target.
    pub band: u32,
    start: u32,
    end: u32,
}

impl Footprint {
    #[inline]
    pub fn columns(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

fn compute_footprints(
    map: &RegionMap,
    cells: &BlockCells,
    bands: Range<usize>,
    cancellation: &CancellationToken,
) -> Result<Vec<Footprint>> {
    let mut footprints = Vec::<Footprint>::new();
    let axis = cells.grid.axes[2];
    // Candidate footprints to extend. A branching region has several footprints in one band.
    let mut latest_of_region = memory::zeroed::<u32>(map.region_count)?;
    let mut latest_at_column = memory::zeroed::<u32>(cells.shape[2])?;
    for band in bands.start as u32..bands.end as u32 {
        for row in cells.iter_rows(cells.unravel_band(band as usize)) {
            cancellation.check_periodically(row)?;
            for (span, region) in map.runs.iter_spans(row) {
                let Some(latest) = latest_of_region.get_mut(region as usize) else { continue };
                let start = axis.cell_index(span.start) as u32;
                let end = axis.cell_index(span.end - 1) as u32 + 1;
                let end_columns = [start as usize, end as usize - 1];
                let can_extend = |&index: &u32| {
                    footprints.get(index as usize).is_some_and(|existing| {
                        (existing.region, existing.band) == (region, band)
                            && start <= existing.end
                            && existing.start <= end
                    })
                };
                let candidates =
                    [latest_at_column[end_columns[0]], latest_at_column[end_columns[1]], *latest];
                let index = candidates.into_iter().find(can_extend).unwrap_or(footprints.len() as u32);
                if let Some(existing) = footprints.get_mut(index as usize) {
                    existing.start = existing.start.min(start);
                    existing.end = existing.end.max(end);
                } else {
                    *latest = index;
                    footprints.try_push(Footprint { region, band, start, end })?;
                }
                latest_at_column[end_columns[0]] = index;
                latest_at_column[end_columns[1]] = index;
            }
        }
    }
    Ok(footprints)
}
