//! The matching between contested regions and their cells.
//!
//! Rows are regions in order of their first pixel, and columns are cells in logical order. This ordering,
//! together with [`super::sparsification`], makes the target independent of layout, threads and blocks.

use std::cmp::Reverse;

use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::graph::{Edges, compute_tiers, sparsify_edges};
use crate::matching::{self, Graph, Matching};
use crate::regions::{Region, SpeckFilter};
use crate::rules::Rules;

/// The maximum number of times that unused cell changes are reallocated under `max_changed`.
const MAX_REMATCHES: usize = 3;

/// A set of regions with fewer candidate cells than regions, so that not all can be kept.
#[derive(Debug, Clone, Default)]
pub struct Conflict {
    pub regions: Vec<u32>,
    /// Logical cell indices, in ascending order.
    pub cells: Vec<u64>,
}

pub struct Assignment {
    /// The regions that sparsification settled, each with the logical index of its cell.
    presolved: Vec<(u32, u64)>,
    /// The region index of each row. Rows are the contested regions, excluding specks and background.
    regions: Vec<u32>,
    /// The logical index of each column.
    cells: Vec<u64>,
    graph: Graph,
    tiers: Vec<u32>,
    matching: Matching,
    /// The conflicts of the full graph, saved before `max_changed` removes edges from it.
    conflicts: Option<Vec<Conflict>>,
    /// The minimum number of regions that any target loses.
    pub lower_bound: usize,
}

impl Assignment {
    pub fn solve(
        all_regions: &[Region],
        mut edges: Edges,
        max_cell_area: usize,
        rules: &Rules,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let speck_filter = SpeckFilter::new(all_regions, rules)?;
        for (settled, region) in edges.settled.iter_mut().zip(all_regions) {
            *settled = *settled || !speck_filter.is_region(region, max_cell_area);
        }
        let presolved = sparsify_edges(&mut edges, cancellation)?;
        cancellation.check()?;
        let contested = (0..all_regions.len() as u32).filter(|&region| !edges.settled[region as usize]);
        let mut regions = memory::collect(contested)?;
        regions.sort_unstable_by_key(|&region| all_regions[region as usize].first_pixel);
        let (graph, cells) = build_graph(&regions, edges)?;
        cancellation.check()?;
        let tiers = compute_tiers(all_regions, &regions, max_cell_area, rules)?;
        let matching = matching::solve(&graph, &tiers, cancellation)?;
        let lower_bound = count_unmatched(&matching.row_mates);
        Ok(Self { presolved, regions, cells, graph, tiers, matching, conflicts: None, lower_bound })
    }

    /// Iterates over the rows whose matched cell differs from majority, which are those with a positive edge
    /// cost.
    fn iter_changed_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.regions.len()).filter(|&row| {
            let mate = self.matching.row_mates[row];
            self.graph.edges(row as u32).any(|(column, cost)| column == mate && cost > 0)
        })
    }

    /// Iterates over the logical index and the new label of each cell that differs from majority.
    pub fn iter_patch(&self, all_regions: &[Region]) -> impl Iterator<Item = (u64, Label)> {
        self.iter_changed_rows().map(|row| {
            (self.cells[self.matching.row_mates[row] as usize], all_regions[self.regions[row] as usize].label)
        })
    }

    /// Drops regions, starting with the last tier and the smallest area, until at most `max_changes` cells
    /// differ from majority. This rule is original to matchdown.
    pub fn enforce_change_limit(
        &mut self,
        max_changes: usize,
        all_regions: &[Region],
        cancellation: &CancellationToken,
    ) -> Result<()> {
        if self.regions.len() <= max_changes || self.iter_changed_rows().count() <= max_changes {
            return Ok(());
        }
        self.conflicts = Some(self.find_conflicts()?);
        let region = |row: usize| &all_regions[self.regions[row] as usize];
        let mut changed_rows = memory::collect(self.iter_changed_rows())?;
        changed_rows.sort_unstable_by_key(|&row| (self.tiers[row], Reverse(region(row).area), row));
        let get_matched_edge = |&row: &usize| {
            let mut edges = self.graph.edges(row as u32).map(|(column, cost)| (row as u32, column, cost));
            edges.find(|&(_, column, _)| column == self.matching.row_mates[row])
        };
        let reserve_edges = memory::collect(
            changed_rows[max_changes..].iter().take(8 + max_changes / 8).filter_map(get_matched_edge),
        )?;
        let mut row_of_column = memory::filled(self.cells.len(), NONE)?;
        for row in changed_rows.into_iter().take(max_changes) {
            row_of_column[self.matching.row_mates[row] as usize] = row as u32;
        }
        // A cell that reverts to its majority label may keep a region that was moved or lost, so solve again
        // over the edges that need no additional change.
        let is_allowed = |row, column: usize| {
            row_of_column[column] != NONE && region(row_of_column[column] as usize).label == region(row).label
        };
        self.graph = self.build_restricted_graph(is_allowed, &[])?;
        drop(row_of_column);
        self.matching = matching::solve(&self.graph, &self.tiers, cancellation)?;
        self.use_remaining_changes(max_changes, reserve_edges, cancellation)
    }

    /// A region that is rematched to an unchanged cell frees one change. Reallocates the freed changes to the
    /// first `reserve_edges` whose regions are unmatched.
    fn use_remaining_changes(
        &mut self,
        max_changes: usize,
        reserve_edges: Vec<(u32, u32, i64)>,
        cancellation: &CancellationToken,
    ) -> Result<()> {
        let mut reserve_edges = reserve_edges.into_iter();
        for _ in 0..MAX_REMATCHES {
            let mates = &self.matching.row_mates;
            let unused_changes = max_changes - self.iter_changed_rows().count();
            let lost_edges = reserve_edges.by_ref().filter(|&(row, ..)| mates[row as usize] == NONE);
            let extra_edges = memory::collect(lost_edges.take(unused_changes))?;
            if extra_edges.is_empty() {
                break;
            }
            self.graph =
                self.build_restricted_graph(|row, column| mates[row] as usize == column, &extra_edges)?;
            self.matching = matching::solve(&self.graph, &self.tiers, cancellation)?;
        }
        Ok(())
    }

    /// Builds a graph of the zero-cost edges, the edges accepted by `is_allowed`, and `extra_edges`.
    fn build_restricted_graph(
        &self,
        is_allowed: impl Fn(usize, usize) -> bool + Copy,
        extra_edges: &[(u32, u32, i64)],
    ) -> Result<Graph> {
        let edges = (0..self.regions.len() as u32).flat_map(|row| {
            let edges = self.graph.edges(row).map(move |(column, cost)| (row, column, cost));
            edges.filter(move |&(row, column, cost)| cost == 0 || is_allowed(row as usize, column as usize))
        });
        Graph::new(self.regions.len(), self.cells.len(), edges.chain(extra_edges.iter().copied()))
    }

    /// Returns the number of regions dropped by [`Self::enforce_change_limit`].
    pub fn dropped_count(&self) -> usize {
        count_unmatched(&self.matching.row_mates) - self.lower_bound
    }

    pub fn count_lost_by_majority(&self, cancellation: &CancellationToken) -> Result<usize> {
        let graph = self.build_restricted_graph(|_, _| false, &[])?;
        Ok(count_unmatched(&matching::solve(&graph, &self.tiers, cancellation)?.row_mates))
    }

    /// Iterates over the presolved and contested regions, each with the logical index of its cell if it is
    /// kept.
    pub fn iter_assigned_cells(&self) -> impl Iterator<Item = (u32, Option<u64>)> {
        let presolved = self.presolved.iter().map(|&(region, cell)| (region, Some(cell)));
        let cell = |&column: &u32| self.cells.get(column as usize).copied();
        presolved.chain(self.regions.iter().copied().zip(self.matching.row_mates.iter().map(cell)))
    }

    /// Iterates over the contested regions, each with its tier.
    pub fn iter_tiers(&self) -> impl Iterator<Item = (u32, u32)> {
        self.regions.iter().copied().zip(self.tiers.iter().copied())
    }

    /// Returns the conflicts, sorted by first pixel.
    pub fn into_conflicts(mut self) -> Result<Vec<Conflict>> {
        self.conflicts.take().map_or_else(|| self.find_conflicts(), Ok)
    }

    fn find_conflicts(&self) -> Result<Vec<Conflict>> {
        let components = matching::find_surplus_components(&self.graph, &self.matching)?;
        let mut conflicts = memory::filled(components.count, Conflict::default())?;
        for (&component, &region) in
            components.row_components.iter().zip(&self.regions).filter(|(component, _)| **component != NONE)
        {
            conflicts[component as usize].regions.try_push(region)?;
        }
        for (&component, &cell) in
            components.column_components.iter().zip(&self.cells).filter(|(component, _)| **component != NONE)
        {
            conflicts[component as usize].cells.try_push(cell)?;
        }
        Ok(conflicts)
    }
}

fn count_unmatched(columns: &[u32]) -> usize {
    columns.iter().filter(|&&column| column == NONE).count()
}

/// Builds the graph whose rows are `regions`. Also returns the logical cell index of each column.
fn build_graph(regions: &[u32], edges: Edges) -> Result<(Graph, Vec<u64>)> {
    let mut row_of_region = memory::filled(edges.settled.len(), NONE)?;
    for (row, &region) in (0..).zip(regions) {
        row_of_region[region as usize] = row;
    }
    let mut columns = memory::collect(edges.iter_cells())?;
    columns.sort_unstable_by_key(|cell_edges| cell_edges[0].cell);
    // Scale the costs so that one pixel outweighs any number of changed cells.
    let scale = regions.len() as i64 + 1;
    let row_of_region = &row_of_region;
    let triples = (0..).zip(&columns).flat_map(|(column, cell_edges)| {
        cell_edges
            .iter()
            .map(move |edge| (row_of_region[edge.region as usize], column, edge.cost.scaled(scale)))
    });
    let graph = Graph::new(regions.len(), columns.len(), triples)?;
    Ok((graph, memory::collect(columns.iter().map(|cell_edges| cell_edges[0].cell))?))
}
