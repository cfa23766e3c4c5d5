//! The minimum-cost matching that covers every row and column that the layers require.
//!
//! [`super::paths`] finds it, first from the rows and then from the columns, and in most graphs scans each
//! row about once. But when the row and column counts are equal, the last free vertices are far apart, and
//! each search visits most of the graph. So the searches have a scan budget, after which [`super::scaling`]
//! is used.

use super::Graph;
use super::layers::{Layers, NO_LAYER};
use super::partition::Partition;
use super::paths::PathSearch;
use super::scaling::Scaling;
use crate::base::context::CancellationToken;
use crate::base::error::{Error, Result};
use crate::base::memory;

/// Prices and distances are sums of a few alternating path costs, so this limit keeps them within `i64`.
const MAX_PATH_COST: u128 = 1 << 60;

/// Returns the state of the rows and of the columns. The searches from each partition may scan `scan_budget`
/// vertices before cost scaling is used.
pub fn solve(
    graph: &Graph,
    tiers: &[u32],
    layers: &Layers,
    scan_budget: usize,
    cancellation: &CancellationToken,
) -> Result<(Partition, Partition)> {
    let max_row_cost = |row| graph.edges(row).map(|(_, cost)| cost as u128).max().unwrap_or(0);
    let row_maxima = (0..graph.row_count() as u32).map(max_row_cost);
    let actual = row_maxima.clone().sum();
    if actual > MAX_PATH_COST {
        return Err(Error::TooLarge { quantity: "cost units in one matching", actual, limit: MAX_PATH_COST });
    }
    let mut rows = Partition::new(memory::collect(
        layers.row_layers.iter().zip(tiers).map(|(layer, tier)| layer == tier),
    )?)?;
    let mut columns =
        Partition::new(memory::collect(layers.column_layers.iter().map(|&layer| layer == NO_LAYER))?)?;
    let same_layer =
        |row: u32, column: u32| layers.row_layers[row as usize] == layers.column_layers[column as usize];
    let mut stats = PathSearch::new(graph, same_layer, &mut rows, &mut columns)?
        .augment_all(scan_budget, cancellation)?;
    // Only columns in the surplus can be active.
    if stats.is_complete && columns.is_optional.contains(&false) {
        let surplus = graph.transposed(|row| layers.row_layers[row as usize] != NO_LAYER, same_layer)?;
        stats = PathSearch::new(&surplus, |_, _| true, &mut columns, &mut rows)?
            .augment_all(scan_budget, cancellation)?;
    }
    if stats.is_complete {
        return Ok((rows, columns));
    }
    let by_column = graph.transposed(|_| true, same_layer)?;
    cancellation.check()?;
    let by_row = by_column.transposed(|_| true, |_, _| true)?;
    let mut scaling = Scaling { by_row, by_column, rows, columns, cancellation };
    scaling.run(row_maxima.max().unwrap_or(0) as i64, stats.is_tie_dominated(), scan_budget)?;
    Ok((scaling.rows, scaling.columns))
}
