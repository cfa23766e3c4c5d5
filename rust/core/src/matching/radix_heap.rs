//! A monotone priority queue for Dijkstra's algorithm: no key may be less than the last key popped.
//!
//! An entry's bucket is the highest bit in which its key differs from `last_key`. When bucket 0 is empty, the
//! lowest nonempty bucket is redistributed to the lower ones. So a push takes constant time, and an entry
//! moves at most once per bit (Ahuja, Mehlhorn, Orlin and Tarjan, 1990).

use crate::base::error::Result;
use crate::base::memory::FallibleVec;

pub struct RadixHeap {
    buckets: [Vec<(i64, u32)>; 64],
    last_key: i64,
}

impl RadixHeap {
    pub fn new() -> Self {
        Self { buckets: std::array::from_fn(|_| Vec::new()), last_key: 0 }
    }

    pub fn clear(&mut self) {
        self.buckets.iter_mut().for_each(Vec::clear);
        self.last_key = 0;
    }

    /// Inserts `item`. `key` must be nonnegative.
    #[inline]
    pub fn push(&mut self, key: i64, item: u32) -> Result<()> {
        self.buckets[(key ^ self.last_key).cast_unsigned().bit_width() as usize].try_push((key, item))
    }

    /// Moves all entries with the minimum key into `batch`, and returns that key.
    pub fn pop_min(&mut self, batch: &mut Vec<(i64, u32)>) -> Result<Option<i64>> {
        batch.clear();
        let Some(first_bucket) = self.buckets.iter().position(|bucket| !bucket.is_empty()) else {
            return Ok(None);
        };
        if first_bucket > 0 {
            std::mem::swap(batch, &mut self.buckets[first_bucket]);
            self.last_key = batch.iter().fold(i64::MAX, |min_key, &(key, _)| min_key.min(key));
            batch.drain(..).try_for_each(|(key, item)| self.push(key, item))?;
        }
        std::mem::swap(batch, &mut self.buckets[0]);
        Ok(Some(self.last_key))
    }
}
