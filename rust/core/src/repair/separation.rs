//! Separates the pairs that must not be adjacent, and recovers lost pixels.
//!
//! A pair is separated by removing each of its contacts in turn, and pairs with the fewest contacts come
//! first. If a contact cannot be removed, the pair is reverted, and is retried only after a cell adjacent to
//! either region has changed. The passes over pairs and over cells are bounded.

use super::moves::Goal;
use super::search::{MAX_MOVES, Search};
use super::state::{Contact, Move};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// The maximum number of passes over the pairs.
const MAX_PASSES: usize = 4;
/// The maximum number of separating regions tried per cell.
const MAX_SEPARATORS_PER_CELL: usize = 2;
/// The maximum number of passes over the cells that may recover pixels.
const MAX_SWEEPS: usize = 4;

impl Search<'_, '_> {
    /// Separates as many pairs as possible. `contacts` must be the current contacts of the state.
    pub fn separate_pairs(&mut self, mut contacts: Vec<Contact>) -> Result<()> {
        for pass_count in 1.. {
            let previous_pair_count = self.best_pair_count;
            contacts.sort_unstable();
            let mut pairs = memory::collect(contacts.chunk_by(|a, b| a.0 == b.0))?;
            pairs.sort_unstable_by_key(|contacts| (contacts.len(), contacts[0].1));
            for contacts in pairs {
                if contacts[0].0.iter().any(|&region| self.dirty_until_pass[region as usize] >= self.pass) {
                    self.separate_pair(contacts)?;
                }
            }
            self.pass += 1;
            if self.best_pair_count == 0
                || self.best_pair_count == previous_pair_count
                || pass_count == MAX_PASSES
            {
                break;
            }
            contacts = self.state.find_contacts(&self.state.owners)?;
        }
        Ok(())
    }

    fn separate_pair(&mut self, contacts: &[Contact]) -> Result<()> {
        for &(pair, cells) in contacts {
            if !(self.solve_goal(Goal::Separate(pair, cells))?
                || (self.state.intact && self.state.are_siblings(pair) && self.insert_separator(cells)?))
            {
                break;
            }
            if self.state.contact_counts.pair_count() < self.best_pair_count {
                self.commit();
            }
        }
        self.state.undo(0)
    }

    /// Removes a contact by assigning one of `cells` to a third region that owns no adjacent cell, such as a
    /// thin structure between the two. That region must then be reconnected to the cell.
    fn insert_separator(&mut self, cells: [usize; 2]) -> Result<bool> {
        let checkpoint = self.state.changes.len();
        let mut separators = Vec::new();
        for cell in cells {
            let loaded = self.state.choices.load_cell(cell)?;
            let state = &*self.state;
            let others = loaded.choices.filter(|&choice| choice != loaded.chosen);
            let largest = others.filter_map(|choice| {
                Some(state.build_move(cell, choice, state.choices.pieces(choice).first()?.region))
            });
            separators.extend(
                largest
                    .filter(|separator| !state.can_own(separator.owner, cell))
                    .take(MAX_SEPARATORS_PER_CELL),
            );
        }
        separators.sort_unstable();
        for separator in separators {
            if self.solve_goal(Goal::Apply(separator))? && self.is_attached_or_joined(separator)? {
                return Ok(true);
            }
            self.state.undo(checkpoint)?;
        }
        Ok(false)
    }

    fn is_attached_or_joined(&mut self, Move { cell, owner, .. }: Move) -> Result<bool> {
        if self.state.can_own(owner, cell) {
            return Ok(true);
        }
        self.flood_fill.fill(&self.state.owners.owner_of_cell, cell)?;
        self.reconnect_component()
    }

    /// Moves cells towards their majority label wherever a single move causes no violation. If `with_chains`
    /// is set, the first pass also tries chains with a net pixel gain, such as relocating a small region.
    pub fn recover_pixels(&mut self, with_chains: bool) -> Result<()> {
        self.reset_move_budget();
        let mut improving_moves = Vec::new();
        for sweep in 0..MAX_SWEEPS {
            let mut has_improved = false;
            let use_chains = with_chains && sweep == 0;
            for index in 0..self.state.choices.loaded_cells().len() {
                let state = &*self.state;
                let loaded = &self.state.choices.loaded_cells()[index];
                let moves = (loaded.choices.start..loaded.chosen)
                    .flat_map(|choice| state.iter_moves(loaded.cell, choice));
                improving_moves.clear();
                improving_moves.try_extend(moves.take(MAX_MOVES))?;
                for &candidate in &improving_moves {
                    let attempt = if use_chains && candidate.pixels_lost < 0 {
                        Self::try_gain_chain
                    } else {
                        Self::try_single_move
                    };
                    if attempt(self, candidate)? {
                        self.commit();
                        has_improved = true;
                        break;
                    }
                }
            }
            if !has_improved {
                break;
            }
        }
        Ok(())
    }
}
