//! The region that owns each cell of a target.
//!
//! Most cells contain one region of their label, which the footprints identify without counting pixels. The
//! rest are *shared*. Each is assigned to its largest region, unless a smaller one has no other cell. A
//! matching decides that, by tiers and then by the fewest pixels lost. The cost is one visit to each cell of
//! each footprint, and a histogram of each shared cell.

use std::cmp::Reverse;
use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::overlay::Overlay;
use super::padded_grid::is_contact;
use crate::NONE;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::cells::{CellCounter, RegionCount};
use crate::graph::{Assignment, Cost, Edge, Edges};

pub struct Owners {
    /// The owner of each cell of the padded grid, or [`NONE`].
    pub owner_of_cell: Vec<u32>,
    /// For each region, the number of cells that it owns and the XOR of their indices.
    region_stats: Vec<(usize, usize)>,
    /// The cells in which several regions have the target's label, in ascending order.
    pub shared: Vec<usize>,
}

impl Owners {
    /// Computes the owners of a `target` in which every cell has an eligible label.
    pub fn new<T: Pixel>(overlay: &Overlay, target: &[T]) -> Result<Self> {
        let mut owners = Self::from_unshared_cells(overlay, target)?;
        if !owners.shared.is_empty() {
            let settled = memory::collect(owners.region_stats.iter().map(|&(count, _)| count > 0))?;
            owners.assign_shared_cells(overlay, target, settled)?;
        }
        Ok(owners)
    }

    /// Assigns the unshared cells of `target`, and leaves the shared cells without an owner.
    pub(super) fn from_unshared_cells<T: Pixel>(overlay: &Overlay, target: &[T]) -> Result<Self> {
        let Overlay { map, cells, padded_grid, context, .. } = overlay;
        let mut owner_of_cell = context.build_rows([padded_grid.size, 1], |_, owners| owners.fill(NONE))?;
        // Each thread has its own cells, but their padded indices interleave if the map is read transposed.
        let atomic_owners = &*AtomicU32::from_mut_slice(&mut owner_of_cell);
        let parts = overlay.map_bands(|_, footprints| {
            let mut shared = Vec::new();
            let mut region_stats = memory::zeroed::<(usize, usize)>(map.region_count)?;
            for (index, footprint) in footprints.iter().enumerate() {
                context.cancellation.check_periodically(index)?;
                let region = footprint.region;
                let row = &target[footprint.band as usize * cells.shape[2]..];
                let label = map.regions[region as usize].label;
                let (mut count, mut index_xor) = region_stats[region as usize];
                for (&cell_label, cell) in
                    row[footprint.columns()].iter().zip(overlay.iter_footprint_cells(footprint))
                {
                    let owner = atomic_owners[cell].load(Relaxed);
                    let matches = cell_label.into() == label;
                    if matches & is_contact([owner, region]) {
                        shared.try_push(cell)?;
                    }
                    // Branch-free, since the cells at a region's boundary are unpredictable.
                    let is_assigned = matches && owner == NONE;
                    atomic_owners[cell].store(select_unpredictable(is_assigned, region, owner), Relaxed);
                    count += usize::from(is_assigned);
                    index_xor ^= select_unpredictable(is_assigned, cell, 0);
                }
                region_stats[region as usize] = (count, index_xor);
            }
            Ok((shared, region_stats))
        })?;
        let mut parts = parts.into_iter();
        let (mut shared, mut region_stats) = parts.next().unwrap_or_default();
        for (part_shared, part_stats) in parts {
            shared.try_extend(part_shared)?;
            for (stats, (count, index_xor)) in region_stats.iter_mut().zip(part_stats) {
                *stats = (stats.0 + count, stats.1 ^ index_xor);
            }
        }
        shared.sort_unstable();
        shared.dedup();
        let mut owners = Self { owner_of_cell, region_stats, shared: Vec::new() };
        for &cell in &shared {
            owners.set_owner(cell, NONE);
        }
        Ok(Self { shared, ..owners })
    }

    /// Assigns the shared cells. Regions marked in `settled` do not need one.
    pub(super) fn assign_shared_cells<T: Pixel>(
        &mut self,
        overlay: &Overlay,
        target: &[T],
        settled: Vec<bool>,
    ) -> Result<Assignment> {
        let Overlay { map, rules, cells, padded_grid, context, .. } = overlay;
        let mut counter = CellCounter::new(&map.runs, &map.regions, cells)?;
        let layout = &cells.grid.target;
        let mut edges = Edges { settled, ..Edges::default() };
        edges.settled.try_resize(map.regions.len(), true)?;
        for index in 0..self.shared.len() {
            context.cancellation.check_periodically(index)?;
            let position @ [z, y, x] = padded_grid.unravel_index(self.shared[index]);
            counter.start_at_cell([z, y], x)?;
            let histogram = counter.count(x)?;
            let label = target[layout.offset(position)].into();
            let Some((vote, pieces)) =
                histogram.iter_labels().find(|&((cell_label, _), _)| cell_label == label)
            else {
                continue;
            };
            let regions = pieces.iter().filter(|entry| (entry.region as usize) < map.region_count);
            let Some(largest) = regions.clone().max_by_key(|entry| (entry.pixels, Reverse(entry.region)))
            else {
                continue;
            };
            self.set_owner(self.shared[index], largest.region);
            if rules.is_eligible(vote, histogram.valid_pixel_count(rules))
                || vote == histogram.majority(rules)
            {
                let cell = layout.logical_index(position);
                edges.list.try_extend(regions.map(|&RegionCount { region, pixels, .. }| {
                    let cost = if region == largest.region {
                        Cost::HELD
                    } else {
                        Cost::from_pixel_loss(largest.pixels - pixels)
                    };
                    Edge { cell, region, cost }
                }))?;
            }
        }
        let assignment =
            Assignment::solve(&map.regions, edges, cells.grid.max_cell_area(), rules, context.cancellation)?;
        for (region, cell) in assignment.iter_assigned_cells() {
            if let Some(cell) = cell {
                self.set_owner(padded_grid.cell_index(layout.unravel_index(cell)), region);
            }
        }
        Ok(assignment)
    }

    /// The owner of each cell of the target, in memory order.
    pub fn to_memory_order(&self, Overlay { cells, padded_grid, context, .. }: &Overlay) -> Result<Vec<u32>> {
        context.build_rows([cells.band_count(), cells.shape[2]], |first_band, owners| {
            for (band, owners) in (first_band..).zip(owners.chunks_exact_mut(cells.shape[2])) {
                let [z, y] = cells.unravel_band(band);
                let first = padded_grid.cell_index([z, y, 0]);
                for (x, owner) in owners.iter_mut().enumerate() {
                    *owner = self.owner_of_cell[first + x * padded_grid.strides[2]];
                }
            }
        })
    }

    /// Returns the number of cells that `region` owns, or `None` if `region` is [`NONE`].
    #[inline]
    pub fn cell_count(&self, region: u32) -> Option<usize> {
        self.region_stats.get(region as usize).map(|&(count, _)| count)
    }

    /// Returns the number of regions that own no cell.
    pub fn count_lost(&self) -> usize {
        self.region_stats.iter().filter(|&&(count, _)| count == 0).count()
    }

    /// Returns the cell of `region` if it owns exactly one.
    #[inline]
    pub fn single_cell(&self, region: u32) -> Option<usize> {
        self.region_stats
            .get(region as usize)
            .and_then(|&(count, index_xor)| (count == 1).then_some(index_xor))
    }

    /// Sets the owner of `cell`, and returns the previous owner.
    #[inline]
    pub fn set_owner(&mut self, cell: usize, new: u32) -> u32 {
        let old = std::mem::replace(&mut self.owner_of_cell[cell], new);
        for (region, delta) in [(old, -1), (new, 1)] {
            if let Some((count, index_xor)) = self.region_stats.get_mut(region as usize) {
                *count = count.wrapping_add_signed(delta);
                *index_xor ^= cell;
            }
        }
        old
    }
}
