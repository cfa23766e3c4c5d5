//! Decodes instances as the connected components of cells under predicted affinities.

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory;
use crate::base::union_find::UnionFind;

/// Labels the foreground components from 1, in order of their first cell.
///
/// `links` has one map for each of `neighbor_offsets`, which is true where a cell is connected to the cell at
/// that flat offset. Links must connect only foreground cells.
pub fn label_components(
    foreground: &[bool],
    links: &[bool],
    neighbor_offsets: &[usize],
    cancellation: &CancellationToken,
) -> Result<Vec<u32>> {
    let mut union_find = UnionFind::new(foreground.len())?;
    for (links, &offset) in links.chunks_exact(foreground.len().max(1)).zip(neighbor_offsets) {
        for (cell, _) in links.iter().enumerate().filter(|&(_, &linked)| linked) {
            union_find.union(cell as u32, (cell + offset) as u32);
        }
        cancellation.check()?;
    }
    let (mut ids, set_count) = union_find.into_set_indices();
    let mut id_of_set = memory::zeroed::<u32>(set_count)?;
    let mut component_count = 0;
    for (set, &is_foreground) in ids.iter_mut().zip(foreground) {
        let id = &mut id_of_set[*set as usize];
        if is_foreground && *id == 0 {
            component_count += 1;
            *id = component_count;
        }
        *set = *id;
    }
    Ok(ids)
}
