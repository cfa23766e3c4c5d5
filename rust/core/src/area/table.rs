//! The pixel counts of the pieces in each *mixed* cell, which is one that has voting pixels of several pieces.

use serde::{Deserialize, Serialize};

use crate::base::context::CancellationToken;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::cells::{CellCounter, RegionCount};
use crate::geometry::BlockCells;
use crate::regions::{Region, Runs};
use crate::rules::Rules;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct MixedCell {
    /// The logical index in the whole target.
    pub index: u64,
    first_entry: u32,
    entry_count: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub piece: u32,
    pub pixels: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CellTable {
    /// For each piece, the number of cells in which no other piece votes.
    pub uniform_counts: Vec<u64>,
    pub cells: Vec<MixedCell>,
    /// The first entry of a cell has its majority label. Merged pieces may repeat within a cell.
    entries: Vec<Entry>,
}

impl CellTable {
    /// Counts the cells of one block. `majority_at` returns the majority label at an offset of its target.
    pub fn new(
        runs: &Runs,
        pieces: &[Region],
        cells: &BlockCells,
        majority_at: &dyn Fn(usize) -> Label,
        rules: &Rules,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let mut table = Self { uniform_counts: memory::zeroed(pieces.len())?, ..Self::default() };
        let mut counter = CellCounter::new(runs, pieces, cells)?;
        let width = cells.shape[2];
        let mut step_count = 0;
        for band in cells.iter_bands(0..cells.shape[0]) {
            counter.start_band(band)?;
            let mut x = 0;
            while x < width {
                step_count += 1;
                cancellation.check_periodically(step_count)?;
                let counts = counter.count_unsorted(x)?;
                if let &[RegionCount { label, region, .. }] = counts {
                    // The following cells are uniform too, until any row changes its piece.
                    let run_end = counter.min_run_end();
                    let end = if run_end == runs.shape[2] { width } else { cells.cell_index(2, run_end) };
                    if !rules.is_ignored(label) {
                        table.uniform_counts[region as usize] += (end - x) as u64;
                    }
                    x = end;
                } else {
                    let majority = majority_at(cells.band_offset(band) + x);
                    table.add_cell(cells.logical_index(band, x), counts, majority, rules)?;
                    x += 1;
                }
            }
        }
        Ok(table)
    }

    #[inline]
    fn add_cell(&mut self, index: u64, counts: &[RegionCount], majority: Label, rules: &Rules) -> Result<()> {
        let first_entry = self.entries.len();
        self.entries.try_reserve(counts.len())?;
        let mut majority_entry = first_entry;
        for count in counts.iter().filter(|count| !rules.is_ignored(count.label)) {
            majority_entry = if count.label == majority { self.entries.len() } else { majority_entry };
            self.entries.push(Entry { piece: count.region, pixels: count.pixels });
        }
        let entry_count = self.entries.len() - first_entry;
        if entry_count < 2 {
            for entry in self.entries.drain(first_entry..) {
                self.uniform_counts[entry.piece as usize] += 1;
            }
            return Ok(());
        }
        self.entries.swap(first_entry, majority_entry);
        check_entry_count(self.entries.len())?;
        self.cells.try_push(MixedCell {
            index,
            first_entry: first_entry as u32,
            entry_count: entry_count as u32,
        })
    }

    /// Appends the table of another block, whose pieces follow this table's.
    pub fn append(&mut self, other: Self) -> Result<()> {
        check_entry_count(self.entries.len() + other.entries.len())?;
        let piece_offset = self.uniform_counts.len() as u32;
        let entry_offset = self.entries.len() as u32;
        let cells = other.cells.into_iter();
        self.cells.try_extend(
            cells.map(|cell| MixedCell { first_entry: cell.first_entry + entry_offset, ..cell }),
        )?;
        let entries = other.entries.into_iter();
        self.entries.try_extend(entries.map(|entry| Entry { piece: entry.piece + piece_offset, ..entry }))?;
        self.uniform_counts.try_extend(other.uniform_counts)
    }

    /// Replaces each piece by its entry of `new_indices`, which are below `piece_count`.
    pub fn renumber_pieces(&mut self, new_indices: &[u32], piece_count: usize) -> Result<()> {
        let mut uniform_counts = memory::zeroed(piece_count)?;
        for (&new_index, count) in new_indices.iter().zip(&self.uniform_counts) {
            uniform_counts[new_index as usize] += count;
        }
        self.uniform_counts = uniform_counts;
        for entry in &mut self.entries {
            entry.piece = new_indices[entry.piece as usize];
        }
        Ok(())
    }

    pub(super) fn sort_cells(&mut self) {
        self.cells.sort_unstable_by_key(|cell| cell.index);
    }

    #[inline]
    pub(super) fn entries_of(&self, cell: MixedCell) -> &[Entry] {
        &self.entries[cell.first_entry as usize..][..cell.entry_count as usize]
    }

    /// Iterates over the sorted cells, each with its label in the sorted `patch`, or else its majority label.
    pub(super) fn iter_patched_cells(
        &self,
        pieces: &[Region],
        patch: &[(u64, Label)],
    ) -> impl Iterator<Item = (MixedCell, Label)> {
        let mut patch = patch.iter().peekable();
        self.cells.iter().map(move |&cell| match patch.next_if(|(index, _)| *index == cell.index) {
            Some(&(_, label)) => (cell, label),
            None => (cell, pieces[self.entries_of(cell)[0].piece as usize].label),
        })
    }
}

fn check_entry_count(entry_count: usize) -> Result<()> {
    check_limit(MAX_COUNT, entry_count, "pieces in mixed cells")
}
