//! Converts a table of mixed cells to a network, and its optimal flow to a patch for the majority target.

use super::AreaInput;
use super::flow;
use super::groups::{Group, ONE_CELL, Quota, add_quota_constraints, find_groups};
use super::network::{Choice, Network};
use super::pairs::PairCells;
use super::table::Entry;
use crate::base::context::CancellationToken;
use crate::base::error::{Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;

/// Costs are 32-bit, and hold a number of pixels with two more bits.
const MAX_CELL_AREA: usize = 1 << 28;

/// How the network represents a cell of the table.
#[derive(Clone, Copy)]
enum CellKind {
    /// All its pieces are in one group.
    Uniform,
    Pair,
    Shared,
}

/// Returns the logical index and the label of each cell that differs from majority. The table must be sorted.
pub fn solve(input: &AreaInput, cancellation: &CancellationToken) -> Result<Vec<(u64, Label)>> {
    check_limit(MAX_CELL_AREA, input.grid.max_cell_area(), "pixels in a cell for preserve=\"area\"")?;
    let AreaInput { table, pieces, .. } = input;
    let (groups, group_of_piece) = find_groups(input)?;
    let excess = memory::collect(groups.iter().map(|group| (group.quota / ONE_CELL) as i64))?;
    let mut builder = NetworkBuilder {
        network: Network { excess, ..Network::default() },
        pairs: PairCells::default(),
        groups,
        group_of_piece,
        group_counts: Vec::new(),
        reciprocal: (1, u64::MAX),
    };
    let mut kinds = memory::with_capacity(table.cells.len())?;
    for (step, &cell) in table.cells.iter().enumerate() {
        cancellation.check_periodically(step)?;
        kinds.push(builder.add_cell(table.entries_of(cell))?);
    }
    let NetworkBuilder { mut network, pairs, groups, .. } = builder;
    pairs.add_arcs(&mut network)?;
    add_quota_constraints(&mut network, &groups, input)?;
    flow::solve(&mut network, cancellation)?;

    let mut pair_owners = pairs.iter_owners(&network)?;
    let mut shared_owners = network.cells.iter().map(|cell| network.choices[cell.owner as usize].node);
    let mut patch = Vec::new();
    for (&cell, kind) in table.cells.iter().zip(kinds) {
        let owner = match kind {
            CellKind::Uniform => None,
            CellKind::Pair => pair_owners.next(),
            CellKind::Shared => shared_owners.next(),
        };
        if let Some(label) = owner.map(|owner| groups[owner as usize].label)
            && label != pieces[table.entries_of(cell)[0].piece as usize].label
        {
            patch.try_push((cell.index, label))?;
        }
    }
    Ok(patch)
}

struct NetworkBuilder {
    network: Network,
    pairs: PairCells,
    groups: Vec<Group>,
    group_of_piece: Vec<u32>,
    /// The groups of the current cell with their pixel counts.
    group_counts: Vec<(u32, u32)>,
    /// The last number of voting pixels, and the fraction of a cell that one of them is.
    reciprocal: (u32, u64),
}

impl NetworkBuilder {
    #[inline]
    fn add_cell(&mut self, entries: &[Entry]) -> Result<CellKind> {
        let to_group_count = |entry: &Entry| (self.group_of_piece[entry.piece as usize], entry.pixels);
        let majority = self.groups[to_group_count(&entries[0]).0 as usize].label;
        if let [a, b] = entries {
            let (a, b) = (to_group_count(a), to_group_count(b));
            if a.0 != b.0 {
                return self.add_pair(if a.0 < b.0 { [a, b] } else { [b, a] }, majority);
            }
        }
        let mut counts = std::mem::take(&mut self.group_counts);
        counts.clear();
        counts.try_extend(entries.iter().map(to_group_count))?;
        counts.sort_unstable_by_key(|&(group, _)| group);
        counts.dedup_by(|next, kept| {
            let is_repeat = next.0 == kept.0;
            kept.1 += u32::from(is_repeat) * next.1;
            is_repeat
        });
        let kind = match counts[..] {
            [(group, _)] => {
                self.groups[group as usize].quota += ONE_CELL;
                self.network.excess[group as usize] += 1;
                CellKind::Uniform
            }
            [a, b] => self.add_pair([a, b], majority)?,
            _ => self.add_shared_cell(&counts, majority)?,
        };
        self.group_counts = counts;
        Ok(kind)
    }

    #[inline]
    fn add_pair(&mut self, counts: [(u32, u32); 2], majority: Label) -> Result<CellKind> {
        self.add_quotas(&counts);
        let labels = counts.map(|(group, _)| self.groups[group as usize].label);
        // A pixel agrees with its label, whichever group of that label owns the cell.
        let [tail, head] = [0, 1].map(|side| {
            let pixel_loss = if labels[0] == labels[1] { 0 } else { counts[1 - side].1 as i32 };
            Choice { node: counts[side].0, costs: [0, pixel_loss, i32::from(labels[side] != majority)] }
        });
        self.pairs.add_cell(tail, head)?;
        Ok(CellKind::Pair)
    }

    /// `counts` is sorted by group, and so by label.
    fn add_shared_cell(&mut self, counts: &[(u32, u32)], majority: Label) -> Result<CellKind> {
        self.add_quotas(counts);
        let label_of = |&(group, _): &(u32, u32)| self.groups[group as usize].label;
        let by_label = counts.chunk_by(|a, b| label_of(a) == label_of(b));
        let count_pixels =
            |members: &[(u32, u32)]| members.iter().map(|&(_, pixels)| pixels as i32).sum::<i32>();
        let max_pixels = by_label.clone().map(count_pixels).max().unwrap_or(0);
        self.network.add_cell(by_label.flat_map(|members| {
            let costs = [0, max_pixels - count_pixels(members), i32::from(label_of(&members[0]) != majority)];
            members.iter().map(move |&(node, _)| Choice { node, costs })
        }))?;
        Ok(CellKind::Shared)
    }

    #[inline]
    fn add_quotas(&mut self, counts: &[(u32, u32)]) {
        let voter_count = counts.iter().map(|&(_, pixels)| pixels).sum();
        if self.reciprocal.0 != voter_count {
            self.reciprocal = (voter_count, u64::MAX / u64::from(voter_count));
        }
        for &(group, pixels) in counts {
            self.groups[group as usize].quota += Quota::from(u64::from(pixels) * self.reciprocal.1);
        }
    }
}
