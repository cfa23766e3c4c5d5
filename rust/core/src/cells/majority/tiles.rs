//! Splits a band into tiles, and counts them with a [`TileCounter`].

use fearless_simd::prelude::*;

use super::Band;
use super::pyramid::ChildCells;
use super::shuffle_tables::ShuffleTables;
use super::tile_counter::{RAGGED, Tile, TileCounter};
use super::vote::VoteCounter;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::Pixel;
use crate::base::simd::{iter_set_bits, kernel, low_bit_mask};

/// The number of tiles per batch, so that one `u64` has a bit for each.
const TILES_PER_BATCH: usize = 64;

/// A method that decides most tiles without a full count, in a band that has few boundaries.
#[derive(Clone, Copy)]
pub enum FastPath<'a, T> {
    Pyramid(ChildCells<'a, T>),
    /// A label wins if it fills the half of the rows that contains the corner, since it would win a tie. This
    /// requires `even_ties` and an empty `ignore`.
    HalfRows,
}

/// Tiles of varying width that cover a band from one cell to its end.
pub struct Tiling {
    /// The first pixel, the first cell and the index into `distinct_tables` of each tile.
    tiles: Vec<[u32; 3]>,
    distinct_tables: Vec<ShuffleTables>,
}

impl Tiling {
    /// Tiles the cells from `cell` on. No cell may be wider than `lane_count` pixels.
    pub fn new<T>(starts: &[u32], mut cell: usize, lane_count: usize) -> Result<Self> {
        let mut tiles = Vec::new();
        let mut distinct_tables = Vec::<ShuffleTables>::new();
        while let [pixel, ref ends @ ..] = starts[cell..]
            && !ends.is_empty()
        {
            let last_lanes = ends.iter().map(|&end| (end - pixel - 1) as usize);
            let ends =
                last_lanes.take_while(|&last| last < lane_count).fold(0, |ends, last| ends | 1 << last);
            // Even a fractional scale yields few distinct tables: about as many as there are cells in a tile.
            let table_index = distinct_tables.iter().position(|tables| tables.ends == ends);
            tiles.try_push([pixel, cell as u32, table_index.unwrap_or(distinct_tables.len()) as u32])?;
            if table_index.is_none() {
                distinct_tables.try_push(ShuffleTables::new(ends, size_of::<T>()))?;
            }
            cell += ends.count_ones() as usize;
        }
        Ok(Self { tiles, distinct_tables })
    }
}

/// Writes the cells that are exactly `width` pixels wide, and returns their count. Returns 0 unless `width`
/// is a power of two and the cells fill at least one tile.
#[inline(always)]
pub fn pool_uniform_tiles<S: Simd, T: Pixel>(
    simd: S,
    band: &Band<T>,
    width: usize,
    fast_path: Option<FastPath<T>>,
    counter: &mut VoteCounter<T>,
    target: &mut [T],
) -> Result<usize> {
    macro_rules! dispatch_width {
        ($($width:literal)*) => {
            match width {
                $($width => kernel!(simd, {
                    let tile_counter = TileCounter::<S, T, $width> {
                        simd,
                        band: *band,
                        cell_area: $width * band.rows.len(),
                        rules: counter.rules,
                    };
                    pool_full_cells(tile_counter, fast_path, counter, target)
                }),)*
                _ => Ok(0),
            }
        };
    }
    dispatch_width!(1 2 4 8 16)
}

#[inline(always)]
fn pool_full_cells<S: Simd, T: Pixel, const WIDTH: usize>(
    tile_counter: TileCounter<S, T, WIDTH>,
    fast_path: Option<FastPath<T>>,
    counter: &mut VoteCounter<T>,
    target: &mut [T],
) -> Result<usize> {
    let starts = tile_counter.band.starts;
    let cells_per_tile = TileCounter::<S, T, WIDTH>::TILE_WIDTH / WIDTH;
    let full_cell_count = starts[starts.len() - 1] as usize / WIDTH;
    if full_cell_count < cells_per_tile {
        return Ok(0);
    }
    let make_tile = |cell: usize| Tile { pixel: cell * WIDTH, cell, tables: None };
    for first in (0..full_cell_count.div_ceil(cells_per_tile)).step_by(TILES_PER_BATCH) {
        let complete_tiles = first..(full_cell_count / cells_per_tile).min(first + TILES_PER_BATCH);
        // The last tile may overlap the previous one.
        let tile = |index: usize| {
            make_tile(((first + index) * cells_per_tile).min(full_cell_count - cells_per_tile))
        };
        let mut unvisited = low_bit_mask(full_cell_count.div_ceil(cells_per_tile) - first);
        let mut undecided = 0;
        if let Some(FastPath::Pyramid(children)) = fast_path {
            unvisited &=
                children.propagate_labels::<S, WIDTH>(tile_counter.simd, complete_tiles.clone(), target)
                    | !low_bit_mask(complete_tiles.len());
        } else {
            let first_pass = if fast_path.is_some() { tile_counter.with_half_rows() } else { tile_counter };
            for index in (0..complete_tiles.len() / 4).map(|group| 4 * group) {
                let tile = |lane: usize| make_tile((first + index + lane) * cells_per_tile);
                undecided |=
                    first_pass.run_first_round([tile(0), tile(1), tile(2), tile(3)], target) << index;
            }
            unvisited &= !low_bit_mask(complete_tiles.len() / 4 * 4);
            if fast_path.is_some() {
                unvisited |= std::mem::take(&mut undecided);
            }
        }
        finish_tiles(tile_counter, tile, unvisited, undecided, counter, target)?;
    }
    Ok(full_cell_count)
}

/// Writes the cells of `tiling`. Cells of `target` after the band's last may be overwritten.
#[inline(always)]
pub fn pool_ragged_tiles<S: Simd, T: Pixel>(
    simd: S,
    band: &Band<T>,
    width: usize,
    tiling: &Tiling,
    counter: &mut VoteCounter<T>,
    target: &mut [T],
) -> Result<()> {
    kernel!(simd, {
        let tile_counter = TileCounter::<S, T, RAGGED> {
            simd,
            band: *band,
            cell_area: width * band.rows.len(),
            rules: counter.rules,
        };
        let tile = |index: usize| {
            let [pixel, cell, tables] = tiling.tiles[index];
            Tile {
                pixel: pixel as usize,
                cell: cell as usize,
                tables: Some(&tiling.distinct_tables[tables as usize]),
            }
        };
        for first in (0..tiling.tiles.len()).step_by(TILES_PER_BATCH) {
            let tile = |index: usize| tile(first + index);
            let count = TILES_PER_BATCH.min(tiling.tiles.len() - first);
            let mut next = 0;
            let mut undecided = 0;
            while next + 4 <= count {
                if next % 8 == 0 && next + 8 <= count {
                    let last = tile(next + 7);
                    if band.fill_if_uniform(
                        simd,
                        tile(next).cell..last.cell + TileCounter::<S, T, RAGGED>::tables(last).cell_count(),
                        target,
                    ) {
                        next += 8;
                        continue;
                    }
                }
                let tiles = [tile(next), tile(next + 1), tile(next + 2), tile(next + 3)];
                undecided |= tile_counter.run_first_round(tiles, target) << next;
                next += 4;
            }
            finish_tiles(
                tile_counter,
                tile,
                low_bit_mask(count) & !low_bit_mask(next),
                undecided,
                counter,
                target,
            )?;
        }
        Ok(())
    })
}

/// Runs the first round on the `unvisited` tiles, and then the remaining rounds on all `undecided` tiles.
#[inline(always)]
fn finish_tiles<'a, S: Simd, T: Pixel, const WIDTH: usize>(
    tile_counter: TileCounter<S, T, WIDTH>,
    tile: impl Fn(usize) -> Tile<'a>,
    unvisited: u64,
    mut undecided: u64,
    counter: &mut VoteCounter<T>,
    target: &mut [T],
) -> Result<()> {
    for index in iter_set_bits(unvisited) {
        undecided |= tile_counter.run_first_round([tile(index)], target) << index;
    }
    for index in iter_set_bits(undecided) {
        let tile = tile(index);
        let (labels, undecided_lanes) = tile_counter.run_all_rounds(tile);
        let ends = TileCounter::<S, T, WIDTH>::tables(tile).ends;
        TileCounter::<S, T, WIDTH>::write_labels(tile, labels, &mut target[tile.cell..]);
        for lane in iter_set_bits(undecided_lanes & ends) {
            let cell = tile.cell + (ends & low_bit_mask(lane)).count_ones() as usize;
            target[cell] = counter.find_majority(tile_counter.simd, &{ tile_counter.band }, cell)?;
        }
    }
    Ok(())
}
