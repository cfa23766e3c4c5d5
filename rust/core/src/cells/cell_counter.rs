//! Computes the region histogram of individual cells from runs.

use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::cells::{CellHistogram, RegionCount};
use crate::geometry::BlockCells;
use crate::regions::{Region, Runs};

/// Counts the cells of one band at a time, from left to right.
pub struct CellCounter<'a> {
    runs: &'a Runs,
    regions: &'a [Region],
    cells: &'a BlockCells,
    /// The cursor into the runs of the band's corner row.
    corner_run: usize,
    /// The cursor into the runs of each row of the band.
    cursors: Vec<u32>,
    /// Scratch pixel count per region, which is all zero between calls of `count`.
    pixel_counts: Vec<u32>,
    entries: Vec<RegionCount>,
}

impl<'a> CellCounter<'a> {
    pub fn new(runs: &'a Runs, regions: &'a [Region], cells: &'a BlockCells) -> Result<Self> {
        Ok(Self {
            runs,
            regions,
            cells,
            corner_run: 0,
            cursors: Vec::new(),
            pixel_counts: memory::zeroed(regions.len())?,
            entries: Vec::new(),
        })
    }

    pub fn start_band(&mut self, band: [usize; 2]) -> Result<()> {
        self.corner_run = self.runs.row(self.cells.corner_row(band)).start;
        self.cursors.clear();
        self.cursors.try_extend(self.cells.iter_rows(band).map(|row| self.runs.rows[row]))
    }

    /// Positions the cursors at `cell` of `band`.
    pub fn start_at_cell(&mut self, band: [usize; 2], cell: usize) -> Result<()> {
        let runs = self.runs;
        let column = self.cells.span(2, cell).start;
        self.corner_run = runs.find_run(self.cells.corner_row(band), column);
        self.cursors.clear();
        self.cursors.try_extend(self.cells.iter_rows(band).map(|row| runs.find_run(row, column) as u32))
    }

    pub fn count(&mut self, cell: usize) -> Result<CellHistogram<'_>> {
        self.count_unsorted(cell)?;
        self.entries.sort_unstable_by_key(|entry| entry.label);
        let corner = self.runs.regions[self.runs.advance(&mut self.corner_run, self.cells.corner(2, cell))];
        Ok(CellHistogram { entries: &self.entries, corner: self.regions[corner as usize].label })
    }

    /// Returns the pixel count of each region in `cell`, in the order of their first run.
    #[inline(always)]
    pub fn count_unsorted(&mut self, cell: usize) -> Result<&[RegionCount]> {
        let start = self.cells.starts[2][cell];
        let end = self.cells.starts[2][cell + 1];
        let ends = &self.runs.ends[..];
        let regions = &self.runs.regions[..];
        self.entries.clear();
        for cursor in &mut self.cursors {
            let mut run = *cursor as usize;
            while ends[run] <= start {
                run += 1;
            }
            let mut x = start;
            loop {
                let overlap_end = ends[run].min(end);
                let region = regions[run];
                let pixels = &mut self.pixel_counts[region as usize];
                if *pixels == 0 {
                    self.entries.try_push(RegionCount {
                        label: self.regions[region as usize].label,
                        region,
                        pixels: 0,
                    })?;
                }
                *pixels += overlap_end - x;
                if overlap_end == end {
                    break;
                }
                x = overlap_end;
                run += 1;
            }
            *cursor = run as u32;
        }
        for entry in &mut self.entries {
            entry.pixels = std::mem::take(&mut self.pixel_counts[entry.region as usize]);
        }
        Ok(&self.entries)
    }

    /// Returns the smallest end column among the runs at the cursors. No row changes region before it.
    pub fn min_run_end(&self) -> usize {
        self.cursors.iter().map(|&run| self.runs.ends[run as usize] as usize).min().unwrap_or(0)
    }
}
