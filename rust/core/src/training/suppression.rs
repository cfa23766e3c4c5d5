//! Greedy non-maximum suppression of star-convex polygons, by the overlap of their pixels.
//!
//! Kept polygons are indexed by the tiles that they overlap, so a candidate is compared only with its
//! neighbors.

use super::polygon::{Mask, Rasterizer};
use super::{CellCenters, MAX_AXIS_LENGTH};
use crate::base::context::CancellationToken;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};

const TILE_SIZE: usize = 32;

/// Candidate polygons in descending order of probability.
pub struct Candidates<'a> {
    pub cell_centers: CellCenters,
    /// The flat cell index of each polygon.
    pub cells: &'a [i64],
    /// The row offset and the column offset of each polygon.
    pub offsets: &'a [f32],
    /// `ray_count` distances per polygon.
    pub distances: &'a [f32],
    pub ray_count: usize,
}

/// Discards each polygon whose overlap with a kept one exceeds `max_iou`. The others are written to the
/// pixels of `labels` that are still 0, and those that get any pixel are numbered from 1.
pub fn rasterize_with_nms(
    candidates: &Candidates,
    max_iou: f64,
    shape: [usize; 2],
    labels: &mut [u32],
    cancellation: &CancellationToken,
) -> Result<()> {
    let &Candidates { cell_centers, cells, offsets, distances, ray_count } = candidates;
    check_limit(MAX_AXIS_LENGTH, shape[0].max(shape[1]), "pixels along an axis")?;
    check_limit(MAX_COUNT, cells.len(), "polygons")?;
    let mut rasterizer = Rasterizer::new(shape, ray_count)?;
    let mut kept = KeptPolygons::new(shape)?;
    let mut next_id = 1;
    let polygons = offsets.as_chunks::<2>().0.iter().zip(distances.chunks_exact(ray_count));
    for (index, (&cell, (offset, distances))) in cells.iter().zip(polygons).enumerate() {
        if index % 16 == 0 {
            cancellation.check()?;
        }
        let cell = [cell as usize / cell_centers.column_count, cell as usize % cell_centers.column_count];
        let center = [0, 1].map(|axis| cell_centers.coordinate(axis, cell[axis]) + f64::from(offset[axis]));
        let Some(mask) = rasterizer.fill(center, distances)? else { continue };
        if kept.suppresses(&mask, index, max_iou) {
            continue;
        }
        let mut is_visible = false;
        for span in &mask.spans {
            for pixel in &mut labels[span.row as usize * shape[1]..][span.start as usize..span.end as usize] {
                is_visible |= *pixel == 0;
                *pixel = if *pixel == 0 { next_id } else { *pixel };
            }
        }
        next_id += u32::from(is_visible);
        kept.add(mask, index)?;
    }
    Ok(())
}

struct KeptPolygons {
    /// Each mask with the last candidate that was compared to it, since two masks may share several tiles.
    masks: Vec<(Mask, usize)>,
    tiles: Vec<Vec<u32>>,
    tiles_per_row: usize,
}

impl KeptPolygons {
    fn new([height, width]: [usize; 2]) -> Result<Self> {
        let tiles_per_row = width.div_ceil(TILE_SIZE);
        let tiles = memory::filled(height.div_ceil(TILE_SIZE) * tiles_per_row, Vec::new())?;
        Ok(Self { masks: Vec::new(), tiles, tiles_per_row })
    }

    fn iter_tiles(&self, mask: &Mask) -> impl Iterator<Item = usize> + use<> {
        let [rows, columns] = mask
            .bounds
            .clone()
            .map(|pixels| pixels.start as usize / TILE_SIZE..(pixels.end as usize).div_ceil(TILE_SIZE));
        let tiles_per_row = self.tiles_per_row;
        rows.flat_map(move |row| columns.clone().map(move |column| row * tiles_per_row + column))
    }

    fn suppresses(&mut self, mask: &Mask, candidate: usize, max_iou: f64) -> bool {
        self.iter_tiles(mask).flat_map(|tile| &self.tiles[tile]).any(|&neighbor| {
            let (neighbor, last_candidate) = &mut self.masks[neighbor as usize];
            std::mem::replace(last_candidate, candidate) != candidate && mask.iou_exceeds(neighbor, max_iou)
        })
    }

    fn add(&mut self, mask: Mask, candidate: usize) -> Result<()> {
        for tile in self.iter_tiles(&mask) {
            self.tiles[tile].try_push(self.masks.len() as u32)?;
        }
        self.masks.try_push((mask, candidate))
    }
}
