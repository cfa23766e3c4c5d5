//! Minimum-cost bipartite matching with tiers.
//!
//! The result matches the most rows of the lowest tier, then of the next, and so on, and has the minimum cost
//! among such matchings. [`layers`] first finds, without costs, which rows and columns every such matching
//! uses. [`min_cost`] then covers exactly those. So no search fails, and the costs need no penalty for
//! unmatched rows.
//!
//! Both stages search for one augmenting path at a time, which is fastest while paths are short. When paths
//! are long, both run an [`auction`] for most of the work, and then finish exactly.
//!
//! The result depends only on the order of rows and columns, and not on unused columns or duplicate edges.
//! For that reason scan budgets count vertices, not edges or time.

mod auction;
mod graph;
mod layers;
mod min_cost;
mod partition;
mod paths;
mod radix_heap;
mod scaling;
mod surplus;
#[cfg(test)]
mod tests;

pub use graph::Graph;
pub(crate) use radix_heap::RadixHeap;
pub use surplus::{SurplusComponents, find_surplus_components};

use crate::base::context::CancellationToken;
use crate::base::error::Result;

/// The constant term of each scan budget, so that small graphs never run an auction.
const BASE_SCAN_BUDGET: usize = 1 << 14;

pub struct Matching {
    /// The column matched to each row, or [`crate::NONE`] for an unmatched row.
    pub row_mates: Vec<u32>,
    /// For each row, whether some maximum matching leaves it unmatched.
    pub in_surplus: Vec<bool>,
}

/// Solves the matching. Costs must be nonnegative. Returns an error if their sums could overflow.
pub fn solve(graph: &Graph, tiers: &[u32], cancellation: &CancellationToken) -> Result<Matching> {
    let layers = layers::Layers::new(graph, tiers, BASE_SCAN_BUDGET + graph.row_count(), cancellation)?;
    let (rows, _) =
        min_cost::solve(graph, tiers, &layers, BASE_SCAN_BUDGET + 2 * graph.row_count(), cancellation)?;
    Ok(Matching { row_mates: rows.mates, in_surplus: layers.mark_surplus_rows()? })
}
