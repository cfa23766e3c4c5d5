//! Samples under a coordinate field.
//!
//! The samples of a cell lie within a fixed radius of its center. If that box of the source has only one region,
//! they are not evaluated. A sample that interpolation puts outside the box is next to a discontinuity or to
//! a NaN, and takes the position of the cell's center.

use std::array::from_fn;
use std::ops::Range;

use super::field::{Field, Point, add_scaled, subtract};
use super::sampling::{RowSampler, RowWriter, Segment, Segments};
use super::source::{MIXED, PixelBox, SourceIndex};
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory;
use crate::regions::RegionMap;

/// The number of cells that are tested for uniformity together, before each is tested alone.
const CELLS_PER_GROUP: usize = 16;
/// Converts a coordinate to a position, at which pixel `i` spans `i..i + 1`. A sample on the border of two
/// pixels takes the later one, whatever its rounding error.
const POSITION_OFFSET: f64 = 0.5 + 1e-8;

/// A sampler for a source with `N` logical axes.
pub struct FieldSampler<'a, const N: usize> {
    index: SourceIndex<'a>,
    /// The field, in the memory order of the samples.
    field: Field<'a>,
    source_shape: Point<N>,
    /// The largest distance of a sample from its cell's center, along each logical axis of the source.
    radii: Point<N>,
    /// The logical axis of each memory axis of the source, or `N` for an omitted one.
    source_axes: [usize; 3],
    /// The offsets of the samples from their cell's center, in cells, along each memory axis.
    fractions: [Vec<f64>; 3],
    outside: u32,
}

impl<'a, const N: usize> FieldSampler<'a, N> {
    pub fn new(
        source: &'a RegionMap,
        field: Field<'a>,
        source_shape: &[usize],
        radii: &[f64],
        sample_counts: [usize; 3],
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let [planes, rows, columns] = sample_counts.map(|count| {
            memory::collect((0..count).map(|sample| (sample as f64 + 0.5) / count as f64 - 0.5))
        });
        Ok(Self {
            index: SourceIndex::new(&source.runs, cancellation)?,
            field,
            source_shape: from_fn(|axis| source_shape[axis] as f64),
            radii: from_fn(|axis| radii[axis]),
            source_axes: source.layout.to_memory_order(&[0, 1, 2], N),
            fractions: [planes?, rows?, columns?],
            outside: source.regions.len() as u32,
        })
    }

    /// Returns the pixel at `point` in memory order, or `None` if it is outside the source or NaN.
    #[inline(always)]
    fn find_pixel(&self, point: Point<N>) -> Option<[usize; 3]> {
        let mut pixel = [0; 4];
        for axis in 0..N {
            let position = point[axis] + POSITION_OFFSET;
            if !(0.0..self.source_shape[axis]).contains(&position) {
                return None;
            }
            pixel[axis] = position as i32 as usize;
        }
        let [plane_axis, row_axis, column_axis] = self.source_axes;
        Some([pixel[plane_axis], pixel[row_axis], pixel[column_axis]])
    }

    /// Returns the only region of the cells whose centers are between `low` and `high`, or [`MIXED`].
    #[inline(always)]
    fn find_region(&self, low: Point<N>, high: Point<N>, query: impl Fn(&PixelBox) -> u32) -> u32 {
        // The margin covers the rounding error of a sample that is at the full radius.
        let low = add_scaled(low, self.radii, -1.001);
        let high = add_scaled(high, self.radii, 1.001);
        if let (Some(first), Some(last)) = (self.find_pixel(low), self.find_pixel(high)) {
            return query(&[first[0]..last[0] + 1, first[1]..last[1] + 1, first[2]..last[2] + 1]);
        }
        let is_outside = |axis: usize| {
            high[axis] + POSITION_OFFSET < 0.0 || low[axis] + POSITION_OFFSET >= self.source_shape[axis]
        };
        if (0..N).any(is_outside) { self.outside } else { MIXED }
    }

    /// Appends the samples of `cells`, in the row of samples `row`.
    fn sample_cells(&self, row: [usize; 2], cells: Range<usize>, writer: &mut RowWriter) -> Result<()> {
        let field = &self.field;
        let taps = [0, 1].map(|axis| {
            let fractions = &self.fractions[axis];
            field.make_tap(axis, row[axis] / fractions.len(), fractions[row[axis] % fractions.len()])
        });
        let last_cell = field.shape[2] - 1;
        let interpolate = |cell: usize| field.interpolate::<N>(&taps, cell.min(last_cell) * field.strides[2]);
        let mut current = interpolate(cells.start);
        let mut left_step = subtract(current, interpolate(cells.start.saturating_sub(1)));
        let mut sample_end = (cells.start * self.fractions[2].len()) as i64;
        for cell in cells {
            let center = field.load_point::<N>(taps[0].offset + taps[1].offset + cell * field.strides[2]);
            let next = interpolate(cell + 1);
            let right_step = if cell == last_cell { left_step } else { subtract(next, current) };
            if cell == 0 {
                left_step = right_step;
            }
            for &fraction in &self.fractions[2] {
                let step = if fraction < 0.0 { left_step } else { right_step };
                let point = if fraction == 0.0 { current } else { add_scaled(current, step, fraction) };
                let is_in_cell = (0..N).all(|axis| (point[axis] - center[axis]).abs() <= self.radii[axis]);
                let pixel = self.find_pixel(if is_in_cell { point } else { center });
                sample_end += 1;
                writer
                    .extend(pixel.map_or(self.outside, |pixel| self.index.get_region(pixel)), sample_end)?;
            }
            current = next;
            left_step = right_step;
        }
        Ok(())
    }
}

impl<const N: usize> RowSampler for FieldSampler<'_, N> {
    fn split_band(&self, [z, y]: [usize; 2], segments: &mut Segments) -> Result<()> {
        let Field { shape, strides, .. } = self.field;
        let load_center =
            |x: usize| self.field.load_point::<N>(z * strides[0] + y * strides[1] + x * strides[2]);
        let sample_count = self.fractions[2].len();
        for start in (0..shape[2]).step_by(CELLS_PER_GROUP) {
            let cells = start..shape[2].min(start + CELLS_PER_GROUP);
            let mut low = [f64::INFINITY; N];
            let mut high = [f64::NEG_INFINITY; N];
            let mut has_nan = false;
            for center in cells.clone().map(load_center) {
                low = from_fn(|axis| if center[axis] < low[axis] { center[axis] } else { low[axis] });
                high = from_fn(|axis| if center[axis] > high[axis] { center[axis] } else { high[axis] });
                has_nan |= center.iter().sum::<f64>().is_nan();
            }
            if !has_nan {
                let region = self.find_region(low, high, |pixels| self.index.find_region_of_tiles(pixels));
                if region != MIXED {
                    segments.extend(region, cells.end * sample_count)?;
                    continue;
                }
            }
            for cell in cells {
                let center = load_center(cell);
                let region = if center.iter().sum::<f64>().is_nan() {
                    self.outside
                } else {
                    self.find_region(center, center, |pixels| self.index.find_region_of_pixels(pixels))
                };
                segments.extend(region, (cell + 1) * sample_count)?;
            }
        }
        Ok(())
    }

    fn sample_row(&self, row: [usize; 2], segments: &[Segment], writer: &mut RowWriter) -> Result<()> {
        let sample_count = self.fractions[2].len();
        let mut start = 0;
        for &Segment { end, region } in segments {
            match region {
                MIXED => self.sample_cells(row, start / sample_count..end / sample_count, writer)?,
                _ => writer.extend(region, end as i64)?,
            }
            start = end;
        }
        Ok(())
    }
}
