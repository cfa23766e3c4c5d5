//! A naive implementation of the area-preserving objective: one arc per unit of flow, and Bellman-Ford.

use std::collections::{BTreeMap, BTreeSet};

use matchdown_core::base::pixel::Pixel;

use super::naive::Problem;

/// Each weight exceeds any sum of the next. A target that meets all bounds has the most required units.
const REQUIRED_WEIGHT: i64 = 1 << 48;
const REGION_WEIGHT: i64 = 1 << 32;
const PIXEL_WEIGHT: i64 = 1 << 10;
const SOURCE: usize = 0;
const SINK: usize = 1;

/// The arcs of capacity 1, as tail, head and weight.
struct UnitNetwork {
    arcs: Vec<(usize, usize, i64)>,
    node_count: usize,
}

impl UnitNetwork {
    /// Adds a node below `parent` that receives the floor or the ceiling of `quota`.
    fn add_bounded_node(&mut self, parent: usize, quota: f64, first_unit_weight: i64) -> usize {
        let node = self.node_count;
        self.node_count += 1;
        let floor = (quota + 1e-6).floor() as i64;
        for unit in 0..(quota - 1e-6).ceil() as i64 {
            let weight =
                if unit < floor { REQUIRED_WEIGHT } else { first_unit_weight * i64::from(unit == 0) };
            self.arcs.push((parent, node, weight));
        }
        node
    }

    fn maximize_weight(mut self) -> i64 {
        let mut total = 0;
        loop {
            let mut gains = vec![None; self.node_count];
            gains[SOURCE] = Some((0, 0));
            let mut has_improved = true;
            while std::mem::take(&mut has_improved) {
                for (index, &(tail, head, weight)) in self.arcs.iter().enumerate() {
                    if let Some((gain, _)) = gains[tail]
                        && gains[head].is_none_or(|(known, _)| gain + weight > known)
                    {
                        gains[head] = Some((gain + weight, index));
                        has_improved = true;
                    }
                }
            }
            let Some((gain @ 1.., _)) = gains[SINK] else { return total };
            total += gain;
            let mut node = SINK;
            while node != SOURCE {
                let arc = &mut self.arcs[gains[node].unwrap().1];
                node = arc.0;
                *arc = (arc.1, arc.0, -arc.2);
            }
        }
    }
}

/// Returns the weight of the best area-preserving target that gives each cell a label for which `is_allowed`.
pub fn find_max_weight<T: Pixel>(problem: &Problem<T>, is_allowed: impl Fn(T, usize) -> bool) -> i64 {
    let Problem { rules, votes, regions, supports, .. } = problem;
    let majority = problem.pool_majority();
    let is_voter = |label: &T| !rules.ignore.contains(&(*label).into());
    let count_voters =
        |cell: usize| votes[cell].iter().filter(|vote| is_voter(vote.0)).map(|vote| vote.1).sum::<usize>();
    let compute_quota = |pixels: &BTreeMap<usize, usize>| {
        pixels.iter().map(|(&cell, &count)| count as f64 / count_voters(cell) as f64).sum::<f64>()
    };
    let labels: BTreeSet<T> = votes.iter().flat_map(BTreeMap::keys).copied().collect();
    let ranks: BTreeSet<u32> = labels.iter().map(|&label| rules.rank(label.into())).collect();
    let cell_node = |cell: usize| 2 + cell;
    let cell_arcs = (0..votes.len()).map(|cell| (cell_node(cell), SINK, REQUIRED_WEIGHT));
    let mut network = UnitNetwork { arcs: cell_arcs.collect(), node_count: cell_node(votes.len()) };
    for label in labels.into_iter().filter(is_voter) {
        let label_pixels =
            votes.iter().enumerate().filter_map(|(cell, votes)| Some((cell, *votes.get(&label)?)));
        let mut remainder: BTreeMap<usize, usize> = label_pixels.collect();
        let label_node = network.add_bounded_node(SOURCE, compute_quota(&remainder), 0);
        let region_weight =
            REGION_WEIGHT * i64::try_from(ranks.range(rules.rank(label.into())..).count()).unwrap();
        let mut groups = Vec::new();
        for (_, pixels) in regions.iter().zip(supports).filter(|(region, _)| region.label == label.into()) {
            for (cell, count) in pixels {
                *remainder.get_mut(cell).unwrap() -= count;
            }
            groups.push((pixels, region_weight));
        }
        remainder.retain(|_, count| *count > 0);
        for (pixels, weight) in groups.into_iter().chain([(&remainder, 0)]) {
            let group_node = network.add_bounded_node(label_node, compute_quota(pixels), weight);
            for &cell in pixels.keys().filter(|&&cell| is_allowed(label, cell)) {
                let weight = PIXEL_WEIGHT * i64::try_from(votes[cell][&label]).unwrap()
                    - i64::from(label != majority[cell]);
                network.arcs.push((group_node, cell_node(cell), weight));
            }
        }
    }
    network.maximize_weight()
}
