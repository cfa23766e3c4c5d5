//! Propagates labels up a pyramid: a cell whose *children* on a finer level all have one label has it too.
//!
//! That label has the most pixels in each child, and therefore in their union. It also wins a tie: a tied
//! label must tie in every child, and so has lost in the child that contains the cell's corner. Only the
//! cells whose children differ, which are near boundaries, are counted from pixels.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::Pixel;
use crate::base::simd::{kernel, load, splat};
use crate::geometry::BlockCells;

/// The children of one band's cells, two per cell along the last axis.
#[derive(Clone, Copy)]
pub struct ChildCells<'a, T> {
    /// The finer level's majority target.
    target: &'a [T],
    /// The offset in `target` of each row of children.
    rows: &'a [usize],
}

impl<'a, T: Pixel> ChildCells<'a, T> {
    /// Returns `None` unless `band` is a union of bands of the `finer` level, one of which has the same
    /// corner row.
    #[inline(always)]
    pub fn new(
        cells: &BlockCells,
        band: [usize; 2],
        (finer, target): (&BlockCells, &'a [T]),
        rows: &'a mut Vec<usize>,
    ) -> Result<Option<Self>> {
        let find_children = |axis: usize| {
            let pixels = cells.span(axis, band[axis]);
            let corner = cells.corner(axis, band[axis]);
            let children = finer.cell_index(axis, pixels.start)..finer.cell_index(axis, pixels.end - 1) + 1;
            let covered = finer.span(axis, children.start).start..finer.span(axis, children.end - 1).end;
            (covered == pixels && finer.corner(axis, finer.cell_index(axis, corner)) == corner)
                .then_some(children)
        };
        let is_half_factor = finer.grid.axes[2]
            .factor
            .is_some_and(|finer_factor| cells.grid.axes[2].factor == Some(2 * finer_factor));
        let (true, Some(layers), Some(bands)) = (is_half_factor, find_children(0), find_children(1)) else {
            return Ok(None);
        };
        rows.clear();
        for z in layers {
            rows.try_extend(bands.clone().map(|y| finer.band_offset([z, y])))?;
        }
        Ok(Some(Self { target, rows }))
    }

    /// Writes up to 64 `tiles` of cells that are `WIDTH` pixels wide, and returns a bit for each tile that
    /// must still be counted. Cells after the last tile may be overwritten.
    #[inline(always)]
    pub fn propagate_labels<S: Simd, const WIDTH: usize>(
        self,
        simd: S,
        tiles: Range<usize>,
        target: &mut [T],
    ) -> u64 {
        kernel!(simd, {
            let lane_count = T::Vector::<S>::LEN;
            let cells_per_tile = lane_count.div_ceil(WIDTH);
            let mut undecided_tiles = 0;
            for first in (0..tiles.len() * cells_per_tile).step_by(64) {
                let mut mixed_cells = 0;
                for offset in (first..(tiles.len() * cells_per_tile).min(first + 64)).step_by(lane_count) {
                    let cell = tiles.start * cells_per_tile + offset;
                    let (labels, mixed_lanes) = self.compare_children(simd, cell);
                    mixed_cells |= mixed_lanes << (offset - first);
                    match &mut target[cell..] {
                        tail if tail.len() >= lane_count => labels.store_slice(&mut tail[..lane_count]),
                        tail => tail.copy_from_slice(&labels.as_slice()[..tail.len()]),
                    }
                }
                undecided_tiles |= reduce_bit_groups(mixed_cells, cells_per_tile) << (first / cells_per_tile);
            }
            undecided_tiles
        })
    }

    /// For one vector of cells from `cell` on, returns each first child's label and a bit for each cell whose
    /// children differ.
    #[inline(always)]
    fn compare_children<S: Simd>(self, simd: S, cell: usize) -> (T::Vector<S>, u64) {
        let [offset, right_offset] = [2 * cell, 2 * cell + T::Vector::<S>::LEN];
        let left: T::Vector<S> = load(simd, self.target, self.rows[0] + offset);
        let right: T::Vector<S> = load(simd, self.target, self.rows[0] + right_offset);
        let mut left_changes = splat::<S, T>(simd, 0);
        let mut right_changes = splat::<S, T>(simd, 0);
        for &row in &self.rows[1..] {
            left_changes |= left ^ load::<S, T::Vector<S>>(simd, self.target, row + offset);
            right_changes |= right ^ load::<S, T::Vector<S>>(simd, self.target, row + right_offset);
        }
        let (labels, right_labels) = left.deinterleave(right);
        let (a, b) = left_changes.deinterleave(right_changes);
        (labels, ((labels ^ right_labels) | a | b).simd_ne(T::default()).to_bitmask())
    }
}

/// Reduces each `group_size` consecutive bits to their OR. `group_size` must be a power of two.
#[inline(always)]
fn reduce_bit_groups(mut bits: u64, group_size: usize) -> u64 {
    for _ in 0..group_size.ilog2() {
        // Each inner step compacts adjacent fields of `length` bits.
        bits = (bits | bits >> 1) & (u64::MAX / 3);
        for length in [1, 2, 4, 8, 16] {
            bits = (bits | bits >> length) & (u64::MAX / ((1 << (2 * length)) + 1));
        }
    }
    bits
}
