//! Majority pooling of a map of samples, and the edges of the regions that pooling may lose.
//!
//! A region is settled as soon as it holds a cell that no unsettled region can use. Most regions are settled
//! within their first few cells, so few edges are listed.

use std::cmp::Reverse;
use std::ops::Range;

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::cells::{CellCounter, CellHistogram, RegionCount};
use crate::geometry::BlockCells;
use crate::graph::{Cost, Edge, Edges};
use crate::regions::RegionMap;
use crate::rules::Rules;

#[derive(Clone, Copy)]
pub struct SamplePooler<'a> {
    pub map: &'a RegionMap,
    /// All cells have the same shape.
    pub cells: &'a BlockCells,
    /// The number of extra votes of each cell's center sample.
    pub center_votes: u32,
    pub rules: &'a Rules,
}

impl SamplePooler<'_> {
    /// Pools the cells of `layers`, and calls `write_label` with ranges of offsets relative to the first
    /// layer and their label.
    pub fn pool(
        self,
        layers: Range<usize>,
        cancellation: &CancellationToken,
        write_label: &mut dyn FnMut(Range<usize>, Label),
    ) -> Result<Edges> {
        let Self { map, cells, rules, .. } = self;
        let settled = memory::collect((0..map.regions.len()).map(|region| region >= map.region_count))?;
        let mut edges = Edges { settled, ..Edges::default() };
        let mut weighted = Vec::new();
        let mut counter = CellCounter::new(&map.runs, &map.regions, cells)?;
        let width = cells.span(2, 0).len();
        for (band, offset) in cells.iter_bands(layers).zip((0..).step_by(cells.shape[2])) {
            cancellation.check()?;
            counter.start_band(band)?;
            let center_row = self.find_center_row(band);
            let mut x = 0;
            let mut center_run = map.runs.row(center_row).start;
            while x < cells.shape[2] {
                let mut histogram = counter.count(x)?;
                if let &[RegionCount { label, region, .. }] = histogram.entries {
                    let end = counter.min_run_end() / width;
                    edges.settled[region as usize] = true;
                    write_label(offset + x..offset + end, label);
                    x = end;
                    continue;
                }
                if self.center_votes > 0 {
                    let center_region =
                        map.runs.regions[map.runs.advance(&mut center_run, self.center(2, x))];
                    let votes = |entry: &RegionCount| self.count_votes(entry, center_region);
                    weighted.clear();
                    weighted.try_extend(
                        histogram.entries.iter().map(|entry| RegionCount { pixels: votes(entry), ..*entry }),
                    )?;
                    histogram.entries = &weighted;
                }
                write_label(
                    offset + x..offset + x + 1,
                    add_mixed_cell_edges(&mut edges, cells.logical_index(band, x), histogram, rules)?,
                );
                x += 1;
            }
        }
        Ok(edges)
    }

    #[inline]
    pub fn count_votes(self, entry: &RegionCount, center_region: u32) -> u32 {
        entry.pixels + self.center_votes * u32::from(entry.region == center_region)
    }

    pub fn find_center_row(self, band: [usize; 2]) -> usize {
        self.center(0, band[0]) * self.map.layout.shape[1] + self.center(1, band[1])
    }

    /// Returns the center sample of `cell`. For an even width, the rounding alternates between cells to avoid
    /// bias.
    pub fn center(self, axis: usize, cell: usize) -> usize {
        let span = self.cells.span(axis, cell);
        usize::midpoint(span.start + cell % 2, span.end - 1)
    }
}

/// Appends the edges of a cell that contains several regions, and returns its majority label.
#[inline]
fn add_mixed_cell_edges(
    edges: &mut Edges,
    cell: u64,
    histogram: CellHistogram,
    rules: &Rules,
) -> Result<Label> {
    if histogram.entries.iter().all(|entry| edges.settled[entry.region as usize]) {
        return Ok(histogram.majority(rules).0);
    }
    // Any layout-independent choice of holder is valid. This uses the largest region.
    let largest = histogram.entries.iter().max_by_key(|entry| (entry.pixels, Reverse(entry.region)));
    let holder = largest.map_or(0, |entry| entry.region);
    let first_edge = edges.list.len();
    let majority = edges.add_cell_edges(cell, histogram, holder, rules)?;
    if let [Edge { region, cost: Cost::HELD, .. }] = edges.list[first_edge..] {
        edges.settled[region as usize] = true;
    }
    Ok(majority)
}

/// Merges the edges of separately pooled layers. A region is settled if any part settled it.
pub fn merge_edges(parts: Vec<Edges>) -> Result<Edges> {
    let mut parts = parts.into_iter();
    let mut merged = parts.next().unwrap_or_default();
    for part in parts {
        for (settled, is_settled_in_part) in merged.settled.iter_mut().zip(part.settled) {
            *settled |= is_settled_in_part;
        }
        merged.list.try_extend(part.list)?;
    }
    Ok(merged)
}
