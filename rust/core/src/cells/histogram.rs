//! The pixel count of each region in one cell.

use crate::base::pixel::Label;
use crate::rules::{Rules, Vote};

/// The number of pixels that one region has in a cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RegionCount {
    pub label: Label,
    pub region: u32,
    pub pixels: u32,
}

/// The regions of one cell with their pixel counts.
#[derive(Clone, Copy)]
pub struct CellHistogram<'a> {
    /// Entries with the same label are contiguous.
    pub entries: &'a [RegionCount],
    /// The label at the cell's corner.
    pub corner: Label,
}

impl<'a> CellHistogram<'a> {
    /// Iterates over each label's vote and the entries of its regions.
    #[inline]
    pub fn iter_labels(self) -> impl Iterator<Item = (Vote, &'a [RegionCount])> {
        let groups = self.entries.chunk_by(|a, b| a.label == b.label);
        groups.map(|group| ((group[0].label, group.iter().map(|entry| entry.pixels).sum()), group))
    }

    #[inline]
    pub fn majority(self, rules: &Rules) -> Vote {
        let votes = self.iter_labels().map(|(vote, _)| vote);
        let pick_winner = |best, vote| if rules.wins_vote(vote, best, self.corner) { vote } else { best };
        votes.reduce(pick_winner).unwrap_or_default()
    }

    /// Returns the number of pixels whose label is not ignored.
    #[inline]
    pub fn valid_pixel_count(self, rules: &Rules) -> u32 {
        self.entries.iter().filter(|entry| !rules.is_ignored(entry.label)).map(|entry| entry.pixels).sum()
    }
}
