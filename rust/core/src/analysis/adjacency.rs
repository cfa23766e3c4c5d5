//! Region adjacency. A pair is *spurious* if its cells are adjacent in a target and its pixels are not.
//!
//! The term is from Zhang, Ou and Choi (2026). Regions are adjacent where their runs are, so one pass over
//! the pairs of neighboring rows finds every pair, in time linear in the runs. A cache removes most
//! duplicates.

use std::ops::Range;

use crate::NONE;
use crate::analysis::PaddedGrid;
use crate::base::context::{CancellationToken, Context};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::geometry::Layout;
use crate::regions::{RegionMap, link_rows, visit_previous_rows};

/// Two region indices in ascending order.
pub type Pair = [u32; 2];

#[inline]
pub fn sort_pair([a, b]: [u32; 2]) -> Pair {
    [a.min(b), a.max(b)]
}

/// The adjacency of the source's regions, in CSR format. Each pair is stored under its lower index.
pub struct RegionAdjacencyGraph {
    /// The start of each region's slice of `neighbors`, followed by the total length.
    starts: Vec<usize>,
    /// Ascending within each region's slice, possibly with duplicates.
    neighbors: Vec<u32>,
}

impl RegionAdjacencyGraph {
    pub fn new(map: &RegionMap, connectivity: usize, context: Context) -> Result<Self> {
        let cancellation = context.cancellation;
        let pairs = context.flat_map_ranges(map.runs.row_count(), |rows| {
            collect_adjacent_pairs(map, rows, connectivity, cancellation)
        })?;
        let mut starts = memory::zeroed::<usize>(map.region_count + 1)?;
        for &[low, _] in &pairs {
            starts[low as usize] += 1;
        }
        for region in 0..map.region_count {
            starts[region + 1] += starts[region];
        }
        let mut neighbors = memory::zeroed(pairs.len())?;
        for [low, high] in pairs {
            starts[low as usize] -= 1;
            neighbors[starts[low as usize]] = high;
        }
        for (region, &[start, end]) in starts.array_windows().enumerate() {
            cancellation.check_periodically(region)?;
            neighbors[start..end].sort_unstable();
        }
        Ok(Self { starts, neighbors })
    }

    #[inline]
    pub fn contains(&self, [low, high]: Pair) -> bool {
        self.neighbors[self.starts[low as usize]..self.starts[low as usize + 1]].binary_search(&high).is_ok()
    }
}

/// Returns every pair of regions that are adjacent within one of `rows` or between it and an earlier row, possibly
/// with duplicates.
fn collect_adjacent_pairs(
    map: &RegionMap,
    rows: Range<usize>,
    connectivity: usize,
    cancellation: &CancellationToken,
) -> Result<Vec<Pair>> {
    let runs = &map.runs;
    let height = map.layout.shape[1];
    let region_count = map.region_count as u32;
    let mut collector = PairCollector {
        pairs: Vec::new(),
        cache: memory::filled((8 * map.region_count).next_power_of_two().min(1 << 16), [NONE; 2])?,
        status: Ok(()),
    };
    for row in rows {
        cancellation.check_periodically(row)?;
        let ends = &runs.ends[runs.row(row)];
        let regions = &runs.regions[runs.row(row)];
        if regions.len() == 1 && regions[0] >= region_count {
            continue;
        }
        let mut add_pair = |a: u32, b: u32| {
            if a.max(b) < region_count {
                collector.add(sort_pair([a, b]));
            }
        };
        for &[left, right] in regions.array_windows() {
            add_pair(left, right);
        }
        visit_previous_rows(
            [row / height, row % height],
            height,
            connectivity,
            #[inline(always)]
            |_, other, include_corners| {
                let other_regions = &runs.regions[runs.row(other)];
                // The pairs that `link_rows` skips around two runs of one region are also adjacent within a
                // row.
                link_rows(
                    ends,
                    &runs.ends[runs.row(other)],
                    include_corners,
                    #[inline(always)]
                    |i, j| {
                        let is_same_region = regions[i] == other_regions[j];
                        if !is_same_region {
                            add_pair(regions[i], other_regions[j]);
                        }
                        is_same_region
                    },
                );
            },
        );
    }
    collector.status.map(|()| collector.pairs)
}

struct PairCollector {
    pairs: Vec<Pair>,
    /// A direct-mapped cache that removes most duplicates, since a boundary yields its pair in every row.
    cache: Vec<Pair>,
    status: Result<()>,
}

impl PairCollector {
    #[inline(never)]
    fn add(&mut self, pair @ [low, high]: Pair) {
        let slot = (low.wrapping_mul(0x9e37_79b1) ^ high) as usize & (self.cache.len() - 1);
        if std::mem::replace(&mut self.cache[slot], pair) != pair && self.status.is_ok() {
            self.status = self.pairs.try_push(pair);
        }
    }
}

/// Returns the sorted spurious pairs of a target. `owners` has the owner of each cell in memory order.
pub fn find_spurious_pairs(
    map: &RegionMap,
    target: &Layout,
    owners: &[u32],
    connectivity: usize,
    context: Context,
) -> Result<Vec<Pair>> {
    let padded_grid = PaddedGrid::new(target, connectivity);
    let mut padded_owners = memory::filled(padded_grid.size, NONE)?;
    for (row, owners) in owners.chunks_exact(target.shape[2]).enumerate() {
        for (x, &owner) in owners.iter().enumerate() {
            padded_owners[padded_grid.cell_index([row / target.shape[1], row % target.shape[1], x])] = owner;
        }
    }
    let adjacency = RegionAdjacencyGraph::new(map, connectivity, context)?;
    let mut pairs = padded_grid.collect_contacts(&padded_owners, context, |cells| {
        Some(sort_pair(cells.map(|cell| padded_owners[cell]))).filter(|&pair| !adjacency.contains(pair))
    })?;
    pairs.sort_unstable();
    pairs.dedup();
    Ok(pairs)
}
