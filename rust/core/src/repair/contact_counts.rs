//! The incrementally updated contact count of each pair of regions that must be separated.

use std::collections::hash_map::Entry;

use crate::analysis::Pair;
use crate::base::error::Result;
use crate::base::memory::HashMap;

#[derive(Default)]
struct PairState {
    contact_count: u32,
    /// The epoch in which `contact_count` last changed, plus 1 if it was 0 at the start of that epoch.
    stamp: u32,
}

#[derive(Default)]
pub struct ContactCounts {
    counts: HashMap<Pair, PairState>,
    pair_count: usize,
    /// Increases by 2 at each [`Self::commit`], which leaves the lowest bit of a stamp free.
    epoch: u32,
}

impl ContactCounts {
    /// Returns the number of pairs that have a contact.
    pub fn pair_count(&self) -> usize {
        self.pair_count
    }

    /// Iterates over the pairs that have a contact, in unspecified order.
    pub fn iter(&self) -> impl Iterator<Item = Pair> {
        self.counts.iter().filter(|(_, pair_state)| pair_state.contact_count > 0).map(|(&pair, _)| pair)
    }

    pub fn contains(&self, pair: Pair) -> bool {
        self.counts.get(&pair).is_some_and(|pair_state| pair_state.contact_count > 0)
    }

    /// Returns whether `pair` has changed since the last [`Self::commit`], and had no contact at that time.
    pub fn is_new(&self, pair: Pair) -> bool {
        self.counts.get(&pair).is_some_and(|pair_state| pair_state.stamp == self.epoch + 1)
    }

    pub fn commit(&mut self) {
        self.epoch = self.epoch.wrapping_add(2);
    }

    #[inline]
    pub fn add(&mut self, pair: Pair, delta: i32) -> Result<()> {
        self.counts.try_reserve(1)?;
        let mut entry = match self.counts.entry(pair) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(PairState::default()),
        };
        let pair_state = entry.get_mut();
        if pair_state.stamp & !1 != self.epoch {
            pair_state.stamp = self.epoch + u32::from(pair_state.contact_count == 0);
        }
        self.pair_count += usize::from(pair_state.contact_count == 0);
        pair_state.contact_count = pair_state.contact_count.wrapping_add_signed(delta);
        self.pair_count -= usize::from(pair_state.contact_count == 0);
        // Most pairs exist only during a tentative move. Removing them keeps the table small.
        if pair_state.contact_count == 0 && pair_state.stamp == self.epoch + 1 {
            entry.remove();
        }
        Ok(())
    }
}
