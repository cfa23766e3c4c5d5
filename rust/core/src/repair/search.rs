//! Solves one goal with a chain of moves that leaves no new violation.
//!
//! The first move towards a goal may evict a region from its last cell, create a contact or split a region. A
//! further move must resolve that violation, and may cause another: an *ejection chain*. Chains are searched
//! by iterative deepening, so the shortest is found, and the moves that lose the fewest pixels are tried
//! first. The number of moves per goal is bounded, so the total time is linear.

use super::flood_fill::{FloodFill, Split};
use super::moves::{Goal, MoveGenerator, Violation};
use super::shortest_path::PathBuffers;
use super::state::{Change, Move, SearchState};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// The maximum number of moves in one chain.
const MAX_CHAIN_LENGTH: usize = 8;
/// The maximum number of moves tried for one goal.
pub const MAX_MOVES: usize = 400;
/// All goals share a move budget, which bounds the time on dense maps. It is the sum of a constant, a term
/// proportional to the pixel count, and a term per goal.
const MOVES_PER_MAP: usize = 4000;
const PIXELS_PER_MOVE: usize = 64;
const MOVES_PER_GOAL: usize = 8;

pub struct Search<'a, 'b> {
    pub state: &'b mut SearchState<'a>,
    /// The number of pairs in contact at the last commit.
    pub best_pair_count: usize,
    pub pass: usize,
    /// For each region, the last pass in which its pairs must be retried.
    pub dirty_until_pass: Vec<usize>,
    pub flood_fill: FloodFill<'a>,
    pub path_buffers: PathBuffers,
    /// The stack of candidate moves at each depth of the chain.
    pub moves: Vec<Move>,
    /// The number of moves that the current goal may still try.
    pub remaining_moves: usize,
    /// The index in the undo log of the first change for the current goal.
    pub goal_start: usize,
    /// The remaining part of the shared move budget.
    move_budget: usize,
    /// The number of pixels that the current chain may still lose.
    max_loss: i64,
    /// The maximum number of cells that may differ from majority.
    max_changed_cells: isize,
    /// Scratch buffer for the cells that the split test must connect.
    endpoints: Vec<usize>,
    step_count: usize,
}

impl<'a, 'b> Search<'a, 'b> {
    pub fn new(state: &'b mut SearchState<'a>) -> Result<Self> {
        let overlay = state.overlay;
        // A region's only cell may differ from majority, so load it for `recover_pixels`.
        for region in 0..overlay.map.region_count as u32 {
            state.owners.single_cell(region).map(|cell| state.choices.load_cell(cell)).transpose()?;
        }
        let mut search = Self {
            best_pair_count: state.contact_counts.pair_count(),
            pass: 0,
            dirty_until_pass: memory::zeroed(overlay.map.region_count)?,
            flood_fill: FloodFill::new(&overlay.padded_grid),
            path_buffers: PathBuffers::default(),
            moves: Vec::new(),
            remaining_moves: 0,
            goal_start: 0,
            move_budget: 0,
            max_loss: i64::MAX,
            max_changed_cells: overlay.rules.max_changed_cells(overlay.cells.count()) as isize,
            endpoints: Vec::new(),
            step_count: 0,
            state,
        };
        search.reset_move_budget();
        Ok(search)
    }

    pub fn reset_move_budget(&mut self) {
        self.move_budget = MOVES_PER_MAP + self.state.overlay.map.layout.size() / PIXELS_PER_MOVE;
    }

    /// Applies the shortest chain that solves `goal`, or returns false and changes nothing.
    pub fn solve_goal(&mut self, goal: Goal) -> Result<bool> {
        self.move_budget += MOVES_PER_GOAL;
        self.remaining_moves = self.move_budget.min(MAX_MOVES);
        self.move_budget -= self.remaining_moves;
        self.goal_start = self.state.changes.len();
        let mut is_solved = false;
        let mut hit_depth_limit = true;
        let mut depth = 0;
        while !is_solved && std::mem::take(&mut hit_depth_limit) && depth < MAX_CHAIN_LENGTH {
            depth += 1;
            is_solved = self.extend_chain(goal, depth, &mut hit_depth_limit)?;
        }
        self.move_budget += self.remaining_moves;
        Ok(is_solved)
    }

    /// Applies `single_move` if it causes no violation, and returns whether it did so.
    pub fn try_single_move(&mut self, single_move: Move) -> Result<bool> {
        self.remaining_moves = 1;
        self.goal_start = self.state.changes.len();
        self.extend_chain(Goal::Apply(single_move), 1, &mut false)
    }

    /// Applies `first` and the moves that resolve its violations, if every prefix of that chain gains pixels.
    /// This is the gain criterion of Lin and Kernighan's local search, and it prunes most chains.
    pub fn try_gain_chain(&mut self, first: Move) -> Result<bool> {
        self.max_loss = -1;
        let is_solved = self.solve_goal(Goal::GainPixels(first));
        self.max_loss = i64::MAX;
        is_solved
    }

    /// Searches for at most `depth` further moves that leave no violation, and applies them.
    fn extend_chain(&mut self, goal: Goal, depth: usize, hit_depth_limit: &mut bool) -> Result<bool> {
        let Some(violation) = self.find_violation(goal)? else { return Ok(true) };
        if matches!((&violation, goal), (Violation::Split(_), Goal::GainPixels(_))) {
            return Ok(false);
        }
        if depth == 0 {
            *hit_depth_limit = true;
            return Ok(false);
        }
        let first = self.moves.len();
        let checkpoint = self.state.changes.len();
        let mut generator = MoveGenerator {
            state: self.state,
            flood_fill: &self.flood_fill,
            moves: &mut self.moves,
            goal_start: self.goal_start,
            remaining_moves: self.remaining_moves,
        };
        generator.list_moves(&violation, goal)?;
        self.moves[first..].sort_unstable();
        let mut is_solved = false;
        for index in first..self.moves.len() {
            let candidate = self.moves[index];
            if self.remaining_moves == 0 || candidate.pixels_lost > self.max_loss {
                break;
            }
            self.remaining_moves -= 1;
            self.step_count += 1;
            self.state.overlay.context.cancellation.check_periodically(self.step_count)?;
            self.state.apply_move(candidate)?;
            let max_loss = self.max_loss;
            self.max_loss = max_loss.saturating_sub(candidate.pixels_lost);
            is_solved = self.extend_chain(goal, depth - 1, hit_depth_limit)?;
            self.max_loss = max_loss;
            if is_solved {
                break;
            }
            self.state.undo(checkpoint)?;
        }
        self.moves.truncate(first);
        Ok(is_solved)
    }

    fn find_violation(&mut self, goal: Goal) -> Result<Option<Violation>> {
        if self.state.changes.len() == self.goal_start && !matches!(goal, Goal::Separate(..)) {
            return Ok(Some(Violation::GoalUnmet));
        }
        if self.state.choices.changed_count > self.max_changed_cells {
            return Ok(Some(Violation::Infeasible));
        }
        match self.find_eviction().or_else(|| self.find_contact(goal)) {
            None if self.state.intact => Ok(self.find_split()?.map(Violation::Split)),
            violation => Ok(violation),
        }
    }

    fn find_eviction(&self) -> Option<Violation> {
        let state = &*self.state;
        let is_lost = |&region: &u32| {
            state.owners.cell_count(region) == Some(0)
                && state.tier_deficits[state.tiers[region as usize] as usize] > 0
        };
        let mut previous_owners = iter_owner_changes(state, self.goal_start).map(|(_, old)| old);
        (state.deficit_tier_count > 0)
            .then(|| previous_owners.find(is_lost).map_or(Violation::Infeasible, Violation::Evicted))
    }

    /// Finds a violating contact. A chain may replace pairs by fewer new pairs, unless those are forbidden.
    fn find_contact(&self, goal: Goal) -> Option<Violation> {
        let state = &*self.state;
        let pairs = &self.state.contact_counts;
        let (goal_contact, has_excess_pairs) = match goal {
            Goal::Separate(..) if pairs.pair_count() < self.best_pair_count => (None, false),
            // Separating the pair must reduce the pair count below `best_pair_count`.
            Goal::Separate(pair, cells) => (
                Some((pair, cells)),
                pairs.pair_count() - usize::from(pairs.contains(pair)) >= self.best_pair_count,
            ),
            _ => (None, pairs.pair_count() > self.best_pair_count),
        };
        if goal_contact.is_none() && (!state.intact || pairs.pair_count() == 0) && !has_excess_pairs {
            return None;
        }
        let is_violation = |&cells: &[usize; 2]| {
            state.find_violating_pair(cells.map(|cell| state.owners.owner_of_cell[cell])).is_some_and(
                |pair| {
                    goal_contact.is_some_and(|(goal_pair, _)| goal_pair == pair)
                        || ((has_excess_pairs || state.is_forbidden(pair)) && pairs.is_new(pair))
                },
            )
        };
        let padded_grid = &state.overlay.padded_grid;
        let nearby_contacts = iter_owner_changes(state, self.goal_start)
            .flat_map(|(cell, _)| padded_grid.neighbors(cell).map(move |other| [cell, other]));
        let contact =
            goal_contact.map(|(_, cells)| cells).into_iter().chain(nearby_contacts).find(is_violation);
        contact.map(Violation::Contact).or(has_excess_pairs.then_some(Violation::Infeasible))
    }

    /// A cell is assigned only to an adjacent region, so only the regions that lost cells can be split.
    fn find_split(&mut self) -> Result<Option<Split>> {
        let state = &*self.state;
        let owners = &self.state.owners.owner_of_cell;
        for (index, (_, region)) in iter_owner_changes(state, self.goal_start).enumerate() {
            let is_checked =
                iter_owner_changes(state, self.goal_start).take(index).any(|(_, old)| old == region);
            if is_checked || state.owners.cell_count(region) < Some(2) {
                continue;
            }
            self.endpoints.clear();
            for (cell, _) in iter_owner_changes(state, self.goal_start).filter(|&(_, old)| old == region) {
                self.endpoints.try_extend(
                    state.overlay.padded_grid.neighbors(cell).filter(|&endpoint| owners[endpoint] == region),
                )?;
            }
            if let Some(split) = self.flood_fill.find_split(owners, &self.endpoints)? {
                return Ok(Some(split));
            }
        }
        Ok(None)
    }

    /// Commits the changes, and marks the regions adjacent to them for the next pass.
    pub fn commit(&mut self) {
        let state = &*self.state;
        for (cell, _) in iter_owner_changes(state, 0) {
            for nearby_cell in state.overlay.padded_grid.neighbors(cell).chain([cell]) {
                if let Some(pass) = self
                    .dirty_until_pass
                    .get_mut(state.parent_region(state.owners.owner_of_cell[nearby_cell]) as usize)
                {
                    *pass = self.pass + 1;
                }
            }
        }
        self.best_pair_count = state.contact_counts.pair_count();
        self.state.commit();
    }
}

/// Iterates in reverse over the owner changes from index `goal_start` on, yielding each cell and its previous
/// owner.
pub fn iter_owner_changes<'a>(
    state: &'a SearchState,
    goal_start: usize,
) -> impl Iterator<Item = (usize, u32)> + 'a {
    state.changes[goal_start..].iter().rev().filter_map(|change| match *change {
        Change::Owner { cell, old } => Some((cell, old)),
        Change::Choice { .. } => None,
    })
}
