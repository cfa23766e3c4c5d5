//! Samples under an affine transform, where each row of samples is a straight line through the source.
//!
//! While a line stays in one source row, it copies that row's runs. The traversal steps from boundary to
//! boundary, like voxel traversal in ray tracing. In this diagram, dots mark the samples:
//!
//! ```text
//! source row 0   A.A.A.A.B.B.B B B B
//! source row 1   A A A B B B B.B.C.C.
//! samples        A A A A B B B B C C
//! ```
//!
//! Lines that cross many source rows first skip the tiles that have only one region.

use std::ops::Range;

use super::line::{Line, LineFamily, SourceAxis};
use super::sampling::{RowSampler, RowWriter, Segment, Segments};
use super::source::{MIXED, SourceIndex};
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::geometry::Layout;
use crate::regions::RegionMap;

/// The index is built if lines cross a source row at least once in this many pixels of the source.
const MAX_PIXELS_PER_CROSSING: f64 = 128.0;
/// The smallest length, in source pixels, of the parts of a band that are tested for uniformity.
const SEGMENT_PIXELS: f64 = 16.0;
const MAX_SEGMENT_GROWTH: i64 = 4;

pub struct AffineSampler<'a> {
    source: &'a RegionMap,
    index: Option<SourceIndex<'a>>,
    /// The lines of each logical axis of the source.
    lines: Vec<LineFamily>,
    /// The samples per cell along each memory axis.
    sample_counts: [usize; 3],
    row_length: usize,
    segment_length: i64,
}

impl<'a> AffineSampler<'a> {
    /// `layout` is that of the samples.
    pub fn new(
        source: &'a RegionMap,
        axes: &[SourceAxis],
        layout: &Layout,
        sample_counts: [usize; 3],
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let get_step = |axis: &SourceAxis| layout.to_memory_order(&axis.steps, 0.0)[2].abs();
        let steps = source.layout.to_memory_order(&axes.iter().map(get_step).collect::<Vec<_>>(), 0.0);
        let crossing_count = (steps[0] + steps[1]) * layout.shape.map(|n| n as f64).iter().product::<f64>();
        let needs_index = crossing_count * MAX_PIXELS_PER_CROSSING >= source.layout.size() as f64;
        let max_step = steps.into_iter().fold(f64::MIN_POSITIVE, f64::max);
        Ok(Self {
            source,
            index: needs_index.then(|| SourceIndex::new(&source.runs, cancellation)).transpose()?,
            lines: axes.iter().map(|axis| LineFamily::new(axis, layout)).collect(),
            sample_counts,
            row_length: layout.shape[2],
            segment_length: ((SEGMENT_PIXELS / max_step) as i64).clamp(1, layout.shape[2] as i64),
        })
    }

    /// Returns a line for each logical axis of the source.
    #[inline]
    fn get_lines(&self, get_line: impl Fn(&LineFamily) -> Line) -> [Line; 3] {
        [0, 1, 2].map(|axis| self.lines.get(axis).map_or(Line::CONSTANT, &get_line))
    }

    /// Appends `samples` to `writer`. All of them must be inside the source.
    fn trace_line(
        &self,
        [planes, rows, columns]: &[Line; 3],
        samples: Range<i64>,
        writer: &mut RowWriter,
    ) -> Result<()> {
        let runs = &self.source.runs;
        let mut sample = samples.start;
        let mut z = 0;
        let mut y = 0;
        let mut plane_exit = sample;
        let mut row_exit = sample;
        while sample < samples.end {
            if sample == plane_exit {
                z = planes.pixel(sample);
                plane_exit = planes.exit_sample(z..z + 1);
            }
            if sample == row_exit {
                y = rows.pixel(sample);
                row_exit = rows.exit_sample(y..y + 1);
            }
            let source_row = z * runs.shape[1] + y;
            let end = plane_exit.min(row_exit).min(samples.end);
            let first = columns.pixel(sample);
            let mut run = match &self.index {
                Some(index) => index.find_run(source_row, first),
                None => runs.find_run(source_row, first),
            };
            let last = columns.pixel(end - 1);
            while runs.ends[run] as usize <= last {
                writer.extend(runs.regions[run], columns.exit_sample(runs.span(run)))?;
                run += 1;
            }
            // The line may also run from right to left.
            while last < first && runs.span(run).start > last {
                writer.extend(runs.regions[run], columns.exit_sample(runs.span(run)))?;
                run -= 1;
            }
            writer.extend(runs.regions[run], end)?;
            sample = end;
        }
        Ok(())
    }
}

impl RowSampler for AffineSampler<'_> {
    fn split_band(&self, band: [usize; 2], segments: &mut Segments) -> Result<()> {
        let Some(index) = &self.index else {
            return segments.extend(MIXED, self.row_length);
        };
        let [planes, rows] = [0, 1].map(|axis| {
            let count = self.sample_counts[axis];
            [band[axis] * count, (band[axis] + 1) * count - 1]
        });
        let [lowest, highest] =
            [0, 1].map(|side| self.get_lines(|family| family.bound_rows(planes, rows)[side]));
        let inside =
            (0..3).fold(0..self.row_length as i64, |inside, axis| lowest[axis].clip(&highest[axis], inside));
        let [lowest, highest] =
            [lowest, highest].map(|lines| self.source.layout.to_memory_order(&lines, Line::CONSTANT));
        // The length doubles after each uniform segment, and is reset by a mixed one.
        let mut length = self.segment_length;
        let mut start = inside.start;
        while start < inside.end {
            let samples = start..inside.end.min(start + length);
            let region = index.find_region_of_tiles(&[
                lowest[0].cover_pixels(&highest[0], &samples),
                lowest[1].cover_pixels(&highest[1], &samples),
                lowest[2].cover_pixels(&highest[2], &samples),
            ]);
            if region != MIXED || length == self.segment_length {
                segments.extend(region, samples.end as usize)?;
                start = samples.end;
            }
            length = if region == MIXED {
                self.segment_length
            } else {
                (2 * length).min(MAX_SEGMENT_GROWTH * self.segment_length)
            };
        }
        Ok(())
    }

    fn sample_row(
        &self,
        [plane, row]: [usize; 2],
        segments: &[Segment],
        writer: &mut RowWriter,
    ) -> Result<()> {
        let lines = self.get_lines(|family| family.for_row(plane, row));
        let inside = lines.iter().fold(0..self.row_length as i64, |inside, line| line.clip(line, inside));
        let outside = self.source.regions.len() as u32;
        if !inside.is_empty() {
            let lines = self.source.layout.to_memory_order(&lines, Line::CONSTANT);
            writer.extend(outside, inside.start)?;
            let mut start = inside.start;
            for segment in segments {
                let end = (segment.end as i64).clamp(start, inside.end);
                match segment.region {
                    MIXED => self.trace_line(&lines, start..end, writer)?,
                    region => writer.extend(region, end)?,
                }
                start = end;
            }
        }
        writer.extend(outside, self.row_length as i64)
    }
}
