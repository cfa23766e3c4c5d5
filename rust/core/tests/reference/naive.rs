//! A naive implementation of the problem definition, pixel by pixel and without fast paths.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use matchdown_core::base::pixel::Pixel;
use matchdown_core::geometry::Axis;
use matchdown_core::regions::Region;
use matchdown_core::rules::Rules;

use super::case::{Case, iter_positions, ravel_index};

const TIER_COUNT: usize = 9;

#[derive(Debug, PartialEq, Eq)]
pub struct Score {
    pub kept: [usize; TIER_COUNT],
    pub pixels_lost: usize,
    pub changed: usize,
}

pub struct Problem<'a, T> {
    pub rules: &'a Rules,
    /// The pixel count of each label in each cell.
    pub votes: Vec<BTreeMap<T, usize>>,
    /// The label at each cell's corner.
    corners: Vec<T>,
    pub speck_count: usize,
    /// Sorted by label and then first pixel.
    pub regions: Vec<Region>,
    /// The pixel count of each region in each of its cells.
    pub supports: Vec<BTreeMap<usize, usize>>,
}

fn find_cell(axis: Axis, pixel: usize) -> usize {
    axis.factor.map_or((2 * pixel + 1) * axis.cell_count / (2 * axis.pixel_count), |factor| {
        (pixel + axis.shift) / factor
    })
}

/// Returns the pixel indices of each piece, starting with its smallest index.
fn label_pieces<T: Pixel>(Case { shape, pixels, rules, .. }: &Case<T>) -> Vec<Vec<usize>> {
    let coordinates: Vec<_> = iter_positions(*shape).collect();
    let mut seen = vec![false; pixels.len()];
    let is_near = |step: &[usize; 3]| step.iter().filter(|&&step| step != 1).count() <= rules.connectivity;
    let steps: Vec<_> = iter_positions([3; 3]).filter(is_near).collect();
    let mut pieces: Vec<Vec<usize>> = Vec::new();
    for first in 0..pixels.len() {
        if std::mem::replace(&mut seen[first], true) {
            continue;
        }
        let mut piece = vec![first];
        let mut next = 0;
        while let Some(&pixel) = piece.get(next) {
            for step in &steps {
                let position = [0, 1, 2].map(|axis| (coordinates[pixel][axis] + step[axis]).wrapping_sub(1));
                if (0..3).all(|axis| position[axis] < shape[axis])
                    && let other = ravel_index(*shape, position)
                    && pixels[other] == pixels[first]
                    && !std::mem::replace(&mut seen[other], true)
                {
                    piece.push(other);
                }
            }
            next += 1;
        }
        match pieces
            .iter_mut()
            .take_while(|_| rules.whole_labels)
            .find(|same_label_piece| pixels[same_label_piece[0]] == pixels[first])
        {
            Some(same_label_piece) => same_label_piece.extend(piece),
            None => pieces.push(piece),
        }
    }
    pieces
}

impl<'a, T: Pixel> Problem<'a, T> {
    pub fn new(case @ Case { shape, axes, pixels, rules }: &'a Case<T>) -> Self {
        let cells = axes.map(|axis| axis.cell_count);
        let cell_of: Vec<_> = iter_positions(*shape)
            .map(|position| ravel_index(cells, [0, 1, 2].map(|axis| find_cell(axes[axis], position[axis]))))
            .collect();
        let mut votes = vec![BTreeMap::new(); cells.iter().product()];
        for (&cell, &label) in cell_of.iter().zip(pixels) {
            *votes[cell].entry(label).or_default() += 1;
        }
        let corner = |axis: Axis, cell: usize| {
            let mut cell_pixels = (0..axis.pixel_count).filter(|&pixel| find_cell(axis, pixel) == cell);
            if cell.is_multiple_of(2) { cell_pixels.next() } else { cell_pixels.next_back() }.unwrap()
        };
        let corner_coordinates =
            axes.map(|axis| (0..axis.cell_count).map(|cell| corner(axis, cell)).collect::<Vec<_>>());
        let corners = iter_positions(cells)
            .map(|position| {
                pixels[ravel_index(*shape, [0, 1, 2].map(|axis| corner_coordinates[axis][position[axis]]))]
            })
            .collect();
        let mut pieces = label_pieces(case);
        pieces.retain(|piece| !rules.background.contains(&pixels[piece[0]].into()));
        let max_cell_area = votes.iter().map(|votes| votes.values().sum::<usize>()).max().unwrap();
        let mut largest = BTreeMap::new();
        for piece in &pieces {
            let area = largest.entry(pixels[piece[0]]).or_insert(0);
            *area = piece.len().max(*area);
        }
        let piece_count = pieces.len();
        pieces.retain(|piece| match rules.min_area {
            Some(min_area) => piece.len() as u64 >= min_area,
            None => 16 * piece.len() > max_cell_area.min(largest[&pixels[piece[0]]]).min(144),
        });
        let speck_count = piece_count - pieces.len();
        pieces.sort_by_key(|piece| pixels[piece[0]].into() ^ rules.encoding.sign);
        let region = |piece: &Vec<usize>| Region {
            label: pixels[piece[0]].into(),
            area: piece.len() as u64,
            first_pixel: piece[0] as u64,
        };
        let count_by_cell = |piece: &Vec<usize>| {
            let mut counts = BTreeMap::new();
            for &pixel in piece {
                *counts.entry(cell_of[pixel]).or_default() += 1;
            }
            counts
        };
        let supports = pieces.iter().map(count_by_cell).collect();
        Self { rules, votes, corners, speck_count, regions: pieces.iter().map(region).collect(), supports }
    }

    pub fn pool_majority(&self) -> Vec<T> {
        let Rules { background, ignore, even_ties, encoding, .. } = self.rules;
        let winner = |(votes, &corner): (&BTreeMap<T, usize>, &T)| {
            let rank = |&(&label, &count): &(&T, &usize)| {
                let bits = label.into();
                let favored = *even_ties && label == corner;
                (
                    ignore.contains(&bits),
                    Reverse(count),
                    !favored,
                    background.contains(&bits),
                    bits ^ encoding.sign,
                )
            };
            *votes.iter().min_by_key(rank).unwrap().0
        };
        self.votes.iter().zip(&self.corners).map(winner).collect()
    }

    pub fn score(&self, target: &[T]) -> Score {
        let majority = self.pool_majority();
        let mut kept = [0; TIER_COUNT];
        for region in self.solve_matching(|label, cell| target[cell] == label).into_values() {
            kept[self.tier(region)] += 1;
        }
        let changed = || (0..target.len()).filter(|&cell| target[cell] != majority[cell]);
        let lost = |cell: usize| self.votes[cell][&majority[cell]] - self.votes[cell][&target[cell]];
        Score { kept, pixels_lost: changed().map(lost).sum(), changed: changed().count() }
    }

    pub fn best_score(&self) -> Score {
        let mut target = self.pool_majority();
        for (cell, region) in self.solve_matching(|_, _| true) {
            target[cell] = T::from_label(self.regions[region].label);
        }
        self.score(&target)
    }

    fn tier(&self, region: usize) -> usize {
        let Region { label, area, .. } = self.regions[region];
        let rank = self
            .rules
            .ranks
            .iter()
            .find(|entry| entry.0 == label)
            .map_or(self.rules.default_rank, |entry| entry.1);
        let pieces = (0..self.regions.len()).filter(|&other| self.regions[other].label == label);
        let is_largest = pieces.min_by_key(|&other| Reverse(self.regions[other].area)) == Some(region);
        let is_large = self.votes.iter().all(|votes| votes.values().sum::<usize>() as u64 <= area);
        3 * rank as usize + if !self.rules.large_first || is_large { 0 } else { 2 - usize::from(is_largest) }
    }

    /// Returns the region of each matched cell in a maximum-weight matching, using Bellman-Ford from all free
    /// regions.
    fn solve_matching(&self, is_allowed: impl Fn(T, usize) -> bool) -> BTreeMap<usize, usize> {
        let majority = self.pool_majority();
        let mut edges = Vec::new();
        for (region, cells) in self.supports.iter().enumerate() {
            let label = T::from_label(self.regions[region].label);
            let tier_weight = 1_i128 << (40 + 8 * (TIER_COUNT - self.tier(region)));
            for &cell in cells.keys().filter(|&&cell| is_allowed(label, cell)) {
                let votes = &self.votes[cell];
                let changes = label != majority[cell];
                let valid_votes =
                    votes.iter().filter(|&(&label, _)| !self.rules.ignore.contains(&label.into()));
                if !changes
                    || votes[&label] as f64
                        >= self.rules.kappa * valid_votes.map(|vote| vote.1).sum::<usize>() as f64
                {
                    let cost = (votes[&majority[cell]] - votes[&label]) << 10 | usize::from(changes);
                    edges.push((region, cell, tier_weight - cost as i128));
                }
            }
        }
        let mut holders = vec![None::<(usize, i128)>; self.votes.len()];
        loop {
            // For each region, the gain of unmatching it and the edge that takes over its cell.
            let mut release_gains = vec![(0, None); self.regions.len()];
            for &(region, _) in holders.iter().flatten() {
                release_gains[region].0 = i128::MIN / 2;
            }
            let mut best = (0, None);
            let mut improved = true;
            while std::mem::take(&mut improved) {
                for &edge @ (region, cell, weight) in &edges {
                    let (gain, entry) = match holders[cell] {
                        Some((holder, held_weight)) => {
                            (release_gains[region].0 + weight - held_weight, &mut release_gains[holder])
                        }
                        None => (release_gains[region].0 + weight, &mut best),
                    };
                    if gain > entry.0 && gain > i128::MIN / 4 {
                        *entry = (gain, Some(edge));
                        improved = true;
                    }
                }
            }
            if best.1.is_none() {
                return (0..).zip(holders).filter_map(|(cell, holder)| Some((cell, holder?.0))).collect();
            }
            while let Some((region, cell, weight)) = best.1 {
                holders[cell] = Some((region, weight));
                best = release_gains[region];
            }
        }
    }
}
