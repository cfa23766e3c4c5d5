//! The number of source pixels under the cells of each label of a target, summed over the target's runs.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory::{self, HashMap};
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::iter_set_bits;
use crate::geometry::{Block, BlockCells, Grid, Layout};
use crate::regions::{WORD_BITS, run_end_mask, transition_mask};

/// Returns each label of `target` with its area in source pixels, sorted by the label's bit pattern.
pub fn sum_label_areas<T: Pixel>(
    source: &Layout,
    grid: &Grid,
    target: &[T],
    context: Context,
) -> Result<Vec<(Label, u64)>> {
    let cells = &BlockCells::new(grid, Block::from_layout(source))?;
    let mut areas = context.flat_map_ranges(
        cells.band_count(),
        |bands| dispatch!(context.simd, simd => sum_band_areas(simd, cells, target, bands, context)),
    )?;
    areas.sort_unstable();
    areas.dedup_by(|next, total| {
        if next.0 == total.0 {
            total.1 += next.1;
        }
        next.0 == total.0
    });
    Ok(areas)
}

#[inline(always)]
fn sum_band_areas<S: Simd, T: Pixel>(
    simd: S,
    cells: &BlockCells,
    target: &[T],
    bands: Range<usize>,
    context: Context,
) -> Result<Vec<(Label, u64)>> {
    let width = cells.shape[2];
    let mut area_by_label = HashMap::<Label, u64>::default();
    for band in bands {
        context.cancellation.check_periodically(band)?;
        let [z, y] = cells.unravel_band(band);
        let row_count = (cells.span(0, z).len() * cells.span(1, y).len()) as u64;
        let labels = &target[band * width..];
        let mut start = 0;
        for offset in (0..width).step_by(WORD_BITS) {
            area_by_label.try_reserve(WORD_BITS)?;
            for bit in iter_set_bits(run_end_mask(transition_mask(simd, labels, offset), width - offset)) {
                let end = cells.starts[2][offset + bit + 1];
                *area_by_label.entry(labels[offset + bit].into()).or_default() +=
                    row_count * u64::from(end - start);
                start = end;
            }
        }
    }
    memory::collect(area_by_label)
}
