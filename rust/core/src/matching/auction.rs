//! The auction algorithm, which advances many free vertices towards distant free partners at once.
//!
//! An active vertex takes the partner of minimum reduced cost, and lowers that partner's price until the
//! second best is cheaper by `epsilon`. The partner's previous mate then becomes active (Bertsekas, 1988). A
//! bid reads one vertex's edges, and no slack falls below `-epsilon`.
//!
//! Bidders far from any free partner would outbid each other many times. So a periodic backward search from
//! all free partners sets prices that lead directly to them: the *global update* of push-relabel methods
//! (Goldberg and Kennedy, 1997). Without costs, this is their maximum matching algorithm.
//!
//! The auction only initializes the exact searches, which finish from any state, so optimality does not
//! depend on it.

use std::collections::VecDeque;

use super::Graph;
use super::partition::Partition;
use super::radix_heap::RadixHeap;
use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory;

/// The upper limit of a price, so that sums of a few prices and costs cannot overflow.
pub const MAX_PRICE: i64 = 1 << 59;

/// The number of vertices whose edges are prefetched together.
const PREFETCH_BATCH_SIZE: usize = 32;

#[derive(Clone, Copy)]
pub struct AuctionParams {
    /// The multiplier of each cost, so that `epsilon` can be less than one cost unit. 0 ignores the costs.
    pub scale: i64,
    /// The minimum bid increment, which must be a power of two.
    pub epsilon: i64,
    /// The maximum amount by which a bid exceeds `epsilon`. It applies to a bidder with no second-best
    /// partner.
    pub max_increment: i64,
    pub bids_per_update: usize,
}

pub struct Auction<'a> {
    /// The adjacency of `sources`, and its transpose for `sinks`.
    pub graphs: (&'a Graph, &'a Graph),
    pub sources: &'a mut Partition,
    pub sinks: &'a mut Partition,
    pub params: AuctionParams,
    pub cancellation: &'a CancellationToken<'a>,
}

impl Auction<'_> {
    /// Processes bids until no active source vertex can be matched. Returns the number of bids.
    pub fn run(mut self) -> Result<usize> {
        let vertex_count = self.sources.mates.len();
        // Each bid removes one bidder and adds at most one, so the queue never reallocates.
        let mut bidders =
            VecDeque::from(memory::collect((0..vertex_count as u32).filter(|&v| self.sources.is_active(v)))?);
        let mut bid_count = 0;
        let mut bids_until_update = self.params.bids_per_update;
        let mut heap = RadixHeap::new();
        let mut new_prices = memory::zeroed(vertex_count)?;
        while let Some(bidder) = bidders.pop_front() {
            if bid_count % PREFETCH_BATCH_SIZE == 0 {
                self.graphs.0.prefetch_rows(bidders.iter().copied().take(PREFETCH_BATCH_SIZE));
            }
            bidders.extend(self.place_bid(bidder));
            bid_count += 1;
            self.cancellation.check_periodically(bid_count)?;
            bids_until_update -= 1;
            if bids_until_update == 0 && !bidders.is_empty() {
                self.update_prices(&mut bidders, &mut heap, &mut new_prices)?;
                bids_until_update = self.params.bids_per_update;
            }
        }
        Ok(bid_count)
    }

    /// Matches `bidder` to its best partner, and returns the vertex that was outbid.
    #[inline]
    fn place_bid(&mut self, bidder: u32) -> Option<u32> {
        let Self { sources, sinks, params, .. } = self;
        let unmatched_cost = if sources.is_optional[bidder as usize] { 0 } else { i64::MAX };
        let mut best = unmatched_cost;
        let mut second_best = i64::MAX;
        let mut partner = NONE;
        for (neighbor, cost) in self.graphs.0.edges(bidder) {
            // A duplicate edge does not count as the second-best partner.
            let reduced_cost = if neighbor == partner {
                i64::MAX
            } else {
                cost * params.scale - sinks.prices[neighbor as usize]
            };
            partner = if reduced_cost < best { neighbor } else { partner };
            second_best = second_best.min(best.max(reduced_cost));
            best = best.min(reduced_cost);
        }
        if partner == NONE {
            sources.prices[bidder as usize] = 0;
            return None;
        }
        let price = second_best.min(best + params.max_increment) + params.epsilon;
        if price > MAX_PRICE {
            return None;
        }
        sinks.prices[partner as usize] -= price - best;
        sources.prices[bidder as usize] = price;
        sources.mates[bidder as usize] = partner;
        let outbid_vertex = std::mem::replace(&mut sinks.mates[partner as usize], bidder);
        (outbid_vertex != NONE).then(|| {
            sources.mates[outbid_vertex as usize] = NONE;
            outbid_vertex
        })
    }

    /// The global update: raises each source price by the vertex's distance from a free partner, and removes
    /// the `bidders` that cannot reach one.
    fn update_prices(
        &mut self,
        bidders: &mut VecDeque<u32>,
        heap: &mut RadixHeap,
        new_prices: &mut [i64],
    ) -> Result<()> {
        for (new_prices, &mate) in new_prices.iter_mut().zip(&self.sources.mates) {
            *new_prices = if mate == NONE { IDLE } else { UNREACHED };
        }
        for &bidder in &*bidders {
            let price = self.sources.max_feasible_price(bidder, self.graphs.0, self.params.scale, self.sinks);
            self.sources.prices[bidder as usize] = price.min(MAX_PRICE);
            new_prices[bidder as usize] = UNREACHED;
        }
        let max_distance = self.search_backwards(bidders.len(), heap, new_prices)?;
        if max_distance.is_none() {
            bidders.retain(|&bidder| new_prices[bidder as usize] != UNREACHED);
        }
        let max_price = self.sources.prices.iter().fold(0, |max_price, &price| price.max(max_price));
        // A vertex that reaches no free partner gets a larger increase than any vertex that does.
        let max_increase =
            max_distance.unwrap_or(new_prices.len() as i64).min((MAX_PRICE - max_price).max(0));
        for ((price, &mate), &new_prices) in
            self.sources.prices.iter_mut().zip(&self.sources.mates).zip(&*new_prices)
        {
            if new_prices != IDLE {
                let increase = new_prices.min(*price + max_increase) - *price;
                *price += increase;
                if mate != NONE {
                    self.sinks.prices[mate as usize] -= increase;
                }
            }
        }
        Ok(())
    }

    /// Runs Dijkstra's algorithm from the free partners, and writes each vertex's price plus its distance to
    /// `new_prices`. Returns the distance of the last bidder, or `None` if some bidder is unreachable.
    fn search_backwards(
        &self,
        mut bidder_count: usize,
        heap: &mut RadixHeap,
        new_prices: &mut [i64],
    ) -> Result<Option<i64>> {
        let Self { sources, sinks, params, .. } = self;
        // Each slack is rounded up to a multiple of `step`, so that among equal paths the one with fewer
        // edges wins.
        let step = (params.epsilon / 8).max(1);
        let scan =
            |partner: u32, distance: i64, heap: &mut RadixHeap, new_prices: &mut [i64]| -> Result<()> {
                let base = distance + step - sinks.prices[partner as usize];
                for (vertex, cost) in self.graphs.1.edges(partner) {
                    let reduced_cost = base + cost * params.scale;
                    if reduced_cost < new_prices[vertex as usize] {
                        let price = sources.prices[vertex as usize];
                        let new_distance = ((reduced_cost - price) & -step).max(distance);
                        if price + new_distance < new_prices[vertex as usize] {
                            new_prices[vertex as usize] = price + new_distance;
                            heap.push(new_distance, vertex)?;
                        }
                    }
                }
                Ok(())
            };
        heap.clear();
        for (vertex, new_prices) in new_prices.iter_mut().enumerate() {
            if sources.is_optional[vertex] && *new_prices != IDLE {
                let distance = (-sources.prices[vertex]).max(0) & -step;
                *new_prices = sources.prices[vertex] + distance;
                heap.push(distance, vertex as u32)?;
            }
        }
        for partner in (0..sinks.mates.len() as u32).filter(|&partner| sinks.mates[partner as usize] == NONE)
        {
            scan(partner, 0, heap, new_prices)?;
        }
        let mut batch = Vec::new();
        let mut step_count = 0;
        while let Some(distance) = heap.pop_min(&mut batch)? {
            if distance > MAX_PRICE {
                return Ok(Some(distance));
            }
            for group in batch.chunks(PREFETCH_BATCH_SIZE) {
                let mut partners = [NONE; PREFETCH_BATCH_SIZE];
                let mut count = 0;
                // An entry is stale if its vertex has since been reached by a shorter path.
                for &(_, vertex) in group {
                    partners[count] = sources.mates[vertex as usize];
                    count += usize::from(
                        new_prices[vertex as usize] == sources.prices[vertex as usize] + distance,
                    );
                }
                self.graphs
                    .1
                    .prefetch_rows(partners[..count].iter().copied().filter(|&partner| partner != NONE));
                for &partner in &partners[..count] {
                    step_count += 1;
                    self.cancellation.check_periodically(step_count)?;
                    match partner {
                        NONE => bidder_count -= 1,
                        _ => scan(partner, distance, heap, new_prices)?,
                    }
                }
            }
            if bidder_count == 0 {
                return Ok(Some(distance));
            }
        }
        Ok(None)
    }
}

/// Sentinel in `new_prices` for a free vertex that does not bid. No reduced cost is lower, so it is never
/// reached.
const IDLE: i64 = i64::MIN;
const UNREACHED: i64 = i64::MAX;
