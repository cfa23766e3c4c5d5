//! The positions of a row of samples along one axis of the source.
//!
//! Positions are fixed-point integers, whose sums are exact. So a sample falls in the same pixel whichever
//! axis the rows follow, and the target does not depend on the layout.

use std::ops::Range;

use crate::geometry::Layout;

/// Positions are below `2^POSITION_BITS`, so that the difference of two fits in an `i64`.
const POSITION_BITS: u32 = 61;

/// The affine map from samples to one logical axis of the source, on which pixel `i` spans `i..i + 1`.
pub struct SourceAxis {
    pub pixels: usize,
    /// The position of the first sample.
    pub origin: f64,
    /// The change in position per step along each logical axis of the samples.
    pub steps: Vec<f64>,
    /// Whether the first and the last pixel are extended to all positions beyond them.
    pub extended: [bool; 2],
}

/// The [`Line`] of every row of samples, for one source axis.
pub struct LineFamily {
    first: Line,
    plane_step: i64,
    row_step: i64,
}

impl LineFamily {
    pub fn new(axis: &SourceAxis, layout: &Layout) -> Self {
        let steps = layout.to_memory_order(&axis.steps, 0.0);
        let extents =
            steps.iter().zip(layout.shape).map(|(step, count)| (step.abs() * count as f64) as u64 + 1);
        let max_position = axis.origin.abs() as u64 + 1 + extents.sum::<u64>() + axis.pixels as u64;
        let shift = POSITION_BITS.saturating_sub(max_position.ilog2() + 1);
        let to_fixed_point = |position: f64| (position * (1_u64 << shift) as f64).round() as i64;
        let [plane_step, row_step, step] = steps.map(to_fixed_point);
        let first = Line {
            start: to_fixed_point(axis.origin),
            step,
            shift,
            pixels: axis.pixels,
            extended: axis.extended,
        };
        Self { first, plane_step, row_step }
    }

    pub fn for_row(&self, plane: usize, row: usize) -> Line {
        Line {
            start: self.first.start + plane as i64 * self.plane_step + row as i64 * self.row_step,
            ..self.first
        }
    }

    /// Returns the lowest and the highest line of a box of rows, given its first and last plane and row.
    pub fn bound_rows(&self, planes: [usize; 2], rows: [usize; 2]) -> [Line; 2] {
        [0, 1].map(|side| {
            let select = |ends: [usize; 2], step: i64| ends[side ^ usize::from(step < 0)];
            self.for_row(select(planes, self.plane_step), select(rows, self.row_step))
        })
    }
}

/// The positions of one row of samples, in fixed point with `shift` fractional bits.
#[derive(Clone, Copy)]
pub struct Line {
    start: i64,
    step: i64,
    shift: u32,
    pixels: usize,
    extended: [bool; 2],
}

impl Line {
    /// The line for an axis that the source does not have.
    pub const CONSTANT: Self = Self { start: 0, step: 0, shift: 0, pixels: 1, extended: [true; 2] };

    /// Returns the pixel nearest to `sample`.
    #[inline]
    pub fn pixel(&self, sample: i64) -> usize {
        (((self.start + sample * self.step) >> self.shift).max(0) as usize).min(self.pixels - 1)
    }

    /// Returns the first sample whose nearest pixel is beyond the range `pixels`.
    #[inline]
    pub fn exit_sample(&self, pixels: Range<usize>) -> i64 {
        match self.step {
            1.. if pixels.end < self.pixels => self.crossing_sample(pixels.end),
            ..=-1 if pixels.start > 0 => self.crossing_sample(pixels.start),
            _ => i64::MAX,
        }
    }

    /// Clips `samples` to those at which a line between `self` and `highest` can be within the source along
    /// this axis.
    pub fn clip(&self, highest: &Self, mut samples: Range<i64>) -> Range<i64> {
        for (line, boundary, is_lower) in [(highest, 0, true), (self, self.pixels, false)] {
            if line.extended[usize::from(!is_lower)] {
                continue;
            }
            if line.step == 0 {
                if (line.start < (boundary as i64) << line.shift) == is_lower {
                    return 0..0;
                }
            } else if (line.step > 0) == is_lower {
                samples.start = samples.start.max(line.crossing_sample(boundary));
            } else {
                samples.end = samples.end.min(line.crossing_sample(boundary));
            }
        }
        samples
    }

    /// Returns the pixels that the lines between `self` and `highest` cover at the nonempty `samples`.
    #[inline(always)]
    pub fn cover_pixels(&self, highest: &Self, samples: &Range<i64>) -> Range<usize> {
        let (first, last) = (samples.start, samples.end - 1);
        let (low_sample, high_sample) = if self.step > 0 { (first, last) } else { (last, first) };
        self.pixel(low_sample)..highest.pixel(high_sample) + 1
    }

    /// Returns the first sample past the lower boundary of `pixel`, in the direction of the line.
    #[inline]
    fn crossing_sample(&self, pixel: usize) -> i64 {
        let distance = ((pixel as i64) << self.shift) - self.start;
        let remaining_distance = if self.step > 0 { distance - 1 } else { -distance };
        remaining_distance.div_euclid(self.step.abs()) + 1
    }
}
