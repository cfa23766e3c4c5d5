//! Finds the label transitions along the rows of a block, one stripe of rows at a time.
//!
//! One SIMD pass compares each row with itself shifted by one pixel, and writes a bitmap of run ends. Later
//! stages read pixels only near the set bits, so their cost is proportional to boundary length, not area.
//! Each stage is a separate short loop with few data-dependent branches.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use fearless_simd::prelude::*;
use fearless_simd::{Level as SimdLevel, dispatch, mask8x64, u8x64, u32x8};

use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::FallibleVec;
use crate::base::pixel::Pixel;
use crate::base::simd::{compress_store, iter_set_bits, kernel, load, low_bit_mask};
use crate::regions::Runs;

/// The number of pixels that one bitmask word covers.
pub const WORD_BITS: usize = 64;

/// Padding after `end_bitmap`, so that vector loads may read past the last row.
const PADDING_WORDS: usize = 64;
/// The largest stripe for which dividing a pixel index by the width in `f32` gives the exact row.
const MAX_STRIPE_PIXELS: usize = 1 << 20;

#[derive(Default)]
pub struct Scanner {
    width: usize,
    /// One bit per pixel of the stripe, set where a run ends.
    end_bitmap: Vec<u64>,
    /// The index in the stripe of each run's last pixel.
    last_pixels: Vec<u32>,
}

impl Scanner {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Appends the runs of `stripe` to `runs`, and returns the index in `stripe` of each run's last pixel.
    /// [`WORD_BITS`] padding entries follow the last run until [`Runs::trim`] is called.
    pub fn scan_stripe<T: Pixel>(
        &mut self,
        stripe: &[T],
        runs: &mut Runs,
        simd: SimdLevel,
    ) -> Result<&[u32]> {
        let row_count = stripe.len() / self.width;
        let word_count = stripe.len().div_ceil(WORD_BITS);
        assert!(row_count == 1 || stripe.len() <= MAX_STRIPE_PIXELS);
        self.end_bitmap.try_resize(word_count + PADDING_WORDS, 0)?;
        let run_count = dispatch!(simd, simd => {
            kernel!(simd, mark_run_ends(simd, stripe, self.width, &mut self.end_bitmap))
        });
        let previous_run_count = runs.count();
        let first_row = runs.rows.len();
        check_limit(MAX_COUNT, previous_run_count + run_count, "runs of equal pixels")?;
        self.last_pixels.try_grow_to(run_count + WORD_BITS)?;
        if runs.ends.capacity() < previous_run_count + run_count + 2048 {
            // Extrapolate this stripe's runs per row to the remaining rows. Doubling the capacity would copy
            // more.
            let remaining_row_count = runs.shape[0] * runs.shape[1] - runs.row_count();
            runs.ends
                .try_reserve(2048 + run_count + remaining_row_count * (run_count / row_count + 4).min(64))?;
        }
        runs.ends.try_grow_to(previous_run_count + run_count + WORD_BITS)?;
        runs.rows.try_resize(first_row + row_count + WORD_BITS, 0)?;
        let ends = &mut runs.ends[previous_run_count..];
        let next_rows = &mut runs.rows[first_row..];
        let inverse_width = if row_count == 1 { 0.0 } else { 1.0 / self.width as f32 };
        dispatch!(simd, simd => {
            kernel!(simd, list_set_bits(simd, &self.end_bitmap, word_count, &mut self.last_pixels));
            kernel!(simd, {
                let new_runs = previous_run_count..previous_run_count + run_count;
                let widths = (self.width, inverse_width);
                split_into_rows(simd, widths, &self.last_pixels, new_runs, ends, next_rows);
            });
        });
        runs.rows.truncate(first_row + row_count);
        Ok(&self.last_pixels[..run_count])
    }
}

/// Sets a bit in `end_bitmap` for the last pixel of each run of `stripe`, and returns the run count.
#[inline(always)]
fn mark_run_ends<S: Simd, T: Pixel>(simd: S, stripe: &[T], width: usize, end_bitmap: &mut [u64]) -> usize {
    let last_word = (stripe.len() - 1) / WORD_BITS;
    let mut count = 0;
    let pairs = stripe.as_chunks::<WORD_BITS>().0.iter().zip(stripe[1..].as_chunks::<WORD_BITS>().0);
    for (word, (pixels, next)) in end_bitmap.iter_mut().zip(pairs) {
        *word = difference_mask(simd, pixels, next);
        count += word.count_ones() as usize;
    }
    end_bitmap[last_word] = run_end_mask(
        transition_mask(simd, stripe, last_word * WORD_BITS),
        stripe.len() - last_word * WORD_BITS,
    );
    count += end_bitmap[last_word].count_ones() as usize;
    for last in (width - 1..stripe.len()).step_by(width) {
        count += usize::from(end_bitmap[last / WORD_BITS] >> (last % WORD_BITS) & 1 == 0);
        end_bitmap[last / WORD_BITS] |= 1 << (last % WORD_BITS);
    }
    count
}

/// Converts the `last_pixels` of `runs` to end columns in `ends`, and writes the first run of each following
/// row to `next_rows`. `inverse_width` is `1 / width`.
#[inline(always)]
fn split_into_rows<S: Simd>(
    simd: S,
    (width, inverse_width): (usize, f32),
    last_pixels: &[u32],
    runs: Range<usize>,
    ends: &mut [u32],
    next_rows: &mut [u32],
) {
    let lane_count = S::u32s::LEN;
    let mut row_count = 0;
    let mut next_runs = S::u32s::from_fn(simd, |lane| (runs.start + lane + 1) as u32);
    let last_pixels = last_pixels[..runs.len().next_multiple_of(lane_count)].chunks_exact(lane_count);
    for (last_pixels, ends) in last_pixels.zip(ends.chunks_exact_mut(lane_count)) {
        let last_pixels: S::i32s = S::u32s::from_slice(simd, last_pixels).bitcast();
        let row: S::i32s = ((last_pixels.to_float::<S::f32s>() + 0.5) * inverse_width).to_int();
        let end: S::u32s = (last_pixels + 1 - row * width as i32).bitcast();
        end.store_slice(ends);
        row_count += compress_store::<S>(next_runs, end.simd_eq(width as u32), next_rows, row_count);
        next_runs += lane_count as u32;
    }
}

/// Converts a [`transition_mask`] to a mask of run ends, for a row that ends after `remaining_pixels`.
#[inline(always)]
pub fn run_end_mask(transitions: u64, remaining_pixels: usize) -> u64 {
    if remaining_pixels <= WORD_BITS {
        (transitions & low_bit_mask(remaining_pixels)) | 1 << (remaining_pixels - 1)
    } else {
        transitions
    }
}

/// Returns a bit for each of the 64 pixels from `offset`, set if it differs from the next pixel. `pixels` is
/// padded with zeros.
#[inline(always)]
pub fn transition_mask<S: Simd, T: Pixel>(simd: S, pixels: &[T], offset: usize) -> u64 {
    // A window of known length needs no further bounds checks.
    match pixels[offset..].first_chunk::<{ WORD_BITS + 1 }>() {
        Some(window) => difference_mask(simd, window, &window[1..]),
        None => difference_mask(simd, &pixels[offset..], pixels.get(offset + 1..).unwrap_or_default()),
    }
}

/// Returns a bit for each of the first 64 `pixels`, set if it differs from the corresponding pixel of
/// `others`.
#[inline(always)]
pub fn difference_mask<S: Simd, T: Pixel>(simd: S, pixels: &[T], others: &[T]) -> u64 {
    #[inline(always)]
    fn compare_equal<S: Simd, V: SimdInt<S, Element: Pod>, T: Pod>(
        simd: S,
        rows: [&[T]; 2],
        vector: usize,
    ) -> V::Mask {
        let [left_pixels, right_pixels] = [cast_slice(rows[0]), cast_slice(rows[1])];
        load::<S, V>(simd, left_pixels, vector * V::LEN).simd_eq(load::<S, V>(
            simd,
            right_pixels,
            vector * V::LEN,
        ))
    }
    // Narrowing the masks to byte lanes costs less than extracting a bitmask from each vector.
    macro_rules! compare_and_narrow {
        ($vector:ident, $offset:expr) => {
            compare_equal::<S, S::$vector, T>(simd, [pixels, others], $offset)
        };
        ($vector:ident, $offset:expr, $half:literal $(, $rest:literal)*) => {
            compare_and_narrow!($vector, $offset $(, $rest)*)
                .narrow(compare_and_narrow!($vector, $offset + $half $(, $rest)*))
        };
    }
    let mut bits = 0;
    for index in 0..WORD_BITS / S::u8s::LEN {
        let bytes: S::mask8s = match size_of::<T>() {
            1 => compare_and_narrow!(u8s, index),
            2 => compare_and_narrow!(u16s, 2 * index, 1),
            4 => compare_and_narrow!(u32s, 4 * index, 2, 1),
            _ => compare_and_narrow!(u64s, 8 * index, 4, 2, 1),
        };
        bits |= bytes.to_bitmask() << (index * S::u8s::LEN);
    }
    !bits
}

/// Writes the index of each set bit in the first `word_count` words to `positions`. It may write past the
/// last index, which is cheaper than one branch per bit.
#[inline(always)]
fn list_set_bits<S: Simd>(simd: S, words: &[u64], word_count: usize, positions: &mut [u32]) {
    let mut count = 0;
    let mut first = 0;
    while first < word_count {
        let words = &words[first..first + PADDING_WORDS];
        let mut nonzero_words = 0;
        for (index, words) in words.chunks_exact(S::u64s::LEN).enumerate() {
            nonzero_words |=
                S::u64s::from_slice(simd, words).simd_ne(0).to_bitmask() << (index * S::u64s::LEN);
        }
        for index in iter_set_bits(nonzero_words & low_bit_mask(word_count - first)) {
            let word = words[index];
            let base = ((first + index) * WORD_BITS) as u32;
            let positions = &mut positions[count..count + WORD_BITS];
            // Only 64-byte vectors have a compress instruction.
            if S::u8s::LEN == WORD_BITS {
                list_bits_by_compress(simd, word, base, positions);
            } else {
                list_bits_by_trailing_zeros(word, base, positions);
            }
            count += word.count_ones() as usize;
        }
        first += PADDING_WORDS;
    }
}

#[inline(always)]
fn list_bits_by_compress<S: Simd>(simd: S, word: u64, base: u32, positions: &mut [u32]) {
    #[inline(always)]
    fn zero_extend<S: Simd>(simd: S, bits: &[u8]) -> u32x8<S> {
        u32x8::from_fn(simd, |lane| u32::from(bits[lane]))
    }
    // The zero-masking form of compress has a false output dependency on some CPUs, so use the merging form.
    let lanes = u8x64::from_fn(simd, |bit| bit as u8);
    let bits = lanes.compress_merge(mask8x64::from_bitmask(simd, word), lanes);
    (zero_extend(simd, bits.split().0.split().0.as_slice()) + base).store_slice(&mut positions[..8]);
    if word.count_ones() > 8 {
        for (group, bits) in
            positions.as_chunks_mut::<8>().0.iter_mut().zip(bits.to_array().as_chunks::<8>().0)
        {
            (zero_extend(simd, bits) + base).store_slice(group);
        }
    }
}

#[inline(always)]
fn list_bits_by_trailing_zeros(mut word: u64, base: u32, positions: &mut [u32]) {
    for group in positions.as_chunks_mut::<4>().0 {
        for position in group {
            *position = base + word.trailing_zeros();
            word &= word.wrapping_sub(1);
        }
        if word == 0 {
            break;
        }
    }
}
