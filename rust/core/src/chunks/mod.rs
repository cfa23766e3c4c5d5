//! Out-of-core processing of maps, block by block.
//!
//! Each block yields a [`PrunedSummary`]: its [`Summary`] without the pieces that cannot affect the result.
//! Pruned summaries are serialized between processes, merge in any tree of boxes, and yield a [`LevelResult`]
//! for each level.
//!
//! A region is *closed* once it is on no face, since no other block can then extend it. A region that is
//! closed and settled on every level affects the result in only two ways: it is counted, and it may be its
//! label's largest piece. For a whole label that is settled on every level, only the value is kept. So the
//! size of a pruned summary depends on the faces, the labels and the contested regions, not on the pixel
//! count. A level that may preserve areas adds its table of mixed cells, and keeps every piece.

mod audit;
mod encoding;
mod solve;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

pub use audit::append_audit_level;
pub use solve::{ConflictRegion, LevelResult};

use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec, HashMap};
use crate::base::pixel::Label;
use crate::graph::{Edges, sparsify_edges};
use crate::pipeline::{LevelSummary, ResolvedSummary, Summary};
use crate::regions::{MAX_SPECK_AREA, Region, SpeckFilter};
use crate::rules::Rules;

#[derive(Serialize, Deserialize)]
pub struct PrunedSummary {
    summary: Summary,
    pruned: PrunedCounts,
}

/// Totals of the foreground pieces that were removed from the summary.
#[derive(Default, Serialize, Deserialize)]
struct PrunedCounts {
    /// The pruned whole labels. Pieces of these labels in other blocks are redundant.
    labels: Vec<Label>,
    /// The number of connected pieces that are regions on every grid.
    region_count: u64,
    /// At index `area - 1`, the number of pieces that are specks on grids with large enough cells.
    small_piece_counts: [u64; MAX_SPECK_AREA as usize],
    /// The number of pieces below `min_area`.
    speck_count: u64,
}

impl PrunedCounts {
    fn add(&mut self, piece: &Region, speck_filter: &SpeckFilter, rules: &Rules) -> Result<()> {
        *match (speck_filter.is_speck(piece, usize::MAX), rules.min_area) {
            _ if rules.whole_labels => return self.labels.try_push(piece.label),
            (false, _) => &mut self.region_count,
            (true, None) => &mut self.small_piece_counts[piece.area as usize - 1],
            (true, Some(_)) => &mut self.speck_count,
        } += 1;
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.region_count += other.region_count;
        self.speck_count += other.speck_count;
        self.small_piece_counts
            .iter_mut()
            .zip(other.small_piece_counts)
            .for_each(|(count, other_count)| *count += other_count);
        self.labels.try_extend(other.labels)
    }

    /// Returns the region count and the speck count on a grid with `max_cell_area`.
    fn count_for_grid(&self, max_cell_area: usize) -> (u64, u64) {
        let max_speck_area =
            (1..=MAX_SPECK_AREA).filter(|&area| SpeckFilter::can_be_speck(area, max_cell_area)).count();
        let (speck_counts, region_counts) = self.small_piece_counts.split_at(max_speck_area);
        let total_regions = self.labels.len() as u64 + self.region_count + region_counts.iter().sum::<u64>();
        (total_regions, self.speck_count + speck_counts.iter().sum::<u64>())
    }
}

impl PrunedSummary {
    pub fn new(summary: Summary, rules: &Rules) -> Result<Self> {
        Self { summary, pruned: PrunedCounts::default() }.prune(rules, &CancellationToken::never())
    }

    /// Merges `next`, the adjacent following block along `axis`. The union of the two must be a box.
    pub fn merge(&mut self, next: Self, axis: usize, rules: &Rules) -> Result<()> {
        self.pruned.merge(next.pruned)?;
        self.summary.merge(next.summary, axis, rules)
    }

    /// Resolves the equivalences of the merged blocks, and removes the pieces that cannot affect the result.
    pub fn prune(self, rules: &Rules, cancellation: &CancellationToken) -> Result<Self> {
        let Self { mut summary, mut pruned } = self;
        let block = summary.block;
        let mut faces = std::mem::take(&mut summary.faces);
        let ResolvedSummary { regions: mut pieces, region_of_piece, mut levels } = summary.resolve(rules)?;
        let mut is_open = memory::zeroed::<bool>(pieces.len())?;
        // The connectivity of background is irrelevant, so one piece represents it on all faces.
        let mut background_piece = None;
        for face_run in faces.iter_mut().flatten().flatten() {
            face_run.region = region_of_piece[face_run.region as usize];
            if rules.is_background(pieces[face_run.region as usize].label) {
                face_run.region = *background_piece.get_or_insert(face_run.region);
            }
            is_open[face_run.region as usize] = true;
        }
        drop(region_of_piece);

        sort_and_dedup(&mut pruned.labels);
        let is_pruned = |piece: &Region| pruned.labels.binary_search(&piece.label).is_ok();
        let is_redundant =
            memory::collect(pieces.iter().map(|piece| rules.is_background(piece.label) || is_pruned(piece)))?;
        let speck_filter = SpeckFilter::new(&pieces, rules)?;
        for LevelSummary { edges, .. } in &mut levels {
            cancellation.check()?;
            edges
                .settled
                .iter_mut()
                .zip(&is_redundant)
                .for_each(|(settled, is_redundant)| *settled |= is_redundant);
            // A speck needs only the edges to cells in which its label has the majority.
            let may_be_region = |piece: usize| {
                rules.whole_labels || is_open[piece] || speck_filter.is_region(&pieces[piece], 0)
            };
            edges.list.retain(|edge| !edge.cost.changes_cell() || may_be_region(edge.region as usize));
            // A piece that was merged with a settled one no longer claims its cells, which may settle others.
            sparsify_edges(edges, cancellation)?;
        }

        let is_needed = mark_needed_pieces(&pieces, is_open, &is_redundant, &levels, &speck_filter, rules)?;
        let mut new_indices = memory::filled(pieces.len(), NONE)?;
        let mut kept_count = 0;
        for (index, piece) in pieces.iter().enumerate() {
            if is_needed[index] {
                new_indices[index] = kept_count;
                kept_count += 1;
            } else if !is_redundant[index] {
                pruned.add(piece, &speck_filter, rules)?;
            }
        }
        sort_and_dedup(&mut pruned.labels);
        for face_run in faces.iter_mut().flatten().flatten() {
            face_run.region = new_indices[face_run.region as usize];
        }
        retain_by_mask(&mut pieces, &is_needed);
        for LevelSummary { edges: Edges { settled, list }, .. } in &mut levels {
            retain_by_mask(settled, &is_needed);
            for edge in list {
                edge.region = new_indices[edge.region as usize];
            }
        }
        let summary =
            Summary { block, pieces, equivalences: Vec::new(), has_unresolved_merges: false, faces, levels };
        Ok(Self { summary, pruned })
    }
}

/// Marks the pieces that are open, contested or possibly specks, and each label's largest remaining piece. A
/// piece with `is_redundant` set is marked only if it is open.
fn mark_needed_pieces(
    pieces: &[Region],
    is_open: Vec<bool>,
    is_redundant: &[bool],
    levels: &[LevelSummary],
    speck_filter: &SpeckFilter,
    rules: &Rules,
) -> Result<Vec<bool>> {
    // Every piece has a quota, so a table needs them all.
    if levels.iter().any(|level| level.table.is_some()) {
        return memory::filled(pieces.len(), true);
    }
    // Another block may extend a whole label, or contain a large piece that makes a small one a speck.
    let may_change_class =
        |piece: &Region| match (rules.whole_labels, speck_filter.is_speck(piece, usize::MAX)) {
            (true, is_speck) => is_speck,
            (false, is_speck) => !is_speck && rules.min_area.is_none() && piece.area <= MAX_SPECK_AREA,
        };
    let size_key = |piece: usize| (pieces[piece].area, Reverse(pieces[piece].first_pixel));
    let mut is_needed = is_open;
    let mut largest = HashMap::default();
    for (index, piece) in pieces.iter().enumerate().filter(|&(index, _)| !is_redundant[index]) {
        is_needed[index] |= may_change_class(piece) || levels.iter().any(|level| !level.edges.settled[index]);
        if !is_needed[index] && !rules.whole_labels {
            largest.try_reserve(1)?;
            let best = largest.entry(piece.label).or_insert(index);
            if size_key(index) > size_key(*best) {
                *best = index;
            }
        }
    }
    for index in largest.into_values() {
        is_needed[index] = true;
    }
    Ok(is_needed)
}

fn retain_by_mask<T>(items: &mut Vec<T>, mask: &[bool]) {
    let mut mask = mask.iter();
    items.retain(|_| mask.next() == Some(&true));
    items.shrink_to_fit();
}

fn sort_and_dedup(labels: &mut Vec<Label>) {
    labels.sort_unstable();
    labels.dedup();
    labels.shrink_to_fit();
}
