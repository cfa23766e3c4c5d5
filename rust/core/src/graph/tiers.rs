//! The priority order of regions when not all can be kept.

use std::cmp::Reverse;

use crate::base::error::Result;
use crate::base::memory;
use crate::regions::Region;
use crate::rules::Rules;

/// Returns the tier of each `selected` region, where lower tiers are kept first. With `large_first`, every
/// rank has three tiers: large regions, each label's largest piece, and the rest. The selected pieces of one
/// label must be in order of their first pixel.
pub fn compute_tiers(
    regions: &[Region],
    selected: &[u32],
    max_cell_area: usize,
    rules: &Rules,
) -> Result<Vec<u32>> {
    let region = |&index: &u32| &regions[index as usize];
    if !rules.large_first {
        return memory::collect(selected.iter().map(|index| rules.rank(region(index).label)));
    }
    let mut tiers = memory::collect(selected.iter().map(|index| 3 * rules.rank(region(index).label)))?;
    let mut small_pieces = memory::with_capacity(selected.len())?;
    let mut is_small = memory::zeroed::<bool>(regions.len())?;
    for (position, index) in
        (0_u32..).zip(selected).filter(|(_, index)| region(index).area < max_cell_area as u64)
    {
        small_pieces.push((region(index).label, position, region(index).area as u32));
        tiers[position as usize] += 2;
        is_small[*index as usize] = true;
    }
    // On noise, sorting is several times faster than a hash table, whose lookups miss the cache.
    small_pieces.sort_unstable_by_key(|&(label, ..)| label);
    small_pieces.dedup_by(|next, largest| {
        if next.0 == largest.0 && (next.2, Reverse(next.1)) > (largest.2, Reverse(largest.1)) {
            *largest = *next;
        }
        next.0 == largest.0
    });
    let size_key = |region: &Region| (region.area, Reverse(region.first_pixel));
    let mut has_larger_piece = memory::zeroed::<bool>(small_pieces.len())?;
    for (other, _) in regions.iter().zip(is_small).filter(|&(_, is_small)| !is_small) {
        if let Ok(match_index) = small_pieces.binary_search_by_key(&other.label, |&(label, ..)| label) {
            has_larger_piece[match_index] |=
                size_key(other) > size_key(region(&selected[small_pieces[match_index].1 as usize]));
        }
    }
    for ((_, position, _), has_larger_piece) in small_pieces.into_iter().zip(has_larger_piece) {
        tiers[position as usize] -= u32::from(!has_larger_piece);
    }
    Ok(tiers)
}
