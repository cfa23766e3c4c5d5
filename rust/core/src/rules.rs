//! The options of a call, and the majority voting rules that they define.

use std::cmp::Reverse;

use crate::base::pixel::{Encoding, Label};

/// A label and its pixel count in one cell.
pub type Vote = (Label, u32);

/// A level with more cells never gets an area-preserving target under [`Preserve::Auto`].
pub const MAX_AUTO_AREA_CELLS: usize = 1 << 26;

/// The objective of a target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preserve {
    /// Keep as many regions as any target can.
    Regions,
    /// Keep the area of every region and label to within one cell.
    Area,
    /// `Regions`, unless that target changes many cells or loses much of the foreground.
    Auto,
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "one for each flag of a call")]
pub struct Rules {
    pub encoding: Encoding,
    /// The labels that form no regions, including those in `ignore`. Sorted by bit pattern.
    pub background: Vec<Label>,
    /// The labels that win a cell only if it contains no other label. Sorted by bit pattern.
    pub ignore: Vec<Label>,
    /// Each label's rank, where 0 is the highest priority. Sorted by the label's bit pattern.
    pub ranks: Vec<(Label, u32)>,
    /// The rank of every label that is not in `ranks`.
    pub default_rank: u32,
    pub large_first: bool,
    /// Whether all pieces of a label are one region.
    pub whole_labels: bool,
    pub connectivity: usize,
    /// Pieces with a smaller area are specks. `None` selects the default rule of
    /// [`crate::regions::SpeckFilter`].
    pub min_area: Option<u64>,
    pub kappa: f64,
    /// Whether a tie is resolved in favor of the label at the cell's corner pixel.
    pub even_ties: bool,
    /// The maximum fraction of a target's cells that may differ from majority pooling.
    pub max_changed: Option<f64>,
    pub intact: bool,
    pub repair: bool,
    pub preserve: Preserve,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            encoding: Encoding::UNSIGNED,
            background: vec![0],
            ignore: Vec::new(),
            ranks: Vec::new(),
            default_rank: 0,
            large_first: true,
            whole_labels: false,
            connectivity: 3,
            min_area: None,
            kappa: 0.0,
            even_ties: true,
            max_changed: None,
            intact: false,
            repair: false,
            preserve: Preserve::Regions,
        }
    }
}

impl Rules {
    /// Returns whether a level of `cell_count` cells may get an area-preserving target.
    pub fn may_preserve_area(&self, cell_count: usize) -> bool {
        match self.preserve {
            Preserve::Regions => false,
            Preserve::Area => true,
            Preserve::Auto => {
                cell_count <= MAX_AUTO_AREA_CELLS && self.kappa == 0.0 && self.max_changed.is_none()
            }
        }
    }

    #[inline]
    pub fn is_background(&self, label: Label) -> bool {
        self.background.binary_search(&label).is_ok()
    }

    #[inline]
    pub fn is_ignored(&self, label: Label) -> bool {
        self.ignore.binary_search(&label).is_ok()
    }

    pub fn rank(&self, label: Label) -> u32 {
        let search_result = self.ranks.binary_search_by_key(&label, |&(label, _)| label);
        search_result.map_or(self.default_rank, |index| self.ranks[index].1)
    }

    /// Returns whether `label` wins the majority vote against `other`, in a cell whose corner label is
    /// `corner`.
    ///
    /// An ignored label loses to any other label. Ties are broken in favor of `corner` if `even_ties` is set,
    /// then of foreground, then of the lowest value. The SIMD kernels in `cells::majority` duplicate the most
    /// common cases of this rule, and call this function for the rest.
    #[inline]
    pub fn wins_vote(
        &self,
        (label, pixel_count): Vote,
        (other, other_pixel_count): Vote,
        corner: Label,
    ) -> bool {
        let weight = |label, pixel_count| (!self.is_ignored(label), pixel_count);
        let tie_break_key = |label| {
            let is_corner = self.even_ties && label == corner;
            (is_corner, !self.is_background(label), Reverse(self.encoding.sort_key(label)))
        };
        let weight_order = weight(label, pixel_count).cmp(&weight(other, other_pixel_count));
        weight_order.then_with(|| tie_break_key(label).cmp(&tie_break_key(other))).is_gt()
    }

    /// Returns whether a non-majority `label` may be assigned to a cell: it must not be ignored, and must
    /// cover at least `kappa` of `valid_pixel_count`.
    #[inline]
    pub fn is_eligible(&self, (label, pixel_count): Vote, valid_pixel_count: u32) -> bool {
        f64::from(pixel_count) >= self.kappa * f64::from(valid_pixel_count) && !self.is_ignored(label)
    }

    /// Returns how many of a target's `cell_count` cells may differ from majority pooling.
    pub fn max_changed_cells(&self, cell_count: usize) -> usize {
        // In floating point 0.07 * 100 is slightly above 7, which must not be rounded up to 8.
        let to_cell_count =
            |fraction: f64| (fraction * cell_count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as usize;
        self.max_changed.map_or(cell_count, to_cell_count)
    }
}
