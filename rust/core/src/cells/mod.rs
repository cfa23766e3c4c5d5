//! Per-cell label statistics.
//!
//! [`majority`] finds each cell's most frequent label directly from the pixels. The matching also needs the
//! [`histogram`] of regions in a cell, which is counted from runs: by a [`CellCounter`] for selected cells,
//! or by a [`BandCounter`] for all cells of a band.

mod band_counter;
mod cell_counter;
mod histogram;
mod majority;

pub(crate) use band_counter::BandCounter;
pub(crate) use cell_counter::CellCounter;
pub use histogram::{CellHistogram, RegionCount};
pub(crate) use majority::MajorityPooler;
