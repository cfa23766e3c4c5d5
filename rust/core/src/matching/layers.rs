//! The Dulmage-Mendelsohn surplus of each tier.
//!
//! Rows are matched in tier order by breadth-first augmenting paths. A failed search has visited more rows
//! than columns, and no later path can pass through them. They form that tier's *layer*, and are never
//! searched again. In every matching that is optimal by tiers:
//!
//! - a pair lies within one layer, or outside all of them;
//! - every column of a layer is used;
//! - every row is used, except rows that lie in the layer of their own tier.
//!
//! The surplus is that of Dulmage and Mendelsohn (1958). Failed searches take linear time in total, but each
//! successful one may visit the whole graph. So a tier that exceeds its scan budget is passed to an
//! [`super::auction`] without costs, after which only failing searches remain.

use super::Graph;
use super::auction::{Auction, AuctionParams};
use super::partition::Partition;
use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// The layer index of a vertex outside the surplus.
pub const NO_LAYER: u32 = u32::MAX;

pub struct Layers {
    pub row_layers: Vec<u32>,
    pub column_layers: Vec<u32>,
}

impl Layers {
    /// The successful searches of each tier may scan `scan_budget` rows before an auction is run.
    pub fn new(
        graph: &Graph,
        tiers: &[u32],
        scan_budget: usize,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let order = sort_rows_by_tier(tiers)?;
        let layers = Self {
            row_layers: memory::filled(graph.row_count(), NO_LAYER)?,
            column_layers: memory::filled(graph.column_count(), NO_LAYER)?,
        };
        let columns = memory::filled(graph.column_count(), ColumnState { row: NONE, visited_by: NONE })?;
        let mut search = Search { graph, layers, columns, queue: Vec::new(), step_count: 0, scan_count: 0 };
        let mut active = Vec::new();
        for rows in order.chunk_by(|&a, &b| tiers[a as usize] == tiers[b as usize]) {
            // Greedy initialization keeps the searches short.
            active.try_extend(rows.iter().copied().filter(|&row| !search.match_free_column(row)))?;
            let tier = tiers[rows[0] as usize];
            let mut processed_count = 0;
            let limit = search.scan_count.saturating_add(scan_budget);
            while processed_count < active.len() && search.scan_count <= limit {
                search.augment(active[processed_count], tier, cancellation)?;
                processed_count += 1;
            }
            if processed_count < active.len() {
                for row in search.run_auction(&active[processed_count..], cancellation)? {
                    search.augment(row, tier, cancellation)?;
                }
            }
            active.clear();
        }
        Ok(search.layers)
    }

    pub fn mark_surplus_rows(&self) -> Result<Vec<bool>> {
        memory::collect(self.row_layers.iter().map(|&layer| layer != NO_LAYER))
    }
}

/// Returns the row indices in tier order. Tiers are few, so this is a counting sort.
fn sort_rows_by_tier(tiers: &[u32]) -> Result<Vec<u32>> {
    let mut starts = memory::zeroed::<usize>(tiers.iter().max().map_or(0, |&last| last as usize + 2))?;
    for &tier in tiers {
        starts[tier as usize + 1] += 1;
    }
    (1..starts.len()).for_each(|tier| starts[tier] += starts[tier - 1]);
    let mut order = memory::zeroed(tiers.len())?;
    for (row, &tier) in (0..).zip(tiers) {
        order[starts[tier as usize]] = row;
        starts[tier as usize] += 1;
    }
    Ok(order)
}

#[derive(Clone, Copy)]
struct ColumnState {
    row: u32,
    /// The source row of the last search that visited this column, or [`CLOSED`].
    visited_by: u32,
}

/// Sentinel for a column that belongs to a layer.
const CLOSED: u32 = NONE - 1;

/// A `row` that the search reached through its matched `column`, from the queue entry at index `parent`.
#[derive(Clone, Copy)]
struct QueueEntry {
    row: u32,
    column: u32,
    parent: u32,
}

struct Search<'a> {
    graph: &'a Graph,
    layers: Layers,
    columns: Vec<ColumnState>,
    queue: Vec<QueueEntry>,
    step_count: usize,
    /// The rows scanned by successful searches. Failed searches scan each row at most once in total.
    scan_count: usize,
}

impl Search<'_> {
    fn match_free_column(&mut self, row: u32) -> bool {
        let free = self.graph.edges(row).filter(|&(column, _)| self.columns[column as usize].row == NONE);
        free.min_by_key(|&(_, cost)| cost)
            .map(|(column, _)| self.columns[column as usize].row = row)
            .is_some()
    }

    fn augment(&mut self, source: u32, tier: u32, cancellation: &CancellationToken) -> Result<()> {
        self.queue.clear();
        self.queue.try_push(QueueEntry { row: source, column: NONE, parent: NONE })?;
        let mut head = 0;
        while let Some(&QueueEntry { row, .. }) = self.queue.get(head) {
            self.step_count += 1;
            cancellation.check_periodically(self.step_count)?;
            for &column in self.graph.neighbors(row) {
                let state = &mut self.columns[column as usize];
                if state.row == NONE {
                    self.flip_path(head as u32, column);
                    self.scan_count += head;
                    return Ok(());
                }
                if state.visited_by != source && state.visited_by != CLOSED {
                    state.visited_by = source;
                    self.queue.try_push(QueueEntry { row: state.row, column, parent: head as u32 })?;
                }
            }
            head += 1;
        }
        self.layers.row_layers[source as usize] = tier;
        for entry in &self.queue[1..] {
            self.layers.row_layers[entry.row as usize] = tier;
            self.layers.column_layers[entry.column as usize] = tier;
            self.columns[entry.column as usize].visited_by = CLOSED;
        }
        Ok(())
    }

    /// Matches as many of the `active` rows as possible, and returns the rows that remain free.
    ///
    /// Those may belong to an earlier tier, which is valid because every maximum matching has the same
    /// surplus.
    fn run_auction(&mut self, active: &[u32], cancellation: &CancellationToken) -> Result<Vec<u32>> {
        let mut rows = Partition::new(memory::filled(self.graph.row_count(), true)?)?;
        let mut columns = Partition::new(memory::filled(self.graph.column_count(), true)?)?;
        for (column, state) in (0..).zip(&self.columns) {
            if state.row != NONE && state.visited_by != CLOSED {
                rows.mates[state.row as usize] = column;
                columns.mates[column as usize] = state.row;
                rows.is_optional[state.row as usize] = false;
            }
        }
        for &row in active {
            rows.is_optional[row as usize] = false;
        }
        let is_open = |_, column: u32| self.columns[column as usize].visited_by != CLOSED;
        let by_column = self.graph.transposed(|row| !rows.is_optional[row as usize], is_open)?;
        cancellation.check()?;
        let by_row = by_column.transposed(|_| true, |_, _| true)?;
        let row_count = self.graph.row_count();
        let params = AuctionParams {
            scale: 0,
            epsilon: 1,
            max_increment: row_count as i64,
            bids_per_update: row_count / 2 + 1,
        };
        Auction {
            graphs: (&by_row, &by_column),
            sources: &mut rows,
            sinks: &mut columns,
            params,
            cancellation,
        }
        .run()?;
        for (state, &row) in self.columns.iter_mut().zip(&columns.mates) {
            if state.visited_by != CLOSED {
                *state = ColumnState { row, visited_by: NONE };
            }
        }
        memory::collect((0..row_count as u32).filter(|&row| rows.is_active(row)))
    }

    fn flip_path(&mut self, mut entry_index: u32, mut column: u32) {
        while entry_index != NONE {
            let entry = self.queue[entry_index as usize];
            self.columns[column as usize].row = entry.row;
            entry_index = entry.parent;
            column = entry.column;
        }
    }
}
