//! Builds the edges that determine which regions an externally produced target keeps.
//!
//! A target keeps the regions that can be matched to distinct cells of their label. A region that is the only
//! one of its label in such a cell is always matched, so only the other regions need edges. This takes two
//! passes over the runs.

use std::ops::Range;

use crate::NONE;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Pixel;
use crate::geometry::{BlockCells, Grid};
use crate::graph::{Cost, Edge, Edges};
use crate::pipeline::{LevelSummary, Summary};
use crate::regions::Runs;
use crate::rules::Rules;

/// Sentinel owner of a cell in which several regions have the cell's label.
const MULTIPLE_OWNERS: u32 = NONE - 1;

/// Appends a level to a block's `summary`. The lower bound of that level is the number of regions that
/// `target` loses.
pub fn append_audit_level<T: Pixel>(
    summary: &mut Summary,
    runs: &Runs,
    (grid, target): (&Grid, &[T]),
    rules: &Rules,
) -> Result<()> {
    let cells = BlockCells::new(grid, summary.block)?;
    let pieces = &summary.pieces;
    let settled = memory::collect(pieces.iter().map(|piece| rules.is_background(piece.label)))?;
    let mut edges = Edges { settled, ..Edges::default() };
    let has_label = |region: u32, cell: usize| target[cell].into() == pieces[region as usize].label;

    let mut owners = memory::filled(cells.count(), NONE)?;
    for (region, band, columns) in iter_run_cells(runs, &cells) {
        for cell in columns.map(|x| cells.band_offset(band) + x).filter(|&cell| has_label(region, cell)) {
            owners[cell] =
                if owners[cell] == NONE || owners[cell] == region { region } else { MULTIPLE_OWNERS };
        }
    }
    for owner in owners.into_iter().filter(|&owner| owner < MULTIPLE_OWNERS) {
        edges.settled[owner as usize] = true;
    }

    for (region, band, columns) in iter_run_cells(runs, &cells).filter(|span| !edges.settled[span.0 as usize])
    {
        let matching_columns = columns.filter(|&x| has_label(region, cells.band_offset(band) + x));
        edges.list.try_extend(matching_columns.map(|x| Edge {
            cell: cells.logical_index(band, x),
            region,
            cost: Cost::FREE,
        }))?;
    }
    edges.list.sort_unstable_by_key(|edge| (edge.cell, edge.region));
    edges.list.dedup_by_key(|edge| (edge.cell, edge.region));
    summary.levels.try_push(LevelSummary { edges, table: None })
}

/// Iterates over the runs, yielding each one's region, its band, and the range of cells that it overlaps.
fn iter_run_cells<'a>(
    runs: &'a Runs,
    cells: &'a BlockCells,
) -> impl Iterator<Item = (u32, [usize; 2], Range<usize>)> + 'a {
    let height = runs.shape[1];
    (0..runs.shape[0] * height).flat_map(move |row| {
        let band = [cells.cell_index(0, row / height), cells.cell_index(1, row % height)];
        runs.iter_spans(row).map(move |(span, region)| {
            (region, band, cells.cell_index(2, span.start)..cells.cell_index(2, span.end - 1) + 1)
        })
    })
}
