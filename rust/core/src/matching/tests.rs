use super::layers::{Layers, NO_LAYER};
use super::*;
use crate::NONE;
use crate::base::error::Error;

const TIER_COUNT: usize = 3;
/// The number of unmatched rows in each tier, and the total cost.
type Score = ([usize; TIER_COUNT], i64);

fn make_random_problem(seed: u64, max_size: usize) -> (Graph, Vec<u32>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let row_count = rng.usize(..=max_size);
    let column_count = rng.usize(1..=max_size);
    let max_cost = rng.choice([0, 2, 50]).unwrap();
    let mut edges = Vec::new();
    for row in 0..row_count as u32 {
        for column in rng.clone().choose_multiple(0..column_count as u32, rng.usize(..5)) {
            edges.push((row, column, rng.i64(0..=max_cost)));
        }
    }
    let tiers = (0..row_count).map(|_| rng.u32(..TIER_COUNT as u32)).collect();
    (Graph::new(row_count, column_count, edges.into_iter()).unwrap(), tiers)
}

/// Builds about as many rows as columns, each adjacent to a 3x3 patch of a grid, so that augmenting paths are
/// long.
fn make_dense_problem(seed: u64) -> (Graph, Vec<u32>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let side = rng.u32(4..20);
    let max_cost = rng.choice([0, 1, 50, 1 << 40]).unwrap();
    let column_count = side * side;
    let mut edges = Vec::new();
    let row_count = column_count - 4 + rng.u32(..9);
    for row in 0..row_count {
        let corner = rng.u32(..column_count);
        for offset in 0..9 {
            edges.push((
                row,
                (corner + offset / 3 * side + offset % 3) % column_count,
                rng.i64(0..=max_cost),
            ));
        }
    }
    let tiers = (0..row_count).map(|_| rng.u32(..TIER_COUNT as u32)).collect();
    (Graph::new(row_count as usize, column_count as usize, edges.into_iter()).unwrap(), tiers)
}

fn iter_edges(graph: &Graph) -> impl Iterator<Item = (u32, u32, i64)> + Clone {
    (0..graph.row_count() as u32)
        .flat_map(|row| graph.edges(row).map(move |(column, cost)| (row, column, cost)))
}

fn solve_with_budget(graph: &Graph, tiers: &[u32], scan_budget: usize) -> Vec<u32> {
    let layers = Layers::new(graph, tiers, scan_budget, &CancellationToken::never()).unwrap();
    min_cost::solve(graph, tiers, &layers, scan_budget, &CancellationToken::never()).unwrap().0.mates
}

fn find_best_score(graph: &Graph, tiers: &[u32], row: u32, used_columns: u32) -> Score {
    let Some(&tier) = tiers.get(row as usize) else { return Score::default() };
    let mut best = find_best_score(graph, tiers, row + 1, used_columns);
    best.0[tier as usize] += 1;
    for (column, cost) in graph.edges(row).filter(|&(column, _)| used_columns >> column & 1 == 0) {
        let (lost, remaining_cost) = find_best_score(graph, tiers, row + 1, used_columns | 1 << column);
        best = best.min((lost, remaining_cost + cost));
    }
    best
}

#[test]
fn solve_matches_brute_force() {
    for seed in 0..6000 {
        let (graph, tiers) = make_random_problem(seed, 8);
        let mut matching = solve(&graph, &tiers, &CancellationToken::never()).unwrap();
        if seed % 2 == 1 {
            // With a scan budget of 0, even these small graphs use the auction.
            matching.row_mates = solve_with_budget(&graph, &tiers, 0);
        }
        let mut score = Score::default();
        let mut used_columns = 0_u32;
        for (row, &column) in (0..).zip(&matching.row_mates) {
            if column == NONE {
                score.0[tiers[row as usize] as usize] += 1;
            } else {
                assert_eq!(used_columns >> column & 1, 0, "seed {seed}");
                used_columns |= 1 << column;
                score.1 += graph.edges(row).find(|&(neighbor, _)| neighbor == column).unwrap().1;
            }
        }
        assert_eq!(score, find_best_score(&graph, &tiers, 0, 0), "seed {seed}");

        let components = find_surplus_components(&graph, &matching).unwrap();
        let count_members = |side: &[u32]| side.iter().filter(|&&component| component != NONE).count();
        assert_eq!(
            count_members(&components.row_components) - count_members(&components.column_components),
            score.0.iter().sum(),
            "seed {seed}"
        );
    }
}

/// Checks the dual certificate, which needs no second solver.
fn assert_optimal(graph: &Graph, tiers: &[u32], scan_budget: usize) {
    let layers = Layers::new(graph, tiers, scan_budget, &CancellationToken::never()).unwrap();
    let without_auction = Layers::new(graph, tiers, usize::MAX, &CancellationToken::never()).unwrap();
    assert_eq!(
        (&layers.row_layers, &layers.column_layers),
        (&without_auction.row_layers, &without_auction.column_layers)
    );
    let (rows, columns) =
        min_cost::solve(graph, tiers, &layers, scan_budget, &CancellationToken::never()).unwrap();
    let is_price_valid = |is_optional, mate, price| match (is_optional, mate) {
        (true, NONE) => price == 0,
        (true, _) => price <= 0,
        (false, _) => mate != NONE,
    };
    for (row, &tier) in tiers.iter().enumerate() {
        assert!(is_price_valid(layers.row_layers[row] == tier, rows.mates[row], rows.prices[row]));
        assert!(rows.mates[row] == NONE || columns.mates[rows.mates[row] as usize] == row as u32);
        for (column, cost) in graph.edges(row as u32) {
            let slack = cost - rows.prices[row] - columns.prices[column as usize];
            assert!(slack >= 0 || layers.row_layers[row] != layers.column_layers[column as usize]);
            assert!(slack == 0 || rows.mates[row] != column);
        }
    }
    for column in 0..graph.column_count() {
        assert!(is_price_valid(
            layers.column_layers[column] == NO_LAYER,
            columns.mates[column],
            columns.prices[column]
        ));
    }
}

#[test]
fn dual_prices_certify_optimality() {
    for seed in 0..300 {
        for (graph, tiers) in [make_random_problem(seed, 300), make_dense_problem(seed)] {
            for scan_budget in [0, 100, usize::MAX] {
                assert_optimal(&graph, &tiers, scan_budget);
            }
        }
    }
}

#[test]
fn solve_handles_maximum_costs_without_overflow() {
    for seed in 0..2000 {
        let (graph, tiers) =
            if seed % 20 == 0 { make_dense_problem(seed) } else { make_random_problem(seed, 12) };
        let max_cost = |row| graph.edges(row).map(|(_, cost)| cost).max().unwrap_or(0);
        let total: i64 = (0..graph.row_count() as u32).map(max_cost).sum();
        let scaled =
            iter_edges(&graph).map(|(row, column, cost)| (row, column, cost * ((1 << 60) / total.max(1))));
        assert_optimal(&Graph::new(graph.row_count(), graph.column_count(), scaled).unwrap(), &tiers, 0);
    }
}

#[test]
fn solve_ignores_unused_columns_and_duplicate_edges() {
    for seed in 0..200 {
        let (graph, tiers) = make_dense_problem(seed);
        let doubled = iter_edges(&graph).flat_map(|(row, column, cost)| [(row, 2 * column, cost); 2]);
        let padded = Graph::new(graph.row_count(), 2 * graph.column_count(), doubled).unwrap();
        let expected = solve_with_budget(&graph, &tiers, 100).into_iter().map(|mate| mate.saturating_mul(2));
        assert_eq!(solve_with_budget(&padded, &tiers, 100), expected.collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn solve_rejects_costs_that_could_overflow() {
    let graph = Graph::new(2, 2, [(0, 0, 1 << 60), (1, 1, 1)].into_iter()).unwrap();
    assert!(matches!(solve(&graph, &[0, 0], &CancellationToken::never()), Err(Error::TooLarge { .. })));
}
