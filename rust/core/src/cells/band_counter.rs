//! Computes the region histogram of every cell of a band in one pass over its runs.
//!
//! For large cells this is cheaper than reading their pixels or counting each cell separately. A run updates
//! only the cells that contain its start and its end, like a difference array: a left-to-right prefix sum
//! tracks how many rows each region covers.

use crate::NONE;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::cells::{CellHistogram, RegionCount};
use crate::geometry::BlockCells;
use crate::regions::{Region, Runs};

/// The size of each cell's direct-mapped cache of deltas, which is indexed by the low bits of the region.
const CACHE_SLOTS: usize = 64;
/// The number of runs for which `deltas` is grown at a time.
const BATCH_SIZE: usize = 256;

/// The summed starts and ends of one region's runs in one cell. A region may have several deltas per cell.
#[derive(Clone, Copy, Default)]
struct Delta {
    region: u32,
    /// The index of the previous delta in the cell's linked list, or 0.
    previous: u32,
    /// Starts minus ends: the count in the low 32 bits, and the negated column sum in the high 32 bits.
    sum: u64,
}

pub struct BandCounter<'a> {
    runs: &'a Runs,
    regions: &'a [Region],
    cells: &'a BlockCells,
    /// The cursor into the runs of the band's corner row.
    corner_run: usize,
    /// Index 0 is a sentinel.
    deltas: Vec<Delta>,
    /// The number of elements of `deltas` in use.
    delta_count: usize,
    cache: Vec<[u32; CACHE_SLOTS]>,
    list_heads: Vec<u32>,
    /// For each region, whether it is in `active_regions`, and its prefix sum.
    sums: Vec<(bool, u64)>,
    active_regions: Vec<u32>,
    entries: Vec<RegionCount>,
}

impl<'a> BandCounter<'a> {
    pub fn new(runs: &'a Runs, regions: &'a [Region], cells: &'a BlockCells) -> Result<Self> {
        Ok(Self {
            runs,
            regions,
            cells,
            corner_run: 0,
            deltas: vec![Delta { region: NONE, previous: 0, sum: 0 }],
            delta_count: 1,
            cache: memory::filled(cells.shape[2], [0; CACHE_SLOTS])?,
            list_heads: memory::zeroed(cells.shape[2])?,
            sums: memory::filled(regions.len(), (false, 0))?,
            active_regions: Vec::new(),
            entries: Vec::new(),
        })
    }

    pub fn start_band(&mut self, band: [usize; 2]) -> Result<()> {
        let runs = self.runs;
        let cells = self.cells;
        self.corner_run = runs.row(cells.corner_row(band)).start;
        self.delta_count = 1;
        self.cache.fill([0; CACHE_SLOTS]);
        let rows = cells.span(1, band[1]);
        for plane in cells.span(0, band[0]).map(|z| z * runs.shape[1]) {
            let run_range = runs.rows[plane + rows.start] as usize..runs.rows[plane + rows.end] as usize;
            let mut cursor = (0, 0);
            for (ends, regions) in runs.ends[run_range.clone()]
                .chunks(BATCH_SIZE)
                .zip(runs.regions[run_range].chunks(BATCH_SIZE))
            {
                check_limit(MAX_COUNT, self.delta_count + 2 * BATCH_SIZE, "runs in one row of cells")?;
                self.deltas.try_grow_to(self.delta_count + 2 * BATCH_SIZE)?;
                cursor = self.add_runs(ends, regions, cursor);
            }
        }
        Ok(())
    }

    /// Adds runs that begin at column `start`, whose preceding pixel is in `cell`. Returns `(cell, start)`
    /// for the next run.
    #[inline(never)]
    fn add_runs(
        &mut self,
        ends: &[u32],
        regions: &[u32],
        (mut cell, mut start): (usize, u32),
    ) -> (usize, u32) {
        let deltas = &mut self.deltas[..];
        let cache = &mut self.cache[..];
        let list_heads = &mut self.list_heads[..];
        let axis = self.cells.grid.axes[2];
        let width = self.runs.shape[2] as u32;
        let mut delta_count = self.delta_count;
        let pixel_origin = self.cells.block.origin[2];
        let cell_origin = self.cells.origin[2];
        let mut add_delta = |cell: usize, region: u32, sum: u64| {
            let cache = &mut cache[cell][region as usize % CACHE_SLOTS];
            let delta = &mut deltas[*cache as usize];
            if delta.region == region {
                delta.sum = delta.sum.wrapping_add(sum);
            } else {
                *cache = delta_count as u32;
                deltas[delta_count] =
                    Delta { region, previous: std::mem::replace(&mut list_heads[cell], *cache), sum };
                delta_count += 1;
            }
        };
        for (&end, &region) in ends.iter().zip(regions) {
            add_delta(cell, region, 1_u64.wrapping_sub(u64::from(start) << 32));
            cell = axis.cell_index(pixel_origin + end as usize - 1) - cell_origin;
            add_delta(cell, region, (u64::from(end) << 32) - 1);
            (cell, start) = std::hint::select_unpredictable(end == width, (0, 0), (cell, end));
        }
        self.delta_count = delta_count;
        (cell, start)
    }

    /// Returns the histogram of `cell`. It must be called for every cell of the band, in order.
    pub fn count(&mut self, cell: usize) -> Result<CellHistogram<'_>> {
        let mut index = std::mem::take(&mut self.list_heads[cell]);
        while index != 0 {
            let Delta { region, previous, sum } = self.deltas[index as usize];
            let (is_active, total) = &mut self.sums[region as usize];
            *total = total.wrapping_add(sum);
            if !std::mem::replace(is_active, true) {
                self.active_regions.try_push(region)?;
            }
            index = previous;
        }
        let end = self.cells.starts[2][cell + 1];
        self.entries.clear();
        self.entries.try_reserve(self.active_regions.len())?;
        self.active_regions.retain(|&region| {
            let (is_active, total) = &mut self.sums[region as usize];
            // Runs that are still open count up to the end of the cell. The arithmetic is modulo 2^32.
            let open_run_count = *total as u32;
            let pixels = ((*total >> 32) as u32).wrapping_add(open_run_count.wrapping_mul(end));
            *total = total.wrapping_sub(u64::from(pixels) << 32);
            if pixels > 0 {
                self.entries.push(RegionCount { label: self.regions[region as usize].label, region, pixels });
            }
            *is_active = open_run_count > 0;
            *is_active
        });
        self.entries.sort_unstable_by_key(|entry| entry.label);
        let corner = self.runs.regions[self.runs.advance(&mut self.corner_run, self.cells.corner(2, cell))];
        Ok(CellHistogram { entries: &self.entries, corner: self.regions[corner as usize].label })
    }
}
