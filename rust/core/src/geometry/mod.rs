//! Coordinates of pixels and cells.
//!
//! The core treats every map as planes of rows in *memory order*, and a 2D map as planes of one row.
//! Positions that appear in a result or break a tie are flat indices in *logical* C order, so that a Fortran
//! array, which is read transposed, gives the same target.

mod grid;
mod layout;

pub use grid::{Axis, BlockCells, Grid};
pub use layout::{Block, Layout};
