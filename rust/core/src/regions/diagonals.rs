//! Deferred linking of rows that are only diagonally adjacent in a volume, for the few pieces that need it.
//!
//! Diagonal rows are half of a row's neighbors, and rarely add an equivalence. The target does not depend on
//! whether two pieces are merged if both are large and settled.

use super::{Regions, Runs};
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec, HashMap};
use crate::rules::Rules;

/// Area statistics of the pieces of one label.
#[derive(Default)]
struct LabelStats {
    area: u64,
    contested_area: u64,
    /// The area and the index of the largest piece.
    largest: (u64, usize),
}

/// Returns the pairs of pieces that are adjacent across diagonal rows and can affect the target. These
/// involve a piece for which `is_contested` is true, or any piece of a label whose largest piece is smaller
/// than `min_dominant_area`, since that piece determines the tiers and the specks of the others.
pub fn find_diagonal_equivalences(
    runs: &Runs,
    pieces: &Regions,
    is_contested: impl Fn(usize) -> bool,
    min_dominant_area: u64,
    rules: &Rules,
    cancellation: &CancellationToken,
) -> Result<Vec<[u32; 2]>> {
    let mut stats_by_label = HashMap::<_, LabelStats>::default();
    for (index, piece) in
        pieces.list.iter().enumerate().filter(|(_, piece)| !rules.is_background(piece.label))
    {
        stats_by_label.try_reserve(1)?;
        let stats = stats_by_label.entry(piece.label).or_default();
        stats.area += piece.area;
        stats.contested_area += if is_contested(index) { piece.area } else { 0 };
        stats.largest = stats.largest.max((piece.area, index));
    }
    // Adjacency is symmetric, so searching from all pieces except the largest finds every pair.
    let is_selected = memory::collect(pieces.list.iter().enumerate().map(|(index, piece)| {
        stats_by_label.get(&piece.label).is_some_and(|&LabelStats { area, contested_area, largest }| {
            if largest.0 < min_dominant_area || area - largest.0 < contested_area {
                index != largest.1
            } else {
                is_contested(index)
            }
        })
    }))?;
    let selected_pieces =
        memory::collect((0..is_selected.len() as u32).filter(|&piece| is_selected[piece as usize]))?;
    let [depth, height, width] = runs.shape;
    let margin = usize::from(rules.connectivity > 2);
    let mut equivalences = Vec::new();
    let mut row = 0;
    for run_range in pieces.merge_run_ranges(&selected_pieces)? {
        for (run, &piece) in
            run_range.clone().zip(&runs.regions[run_range]).filter(|&(_, &piece)| is_selected[piece as usize])
        {
            cancellation.check_periodically(run)?;
            row = runs.find_row_from(row, run);
            let z = row / height;
            let y = row % height;
            let span = runs.span(run);
            let label = pieces.list[piece as usize].label;
            let [planes, rows] = [z, y].map(|coordinate| [coordinate.wrapping_sub(1), coordinate + 1]);
            for z in planes.into_iter().filter(|&z| z < depth) {
                for y in rows.into_iter().filter(|&y| y < height) {
                    let neighbor_runs = runs.find_run(z * height + y, span.start.saturating_sub(margin))..;
                    for (&end, &other) in
                        runs.ends[neighbor_runs.clone()].iter().zip(&runs.regions[neighbor_runs])
                    {
                        if pieces.list[other as usize].label == label
                            && other != piece
                            && equivalences.last() != Some(&[piece, other])
                        {
                            equivalences.try_push([piece, other])?;
                        }
                        if end as usize >= width.min(span.end + margin) {
                            break;
                        }
                    }
                }
            }
        }
    }
    Ok(equivalences)
}
