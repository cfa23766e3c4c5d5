//! Fixed-radius neighbor search between true and predicted points.
//!
//! The predictions are hashed into cubic bins as wide as the radius, so each true point visits at most three
//! bins per axis. Those contain a small multiple of its neighbors, so the cost is proportional to the pairs.

use crate::base::context::{CancellationToken, STEPS_PER_CHECK};
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec, HashMap};

/// Pairs sorted by true and then predicted index, so that the search order cannot affect tie-breaking.
#[derive(Default)]
pub struct NearPairs {
    pub rows: Vec<i64>,
    pub columns: Vec<i64>,
    pub distances: Vec<f64>,
}

impl NearPairs {
    pub fn new(
        truth: &[[f64; 3]],
        pred: &[[f64; 3]],
        radius: f64,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        // For a tiny `radius` the bins are wider, so that their indices stay exact.
        let bin_size = truth
            .iter()
            .chain(pred)
            .flatten()
            .fold(radius, |bin_size, coordinate| bin_size.max(coordinate.abs() * 1e-12));
        let get_bin = |point: [f64; 3], shift: f64| {
            point.map(|coordinate| ((coordinate + shift) / bin_size).floor() as i64)
        };
        let mut sorted = memory::collect(
            (0..).zip(pred).map(|(column, &position)| (get_bin(position, 0.0), column, position)),
        )?;
        sorted.sort_unstable_by_key(|&(bin, column, _)| (bin, column));
        let mut bins = HashMap::default();
        bins.try_reserve(sorted.len())?;
        bins.extend(sorted.chunk_by(|a, b| a.0 == b.0).map(|points| (points[0].0, points)));

        let mut pairs = Self::default();
        let mut neighbors = Vec::new();
        let mut step_count = 0;
        for (row, &point) in truth.iter().enumerate() {
            let low = get_bin(point, -radius);
            let high = get_bin(point, radius);
            let [planes, rows, columns] = [0, 1, 2].map(|axis| low[axis]..high[axis] + 1);
            for (z, y) in planes.flat_map(|z| rows.clone().map(move |y| (z, y))) {
                for &(_, column, position) in
                    columns.clone().filter_map(|x| bins.get(&[z, y, x]).copied()).flatten()
                {
                    let distance =
                        (0..3).map(|axis| (point[axis] - position[axis]).powi(2)).sum::<f64>().sqrt();
                    // Pushing every point and then truncating the distant ones avoids an unpredictable
                    // branch.
                    neighbors.try_push((column, distance))?;
                    neighbors.truncate(neighbors.len() - usize::from(distance >= radius));
                }
            }
            check_limit(MAX_COUNT, pairs.rows.len() + neighbors.len(), "pairs of objects within the radius")?;
            // One point may have thousands of pairs, so each pair counts as a step.
            step_count += 1 + neighbors.len();
            if step_count > STEPS_PER_CHECK {
                cancellation.check()?;
                step_count = 0;
            }
            neighbors.sort_unstable_by_key(|&(column, _)| column);
            pairs.rows.try_extend(neighbors.iter().map(|_| row as i64))?;
            pairs.columns.try_extend(neighbors.iter().map(|&(column, _)| column))?;
            pairs.distances.try_extend(neighbors.drain(..).map(|(_, distance)| distance))?;
        }
        Ok(pairs)
    }
}
