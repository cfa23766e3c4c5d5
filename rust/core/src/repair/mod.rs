//! A local search over an exact target, with two objectives. Both methods are original to matchdown.
//!
//! - `intact` minimizes the number of merged regions and fragments, as defined in [`crate::analysis`].
//! - `repair` minimizes the number of region pairs that are adjacent only in the target. Zhang, Ou and Choi
//!   (2026) have this objective, but their procedure is not available.
//!
//! The search modifies a [`state`] in which each cell has an owner, and counts pixels only in the cells that
//! it visits ([`choices`]). The [`separation`] of two regions and the joining or erasing of [`fragments`] are
//! sequences of small goals, and [`search`] solves each goal with a short chain of [`moves`]. Every choice
//! follows logical order, so the result is independent of layout and threads.
//!
//! The owners in the state only approximate those that an objective is defined on. So the objective is
//! recomputed for the result, which is discarded unless it is better.

mod choices;
mod contact_counts;
mod flood_fill;
mod fragments;
mod minority;
mod moves;
mod search;
mod separation;
mod shortest_path;
mod state;

use crate::analysis::{Blobs, Overlay, Owners, RegionAdjacencyGraph, split_into_pieces};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::{Pixel, iter_differences};
use crate::geometry::Grid;
use crate::regions::RegionMap;
use crate::rules::Rules;
use search::Search;
use state::{SearchState, Separation};

/// The maximum number of search rounds per objective. Rounds stop earlier once they bring no improvement.
const MAX_ROUNDS: usize = 3;

/// Improves the exact `target`, which was derived from `majority` and loses `dropped_count` regions to
/// `max_changed`. Returns the updated `dropped_count`.
pub fn repair<T: Pixel>(
    map: &RegionMap,
    grid: &Grid,
    target: &mut [T],
    majority: &[T],
    dropped_count: usize,
    rules: &Rules,
    context: Context,
) -> Result<usize> {
    // The search may incidentally restore a dropped region.
    let count_lost = |target: &[T]| match dropped_count {
        0 => Ok(0),
        _ => Owners::new(&Overlay::new(map, grid, rules, context)?, target).map(|owners| owners.count_lost()),
    };
    let lost_before = count_lost(target)?;
    run_local_search(map, grid, target, majority, rules, context)?;
    Ok((dropped_count + count_lost(target)?).saturating_sub(lost_before))
}

fn run_local_search<T: Pixel>(
    map: &RegionMap,
    grid: &Grid,
    cells: &mut [T],
    majority: &[T],
    rules: &Rules,
    context: Context,
) -> Result<()> {
    // Fragments are defined per connected piece, even if regions are whole labels.
    let pieces =
        (rules.intact && rules.whole_labels).then(|| split_into_pieces(map, rules, context)).transpose()?;
    let overlay = &Overlay::new(pieces.as_ref().map_or(map, |(pieces, _)| pieces), grid, rules, context)?;
    let parent_regions = pieces.as_ref().map(|(_, parent_regions)| &parent_regions[..]);
    let adjacency =
        rules.repair.then(|| RegionAdjacencyGraph::new(map, rules.connectivity, context)).transpose()?;

    let exact = memory::collect(cells.iter().copied())?;
    let get_labels = |offset: usize| [majority[offset].into(), exact[offset].into()];
    let changed_count = iter_differences(majority, &exact).count();
    let create_state = || SearchState::new(overlay, parent_regions, &exact, &get_labels, changed_count);
    let mut target = TargetEditor { overlay, cells, edits: Vec::new(), blobs: None };
    let mut state = (rules.intact && target.count_errors()? > 0).then(create_state).transpose()?;
    if let Some(current_state) = &mut state
        && !make_intact(current_state, &mut target)?
    {
        state = None;
    }
    if let Some(adjacency) = &adjacency {
        separate_spurious_pairs(&mut state.map_or_else(create_state, Ok)?, adjacency, &mut target)?;
    }
    Ok(())
}

/// Returns whether `target` improved. If not, it is reverted and no longer matches `state`.
fn make_intact<T: Pixel>(state: &mut SearchState, target: &mut TargetEditor<T>) -> Result<bool> {
    let errors_before = target.count_errors()?;
    let can_merge = !state.overlay.rules.whole_labels && state.has_any_siblings();
    let mut contacts =
        state.set_separation(if can_merge { Separation::Siblings } else { Separation::None })?;
    let mut search = Search::new(state)?;
    for round in 1.. {
        search.separate_pairs(contacts)?;
        let has_separated = target.write(search.state)?;
        let all_joined = search.join_fragments(target.blobs()?)?;
        let has_joined = target.write(search.state)?;
        if round == MAX_ROUNDS
            || (all_joined && search.best_pair_count == 0)
            || !(has_joined || (has_separated && round > 1))
        {
            break;
        }
        contacts = search.state.find_contacts(&search.state.owners)?;
    }
    search.state.accept_merges()?;
    search.commit();
    search.recover_pixels(true)?;
    target.write(search.state)?;
    if !target.blobs()?.fragments.is_empty() {
        search.erase_fragments(target.blobs()?)?;
        search.recover_pixels(false)?;
        target.write(search.state)?;
    }
    let is_better = target.count_errors()? < errors_before;
    target.commit_or_revert(is_better);
    Ok(is_better)
}

fn separate_spurious_pairs<'a, T: Pixel>(
    state: &mut SearchState<'a>,
    adjacency: &'a RegionAdjacencyGraph,
    target: &mut TargetEditor<T>,
) -> Result<()> {
    let count_pairs = |state: &SearchState, owners: &Owners| -> Result<usize> {
        let mut pairs = memory::collect(state.find_contacts(owners)?.into_iter().map(|(pair, _)| pair))?;
        pairs.sort_unstable();
        pairs.dedup();
        Ok(pairs.len())
    };
    for _ in 0..MAX_ROUNDS {
        let contacts = state.set_separation(Separation::Spurious(adjacency))?;
        if contacts.is_empty() {
            break;
        }
        let (pairs_before, error_count) = if state.intact {
            (count_pairs(state, &Owners::new(state.overlay, target.cells)?)?, Some(target.count_errors()?))
        } else {
            state.load_shared_cells()?;
            (state.contact_counts.pair_count(), None)
        };
        let mut search = Search::new(state)?;
        search.separate_pairs(contacts)?;
        search.recover_pixels(false)?;
        let expected_pairs = search.best_pair_count;
        let mut pairs_after = search.best_pair_count;
        if target.write(state)? && (state.intact || state.has_minority_owners()) {
            state.owners = Owners::new(state.overlay, target.cells)?;
            pairs_after = count_pairs(state, &state.owners)?;
        } else if state.intact {
            pairs_after = pairs_before;
        }
        let is_better = pairs_after < pairs_before
            && (error_count.is_none() || Some(target.count_errors()?) <= error_count);
        target.commit_or_revert(is_better);
        if !is_better || pairs_after <= expected_pairs || state.intact {
            break;
        }
    }
    Ok(())
}

/// The caller's target, with an undo log of the cells written from a search state.
struct TargetEditor<'a, T> {
    overlay: &'a Overlay<'a>,
    cells: &'a mut [T],
    /// The offset and the previous label of each written cell.
    edits: Vec<(usize, T)>,
    /// Cached until a cell changes.
    blobs: Option<Blobs>,
}

impl<T: Pixel> TargetEditor<'_, T> {
    /// Copies the labels of `state` to the target, and returns whether any cell changed.
    fn write(&mut self, state: &SearchState) -> Result<bool> {
        let previous_edit_count = self.edits.len();
        for loaded in state.choices.loaded_cells() {
            let new = T::from_label(state.choices.choice(loaded.chosen).label);
            let old = std::mem::replace(&mut self.cells[loaded.offset], new);
            if old != new {
                self.edits.try_push((loaded.offset, old))?;
                self.blobs = None;
            }
        }
        Ok(self.edits.len() > previous_edit_count)
    }

    /// Commits the edits if `is_better` is set, and otherwise reverts them.
    fn commit_or_revert(&mut self, is_better: bool) {
        if !is_better {
            self.edits.iter().rev().for_each(|&(offset, old)| self.cells[offset] = old);
            self.blobs = None;
        }
        self.edits.clear();
    }

    fn blobs(&mut self) -> Result<&Blobs> {
        let blobs = self.blobs.take().map_or_else(|| Blobs::new(self.overlay, self.cells), Ok)?;
        Ok(self.blobs.insert(blobs))
    }

    /// Counts the fragments and, unless regions are whole labels, the regions that are lost or merged.
    fn count_errors(&mut self) -> Result<usize> {
        let can_merge = !self.overlay.rules.whole_labels;
        let blobs = self.blobs()?;
        Ok(blobs.fragments.len() + usize::from(can_merge) * blobs.unmatched_count)
    }
}
