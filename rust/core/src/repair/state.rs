//! The state of the local search: a target with incremental updates and an undo log.
//!
//! Each change visits the cell's neighbors once, to update the contacts that violate the separation and the
//! number of regions that each tier keeps. A region that owns a cell is kept, since it has a distinct cell
//! over a usable edge.

use super::choices::{Choices, LabelLookup};
use super::contact_counts::ContactCounts;
use crate::NONE;
use crate::analysis::{Overlay, Owners, Pair, RegionAdjacencyGraph, is_contact, sort_pair};
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::base::union_find::UnionFind;
use crate::graph::compute_tiers;

/// A pair of regions, and two neighboring cells that they own.
pub type Contact = (Pair, [usize; 2]);

/// Selects the pairs of regions that must not be adjacent.
#[derive(Clone, Copy)]
pub enum Separation<'a> {
    None,
    /// Regions with the same label, which form one blob if they are adjacent.
    Siblings,
    /// Regions that are not adjacent in the source.
    Spurious(&'a RegionAdjacencyGraph),
}

/// Assigns `choice` to `cell`. `owner` applies only if the state is `intact`, and otherwise follows from the
/// label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Move {
    pub pixels_lost: i64,
    pub cell: usize,
    pub choice: u32,
    pub owner: u32,
}

/// An entry of the undo log, with the replaced value.
#[derive(Clone, Copy)]
pub enum Change {
    Choice { cell: usize, old: u32 },
    Owner { cell: usize, old: u32 },
}

pub struct SearchState<'a> {
    pub overlay: &'a Overlay<'a>,
    /// Whether the cells of each region must stay connected. Blobs do not depend on the owner of a shared
    /// cell, so any region in that cell may then own it.
    pub intact: bool,
    /// If the regions are the pieces of whole labels, the parent region of each piece.
    parent_regions: Option<&'a [u32]>,
    separation: Separation<'a>,
    /// A group index per region, equal for regions whose merge was accepted. Empty until
    /// [`Self::accept_merges`].
    merge_groups: Vec<u32>,
    pub choices: Choices<'a>,
    pub contact_counts: ContactCounts,
    pub owners: Owners,
    pub tiers: Vec<u32>,
    /// For each tier, the initial number of kept regions minus the current number.
    pub tier_deficits: Vec<isize>,
    /// The number of tiers with a positive deficit.
    pub deficit_tier_count: usize,
    /// The undo log since the last [`Self::commit`].
    pub changes: Vec<Change>,
}

impl<'a> SearchState<'a> {
    /// `target` must be exact, `labels` must read a copy of it, and `changed_count` of its cells differ from
    /// majority.
    pub fn new<T: Pixel>(
        overlay: &'a Overlay<'a>,
        parent_regions: Option<&'a [u32]>,
        target: &[T],
        labels: LabelLookup<'a>,
        changed_count: usize,
    ) -> Result<Self> {
        let Overlay { map, cells, rules, .. } = overlay;
        // Each whole label must keep its number of pieces, so each gets a separate tier.
        let tiers = match parent_regions {
            Some(parent_regions) => memory::collect(parent_regions.iter().copied())?,
            None => compute_tiers(
                &map.regions,
                &memory::collect(0..map.region_count as u32)?,
                cells.grid.max_cell_area(),
                rules,
            )?,
        };
        Ok(Self {
            overlay,
            intact: rules.intact,
            parent_regions,
            separation: Separation::None,
            merge_groups: Vec::new(),
            choices: Choices::new(overlay, labels, changed_count)?,
            contact_counts: ContactCounts::default(),
            owners: Owners::new(overlay, target)?,
            tier_deficits: memory::zeroed(tiers.iter().max().map_or(0, |&last| last as usize + 1))?,
            tiers,
            deficit_tier_count: 0,
            changes: Vec::new(),
        })
    }

    /// Starts tracking the pairs selected by `separation`, and returns their current contacts.
    pub fn set_separation(&mut self, separation: Separation<'a>) -> Result<Vec<Contact>> {
        self.separation = separation;
        self.contact_counts = ContactCounts::default();
        self.tier_deficits.fill(0);
        let contacts = self.find_contacts(&self.owners)?;
        for &(pair, _) in &contacts {
            self.contact_counts.add(pair, 1)?;
        }
        self.commit();
        Ok(contacts)
    }

    /// Accepts the merges of the siblings that are still adjacent. Any two regions in one blob may be
    /// adjacent from now on, so that the ineffective gaps opened between them can close again.
    pub fn accept_merges(&mut self) -> Result<()> {
        let mut merge_groups = UnionFind::new(self.tiers.len())?;
        self.contact_counts.iter().for_each(|[a, b]| _ = merge_groups.union(a, b));
        self.merge_groups = merge_groups.into_set_indices().0;
        self.contact_counts = ContactCounts::default();
        Ok(())
    }

    /// Returns the contacts in `owners` that violate the separation.
    pub fn find_contacts(&self, owners: &Owners) -> Result<Vec<Contact>> {
        if matches!(self.separation, Separation::None) {
            return Ok(Vec::new());
        }
        let Overlay { padded_grid, context, .. } = self.overlay;
        padded_grid.collect_contacts(&owners.owner_of_cell, *context, |cells| {
            Some((self.find_violating_pair(cells.map(|cell| owners.owner_of_cell[cell]))?, cells))
        })
    }

    /// Returns the region index that identifies `owner` in a pair.
    #[inline]
    pub fn parent_region(&self, owner: u32) -> u32 {
        self.parent_regions
            .map_or(owner, |parent_regions| parent_regions.get(owner as usize).copied().unwrap_or(NONE))
    }

    /// Returns the pair formed by `owners` if their adjacency violates the separation.
    #[inline(always)]
    pub fn find_violating_pair(&self, owners: [u32; 2]) -> Option<Pair> {
        if !is_contact(owners) {
            return None;
        }
        let parents = sort_pair(owners.map(|owner| self.parent_region(owner)));
        let is_violating = match self.separation {
            Separation::None => false,
            Separation::Siblings => self.are_siblings(parents) && !self.are_merged(parents),
            Separation::Spurious(adjacency) => parents[0] != parents[1] && !adjacency.contains(parents),
        };
        is_violating.then_some(parents)
    }

    #[inline]
    pub fn are_siblings(&self, [a, b]: Pair) -> bool {
        let regions = &self.overlay.map.regions;
        self.parent_regions.is_none() && regions[a as usize].label == regions[b as usize].label
    }

    #[inline]
    fn are_merged(&self, [a, b]: Pair) -> bool {
        !self.merge_groups.is_empty() && self.merge_groups[a as usize] == self.merge_groups[b as usize]
    }

    /// Returns whether a new contact of `pair` is never allowed, because `repair` would undo the result of
    /// `intact`.
    #[inline]
    pub fn is_forbidden(&self, pair: Pair) -> bool {
        self.intact && matches!(self.separation, Separation::Spurious(_)) && self.are_siblings(pair)
    }

    pub fn assign_owner(&mut self, cell: usize, owner: u32) -> Result<()> {
        self.changes.try_push(Change::Owner { cell, old: self.owners.owner_of_cell[cell] })?;
        self.set_owner(cell, owner)
    }

    fn set_owner(&mut self, cell: usize, new: u32) -> Result<()> {
        let old = self.owners.set_owner(cell, new);
        for (region, delta) in [(old, -1), (new, 1)] {
            let Some(cell_count) = self.owners.cell_count(region) else { continue };
            for neighbor in self.overlay.padded_grid.neighbors(cell) {
                if let Some(pair) = self.find_violating_pair([region, self.owners.owner_of_cell[neighbor]]) {
                    self.contact_counts.add(pair, delta as i32)?;
                }
            }
            // The region has lost its last cell, or gained its first.
            if cell_count == usize::from(delta > 0) {
                let deficit = &mut self.tier_deficits[self.tiers[region as usize] as usize];
                self.deficit_tier_count -= usize::from(*deficit > 0);
                *deficit -= delta;
                self.deficit_tier_count += usize::from(*deficit > 0);
            }
        }
        Ok(())
    }

    /// Reverts all changes after the first `checkpoint`.
    pub fn undo(&mut self, checkpoint: usize) -> Result<()> {
        for index in (checkpoint..self.changes.len()).rev() {
            match self.changes[index] {
                Change::Choice { cell, old } => _ = self.choices.choose(cell, old),
                Change::Owner { cell, old } => self.set_owner(cell, old)?,
            }
        }
        self.changes.truncate(checkpoint);
        Ok(())
    }

    /// Commits all changes, and clears the undo log.
    pub fn commit(&mut self) {
        self.changes.clear();
        self.contact_counts.commit();
    }
}
