//! Branch-free pooling of 2x2 cells with `even_ties`.
//!
//! The corner label wins unless it occurs once and two of the other pixels are equal.

use fearless_simd::prelude::*;

use super::Band;
use crate::base::pixel::Pixel;
use crate::base::simd::splat;

/// Writes the band's full-width cells and returns their count, or returns 0 if they do not fill a vector.
#[inline(always)]
pub fn pool_cells<S: Simd, T: Pixel>(simd: S, band: &Band<T>, target: &mut [T]) -> usize {
    let lane_count = T::Vector::<S>::LEN;
    let cell_count = band.starts[band.starts.len() - 1] as usize / 2;
    if cell_count < lane_count {
        return 0;
    }
    let [corner_row, other_row] =
        [band.corner, band.rows[1] - band.corner].map(|row| &band.pixels[row..row + 2 * cell_count]);
    let lane_parity = T::Vector::<S>::from_fn(simd, |lane| T::from_label(lane as u64 % 2));
    // The last vector overlaps the previous one.
    for span in [0..cell_count - cell_count % lane_count, cell_count - lane_count..cell_count] {
        let is_odd = lane_parity.simd_ne(splat::<S, T>(simd, (band.parity + span.start) as u64 % 2));
        let [corner_row, other_row] =
            [corner_row, other_row].map(|row| row[2 * span.start..].chunks_exact(2 * lane_count));
        for ((corner_row, other_row), target) in
            corner_row.zip(other_row).zip(target[span].chunks_exact_mut(lane_count))
        {
            let (a, b) = load_column_pairs::<S, T>(simd, corner_row);
            let (c, d) = load_column_pairs::<S, T>(simd, other_row);
            let corner = is_odd.select(b, a);
            let adjacent = is_odd.select(a, b);
            let fallback =
                (adjacent.simd_eq(c) | adjacent.simd_eq(d)).select(adjacent, c.simd_eq(d).select(c, corner));
            (a.simd_eq(b) | corner.simd_eq(c) | corner.simd_eq(d))
                .select(corner, fallback)
                .store_slice(target);
        }
    }
    cell_count
}

/// Deinterleaves `pixels` into the first and the second column of each cell.
#[inline(always)]
fn load_column_pairs<S: Simd, T: Pixel>(simd: S, pixels: &[T]) -> (T::Vector<S>, T::Vector<S>) {
    let (left, right) = pixels.split_at(T::Vector::<S>::LEN);
    T::Vector::<S>::from_slice(simd, left).deinterleave(T::Vector::<S>::from_slice(simd, right))
}
