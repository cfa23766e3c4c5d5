//! Keeps the owners in the search state close to those that an audit would compute.
//!
//! Spurious adjacencies are counted on the audit's owners. The owner is the largest region of the cell's
//! label, except for *minority owners*: regions whose only cell also contains a larger region of their label.
//! The audit assigns them by a matching. The search assigns them greedily, at a bounded cost per move.

use super::state::SearchState;
use crate::NONE;
use crate::base::error::Result;

/// The maximum number of smaller regions with a cell's new label that are considered as its owner.
const MAX_MINORITY_CANDIDATES: usize = 4;

impl SearchState<'_> {
    /// Loads every shared cell, since minority owners are detected only in loaded cells.
    pub fn load_shared_cells(&mut self) -> Result<()> {
        (0..self.owners.shared.len())
            .try_for_each(|index| self.choices.load_cell(self.owners.shared[index]).map(drop))
    }

    pub fn has_any_siblings(&self) -> bool {
        (0..self.tiers.len() as u32).any(|region| self.has_siblings(region))
    }

    pub fn has_minority_owners(&self) -> bool {
        (0..self.tiers.len() as u32).any(|region| self.minority_cell(region).is_some())
    }

    /// Returns the cell of `region` if it is a minority owner. Shared cells are always loaded.
    #[inline]
    fn minority_cell(&self, region: u32) -> Option<usize> {
        self.owners
            .single_cell(region)
            .filter(|&cell| self.choices.largest_region(cell).is_some_and(|largest| largest != region))
    }

    /// Sets the owner of `cell` after it switched to `choice`, and reassigns the affected minority owners.
    pub fn update_owners(&mut self, cell: usize, choice: u32) -> Result<()> {
        let evicted = self.owners.owner_of_cell[cell];
        self.assign_to_largest(Some(cell))?;
        if self.owners.cell_count(evicted) == Some(0) && self.has_siblings(evicted) {
            self.assign_minority_cell(evicted)?;
        }
        for piece in 1..self.choices.pieces(choice).len().min(1 + MAX_MINORITY_CANDIDATES) {
            let region = self.choices.pieces(choice)[piece].region;
            self.assign_to_largest(self.minority_cell(region))?;
            if self.owners.cell_count(region) == Some(0) {
                self.assign_minority_cell(region)?;
            }
        }
        Ok(())
    }

    /// Returns whether another region has the label of `region`. Regions are sorted by label.
    fn has_siblings(&self, region: u32) -> bool {
        let regions = &self.overlay.map.regions[..self.tiers.len()];
        let region = region as usize;
        let mut adjacent_regions =
            [region.wrapping_sub(1), region + 1].into_iter().filter_map(|other| regions.get(other));
        adjacent_regions.any(|other| other.label == regions[region].label)
    }

    /// Makes `region`, which owns no cell, a minority owner of the cell that loses the fewest pixels, among
    /// those whose owner has another cell.
    fn assign_minority_cell(&mut self, region: u32) -> Result<()> {
        let regions = &self.overlay.map.regions;
        let mut best_candidate: Option<(u32, usize)> = None;
        for index in self.choices.list_cells(region)? {
            let cell = self.choices.cell_at(index);
            let largest = self.owners.owner_of_cell[cell];
            if self.owners.cell_count(largest) > Some(1)
                && regions[largest as usize].label == regions[region as usize].label
            {
                let chosen = self.choices.load_cell(cell)?.chosen;
                let pieces = self.choices.pieces(chosen);
                let own_piece = pieces.iter().find(|piece| piece.region == region);
                best_candidate = best_candidate
                    .into_iter()
                    .chain(own_piece.map(|own_piece| (pieces[0].pixels - own_piece.pixels, cell)))
                    .min();
            }
        }
        best_candidate.map_or(Ok(()), |(_, cell)| self.assign_owner(cell, region))
    }

    /// Assigns the cell `next` to its largest region. If that region was a minority owner elsewhere, repeats
    /// for that cell.
    fn assign_to_largest(&mut self, mut next: Option<usize>) -> Result<()> {
        while let Some(cell) = next {
            let largest = self.choices.largest_region(cell).unwrap_or(NONE);
            next = self.minority_cell(largest);
            self.assign_owner(cell, largest)?;
        }
        Ok(())
    }
}
