//! Training targets for a network's output heads, and the decoding of their predictions.
//!
//! [`stars`] describes regions as star-convex polygons, and [`suppression`] converts predicted [`polygon`]s
//! back to a label map. [`affinity`] groups cells into instances.

pub mod affinity;
pub mod polygon;
pub mod stars;
pub mod suppression;

use std::f64::consts::TAU;

use crate::base::error::Result;
use crate::base::memory;

/// The maximum length of an axis. Positions are `f32`, which resolves 1/8 pixel at this length.
pub const MAX_AXIS_LENGTH: usize = 1 << 20;

/// The centers of the cells of a 2D map, which are the origins of offsets.
#[derive(Clone, Copy)]
pub struct CellCenters {
    /// The number of cells in a row.
    pub column_count: usize,
    /// The distance in pixels between consecutive centers, along rows and along columns.
    pub pitch: [f64; 2],
}

impl CellCenters {
    #[inline]
    pub fn coordinate(&self, axis: usize, cell: usize) -> f64 {
        (cell as f64 + 0.5) * self.pitch[axis] - 0.5
    }
}

/// Returns the (row, column) unit vector of each ray. The first points along its row, and the angle increases
/// towards higher rows. The angles are rounded as in StarDist.
#[expect(clippy::doc_markdown, reason = "a name, not code")]
pub fn compute_ray_directions(ray_count: usize) -> Result<Vec<[f32; 2]>> {
    let angle_step = (TAU / ray_count as f64) as f32;
    memory::collect((0..ray_count).map(|ray| {
        let (sin, cos) = f64::from(ray as f32 * angle_step).sin_cos();
        [sin as f32, cos as f32]
    }))
}
