//! Joins each fragment to the rest of its region along a [`super::shortest_path`], or erases it.
//!
//! Fragments are processed smallest first, so a cell is filled again only when its fragment has doubled in
//! size. The flood fills then cost O(n log n) in the cells of the target.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::moves::Goal;
use super::search::{Search, iter_owner_changes};
use super::shortest_path::PathFinder;
use crate::NONE;
use crate::analysis::{Blobs, Overlay};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::base::union_find::UnionFind;

/// The maximum size of a fragment to erase. Erasing a larger one costs more accuracy than the lower count is
/// worth.
const MAX_ERASED_CELLS: u64 = 64;
/// The maximum number of paths tried to reconnect one component.
const MAX_PATHS: usize = 8;

impl Search<'_, '_> {
    /// Reconnects the fragments in `blobs`, which must match the current state. Returns whether all were
    /// joined.
    pub fn join_fragments(&mut self, blobs: &Blobs) -> Result<bool> {
        let Overlay { map, padded_grid, cells, context, .. } = self.state.overlay;
        if blobs.fragments.is_empty() {
            return Ok(true);
        }
        // Fragments are numbered from 1, and their sets are merged as they are joined. Set 0 is all other
        // blobs.
        let mut fragment_of_cell = memory::zeroed::<u32>(padded_grid.size)?;
        blobs.visit_fragments(padded_grid, |fragment_index, cell| {
            fragment_of_cell[cell] = fragment_index + 1;
            Ok(())
        })?;
        let blob = |fragment: u32| &blobs.components.list[blobs.fragments[fragment as usize - 1] as usize];
        let fragments = 1..blobs.fragments.len() as u32 + 1;
        let mut sizes =
            memory::collect([0].into_iter().chain(fragments.clone().map(|fragment| blob(fragment).area)))?;
        let mut queue = BinaryHeap::from(memory::collect(
            fragments.map(|fragment| Reverse((blob(fragment).area, fragment))),
        )?);
        let mut sets = UnionFind::new(sizes.len())?;
        while let Some(Reverse((size, mut fragment))) = queue.pop() {
            context.cancellation.check_periodically(queue.len())?;
            let first = padded_grid.cell_index(cells.grid.target.unravel_index(blob(fragment).first_pixel));
            let region = self.state.owners.owner_of_cell[first];
            let is_unchanged =
                map.regions.get(region as usize).is_some_and(|owner| owner.label == blob(fragment).label);
            if sizes[fragment as usize] != size || !is_unchanged {
                continue;
            }
            self.flood_fill.fill(&self.state.owners.owner_of_cell, first)?;
            if !self.reconnect_component()? {
                continue;
            }
            let owners = &self.state.owners.owner_of_cell;
            let path_cells = || {
                iter_owner_changes(self.state, 0).map(|(cell, _)| cell).filter(|&cell| owners[cell] == region)
            };
            path_cells().for_each(|cell| fragment_of_cell[cell] = fragment);
            let mut size = std::mem::take(&mut sizes[fragment as usize]) + path_cells().count() as u64;
            for cell in path_cells()
                .flat_map(|cell| padded_grid.neighbors(cell))
                .filter(|&cell| owners[cell] == region)
            {
                size += std::mem::take(&mut sizes[sets.find(fragment_of_cell[cell]) as usize]);
                fragment = sets.union(fragment, fragment_of_cell[cell]);
            }
            if fragment > 0 {
                sizes[fragment as usize] = size;
                queue.push(Reverse((size, fragment)));
            }
            self.commit();
        }
        Ok(sizes.iter().all(|&size| size == 0))
    }

    /// Connects the cells of the last flood fill to another cell of their region, by assigning the cells of
    /// the cheapest path one by one. If one cannot be assigned, the next path avoids it. Returns false and
    /// changes nothing if no path succeeds.
    pub fn reconnect_component(&mut self) -> Result<bool> {
        let first = self.flood_fill.cells[0];
        let checkpoint = self.state.changes.len();
        let mut blocked_cells = Vec::new();
        let region = self.state.owners.owner_of_cell[first];
        while blocked_cells.len() < MAX_PATHS
            && self.state.owners.cell_count(region) > Some(self.flood_fill.cells.len())
        {
            for &cell in &blocked_cells {
                self.flood_fill.mark_visited(cell);
            }
            let mut finder = PathFinder {
                state: self.state,
                flood_fill: &mut self.flood_fill,
                buffers: &mut self.path_buffers,
            };
            let Some((path, end)) = finder.find_cheapest_path(region)? else { break };
            let mut failed_cell = None;
            for &assignment in &path {
                if self.state.owners.owner_of_cell[assignment.cell] != region
                    && !self.solve_goal(Goal::Apply(assignment))?
                {
                    failed_cell = Some(assignment.cell);
                    break;
                }
            }
            // An ejection chain may have reassigned the cell at which the path ends.
            if failed_cell.is_none() && self.state.owners.owner_of_cell[end] == region {
                return Ok(true);
            }
            self.state.undo(checkpoint)?;
            blocked_cells.push(failed_cell.unwrap_or(path[path.len() - 1].cell));
            self.flood_fill.fill(&self.state.owners.owner_of_cell, first)?;
        }
        Ok(false)
    }

    /// Relabels the cells of the small fragments in `blobs`, which must match the current state.
    pub fn erase_fragments(&mut self, blobs: &Blobs) -> Result<()> {
        let blob =
            |fragment_index: u32| &blobs.components.list[blobs.fragments[fragment_index as usize] as usize];
        let mut cells = Vec::new();
        blobs.visit_fragments(&self.state.overlay.padded_grid, |fragment_index, cell| {
            cells
                .try_extend((blob(fragment_index).area <= MAX_ERASED_CELLS).then_some((fragment_index, cell)))
        })?;
        cells.sort_unstable();
        for fragment in cells.chunk_by(|a, b| a.0 == b.0) {
            if self
                .erase_fragment(fragment.iter().map(|&(_, cell)| cell).collect(), blob(fragment[0].0).label)?
            {
                self.commit();
            }
            self.state.undo(0)?;
        }
        Ok(())
    }

    fn erase_fragment(&mut self, mut cells: Vec<usize>, label: Label) -> Result<bool> {
        // Once they have no owner, the cells can be relabeled in any order without causing a split.
        for &cell in &cells {
            let loaded = self.state.choices.load_cell(cell)?;
            if loaded.choices.len() == 1 || self.state.choices.choice(loaded.chosen).label != label {
                return Ok(false);
            }
            self.state.assign_owner(cell, NONE)?;
        }
        // An interior cell can join a neighboring region only after that region has become adjacent to it.
        loop {
            let mut remaining = Vec::new();
            for &cell in &cells {
                if !self.solve_goal(Goal::Relabel(cell))? {
                    remaining.push(cell);
                }
            }
            if remaining.is_empty() || remaining.len() == cells.len() {
                return Ok(remaining.is_empty());
            }
            cells = remaining;
        }
    }
}
