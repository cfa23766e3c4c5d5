//! Targets under an affine transform or a coordinate field. This method is original to matchdown.
//!
//! Each cell is subdivided into evenly spaced *samples*, densely enough that every source pixel in view
//! contains one. [`sampling`] assigns each sample the region of its pixel, which yields a map of the source's
//! regions on a grid that the cells divide exactly. [`pooling`] counts those samples, after which the graph,
//! the matching, repair and the reports are the same as for pixels.
//!
//! Samples are stored only as runs. Apart from a test of each cell or group of cells, time and memory are
//! proportional to the samples near the boundaries of regions.

mod affine;
mod centering;
mod field;
mod field_sampler;
mod line;
mod pooling;
mod sampling;
mod source;

use std::sync::Arc;

use crate::area::CellTable;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory;
use crate::base::pixel::Pixel;
use crate::geometry::{Block, BlockCells};
use crate::pipeline::{Level, LevelInput, LevelSummary, Solution};
use crate::regions::RegionMap;
use crate::rules::Rules;
pub use field::Field;
pub use line::SourceAxis;
use pooling::SamplePooler;
pub use sampling::{Mapping, Sampling};

/// Writes the exact target of a `map` of samples. Each cell's center sample has `center_votes` extra votes.
///
/// `fine_axes` lists the logical axes along which a source pixel spans several cells, each with that number.
///
/// Specks were already classified in the source, so `rules` must not define any.
pub fn solve<T: Pixel>(
    map: RegionMap,
    Level { grid, target }: Level<T>,
    center_votes: u32,
    fine_axes: &[(usize, usize)],
    rules: &Rules,
    context: Context,
) -> Result<Solution> {
    let cells = &BlockCells::new(grid, Block::from_layout(&map.layout))?;
    let cancellation = context.cancellation;
    let pooler = SamplePooler { map: &map, cells, center_votes, rules };
    let layers_per_thread = cells.shape[0].div_ceil(context.thread_count);
    let layer_size = cells.shape[1] * cells.shape[2];
    let parts = context.parallel_map(
        target.chunks_mut(layers_per_thread * layer_size).enumerate(),
        |(index, part), _| {
            let layer_range = index * layers_per_thread..index * layers_per_thread + part.len() / layer_size;
            pooler.pool(layer_range, cancellation, &mut |offsets, label| {
                part[offsets].fill(T::from_label(label));
            })
        },
    )?;
    let edges = pooling::merge_edges(parts)?;
    let majority_at = |offset: usize| target[offset].into();
    let build_table = || CellTable::new(&map.runs, &map.regions, cells, &majority_at, rules, cancellation);
    let table = rules.may_preserve_area(grid.target.size()).then(build_table).transpose()?;
    let is_region = &memory::collect((0..map.regions.len()).map(|piece| piece < map.region_count))?;
    let map = Arc::new(map);
    let input = LevelInput { summary: LevelSummary { edges, table }, pieces: &map.regions, is_region };
    let mut solution =
        Level { grid, target }.solve(input, || Ok((Arc::clone(&map), None)), rules, context)?;
    // The local search has chosen its cells for their neighbors, so they are not interchangeable.
    if !(rules.intact || rules.repair) {
        let pooler = SamplePooler { map: &map, cells, center_votes, rules };
        let logical_axes = map.layout.to_memory_order(&[Some(0), Some(1), Some(2)], None);
        for &(fine_axis, cells_per_pixel) in fine_axes {
            if let Some(axis) = logical_axes.iter().position(|&axis| axis == Some(fine_axis)) {
                centering::center_changes(
                    pooler,
                    axis,
                    cells_per_pixel,
                    target,
                    &mut solution.changes,
                    cancellation,
                )?;
            }
        }
    }
    Ok(solution)
}
