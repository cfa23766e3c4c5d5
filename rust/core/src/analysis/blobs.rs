//! Counts merged regions and fragments in a target. These definitions are original to matchdown.
//!
//! A *blob* is a connected component of the target. A region is linked to each blob of its label that has a
//! cell over one of its pixels, and a maximum matching pairs regions with blobs:
//!
//! ```text
//! source  |a a|a .|b b|. .|c c|c c|c c|    a, b and c are regions of label 1
//! target  | 1 | 1 | 1 | 0 | 1 | 0 | 1 |
//!          \_________/     \_/     \_/     a and b share a blob, so one of them is *merged*;
//!                                          c has two blobs, so one of them is a *fragment*
//! ```
//!
//! The cost is one pass over the source's runs, one over the target, and a matching in which most
//! regions have one link.

use super::components::{Components, split_into_pieces};
use super::overlay::{Footprint, Overlay};
use super::padded_grid::PaddedGrid;
use crate::NONE;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::base::simd::low_bit_mask;
use crate::geometry::Grid;
use crate::matching::{self, Graph};
use crate::regions::{RegionMap, WORD_BITS};
use crate::rules::Rules;

pub struct Blobs {
    pub components: Components,
    /// The unmatched blobs, in ascending order of area.
    pub fragments: Vec<u32>,
    /// The number of unmatched regions, which are either lost or merged.
    pub unmatched_count: usize,
}

impl Blobs {
    pub fn new<T: Pixel>(overlay: &Overlay, target: &[T]) -> Result<Self> {
        let &Overlay { map, rules, context, .. } = overlay;
        let components = Components::from_target(target, &overlay.cells.grid.target, rules, context)?;
        let blobs = &components.list;
        let footprints = &overlay.footprints;
        let mut links = context.flat_map_ranges(footprints.len(), |range| {
            list_links(overlay, &footprints[range], &components)
        })?;
        links.sort_unstable();
        links.dedup();

        // Any maximum matching gives the counts. Tiers by area make the small blobs the unmatched ones.
        let tiers = memory::collect(blobs.iter().map(|blob| blob.area.leading_zeros()))?;
        let graph =
            Graph::new(blobs.len(), map.region_count, links.iter().map(|&(blob, region)| (blob, region, 0)))?;
        let region_of_blob = matching::solve(&graph, &tiers, context.cancellation)?.row_mates;
        let unmatched = (0..blobs.len() as u32).filter(|&blob| region_of_blob[blob as usize] == NONE);
        let mut fragments = memory::collect(unmatched)?;
        fragments.sort_unstable_by_key(|&blob| (blobs[blob as usize].area, blob));
        let unmatched_count = map.region_count - (blobs.len() - fragments.len());
        Ok(Self { components, fragments, unmatched_count })
    }

    /// Calls `visit` for each cell of each fragment, with the fragment's index in `fragments` and the cell's
    /// padded index.
    pub fn visit_fragments(
        &self,
        padded_grid: &PaddedGrid,
        mut visit: impl FnMut(u32, usize) -> Result<()>,
    ) -> Result<()> {
        let runs = &self.components.runs;
        let mut fragment_indices = memory::filled(self.components.list.len(), None)?;
        for (fragment_index, &blob) in (0..).zip(&self.fragments) {
            fragment_indices[blob as usize] = Some(fragment_index);
        }
        for row in 0..runs.row_count() {
            let z = row / runs.shape[1];
            let y = row % runs.shape[1];
            for (mut span, blob) in runs.iter_spans(row) {
                if let Some(&Some(fragment_index)) = fragment_indices.get(blob as usize) {
                    span.try_for_each(|x| visit(fragment_index, padded_grid.cell_index([z, y, x])))?;
                }
            }
        }
        Ok(())
    }
}

/// Returns the sorted pairs of a blob and a region that `footprints` link.
fn list_links(
    overlay: &Overlay,
    footprints: &[Footprint],
    components: &Components,
) -> Result<Vec<(u32, u32)>> {
    let Overlay { map, context, .. } = overlay;
    let Components { runs, list: blobs } = components;
    let mut links = Vec::new();
    let mut last_linked = memory::filled(blobs.len(), NONE)?;
    let mut indexed_band = NONE;
    let mut rank_index = memory::zeroed(runs.shape[2].div_ceil(WORD_BITS))?;
    for (index, footprint @ &Footprint { region, band, .. }) in footprints.iter().enumerate() {
        context.cancellation.check_periodically(index)?;
        let row = runs.row(band as usize);
        let columns = footprint.columns();
        if std::mem::replace(&mut indexed_band, band) != band {
            build_rank_index(&runs.ends[row.clone()], &mut rank_index);
        }
        let (preceding_runs, ends) = rank_index[columns.start / WORD_BITS];
        let run_offset = preceding_runs + (ends & low_bit_mask(columns.start % WORD_BITS)).count_ones();
        for run in row.start + run_offset as usize..row.end {
            let blob = runs.regions[run];
            if blobs.get(blob as usize).is_some_and(|blob| blob.label == map.regions[region as usize].label)
                && std::mem::replace(&mut last_linked[blob as usize], region) != region
            {
                links.try_push((blob, region))?;
            }
            if runs.ends[run] as usize >= columns.end {
                break;
            }
        }
    }
    links.sort_unstable();
    links.dedup();
    Ok(links)
}

/// For each word of [`WORD_BITS`] cells in a row, stores the number of runs that end before it and a bitmap
/// of the run ends within it. A rank query then finds a cell's run faster than binary search.
fn build_rank_index(ends: &[u32], rank_index: &mut [(u32, u64)]) {
    rank_index.fill((0, 0));
    for last in ends.iter().map(|&end| end as usize - 1) {
        rank_index[last / WORD_BITS].1 |= 1 << (last % WORD_BITS);
    }
    let mut count = 0;
    for (preceding_runs, bits) in rank_index {
        *preceding_runs = count;
        count += bits.count_ones();
    }
}

/// Returns the number of merged regions and of fragments in a target that loses `lost_count` regions.
///
/// Whole labels cannot merge, and may have as many blobs as they have pieces in the source.
pub fn count_blobs<T: Pixel>(
    map: &RegionMap,
    grid: &Grid,
    target: &[T],
    lost_count: usize,
    rules: &Rules,
    context: Context,
) -> Result<(usize, usize)> {
    let pieces = rules.whole_labels.then(|| split_into_pieces(map, rules, context)).transpose()?;
    let map = pieces.as_ref().map_or(map, |(pieces, _)| pieces);
    let blobs = Blobs::new(&Overlay::new(map, grid, rules, context)?, target)?;
    // Another method's target may assign a region a cell that `kappa` disallows, which counts as lost.
    let merged = if rules.whole_labels { 0 } else { blobs.unmatched_count.saturating_sub(lost_count) };
    Ok((merged, blobs.fragments.len()))
}
