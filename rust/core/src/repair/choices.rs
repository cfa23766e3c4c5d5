//! The eligible labels of each cell and the cells of each region, both computed lazily.

use std::cmp::Reverse;
use std::ops::Range;

use crate::NONE;
use crate::analysis::Overlay;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::cells::{CellCounter, RegionCount};

/// The maximum number of cells listed per region, which bounds the work of one move.
const MAX_CANDIDATE_CELLS: usize = 64;

/// Maps a target offset to the cell's majority label and its label before the search.
pub type LabelLookup<'a> = &'a (dyn Fn(usize) -> [Label; 2] + Sync);

/// A label that is eligible for a cell.
#[derive(Clone)]
pub struct Choice {
    pub label: Label,
    pub pixels: u32,
    pieces: Range<u32>,
}

/// The choices of one cell, starting with the majority label and in descending order of votes.
#[derive(Clone)]
pub struct LoadedCell {
    pub cell: usize,
    pub choices: Range<u32>,
    pub chosen: u32,
    /// The cell's offset in the target.
    pub offset: usize,
}

pub struct Choices<'a> {
    overlay: &'a Overlay<'a>,
    /// The number of cells in the whole target that differ from majority.
    pub changed_count: isize,
    labels: LabelLookup<'a>,
    counter: CellCounter<'a>,
    /// For each cell, its index in `loaded_cells` plus 1, or 0 if it is not loaded.
    slots: Vec<u32>,
    loaded_cells: Vec<LoadedCell>,
    /// The concatenated choices of all loaded cells.
    entries: Vec<Choice>,
    pieces: Vec<RegionCount>,
    /// A linked list of footprints per region: each region's last footprint, and each footprint's
    /// predecessor.
    footprint_lists: Option<(Vec<u32>, Vec<u32>)>,
    /// The range of each region's entries in `cells`, or `[0, 0]` until they are listed.
    spans: Vec<[usize; 2]>,
    cells: Vec<usize>,
}

impl<'a> Choices<'a> {
    pub fn new(overlay: &'a Overlay<'a>, labels: LabelLookup<'a>, changed_count: usize) -> Result<Self> {
        Ok(Self {
            overlay,
            changed_count: changed_count as isize,
            labels,
            counter: CellCounter::new(&overlay.map.runs, &overlay.map.regions, &overlay.cells)?,
            slots: memory::zeroed(overlay.padded_grid.size)?,
            loaded_cells: Vec::new(),
            entries: Vec::new(),
            pieces: Vec::new(),
            footprint_lists: None,
            spans: memory::zeroed(overlay.map.region_count)?,
            cells: Vec::new(),
        })
    }

    /// Returns the choices of `cell`, counting its pixels on first access.
    #[inline]
    pub fn load_cell(&mut self, cell: usize) -> Result<LoadedCell> {
        if self.slots[cell] == 0 {
            self.count_pixels(cell)?;
        }
        Ok(self.loaded_cells[self.slots[cell] as usize - 1].clone())
    }

    /// Returns the loaded cells in order of loading.
    pub fn loaded_cells(&self) -> &[LoadedCell] {
        &self.loaded_cells
    }

    #[inline]
    pub fn chosen(&self, cell: usize) -> Option<u32> {
        Some(self.loaded_cells[(self.slots[cell] as usize).checked_sub(1)?].chosen)
    }

    /// Sets the `choice` of a loaded `cell`, and returns the previous one.
    #[inline]
    pub fn choose(&mut self, cell: usize, choice: u32) -> u32 {
        let loaded = &mut self.loaded_cells[self.slots[cell] as usize - 1];
        let majority = loaded.choices.start;
        self.changed_count += isize::from(choice != majority) - isize::from(loaded.chosen != majority);
        std::mem::replace(&mut loaded.chosen, choice)
    }

    #[inline]
    pub fn choice(&self, choice: u32) -> &Choice {
        &self.entries[choice as usize]
    }

    /// Returns the decrease in matching pixels if the loaded `cell` switches to `choice`.
    #[inline]
    pub fn pixels_lost(&self, cell: usize, choice: u32) -> i64 {
        let pixels = |choice| i64::from(self.choice(choice).pixels);
        self.chosen(cell).map_or(0, pixels) - pixels(choice)
    }

    /// Returns the regions that have the label of `choice` in its cell, in descending order of pixel count.
    #[inline]
    pub fn pieces(&self, choice: u32) -> &[RegionCount] {
        let pieces = &self.choice(choice).pieces;
        &self.pieces[pieces.start as usize..pieces.end as usize]
    }

    /// Returns the largest region with the chosen label in a loaded `cell`. It is the owner, unless a
    /// minority owner needs the cell.
    #[inline]
    pub fn largest_region(&self, cell: usize) -> Option<u32> {
        Some(self.pieces(self.chosen(cell)?).first()?.region)
    }

    fn count_pixels(&mut self, cell: usize) -> Result<()> {
        let Overlay { map, cells, padded_grid, rules, context, .. } = self.overlay;
        context.cancellation.check_periodically(self.loaded_cells.len())?;
        let position @ [z, y, x] = padded_grid.unravel_index(cell);
        self.counter.start_at_cell([z, y], x)?;
        let histogram = self.counter.count(x)?;
        let first_choice = self.entries.len();
        check_limit(
            MAX_COUNT,
            first_choice.max(self.pieces.len()) + histogram.entries.len(),
            "labels in the cells to repair",
        )?;
        for ((label, pixels), group) in histogram.iter_labels() {
            let start = self.pieces.len();
            self.pieces.try_extend(
                group.iter().filter(|piece| (piece.region as usize) < map.region_count).copied(),
            )?;
            self.pieces[start..].sort_unstable_by_key(|piece| (Reverse(piece.pixels), piece.region));
            self.entries.try_push(Choice {
                label,
                pixels,
                pieces: start as u32..self.pieces.len() as u32,
            })?;
        }
        let wins_vote = |a: &Choice, b: &Choice| {
            rules.wins_vote((a.label, a.pixels), (b.label, b.pixels), histogram.corner)
        };
        let valid_pixel_count = histogram.valid_pixel_count(rules);
        let offset = cells.grid.target.offset(position);
        let [majority, label] = (self.labels)(offset);
        let mut end = first_choice;
        let mut chosen = first_choice as u32;
        // The pooled label sorts first. If center samples have extra votes, it may not have the most pixels.
        let precedes = |a: &Choice, b: &Choice| (a.label == majority, wins_vote(a, b));
        self.entries[first_choice..].sort_unstable_by(|a, b| precedes(b, a).cmp(&precedes(a, b)));
        for index in first_choice..self.entries.len() {
            let vote = (self.entries[index].label, self.entries[index].pixels);
            if vote.0 == label {
                chosen = end as u32;
            }
            if index == first_choice || vote.0 == label || rules.is_eligible(vote, valid_pixel_count) {
                self.entries.swap(index, end);
                end += 1;
            }
        }
        self.entries.truncate(end);
        let choices = first_choice as u32..end as u32;
        self.loaded_cells.try_push(LoadedCell { cell, choices, chosen, offset })?;
        self.slots[cell] = self.loaded_cells.len() as u32;
        Ok(())
    }

    /// Lists the first [`MAX_CANDIDATE_CELLS`] cells in which `region` has pixels. Returns indices for
    /// [`Self::cell_at`].
    pub fn list_cells(&mut self, region: u32) -> Result<Range<usize>> {
        if self.spans[region as usize][1] == 0 {
            let mut region_cells = self.find_cells(region)?;
            region_cells.sort_unstable();
            region_cells.dedup();
            region_cells.truncate(MAX_CANDIDATE_CELLS);
            self.spans[region as usize] = [self.cells.len(), self.cells.len() + region_cells.len()];
            self.cells.try_extend(region_cells)?;
        }
        let [start, end] = self.spans[region as usize];
        Ok(start..end)
    }

    #[inline]
    pub fn cell_at(&self, index: usize) -> usize {
        self.cells[index]
    }

    fn find_cells(&mut self, region: u32) -> Result<Vec<usize>> {
        let Overlay { map, footprints, .. } = self.overlay;
        let (last, previous) = if let Some(footprint_lists) = &self.footprint_lists {
            footprint_lists
        } else {
            let mut last = memory::filled(map.region_count, NONE)?;
            let links = footprints.iter().zip(0..);
            let previous =
                memory::collect(links.map(|(footprint, index)| {
                    std::mem::replace(&mut last[footprint.region as usize], index)
                }))?;
            &*self.footprint_lists.insert((last, previous))
        };
        let mut region_cells = Vec::new();
        let mut index = last[region as usize];
        while let Some(footprint) = footprints.get(index as usize) {
            region_cells.try_extend(self.overlay.iter_footprint_cells(footprint))?;
            index = previous[index as usize];
        }
        Ok(region_cells)
    }
}
