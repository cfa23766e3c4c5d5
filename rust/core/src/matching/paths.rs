//! Shortest augmenting paths: the Hungarian method, with Dijkstra's search (Jonker and Volgenant, 1987).
//!
//! A search starts at an active vertex, and ends at the nearest free partner or at an optional vertex that
//! becomes unmatched. Prices are then updated so that the path has zero slack, and the path is flipped. The
//! invariants are that no slack is negative, matched edges have zero slack, and no optional vertex has a
//! positive price. They prove optimality once no vertex is active. A search activates no other vertex, so one
//! pass over each partition suffices.
//!
//! A search costs time proportional to the vertices it scans: typically a few, and at worst the whole graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Graph;
use super::partition::Partition;
use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Visit {
    distance: i64,
    parent: u32,
    /// The 1-based id of the search that wrote this entry.
    search_id: u32,
}

/// Dijkstra's search from `sources`. A matched vertex of `sinks` leads directly to its mate.
pub struct PathSearch<'a, F> {
    graph: &'a Graph,
    is_usable: F,
    sources: &'a mut Partition,
    sinks: &'a mut Partition,
    visits: Vec<Visit>,
    heap: BinaryHeap<Reverse<(i64, u32)>>,
    /// Vertices whose distance is final, in visiting order. Vertices at the current distance bypass the heap.
    finalized: Vec<u32>,
    stats: SearchStats,
}

/// Statistics of one pass over a partition.
#[derive(Default)]
pub struct SearchStats {
    /// Whether the pass processed every active vertex.
    pub is_complete: bool,
    scan_count: usize,
    /// The number of scans in searches that changed no price.
    tied_scan_count: usize,
}

impl SearchStats {
    pub fn is_tie_dominated(&self) -> bool {
        self.tied_scan_count > self.scan_count / 2
    }
}

impl<'a, F: Fn(u32, u32) -> bool> PathSearch<'a, F> {
    pub fn new(
        graph: &'a Graph,
        is_usable: F,
        sources: &'a mut Partition,
        sinks: &'a mut Partition,
    ) -> Result<Self> {
        let visits = memory::zeroed(graph.row_count())?;
        Ok(Self {
            graph,
            is_usable,
            sources,
            sinks,
            visits,
            heap: BinaryHeap::new(),
            finalized: Vec::new(),
            stats: SearchStats::default(),
        })
    }

    /// Augments from every active source vertex, and stops early after more than `scan_budget` vertex scans.
    pub fn augment_all(
        mut self,
        scan_budget: usize,
        cancellation: &CancellationToken,
    ) -> Result<SearchStats> {
        let mut active = Vec::new();
        for source in 0..self.graph.row_count() as u32 {
            if self.sources.is_active(source) && !self.match_greedily(source) {
                active.try_push(source)?;
            }
        }
        for (search_id, source) in (1..).zip(active) {
            if self.stats.scan_count > scan_budget {
                return Ok(self.stats);
            }
            self.augment(source, search_id, cancellation)?;
        }
        Ok(SearchStats { is_complete: true, ..self.stats })
    }

    /// Matches `source` if one of its cheapest edges leads to a free vertex.
    fn match_greedily(&mut self, source: u32) -> bool {
        let edges = self.graph.edges(source).filter(|&(neighbor, _)| (self.is_usable)(source, neighbor));
        let reduced_costs = edges.map(|(neighbor, cost)| {
            (
                cost - self.sinks.prices[neighbor as usize],
                self.sinks.mates[neighbor as usize] != NONE,
                neighbor,
            )
        });
        let Some((price, false, neighbor)) = reduced_costs.min() else { return false };
        if price > 0 && self.sources.is_optional[source as usize] {
            return false;
        }
        self.sources.prices[source as usize] = price;
        self.sources.mates[source as usize] = neighbor;
        self.sinks.mates[neighbor as usize] = source;
        true
    }

    fn augment(&mut self, source: u32, search_id: u32, cancellation: &CancellationToken) -> Result<()> {
        let mut path_length = i64::MAX;
        let mut path_end = NONE;
        let mut free_sink = NONE;
        self.visits[source as usize] = Visit { distance: 0, parent: NONE, search_id };
        self.heap.clear();
        self.finalized.clear();
        self.finalized.try_push(source)?;
        let mut head = 0;
        while let Some(current) = self.next_vertex(head)? {
            let distance = self.visits[current as usize].distance;
            if distance >= path_length {
                break;
            }
            head += 1;
            self.stats.scan_count += 1;
            cancellation.check_periodically(self.stats.scan_count)?;
            let base = distance - self.sources.prices[current as usize];
            if base < path_length && self.sources.is_optional[current as usize] {
                // At this distance the vertex's price reaches 0, so it may become unmatched.
                path_length = base;
                path_end = current;
                free_sink = NONE;
            }
            for (neighbor, cost) in
                self.graph.edges(current).filter(|&(neighbor, _)| (self.is_usable)(current, neighbor))
            {
                let new_distance = base + cost - self.sinks.prices[neighbor as usize];
                if new_distance >= path_length {
                    continue;
                }
                let mate = self.sinks.mates[neighbor as usize];
                if mate == NONE {
                    path_length = new_distance;
                    path_end = current;
                    free_sink = neighbor;
                    continue;
                }
                let visit = &mut self.visits[mate as usize];
                if visit.search_id != search_id || new_distance < visit.distance {
                    *visit = Visit { distance: new_distance, parent: current, search_id };
                    if new_distance == distance {
                        self.finalized.try_push(mate)?;
                    } else {
                        self.heap.try_reserve(1)?;
                        self.heap.push(Reverse((new_distance, mate)));
                    }
                }
            }
        }
        self.stats.tied_scan_count += if path_length == 0 { head } else { 0 };
        for &vertex in &self.finalized[..head] {
            let increase = path_length - self.visits[vertex as usize].distance;
            self.sources.prices[vertex as usize] += increase;
            if vertex != source {
                self.sinks.prices[self.sources.mates[vertex as usize] as usize] -= increase;
            }
        }
        while path_end != NONE {
            if free_sink != NONE {
                self.sinks.mates[free_sink as usize] = path_end;
            }
            free_sink = std::mem::replace(&mut self.sources.mates[path_end as usize], free_sink);
            path_end = self.visits[path_end as usize].parent;
        }
        Ok(())
    }

    /// Returns the vertex at index `head` of `finalized`, popping the heap if necessary.
    #[inline]
    fn next_vertex(&mut self, head: usize) -> Result<Option<u32>> {
        while head == self.finalized.len() {
            let Some(Reverse((distance, vertex))) = self.heap.pop() else { return Ok(None) };
            if distance == self.visits[vertex as usize].distance {
                self.finalized.try_push(vertex)?;
            }
        }
        Ok(Some(self.finalized[head]))
    }
}
