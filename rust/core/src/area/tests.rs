//! The flow solver on random networks, checked by its dual certificate and by brute force.

use super::flow;
use super::network::{Choice, Costs, Network, OBJECTIVE_COUNT};
use crate::base::context::CancellationToken;
use crate::base::error::Error;

/// Returns a network in which some random flow is feasible, with another random flow.
fn generate_network(rng: &mut fastrand::Rng, node_count: u32, element_count: usize) -> Network {
    let mut network = Network { excess: vec![0; node_count as usize], ..Network::default() };
    let max_cost = [1, 3, 200, 1 << 27][rng.usize(..4)];
    let draw_costs = |rng: &mut fastrand::Rng| {
        [-i32::from(rng.u8(..8) == 0), rng.i32(-max_cost..=max_cost), rng.i32(-1..=1)]
    };
    for _ in 0..element_count {
        let mut nodes: Vec<u32> = (0..node_count).collect();
        rng.shuffle(&mut nodes);
        if rng.bool() {
            let mut units: Vec<Costs> = (0..rng.usize(1..4)).map(|_| draw_costs(rng)).collect();
            units.sort_unstable();
            let start = network.units.len() as u32;
            network.units.extend(&units);
            network
                .add_arc(
                    nodes[0],
                    nodes[1],
                    start..start + units.len() as u32,
                    rng.u32(..=units.len() as u32),
                )
                .unwrap();
        } else {
            let choices: Vec<_> =
                nodes[..3].iter().map(|&node| Choice { node, costs: draw_costs(rng) }).collect();
            network.add_cell(choices.into_iter()).unwrap();
        }
    }
    network.excess.fill(0);
    for index in 0..network.arcs.len() {
        let arc = network.arcs[index];
        network.set_position(index, rng.u32(arc.min_position..=arc.max_position));
    }
    for index in 0..network.cells.len() {
        let cell = network.cells[index];
        network.set_owner(index, rng.u32(cell.first_choice..cell.end_choice));
    }
    network
}

/// Returns `initial` with the flow of `solved`, whose choices have been reordered.
fn copy_flow(initial: &Network, solved: &Network) -> Network {
    let mut network = initial.clone();
    for (index, arc) in solved.arcs.iter().enumerate() {
        network.set_position(index, arc.position);
    }
    for (index, cell) in solved.cells.iter().enumerate() {
        let node = solved.choices[cell.owner as usize].node;
        let owner = initial.cells[index].choice_range().find(|&choice| initial.choices[choice].node == node);
        network.set_owner(index, owner.unwrap() as u32);
    }
    network
}

fn sum_costs(network: &Network) -> [i64; OBJECTIVE_COUNT] {
    let units =
        network.arcs.iter().flat_map(|arc| &network.units[arc.min_position as usize..arc.position as usize]);
    let owners = network.cells.iter().map(|cell| &network.choices[cell.owner as usize].costs);
    units.chain(owners).fold([0; OBJECTIVE_COUNT], |sum, costs| {
        std::array::from_fn(|index| sum[index] + i64::from(costs[index]))
    })
}

/// Tries every position and owner from the `element`th on.
fn find_min_costs(network: &mut Network, element: usize) -> Option<[i64; OBJECTIVE_COUNT]> {
    if let Some(&arc) = network.arcs.get(element) {
        let outcomes = (arc.min_position..=arc.max_position).filter_map(|position| {
            network.set_position(element, position);
            find_min_costs(network, element + 1)
        });
        return outcomes.min();
    }
    let index = element - network.arcs.len();
    let Some(&cell) = network.cells.get(index) else {
        return network.excess.iter().all(|&excess| excess == 0).then(|| sum_costs(network));
    };
    let outcomes = (cell.first_choice..cell.end_choice).filter_map(|choice| {
        network.set_owner(index, choice);
        find_min_costs(network, element + 1)
    });
    outcomes.min()
}

#[test]
fn flow_is_feasible_with_non_negative_reduced_costs() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let node_count = rng.u32(3..60);
        let initial = generate_network(&mut rng, node_count, 3 * node_count as usize);
        let mut solved = initial.clone();
        let potentials = flow::solve(&mut solved, &CancellationToken::never()).unwrap();
        let network = copy_flow(&initial, &solved);
        assert!(network.excess.iter().all(|&excess| excess == 0));
        // Arrays compare lexicographically, so these are the optimality conditions of all objectives at once.
        let subtract_potential = |costs: Costs, node: u32| -> [i64; OBJECTIVE_COUNT] {
            std::array::from_fn(|index| i64::from(costs[index]) - potentials[index][node as usize])
        };
        for arc in &network.arcs {
            let at_tail = subtract_potential([0; OBJECTIVE_COUNT], arc.tail);
            for unit in arc.min_position..arc.max_position {
                let at_head = subtract_potential(network.units[unit as usize], arc.head);
                assert!(if unit < arc.position { at_head <= at_tail } else { at_head >= at_tail });
            }
        }
        for cell in &network.cells {
            let net_costs = |choice: &Choice| subtract_potential(choice.costs, choice.node);
            let min_costs = network.choices[cell.choice_range()].iter().map(net_costs).min();
            assert_eq!(min_costs, Some(net_costs(&network.choices[cell.owner as usize])));
        }
    }
}

#[test]
fn flow_equals_brute_force_on_small_networks() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let mut initial = generate_network(&mut rng, 4, 7);
        let mut solved = initial.clone();
        flow::solve(&mut solved, &CancellationToken::never()).unwrap();
        let actual = sum_costs(&copy_flow(&initial, &solved));
        assert_eq!(Some(actual), find_min_costs(&mut initial, 0));
    }
}

#[test]
fn flow_stops_when_cancelled() {
    let mut network = generate_network(&mut fastrand::Rng::with_seed(3), 20, 60);
    let cancellation = CancellationToken::new(&|| true);
    // The token polls its callback only after an interval.
    while cancellation.check().is_ok() {
        std::thread::yield_now();
    }
    assert!(matches!(flow::solve(&mut network, &cancellation), Err(Error::Interrupted)));
}
