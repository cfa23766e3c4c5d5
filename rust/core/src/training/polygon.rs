//! Rasterizes a polygon to the pixels of a map whose centers it contains.

use std::ops::Range;

use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// Consecutive pixels of one row.
#[derive(Clone, Copy)]
pub struct Span {
    pub row: u32,
    pub start: u32,
    pub end: u32,
}

/// A nonempty set of pixels.
pub struct Mask {
    /// In C order.
    pub spans: Vec<Span>,
    pub area: u64,
    /// The row range and the column range of the bounding box.
    pub bounds: [Range<u32>; 2],
}

impl Mask {
    fn new(spans: Vec<Span>) -> Option<Self> {
        let rows = spans.first()?.row..spans.last()?.row + 1;
        let columns = spans.iter().map(|span| span.start).min()?..spans.iter().map(|span| span.end).max()?;
        let area = spans.iter().map(|span| u64::from(span.end - span.start)).sum();
        Some(Self { spans, area, bounds: [rows, columns] })
    }

    pub fn iou_exceeds(&self, other: &Self, threshold: f64) -> bool {
        let exceeds = |intersection: u64| {
            intersection as f64 / (self.area + other.area - intersection) as f64 > threshold
        };
        let overlap_length = |axis: usize| {
            let first = &self.bounds[axis];
            let second = &other.bounds[axis];
            u64::from(first.end.min(second.end).saturating_sub(first.start.max(second.start)))
        };
        exceeds((overlap_length(0) * overlap_length(1)).min(self.area).min(other.area))
            && exceeds(self.intersection_area(other))
    }

    fn intersection_area(&self, other: &Self) -> u64 {
        let mut first = &self.spans[..];
        let mut second = &other.spans[..];
        let mut intersection = 0;
        while let ([a, a_tail @ ..], [b, b_tail @ ..]) = (first, second) {
            if a.row == b.row {
                intersection += u64::from(a.end.min(b.end).saturating_sub(a.start.max(b.start)));
            }
            if (a.row, a.end) < (b.row, b.end) { first = a_tail } else { second = b_tail }
        }
        intersection
    }
}

/// Fills star-convex polygons row by row, by the even-odd rule.
pub struct Rasterizer {
    shape: [usize; 2],
    directions: Vec<[f32; 2]>,
    /// The outline's row crossings: the row in the high 32 bits, and the next column in the low 32 bits.
    crossings: Vec<u64>,
}

impl Rasterizer {
    pub fn new(shape: [usize; 2], ray_count: usize) -> Result<Self> {
        Ok(Self { shape, directions: super::compute_ray_directions(ray_count)?, crossings: Vec::new() })
    }

    /// Rasterizes one polygon. Negative `distances` count as zero. A polygon that contains no pixel center
    /// gets the pixel at `center`, unless all its distances are zero.
    pub fn fill(&mut self, center: [f64; 2], distances: &[f32]) -> Result<Option<Mask>> {
        let Self { shape, directions, crossings } = self;
        let vertex = |ray: usize| {
            [0, 1].map(|axis| center[axis] + f64::from(distances[ray].max(0.0) * directions[ray][axis]))
        };
        let next_pixel = |position: f64, axis: usize| {
            let clamped = position.clamp(0.0, shape[axis] as f64);
            // Without SSE4.1, `ceil` compiles to a library call.
            clamped as u32 + u32::from(f64::from(clamped as u32) < clamped)
        };
        crossings.clear();
        let mut previous = vertex(distances.len() - 1);
        for ray in 0..distances.len() {
            let ends = (std::mem::replace(&mut previous, vertex(ray)), previous);
            let (top, bottom) = if ends.0[0] < ends.1[0] { ends } else { (ends.1, ends.0) };
            let slope = (bottom[1] - top[1]) / (bottom[0] - top[0]);
            crossings.try_extend((next_pixel(top[0], 0)..next_pixel(bottom[0], 0)).map(|row| {
                u64::from(row) << 32 | u64::from(next_pixel(top[1] + (f64::from(row) - top[0]) * slope, 1))
            }))?;
        }
        crossings.sort_unstable();
        let mut spans = memory::with_capacity(crossings.len() / 2 + 1)?;
        spans.extend(
            crossings.as_chunks().0.iter().filter(|[start, end]| start < end).map(|&[start, end]| Span {
                row: (start >> 32) as u32,
                start: start as u32,
                end: end as u32,
            }),
        );
        if spans.is_empty() && distances.iter().any(|&distance| distance > 0.0) {
            let [row, column] = center.map(f64::round_ties_even);
            if (0.0..shape[0] as f64).contains(&row) && (0.0..shape[1] as f64).contains(&column) {
                spans.push(Span { row: row as u32, start: column as u32, end: column as u32 + 1 });
            }
        }
        Ok(Mask::new(spans))
    }
}
