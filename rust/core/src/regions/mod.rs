//! Run-based connected-component labeling.
//!
//! [`scan`] finds the label transitions along each row, which split it into [`runs`]. [`linking`] merges
//! adjacent runs, [`measure`] accumulates region properties, and [`seams`] merges regions across blocks.
//! Whole labels need only [`numbering`], and a call without a report needs few of the [`diagonals`]. After
//! the scan, the cost is proportional to the number of runs, not of pixels.

mod diagonals;
mod labeler;
mod linking;
mod map;
mod measure;
mod neighbors;
mod numbering;
mod runs;
mod scan;
mod seams;
mod specks;

pub(crate) use diagonals::find_diagonal_equivalences;
pub(crate) use labeler::{Labeler, LinkMode};
pub use map::RegionMap;
pub use measure::Region;
pub(crate) use measure::{Regions, merge_pieces};
pub(crate) use neighbors::{link_rows, visit_previous_rows};
pub(crate) use runs::BlockRuns;
pub use runs::Runs;
pub(crate) use scan::{WORD_BITS, difference_mask, run_end_mask, transition_mask};
pub(crate) use seams::{FaceRun, Faces, extract_faces, find_seam_equivalences};
pub(crate) use specks::{MAX_SPECK_AREA, SpeckFilter};
