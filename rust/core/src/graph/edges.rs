//! The candidate cells of contested regions, and their costs.
//!
//! A region *holds* a cell if it has the cell's majority label and, unless it is a whole label, its
//! center pixel. A region is *settled* if it holds a cell that no contested region can want, for
//! leaving it out of the matching then changes no optimum. Every other region is *contested*.
//!
//! A block contains only part of some regions, so it may list too many edges, but never too few.
//! [`super::sparsification`] reduces them to the same set for any partition into blocks.

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::Label;
use crate::cells::{CellHistogram, RegionCount};
use crate::rules::Rules;

/// The cost of assigning a cell to a region. Lower values are preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cost(u32);

impl Cost {
    /// The region holds the cell. At most one region per cell has this cost.
    pub const HELD: Self = Self(0);
    /// The cell's majority label is already the region's label.
    pub const FREE: Self = Self(1);

    /// Returns the cost of changing a cell's label so that `pixels_lost` fewer pixels agree with it.
    pub fn from_pixel_loss(pixels_lost: u32) -> Self {
        Self(pixels_lost.saturating_add(2))
    }

    pub fn changes_cell(self) -> bool {
        self > Self::FREE
    }

    /// Returns the cost as an integer, in which a changed cell weighs 1 and a lost pixel weighs `scale`.
    pub fn scaled(self, scale: i64) -> i64 {
        self.0.checked_sub(2).map_or(0, |pixels| i64::from(pixels).saturating_mul(scale).saturating_add(1))
    }
}

/// A usable edge between a region and a cell.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Edge {
    /// The cell's logical index in the whole target.
    pub cell: u64,
    pub region: u32,
    pub cost: Cost,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Edges {
    /// Whether each region is settled. `list` has every edge that an unsettled region may need.
    pub settled: Vec<bool>,
    /// Edges of the same cell are contiguous. Merging pieces may create duplicates.
    pub list: Vec<Edge>,
}

impl Edges {
    /// Appends the usable edges between `cell` and its unsettled regions. `center_region` contains the cell's
    /// center pixel. Returns the majority label.
    pub fn add_cell_edges(
        &mut self,
        cell: u64,
        histogram: CellHistogram,
        center_region: u32,
        rules: &Rules,
    ) -> Result<Label> {
        let (majority, majority_pixels) = histogram.majority(rules);
        let valid_pixel_count = histogram.valid_pixel_count(rules);
        for (vote @ (label, pixels), group) in histogram.iter_labels() {
            if label != majority && !rules.is_eligible(vote, valid_pixel_count) {
                continue;
            }
            for &RegionCount { region, .. } in
                group.iter().filter(|entry| !self.settled[entry.region as usize])
            {
                let cost = if label != majority {
                    Cost::from_pixel_loss(majority_pixels - pixels)
                } else if region == center_region || (rules.whole_labels && group.len() == 1) {
                    Cost::HELD
                } else {
                    Cost::FREE
                };
                self.list.try_push(Edge { cell, region, cost })?;
            }
        }
        Ok(majority)
    }

    /// Iterates over the slice of edges of each cell.
    pub fn iter_cells(&self) -> impl Iterator<Item = &[Edge]> {
        self.list.chunk_by(|a, b| a.cell == b.cell)
    }

    /// Appends the edges of another block, whose region indices are offset to follow those of `self`.
    pub fn append(&mut self, other: Self) -> Result<()> {
        let region_offset = self.settled.len() as u32;
        self.list.try_extend(
            other.list.into_iter().map(|edge| Edge { region: edge.region + region_offset, ..edge }),
        )?;
        self.settled.try_extend(other.settled)
    }
}
