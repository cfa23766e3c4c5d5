"""The guarantees that `intact` and `repair` share, separately and combined."""

import math

import numpy as np
import pytest

import generate
import matchdown as md
import reference

parametrize_search = pytest.mark.parametrize(
    "search", [{"repair": True}, {"intact": True}, {"intact": True, "repair": True}], ids="+".join
)


def count_errors(report):
    return report.n_lost + report.n_merged + report.n_fragments


def count_spurious_adjacencies(report):
    return len(report.spurious_adjacencies)


@parametrize_search
@pytest.mark.parametrize("seed", range(120))
def test_search_target_is_feasible_and_keeps_tier_counts(seed, search):
    labels, keywords = generate.make_problem(seed)
    problem, report = reference.Problem(labels, **keywords), md.solve(labels, **search, **keywords)
    assert problem.count_kept(report.target) == problem.count_kept()
    for votes, majority, label in zip(problem.votes, problem.majority, report.target.flat, strict=True):
        vote_count = sum(pixels for other, pixels in votes.items() if other not in problem.ignore)
        meets_kappa = votes[label] >= max(1, keywords.get("kappa", 0) * vote_count)
        assert label == majority or (meets_kappa and label not in problem.ignore)
    audit = md.audit(labels, report.target, **keywords)
    assert (report.n_lost, report.n_changed) == (audit.n_lost, audit.n_changed)


@pytest.mark.parametrize("seed", range(300))
def test_search_improves_or_keeps_target(seed):
    labels, keywords = generate.make_problem(seed)
    baseline, repaired, intact, both = (
        md.solve(labels, intact=intact, repair=repair, **keywords)
        for intact in (False, True)
        for repair in (False, True)
    )
    assert count_spurious_adjacencies(repaired) < count_spurious_adjacencies(baseline) or np.array_equal(
        repaired.target, baseline.target
    )
    assert count_errors(intact) < count_errors(baseline) or np.array_equal(intact.target, baseline.target)
    assert count_spurious_adjacencies(both) < count_spurious_adjacencies(intact) or np.array_equal(
        both.target, intact.target
    )
    assert count_errors(both) <= count_errors(intact)


@parametrize_search
@pytest.mark.parametrize("seed", range(80))
def test_search_respects_max_changed(seed, search):
    labels, keywords = generate.make_problem(seed)
    max_changed = [0, 0.02, 0.05, 0.1][seed % 4]
    baseline, report = (
        md.solve(labels, max_changed=max_changed, **search_options, **keywords)
        for search_options in ({}, search)
    )
    audit = md.audit(labels, report.target, **keywords)
    assert report.n_changed == audit.n_changed <= math.ceil(max_changed * report.target.size)
    assert report.n_lost == audit.n_lost
    kept = [np.bincount(result.regions["tier"], result.regions["kept"]) for result in (baseline, audit)]
    assert kept[1].tolist() >= kept[0].tolist()


@parametrize_search
@pytest.mark.parametrize("seed", range(60))
def test_search_is_independent_of_dtype_and_order(seed, search):
    labels, keywords = generate.make_problem(seed, pixels=4000)
    expected = md.solve(labels, **search, **keywords).target
    for variant in (np.asfortranarray(labels, np.int8), labels.astype(np.float32), np.asfortranarray(labels)):
        assert np.array_equal(md.downsample(variant, **search, **keywords), expected)


@parametrize_search
def test_search_breaks_ties_of_negative_labels_by_value(search):
    labels = np.random.default_rng(0).integers(0, 40, (30, 30))
    expected = md.downsample(labels, 3, background=20, **search) - 20
    for dtype in (np.int8, np.float32):
        assert np.array_equal(md.downsample((labels - 20).astype(dtype), 3, **search), expected)


@parametrize_search
@pytest.mark.parametrize("shape", [(800, 700), (90, 80, 80)])
def test_search_is_independent_of_thread_count(shape, search):
    labels = generate.make_blocky_map(np.random.default_rng(0), shape, labels=6, boxes=300)
    expected = md.downsample(labels, 7, threads=1, **search)
    assert not np.array_equal(expected, md.downsample(labels, 7))
    assert np.array_equal(md.downsample(labels, 7, threads=2, **search), expected)
    assert np.array_equal(md.downsample(np.asfortranarray(labels), 7, threads=2, **search), expected)


@parametrize_search
def test_search_applies_to_each_level_and_map(search):
    maps = np.random.default_rng(0).integers(0, 12, (3, 24, 24))
    levels = md.pyramid(maps, [2, 3, 4], axes=(1, 2), **search)
    for factor, level in zip([2, 3, 4], levels, strict=True):
        assert np.array_equal(level, [md.downsample(labels, factor, **search) for labels in maps])
        assert not np.array_equal(level, md.downsample(maps, factor, axes=(1, 2)))
