//! The contingency table of two maps: the pixel count of each pair of labels.
//!
//! Both maps are read as one long row, and split into runs wherever either changes. Each run adds its length
//! to its pair of labels. Time is proportional to the runs and memory to the distinct pairs, regardless of
//! the label values. The table is sorted, so it does not depend on layout or threads.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::fold_in_parallel;
use crate::base::context::Context;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec, HashMap};
use crate::base::pixel::{Encoding, Label, Pixel};
use crate::base::simd::iter_set_bits;
use crate::regions::{WORD_BITS, run_end_mask, transition_mask};

const SLOT_BITS: u32 = 11;

/// A sparse table. Labels are sorted by value, and pairs by row and then column.
#[derive(Default)]
pub struct ContingencyTable {
    pub true_labels: Vec<Label>,
    pub pred_labels: Vec<Label>,
    /// The index of each pair's true label.
    pub rows: Vec<i64>,
    /// The index of each pair's predicted label.
    pub columns: Vec<i64>,
    pub pixels: Vec<i64>,
}

impl ContingencyTable {
    pub fn new<T: Pixel, U: Pixel>(
        truth: &[T],
        pred: &[U],
        encodings: [Encoding; 2],
        context: Context,
    ) -> Result<Self> {
        let counters = fold_in_parallel(
            truth,
            pred,
            context,
            PairCounter::new,
            |counter, truth, pred| dispatch!(context.simd, simd => counter.add_runs(simd, truth, pred)),
        )?;
        Self::from_counters(counters, encodings, context)
    }

    fn from_counters(
        counters: Vec<PairCounter>,
        [truth_encoding, pred_encoding]: [Encoding; 2],
        context: Context,
    ) -> Result<Self> {
        let mut pairs = Vec::new();
        for PairCounter { cache, totals } in counters {
            pairs.try_extend(cache.iter().copied().filter(|pair| pair.pixels > 0))?;
            pairs.try_extend(totals.into_iter().map(|((truth, pred), pixels)| Pair {
                truth,
                pred,
                pixels,
            }))?;
        }
        check_limit(MAX_COUNT, pairs.len(), "pairs of overlapping labels")?;
        let mut table = Self::default();
        pairs.sort_unstable_by_key(|pair| pred_encoding.sort_key(pair.pred));
        for pair in &mut pairs {
            pair.pred = intern_label(&mut table.pred_labels, pair.pred)?;
        }
        context.cancellation.check()?;
        pairs.sort_unstable_by_key(|pair| {
            u128::from(truth_encoding.sort_key(pair.truth)) << 64 | u128::from(pair.pred)
        });
        for equal_pairs in pairs.chunk_by(|a, b| (a.truth, a.pred) == (b.truth, b.pred)) {
            table.rows.try_push(intern_label(&mut table.true_labels, equal_pairs[0].truth)? as i64)?;
            table.columns.try_push(equal_pairs[0].pred as i64)?;
            table.pixels.try_push(equal_pairs.iter().map(|pair| pair.pixels as i64).sum())?;
        }
        Ok(table)
    }
}

/// Returns the index of `label` in `labels`, appending it if it is new. Calls with equal labels must be
/// consecutive.
fn intern_label(labels: &mut Vec<Label>, label: Label) -> Result<u64> {
    if labels.last() != Some(&label) {
        labels.try_push(label)?;
    }
    Ok(labels.len() as u64 - 1)
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Pair {
    truth: Label,
    pred: Label,
    pixels: u64,
}

/// Most pairs in a row also occur in the previous row, so a small `cache` avoids most lookups in `totals`.
struct PairCounter {
    cache: Vec<Pair>,
    totals: HashMap<(Label, Label), u64>,
}

impl PairCounter {
    fn new() -> Result<Self> {
        Ok(Self { cache: memory::zeroed(1 << SLOT_BITS)?, totals: HashMap::default() })
    }

    #[inline(always)]
    fn add_runs<S: Simd, T: Pixel, U: Pixel>(&mut self, simd: S, truth: &[T], pred: &[U]) -> Result<()> {
        let cache = &mut self.cache[..1 << SLOT_BITS];
        let pred = &pred[..truth.len()];
        let mut start = 0;
        for offset in (0..truth.len()).step_by(WORD_BITS) {
            let transitions = transition_mask(simd, truth, offset) | transition_mask(simd, pred, offset);
            for bit in iter_set_bits(run_end_mask(transitions, truth.len() - offset)) {
                let last = offset + bit;
                let run = Pair {
                    truth: truth[last].into(),
                    pred: pred[last].into(),
                    pixels: (last + 1 - start) as u64,
                };
                start = last + 1;
                let slot = &mut cache[run.slot()];
                if (slot.truth, slot.pred) == (run.truth, run.pred) {
                    slot.pixels += run.pixels;
                } else {
                    flush_pair(std::mem::replace(slot, run), &mut self.totals)?;
                }
            }
        }
        Ok(())
    }
}

impl Pair {
    #[inline(always)]
    fn slot(&self) -> usize {
        let hash = self
            .truth
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            .wrapping_add(self.pred.wrapping_mul(0xC2B2_AE3D_27D4_EB4F));
        (hash >> (64 - SLOT_BITS)) as usize
    }
}

#[cold]
fn flush_pair(pair: Pair, totals: &mut HashMap<(Label, Label), u64>) -> Result<()> {
    if pair.pixels > 0 {
        totals.try_reserve(1)?;
        *totals.entry((pair.truth, pair.pred)).or_default() += pair.pixels;
    }
    Ok(())
}
