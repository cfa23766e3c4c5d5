//! Helpers for kernels that are written once, for vectors of any width.

use fearless_simd::prelude::*;

use super::pixel::Pixel;

/// Compiles `$body` as a separate function, so that its loops do not share registers with the caller's.
macro_rules! kernel {
    ($simd:ident, $body:expr) => {
        $crate::base::simd::run_kernel(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use kernel;

#[inline(never)]
pub fn run_kernel<S: Simd, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

#[inline(always)]
pub fn splat<S: Simd, T: Pixel>(simd: S, value: u64) -> T::Vector<S> {
    T::Vector::<S>::splat(simd, T::from_label(value))
}

/// Loads one vector of `pixels` starting at `offset`. Lanes past the end of `pixels` are zero.
#[inline(always)]
pub fn load<S: Simd, V: SimdBase<S>>(simd: S, pixels: &[V::Element], offset: usize) -> V {
    match pixels.get(offset..offset + V::LEN) {
        Some(lanes) => V::from_slice(simd, lanes),
        None => V::from_slice(simd, &pad_with_zeros(&pixels[offset.min(pixels.len())..])[..V::LEN]),
    }
}

#[cold]
fn pad_with_zeros<T: Copy + Default>(tail: &[T]) -> [T; 64] {
    let mut lanes = [T::default(); 64];
    lanes[..tail.len()].copy_from_slice(tail);
    lanes
}

/// Stores the lanes of `values` selected by `mask` contiguously at `output[offset..]`, and returns their
/// count.
#[inline(always)]
pub fn compress_store<S: Simd>(
    values: S::u32s,
    mask: S::mask32s,
    output: &mut [u32],
    offset: usize,
) -> usize {
    values.compress_merge(mask, values).store_slice(&mut output[offset..offset + S::u32s::LEN]);
    mask.to_bitmask().count_ones() as usize
}

/// Returns a mask of the lowest `count` bits, saturating at 64.
#[inline(always)]
pub fn low_bit_mask(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

/// Iterates over the indices of the set bits of `mask` in ascending order.
#[inline(always)]
pub fn iter_set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
