//! Foreground masks, and the test for a single foreground label.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::CHUNK_PIXELS;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::{load, splat};
use crate::regions::WORD_BITS;

/// Returns a bit for each of the first 64 `pixels`, set if it is nonzero.
#[inline(always)]
pub fn nonzero_mask<S: Simd, T: Pixel>(simd: S, pixels: &[T]) -> u64 {
    let zero = T::Vector::<S>::splat(simd, T::from_label(0));
    let mut mask = 0;
    for lane in (0..WORD_BITS).step_by(T::Vector::<S>::LEN) {
        mask |= load::<S, T::Vector<S>>(simd, pixels, lane).simd_ne(zero).to_bitmask() << lane;
    }
    mask
}

/// Returns the only nonzero label in `pixels`, 0 if there is none, or `None` if there are several.
pub fn find_single_label<T: Pixel>(pixels: &[T], context: Context) -> Result<Option<Label>> {
    let mut single_label = 0;
    for chunk in pixels.chunks(CHUNK_PIXELS) {
        context.cancellation.check()?;
        if !dispatch!(context.simd, simd => contains_only(simd, chunk, single_label)) {
            if single_label == 0 {
                single_label = chunk.iter().map(|&pixel| pixel.into()).find(|&label| label != 0).unwrap_or(0);
            }
            if !dispatch!(context.simd, simd => contains_only(simd, chunk, single_label)) {
                return Ok(None);
            }
        }
    }
    Ok(Some(single_label))
}

/// Whether every pixel is 0 or `label`.
#[inline(always)]
fn contains_only<S: Simd, T: Pixel>(simd: S, pixels: &[T], label: Label) -> bool {
    let zero = splat::<S, T>(simd, 0);
    let label = splat::<S, T>(simd, label);
    let mut other_lanes = 0;
    for offset in (0..pixels.len()).step_by(T::Vector::<S>::LEN) {
        let lanes: T::Vector<S> = load(simd, pixels, offset);
        other_lanes |= (lanes.simd_ne(zero) & lanes.simd_ne(label)).to_bitmask();
    }
    other_lanes == 0
}
