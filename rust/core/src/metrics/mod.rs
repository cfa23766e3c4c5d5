//! Kernels for the metrics, on pixels and on object centers.

mod extents;
mod foreground;
mod kd_tree;
mod masks;
mod near_pairs;
mod surfaces;
mod table;

pub use extents::{Extent, measure_extents};
pub use foreground::{ForegroundCounts, count_foreground};
pub use masks::find_single_label;
pub use near_pairs::NearPairs;
pub use surfaces::{DistanceParams, SurfaceScores, compute_surface_scores};
pub use table::ContingencyTable;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory;

/// The number of pixels processed between two cancellation checks.
const CHUNK_PIXELS: usize = 1 << 16;

/// Splits `truth` and `pred`, which have equal length, into one part per thread. Folds each part chunk by
/// chunk with `accumulate` into its own state from `init`.
fn fold_in_parallel<T: Sync, U: Sync, State: Send>(
    truth: &[T],
    pred: &[U],
    context: Context,
    init: impl Fn() -> Result<State> + Sync,
    accumulate: impl Fn(&mut State, &[T], &[U]) -> Result<()> + Sync,
) -> Result<Vec<State>> {
    let part_size = truth.len().div_ceil(context.thread_count).max(1).next_multiple_of(CHUNK_PIXELS);
    let parts = memory::collect(truth.chunks(part_size).zip(pred.chunks(part_size)))?;
    context.parallel_map(parts.into_iter(), |(truth, pred), context| {
        let mut state = init()?;
        for (truth, pred) in truth.chunks(CHUNK_PIXELS).zip(pred.chunks(CHUNK_PIXELS)) {
            context.cancellation.check()?;
            accumulate(&mut state, truth, pred)?;
        }
        Ok(state)
    })
}
