import itertools

import numpy as np
import pytest

import generate
import matchdown as md
import reference
import reference_owners


def count_spurious_adjacencies(labels, target, **keywords):
    return len(md.audit(labels, target, **keywords).spurious_adjacencies)


def test_repair_changes_minimum_cost_cell():
    labels = [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 2, 2, 2, 2, 2, 2, 2, 2, 2]
    assert md.downsample(labels[:-1], 5).tolist() == [1, 1, 2, 2]
    assert md.downsample(labels[:-1], 5, repair=True).tolist() == [1, 1, 0, 2]
    assert md.downsample(labels[:-1], 5, repair=True, kappa=0.4).tolist() == [1, 1, 0, 2]
    assert md.downsample(labels[:-1], 5, repair=True, kappa=0.5).tolist() == [1, 1, 2, 2]


def test_repair_moves_small_region():
    labels = [1, 1, 1, 0, 2, 2, 2, 0, 0]
    assert md.downsample(labels, 3).tolist() == [1, 2, 0]
    assert md.downsample(labels, 3, repair=True).tolist() == [1, 0, 2]


def test_repair_keeps_forced_adjacencies_of_paper():
    labels = np.zeros((4, 4), int)
    labels[0, 0], labels[0, 3], labels[3, 0] = 1, 2, 3
    report = md.solve(labels, 2, background=None, connectivity=1, repair=True)
    assert report.target.tolist() == [[1, 2], [3, 0]]
    assert report.spurious_adjacencies.tolist() == [[1, 2], [1, 3]]


def test_repair_opens_entire_long_border():
    labels = np.repeat([1, 0, 2], [7, 1, 8]) * np.ones((400, 400, 1), np.uint8)
    assert (md.downsample(labels, 4, repair=True) == [1, 0, 2, 2]).all()


@pytest.mark.parametrize("seed", range(40))
def test_repair_is_locally_optimal_in_agreement(seed):
    labels = generate.make_blocky_map(np.random.default_rng(seed), (24, 24), labels=30, boxes=40)
    problem = reference.Problem(labels, 3, regions="labels")
    target = md.downsample(labels, 3, regions="labels", repair=True)
    spurious_count = count_spurious_adjacencies(labels, target, regions="labels")
    for cell, votes in enumerate(problem.votes):
        for label in (label for label in votes if votes[label] > votes[target.flat[cell]]):
            other = target.copy()
            other.flat[cell] = label
            assert (
                problem.count_kept(other) < problem.count_kept()
                or count_spurious_adjacencies(labels, other, regions="labels") > spurious_count
            )


def test_repair_approximates_exhaustive_search():
    removable_count = removed_count = 0
    for seed in range(60):
        labels = generate.make_blocky_map(np.random.default_rng(seed), (6, 9), labels=12, boxes=9)
        problem = reference.Problem(labels, 3, regions="labels")
        source_pairs, max_kept = (
            reference_owners.find_adjacent_pairs(reference_owners.compute_region_ids(problem), 2),
            problem.count_kept(),
        )
        targets = (np.reshape(flat, problem.shape) for flat in itertools.product(*problem.votes))
        owners = (
            reference_owners.find_largest_regions(problem, target).reshape(problem.shape)
            for target in targets
            if problem.count_kept(target) == max_kept
        )
        minimum = min(len(reference_owners.find_adjacent_pairs(ids, 2) - source_pairs) for ids in owners)
        before, after = (
            len(md.solve(labels, 3, regions="labels", repair=repair).spurious_adjacencies)
            for repair in (False, True)
        )
        assert after >= minimum
        removable_count, removed_count = removable_count + before - minimum, removed_count + before - after
    assert removed_count >= 0.9 * removable_count > 10
