//! Classifies the pieces that are too small to be assigned a cell. This rule is original to matchdown.
//!
//! A piece is a *speck* if its area is at most 1/16 of each of: a cell, its label's largest piece, and 144
//! pixels. So noise next to real objects is ignored, while a mask that has only dots keeps them all.

use super::Region;
use crate::base::error::Result;
use crate::base::memory::{self, HashMap};
use crate::base::pixel::Label;
use crate::rules::Rules;

const AREA_RATIO: u64 = 16;
/// The maximum area of a speck, in pixels.
pub const MAX_SPECK_AREA: u64 = 9;

pub struct SpeckFilter<'a> {
    rules: &'a Rules,
    /// The maximum speck area of each label that can have specks.
    max_area_by_label: HashMap<Label, u64>,
}

impl<'a> SpeckFilter<'a> {
    pub fn new(pieces: &[Region], rules: &'a Rules) -> Result<Self> {
        let mut max_area_by_label = HashMap::<_, u64>::default();
        if rules.min_area.is_none()
            && !rules.whole_labels
            && pieces.iter().any(|piece| piece.area <= MAX_SPECK_AREA)
        {
            for piece in pieces.iter().filter(|piece| piece.area >= AREA_RATIO) {
                max_area_by_label.try_reserve(1)?;
                let limit = max_area_by_label.entry(piece.label).or_default();
                *limit = (piece.area / AREA_RATIO).clamp(*limit, MAX_SPECK_AREA);
            }
        }
        Ok(Self { rules, max_area_by_label })
    }

    /// Returns whether `area` is small enough for a speck given `max_cell_area`, regardless of the label's
    /// other pieces.
    pub fn can_be_speck(area: u64, max_cell_area: usize) -> bool {
        area <= MAX_SPECK_AREA.min(max_cell_area as u64 / AREA_RATIO)
    }

    #[inline]
    pub fn is_speck(&self, piece: &Region, max_cell_area: usize) -> bool {
        let is_below_label_limit =
            || self.max_area_by_label.get(&piece.label).is_some_and(|&limit| piece.area <= limit);
        match self.rules.min_area {
            Some(min_area) => piece.area < min_area,
            None => Self::can_be_speck(piece.area, max_cell_area) && is_below_label_limit(),
        }
    }

    /// Whether a piece is a region that the target should keep: neither background nor a speck.
    #[inline]
    pub fn is_region(&self, piece: &Region, max_cell_area: usize) -> bool {
        !self.rules.is_background(piece.label) && !self.is_speck(piece, max_cell_area)
    }

    /// Evaluates [`Self::is_region`] for each of `pieces`.
    pub fn select_regions(&self, pieces: &[Region], max_cell_area: usize) -> Result<Vec<bool>> {
        memory::collect(pieces.iter().map(|piece| self.is_region(piece, max_cell_area)))
    }
}
