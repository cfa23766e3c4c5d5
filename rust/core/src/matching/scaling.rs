//! Epsilon scaling (Bertsekas, 1988), for graphs on which shortest paths alone are slow.
//!
//! Rounds of [`super::auction`] with a decreasing `epsilon` bring the prices near their final values. Once a
//! round needs few bids, the prices are rounded to integer costs, the pairs that violate complementary
//! slackness are unmatched, and [`super::paths`] rematches them with short searches. If that exceeds its scan
//! budget, the rounds continue. This exact finishing step is original to matchdown.
//!
//! On label maps, all rounds together read each edge some tens of times, a number that grows slowly with
//! size.

use super::Graph;
use super::auction::{Auction, AuctionParams, MAX_PRICE};
use super::partition::Partition;
use super::paths::PathSearch;
use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::Result;

/// The number of auction price units per unit of cost, unless the costs are too large for it.
const MAX_SCALE: i64 = 1 << 20;
/// After a round with at most this many bids per row, the prices have nearly converged.
const CONVERGED_BIDS_PER_ROW: usize = 4;

pub struct Scaling<'a> {
    pub by_row: Graph,
    pub by_column: Graph,
    pub rows: Partition,
    pub columns: Partition,
    pub cancellation: &'a CancellationToken<'a>,
}

impl Scaling<'_> {
    /// Completes the matching. `max_cost` is the largest edge cost. `is_tie_dominated` indicates that the
    /// previous searches were slow because many costs are equal.
    pub fn run(&mut self, max_cost: i64, is_tie_dominated: bool, scan_budget: usize) -> Result<()> {
        // With many ties, prices barely change, so an `epsilon` small enough to vanish in rounding gives the
        // result in one round. Otherwise prices need headroom to accumulate along paths.
        let max_scaled_cost = MAX_PRICE >> if is_tie_dominated { 5 } else { 20 };
        let scale = (max_scaled_cost / (max_cost + 1)).clamp(1, MAX_SCALE);
        let max_increment = (max_cost + 1) * scale;
        let initial_epsilon = if is_tie_dominated { scale >> 16 } else { max_increment / 32 };
        let epsilon = 1 << initial_epsilon.max(1).ilog2();
        let row_count = self.by_row.row_count();
        let mut params = AuctionParams { scale, epsilon, max_increment, bids_per_update: row_count };
        let mut unit = 1;
        while params.epsilon > 0 {
            self.rescale_prices(std::mem::replace(&mut unit, scale), scale, params.epsilon);
            let Self { by_row, by_column, rows, columns, cancellation, .. } = self;
            let bid_count =
                Auction { graphs: (by_row, by_column), sources: rows, sinks: columns, params, cancellation }
                    .run()?
                    + Auction {
                        graphs: (by_column, by_row),
                        sources: columns,
                        sinks: rows,
                        params,
                        cancellation,
                    }
                    .run()?;
            // With `epsilon` far below one cost unit, rounding may give the final prices regardless of the
            // bid count.
            let has_converged =
                bid_count <= CONVERGED_BIDS_PER_ROW * row_count || params.epsilon <= scale / 16;
            if has_converged && self.finish_exactly(std::mem::replace(&mut unit, 1), scan_budget)? {
                return Ok(());
            }
            params.epsilon /= 4;
        }
        self.finish_exactly(unit, usize::MAX).map(drop)
    }

    /// Runs the exact searches from prices scaled by `unit`. Returns whether they finished within
    /// `scan_budget`.
    fn finish_exactly(&mut self, unit: i64, scan_budget: usize) -> Result<bool> {
        self.rescale_prices(unit, 1, 0);
        let Self { by_row, by_column, rows, columns, cancellation, .. } = self;
        Ok(PathSearch::new(by_row, |_, _| true, rows, columns)?
            .augment_all(scan_budget, cancellation)?
            .is_complete
            && PathSearch::new(by_column, |_, _| true, columns, rows)?
                .augment_all(scan_budget, cancellation)?
                .is_complete)
    }

    /// Converts the column prices from `old_unit` to `unit`, and recomputes the row prices. A pair is
    /// unmatched if its row has an edge that is cheaper by more than `epsilon`.
    fn rescale_prices(&mut self, old_unit: i64, unit: i64, epsilon: i64) {
        let Self { by_row, rows, columns, .. } = self;
        for (price, &is_optional) in columns.prices.iter_mut().zip(&columns.is_optional) {
            if unit != old_unit {
                *price = (*price + old_unit / 2).div_euclid(old_unit).saturating_mul(unit);
            }
            *price = (*price).clamp(-MAX_PRICE, if is_optional { 0 } else { MAX_PRICE });
        }
        for row in 0..by_row.row_count() as u32 {
            let mate = rows.mates[row as usize];
            let max_price = rows.max_feasible_price(row, by_row, unit, columns);
            let mate_edges = by_row.edges(row).filter(|&(column, _)| column == mate);
            let reduced_cost = mate_edges.map(|(_, cost)| cost * unit - columns.prices[mate as usize]).min();
            let kept_price = reduced_cost.filter(|&reduced_cost| reduced_cost <= max_price + epsilon);
            rows.prices[row as usize] = kept_price.unwrap_or(max_price);
            if kept_price.is_none() && mate != NONE {
                rows.mates[row as usize] = NONE;
                columns.mates[mate as usize] = NONE;
            }
        }
    }
}
