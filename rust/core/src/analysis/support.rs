//! The full support graph: the pixel count of every region in every cell.
//!
//! Solving needs only a small part of it, but audits and the region table need all of it. It is counted from
//! runs, band by band, and consecutive cells that one region fills are processed together.

use std::ops::Range;

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::cells::{CellCounter, CellHistogram};
use crate::geometry::{Block, BlockCells, Grid};
use crate::regions::RegionMap;

/// Consecutive cells of one band that have the same histogram.
pub struct CellSpan<'a> {
    pub band: [usize; 2],
    pub columns: Range<usize>,
    /// The histogram of each cell in `columns`.
    pub histogram: CellHistogram<'a>,
}

/// Visits every cell of `bands` in memory order. Consecutive cells of equal size that one region fills form
/// one span.
pub fn visit_cell_spans(
    map: &RegionMap,
    cells: &BlockCells,
    bands: Range<usize>,
    cancellation: &CancellationToken,
    mut visit: impl FnMut(CellSpan) -> Result<()>,
) -> Result<()> {
    let mut counter = CellCounter::new(&map.runs, &map.regions, cells)?;
    for band in bands.map(|index| cells.unravel_band(index)) {
        cancellation.check()?;
        counter.start_band(band)?;
        let mut x = 0;
        while x < cells.shape[2] {
            let first = x;
            let span = cells.span(2, x);
            x += 1;
            match counter.count(first)? {
                CellHistogram { entries: &[only_entry], corner } => {
                    let end = counter.min_run_end();
                    while x < cells.shape[2]
                        && cells.span(2, x).end <= end
                        && cells.span(2, x).len() == span.len()
                    {
                        x += 1;
                    }
                    let histogram = CellHistogram { entries: &[only_entry], corner };
                    visit(CellSpan { band, columns: first..x, histogram })
                }
                histogram => visit(CellSpan { band, columns: first..x, histogram }),
            }?;
        }
    }
    Ok(())
}

/// One entry per region and cell, stored as parallel arrays. Entries of the same cell are contiguous.
#[derive(Default)]
pub struct Support {
    pub regions: Vec<u32>,
    /// Logical cell indices.
    pub cells: Vec<i64>,
    pub pixels: Vec<u32>,
}

impl Support {
    /// Lists the entries of the regions whose index is below `region_limit`.
    pub fn new(
        map: &RegionMap,
        grid: &Grid,
        region_limit: usize,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let mut support = Self::default();
        let cells = &BlockCells::new(grid, Block::from_layout(&map.layout))?;
        visit_cell_spans(
            map,
            cells,
            0..cells.band_count(),
            cancellation,
            |CellSpan { band, columns, histogram }| {
                for entry in histogram.entries.iter().filter(|entry| (entry.region as usize) < region_limit) {
                    support.cells.try_extend(columns.clone().map(|x| cells.logical_index(band, x) as i64))?;
                    support.regions.try_resize(support.cells.len(), entry.region)?;
                    support.pixels.try_resize(support.cells.len(), entry.pixels)?;
                }
                Ok(())
            },
        )?;
        Ok(support)
    }
}
