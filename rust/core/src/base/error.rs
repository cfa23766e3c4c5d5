//! The error type and the size limits.

use std::collections::TryReserveError;
use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// The maximum number of pixels along one axis.
pub const MAX_AXIS: usize = (1 << 31) - 1;
/// The maximum number of pixels in a cell, and of runs, regions or edges in one table.
pub const MAX_COUNT: usize = u32::MAX as usize - 1;

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    OutOfMemory,
    Interrupted,
    /// A float label is fractional, infinite or NaN.
    NonIntegerLabel(f64),
    /// Labels are compared by their bits, so the caller must first turn -0.0 into 0.0.
    NegativeZero,
    /// The bytes are not a serialized summary of this format version.
    InvalidSummary,
    /// Rounding the quotas that are within the tolerance of an integer has left no feasible target.
    InfeasibleQuotas,
    TooLarge {
        quantity: &'static str,
        actual: u128,
        limit: u128,
    },
}

/// Returns [`Error::TooLarge`] if `actual` exceeds `limit`. `quantity` names what is counted.
pub fn check_limit(limit: usize, actual: usize, quantity: &'static str) -> Result<()> {
    if actual > limit {
        Err(Error::TooLarge { quantity, actual: actual as u128, limit: limit as u128 })
    } else {
        Ok(())
    }
}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory => write!(f, "out of memory"),
            Self::Interrupted => write!(f, "interrupted"),
            Self::NonIntegerLabel(value) => write!(f, "labels must be whole numbers, got {value}"),
            Self::NegativeZero => write!(f, "labels contain -0.0, which must be converted to 0.0"),
            Self::InvalidSummary => {
                write!(f, "cannot decode a block summary: it is corrupt or from another matchdown version")
            }
            Self::InfeasibleQuotas => write!(f, "no target meets the rounded area quotas"),
            Self::TooLarge { quantity, actual, limit } => {
                write!(f, "too many {quantity}: {actual}, and the limit is {limit}")
            }
        }
    }
}

impl std::error::Error for Error {}
