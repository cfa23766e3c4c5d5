//! Counts the votes of a *tile* of complete cells at once, with one column of pixels per SIMD lane.
//!
//! A round counts one label in each cell of a tile, with one comparison per vector of pixels:
//!
//! ```text
//!   label    7 7 7 7 | 0 0 0 0     the cell's center pixel, broadcast to its lanes
//!   rows     7 7 7 0 | 0 0 3 3
//!            7 7 7 7 | 0 3 3 3
//!   others   0 0 0 1 | 0 1 2 2     mismatches per lane
//!            1 1 1 1 | 5 5 5 5     reduced per cell: 7 wins, and the second cell is undecided
//! ```
//!
//! The first round decides most tiles, even on a boundary, so it runs over a whole band with no
//! data-dependent branch. Undecided tiles get further rounds. Each counts the cyclic predecessor of the
//! previous label among the cell's values, so no label is counted twice.

use fearless_simd::prelude::*;

use super::Band;
use super::shuffle_tables::{ShuffleTables, interleave, shuffle};
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::{load, low_bit_mask, splat};
use crate::rules::Rules;

/// The maximum number of labels counted per cell. With more labels, sorting the pixels is cheaper.
const MAX_ROUNDS: usize = 16;
/// Label lists are searched linearly, so longer ones fall back to [`super::vote`].
const MAX_LABEL_LIST_LENGTH: usize = 16;

type Mask<S, T> = <<T as Pixel>::Vector<S> as SimdBase<S>>::Mask;

/// The `WIDTH` of tiles that have their own shuffle tables, and may extend past the last pixel.
pub const RAGGED: usize = 0;

#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub pixel: usize,
    pub cell: usize,
    /// Set only for [`RAGGED`] tiles.
    pub tables: Option<&'a ShuffleTables>,
}

/// Returns whether the counts of a band fit in a lane of type `T`. 8-bit counts saturate at 255, which still
/// decides most cells.
pub fn counts_fit_lanes<T>(width: usize, row_count: usize, lane_count: usize, rules: &Rules) -> bool {
    let max_count =
        if size_of::<T>() == 1 { width.div_ceil(lane_count) * row_count } else { width * row_count };
    max_count as u64 <= low_bit_mask(8 * size_of::<T>()) && rules.ignore.len() <= MAX_LABEL_LIST_LENGTH
}

/// Counts tiles of a band whose cells are `WIDTH` pixels wide. `WIDTH` is a power of two or [`RAGGED`].
#[derive(Clone, Copy)]
pub struct TileCounter<'a, S, T, const WIDTH: usize> {
    pub simd: S,
    pub band: Band<'a, T>,
    /// The pixel count of the largest cell.
    pub cell_area: usize,
    pub rules: &'a Rules,
}

impl<S: Simd, T: Pixel, const WIDTH: usize> TileCounter<'_, S, T, WIDTH> {
    const LANES: usize = T::Vector::<S>::LEN;
    /// The width of a tile in pixels. A cell that is wider than a vector spans several vectors.
    pub const TILE_WIDTH: usize = if WIDTH > Self::LANES { WIDTH } else { Self::LANES };
    const VECTORS_PER_TILE: usize = Self::TILE_WIDTH / Self::LANES;
    const UNIFORM_TABLES: ShuffleTables = ShuffleTables::uniform(
        if WIDTH == RAGGED { 1 } else { WIDTH / Self::VECTORS_PER_TILE },
        Self::LANES,
        size_of::<T>(),
    );
    /// A cell up to two pixels wide has no center column and often has a tie, which the corner label wins.
    const STARTS_AT_CORNER: bool = WIDTH == 1 || WIDTH == 2;

    /// Returns a counter over the half of the rows that contains the corner row. Its first round decides only
    /// the cells that are uniform in those rows.
    #[inline(always)]
    pub fn with_half_rows(self) -> Self {
        let Band { rows, corner, .. } = self.band;
        let half = self.band.rows.len().div_ceil(2);
        let rows = if corner <= rows[half - 1] { &rows[..half] } else { &rows[rows.len() - half..] };
        Self { band: Band { rows, center: corner, ..self.band }, cell_area: 1, ..self }
    }

    #[inline(always)]
    pub fn tables(tile: Tile<'_>) -> &ShuffleTables {
        match tile.tables {
            Some(tables) if WIDTH == RAGGED => tables,
            _ => const { &Self::UNIFORM_TABLES },
        }
    }

    #[inline(always)]
    fn splat(self, value: u64) -> T::Vector<S> {
        splat::<S, T>(self.simd, value)
    }

    #[inline(always)]
    fn load(self, pixels: &[T], offset: usize) -> T::Vector<S> {
        if WIDTH == RAGGED {
            load(self.simd, pixels, offset)
        } else {
            T::Vector::<S>::from_slice(self.simd, &pixels[offset..][..Self::LANES])
        }
    }

    /// Returns the pixels of `row` for `tile_count` tiles from `tile` on. A constant `tile_count` needs only
    /// one bounds check.
    #[inline(always)]
    fn row(&self, row: usize, tile: Tile, tile_count: usize) -> &[T] {
        let pixels = &self.band.pixels[row + tile.pixel..];
        if WIDTH == RAGGED { pixels } else { &pixels[..tile_count * Self::TILE_WIDTH] }
    }

    /// Broadcasts each cell's corner label to its lanes. `row` is the corner row, in which `tile` starts at
    /// `offset`.
    #[inline(always)]
    fn load_corner_labels(self, tile: Tile, row: &[T], offset: usize) -> T::Vector<S> {
        let parity = (self.band.parity + tile.cell) % 2;
        let [even_shuffle, odd_shuffle] = &Self::tables(tile).corner;
        let pixels = self.load(row, offset + parity * (Self::TILE_WIDTH - Self::LANES));
        if WIDTH == RAGGED || WIDTH < Self::LANES {
            shuffle::<S, T>(pixels, if parity == 0 { even_shuffle } else { odd_shuffle })
        } else if parity == 0 {
            shuffle::<S, T>(pixels, even_shuffle)
        } else {
            shuffle::<S, T>(pixels, odd_shuffle)
        }
    }

    #[inline(always)]
    fn first_row(self) -> usize {
        if Self::STARTS_AT_CORNER { self.band.corner } else { self.band.center }
    }

    /// Returns the labels of the first round. `row` is [`Self::first_row`], in which `tile` starts at
    /// `offset`.
    #[inline(always)]
    fn load_first_labels(self, tile: Tile, row: &[T], offset: usize) -> T::Vector<S> {
        if Self::STARTS_AT_CORNER {
            return self.load_corner_labels(tile, row, offset);
        }
        shuffle::<S, T>(
            self.load(row, offset + (Self::TILE_WIDTH - Self::LANES) / 2),
            &Self::tables(tile).center,
        )
    }

    /// Returns the pixel count of each lane's cell.
    #[inline(always)]
    fn cell_areas(self, tile: Tile) -> T::Vector<S> {
        match WIDTH {
            RAGGED => Self::tables(tile).widths::<S, T>(self.simd) * self.splat(self.band.rows.len() as u64),
            _ => self.splat(self.cell_area as u64),
        }
    }

    /// Returns, for each lane's cell, the maximum mismatch count at which the first label is certain to win.
    #[inline(always)]
    fn mismatch_limits(self, tile: Tile) -> T::Vector<S> {
        let cell_area = self.cell_area as u64;
        let lane_max = low_bit_mask(8 * size_of::<T>());
        match WIDTH {
            RAGGED if cell_area <= lane_max => (self.cell_areas(tile) - self.splat(1)) >> 1,
            // The cell area would overflow a lane, and the last cell of a row may be one pixel wide.
            RAGGED => self.splat((self.band.rows.len() as u64 - 1) / 2),
            _ => self.splat(
                ((cell_area - u64::from(!(Self::STARTS_AT_CORNER && self.rules.even_ties))) / 2)
                    .min(lane_max - 1),
            ),
        }
    }

    /// Converts each lane's count of matching pixels to its count of mismatching pixels.
    #[inline(always)]
    fn count_lane_mismatches(self, match_counts: T::Vector<S>) -> T::Vector<S> {
        self.splat((Self::VECTORS_PER_TILE * self.band.rows.len()) as u64) - match_counts
    }

    #[inline(always)]
    fn add_counts(a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S> {
        if size_of::<T>() == 1 { a.saturating_add(b) } else { a + b }
    }

    /// Returns the number of pixels in each lane's cell that differ from its label.
    #[inline(always)]
    fn count_cell_mismatches(self, tile: Tile, match_counts: T::Vector<S>) -> T::Vector<S> {
        Self::tables(tile).reduce::<S, T>(self.count_lane_mismatches(match_counts), Self::add_counts)
    }

    /// Returns the mask of the lanes whose first label may not be the majority.
    #[inline(always)]
    fn is_undecided(
        self,
        labels: T::Vector<S>,
        mismatches: T::Vector<S>,
        mut mismatch_limits: T::Vector<S>,
    ) -> Mask<S, T> {
        if !self.rules.ignore.is_empty() {
            mismatch_limits =
                self.is_in_list(labels, &self.rules.ignore).select(self.splat(0), mismatch_limits);
        }
        mismatches.simd_gt(mismatch_limits)
    }

    /// Writes each cell's first label to `target`, and returns a bit for each tile that remains undecided.
    /// The `tiles` are processed together row by row, so that memory reads are long and sequential.
    #[inline(always)]
    pub fn run_first_round<const TILE_COUNT: usize>(
        self,
        tiles: [Tile; TILE_COUNT],
        target: &mut [T],
    ) -> u64 {
        // Unlike a loop, this macro is always unrolled, which keeps every tile in registers.
        macro_rules! for_each_tile {
            ($index:ident, $body:block) => { for_each_tile!($index, $body, 0 1 2 3) };
            ($index:ident, $body:block, $($number:literal)*) => {
                $(if $number < TILE_COUNT { let $index = $number % TILE_COUNT; $body })*
            };
        }
        let zero = self.splat(0);
        let one = self.splat(1);
        let first = tiles[0];
        let mut labels = [zero; TILE_COUNT];
        let mut match_counts = [zero; TILE_COUNT];
        let mut undecided = 0;
        let start = |index: usize| {
            if WIDTH == RAGGED { tiles[index].pixel - first.pixel } else { index * Self::TILE_WIDTH }
        };
        let row = self.row(self.first_row(), first, TILE_COUNT);
        for_each_tile!(index, { labels[index] = self.load_first_labels(tiles[index], row, start(index)) });
        for &row in self.band.rows {
            let row = self.row(row, first, TILE_COUNT);
            for_each_tile!(index, {
                for vector in 0..Self::VECTORS_PER_TILE {
                    let pixels = self.load(row, start(index) + vector * Self::LANES);
                    match_counts[index] += pixels.simd_eq(labels[index]).select(one, zero);
                }
            });
        }
        let target = &mut target[first.cell..];
        let cell_count = Self::UNIFORM_TABLES.cell_count();
        let target = if WIDTH == RAGGED { target } else { &mut target[..TILE_COUNT * cell_count] };
        if let (&[a, b, c, d], &[e, f, g, h]) = (&labels[..], &match_counts[..])
            && WIDTH.min(Self::LANES) >= 4
        {
            let labels = interleave::<S, T>(1, interleave::<S, T>(0, a, b), interleave::<S, T>(0, c, d));
            let tables = Self::tables(first);
            target.copy_from_slice(
                &shuffle::<S, T>(labels, &tables.pack_interleaved).as_slice()[..4 * cell_count],
            );
            let lane_mismatches = [
                self.count_lane_mismatches(e),
                self.count_lane_mismatches(f),
                self.count_lane_mismatches(g),
                self.count_lane_mismatches(h),
            ];
            let mismatches = tables.reduce_interleaved::<S, T>(lane_mismatches, Self::add_counts);
            let lane_bits = self.is_undecided(labels, mismatches, self.mismatch_limits(first)).to_bitmask();
            return [32, 16, 8, 4]
                .into_iter()
                .fold(lane_bits, |lane_bits, shift| lane_bits | lane_bits >> shift)
                & 0xf;
        }
        for_each_tile!(index, {
            let tile = tiles[index];
            let packed = shuffle::<S, T>(labels[index], &Self::tables(tile).pack);
            let offset = if WIDTH == RAGGED { tile.cell - first.cell } else { index * cell_count };
            // A ragged tile writes a whole vector, past its last cell.
            match target.get_mut(offset..offset + cell_count) {
                Some(target) => target.copy_from_slice(&packed.as_slice()[..cell_count]),
                None => Self::write_labels(tile, labels[index], &mut target[offset..]),
            }
            let mismatches = self.count_cell_mismatches(tile, match_counts[index]);
            undecided |= u64::from(
                self.is_undecided(labels[index], mismatches, self.mismatch_limits(tile)).any_true(),
            ) << index;
        });
        undecided
    }

    /// Writes exactly the cells of `tile` to the start of `target`.
    #[inline(always)]
    pub fn write_labels(tile: Tile, labels: T::Vector<S>, target: &mut [T]) {
        let tables = Self::tables(tile);
        target[..tables.cell_count()]
            .copy_from_slice(&shuffle::<S, T>(labels, &tables.pack).as_slice()[..tables.cell_count()]);
    }

    /// Returns the mismatch count of each cell for `labels`, and the labels to count next.
    #[inline(always)]
    fn run_round(self, tile: Tile, labels: T::Vector<S>) -> (T::Vector<S>, T::Vector<S>) {
        let zero = self.splat(0);
        let one = self.splat(1);
        let mut match_counts = zero;
        let mut max_distance = zero;
        for &row in self.band.rows {
            let row = self.row(row, tile, 1);
            for vector in 0..Self::VECTORS_PER_TILE {
                let distance = self.load(row, vector * Self::LANES) - labels;
                match_counts += distance.simd_eq(zero).select(one, zero);
                max_distance = max_distance.max(distance);
            }
        }
        (
            self.count_cell_mismatches(tile, match_counts),
            labels + Self::tables(tile).reduce::<S, T>(max_distance, SimdBase::max),
        )
    }

    /// Returns the majority label of each lane's cell, and a bit for each lane that remains undecided.
    #[inline(always)]
    pub fn run_all_rounds(self, tile: Tile) -> (T::Vector<S>, u64) {
        let zero = self.splat(0);
        let cell_areas = self.cell_areas(tile);
        let rules = self.rules;
        let mut leaders = self.load_first_labels(tile, self.row(self.first_row(), tile, 1), 0);
        let (mut uncounted, mut next_labels) = self.run_round(tile, leaders);
        let mut undecided = self.is_undecided(leaders, uncounted, self.mismatch_limits(tile));
        if size_of::<T>() == 1 && self.cell_area > 256 {
            return (leaders, undecided.to_bitmask());
        }
        let mut leader_votes = self.is_in_list(leaders, &rules.ignore).select(zero, cell_areas - uncounted);
        // Exclude decided cells from the remaining rounds.
        uncounted = undecided.select(uncounted, zero);
        let corners = self.load_corner_labels(tile, self.row(self.band.corner, tile, 1), 0);
        for _ in 1..MAX_ROUNDS {
            let labels = next_labels;
            let mismatches;
            (mismatches, next_labels) = self.run_round(tile, labels);
            let pixels = (cell_areas - mismatches).min(uncounted);
            let votes = self.is_in_list(labels, &rules.ignore).select(zero, pixels);
            let mut wins = votes.simd_gt(leader_votes);
            let mut tied = votes.simd_eq(leader_votes) & pixels.simd_ne(zero);
            // Ignored labels tie at zero votes, and need the scalar comparison of their pixel counts.
            if !rules.ignore.is_empty() && (tied & votes.simd_eq(zero)).any_true() {
                break;
            }
            if rules.even_ties {
                wins |= tied & labels.simd_eq(corners);
                tied &= labels.simd_ne(corners) & leaders.simd_ne(corners);
            }
            if tied.any_true() {
                if rules.background.len() > MAX_LABEL_LIST_LENGTH {
                    break;
                }
                wins |= tied & self.wins_tie(labels, leaders);
            }
            leaders = wins.select(labels, leaders);
            leader_votes = leader_votes.max(votes);
            uncounted -= pixels;
            undecided = uncounted.simd_ge(leader_votes.max(self.splat(1)));
            if !undecided.any_true() {
                return (leaders, 0);
            }
        }
        (leaders, undecided.to_bitmask())
    }

    /// The lane-wise tie-break of [`Rules::wins_vote`], for ties that the corner label does not decide.
    #[inline(always)]
    fn wins_tie(self, labels: T::Vector<S>, other_labels: T::Vector<S>) -> Mask<S, T> {
        let background = self.is_in_list(labels, &self.rules.background);
        let other_background = self.is_in_list(other_labels, &self.rules.background);
        let lower = self.sort_key(labels).simd_lt(self.sort_key(other_labels));
        (!background & other_background) | (!(background ^ other_background) & lower)
    }

    /// The lane-wise form of [`crate::base::pixel::Encoding::sort_key`].
    #[inline(always)]
    fn sort_key(self, labels: T::Vector<S>) -> T::Vector<S> {
        let sign = self.splat(self.rules.encoding.sign);
        let zero = self.splat(0);
        labels ^ sign ^ (labels & sign).simd_eq(zero).select(zero, self.splat(self.rules.encoding.magnitude))
    }

    #[inline(always)]
    fn is_in_list(self, labels: T::Vector<S>, list: &[Label]) -> Mask<S, T> {
        let mut is_member = Mask::<S, T>::splat(self.simd, false);
        for &label in list {
            is_member |= labels.simd_eq(self.splat(label));
        }
        is_member
    }
}
