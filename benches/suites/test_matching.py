"""Worst cases for the matcher: objects that compete for partners across the whole map."""

from functools import partial

import numpy as np
import pytest

import matchdown as md
from benches.common import maps

# Each count is a perfect square and a perfect cube.
OBJECT_COUNTS = [4**6, 6**6, 8**6]
SPACING = 4


def benchmark_once(benchmark, call):
    return benchmark.pedantic(call, rounds=1)


def make_shuffled_squares(side, shift, seed):
    coordinates = (np.arange(side * SPACING) + shift) // SPACING
    ids = 1 + np.random.default_rng(seed).permutation((coordinates[-1] + 1) ** 2)
    return ids.reshape(coordinates[-1] + 1, -1)[np.ix_(coordinates, coordinates)]


def make_dots(side, missing_fraction, seed):
    """Return a one-pixel object near each lattice point, omitting `missing_fraction` of them."""
    rng = np.random.default_rng(seed)
    points = np.indices((side, side)).reshape(2, -1) * SPACING + rng.integers(2, size=(2, side**2))
    kept = rng.permutation(side**2) >= missing_fraction * side**2
    labels = np.zeros((side * SPACING,) * 2, np.uint32)
    labels[tuple(points[:, kept])] = 1 + np.arange(kept.sum())
    return labels


@pytest.mark.benchmark(group="as many objects as cells, in 3D")
@pytest.mark.parametrize("object_count", OBJECT_COUNTS)
def test_downsample_speed_on_dense_voronoi(benchmark, object_count):
    labels, _ = maps.make_voronoi((round(object_count ** (1 / 3)) * SPACING,) * 3, object_count, 0)
    target = benchmark_once(benchmark, partial(md.downsample, labels, SPACING, regions="labels", threads=1))
    report = md.audit(labels, target, regions="labels")
    assert report.n_lost == report.lower_bound < object_count / 100


@pytest.mark.benchmark(group="mma, tied squares")
@pytest.mark.parametrize("larger_side", ["truth", "pred"])
@pytest.mark.parametrize("object_count", OBJECT_COUNTS)
def test_mma_speed_on_tied_squares(benchmark, object_count, larger_side):
    """The shifted map has a row and a column of squares more, and every overlap is a quarter of a square."""
    pair = [make_shuffled_squares(round(object_count**0.5), shift, shift) for shift in (0, SPACING // 2)]
    assert (
        benchmark_once(benchmark, partial(md.metrics.mma, *pair[:: 1 if larger_side == "pred" else -1]))
        == 0.25
    )


@pytest.mark.benchmark(group="match_centroids, a radius of three spacings")
@pytest.mark.parametrize("missing_fraction", [0, 0.01])
@pytest.mark.parametrize("object_count", OBJECT_COUNTS)
def test_match_centroids_speed_on_lattice(benchmark, object_count, missing_fraction):
    """Each missing dot is offset by a false positive, through an augmenting path of shifted pairs."""
    truth, pred = (make_dots(round(object_count**0.5), missing_fraction, seed) for seed in (0, 1))
    assert (
        benchmark_once(benchmark, partial(md.metrics.match_centroids, truth, pred, 3 * SPACING)).tp
        == truth.max()
    )
