//! Describes a 2D region as a *star*: its center, and the distance from it to the boundary along each ray.
//!
//! The center is the region's pixel nearest to its centroid, with ties broken in C order. Rays are measured
//! as in Schmidt et al. (2018), "Cell Detection with Star-convex Polygons". All cells of a region share its
//! star, so the cost is proportional to the runs and regions, not to the area.

use super::{CellCenters, MAX_AXIS_LENGTH, compute_ray_directions};
use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::{Error, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::regions::RegionMap;

/// The pixels of a 2D map.
pub struct LabelImage<'a, T> {
    pub pixels: &'a [T],
    pub shape: [usize; 2],
    pub is_fortran: bool,
}

/// Rounds `position` half to even without a library call or a conversion instruction. Negative results wrap.
#[inline(always)]
fn nearest_pixel(position: f32) -> usize {
    // Floats near this value are consecutive integers with consecutive bit patterns.
    const ROUNDING_BIAS: f32 = (3 << 22) as f32;
    (position + ROUNDING_BIAS).to_bits().wrapping_sub(ROUNDING_BIAS.to_bits()) as usize
}

impl<T: Pixel> LabelImage<'_, T> {
    #[inline(always)]
    fn label(&self, position: [f32; 2]) -> Option<u64> {
        let [row, column] = position.map(nearest_pixel);
        let [height, width] = self.shape;
        let offset = || if self.is_fortran { column * height + row } else { row * width + column };
        (row < height && column < width).then(|| self.pixels[offset()].into())
    }

    /// Returns the distance from `from` along `step` at which the label changes or the map ends.
    #[inline(always)]
    fn cast_ray(&self, from: [f32; 2], step: [f32; 2]) -> f32 {
        let label = self.label(from);
        let mut displacement = step;
        while self.label([from[0] + displacement[0], from[1] + displacement[1]]) == label {
            displacement = [displacement[0] + step[0], displacement[1] + step[1]];
        }
        let overshoot = 1.0 - 0.5 / step[0].abs().max(step[1].abs());
        let [row_distance, column_distance] = [0, 1].map(|axis| displacement[axis] - overshoot * step[axis]);
        (row_distance * row_distance + column_distance * column_distance).sqrt()
    }
}

/// Channel-first maps of cells. Cells that have no owner are zero.
pub struct Stars {
    /// Two channels: the row offset and the column offset from the cell's center to the star's center.
    pub offsets: Vec<f32>,
    /// One channel per ray.
    pub distances: Vec<f32>,
}

impl Stars {
    /// `owners` must be nonempty, and has a region of `map` or [`NONE`] for each cell.
    pub fn new<T: Pixel>(
        image: &LabelImage<T>,
        map: &RegionMap,
        owners: &[u32],
        cell_centers: CellCenters,
        ray_count: usize,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        check_limit(MAX_AXIS_LENGTH, image.shape[0].max(image.shape[1]), "pixels along an axis")?;
        let mut star_of_region = memory::filled(map.regions.len(), NONE)?;
        let mut star_count = 0;
        // The row, the column range and the star of each run of cells with one owner.
        let mut owner_runs = Vec::new();
        for (row, owners) in owners.chunks_exact(cell_centers.column_count).enumerate() {
            let mut end = 0;
            for cells in owners.chunk_by(|a, b| a == b) {
                end += cells.len();
                if cells[0] != NONE {
                    let star = &mut star_of_region[cells[0] as usize];
                    if *star == NONE {
                        *star = star_count;
                        star_count += 1;
                    }
                    owner_runs.try_push((row, end - cells.len()..end, *star as usize))?;
                }
            }
        }
        let width = image.shape[1] as u64;
        let pixels = find_star_centers(map, &star_of_region, star_count as usize, cancellation)?;
        let centers =
            memory::collect(pixels.iter().map(|pixel| [(pixel / width) as f32, (pixel % width) as f32]))?;

        let mut offsets = memory::zeroed(2 * owners.len())?;
        for &(row, ref columns, star) in &owner_runs {
            let offset = |axis: usize, cell| {
                (f64::from(centers[star][axis]) - cell_centers.coordinate(axis, cell)) as f32
            };
            for column in columns.clone() {
                offsets[row * cell_centers.column_count + column] = offset(0, row);
                offsets[owners.len() + row * cell_centers.column_count + column] = offset(1, column);
            }
        }

        let mut distances = memory::zeroed(ray_count.checked_mul(owners.len()).ok_or(Error::OutOfMemory)?)?;
        let mut lengths = memory::zeroed(centers.len())?;
        for (step, channel) in
            compute_ray_directions(ray_count)?.into_iter().zip(distances.chunks_exact_mut(owners.len()))
        {
            cancellation.check()?;
            for (length, &center) in lengths.iter_mut().zip(&centers) {
                *length = image.cast_ray(center, step);
            }
            for (row, columns, star) in &owner_runs {
                channel[row * cell_centers.column_count..][columns.clone()].fill(lengths[*star]);
            }
        }
        Ok(Self { offsets, distances })
    }
}

/// The logical index of each star's center.
fn find_star_centers(
    map: &RegionMap,
    star_of_region: &[u32],
    star_count: usize,
    cancellation: &CancellationToken,
) -> Result<Vec<u64>> {
    // A 2D map is planes of one row.
    let runs = |row| {
        map.runs.iter_spans(row).filter_map(|(span, region)| {
            let star = star_of_region[region as usize];
            (star != NONE).then_some((span, star as usize))
        })
    };
    let mut moments = memory::filled(star_count, Moments::default())?;
    for row in 0..map.layout.shape[0] {
        cancellation.check_periodically(row)?;
        for (span, star) in runs(row) {
            let Moments { area, rows, columns } = &mut moments[star];
            *area += span.len() as u64;
            *rows += (span.len() * row) as u64;
            *columns += (span.len() * (span.start + span.end - 1) / 2) as u64;
        }
    }
    let columns = memory::collect(moments.iter().map(Moments::nearest_column))?;
    let mut nearest = memory::filled(star_count, (i128::MAX, 0))?;
    for row in 0..map.layout.shape[0] {
        cancellation.check_periodically(row)?;
        for (span, star) in runs(row) {
            let column = columns[star].clamp(span.start, span.end - 1);
            let pixel = (moments[star].distance_key(row, column), map.layout.logical_index([row, 0, column]));
            nearest[star] = nearest[star].min(pixel);
        }
    }
    memory::collect(nearest.into_iter().map(|(_, pixel)| pixel))
}

/// A region's area and the sums of its pixel coordinates in memory order. Integers keep ties exact.
#[derive(Clone, Copy, Default)]
struct Moments {
    area: u64,
    rows: u64,
    columns: u64,
}

impl Moments {
    /// Returns the column nearest to the centroid, rounding halves down.
    fn nearest_column(&self) -> usize {
        ((2 * self.columns + self.area - 1) / (2 * self.area)) as usize
    }

    /// Returns the area times the squared distance from the centroid, minus a constant.
    fn distance_key(&self, row: usize, column: usize) -> i128 {
        let axis_term = |coordinate: usize, sum: u64| {
            coordinate as i128 * i128::from((self.area * coordinate as u64) as i64 - 2 * sum as i64)
        };
        axis_term(row, self.rows) + axis_term(column, self.columns)
    }
}
