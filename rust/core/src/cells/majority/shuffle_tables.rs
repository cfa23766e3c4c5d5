//! Shuffle tables that describe how the cells of a *tile* map to the lanes of a vector.

use fearless_simd::prelude::*;

use crate::base::pixel::Pixel;

/// The size of the widest supported vector.
const MAX_VECTOR_BYTES: usize = 64;
/// The source byte index of each result byte. An index past the end of the vector yields zero.
type Shuffle = [u8; MAX_VECTOR_BYTES];
const ZEROING_SHUFFLE: Shuffle = [u8::MAX; MAX_VECTOR_BYTES];

pub struct ShuffleTables {
    /// A bit for the lane of each cell's last pixel.
    pub ends: u64,
    /// For each lane, the first lane of its cell. `center` has the center lane.
    first: Shuffle,
    pub center: Shuffle,
    /// For each lane, the corner lane of its cell, indexed by the parity of the tile's first cell.
    pub corner: [Shuffle; 2],
    /// Gathers the first lane of each cell into consecutive lanes.
    pub pack: Shuffle,
    /// Like `pack`, for four tiles interleaved by [`Self::reduce_interleaved`]. The output is in tile order.
    pub pack_interleaved: Shuffle,
    /// For each lane, the width of its cell, or zero past the last cell.
    widths: [u8; MAX_VECTOR_BYTES],
    /// The partner of each lane in each step of [`Self::reduce`].
    partners: [Shuffle; 6],
    step_count: usize,
    /// Whether all cells have the same power-of-two width.
    is_uniform: bool,
}

const fn set_source_lane(shuffle: &mut Shuffle, item_size: usize, lane: usize, source_lane: usize) {
    let mut byte = 0;
    while byte < item_size {
        shuffle[lane * item_size + byte] = (source_lane * item_size + byte) as u8;
        byte += 1;
    }
}

impl ShuffleTables {
    /// Builds the tables for cells of `width` pixels that fill `lane_count` lanes of `item_size` bytes. If
    /// the result is a constant, the compiler lowers its shuffles to the cheapest instructions.
    pub const fn uniform(width: usize, lane_count: usize, item_size: usize) -> Self {
        let mut ends = 0;
        let mut end = width;
        while end <= lane_count {
            ends |= 1 << (end - 1);
            end += width;
        }
        Self::with_ends(ends, item_size, true)
    }

    pub fn new(ends: u64, item_size: usize) -> Self {
        Self::with_ends(ends, item_size, false)
    }

    const fn with_ends(ends: u64, item_size: usize, is_uniform: bool) -> Self {
        let [first, center, pack, pack_interleaved] = [ZEROING_SHUFFLE; 4];
        let corner = [ZEROING_SHUFFLE; 2];
        let partners = [ZEROING_SHUFFLE; 6];
        let mut tables = Self {
            ends,
            first,
            center,
            corner,
            pack,
            pack_interleaved,
            widths: [0; MAX_VECTOR_BYTES],
            partners,
            step_count: 0,
            is_uniform,
        };
        let mut lane = 0;
        let mut start = 0;
        let mut cell = 0;
        while lane < MAX_VECTOR_BYTES && ends >> lane != 0 {
            let end = lane + (ends >> lane).trailing_zeros() as usize;
            set_source_lane(&mut tables.first, item_size, lane, start);
            set_source_lane(&mut tables.center, item_size, lane, usize::midpoint(start, end));
            set_source_lane(&mut tables.corner[cell % 2], item_size, lane, start);
            set_source_lane(&mut tables.corner[1 - cell % 2], item_size, lane, end);
            set_source_lane(&mut tables.pack, item_size, cell, start);
            if is_uniform && end - start >= 3 && lane - start < 4 {
                set_source_lane(
                    &mut tables.pack_interleaved,
                    item_size,
                    (lane - start) * ends.count_ones() as usize + cell,
                    lane,
                );
            }
            tables.widths[lane * item_size + if cfg!(target_endian = "big") { item_size - 1 } else { 0 }] =
                (end + 1 - start) as u8;
            let mut step = 0;
            while 1 << step <= end - start {
                let partner = if is_uniform { lane ^ 1 << step } else { lane + (1 << step) };
                if partner <= end {
                    set_source_lane(&mut tables.partners[step], item_size, lane, partner);
                }
                step += 1;
            }
            if step > tables.step_count {
                tables.step_count = step;
            }
            if lane == end {
                start = end + 1;
                cell += 1;
            }
            lane += 1;
        }
        tables
    }

    #[inline(always)]
    pub fn cell_count(&self) -> usize {
        self.ends.count_ones() as usize
    }

    #[inline(always)]
    pub fn widths<S: Simd, T: Pixel>(&self, simd: S) -> T::Vector<S> {
        T::Vector::<S>::from_bytes(load_table::<S, T>(simd, &self.widths))
    }

    /// Reduces the lanes of each cell with `combine`, and broadcasts the result to them. Zero must be the
    /// identity of `combine`.
    #[inline(always)]
    pub fn reduce<S: Simd, T: Pixel>(
        &self,
        mut values: T::Vector<S>,
        combine: impl Fn(T::Vector<S>, T::Vector<S>) -> T::Vector<S>,
    ) -> T::Vector<S> {
        for partners in &self.partners[..self.step_count] {
            values = combine(values, shuffle::<S, T>(values, partners));
        }
        if self.is_uniform { values } else { shuffle::<S, T>(values, &self.first) }
    }

    /// Reduces four uniform tiles at about the cost of two, into one vector that interleaves them lane by
    /// lane. Each cell must have at least four lanes.
    #[inline(always)]
    pub fn reduce_interleaved<S: Simd, T: Pixel>(
        &self,
        [a, b, c, d]: [T::Vector<S>; 4],
        combine: impl Fn(T::Vector<S>, T::Vector<S>) -> T::Vector<S>,
    ) -> T::Vector<S> {
        macro_rules! reduce_pair {
            ($step:literal, $a:expr, $b:expr) => {
                combine(
                    interleave::<S, T>($step, $a, $b),
                    shuffle::<S, T>(interleave::<S, T>($step, $b, $a), &self.partners[$step]),
                )
            };
        }
        let first = reduce_pair!(0, a, b);
        let second = reduce_pair!(0, c, d);
        let mut values = reduce_pair!(1, first, second);
        for partners in &self.partners[2..self.step_count.max(2)] {
            values = combine(values, shuffle::<S, T>(values, partners));
        }
        values
    }
}

/// Selects alternating groups of `2^step` lanes from `a` and `b`.
#[inline(always)]
pub fn interleave<S: Simd, T: Pixel>(step: usize, a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S> {
    T::Vector::<S>::from_fn(a.token(), |lane| T::from_label(lane as u64 >> step & 1))
        .simd_eq(T::default())
        .select(a, b)
}

#[inline(always)]
fn load_table<S: Simd, T: Pixel>(simd: S, bytes: &[u8; MAX_VECTOR_BYTES]) -> <T::Vector<S> as Bytes>::Bytes {
    SimdBase::from_slice(simd, &bytes[..T::Vector::<S>::LEN * size_of::<T>()])
}

#[inline(always)]
pub fn shuffle<S: Simd, T: Pixel>(vector: T::Vector<S>, indices: &Shuffle) -> T::Vector<S> {
    vector.swizzle_dyn_precise(load_table::<S, T>(vector.token(), indices))
}
