//! Conversion of pixel coordinates between memory order and logical order.

use crate::base::error::{MAX_AXIS, Result, check_limit};

/// The shape of a map in memory order, and the permutation back to its logical axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub shape: [usize; 3],
    /// The logical axis of each memory axis. Axes of length 1 are omitted.
    axes: [Option<usize>; 3],
    strides: [u64; 3],
}

impl Layout {
    /// Creates the layout of a logical `shape`, which must have one to three axes of nonzero length.
    pub fn new(shape: &[usize], is_fortran: bool) -> Result<Self> {
        check_limit(MAX_AXIS, shape.iter().copied().max().unwrap_or(0), "pixels along an axis")?;
        let mut long_axes = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let mut next_slowest = || if is_fortran { long_axes.next_back() } else { long_axes.next() };
        let axes = match [next_slowest(), next_slowest(), next_slowest()] {
            [only, None, _] => [None, None, only],
            [slow, fast, None] => [slow, None, fast],
            all => all,
        };
        Ok(Self::with_axes(shape, axes))
    }

    /// Returns a layout with the same axis order and another logical `shape`.
    pub(super) fn with_shape(&self, shape: &[usize]) -> Self {
        Self::with_axes(shape, self.axes)
    }

    fn with_axes(shape: &[usize], axes: [Option<usize>; 3]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as u64;
        Self {
            shape: axes.map(|axis| axis.map_or(1, |axis| shape[axis])),
            axes,
            strides: axes.map(|axis| axis.map_or(0, stride)),
        }
    }

    /// Permutes `values`, one per logical axis, into memory order. Omitted axes get `default`.
    pub fn to_memory_order<T: Copy>(&self, values: &[T], default: T) -> [T; 3] {
        self.axes.map(|axis| axis.map_or(default, |axis| values[axis]))
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether memory order is logical order.
    pub fn is_c_order(&self) -> bool {
        self.axes.iter().flatten().is_sorted()
    }

    #[inline]
    pub fn logical_index(&self, position: [usize; 3]) -> u64 {
        (0..3).map(|axis| position[axis] as u64 * self.strides[axis]).sum()
    }

    /// Converts a flat `logical_index` to a position in memory order: the inverse of [`Self::logical_index`].
    pub fn unravel_index(&self, logical_index: u64) -> [usize; 3] {
        [0, 1, 2].map(|axis| {
            logical_index.checked_div(self.strides[axis]).unwrap_or(0) as usize % self.shape[axis]
        })
    }

    /// Returns the flat index in memory of a position.
    #[inline]
    pub fn offset(&self, [z, y, x]: [usize; 3]) -> usize {
        (z * self.shape[1] + y) * self.shape[2] + x
    }
}

/// A box of pixels, in memory order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Block {
    pub origin: [usize; 3],
    pub shape: [usize; 3],
}

impl Block {
    pub fn from_layout(layout: &Layout) -> Self {
        Self { origin: [0; 3], shape: layout.shape }
    }

    /// Returns the stride between planes, given the `length` of the slice from the block's first pixel to its
    /// last.
    pub fn plane_stride(&self, length: usize) -> usize {
        let plane_size = self.shape[1] * self.shape[2];
        (length - plane_size).checked_div(self.shape[0] - 1).unwrap_or(plane_size)
    }

    pub fn end(&self, axis: usize) -> usize {
        self.origin[axis] + self.shape[axis]
    }
}
