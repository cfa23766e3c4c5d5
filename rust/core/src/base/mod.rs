//! Errors, allocation, threading and pixel types. Nothing here depends on regions or cells.

pub mod context;
pub mod error;
pub mod memory;
pub mod pixel;
pub(crate) mod simd;
pub(crate) mod union_find;
