//! A bipartite graph in compressed sparse row (CSR) format.

use std::ops::Range;

use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory;

pub struct Graph {
    /// The index of the first edge of each row, followed by the edge count.
    starts: Vec<u32>,
    neighbors: Vec<u32>,
    costs: Vec<i64>,
    column_count: usize,
}

impl Graph {
    /// Builds the graph from `(row, column, cost)` triples, preserving their order within a row. Duplicates
    /// are allowed.
    pub fn new(
        row_count: usize,
        column_count: usize,
        edges: impl Iterator<Item = (u32, u32, i64)> + Clone,
    ) -> Result<Self> {
        check_limit(MAX_COUNT, row_count.max(column_count), "vertices in the matching graph")?;
        // Counting at index `row + 2` leaves each row's start at index `row` once the edges are written.
        let mut starts = memory::zeroed::<u32>(row_count + 2)?;
        let mut edge_count = 0;
        edges.clone().for_each(|(row, ..)| {
            starts[row as usize + 2] = starts[row as usize + 2].wrapping_add(1);
            edge_count += 1;
        });
        check_limit(MAX_COUNT, edge_count, "edges in the matching graph")?;
        for row in 2..starts.len() {
            starts[row] += starts[row - 1];
        }
        let mut neighbors = memory::zeroed(edge_count)?;
        let mut costs = memory::zeroed(edge_count)?;
        edges.for_each(|(row, column, cost)| {
            let next = &mut starts[row as usize + 1];
            neighbors[*next as usize] = column;
            costs[*next as usize] = cost;
            *next += 1;
        });
        starts.pop();
        Ok(Self { starts, neighbors, costs, column_count })
    }

    /// Returns the transpose of the subgraph selected by `keep_row` and `keep_edge`.
    pub(super) fn transposed(
        &self,
        keep_row: impl Fn(u32) -> bool + Copy,
        keep_edge: impl Fn(u32, u32) -> bool + Copy,
    ) -> Result<Self> {
        let edges = (0..self.row_count() as u32).filter(|&row| keep_row(row)).flat_map(|row| {
            let kept_edges = self.edges(row).filter(move |&(column, _)| keep_edge(row, column));
            kept_edges.map(move |(column, cost)| (column, row, cost))
        });
        Self::new(self.column_count, self.row_count(), edges)
    }

    pub fn row_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn column_count(&self) -> usize {
        self.column_count
    }

    #[inline]
    fn range(&self, row: u32) -> Range<usize> {
        self.starts[row as usize] as usize..self.starts[row as usize + 1] as usize
    }

    #[inline]
    pub fn neighbors(&self, row: u32) -> &[u32] {
        &self.neighbors[self.range(row)]
    }

    /// Iterates over the `(column, cost)` pairs of `row`.
    #[inline]
    pub fn edges(&self, row: u32) -> impl Iterator<Item = (u32, i64)> + Clone {
        self.neighbors(row).iter().copied().zip(self.costs[self.range(row)].iter().copied())
    }

    /// Loads a few words of each of `rows` in a loop short enough for the cache misses to overlap. In a graph
    /// larger than the cache, those rows are then much faster to scan.
    pub(super) fn prefetch_rows(&self, rows: impl Iterator<Item = u32>) {
        let mut sum = 0;
        for Range { start, end } in rows.map(|row| self.range(row)).filter(|range| !range.is_empty()) {
            sum ^= self.costs[start]
                ^ self.costs[start.midpoint(end)]
                ^ self.costs[end - 1]
                ^ i64::from(self.neighbors[start] ^ self.neighbors[end - 1]);
        }
        std::hint::black_box(sum);
    }
}
