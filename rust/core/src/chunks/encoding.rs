//! Serialization of a [`PrunedSummary`] with `postcard`: the format version, all fields except the levels, and
//! then each level's part with a length prefix, so that one level can be decoded without the others.

use serde::{Deserialize, Serialize};

use super::PrunedSummary;
use crate::base::error::{Error, Result};
use crate::base::memory::{self, FallibleVec};

/// Increment this whenever a serialized type changes its fields or their meaning.
const FORMAT_VERSION: u32 = 3;
/// One byte decodes to at most 8 bytes, in a vector whose capacity may be twice its length.
const MAX_DECODED_EXPANSION: usize = 16;

impl PrunedSummary {
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let levels = std::mem::take(&mut self.summary.levels);
        let mut bytes = Vec::new();
        append_value(&mut bytes, &FORMAT_VERSION)?;
        append_length_prefixed(&mut bytes, &self)?;
        for level in levels {
            append_length_prefixed(&mut bytes, &level)?;
        }
        Ok(bytes)
    }

    /// Decodes `bytes`. If `only_level` is given, all other levels are skipped.
    pub fn from_bytes(bytes: &[u8], only_level: Option<usize>) -> Result<Self> {
        let Ok((FORMAT_VERSION, mut remainder)) = postcard::take_from_bytes(bytes) else {
            return Err(Error::InvalidSummary);
        };
        let mut parts = Vec::new();
        while !remainder.is_empty() {
            let part: &[u8];
            (part, remainder) = postcard::take_from_bytes(remainder).map_err(|_| Error::InvalidSummary)?;
            parts.try_push(part)?;
        }
        let (header, levels) = parts.split_first().ok_or(Error::InvalidSummary)?;
        let mut pruned_summary: Self = decode(header)?;
        for (_, part) in levels
            .iter()
            .enumerate()
            .filter(|(level, _)| only_level.is_none_or(|only_level| only_level == *level))
        {
            pruned_summary.summary.levels.try_push(decode(part)?)?;
        }
        Ok(pruned_summary)
    }
}

fn serialized_size(value: &impl Serialize) -> Result<usize> {
    postcard::serialized_size(value).map_err(|_| Error::InvalidSummary)
}

fn append_value(bytes: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    let start = bytes.len();
    let size = serialized_size(value)?;
    bytes.try_reserve_exact(size)?;
    bytes.resize(start + size, 0);
    postcard::to_slice(value, &mut bytes[start..]).map(drop).map_err(|_| Error::InvalidSummary)
}

/// Appends `value` with a length prefix, so that it can be decoded as a byte slice.
fn append_length_prefixed(bytes: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    append_value(bytes, &(serialized_size(value)?, value))
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    // The decoder aborts if allocation fails, so first check that enough memory is available.
    drop(memory::with_capacity::<u8>(bytes.len().saturating_mul(MAX_DECODED_EXPANSION))?);
    postcard::from_bytes(bytes).map_err(|_| Error::InvalidSummary)
}
