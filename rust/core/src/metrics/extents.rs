//! The area, coordinate sums and bounding box of each nonzero label.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::base::context::{CancellationToken, Context};
use crate::base::error::Result;
use crate::base::memory::{FallibleVec, HashMap};
use crate::base::pixel::{Encoding, Label, Pixel};
use crate::base::simd::iter_set_bits;
use crate::regions::{WORD_BITS, run_end_mask, transition_mask};

/// Coordinates are plane, row and column.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub area: u64,
    /// The sum of the coordinates of all pixels.
    pub sums: [u128; 3],
    pub first: [usize; 3],
    pub last: [usize; 3],
}

impl Extent {
    const EMPTY: Self = Self { area: 0, sums: [0; 3], first: [usize::MAX; 3], last: [0; 3] };

    /// Adds the run from `first` to `last` inclusive, which must be in one row.
    #[inline(always)]
    fn add_run(&mut self, first: [usize; 3], last: [usize; 3]) {
        let length = (last[2] - first[2] + 1) as u64;
        self.area += length;
        for axis in 0..3 {
            self.sums[axis] += u128::from(length) * (first[axis] + last[axis]) as u128 / 2;
            self.first[axis] = self.first[axis].min(first[axis]);
            self.last[axis] = self.last[axis].max(last[axis]);
        }
    }
}

/// Returns the extents in ascending order of label value. `pixels` consists of planes of `height` by `width`.
pub fn measure_extents<T: Pixel>(
    pixels: &[T],
    [height, width]: [usize; 2],
    encoding: Encoding,
    context: Context,
) -> Result<Vec<(Label, Extent)>> {
    let mut extents = dispatch!(context.simd, simd => {
        accumulate_extents(simd, pixels, [height, width], context.cancellation)
    })?;
    extents.sort_unstable_by_key(|&(label, _)| encoding.sort_key(label));
    Ok(extents)
}

#[inline(always)]
fn accumulate_extents<S: Simd, T: Pixel>(
    simd: S,
    pixels: &[T],
    [height, width]: [usize; 2],
    cancellation: &CancellationToken,
) -> Result<Vec<(Label, Extent)>> {
    let mut extents = Vec::new();
    let mut index_of_label = HashMap::default();
    let mut step_count = 0;
    for (index, row) in pixels.chunks_exact(width.max(1)).enumerate() {
        let z = index / height;
        let y = index % height;
        let mut start = 0;
        for offset in (0..width).step_by(WORD_BITS) {
            step_count += 1;
            cancellation.check_periodically(step_count)?;
            for bit in iter_set_bits(run_end_mask(
                transition_mask(simd, pixels, index * width + offset),
                width - offset,
            )) {
                let first = std::mem::replace(&mut start, offset + bit + 1);
                let label = row[offset + bit].into();
                if label != 0 {
                    index_of_label.try_reserve(1)?;
                    let label_index = *index_of_label.entry(label).or_insert(extents.len());
                    if label_index == extents.len() {
                        extents.try_push((label, Extent::EMPTY))?;
                    }
                    extents[label_index].1.add_run([z, y, first], [z, y, offset + bit]);
                }
            }
        }
    }
    Ok(extents)
}
