//! Breaks the ties between cells that sample the same pixels.
//!
//! Along an axis that is finer than the source's, consecutive cells can have equal histograms. They are
//! interchangeable for every objective, and the solvers take the first. This pass shifts the changed cells to
//! the center of each such run, so that a rescued region lies at the center of its pixels.

use super::pooling::SamplePooler;
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;
use crate::base::pixel::{Label, Pixel};
use crate::cells::CellCounter;

/// Centers `changes` along the memory axis `axis`, and updates `target` to match.
pub fn center_changes<T: Pixel>(
    pooler: SamplePooler,
    axis: usize,
    cells_per_pixel: usize,
    target: &mut [T],
    changes: &mut [(usize, Label)],
    cancellation: &CancellationToken,
) -> Result<()> {
    let length = pooler.cells.shape[axis];
    let stride: usize = pooler.cells.shape[axis + 1..].iter().product();
    let get_index = |offset: usize| offset / stride % length;
    let get_origin = |offset: usize| offset - get_index(offset) * stride;
    let mut counter = CellCounter::new(&pooler.map.runs, &pooler.map.regions, pooler.cells)?;
    let mut expected_votes = Vec::new();
    let mut votes = Vec::new();
    let mut labels = Vec::new();
    changes.sort_unstable_by_key(|&(offset, _)| (get_origin(offset), offset));
    for mut remaining in changes.chunk_by_mut(|a, b| get_origin(a.0) == get_origin(b.0)) {
        cancellation.check()?;
        let origin = get_origin(remaining[0].0);
        let get_offset = |index: usize| origin + index * stride;
        let mut previous_end = 0;
        while let Some(&(first_offset, majority)) = remaining.first() {
            list_votes(pooler, &mut counter, first_offset, &mut expected_votes)?;
            let mut is_equivalent = |index: usize, cell_majority: Label| -> Result<bool> {
                list_votes(pooler, &mut counter, get_offset(index), &mut votes)?;
                Ok(cell_majority == majority && votes == expected_votes)
            };
            let mut start = get_index(first_offset);
            let mut end = start + 1;
            let mut change_count = 1;
            while start > previous_end && is_equivalent(start - 1, target[get_offset(start - 1)].into())? {
                start -= 1;
            }
            while end < length {
                let change = remaining.get(change_count).filter(|change| change.0 == get_offset(end));
                if !is_equivalent(end, change.map_or(target[get_offset(end)].into(), |change| change.1))? {
                    break;
                }
                change_count += usize::from(change.is_some());
                end += 1;
            }
            let (run_changes, rest) = remaining.split_at_mut(change_count);
            // The area solver spreads its changes over a run. They are made contiguous only within one pixel.
            let is_contiguous = run_changes[change_count - 1].0 == first_offset + (change_count - 1) * stride;
            if is_contiguous || end - start <= cells_per_pixel {
                labels.clear();
                let restore_majority = |change: &(usize, Label)| {
                    std::mem::replace(&mut target[change.0], T::from_label(majority))
                };
                labels.try_extend(run_changes.iter().map(restore_majority))?;
                let new_start = start + (end - start - change_count) / 2;
                for ((change, &label), index) in run_changes.iter_mut().zip(&labels).zip(new_start..) {
                    change.0 = get_offset(index);
                    target[change.0] = label;
                }
            }
            previous_end = end;
            remaining = rest;
        }
    }
    Ok(())
}

/// Replaces `votes` by the sorted regions of the cell at `offset`, each with its number of votes.
fn list_votes(
    pooler: SamplePooler,
    counter: &mut CellCounter,
    offset: usize,
    votes: &mut Vec<(u32, u32)>,
) -> Result<()> {
    let [_, height, width] = pooler.cells.shape;
    let (band, x) = ([offset / width / height, offset / width % height], offset % width);
    let runs = &pooler.map.runs;
    let center_region = runs.regions[runs.find_run(pooler.find_center_row(band), pooler.center(2, x))];
    counter.start_at_cell(band, x)?;
    let entries = counter.count_unsorted(x)?.iter();
    votes.clear();
    votes.try_extend(entries.map(|entry| (entry.region, pooler.count_votes(entry, center_region))))?;
    votes.sort_unstable();
    Ok(())
}
