//! Determines which regions of the source a given target keeps.
//!
//! A region is kept by the cell in which it has the most pixels, among the cells of its label that it shares
//! with no other region. The few regions without such a cell are matched to shared cells, as
//! [`super::owners`] describes. The cost is one histogram per cell, counted from runs.

use std::cmp::Reverse;
use std::ops::Range;

use super::overlay::Overlay;
use super::owners::Owners;
use super::support::{CellSpan, visit_cell_spans};
use crate::base::error::Result;
use crate::base::memory;
use crate::base::pixel::Pixel;

pub struct Audit {
    /// For each region, the logical index of the cell that keeps it, or `None` if it is lost.
    pub cells: Vec<Option<u64>>,
    pub owners: Owners,
    /// The number of source pixels that have the label of their cell.
    pub matching_pixel_count: u64,
    /// The number of cells that differ from majority.
    pub changed_count: usize,
}

impl Audit {
    pub fn new<T: Pixel>(overlay: &Overlay, target: &[T]) -> Result<Self> {
        let totals = overlay.map_bands(|bands, _| Totals::new(overlay, target, bands))?;
        let Totals { matching_pixel_count, changed_count, best_unshared } =
            totals.into_iter().reduce(Totals::merge).unwrap_or_default();
        let mut cells = memory::collect(
            best_unshared.into_iter().map(|(pixels, Reverse(cell))| (pixels > 0).then_some(cell)),
        )?;
        let settled = memory::collect(cells.iter().map(Option::is_some))?;
        let mut owners = Owners::from_unshared_cells(overlay, target)?;
        for (region, cell) in owners.assign_shared_cells(overlay, target, settled)?.iter_assigned_cells() {
            cells[region as usize] = cell;
        }
        Ok(Self { cells, owners, matching_pixel_count, changed_count })
    }
}

/// The result of counting a range of bands.
#[derive(Default)]
struct Totals {
    matching_pixel_count: u64,
    changed_count: usize,
    /// For each region, its pixel count in its best unshared cell or 0, and that cell's logical index.
    best_unshared: Vec<(u32, Reverse<u64>)>,
}

impl Totals {
    fn new<T: Pixel>(overlay: &Overlay, target: &[T], bands: Range<usize>) -> Result<Self> {
        let Overlay { map, rules, cells, context, .. } = overlay;
        let best_unshared = memory::filled(map.region_count, (0, Reverse(0)))?;
        let mut totals = Self { best_unshared, ..Self::default() };
        visit_cell_spans(
            map,
            cells,
            bands,
            context.cancellation,
            |CellSpan { band, columns, histogram }| {
                let (majority, _) = histogram.majority(rules);
                let labels = &target[cells.band_offset(band)..][columns.clone()];
                let count_cells = |label| labels.iter().filter(|&&cell| cell.into() == label).count();
                totals.changed_count += labels.len() - count_cells(majority);
                for (vote @ (label, pixel_count), pieces) in histogram.iter_labels() {
                    // The first of equal cells has the lowest logical index.
                    let Some(offset) = labels.iter().position(|&cell| cell.into() == label) else { continue };
                    totals.matching_pixel_count += u64::from(pixel_count) * count_cells(label) as u64;
                    let mut regions =
                        pieces.iter().filter(|entry| (entry.region as usize) < map.region_count);
                    if let (Some(only_region), None) = (regions.next(), regions.next())
                        && (label == majority || rules.is_eligible(vote, histogram.valid_pixel_count(rules)))
                    {
                        let cell = cells.logical_index(band, columns.start + offset);
                        let best = &mut totals.best_unshared[only_region.region as usize];
                        *best = (only_region.pixels, Reverse(cell)).max(*best);
                    }
                }
                Ok(())
            },
        )?;
        Ok(totals)
    }

    fn merge(mut self, other: Self) -> Self {
        self.matching_pixel_count += other.matching_pixel_count;
        self.changed_count += other.changed_count;
        for (best, other_best) in self.best_unshared.iter_mut().zip(other.best_unshared) {
            *best = other_best.max(*best);
        }
        self
    }
}
