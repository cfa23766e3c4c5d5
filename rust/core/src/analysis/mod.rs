//! Measures what any target preserves of its source, using the source's runs.

mod adjacency;
mod audit;
mod blobs;
mod components;
mod label_areas;
mod overlay;
mod owners;
mod padded_grid;
mod support;

pub use adjacency::find_spurious_pairs;
pub(crate) use adjacency::{Pair, RegionAdjacencyGraph, sort_pair};
pub use audit::Audit;
pub(crate) use blobs::Blobs;
pub use blobs::count_blobs;
pub(crate) use components::split_into_pieces;
pub use label_areas::sum_label_areas;
pub use overlay::Overlay;
pub use owners::Owners;
pub(crate) use padded_grid::{PaddedGrid, is_contact};
pub use support::Support;
