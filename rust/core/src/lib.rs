//! Label downsampling that keeps as many regions as any coarse map can.
//!
//! Each module is a stage, and imports only from the modules declared before it. [`pipeline`] runs the
//! stages: it splits a map into blocks, pools their [`cells`] by majority and labels their [`regions`]. Only
//! the few regions that pooling may lose enter the support [`graph`]. Its minimum-cost [`matching`] yields a
//! patch for the majority target. `docs/architecture.md` has a glossary.

#![forbid(unsafe_code)]

// Shared types and utilities.
pub mod base;
pub mod geometry;
pub mod rules;

// Computation of the exact target.
pub mod regions;

pub mod cells;
pub mod matching;

pub mod graph;

mod area;

// Analysis and local search of a target.
pub mod analysis;
mod repair;

// Entry points.
pub mod pipeline;

pub mod chunks;
pub mod metrics;
pub mod resample;
pub mod training;

/// Sentinel index for a missing region, row or column.
pub const NONE: u32 = u32::MAX;
