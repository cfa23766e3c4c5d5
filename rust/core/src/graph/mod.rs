//! The support graph between regions and cells, and its solution (Zhang, Ou and Choi, 2026).
//!
//! [`pruning`] excludes the regions that majority pooling is certain to keep, a step original to matchdown,
//! and lists the [`edges`] of the rest. [`sparsification`] keeps a few edges per region, and the
//! [`assignment`] is their minimum-cost matching.

mod assignment;
mod edges;
mod pruning;
mod sparsification;
mod tiers;

pub(crate) use assignment::Assignment;
pub use assignment::Conflict;
pub(crate) use edges::{Cost, Edge, Edges};
pub(crate) use pruning::{Pruner, collect_all_edges, has_large_cells};
pub(crate) use sparsification::sparsify_edges;
pub use tiers::compute_tiers;
