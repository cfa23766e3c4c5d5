//! Counts of nonzero pixels. No runs are built, so the cost does not depend on the map's content.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::fold_in_parallel;
use super::masks::nonzero_mask;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::pixel::Pixel;
use crate::regions::WORD_BITS;

#[derive(Debug, Clone, Copy, Default)]
pub struct ForegroundCounts {
    pub truth: u64,
    pub pred: u64,
    pub both: u64,
}

pub fn count_foreground<T: Pixel, U: Pixel>(
    truth: &[T],
    pred: &[U],
    context: Context,
) -> Result<ForegroundCounts> {
    let accumulate = |sum: &mut ForegroundCounts, truth: &[T], pred: &[U]| {
        *sum = dispatch!(context.simd, simd => sum.add_pixels(simd, truth, pred));
        Ok(())
    };
    let partial_counts =
        fold_in_parallel(truth, pred, context, || Ok(ForegroundCounts::default()), accumulate)?;
    Ok(partial_counts.into_iter().fold(ForegroundCounts::default(), ForegroundCounts::merge))
}

impl ForegroundCounts {
    #[inline(always)]
    fn from_masks(truth: u64, pred: u64) -> Self {
        let count = |mask: u64| u64::from(mask.count_ones());
        Self { truth: count(truth), pred: count(pred), both: count(truth & pred) }
    }

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        Self { truth: self.truth + other.truth, pred: self.pred + other.pred, both: self.both + other.both }
    }

    #[inline(always)]
    fn add_pixels<S: Simd, T: Pixel, U: Pixel>(mut self, simd: S, truth: &[T], pred: &[U]) -> Self {
        let (truth, truth_tail) = truth.as_chunks::<WORD_BITS>();
        let (pred, pred_tail) = pred.as_chunks::<WORD_BITS>();
        for (truth, pred) in truth.iter().zip(pred) {
            self = self.merge(Self::from_masks(nonzero_mask(simd, truth), nonzero_mask(simd, pred)));
        }
        self.merge(Self::from_masks(nonzero_mask(simd, truth_tail), nonzero_mask(simd, pred_tail)))
    }
}
