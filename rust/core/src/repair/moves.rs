//! Generates the moves that may resolve a violation.

use super::flood_fill::{FloodFill, Split};
use super::state::{Change, Move, SearchState};
use crate::NONE;
use crate::analysis::Pair;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;

/// The number of cells on one side of a split whose neighbors are tried as bridges.
const MAX_BRIDGE_SOURCE_CELLS: usize = 4;

/// The objective of one chain of moves.
#[derive(Clone, Copy)]
pub enum Goal {
    /// Remove this contact of a pair.
    Separate(Pair, [usize; 2]),
    /// Apply this move.
    Apply(Move),
    /// Apply this move to gain pixels. Splits are not repaired, since that rarely leaves a gain.
    GainPixels(Move),
    /// Assign any other label to this cell.
    Relabel(usize),
}

/// The reason why a chain of moves cannot be accepted yet.
pub enum Violation {
    /// No move has been applied for the goal.
    GoalUnmet,
    /// This region has lost its last cell.
    Evicted(u32),
    /// These cells violate the separation.
    Contact([usize; 2]),
    Split(Split),
    /// No further move can resolve the violation.
    Infeasible,
}

/// Appends candidate moves to the move stack of a search.
pub struct MoveGenerator<'a, 'b> {
    pub state: &'b mut SearchState<'a>,
    pub flood_fill: &'b FloodFill<'a>,
    pub moves: &'b mut Vec<Move>,
    /// The index in the undo log of the first change for the current goal.
    pub goal_start: usize,
    /// The number of moves that the current goal may still try.
    pub remaining_moves: usize,
}

impl MoveGenerator<'_, '_> {
    /// Appends the moves that may resolve `violation` to `moves`.
    pub fn list_moves(&mut self, violation: &Violation, goal: Goal) -> Result<()> {
        match (violation, goal) {
            (Violation::GoalUnmet, Goal::Apply(goal_move) | Goal::GainPixels(goal_move)) => {
                self.moves.try_push(goal_move)
            }
            (Violation::GoalUnmet, Goal::Relabel(cell)) => {
                let chosen = self.state.choices.load_cell(cell)?.chosen;
                self.list_moves_at(cell, |choice| choice != chosen)
            }
            (Violation::Contact(cells), _) => {
                cells.iter().try_for_each(|&cell| self.list_moves_at(cell, |_| true))
            }
            (&Violation::Evicted(region), _) => {
                let mut cells = self.state.choices.list_cells(region)?;
                cells.try_for_each(|index| self.list_assignment(self.state.choices.cell_at(index), region))
            }
            (&Violation::Split(split), _) => self.list_bridges(split),
            (Violation::GoalUnmet | Violation::Infeasible, _) => Ok(()),
        }
    }

    /// Returns whether the current chain has changed `cell`. A chain changes each cell at most once.
    fn has_changed(&self, cell: usize) -> bool {
        let mut changes = self.state.changes[self.goal_start..].iter();
        changes.any(
            |change| matches!(*change, Change::Choice { cell: changed_cell, .. } if changed_cell == cell),
        )
    }

    fn list_moves_at(&mut self, cell: usize, keep_choice: impl Fn(u32) -> bool) -> Result<()> {
        if self.has_changed(cell) {
            return Ok(());
        }
        let choices = self.state.choices.load_cell(cell)?.choices.filter(|&choice| keep_choice(choice));
        let state = &*self.state;
        self.moves
            .try_extend(choices.flat_map(|choice| state.iter_moves(cell, choice)).take(self.remaining_moves))
    }

    fn list_assignment(&mut self, cell: usize, region: u32) -> Result<()> {
        if self.has_changed(cell) {
            return Ok(());
        }
        self.state.find_assignment(cell, region)?.map_or(Ok(()), |assignment| self.moves.try_push(assignment))
    }

    /// Lists the moves that reconnect a split with one cell, or that remove its small component. The last
    /// flood fill must be one side of the split.
    fn list_bridges(&mut self, Split { region, is_small_component }: Split) -> Result<()> {
        let padded_grid = &self.state.overlay.padded_grid;
        let first = self.moves.len();
        for index in 0..self.flood_fill.cells.len().min(MAX_BRIDGE_SOURCE_CELLS) {
            for cell in padded_grid.neighbors(self.flood_fill.cells[index]) {
                let owners = &self.state.owners.owner_of_cell;
                let flood_fill = &self.flood_fill;
                if owners[cell] != region
                    && padded_grid.contains(cell)
                    && padded_grid
                        .neighbors(cell)
                        .any(|other| owners[other] == region && !flood_fill.is_visited(other))
                    && self.moves[first..].iter().all(|candidate| candidate.cell != cell)
                {
                    self.list_assignment(cell, region)?;
                }
            }
        }
        match self.flood_fill.cells.last() {
            Some(&last) if is_small_component => self.list_moves_at(last, |_| true),
            _ => Ok(()),
        }
    }
}

impl SearchState<'_> {
    /// Applies a move, whose cell must be loaded.
    pub fn apply_move(&mut self, Move { cell, choice, owner, .. }: Move) -> Result<()> {
        let old = self.choices.choose(cell, choice);
        self.changes.try_push(Change::Choice { cell, old })?;
        if self.intact { self.assign_owner(cell, owner) } else { self.update_owners(cell, choice) }
    }

    /// Iterates over the moves that assign `choice` to the loaded `cell`.
    ///
    /// If the state is `intact`, no move adds a blob: the new owner is background, is adjacent to `cell`, or
    /// has no cell yet.
    pub fn iter_moves(&self, cell: usize, choice: u32) -> impl Iterator<Item = Move> {
        let (pieces, allows_no_owner) = if self.intact {
            (self.choices.pieces(choice), self.overlay.rules.is_background(self.choices.choice(choice).label))
        } else {
            (&[][..], true)
        };
        let no_owner = (allows_no_owner && self.choices.chosen(cell) != Some(choice)).then_some(NONE);
        let others = pieces
            .iter()
            .map(|piece| piece.region)
            .filter(move |&region| region != self.owners.owner_of_cell[cell]);
        let new_owners = others.filter(move |&region| self.can_own(region, cell)).chain(no_owner);
        new_owners.map(move |owner| self.build_move(cell, choice, owner))
    }

    /// Returns whether `region` can own `cell` without gaining a blob.
    pub fn can_own(&self, region: u32, cell: usize) -> bool {
        let mut neighbors = self.overlay.padded_grid.neighbors(cell);
        self.owners.cell_count(region) == Some(0)
            || neighbors.any(|other| self.owners.owner_of_cell[other] == region)
    }

    pub fn build_move(&self, cell: usize, choice: u32, owner: u32) -> Move {
        Move { pixels_lost: self.choices.pixels_lost(cell, choice), cell, choice, owner }
    }

    /// Returns the move that assigns `cell` to `owner`, if there is one.
    pub fn find_assignment(&mut self, cell: usize, owner: u32) -> Result<Option<Move>> {
        let mut loaded = self.choices.load_cell(cell)?;
        let label = self.overlay.map.regions[owner as usize].label;
        let choice =
            loaded.choices.find(|&choice| self.choices.choice(choice).label == label).filter(|&choice| {
                if self.intact {
                    self.choices.pieces(choice).iter().any(|piece| piece.region == owner)
                } else {
                    choice != loaded.chosen
                }
            });
        Ok(choice.map(|choice| self.build_move(cell, choice, owner)))
    }
}
