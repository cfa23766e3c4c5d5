//! Links the runs of a block into connected *pieces* of equal label, a stripe of rows at a time.
//!
//! A run gets the smallest piece index among the adjacent earlier runs, or a new piece if there is none.
//! Other adjacent pieces are recorded as equivalences. Runs are processed one SIMD vector at a time, so that
//! irregular boundaries cause few more branches than straight ones.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level as SimdLevel, dispatch};

use crate::NONE;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::{compress_store, iter_set_bits, kernel, low_bit_mask};
use crate::base::union_find::UnionFind;
use crate::regions::{Runs, WORD_BITS, visit_previous_rows};

const CACHE_LINE_BYTES: usize = 64;
/// The approximate number of bytes that a CPU can have in flight as prefetches.
const MAX_PREFETCH_BYTES: usize = 2048;

#[derive(Default)]
pub struct Linker {
    pub union_find: UnionFind,
    /// The first run and the label of each piece.
    pub pieces: Vec<(u32, Label)>,
    /// The first run of each piece that starts in the current stripe.
    new_piece_runs: Vec<u32>,
    connectivity: usize,
    /// Whether to link rows that are only diagonally adjacent.
    link_diagonals: bool,
    /// Pairs of pieces to merge, as two parallel arrays.
    equivalences: [Vec<u32>; 2],
    /// The low and high 32 bits of the label of each run from `first_run` on.
    labels: [Vec<u32>; 2],
    /// The index of the run at `labels[_][0]`.
    first_run: usize,
}

impl Linker {
    pub fn new(connectivity: usize, link_diagonals: bool) -> Self {
        Self { connectivity, link_diagonals, ..Self::default() }
    }

    /// Assigns a piece to each run from `first_row` on. `last_pixels` has each run's last index in `stripe`.
    pub fn add_stripe<T: Pixel>(
        &mut self,
        stripe: &[T],
        last_pixels: &[u32],
        runs: &mut Runs,
        first_row: usize,
        simd: SimdLevel,
    ) -> Result<()> {
        self.discard_old_labels(runs, first_row);
        let previous_run_count = runs.rows[first_row] as usize - self.first_run;
        for (half, labels) in self.labels.iter_mut().enumerate().take(size_of::<T>().div_ceil(4)) {
            labels.try_grow_to(previous_run_count + last_pixels.len() + WORD_BITS)?;
            for (label, &last) in labels[previous_run_count..].iter_mut().zip(last_pixels) {
                *label = (stripe[last as usize].into() >> (32 * half)) as u32;
            }
        }
        let prefetch_range = (stripe.as_ptr_range().end.cast(), runs.shape[2] * size_of::<T>());
        if size_of::<T>() == 8 {
            self.link_stripe::<true>(runs, first_row, prefetch_range, simd)?;
        } else {
            self.link_stripe::<false>(runs, first_row, prefetch_range, simd)?;
        }
        let first = runs.rows[first_row];
        let new_piece_runs = &self.new_piece_runs[..self.union_find.element_count() - self.pieces.len()];
        self.pieces.try_extend(
            new_piece_runs
                .iter()
                .map(|&run| (run, stripe[last_pixels[(run - first) as usize] as usize].into())),
        )
    }

    /// Discards the labels of runs that cannot be adjacent to a new run, once they exceed half of the buffer.
    fn discard_old_labels(&mut self, runs: &Runs, first_row: usize) {
        let [first_needed_run, previous_run_count] =
            [first_row.saturating_sub(runs.shape[1] + 1), first_row].map(|row| runs.rows[row] as usize);
        if first_needed_run - self.first_run > previous_run_count - first_needed_run {
            for labels in self.labels.iter_mut().filter(|labels| !labels.is_empty()) {
                labels.copy_within(first_needed_run - self.first_run..previous_run_count - self.first_run, 0);
            }
            self.first_run = first_needed_run;
        }
    }

    /// `WIDE` is true for 64-bit labels, which need both halves of `labels`.
    fn link_stripe<const WIDE: bool>(
        &mut self,
        runs: &mut Runs,
        first_row: usize,
        prefetch_range: (*const u8, usize),
        simd: SimdLevel,
    ) -> Result<()> {
        let first_run = self.first_run;
        let length = runs.count() - self.first_run + WORD_BITS;
        let piece_count = self.union_find.element_count();
        let max_run_count = runs.count() - runs.rows[first_row] as usize + WORD_BITS;
        self.new_piece_runs.try_grow_to(max_run_count)?;
        self.equivalences.iter_mut().try_for_each(|pieces| pieces.try_grow_to(max_run_count))?;
        let mut window = RunWindow::<WIDE> {
            first_run,
            width: runs.shape[2] as u32,
            ends: &runs.ends[first_run..][..length],
            labels: [&self.labels[0][..length], &self.labels[usize::from(WIDE)][..length]],
            pieces: &mut runs.regions[first_run..][..length],
            union_find: &mut self.union_find,
            new_piece_runs: &mut self.new_piece_runs,
            previous_piece_count: piece_count,
            piece_count,
            equivalences: self.equivalences.each_mut().map(Vec::as_mut_slice),
            equivalence_count: 0,
            prefetch_range,
        };
        let rows = &runs.rows[..];
        let height = runs.shape[1];
        // Constant arguments let the compiler unroll the neighbor loops of the most common cases.
        let connectivity = self.connectivity;
        let link_diagonals = self.link_diagonals && self.connectivity > 1;
        dispatch!(simd, simd => match (height, link_diagonals) {
            (1, _) if connectivity > 1 => kernel!(simd, window.link_rows(simd, rows, first_row, 1, 2, false)),
            (1, _) => kernel!(simd, window.link_rows(simd, rows, first_row, 1, 1, false)),
            (2.., false) if connectivity > 1 => {
                kernel!(simd, window.link_rows(simd, rows, first_row, height, 2, false))
            }
            (2.., false) => kernel!(simd, window.link_rows(simd, rows, first_row, height, 1, false)),
            _ => kernel!(simd, window.link_rows(simd, rows, first_row, height, connectivity, true)),
        })?;
        let RunWindow {
            union_find,
            piece_count,
            equivalences: [min_pieces, max_pieces],
            equivalence_count,
            ..
        } = window;
        union_find.grow_to(piece_count)?;
        for (&a, &b) in min_pieces[..equivalence_count].iter().zip(&*max_pieces) {
            union_find.union(a, b);
        }
        // Two pieces of one region would otherwise be recorded as equivalent again in every later plane.
        if height > 1 && equivalence_count > 0 {
            let stripe_runs = runs.rows[first_row] as usize..runs.count();
            self.union_find.replace_by_parents(&mut runs.regions[stripe_runs]);
        }
        Ok(())
    }
}

/// The runs that can still be adjacent to a new run, indexed relative to `first_run`.
struct RunWindow<'a, const WIDE: bool> {
    first_run: usize,
    width: u32,
    ends: &'a [u32],
    labels: [&'a [u32]; 2],
    pieces: &'a mut [u32],
    union_find: &'a mut UnionFind,
    new_piece_runs: &'a mut [u32],
    /// The number of pieces before the current stripe.
    previous_piece_count: usize,
    piece_count: usize,
    equivalences: [&'a mut [u32]; 2],
    equivalence_count: usize,
    /// The expected address of the next stripe, and the size of a row in bytes.
    prefetch_range: (*const u8, usize),
}

/// Consecutive runs of one row, one per lane. Lanes past the end of the row contain later runs.
#[derive(Clone, Copy)]
struct RunVector<S: Simd> {
    starts: S::u32s,
    ends: S::u32s,
    labels: [S::u32s; 2],
}

impl<const WIDE: bool> RunWindow<'_, WIDE> {
    #[inline(always)]
    fn link_rows<S: Simd>(
        &mut self,
        simd: S,
        rows: &[u32],
        first_row: usize,
        height: usize,
        connectivity: usize,
        link_diagonals: bool,
    ) -> Result<()> {
        let mut position = [first_row / height, first_row % height];
        let first_run = self.first_run;
        let mut row = first_row;
        while row + 1 < rows.len() {
            let mut first = rows[row] as usize - first_run;
            let last = rows[row + 1] as usize - first_run;
            let mut start = 0;
            let mut skipped_runs = [0; 4];
            let mut linked_row_count = 1;
            let neighborhood = RowNeighborhood { rows, position, height, connectivity, link_diagonals };
            if first + 1 == last
                && let uniform_count @ 1.. = self.link_uniform_rows(simd, first, neighborhood)
            {
                first = last;
                linked_row_count = uniform_count;
            } else if height == 1
                && row > 0
                && self.link_aligned_row(simd, rows[row - 1] as usize - first_run, first..last)
            {
                first = last;
            }
            if height > 1 && first < last {
                self.prefetch_row(row - first_row);
            }
            while first < last {
                let run_range = first..last.min(first + S::u32s::LEN);
                first = run_range.end;
                start = self.link_vector(simd, run_range, start, neighborhood, &mut skipped_runs)?;
            }
            row += linked_row_count;
            position = if position[1] + linked_row_count == height {
                [position[0] + 1, 0]
            } else {
                [position[0], position[1] + linked_row_count]
            };
        }
        Ok(())
    }

    /// Links the consecutive single-run rows starting at `run`, while one piece of their label fills all of
    /// their face-adjacent rows, and returns their count. Most rows of a sparse volume qualify.
    #[inline(always)]
    fn link_uniform_rows<S: Simd>(
        &mut self,
        simd: S,
        run: usize,
        RowNeighborhood { rows, position, height, .. }: RowNeighborhood,
    ) -> usize {
        let lane_count = S::u32s::LEN;
        let [z, y] = position;
        let row = position[0] * height + position[1];
        if y == 0 || z == 0 || rows[row - 1] + 1 != rows[row] {
            return 0;
        }
        let previous_plane_run = rows[row - height] as usize - self.first_run;
        let piece = self.pieces[run - 1];
        let current = self.load_runs(simd, run, 0);
        let is_uniform =
            S::u32s::from_slice(simd, &self.pieces[previous_plane_run..previous_plane_run + lane_count])
                .simd_eq(piece)
                & self.load_runs(simd, previous_plane_run, 0).ends.simd_eq(self.width)
                & current.ends.simd_eq(self.width)
                & current.labels[0].simd_eq(self.labels[0][run - 1])
                & current.labels[1].simd_eq(self.labels[1][run - 1]);
        S::u32s::splat(simd, piece).store_slice(&mut self.pieces[run..run + lane_count]);
        (is_uniform.to_bitmask().trailing_ones() as usize).min(height - y).min(rows.len() - 1 - row)
    }

    /// Prefetches `row` of the next stripe. Linking a volume takes longer than loading it from memory, so
    /// this hides the memory latency of the next scan.
    #[inline(always)]
    fn prefetch_row(&self, row: usize) {
        let (stripe, row_bytes) = self.prefetch_range;
        for line in 0..row_bytes.min(MAX_PREFETCH_BYTES).div_ceil(CACHE_LINE_BYTES) {
            branches::prefetch_read_data::<u8, 1>(
                stripe.wrapping_add(row * row_bytes + line * CACHE_LINE_BYTES),
            );
        }
    }

    /// Fast path for a row whose runs pair one-to-one with those of the previous row, which starts at
    /// `previous_row_run`. Each run is then adjacent to no other run of its label. This applies to most rows
    /// of an image. Returns whether `row` was linked.
    #[inline(always)]
    fn link_aligned_row<S: Simd>(&mut self, simd: S, previous_row_run: usize, row: Range<usize>) -> bool {
        if row.start - previous_row_run != row.len() {
            return false;
        }
        let lane_count = S::u32s::LEN;
        let mut starts = [0, 0];
        let mut linked_count = 0;
        while linked_count < row.len() {
            let previous_run = previous_row_run + linked_count;
            let first = row.start + linked_count;
            let other = self.load_runs(simd, previous_run, starts[0]);
            let current = self.load_runs(simd, first, starts[1]);
            let overlap = current
                .starts
                .max(other.starts)
                .bitcast::<S::i32s>()
                .simd_lt(current.ends.min(other.ends).bitcast::<S::i32s>());
            let is_aligned = overlap
                & current.labels[0].simd_eq(other.labels[0])
                & current.labels[1].simd_eq(other.labels[1]);
            if (is_aligned.to_bitmask().trailing_ones() as usize) < lane_count.min(row.len() - linked_count) {
                return false;
            }
            self.pieces.copy_within(previous_run..previous_run + lane_count, first);
            starts = [self.ends[previous_run + lane_count - 1], self.ends[first + lane_count - 1]];
            linked_count += lane_count;
        }
        true
    }

    /// Links the runs in `run_range`, which begin at column `start`, and returns their end column.
    /// `skipped_runs` counts the runs of each neighboring row that end before `start`.
    #[inline(always)]
    fn link_vector<S: Simd>(
        &mut self,
        simd: S,
        run_range: Range<usize>,
        start: u32,
        neighborhood: RowNeighborhood,
        skipped_runs: &mut [usize; 4],
    ) -> Result<u32> {
        let first = run_range.start;
        let span = start..self.ends[run_range.end - 1];
        let vector = self.load_runs(simd, first, start);
        let zero = S::u32s::splat(simd, 0);
        let none = S::u32s::splat(simd, NONE);
        let mut min_pieces = none;
        let mut max_pieces = zero;
        let mut adjacent_counts = zero;
        let initial_skipped_runs = *skipped_runs;
        self.visit_adjacent_runs(
            &vector,
            &span,
            neighborhood,
            skipped_runs,
            #[inline(always)]
            |is_adjacent, pieces| {
                let adjacent_bits = is_adjacent.select(none, zero);
                min_pieces = min_pieces.min(pieces | !adjacent_bits);
                max_pieces = max_pieces.max(pieces & adjacent_bits);
                adjacent_counts -= adjacent_bits;
            },
        );
        let lane_count = S::u32s::LEN;
        let first_lane = (self.first_run + first) as u32;
        let indices = S::u32s::from_fn(simd, |lane| lane as u32);
        // With 16 lanes, always storing new pieces and equivalences costs less than this branch.
        if lane_count < 16 && min_pieces.simd_ne(max_pieces).to_bitmask() & low_bit_mask(run_range.len()) == 0
        {
            min_pieces.store_slice(&mut self.pieces[first..first + lane_count]);
            return Ok(span.end);
        }
        let is_valid = indices.simd_lt(run_range.len() as u32);
        let is_new_piece = min_pieces.simd_eq(none) & is_valid;
        let has_equivalence = min_pieces.simd_lt(max_pieces) & is_valid;
        let pieces = (indices + self.piece_count as u32).expand_merge(is_new_piece, min_pieces);
        pieces.store_slice(&mut self.pieces[first..first + lane_count]);
        self.piece_count += compress_store::<S>(
            indices + first_lane,
            is_new_piece,
            self.new_piece_runs,
            self.piece_count - self.previous_piece_count,
        );
        compress_store::<S>(min_pieces, has_equivalence, self.equivalences[0], self.equivalence_count);
        self.equivalence_count +=
            compress_store::<S>(max_pieces, has_equivalence, self.equivalences[1], self.equivalence_count);
        // Only a run with three or more adjacent runs can have a piece between its minimum and maximum.
        let ambiguous_lanes = (adjacent_counts.simd_gt(2) & has_equivalence).to_bitmask();
        if ambiguous_lanes != 0 {
            let mut union_find = std::mem::take(self.union_find);
            let min_piece_of_lane = min_pieces;
            union_find.grow_to(self.piece_count)?;
            self.visit_adjacent_runs(
                &vector,
                &span,
                neighborhood,
                &mut { initial_skipped_runs },
                #[inline(always)]
                |is_adjacent, adjacent_pieces| {
                    let is_intermediate = is_adjacent
                        & min_pieces.simd_ne(adjacent_pieces)
                        & max_pieces.simd_ne(adjacent_pieces);
                    for lane in iter_set_bits(is_intermediate.to_bitmask() & ambiguous_lanes) {
                        union_find.union(min_piece_of_lane[lane], adjacent_pieces[lane]);
                    }
                },
            );
            *self.union_find = union_find;
        }
        Ok(span.end)
    }

    #[inline(always)]
    fn load_runs<S: Simd>(&self, simd: S, first: usize, start: u32) -> RunVector<S> {
        let lane_range = first..first + S::u32s::LEN;
        let ends = S::u32s::from_slice(simd, &self.ends[lane_range.clone()]);
        let [low, high] = self.labels;
        let labels = [
            S::u32s::from_slice(simd, &low[lane_range.clone()]),
            S::u32s::from_slice(simd, &high[lane_range]),
        ];
        RunVector { starts: ends.shift_elements_right::<1>(start), ends, labels }
    }

    /// Calls `visit` for each nearby earlier run, with the mask of the adjacent lanes of `vector` and the
    /// run's piece.
    #[inline(always)]
    fn visit_adjacent_runs<S: Simd>(
        &self,
        vector: &RunVector<S>,
        span: &Range<u32>,
        RowNeighborhood { rows, position, height, connectivity, link_diagonals }: RowNeighborhood,
        skipped_runs: &mut [usize; 4],
        mut visit: impl FnMut(S::mask32s, S::u32s),
    ) {
        visit_previous_rows(
            position,
            height,
            connectivity,
            #[inline(always)]
            |slot, row, include_corners| {
                if slot > 1 && !link_diagonals {
                    return;
                }
                let first = rows[row] as usize - self.first_run;
                let margin = u32::from(include_corners);
                let last = self.visit_row_runs(vector, span, first + skipped_runs[slot], margin, &mut visit);
                skipped_runs[slot] = (last - first).saturating_sub(margin as usize);
            },
        );
    }

    /// Visits the runs of one earlier row from `run` on, and returns the last one that overlaps `span`.
    #[inline(always)]
    fn visit_row_runs<S: Simd>(
        &self,
        vector: &RunVector<S>,
        span: &Range<u32>,
        mut run: usize,
        margin: u32,
        visit: &mut impl FnMut(S::mask32s, S::u32s),
    ) -> usize {
        let simd = vector.ends.token();
        let end_column = (span.end + margin).min(self.width);
        // Signed lanes compare in one instruction, unlike unsigned ones.
        let signed = |values: S::u32s| values.bitcast::<S::i32s>();
        let first_columns = signed(vector.starts - margin);
        let last_columns = signed(vector.ends + margin - 1);
        let mut start = S::i32s::splat(simd, 0);
        let [low, high] = self.labels;
        let others =
            self.ends[run..].iter().zip(&self.pieces[run..]).zip(low[run..].iter().zip(&high[run..]));
        for ((&end, &piece), (&low, &high)) in others {
            let ends = S::i32s::splat(simd, end as i32);
            let is_adjacent =
                !start.simd_gt(last_columns) & ends.simd_gt(first_columns) & vector.labels[0].simd_eq(low);
            visit(
                if WIDE { is_adjacent & vector.labels[1].simd_eq(high) } else { is_adjacent },
                S::u32s::splat(simd, piece),
            );
            if end >= end_column {
                break;
            }
            run += 1;
            start = ends;
        }
        run
    }
}

/// The arguments of [`visit_previous_rows`], and the first run of each row.
#[derive(Clone, Copy)]
struct RowNeighborhood<'a> {
    rows: &'a [u32],
    position: [usize; 2],
    height: usize,
    connectivity: usize,
    link_diagonals: bool,
}
