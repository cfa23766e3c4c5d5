//! HD95 and surface Dice, for all labels of two maps.
//!
//! A label's surface is its pixels that share a face with another label or with the map boundary, as in
//! MONAI. One pass over each map lists the surfaces of all labels, 64 pixels at a time. A pixel on both
//! surfaces of its label has distance 0, and every other one queries a [`KdTree`] of the opposite surface.
//! For s surface pixels that takes O(s) memory, and about O(s log s) time after the pass.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::kd_tree::{KdTree, Point};
use super::masks::nonzero_mask;
use crate::base::context::{CancellationToken, Context};
use crate::base::error::{MAX_AXIS, Result, check_limit};
use crate::base::memory::{self, FallibleVec, HashMap};
use crate::base::pixel::{Label, Pixel};
use crate::base::simd::{iter_set_bits, low_bit_mask};
use crate::regions::{WORD_BITS, difference_mask, run_end_mask, transition_mask};

const QUANTILE: f64 = 0.95;
/// The number of nearest-neighbor queries in one parallel task.
const QUERIES_PER_TASK: usize = 1 << 12;

/// The parameters of surface distances. Axes are plane, row and column, in memory order.
#[derive(Debug, Clone, Copy)]
pub struct DistanceParams {
    /// A plane or row axis of length 1 has no faces.
    pub shape: [usize; 3],
    /// The pixel size along each axis.
    pub spacing: [f64; 3],
    /// The order in which squared differences are summed, so that rounding does not depend on the layout.
    pub axis_order: [usize; 3],
    /// The maximum distance at which two surfaces count as matching.
    pub tolerance: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct SurfaceScores {
    pub hd95: f64,
    pub dice: f64,
}

/// Scores each pair in `labels`: a nonzero label of `truth` and its counterpart in `pred`. Both must occur.
pub fn compute_surface_scores<T: Pixel, U: Pixel>(
    truth: &[T],
    pred: &[U],
    labels: &[[Label; 2]],
    params: DistanceParams,
    context: Context,
) -> Result<Vec<SurfaceScores>> {
    check_limit(MAX_AXIS, params.shape.into_iter().max().unwrap_or(0), "pixels along an axis")?;
    let mut sides = context.parallel_map(0..2, |side, context| {
        let mut index_of_label = HashMap::default();
        index_of_label.try_reserve(labels.len())?;
        index_of_label.extend(labels.iter().enumerate().map(|(index, pair)| (pair[side], index)));
        match side {
            0 => extract_surfaces(truth, params.shape, &index_of_label, context),
            _ => extract_surfaces(pred, params.shape, &index_of_label, context),
        }
    })?;
    let pairs = sides.remove(0).into_iter().zip(sides.remove(0));
    context.parallel_map(pairs, |(truth, pred), context| compare_surfaces(truth, pred, params, context))
}

/// Returns the surface points of each label in `index_of_label`, in memory order.
fn extract_surfaces<T: Pixel>(
    pixels: &[T],
    shape: [usize; 3],
    index_of_label: &HashMap<Label, usize>,
    context: Context,
) -> Result<Vec<Vec<Point>>> {
    let mut surfaces = memory::filled(index_of_label.len(), Vec::new())?;
    if !surfaces.is_empty() {
        dispatch!(context.simd, simd => {
            collect_surface_points(simd, pixels, shape, index_of_label, &mut surfaces, context.cancellation)
        })?;
    }
    Ok(surfaces)
}

#[inline(always)]
fn collect_surface_points<S: Simd, T: Pixel>(
    simd: S,
    pixels: &[T],
    [depth, height, width]: [usize; 3],
    index_of_label: &HashMap<Label, usize>,
    surfaces: &mut [Vec<Point>],
    cancellation: &CancellationToken,
) -> Result<()> {
    let mut cached_label = (0, None);
    let mut step_count = 0;
    for row in 0..depth * height {
        let z = row / height;
        let y = row % height;
        for x in (0..width).step_by(WORD_BITS) {
            step_count += 1;
            cancellation.check_periodically(step_count)?;
            let offset = row * width + x;
            let foreground_mask = nonzero_mask(simd, &pixels[offset..]) & low_bit_mask(width - x);
            if foreground_mask == 0 {
                continue;
            }
            // The last pixel of a run and the first pixel of the next run are both on a surface.
            let ends = run_end_mask(transition_mask(simd, pixels, offset), width - x);
            let mut surface_mask =
                ends | ends << 1 | u64::from(x == 0 || pixels[offset - 1].into() != pixels[offset].into());
            for (index, length, stride) in [(y, height, width), (z, depth, height * width)] {
                if 0 < index && index + 1 < length {
                    surface_mask |= difference_mask(simd, &pixels[offset..], &pixels[offset - stride..])
                        | difference_mask(simd, &pixels[offset..], &pixels[offset + stride..]);
                } else if length > 1 {
                    surface_mask = u64::MAX;
                }
            }
            for bit in iter_set_bits(surface_mask & foreground_mask) {
                let label: Label = pixels[offset + bit].into();
                if label != cached_label.0 {
                    cached_label = (label, index_of_label.get(&label).copied());
                }
                if let Some(index) = cached_label.1 {
                    surfaces[index].try_push([z as i32, y as i32, (x + bit) as i32])?;
                }
            }
        }
    }
    Ok(())
}

fn compare_surfaces(
    truth: Vec<Point>,
    pred: Vec<Point>,
    params: DistanceParams,
    context: Context,
) -> Result<SurfaceScores> {
    let point_count = truth.len() + pred.len();
    let directions =
        [(truth.len(), subtract_sorted(&truth, &pred)?), (pred.len(), subtract_sorted(&pred, &truth)?)];
    let directions = context.parallel_map(
        directions.into_iter().zip([pred, truth]),
        |((count, queries), other), context| {
            // The trailing entries stay 0, which is the distance of the points on both surfaces.
            let mut distances = memory::zeroed(count)?;
            measure_distances(queries, other, &mut distances, params, context)?;
            let within_tolerance = distances.iter().filter(|&&distance| distance <= params.tolerance).count();
            Ok((compute_quantile(&mut distances), within_tolerance))
        },
    )?;
    Ok(SurfaceScores {
        hd95: directions[0].0.max(directions[1].0),
        dice: (directions[0].1 + directions[1].1) as f64 / point_count as f64,
    })
}

/// Returns the `points` that are not in `others`. Both must be sorted.
fn subtract_sorted(points: &[Point], others: &[Point]) -> Result<Vec<Point>> {
    let mut others = others.iter().peekable();
    memory::collect(points.iter().copied().filter(|point| {
        while others.next_if(|&other| other < point).is_some() {}
        others.peek() != Some(&point)
    }))
}

/// Writes the distance from each query to the nearest point of `surface`.
fn measure_distances(
    mut queries: Vec<Point>,
    mut surface: Vec<Point>,
    distances: &mut [f64],
    params: DistanceParams,
    context: Context,
) -> Result<()> {
    if queries.is_empty() {
        return Ok(());
    }
    for point in queries.iter_mut().chain(&mut surface) {
        *point = params.axis_order.map(|axis| point[axis]);
    }
    let tree =
        KdTree::new(surface, params.axis_order.map(|axis| params.spacing[axis]), context.cancellation)?;
    context.parallel_map(
        queries.chunks(QUERIES_PER_TASK).zip(distances.chunks_mut(QUERIES_PER_TASK)),
        |(queries, distances), context| {
            tree.query_distances(queries, distances);
            context.cancellation.check()
        },
    )?;
    Ok(())
}

/// Interpolates between the two nearest ranks, as `numpy.compute_quantile` does.
fn compute_quantile(distances: &mut [f64]) -> f64 {
    let rank = QUANTILE * (distances.len() - 1) as f64;
    let (_, &mut below, above) = distances.select_nth_unstable_by(rank as usize, f64::total_cmp);
    below + rank.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(below) - below)
}
