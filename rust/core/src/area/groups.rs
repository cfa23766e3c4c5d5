//! The groups of a map, their quotas, and the part of the network that enforces those.
//!
//! The nodes are the groups, then the root, then the labels that have several groups. The floor of a quota is
//! a demand of its node, and the unit between the floor and the ceiling is an arc to the parent node.

use std::ops::Range;

use super::AreaInput;
use super::network::Network;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;

/// A number of cells in fixed point, with 64 fractional bits. Unlike floats, these add up in any order.
pub type Quota = u128;

pub const ONE_CELL: Quota = 1 << 64;
/// A quota within this distance of an integer is that integer.
const TOLERANCE: Quota = ONE_CELL / 1_000_000;

pub struct Group {
    pub label: Label,
    is_region: bool,
    pub quota: Quota,
}

/// Returns the groups in canonical order, with the quotas of their uniform cells, and each piece's group.
pub fn find_groups(input: &AreaInput) -> Result<(Vec<Group>, Vec<u32>)> {
    let AreaInput { table, pieces, is_region, rules, .. } = input;
    // The pieces of a label that are not regions have one key, and so form one group.
    let keys = pieces.iter().zip(*is_region).zip(0_u32..).map(|((piece, &is_region), index)| {
        (rules.encoding.sort_key(piece.label), is_region.then_some((piece.first_pixel, index)), index)
    });
    let mut keys = memory::collect(keys)?;
    keys.sort_unstable();
    let mut groups = Vec::new();
    let mut group_of_piece = memory::zeroed(pieces.len())?;
    for members in keys.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (_, region_key, first_piece) = members[0];
        let mut quota = 0;
        for &(.., piece) in members {
            group_of_piece[piece as usize] = groups.len() as u32;
            quota += Quota::from(table.uniform_counts[piece as usize]) * ONE_CELL;
        }
        groups.try_push(Group {
            label: pieces[first_piece as usize].label,
            is_region: region_key.is_some(),
            quota,
        })?;
    }
    Ok((groups, group_of_piece))
}

/// Adds the labels and the root to `network`, whose nodes so far are the `groups`.
pub fn add_quota_constraints(network: &mut Network, groups: &[Group], input: &AreaInput) -> Result<()> {
    // A region is worth more for each distinct priority of the map that is below its own.
    let mut ranks = memory::collect(groups.iter().map(|group| input.rules.rank(group.label)))?;
    ranks.sort_unstable();
    ranks.dedup();
    let value_of =
        |label| (ranks.len() - ranks.partition_point(|&rank| rank < input.rules.rank(label))) as i32;

    let cell_count: i64 = network.excess.iter().sum();
    let root = network.add_node(-cell_count)?;
    let mut nodes = 0..groups.len() as u32;
    for members in groups.chunk_by(|a, b| a.label == b.label) {
        let parent = if members.len() == 1 { root } else { network.add_node(0)? };
        for (group, node) in members.iter().zip(nodes.by_ref()) {
            let bounds = round_quota(group.quota);
            let value = if group.is_region && bounds.start == 0 { value_of(group.label) } else { 0 };
            add_bounded_arc(network, node, parent, bounds, value)?;
        }
        if parent != root {
            add_bounded_arc(
                network,
                parent,
                root,
                round_quota(members.iter().map(|group| group.quota).sum()),
                0,
            )?;
        }
    }
    Ok(())
}

/// Returns the floor and the ceiling of `quota`.
fn round_quota(quota: Quota) -> Range<i64> {
    ((quota + TOLERANCE) / ONE_CELL) as i64..quota.saturating_sub(TOLERANCE).div_ceil(ONE_CELL) as i64
}

/// Makes between `bounds.start` and `bounds.end` units flow from `node` to `parent`. The last gains `value`.
fn add_bounded_arc(
    network: &mut Network,
    node: u32,
    parent: u32,
    bounds: Range<i64>,
    value: i32,
) -> Result<()> {
    network.excess[node as usize] -= bounds.start;
    network.excess[parent as usize] += bounds.start;
    if bounds.is_empty() {
        return Ok(());
    }
    network.add_unit_arc(node, parent, [-value, 0, 0], network.excess[node as usize] > 0)
}
