//! Constant-time queries on the source's runs: the region of a pixel, and whether a box has only one region.

use std::ops::Range;

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory;
use crate::regions::Runs;

/// The region index of a tile or segment that has several regions.
pub const MIXED: u32 = u32::MAX;
/// The base-2 logarithm of a tile's width.
const COLUMN_SHIFT: u32 = 4;

/// A nonempty range of pixels along each memory axis of the source.
pub type PixelBox = [Range<usize>; 3];

/// An index over runs. It takes 4 bytes for every 16 pixels, and 4 bytes for each tile of 256 pixels.
pub struct SourceIndex<'a> {
    runs: &'a Runs,
    /// For each row and each column of tiles, the run that contains the tile's first column.
    first_runs: Vec<u32>,
    tile_shifts: [u32; 3],
    tile_counts: [usize; 3],
    /// The only region of each tile, or [`MIXED`].
    tile_regions: Vec<u32>,
}

impl<'a> SourceIndex<'a> {
    pub fn new(runs: &'a Runs, cancellation: &CancellationToken) -> Result<Self> {
        let [_, height, width] = runs.shape;
        let tile_shifts = if height > 1 { [2, 2, COLUMN_SHIFT] } else { [4, 0, COLUMN_SHIFT] };
        let tile_counts = [0, 1, 2].map(|axis| runs.shape[axis].div_ceil(1 << tile_shifts[axis]));
        let mut first_runs = memory::zeroed::<u32>(runs.row_count() * tile_counts[2])?;
        let mut tile_regions = memory::zeroed::<u32>(tile_counts.iter().product())?;
        for (row, first_runs) in first_runs.chunks_exact_mut(tile_counts[2]).enumerate() {
            cancellation.check_periodically(row)?;
            let [z, y] = [row / height, row % height];
            let tile_row = (z >> tile_shifts[0]) * tile_counts[1] + (y >> tile_shifts[1]);
            let tiles = &mut tile_regions[tile_row * tile_counts[2]..][..tile_counts[2]];
            let is_first_row = z.trailing_zeros() >= tile_shifts[0] && y.trailing_zeros() >= tile_shifts[1];
            let mut start = 0;
            for run in runs.row(row) {
                let (run_end, region) = (runs.ends[run] as usize, runs.regions[run]);
                // The tiles `start..end` have their first column in this run.
                let end = run_end.div_ceil(1 << COLUMN_SHIFT);
                first_runs[start..end].fill(run as u32);
                for tile in &mut tiles[start..end] {
                    *tile = if is_first_row || *tile == region { region } else { MIXED };
                }
                if run_end < width.min(end << COLUMN_SHIFT) {
                    tiles[end - 1] = MIXED;
                }
                start = end;
            }
        }
        Ok(Self { runs, first_runs, tile_shifts, tile_counts, tile_regions })
    }

    /// Returns the run of `row` that contains `column`.
    #[inline]
    pub fn find_run(&self, row: usize, column: usize) -> usize {
        let mut run = self.first_runs[row * self.tile_counts[2] + (column >> COLUMN_SHIFT)] as usize;
        self.runs.advance(&mut run, column)
    }

    #[inline]
    pub fn get_region(&self, [z, y, x]: [usize; 3]) -> u32 {
        self.runs.regions[self.find_run(z * self.runs.shape[1] + y, x)]
    }

    /// Returns the only region of the tiles that overlap `pixels`, or [`MIXED`].
    #[inline(always)]
    pub fn find_region_of_tiles(&self, pixels: &PixelBox) -> u32 {
        let cover_tiles = |axis: usize| {
            let shift = self.tile_shifts[axis];
            pixels[axis].start >> shift..((pixels[axis].end - 1) >> shift) + 1
        };
        let (planes, rows, columns) = (cover_tiles(0), cover_tiles(1), cover_tiles(2));
        let get_offset = |z: usize, y: usize| (z * self.tile_counts[1] + y) * self.tile_counts[2];
        let region = self.tile_regions[get_offset(planes.start, rows.start) + columns.start];
        for z in planes {
            for y in rows.clone() {
                let tiles = &self.tile_regions[get_offset(z, y)..][columns.clone()];
                if region == MIXED || tiles.iter().any(|&tile| tile != region) {
                    return MIXED;
                }
            }
        }
        region
    }

    /// Returns the only region of `pixels`, or [`MIXED`].
    #[inline(always)]
    pub fn find_region_of_pixels(&self, [planes, rows, columns]: &PixelBox) -> u32 {
        let mut region = MIXED;
        for z in planes.clone() {
            for y in rows.clone() {
                let run = self.find_run(z * self.runs.shape[1] + y, columns.start);
                let is_other_region = region != MIXED && region != self.runs.regions[run];
                if is_other_region || (self.runs.ends[run] as usize) < columns.end {
                    return MIXED;
                }
                region = self.runs.regions[run];
            }
        }
        region
    }
}
