//! The driver that runs the stages in order.
//!
//! A [`Summary`] has everything that the matching needs from one block. A [`Job`] summarizes the blocks of an
//! in-memory map, merges the summaries, solves each level and patches its target.

mod blocks;
mod job;
mod solution;
mod summary;

pub use job::Job;
pub use solution::Solution;
pub(crate) use solution::{LevelInput, SolvedLevel};
pub use summary::{Level, Source, Summary};
pub(crate) use summary::{LevelSummary, ResolvedSummary};
