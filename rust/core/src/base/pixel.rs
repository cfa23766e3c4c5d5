//! Pixels are unsigned integers of 1, 2, 4 or 8 bytes. An [`Encoding`] maps their bits to values.

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level as SimdLevel, SimdIntElement, dispatch, u8x32, u16x16, u32x8, u64x4};

use crate::base::error::{Error, Result};

/// The bits of a pixel, zero-extended to 64 bits.
pub type Label = u64;

pub trait Pixel: SimdIntElement + Pod + Into<Label> + Send + Sync {
    /// A SIMD vector of the CPU's native width.
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
    /// A 32-byte SIMD vector, which is wide enough for one row of most cells.
    type Vector256<S: Simd>: SimdInt<S, Element = Self>;

    fn from_label(label: Label) -> Self;
}

macro_rules! pixel {
    ($type:ty, $vector:ident, $vector256:ident) => {
        impl Pixel for $type {
            type Vector<S: Simd> = S::$vector;
            type Vector256<S: Simd> = $vector256<S>;

            #[inline(always)]
            fn from_label(label: Label) -> Self {
                label as Self
            }
        }
    };
}

pixel!(u8, u8s, u8x32);
pixel!(u16, u16s, u16x16);
pixel!(u32, u32s, u32x8);
pixel!(u64, u64s, u64x4);

/// Iterates over the indices at which `old` and `new` differ. Equal chunks are skipped with one comparison,
/// so this is fast when differences are sparse.
pub fn iter_differences<'a, T: Pixel>(old: &'a [T], new: &'a [T]) -> impl Iterator<Item = usize> + 'a {
    const CHUNK_SIZE: usize = 64;
    let chunks = (0..old.len()).step_by(CHUNK_SIZE).map(|first| first..old.len().min(first + CHUNK_SIZE));
    let as_bytes = bytemuck::cast_slice::<T, u8>;
    let unequal_chunks =
        chunks.filter(move |chunk| as_bytes(&old[chunk.clone()]) != as_bytes(&new[chunk.clone()]));
    unequal_chunks.flatten().filter(|&index| old[index] != new[index])
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Encoding {
    /// The mask of the sign bit, or 0 for an unsigned type.
    pub sign: u64,
    /// The bits to invert in the sort key of a negative float, or 0 for an integer type.
    pub magnitude: u64,
}

impl Encoding {
    pub const UNSIGNED: Self = Self { sign: 0, magnitude: 0 };

    pub fn signed(item_size: usize) -> Self {
        Self { sign: 1 << (8 * item_size - 1), magnitude: 0 }
    }

    /// Returns the encoding of floats whose `item_size` is 4 or 8 bytes.
    pub fn float(item_size: usize) -> Self {
        let sign = Self::signed(item_size).sign;
        Self { sign, magnitude: sign - 1 }
    }

    /// Returns an unsigned key that orders labels by their numeric value.
    #[inline]
    pub fn sort_key(self, label: Label) -> u64 {
        label ^ self.sign ^ if label & self.sign == 0 { 0 } else { self.magnitude }
    }

    /// Returns an error if a float in `pixels` is not an integer or is -0.0.
    pub fn validate_labels<T: Pixel>(self, pixels: &[T], simd: SimdLevel) -> Result<()> {
        macro_rules! check {
            ($float:ty) => {{
                let values: &[$float] = bytemuck::cast_slice(pixels);
                let is_integer = |value: $float| value - value.trunc() == 0.0;
                let is_valid =
                    |value: $float| is_integer(value) & (value.to_bits() != (-0.0 as $float).to_bits());
                let all_valid = dispatch!(simd, _ => {
                    values.iter().fold(true, |all_valid, &value| all_valid & is_valid(value))
                });
                if all_valid {
                    return Ok(());
                }
                let invalid_value = values.iter().find(|&&value| !is_integer(value));
                Err(invalid_value.map_or(Error::NegativeZero, |&value| Error::NonIntegerLabel(value.into())))
            }};
        }
        match size_of::<T>() {
            4 if self.magnitude != 0 => check!(f32),
            8 if self.magnitude != 0 => check!(f64),
            _ => Ok(()),
        }
    }
}
