//! A run-length encoded map of region indices. Reports store it instead of the caller's pixels.

use crate::base::error::Result;
use crate::base::memory;
use crate::base::pixel::Pixel;
use crate::geometry::Layout;
use crate::regions::{Region, Runs};
use crate::rules::Rules;

pub struct RegionMap {
    pub layout: Layout,
    pub runs: Runs,
    /// The regions to keep, sorted by label and then first pixel, followed by background and specks in the
    /// same order.
    pub regions: Vec<Region>,
    /// The number of leading entries of `regions` that are neither background nor specks.
    pub region_count: usize,
    pub speck_count: usize,
}

impl RegionMap {
    /// Sorts `regions`, of which `is_region` marks those that are neither background nor specks. `build_runs`
    /// gets the new index of each entry, which is also returned.
    pub fn new(
        layout: Layout,
        regions: &[Region],
        is_region: &[bool],
        rules: &Rules,
        build_runs: impl FnOnce(&[u32]) -> Result<Runs>,
    ) -> Result<(Self, Vec<u32>)> {
        let key = |(region, index): (&Region, u32)| {
            (!is_region[index as usize], rules.encoding.sort_key(region.label), region.first_pixel, index)
        };
        let mut order = memory::collect(regions.iter().zip(0..).map(key))?;
        order.sort_unstable();
        let mut new_indices = memory::zeroed(regions.len())?;
        for (new_index, &(.., old_index)) in (0..).zip(&order) {
            new_indices[old_index as usize] = new_index;
        }
        let region_count = order.partition_point(|&(is_excluded, ..)| !is_excluded);
        let regions = memory::collect(order.into_iter().map(|(.., old_index)| regions[old_index as usize]))?;
        let speck_count =
            regions[region_count..].iter().filter(|piece| !rules.is_background(piece.label)).count();
        let runs = build_runs(&new_indices)?;
        Ok((Self { layout, runs, regions, region_count, speck_count }, new_indices))
    }

    /// Writes ids 1 to `region_count` to the pixels of the regions, and 0 to background and specks.
    pub fn write_ids<T: Pixel>(&self, pixels: &mut [T]) {
        for (row, pixels) in pixels.chunks_exact_mut(self.layout.shape[2]).enumerate() {
            for (span, region) in self.runs.iter_spans(row) {
                let id = if (region as usize) < self.region_count { u64::from(region) + 1 } else { 0 };
                pixels[span].fill(T::from_label(id));
            }
        }
    }
}
