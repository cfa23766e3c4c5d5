//! The matching state of one partition of the bipartite graph: the rows or the columns.
//!
//! The searches are symmetric. They call the partition that they start from `sources`, and the other `sinks`.

use super::Graph;
use crate::NONE;
use crate::base::error::Result;
use crate::base::memory;

pub struct Partition {
    /// The partner of each vertex, or [`NONE`] if it is *free*.
    pub mates: Vec<u32>,
    /// The dual variables. An edge's *slack* is its cost minus the prices of its endpoints.
    pub prices: Vec<i64>,
    /// Whether each vertex may stay free, which is equivalent to a zero-cost edge to a private dummy partner.
    pub is_optional: Vec<bool>,
}

impl Partition {
    pub fn new(is_optional: Vec<bool>) -> Result<Self> {
        let vertex_count = is_optional.len();
        Ok(Self {
            mates: memory::filled(vertex_count, NONE)?,
            prices: memory::zeroed(vertex_count)?,
            is_optional,
        })
    }

    /// Returns whether `vertex` is free and either must be matched or has a negative price.
    #[inline]
    pub fn is_active(&self, vertex: u32) -> bool {
        let vertex = vertex as usize;
        self.mates[vertex] == NONE && (!self.is_optional[vertex] || self.prices[vertex] < 0)
    }

    /// Returns the highest price of `vertex` at which none of its edges has negative slack.
    pub fn max_feasible_price(&self, vertex: u32, graph: &Graph, scale: i64, sinks: &Self) -> i64 {
        let unmatched_cost = if self.is_optional[vertex as usize] { 0 } else { i64::MAX };
        graph
            .edges(vertex)
            .map(|(neighbor, cost)| cost * scale - sinks.prices[neighbor as usize])
            .fold(unmatched_cost, i64::min)
    }
}
