//! The partition of a map into the cells of a grid.

use std::ops::Range;

use super::{Block, Layout};
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory;

/// The cells along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Axis {
    pub pixel_count: usize,
    pub cell_count: usize,
    /// The cell width in pixels, or `None` if `pixel_count / cell_count` is a fractional scale.
    pub factor: Option<usize>,
    /// The pixels by which the first cell starts before the map. It is below `factor`, and 0 without one.
    pub shift: usize,
    /// Cells per half pixel, times 2^64 and rounded up. Multiplying by it is exact below 2^31 pixels.
    reciprocal: u64,
}

impl Axis {
    pub fn with_factor(pixel_count: usize, factor: usize) -> Self {
        let cell_count = pixel_count.div_ceil(factor);
        let factor = factor.min(pixel_count);
        Self {
            pixel_count,
            cell_count,
            factor: Some(factor),
            shift: 0,
            reciprocal: (1_u64 << 63).div_ceil(factor as u64),
        }
    }

    /// Puts pixel `i` in cell `(i + shift) / factor`. `shift` must be below `factor`.
    pub fn with_shifted_factor(pixel_count: usize, factor: usize, shift: usize) -> Self {
        Self { pixel_count, shift, ..Self::with_factor(pixel_count + shift, factor) }
    }

    pub fn with_cell_count(pixel_count: usize, cell_count: usize) -> Self {
        let reciprocal = ((cell_count as u128) << 63).div_ceil(pixel_count as u128) as u64;
        Self {
            pixel_count,
            cell_count,
            factor: pixel_count.is_multiple_of(cell_count).then(|| pixel_count / cell_count),
            shift: 0,
            reciprocal,
        }
    }

    /// Returns the index of the cell that contains the center of `pixel`.
    #[inline]
    pub fn cell_index(&self, pixel: usize) -> usize {
        (((2 * (pixel + self.shift) + 1) as u128 * u128::from(self.reciprocal)) >> 64) as usize
    }

    /// Returns the first pixel of `cell`, or `pixel_count` if `cell == cell_count`.
    #[inline]
    pub fn start(&self, cell: usize) -> usize {
        match self.factor {
            Some(factor) => (cell * factor).saturating_sub(self.shift).min(self.pixel_count),
            None => (2 * self.pixel_count * cell + self.cell_count - 1) / (2 * self.cell_count),
        }
    }

    pub fn is_cell_start(&self, pixel: usize) -> bool {
        self.start(self.cell_index(pixel)) == pixel
    }

    #[inline]
    pub fn max_cell_width(&self) -> usize {
        match self.factor {
            // A shift shortens the first cell, and the end of the map may shorten the second.
            Some(_) => self.start(1).max(self.start(2) - self.start(1)),
            None => self.pixel_count.div_ceil(self.cell_count),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub axes: [Axis; 3],
    pub target: Layout,
}

impl Grid {
    /// Creates a grid from `axes`, which are in logical order and must cover `source`.
    pub fn new(source: &Layout, axes: &[Axis]) -> Result<Self> {
        let shape: Vec<usize> = axes.iter().map(|axis| axis.cell_count).collect();
        let grid = Self {
            axes: source.to_memory_order(axes, Axis::with_factor(1, 1)),
            target: source.with_shape(&shape),
        };
        check_limit(MAX_COUNT, grid.max_cell_area(), "pixels in a cell")?;
        Ok(grid)
    }

    pub fn max_cell_area(&self) -> usize {
        self.axes.iter().map(Axis::max_cell_width).product()
    }
}

/// The cells of one block, in coordinates relative to the block.
pub struct BlockCells {
    pub grid: Grid,
    pub block: Block,
    /// The position of the block's first cell in the target.
    pub origin: [usize; 3],
    pub shape: [usize; 3],
    /// For each axis, the first pixel of each cell, followed by the block's length.
    pub starts: [Vec<u32>; 3],
}

impl BlockCells {
    /// The boundaries of `block` must be cell boundaries of `grid`.
    pub fn new(grid: &Grid, block: Block) -> Result<Self> {
        let origin = [0, 1, 2].map(|axis| grid.axes[axis].cell_index(block.origin[axis]));
        let shape = [0, 1, 2].map(|axis| grid.axes[axis].cell_index(block.end(axis) - 1) + 1 - origin[axis]);
        let starts = |axis: usize| {
            let cells = origin[axis]..origin[axis] + shape[axis] + 1;
            memory::collect(cells.map(|cell| (grid.axes[axis].start(cell) - block.origin[axis]) as u32))
        };
        Ok(Self { grid: *grid, block, origin, shape, starts: [starts(0)?, starts(1)?, starts(2)?] })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn cell_index(&self, axis: usize, pixel: usize) -> usize {
        self.grid.axes[axis].cell_index(self.block.origin[axis] + pixel) - self.origin[axis]
    }

    #[inline]
    pub fn span(&self, axis: usize, cell: usize) -> Range<usize> {
        self.starts[axis][cell] as usize..self.starts[axis][cell + 1] as usize
    }

    #[inline]
    pub fn center(&self, axis: usize, cell: usize) -> usize {
        let span = self.span(axis, cell);
        (span.start + span.end - 1) / 2
    }

    /// Returns the coordinate along `axis` of the cell's *corner* pixel, which breaks ties under `even_ties`.
    /// It is the first pixel if the cell's index in the whole target is even, and the last pixel otherwise.
    #[inline]
    pub fn corner(&self, axis: usize, cell: usize) -> usize {
        let parity = (self.origin[axis] + cell) % 2;
        self.starts[axis][cell + parity] as usize - parity
    }

    /// Iterates over the source rows of one *band*, which is one row of cells.
    #[inline]
    pub fn iter_rows(&self, [z, y]: [usize; 2]) -> impl Iterator<Item = usize> + use<> {
        let height = self.block.shape[1];
        let rows = self.span(1, y);
        self.span(0, z).flat_map(move |plane| rows.clone().map(move |row| plane * height + row))
    }

    #[inline]
    pub fn center_row(&self, [z, y]: [usize; 2]) -> usize {
        self.center(0, z) * self.block.shape[1] + self.center(1, y)
    }

    #[inline]
    pub fn corner_row(&self, [z, y]: [usize; 2]) -> usize {
        self.corner(0, z) * self.block.shape[1] + self.corner(1, y)
    }

    /// The index of a band's first cell in the block's target.
    #[inline]
    pub fn band_offset(&self, [z, y]: [usize; 2]) -> usize {
        (z * self.shape[1] + y) * self.shape[2]
    }

    /// Iterates over the bands in `layers`, a range of cell indices along axis 0, in memory order.
    #[inline]
    pub fn iter_bands(&self, layers: Range<usize>) -> impl Iterator<Item = [usize; 2]> + use<> {
        let height = self.shape[1];
        layers.flat_map(move |z| (0..height).map(move |y| [z, y]))
    }

    pub fn band_count(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// Returns the position of the band with `index` in memory order.
    #[inline]
    pub fn unravel_band(&self, index: usize) -> [usize; 2] {
        [index / self.shape[1], index % self.shape[1]]
    }

    /// The logical index of a cell in the whole target.
    #[inline]
    pub fn logical_index(&self, [z, y]: [usize; 2], x: usize) -> u64 {
        self.grid.target.logical_index([self.origin[0] + z, self.origin[1] + y, self.origin[2] + x])
    }
}
