//! Pools the cells that do not fit a tile, one at a time.
//!
//! A cell gets the label of its center pixel if that label covers more than half of it.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Band;
use super::vote::VoteCounter;
use crate::base::error::Result;
use crate::base::pixel::Pixel;
use crate::base::simd::{load, low_bit_mask};

/// The approximate width in pixels of the groups of cells that are first tested for uniformity.
const GROUP_PIXELS: usize = 48;

#[inline(always)]
pub fn pool_cells<S: Simd, T: Pixel>(
    simd: S,
    band: &Band<T>,
    cells: Range<usize>,
    counter: &mut VoteCounter<T>,
    target: &mut [T],
) -> Result<()> {
    let lane_count = T::Vector::<S>::LEN;
    let cells_per_group = GROUP_PIXELS.div_ceil(band.starts[1] as usize);
    for first in cells.clone().step_by(cells_per_group) {
        let cells = first..cells.end.min(first + cells_per_group);
        if band.fill_if_uniform(simd, cells.clone(), target) {
            continue;
        }
        for cell in cells {
            let (columns, center) = band.cell(cell);
            let centers = T::Vector::<S>::splat(simd, center);
            let mut match_count = 0;
            let mut x = columns.start;
            while x < columns.end {
                let pixels = &band.pixels[x..];
                let column_mask = low_bit_mask(columns.end - x);
                for &row in band.rows {
                    let matches = centers.simd_eq(load::<S, T::Vector<S>>(simd, pixels, row));
                    match_count += (matches.to_bitmask() & column_mask).count_ones() as usize;
                }
                x += lane_count;
            }
            let cell_area = columns.len() * band.rows.len();
            let center_wins = match_count == cell_area
                || (2 * match_count > cell_area && !counter.rules.is_ignored(center.into()));
            target[cell] = if center_wins { center } else { counter.find_majority(simd, band, cell)? };
        }
    }
    Ok(())
}
