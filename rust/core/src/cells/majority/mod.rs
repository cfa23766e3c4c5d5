//! Majority pooling, computed directly from the pixels.
//!
//! [`vote`] is the general path, and counts one cell at a time. [`tiles`] counts several cells per vector,
//! and falls back to [`vote`] for the few that it cannot decide. [`kernel_2x2`] has a closed form for 2x2
//! cells, and [`wide_cells`] has a quick test for cells that do not fit a tile. Where boundaries are sparse,
//! [`pyramid`] derives most cells from the next finer level without counting.

mod kernel_2x2;
mod pyramid;
mod shuffle_tables;
mod tile_counter;
mod tiles;
mod vote;
mod wide_cells;

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level as SimdLevel, dispatch};

use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::kernel;
use crate::geometry::BlockCells;
use crate::regions::Runs;
use crate::rules::Rules;
use pyramid::ChildCells;
use tiles::{FastPath, Tiling};

/// The minimum mean run length, in vectors, at which a [`FastPath`] is faster than counting.
const MIN_RUN_VECTORS: usize = 4;

/// The source pixels of one row of cells.
#[derive(Clone, Copy)]
struct Band<'a, T> {
    /// The slice from the band's first pixel to the end of the block.
    pixels: &'a [T],
    /// The offset of each row in `pixels`.
    rows: &'a [usize],
    /// The offset of the center row in `pixels`.
    center: usize,
    /// The offset in `pixels` of the row that contains the cells' corner pixels.
    corner: usize,
    /// The parity of the first cell's index in the whole target.
    parity: usize,
    /// The first column of each cell, followed by the row width.
    starts: &'a [u32],
}

impl<T: Pixel> Band<'_, T> {
    /// Returns the column range and the center pixel of `cell`.
    #[inline(always)]
    fn cell(&self, cell: usize) -> (Range<usize>, T) {
        let start = self.starts[cell] as usize;
        let end = self.starts[cell + 1] as usize;
        (start..end, self.pixels[self.center + (start + end - 1) / 2])
    }

    /// If all pixels of `cells` have one label, writes it to `target` and returns true. This is a fast path
    /// for cells that cost much more to count than to read.
    #[inline(always)]
    fn fill_if_uniform<S: Simd>(&self, simd: S, cells: Range<usize>, target: &mut [T]) -> bool {
        let lane_count = T::Vector::<S>::LEN;
        let start = self.starts[cells.start] as usize;
        let end = self.starts[cells.end] as usize;
        let label = self.pixels[start];
        if end - start < lane_count || self.pixels[self.rows[self.rows.len() - 1] + end - 1] != label {
            return false;
        }
        let labels = T::Vector::<S>::splat(simd, label);
        for &row in self.rows {
            let pixels = &self.pixels[row + start..row + end];
            // The last vector overlaps the previous one.
            let mut difference_bits =
                T::Vector::<S>::from_slice(simd, &pixels[pixels.len() - lane_count..]) ^ labels;
            for pixels in pixels.chunks_exact(lane_count) {
                difference_bits |= T::Vector::<S>::from_slice(simd, pixels) ^ labels;
            }
            if difference_bits.simd_ne(T::default()).any_true() {
                return false;
            }
        }
        target[cells].fill(label);
        true
    }

    #[inline(always)]
    fn corner(&self, cell: usize) -> Label {
        let parity = (self.parity + cell) % 2;
        self.pixels[self.corner + self.starts[cell + parity] as usize - parity].into()
    }
}

/// Writes the majority target of a block incrementally, as its rows become available.
pub struct MajorityPooler<'a, T> {
    pixels: &'a [T],
    pub cells: &'a BlockCells,
    rules: &'a Rules,
    /// The first band that is not yet written.
    next_band: [usize; 2],
    /// The plane count and row count of the band for which `rows` and `center` were computed.
    band_shape: (usize, usize),
    rows: Vec<usize>,
    center: usize,
    /// The index of the first cell that uniform tiles did not cover, and the tiling from that cell on.
    tiling: Option<(usize, Tiling)>,
    counter: vote::VoteCounter<'a, T>,
    child_rows: Vec<usize>,
}

impl<'a, T: Pixel> MajorityPooler<'a, T> {
    pub fn new(pixels: &'a [T], cells: &'a BlockCells, rules: &'a Rules) -> Self {
        Self {
            pixels,
            cells,
            rules,
            next_band: [0, 0],
            band_shape: (0, 0),
            rows: Vec::new(),
            center: 0,
            tiling: None,
            counter: vote::VoteCounter::new(rules),
            child_rows: Vec::new(),
        }
    }

    /// Pools the bands within the block's first `ready_row_count` rows. If `runs` is given, uniform bands are
    /// filled without counting. The `finer` level, if given, must already cover the same rows.
    pub fn advance(
        &mut self,
        ready_row_count: usize,
        runs: Option<&Runs>,
        finer: Option<(&BlockCells, &[T])>,
        target: &mut [T],
        simd: SimdLevel,
    ) -> Result<()> {
        dispatch!(simd, simd => self.pool_bands(simd, ready_row_count, runs, finer, target))
    }

    #[inline(always)]
    fn pool_bands<S: Simd>(
        &mut self,
        simd: S,
        ready_row_count: usize,
        runs: Option<&Runs>,
        finer: Option<(&BlockCells, &[T])>,
        target: &mut [T],
    ) -> Result<()> {
        let cells = self.cells;
        let [_, height, width] = cells.block.shape;
        let plane_stride = cells.block.plane_stride(self.pixels.len());
        while let band_index @ [z, y] = self.next_band
            && z < cells.shape[0]
            && let (planes, rows) = (cells.span(0, z), cells.span(1, y))
            && (planes.end - 1) * height + rows.end <= ready_row_count
        {
            self.next_band = if y + 1 == cells.shape[1] { [z + 1, 0] } else { [z, y + 1] };
            let offset =
                |plane: usize, row: usize| (plane - planes.start) * plane_stride + (row - rows.start) * width;
            if self.band_shape.0 != planes.len() || self.band_shape.1 != rows.len() {
                self.band_shape = (planes.len(), rows.len());
                self.center = offset(cells.center(0, z), cells.center(1, y));
                self.rows.clear();
                self.rows.try_extend(
                    planes.clone().flat_map(|plane| rows.clone().map(move |row| offset(plane, row))),
                )?;
            }
            let first = planes.start * plane_stride + rows.start * width;
            let corner = offset(cells.corner(0, z), cells.corner(1, y));
            let pixels = &self.pixels[first..];
            let target = &mut target[cells.band_offset(band_index)..];
            let is_uniform = |runs: &Runs| {
                let count_runs = |plane: usize| {
                    runs.rows[plane * height + rows.end] - runs.rows[plane * height + rows.start]
                };
                planes.clone().all(|plane| count_runs(plane) as usize == rows.len())
                    && self.rows.iter().all(|&row| pixels[row] == pixels[0])
            };
            let center_run_count = runs.map_or(width, |runs| runs.row(cells.center_row(band_index)).len());
            if center_run_count == 1 && runs.is_some_and(is_uniform) {
                target[..cells.shape[2]].fill(pixels[0]);
            } else {
                self.pool_band(simd, (band_index, pixels, corner), center_run_count, finer, target)?;
            }
        }
        Ok(())
    }

    /// Pools one band into the start of `target`. `center_run_count` is an upper bound on the number of runs
    /// in its center row.
    #[inline(always)]
    fn pool_band<S: Simd>(
        &mut self,
        simd: S,
        (band_index, pixels, corner): ([usize; 2], &[T], usize),
        center_run_count: usize,
        finer: Option<(&BlockCells, &[T])>,
        target: &mut [T],
    ) -> Result<()> {
        let Self { cells, rules, center, .. } = *self;
        let axis = &cells.grid.axes[2];
        let lane_count = T::Vector::<S>::LEN;
        let starts = &cells.starts[2][..];
        let band = &Band { pixels, rows: &self.rows, center, corner, parity: cells.origin[2] % 2, starts };
        let counter = &mut self.counter;
        let width = axis.max_cell_width();
        let fits_lanes = tile_counter::counts_fit_lanes::<T>(width, band.rows.len(), lane_count, rules);
        let corner_wins_ties = rules.even_ties && rules.ignore.is_empty();
        // The uniform kernels require a whole first cell.
        let pooled_count = match (axis.factor.filter(|_| axis.shift == 0), band.rows.len()) {
            (Some(2), 2) if corner_wins_ties => {
                kernel!(simd, kernel_2x2::pool_cells(simd, band, target))
            }
            (Some(_), _) if fits_lanes => {
                let has_long_runs = center_run_count * MIN_RUN_VECTORS * lane_count <= cells.block.shape[2];
                let children = match finer {
                    Some(finer) if has_long_runs && finer.0.grid.axes[2].shift == 0 => {
                        ChildCells::new(cells, band_index, finer, &mut self.child_rows)?
                    }
                    _ => None,
                };
                let can_use_half_rows = has_long_runs && band.rows.len() >= 4 && corner_wins_ties;
                let fast_path =
                    children.map(FastPath::Pyramid).or(can_use_half_rows.then_some(FastPath::HalfRows));
                tiles::pool_uniform_tiles(simd, band, width, fast_path, counter, target)?
            }
            _ => 0,
        };
        if pooled_count == cells.shape[2] {
            Ok(())
        } else if 2 * width <= lane_count && pooled_count + 1 < cells.shape[2] && fits_lanes {
            let (_, tiling) = match &mut self.tiling {
                Some(cached) if cached.0 == pooled_count => cached,
                other => other.insert((pooled_count, Tiling::new::<T>(starts, pooled_count, lane_count)?)),
            };
            tiles::pool_ragged_tiles(simd, band, width, tiling, counter, target)
        } else {
            kernel!(simd, wide_cells::pool_cells(simd, band, pooled_count..cells.shape[2], counter, target))
        }
    }
}
