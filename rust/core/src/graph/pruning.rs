//! Finds the contested regions of a block, and lists their [`super::edges`].
//!
//! With small cells few regions are contested, so [`Pruner`] propagates from the regions that hold no cell
//! and counts only the cells that they overlap. With large cells most regions are contested, so
//! [`collect_all_edges`] counts every cell.

use std::ops::Range;

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::base::simd::low_bit_mask;
use crate::cells::{BandCounter, CellCounter};
use crate::geometry::{BlockCells, Grid};
use crate::graph::{Edges, sparsify_edges};
use crate::regions::{Region, Regions, Runs};
use crate::rules::Rules;

/// The propagation budget, in passes over the runs. Beyond it, marking every region contested is cheaper.
const MAX_PASSES: usize = 16;
/// The minimum cell area, in pixels, at which counting every cell is faster than propagation.
const MIN_LARGE_CELL_AREA: usize = 1024;
/// The distance in pixels between the rows probed by the first, sparse search for held cells.
const PROBE_SPACING_PIXELS: usize = 12;
const MAX_REGIONS_PER_CELL: usize = 16;

pub fn has_large_cells(grid: &Grid) -> bool {
    grid.max_cell_area() >= MIN_LARGE_CELL_AREA
}

/// Counts every cell, and returns the edges of the contested regions. Also writes the majority labels to
/// `target`.
pub fn collect_all_edges<T: Pixel>(
    runs: &Runs,
    regions: &[Region],
    cells: &BlockCells,
    target: &mut [T],
    rules: &Rules,
    cancellation: &CancellationToken,
) -> Result<Edges> {
    let settled = memory::collect(regions.iter().map(|region| rules.is_background(region.label)))?;
    let mut edges = Edges { settled, ..Edges::default() };
    let mut counter = BandCounter::new(runs, regions, cells)?;
    for (band, target) in cells.iter_bands(0..cells.shape[0]).zip(target.chunks_exact_mut(cells.shape[2])) {
        cancellation.check()?;
        counter.start_band(band)?;
        let mut centers = CenterCursor::new(runs, cells, band);
        for (x, cell) in target.iter_mut().enumerate() {
            let majority = edges.add_cell_edges(
                cells.logical_index(band, x),
                counter.count(x)?,
                centers.region(x),
                rules,
            )?;
            *cell = T::from_label(majority);
        }
    }
    // Each cell can settle at most one region, so sparsification does not help on noise.
    if regions.len() < MAX_REGIONS_PER_CELL * cells.count() {
        sparsify_edges(&mut edges, cancellation)?;
    }
    Ok(edges)
}

/// A left-to-right cursor over the regions at the centers of a band's cells.
struct CenterCursor<'a> {
    runs: &'a Runs,
    cells: &'a BlockCells,
    run: usize,
}

impl<'a> CenterCursor<'a> {
    fn new(runs: &'a Runs, cells: &'a BlockCells, band: [usize; 2]) -> Self {
        Self { runs, cells, run: runs.row(cells.center_row(band)).start }
    }

    #[inline]
    fn region(&mut self, cell: usize) -> u32 {
        self.runs.regions[self.runs.advance(&mut self.run, self.cells.center(2, cell))]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The region needs an untouched cell, and becomes contested if it holds none.
    Pending,
    Settled,
    Contested,
}

/// The pruning state of one block on one grid, given its majority target.
pub struct Pruner<'a, T> {
    runs: &'a Runs,
    regions: &'a Regions,
    cells: &'a BlockCells,
    target: &'a [T],
    states: Vec<State>,
    /// The settled regions, each with the index of the cell that settles it.
    settled_cells: Vec<(u32, usize)>,
    /// One bit per cell, set if a contested region overlaps it.
    touched: Vec<u64>,
}

impl<'a, T: Pixel> Pruner<'a, T> {
    pub fn new(runs: &'a Runs, regions: &'a Regions, cells: &'a BlockCells, target: &'a [T]) -> Result<Self> {
        let states = memory::filled(regions.list.len(), State::Settled)?;
        let touched = memory::zeroed(cells.count().div_ceil(64))?;
        Ok(Self { runs, regions, cells, target, states, settled_cells: Vec::new(), touched })
    }

    pub fn collect_edges(mut self, rules: &Rules, cancellation: &CancellationToken) -> Result<Edges> {
        let is_foreground = |&region: &u32| !rules.is_background(self.regions.list[region as usize].label);
        let mut pending = memory::collect((0..self.states.len() as u32).filter(is_foreground))?;
        self.settled_cells.try_reserve_exact(pending.len().min(self.cells.count()))?;
        let mut work_count = 0;
        while !pending.is_empty() {
            if work_count > 0 {
                cancellation.check()?;
            }
            let is_over_budget = work_count > MAX_PASSES * self.runs.ends.len();
            if is_over_budget {
                pending.try_extend(self.settled_cells.drain(..).map(|(region, _)| region))?;
            }
            pending.sort_unstable();
            self.set_states(&pending, State::Pending);
            if !is_over_budget {
                // With small cells, probing every few bands finds a cell for nearly every region.
                let probe_step = PROBE_SPACING_PIXELS
                    / self.cells.grid.axes[0].max_cell_width().max(self.cells.grid.axes[1].max_cell_width());
                for step in [probe_step, 1].into_iter().skip(usize::from(work_count > 0 || probe_step < 2)) {
                    for runs in self.regions.merge_run_ranges(&pending)? {
                        work_count += runs.len();
                        self.settle_regions(runs, step)?;
                    }
                    pending.retain(|&region| self.states[region as usize] == State::Pending);
                }
            }
            for runs in self.regions.merge_run_ranges(&pending)? {
                self.mark_touched_cells(runs);
            }
            self.set_states(&pending, State::Contested);
            pending.clear();
            work_count += self.settled_cells.len();
            let displaced =
                self.settled_cells.extract_if(.., |&mut (_, cell)| is_bit_set(&self.touched, cell));
            pending.try_extend(displaced.map(|(region, _)| region))?;
        }
        self.list_contested_edges(rules, cancellation)
    }

    fn set_states(&mut self, regions: &[u32], state: State) {
        for &region in regions {
            self.states[region as usize] = state;
        }
    }

    /// Settles each pending region that holds an untouched cell within `run_range`, probing every `step`-th
    /// band.
    fn settle_regions(&mut self, run_range: Range<usize>, step: usize) -> Result<()> {
        let runs = self.runs;
        let cells = self.cells;
        let get_layer = |run| cells.cell_index(0, runs.find_row(run) / runs.shape[1]);
        for band in
            cells.iter_bands(get_layer(run_range.start)..get_layer(run_range.end - 1) + 1).step_by(step)
        {
            let row = runs.row(cells.center_row(band));
            let first = row.start.max(run_range.start);
            for (run, &region) in
                (first..).zip(runs.regions.get(first..row.end.min(run_range.end)).unwrap_or(&[]))
            {
                if self.states[region as usize] == State::Pending
                    && let Some(cell) = self.find_untouched_cell(band, run)
                {
                    self.states[region as usize] = State::Settled;
                    self.settled_cells.try_push((region, cell))?;
                }
            }
        }
        Ok(())
    }

    /// Returns an untouched cell held by `run`, which must be in the center row of `band`.
    fn find_untouched_cell(&self, band: [usize; 2], run: usize) -> Option<usize> {
        let span = self.runs.span(run);
        let label = self.regions.list[self.runs.regions[run] as usize].label;
        let overlapped_cells =
            self.cells.cell_index(2, span.start)..self.cells.cell_index(2, span.end - 1) + 1;
        let centered = overlapped_cells.filter(|&x| span.contains(&self.cells.center(2, x)));
        centered
            .map(|x| self.cells.band_offset(band) + x)
            .find(|&cell| self.target[cell].into() == label && !is_bit_set(&self.touched, cell))
    }

    /// Sets the bit in `touched` of each cell that a pending region's run in `run_range` overlaps.
    fn mark_touched_cells(&mut self, run_range: Range<usize>) {
        let runs = self.runs;
        let cells = self.cells;
        let height = self.runs.shape[1] as u32;
        let mut row = runs.find_row(run_range.start);
        let mut row_end = 0;
        let mut band_offset = 0;
        for (run, &region) in run_range.clone().zip(&runs.regions[run_range]) {
            if self.states[region as usize] != State::Pending {
                continue;
            }
            if run >= row_end {
                row = runs.find_row_from(row, run);
                row_end = runs.rows[row + 1] as usize;
                let z = row as u32 / height;
                let y = row as u32 % height;
                band_offset =
                    cells.band_offset([cells.cell_index(0, z as usize), cells.cell_index(1, y as usize)]);
            }
            let span = runs.span(run);
            for cell in band_offset + cells.cell_index(2, span.start)
                ..=band_offset + cells.cell_index(2, span.end - 1)
            {
                self.touched[cell / 64] |= 1 << (cell % 64);
            }
        }
    }

    /// Lists the usable edges of the contested regions.
    fn list_contested_edges(self, rules: &Rules, cancellation: &CancellationToken) -> Result<Edges> {
        let runs = self.runs;
        let cells = self.cells;
        let settled = memory::collect(self.states.iter().map(|&state| state == State::Settled))?;
        let mut edges = Edges { settled, ..Edges::default() };
        if !edges.settled.contains(&false) {
            return Ok(edges);
        }
        let mut counter = CellCounter::new(runs, &self.regions.list, cells)?;
        let mut next = find_next_set_bit(&self.touched, 0);
        let mut visited_count = 0;
        while let Some(first) = next {
            let band = [first / cells.shape[2] / cells.shape[1], first / cells.shape[2] % cells.shape[1]];
            let band_offset = cells.band_offset(band);
            let mut centers = CenterCursor::new(runs, cells, band);
            counter.start_band(band)?;
            while let Some(cell) = next.filter(|&cell| cell < band_offset + cells.shape[2]) {
                cancellation.check_periodically(visited_count)?;
                visited_count += 1;
                let x = cell - band_offset;
                edges.add_cell_edges(
                    cells.logical_index(band, x),
                    counter.count(x)?,
                    centers.region(x),
                    rules,
                )?;
                next = find_next_set_bit(&self.touched, cell + 1);
            }
        }
        Ok(edges)
    }
}

#[inline]
fn is_bit_set(bits: &[u64], index: usize) -> bool {
    bits[index / 64] >> (index % 64) & 1 == 1
}

#[inline]
fn find_next_set_bit(bits: &[u64], start: usize) -> Option<usize> {
    let mut skipped = low_bit_mask(start % 64);
    (start / 64..bits.len()).find_map(|word| {
        let remaining_bits = bits[word] & !std::mem::take(&mut skipped);
        (remaining_bits != 0).then(|| 64 * word + remaining_bits.trailing_zeros() as usize)
    })
}
