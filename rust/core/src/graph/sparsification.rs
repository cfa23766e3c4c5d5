//! Removes the edges that no minimum-cost matching needs. This step is original to matchdown.
//!
//! Each region *claims* its cells one at a time, by cost and then by logical index, until it has one that no
//! other region has claimed. When another region claims that cell too, it continues. A region that holds an
//! unclaimed cell claims nothing, and is settled.
//!
//! So every region ends with all of its cells claimed, or with an exclusive cell that costs no more than any
//! of its unclaimed edges. Moving each region that uses an unclaimed edge to that cell makes no matching
//! worse, so the claimed edges have the same optimum and the same conflicts as the full graph. This holds for
//! the unconstrained optimum: `max_changed` chooses among the claimed edges only.
//!
//! Claims are monotone, so their order does not matter, and a block that contains part of a region makes at
//! least the claims that the whole map would. Sparsifying those again gives the same edges for any partition
//! into blocks. The cost is one sort of each contested region's edges.

use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::graph::{Cost, Edge, Edges};

#[derive(Clone, Copy)]
struct CellState {
    /// The region that depends on this cell: first its holder, then its only claimant, and then [`NONE`].
    reserved_for: u32,
    is_claimed: bool,
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct RegionState {
    /// The index of the region's first edge in the candidate array.
    first: u32,
    /// The index of the region's first unclaimed edge.
    next: u32,
    reserved_count: u32,
}

/// Removes the unclaimed edges. Returns the regions that this settles, each with its exclusive cell.
pub fn sparsify_edges(edges: &mut Edges, cancellation: &CancellationToken) -> Result<Vec<(u32, u64)>> {
    edges.list.retain(|edge| !edges.settled[edge.region as usize]);
    let (mut region_states, mut cells, mut candidates) = group_edges_by_region(edges, cancellation)?;
    let Edges { settled, list } = edges;
    let regions = 0..settled.len();

    let mut worklist = Vec::new();
    let mut step_count = 0;
    for region in regions.clone().filter(|&region| !settled[region]) {
        if region_states[region].reserved_count == 0
            && region_states[region].next < region_states[region + 1].first
        {
            worklist.try_push(region)?;
        }
        while let Some(region) = worklist.pop() {
            step_count += 1;
            cancellation.check_periodically(step_count)?;
            let RegionState { first, next, .. } = region_states[region];
            let end = region_states[region + 1].first;
            let unclaimed = &mut candidates[next as usize..end as usize];
            if next == first {
                unclaimed
                    .sort_unstable_by_key(|&[edge, _]| (list[edge as usize].cost, list[edge as usize].cell));
            }
            for &[_, cell] in &*unclaimed {
                let cell = &mut cells[cell as usize];
                let CellState { reserved_for: displaced, is_claimed } = *cell;
                *cell = CellState {
                    reserved_for: if is_claimed { NONE } else { region as u32 },
                    is_claimed: true,
                };
                region_states[region].next += 1;
                if let Some(RegionState { reserved_count, .. }) = region_states.get_mut(displaced as usize) {
                    *reserved_count -= 1;
                    if *reserved_count == 0 {
                        worklist.try_push(displaced as usize)?;
                    }
                }
                if !is_claimed {
                    region_states[region].reserved_count = 1;
                    break;
                }
            }
        }
    }

    let mut presolved = Vec::new();
    for region in regions {
        cancellation.check_periodically(region)?;
        let RegionState { first, next, reserved_count } = region_states[region];
        let end = region_states[region + 1].first;
        let unclaimed = &candidates[next as usize..end as usize];
        if next == first && reserved_count > 0 {
            let reserved_edges =
                unclaimed.iter().filter(|&&[_, cell]| cells[cell as usize].reserved_for == region as u32);
            presolved.try_extend(
                reserved_edges.map(|&[edge, _]| (region as u32, list[edge as usize].cell)).min(),
            )?;
            settled[region] = true;
        }
        for &[edge, _] in unclaimed {
            list[edge as usize].region = NONE;
        }
    }
    list.retain(|edge| edge.region != NONE);
    list.shrink_to_fit();
    Ok(presolved)
}

/// Returns the initial region states, the cell states, and the `[edge, cell]` index pairs grouped by region.
/// The region states end with a sentinel.
///
/// If several regions have their only edge on the same cell, all of them will claim it. On noise these are
/// most edges, so they are omitted and their cell starts as claimed.
fn group_edges_by_region(
    edges: &Edges,
    cancellation: &CancellationToken,
) -> Result<(Vec<RegionState>, Vec<CellState>, Vec<[u32; 2]>)> {
    check_limit(MAX_COUNT, edges.list.len(), "edges between regions and cells")?;
    let mut degrees = memory::zeroed::<u8>(edges.settled.len())?;
    for edge in &edges.list {
        degrees[edge.region as usize] = degrees[edge.region as usize].saturating_add(1);
    }
    let mut region_states = memory::zeroed::<RegionState>(edges.settled.len() + 1)?;
    let mut cells = Vec::new();
    let mut indexed_edges = Vec::new();
    let mut edge_indices = 0..;
    for (cell, cell_edges) in (0..).zip(edges.iter_cells()) {
        cancellation.check_periodically(cell as usize)?;
        let is_only_edge = |edge: &Edge| degrees[edge.region as usize] == 1;
        let is_claimed = cell_edges.iter().filter(|edge| is_only_edge(edge)).nth(1).is_some();
        let mut reserved_for = NONE;
        for (edge, edge_index) in
            cell_edges.iter().zip(&mut edge_indices).filter(|(edge, _)| !(is_claimed && is_only_edge(edge)))
        {
            let state = &mut region_states[edge.region as usize];
            state.next += 1;
            indexed_edges.try_push([edge_index, cell])?;
            if edge.cost == Cost::HELD && !is_claimed {
                reserved_for = edge.region;
                state.reserved_count += 1;
            }
        }
        cells.try_push(CellState { reserved_for, is_claimed })?;
    }
    // Counting sort, which writes each region's edges backwards from the end of its range.
    let mut candidates = memory::zeroed(indexed_edges.len())?;
    let mut end = 0;
    for state in &mut region_states {
        state.first = end;
        end += state.next;
        state.next = end;
    }
    for candidate @ [edge, _] in indexed_edges.into_iter().rev() {
        cancellation.check_periodically(edge as usize)?;
        let next = &mut region_states[edges.list[edge as usize].region as usize].next;
        *next -= 1;
        candidates[*next as usize] = candidate;
    }
    Ok((region_states, cells, candidates))
}
