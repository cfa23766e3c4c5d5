//! Lexicographic minimum-cost flow, by the primal-dual method with cost scaling.
//!
//! The flow always has non-negative reduced costs, and each *phase* moves it towards feasibility: Dijkstra's
//! search from all nodes with a deficit updates the potentials, and a depth-first search then pushes a blocking
//! flow along the shortest paths. A phase takes linear time. Costs are first rounded to a few bits and then
//! refined, which keeps the number of phases from growing with the number of pixels in a cell.
//!
//! The objectives are solved one after the other. By complementary slackness, the optimal flows of one are
//! those that differ only on units of reduced cost 0, so the next is solved on those alone. No weights combine
//! the objectives, and so no sum can overflow.

use super::depth_first::augment_depth_first;
use super::network::{Choice, Network, OBJECTIVE_COUNT};
use super::residual::{CostScale, ResidualGraph, SATURATED};
use crate::NONE;
use crate::base::context::CancellationToken;
use crate::base::error::{Error, Result};
use crate::base::memory::{self, FallibleVec};
use crate::matching::RadixHeap;

const UNREACHED: i64 = i64::MAX;
/// The first scale keeps at least this many bits of the largest cost.
const INITIAL_COST_BITS: u32 = 3;
const BITS_PER_SCALE: u32 = 2;

#[derive(Clone, Copy)]
struct NodeState {
    potential: i64,
    /// To the nearest deficit, in reduced costs.
    distance: i64,
    /// The index in `Solver::admissible` of the first arc that starts a shortest path, or `NONE`.
    first_admissible: u32,
    is_settled: bool,
}

impl NodeState {
    fn new(potential: i64) -> Self {
        Self { potential, distance: UNREACHED, first_admissible: NONE, is_settled: false }
    }
}

/// An entry in a node's linked list of the arcs that start its shortest paths.
#[derive(Clone, Copy)]
struct AdmissibleArc {
    head: u32,
    link: u32,
    next: u32,
}

/// Makes the flow of `network` feasible and optimal. Returns the potentials that certify each objective.
pub fn solve(network: &mut Network, cancellation: &CancellationToken) -> Result<[Vec<i64>; OBJECTIVE_COUNT]> {
    let mut potentials = [const { Vec::new() }; OBJECTIVE_COUNT];
    for (objective, potentials) in potentials.iter_mut().enumerate() {
        let max_cost = find_max_cost(network, objective);
        if max_cost == 0 && objective + 1 < OBJECTIVE_COUNT {
            *potentials = memory::zeroed(network.excess.len())?;
            continue;
        }
        let shift = max_cost.bit_width().saturating_sub(INITIAL_COST_BITS) / BITS_PER_SCALE * BITS_PER_SCALE;
        *potentials = Solver::new(network, CostScale { objective, shift })?.solve(cancellation)?;
        restrict_to_optimal_flows(network, objective, potentials);
    }
    Ok(potentials)
}

fn find_max_cost(network: &Network, objective: usize) -> u32 {
    let open_arcs = network.arcs.iter().filter(|arc| arc.min_position < arc.max_position);
    let extreme_units = open_arcs.flat_map(|arc| [arc.min_position, arc.max_position - 1]);
    let unit_costs = extreme_units.map(|unit| network.units[unit as usize][objective]);
    let choice_costs = network.choices.iter().map(|choice| choice.costs[objective]);
    unit_costs.chain(choice_costs).map(i32::unsigned_abs).max().unwrap_or(0)
}

/// Fixes every unit and choice whose reduced cost is not 0.
fn restrict_to_optimal_flows(network: &mut Network, objective: usize, potentials: &[i64]) {
    for arc in &mut network.arcs {
        let tension = potentials[arc.head as usize] - potentials[arc.tail as usize];
        let units = &network.units[arc.min_position as usize..arc.max_position as usize];
        arc.max_position =
            arc.min_position + units.partition_point(|costs| i64::from(costs[objective]) <= tension) as u32;
        arc.min_position += units.partition_point(|costs| i64::from(costs[objective]) < tension) as u32;
    }
    for cell in &mut network.cells {
        let choices = &mut network.choices;
        let net_cost = |choice: Choice| i64::from(choice.costs[objective]) - potentials[choice.node as usize];
        let owner = cell.owner as usize;
        let min_cost = net_cost(choices[owner]);
        let range = cell.choice_range();
        cell.end_choice = cell.first_choice;
        for choice in range {
            if net_cost(choices[choice]) == min_cost {
                if choice == owner {
                    cell.owner = cell.end_choice;
                }
                choices.swap(cell.end_choice as usize, choice);
                cell.end_choice += 1;
            }
        }
    }
}

struct Solver<'a> {
    graph: ResidualGraph<'a>,
    nodes: Vec<NodeState>,
    /// The nodes whose excess is not 0.
    unbalanced: Vec<u32>,
    /// The nodes to which the last search gave a distance.
    reached: Vec<u32>,
    /// The nodes whose distance is final, in ascending order of distance.
    settled: Vec<u32>,
    heap: RadixHeap,
    /// The nodes at the current distance. Breadth-first order keeps the augmenting paths short.
    queue: Vec<(i64, u32)>,
    /// The stack of the depth-first search.
    path: Vec<u32>,
    admissible: Vec<AdmissibleArc>,
}

impl<'a> Solver<'a> {
    fn new(network: &'a mut Network, scale: CostScale) -> Result<Self> {
        let node_count = network.excess.len();
        let initial = NodeState::new(0);
        Ok(Self {
            graph: ResidualGraph::new(network, scale)?,
            nodes: memory::filled(node_count, initial)?,
            unbalanced: Vec::new(),
            reached: memory::with_capacity(node_count)?,
            settled: memory::with_capacity(node_count)?,
            heap: RadixHeap::new(),
            queue: memory::with_capacity(node_count)?,
            path: Vec::new(),
            admissible: Vec::new(),
        })
    }

    /// Changes the flow as little as makes every reduced cost non-negative at the current scale.
    fn restore_optimality(&mut self) -> Result<()> {
        let Self { graph, nodes, .. } = self;
        let scale = graph.scale;
        for index in 0..graph.network.arcs.len() {
            let arc = graph.network.arcs[index];
            if arc.min_position < arc.max_position {
                let tension = nodes[arc.head as usize].potential - nodes[arc.tail as usize].potential;
                let cost_of = |unit: u32| i64::from(scale.apply(&graph.network.units[unit as usize]));
                let mut position = arc.position;
                while position < arc.max_position && cost_of(position) < tension {
                    position += 1;
                }
                while position > arc.min_position && cost_of(position - 1) > tension {
                    position -= 1;
                }
                graph.update_arc(index, position);
            }
        }
        for index in 0..graph.network.cells.len() {
            let cell = graph.network.cells[index];
            if cell.choice_range().len() > 1 {
                let net_cost = |choice: usize| {
                    let choice = &graph.network.choices[choice];
                    i64::from(scale.apply(&choice.costs)) - nodes[choice.node as usize].potential
                };
                let mut best = (net_cost(cell.owner as usize), cell.owner as usize);
                for choice in cell.choice_range() {
                    let cost = net_cost(choice);
                    if cost < best.0 {
                        best = (cost, choice);
                    }
                }
                graph.update_cell(index, best.1 as u32);
            }
        }
        let excess = &graph.network.excess;
        self.unbalanced.try_extend((0..excess.len() as u32).filter(|&node| excess[node as usize] != 0))
    }

    /// Solves one objective, and returns the potentials.
    fn solve(mut self, cancellation: &CancellationToken) -> Result<Vec<i64>> {
        loop {
            cancellation.check()?;
            self.restore_optimality()?;
            while !self.unbalanced.is_empty() {
                cancellation.check()?;
                self.update_potentials(cancellation)?;
                self.push_blocking_flow(cancellation)?;
            }
            if self.graph.scale.shift == 0 {
                return memory::collect(self.nodes.iter().map(|node| node.potential));
            }
            self.graph.scale.shift -= BITS_PER_SCALE;
            self.nodes.iter_mut().for_each(|node| node.potential <<= BITS_PER_SCALE);
        }
    }

    /// Runs Dijkstra's search backwards from every deficit. Afterwards each shortest path has reduced cost 0.
    fn update_potentials(&mut self, cancellation: &CancellationToken) -> Result<()> {
        let Self { graph, nodes, reached, settled, heap, queue, admissible, .. } = self;
        let nodes = &mut nodes[..];
        let excess = &graph.network.excess;
        heap.clear();
        queue.clear();
        admissible.clear();
        for &node in self.unbalanced.iter().filter(|&&node| excess[node as usize] < 0) {
            nodes[node as usize].distance = 0;
            reached.push(node);
            queue.try_push((0, node))?;
        }
        let target_count = self.unbalanced.len() - reached.len();
        let mut found_count = 0;
        let mut next = 0;
        while found_count < target_count {
            if next == queue.len() {
                next = 0;
                if heap.pop_min(queue)?.is_none() {
                    break;
                }
            }
            let (distance, head) = queue[next];
            next += 1;
            let state = &mut nodes[head as usize];
            if std::mem::replace(&mut state.is_settled, true) {
                continue;
            }
            cancellation.check_periodically(settled.len())?;
            settled.push(head);
            found_count += usize::from(excess[head as usize] > 0);
            let offset = distance - state.potential;
            let links = graph.link_range(head);
            for (link, arc) in links.clone().zip(&graph.links[links.start as usize..links.end as usize]) {
                let state = &mut nodes[arc.tail as usize];
                let candidate = offset + i64::from(arc.cost) + state.potential;
                #[expect(
                    clippy::needless_bitwise_bool,
                    reason = "one unpredictable branch in place of three"
                )]
                if (candidate > state.distance) | (arc.cost == SATURATED) | state.is_settled {
                    continue;
                }
                if candidate < state.distance {
                    if std::mem::replace(&mut state.distance, candidate) == UNREACHED {
                        reached.push(arc.tail);
                    }
                    state.first_admissible = NONE;
                    if candidate == distance {
                        queue.try_push((candidate, arc.tail))?;
                    } else {
                        heap.push(candidate, arc.tail)?;
                    }
                }
                let next = std::mem::replace(&mut state.first_admissible, admissible.len() as u32);
                admissible.try_push(AdmissibleArc { head, link, next })?;
            }
        }
        let Some(&last) = settled.last().filter(|_| found_count > 0) else {
            return Err(Error::InfeasibleQuotas);
        };
        let radius = nodes[last as usize].distance;
        for &node in &*settled {
            let state = &mut nodes[node as usize];
            state.potential += radius - state.distance;
        }
        Ok(())
    }

    fn push_blocking_flow(&mut self, cancellation: &CancellationToken) -> Result<()> {
        let mut step_count = 0;
        for index in 0..self.settled.len() {
            let start = self.settled[index];
            while self.graph.network.excess[start as usize] > 0 && self.augment(start)? {
                step_count += 1;
                cancellation.check_periodically(step_count)?;
            }
        }
        self.settled.clear();
        for node in self.reached.drain(..) {
            let state = &mut self.nodes[node as usize];
            *state = NodeState::new(state.potential);
        }
        let potential_of = |node: u32| self.nodes[node as usize].potential;
        augment_depth_first(&mut self.graph, &self.unbalanced, potential_of, cancellation)?;
        let excess = &self.graph.network.excess;
        self.unbalanced.retain(|&node| excess[node as usize] != 0);
        Ok(())
    }

    /// Moves one unit from `start` to a deficit, and returns whether there was a path. Admissible arcs lead to
    /// nodes that were settled earlier, so they form no cycle.
    fn augment(&mut self, start: u32) -> Result<bool> {
        let Self { graph, nodes, path, admissible, .. } = self;
        let mut node = start;
        path.clear();
        while graph.network.excess[node as usize] >= 0 {
            let state = nodes[node as usize];
            let Some(arc) = admissible.get(state.first_admissible as usize) else {
                let Some(previous) = path.pop() else { return Ok(false) };
                node = previous;
                let first = &mut nodes[node as usize].first_admissible;
                *first = admissible[*first as usize].next;
                continue;
            };
            // An earlier path may have changed the arc's cost, or given its cell to another node.
            let link = graph.links[arc.link as usize];
            let reduced_cost = i64::from(link.cost) + state.potential - nodes[arc.head as usize].potential;
            if link.tail == node && link.cost != SATURATED && reduced_cost == 0 {
                path.try_push(node)?;
                node = arc.head;
            } else {
                nodes[node as usize].first_admissible = arc.next;
            }
        }
        for &node in &*path {
            let arc = admissible[nodes[node as usize].first_admissible as usize];
            graph.push_unit(arc.link, arc.head);
        }
        Ok(true)
    }
}
