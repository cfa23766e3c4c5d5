//! Finds the majority label of one cell.
//!
//! Each SIMD pass over the cell counts one label, starting with the center pixel's, until the leader has more
//! votes than remain uncounted. After [`MAX_PASSES`], the remaining pixels are sorted and counted.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Band;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::{iter_set_bits, kernel, load, low_bit_mask};
use crate::rules::Rules;

const MAX_PASSES: usize = 12;

pub struct VoteCounter<'a, T> {
    pub rules: &'a Rules,
    /// The offset and the lane mask of each vector of the cell that has uncounted pixels.
    uncounted: Vec<(usize, u64)>,
    label_runs: Vec<(T, u32)>,
}

impl<'a, T: Pixel> VoteCounter<'a, T> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, uncounted: Vec::new(), label_runs: Vec::new() }
    }

    #[inline(always)]
    pub fn find_majority<S: Simd>(&mut self, simd: S, band: &Band<T>, cell: usize) -> Result<T> {
        kernel!(simd, self.count_votes(simd, *band, cell))
    }

    #[inline(always)]
    fn count_votes<S: Simd>(&mut self, simd: S, band: Band<T>, cell: usize) -> Result<T> {
        let (columns, label) = band.cell(cell);
        let cell_area = (columns.len() * band.rows.len()) as u32;
        let (uncounted_pixels, vector_count) = self.record_mismatches(simd, &band, columns, label)?;
        let leader = (label.into(), cell_area - uncounted_pixels);
        if self.is_decided(leader, uncounted_pixels) {
            return Ok(label);
        }
        self.count_other_labels(
            simd,
            (band.pixels, band.corner(cell)),
            leader,
            uncounted_pixels,
            vector_count,
        )
    }

    /// Returns whether no label among the `uncounted_pixels` can tie with or beat `label`.
    #[inline(always)]
    fn is_decided(&self, (label, pixels): (Label, u32), uncounted_pixels: u32) -> bool {
        uncounted_pixels == 0 || (pixels > uncounted_pixels && !self.rules.is_ignored(label))
    }

    /// Records the pixels that differ from `label` in `uncounted`. Returns their count and the number of
    /// vectors that contain any.
    #[inline(always)]
    fn record_mismatches<S: Simd>(
        &mut self,
        simd: S,
        band: &Band<T>,
        Range { start, end }: Range<usize>,
        label: T,
    ) -> Result<(u32, usize)> {
        let lane_count = T::Vector256::<S>::LEN;
        let vectors = (end - start).div_ceil(lane_count) * band.rows.len();
        if self.uncounted.len() < vectors {
            self.uncounted.try_resize(vectors, (0, 0))?;
        }
        let mut uncounted_pixels = 0;
        let mut vector_count = 0;
        let mut x = start;
        while x < end {
            let column_mask = low_bit_mask(lane_count.min(end - x));
            for &row in band.rows {
                let mismatches = column_mask & mismatch_mask(simd, band.pixels, row + x, label);
                self.uncounted[vector_count] = (row + x, mismatches);
                vector_count += usize::from(mismatches != 0);
                uncounted_pixels += mismatches.count_ones();
            }
            x += lane_count;
        }
        Ok((uncounted_pixels, vector_count))
    }

    #[inline(always)]
    fn count_other_labels<S: Simd>(
        &mut self,
        simd: S,
        (pixels, corner): (&[T], Label),
        mut leader: (Label, u32),
        mut uncounted_pixels: u32,
        mut vector_count: usize,
    ) -> Result<T> {
        for _ in 1..MAX_PASSES {
            // The middle uncounted vector is likely to be in a large region.
            let (offset, lane_mask) = self.uncounted[vector_count / 2];
            let label = pixels[offset + lane_mask.trailing_zeros() as usize];
            let previous_uncounted = std::mem::take(&mut uncounted_pixels);
            for index in 0..std::mem::take(&mut vector_count) {
                let (offset, lane_mask) = self.uncounted[index];
                let mismatches = mismatch_mask(simd, pixels, offset, label) & lane_mask;
                self.uncounted[vector_count] = (offset, mismatches);
                vector_count += usize::from(mismatches != 0);
                uncounted_pixels += mismatches.count_ones();
            }
            if self.rules.wins_vote((label.into(), previous_uncounted - uncounted_pixels), leader, corner) {
                leader = (label.into(), previous_uncounted - uncounted_pixels);
            }
            if self.is_decided(leader, uncounted_pixels) {
                return Ok(T::from_label(leader.0));
            }
        }
        self.count_by_sorting(pixels, corner, leader, vector_count)
    }

    #[inline(never)]
    fn count_by_sorting(
        &mut self,
        pixels: &[T],
        corner: Label,
        mut leader: (Label, u32),
        vector_count: usize,
    ) -> Result<T> {
        self.label_runs.clear();
        for &(offset, lane_mask) in &self.uncounted[..vector_count] {
            for label in iter_set_bits(lane_mask).map(|lane| pixels[offset + lane]) {
                match self.label_runs.last_mut() {
                    Some((last, count)) if *last == label => *count += 1,
                    _ => self.label_runs.try_push((label, 1))?,
                }
            }
        }
        self.label_runs.sort_unstable_by_key(|&(label, _)| label);
        for group in self.label_runs.chunk_by(|a, b| a.0 == b.0) {
            let candidate = (group[0].0.into(), group.iter().map(|&(_, count)| count).sum());
            if self.rules.wins_vote(candidate, leader, corner) {
                leader = candidate;
            }
        }
        Ok(T::from_label(leader.0))
    }
}

#[inline(always)]
fn mismatch_mask<S: Simd, T: Pixel>(simd: S, pixels: &[T], offset: usize, label: T) -> u64 {
    load::<S, T::Vector256<S>>(simd, pixels, offset)
        .simd_ne(T::Vector256::<S>::splat(simd, label))
        .to_bitmask()
}
