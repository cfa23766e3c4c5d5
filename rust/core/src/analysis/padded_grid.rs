//! A flat indexing of a target's cells in which each neighbor is at a constant offset.
//!
//! Indices ascend in logical order, so iteration over them is independent of layout. One padding cell after
//! every row and plane, and a margin at both ends, make bounds checks unnecessary.

use std::ops::Range;

use crate::NONE;
use crate::base::context::{CancellationToken, Context};
use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::simd::iter_set_bits;
use crate::geometry::Layout;

/// The number of cells tested for contacts at a time, in a loop that the compiler vectorizes.
const CHUNK_SIZE: usize = 16;

pub struct PaddedGrid {
    /// The number of indices, including padding.
    pub size: usize,
    /// The index offset of every neighbor, in ascending order.
    pub neighbor_offsets: Vec<isize>,
    /// The index stride along each memory axis.
    pub strides: [usize; 3],
    shape: [usize; 3],
    margin: usize,
}

impl PaddedGrid {
    pub fn new(target: &Layout, connectivity: usize) -> Self {
        let mut strides = [0; 3];
        let mut size = 1;
        // Each offset is paired with the number of axes along which it moves.
        let mut neighbor_offsets = vec![(0, 0)];
        let fastest_first = if target.is_c_order() { [2, 1, 0] } else { [0, 1, 2] };
        for axis in fastest_first.into_iter().filter(|&axis| target.shape[axis] > 1) {
            let shift_offsets = |direction: isize| {
                neighbor_offsets.iter().map(move |&(offset, axis_count)| {
                    (offset + direction * size as isize, axis_count + direction.unsigned_abs())
                })
            };
            neighbor_offsets = [-1, 0, 1].into_iter().flat_map(shift_offsets).collect();
            strides[axis] = size;
            size *= target.shape[axis] + 1;
        }
        neighbor_offsets.retain(|(_, axis_count)| (1..=connectivity).contains(axis_count));
        let margin = strides.iter().sum();
        Self {
            size: size.next_multiple_of(CHUNK_SIZE) + 2 * margin,
            neighbor_offsets: neighbor_offsets.into_iter().map(|(offset, _)| offset).collect(),
            strides,
            shape: target.shape,
            margin,
        }
    }

    /// Returns the padded index of the cell at `position`, which is in memory order.
    #[inline]
    pub fn cell_index(&self, position: [usize; 3]) -> usize {
        self.margin + (0..3).map(|axis| position[axis] * self.strides[axis]).sum::<usize>()
    }

    /// The inverse of [`Self::cell_index`].
    pub fn unravel_index(&self, cell: usize) -> [usize; 3] {
        let coordinate = |axis: usize| (cell - self.margin).checked_div(self.strides[axis]).unwrap_or(0);
        [0, 1, 2].map(|axis| coordinate(axis) % (self.shape[axis] + 1))
    }

    /// Returns whether the index `cell` refers to a cell rather than to padding.
    pub fn contains(&self, cell: usize) -> bool {
        let last = self.cell_index(self.shape.map(|cells| cells - 1));
        (self.margin..=last).contains(&cell)
            && self.unravel_index(cell).iter().zip(self.shape).all(|(&position, cells)| position < cells)
    }

    #[inline]
    pub fn neighbors(&self, cell: usize) -> impl Iterator<Item = usize> {
        self.neighbor_offsets.iter().map(move |&offset| cell.wrapping_add_signed(offset))
    }

    /// Iterates over the neighbors of `cell` that satisfy `predicate`. It is evaluated eagerly and without
    /// branches, since its results are unpredictable.
    #[inline(always)]
    pub fn filter_neighbors(
        &self,
        cell: usize,
        predicate: &dyn Fn(usize) -> bool,
    ) -> impl Iterator<Item = usize> + use<'_> {
        let bits = (0..)
            .zip(self.neighbors(cell))
            .fold(0, |bits, (bit, next)| bits | u64::from(predicate(next)) << bit);
        iter_set_bits(bits).map(move |bit| cell.wrapping_add_signed(self.neighbor_offsets[bit]))
    }

    /// Lists the results of `filter_map` for each *contact*: two neighboring cells that different regions
    /// own. Consecutive equal results may be listed once.
    pub fn collect_contacts<R: PartialEq + Send>(
        &self,
        owners: &[u32],
        context: Context,
        filter_map: impl Fn([usize; 2]) -> Option<R> + Sync,
    ) -> Result<Vec<R>> {
        context.flat_map_ranges((self.size - 2 * self.margin) / CHUNK_SIZE, |chunks| {
            let mut results = Vec::new();
            self.visit_contacts(owners, chunks, context.cancellation, |cells| match filter_map(cells) {
                Some(result) if results.last() != Some(&result) => results.try_push(result),
                _ => Ok(()),
            })?;
            Ok(results)
        })
    }

    /// Calls `visit` for each contact whose first cell is in one of `chunks`.
    fn visit_contacts(
        &self,
        owners: &[u32],
        chunks: Range<usize>,
        cancellation: &CancellationToken,
        mut visit: impl FnMut([usize; 2]) -> Result<()>,
    ) -> Result<()> {
        for chunk_index in chunks {
            cancellation.check_periodically(chunk_index)?;
            let first = self.margin + chunk_index * CHUNK_SIZE;
            let chunk = &owners[first..first + CHUNK_SIZE];
            if chunk.iter().fold(NONE, |all, &owner| all & owner) == NONE {
                continue;
            }
            for &offset in &self.neighbor_offsets[self.neighbor_offsets.len() / 2..] {
                let shifted_chunk = &owners[first + offset as usize..][..CHUNK_SIZE];
                let contact_bit =
                    |lane: usize| u32::from(is_contact([chunk[lane], shifted_chunk[lane]])) << lane;
                // Most chunks have no contact, and this test is faster than building the bitmask.
                if !(0..CHUNK_SIZE)
                    .fold(false, |any, lane| any | is_contact([chunk[lane], shifted_chunk[lane]]))
                {
                    continue;
                }
                for lane in iter_set_bits((0..CHUNK_SIZE).map(contact_bit).sum::<u32>().into()) {
                    visit([first + lane, first + lane + offset as usize])?;
                }
            }
        }
        Ok(())
    }
}

/// Returns whether the owners `a` and `b` are different regions, neither of which is [`NONE`].
#[inline]
#[expect(clippy::needless_bitwise_bool, reason = "a branch would keep this from being vectorized")]
pub fn is_contact([a, b]: [u32; 2]) -> bool {
    (a != b) & (a != NONE) & (b != NONE)
}
