import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

import generate
import matchdown as md
from matchdown.targets import affinity_targets, decode_affinities, neighbours


def generate_case(seed):
    rng = np.random.default_rng(seed)
    ndim = 1 + seed % 3
    return rng, tuple(rng.integers(1, 7, ndim).tolist()), int(rng.integers(1, ndim + 1))


def iter_cell_pairs(shape, connectivity):
    """Yield `(channel, cell, neighbor)` for each pair of adjacent cells in `shape`."""
    for channel, offset in enumerate(neighbours(len(shape), connectivity=connectivity)):
        for cell in np.ndindex(shape):
            neighbor = np.add(cell, offset)
            if ((neighbor >= 0) & (neighbor < shape)).all():
                yield channel, cell, tuple(neighbor)


def test_neighbours_lists_each_direction_once():
    assert [len(neighbours(3, connectivity=connectivity)) for connectivity in (1, 2, 3, None)] == [
        3,
        9,
        13,
        13,
    ]
    signed_offsets = {tuple(sign * np.array(offset)) for offset in neighbours(3) for sign in (1, -1)}
    assert len(signed_offsets) == 26


@pytest.mark.parametrize("seed", range(30))
def test_affinity_targets_equal_reference(seed):
    rng, shape, connectivity = generate_case(seed)
    target = rng.integers(-1, 3, shape)
    background = [(0,), (), (-1, 2, 2**70)][seed // 10]
    foreground, affinities, valid = affinity_targets(target, background=background, connectivity=connectivity)
    expected = np.zeros((2, *valid.shape))
    for channel, cell, neighbor in iter_cell_pairs(shape, connectivity):
        if target[cell] not in background and target[neighbor] not in background:
            expected[:, channel, *cell] = target[cell] == target[neighbor], True
    np.testing.assert_array_equal(foreground, ~np.isin(target, background))
    np.testing.assert_array_equal([affinities, valid], expected)


@pytest.mark.parametrize("seed", range(45))
def test_decode_affinities_equals_graph_components(seed):
    rng, shape, connectivity = generate_case(seed)
    channel_count = len(neighbours(len(shape), connectivity=connectivity))
    foreground = rng.random(shape)
    affinities = rng.random((channel_count, *shape))
    graph = np.zeros(shape * 2)
    for channel, cell, neighbor in iter_cell_pairs(shape, connectivity):
        graph[*cell, *neighbor] = (
            min(foreground[cell], foreground[neighbor]) > 0.3 and affinities[channel][cell] > 0.7
        )
    components = connected_components(graph.reshape(foreground.size, -1), directed=False)[1].reshape(shape)
    expected = np.zeros(shape)
    expected[foreground > 0.3] = np.unique(components[foreground > 0.3], return_inverse=True)[1] + 1
    prediction = (np.asarray(array, order="CF"[seed % 2]) for array in (foreground, affinities))
    actual = decode_affinities(*prediction, threshold=0.3, affinity_threshold=0.7, connectivity=connectivity)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("source_shape", [(60, 70), (20, 25, 30)])
def test_affinity_round_trip_returns_target_components(source_shape):
    target = md.downsample(generate.make_blocky_map(np.random.default_rng(0), source_shape, 40), 3)
    np.testing.assert_array_equal(decode_affinities(*affinity_targets(target)[:2]), label(target))


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "f8", "u8"])
def test_affinity_targets_are_independent_of_dtype(dtype):
    target = generate.make_blocky_map(np.random.default_rng(0), (9, 12))
    for field, expected in zip(affinity_targets(target.astype(dtype)), affinity_targets(target), strict=True):
        np.testing.assert_array_equal(field, expected, strict=True)


def test_affinity_targets_distinguish_64_bit_ids():
    target = np.array([2**64 - 1, 2**64 - 2, 2**64 - 3], "u8")
    foreground, affinities, _ = affinity_targets(target, background=2**64 - 1)
    assert foreground.tolist() == [0, 1, 1]
    assert not affinities.any()


def test_affinity_round_trip_accepts_empty_map():
    assert decode_affinities(*affinity_targets(np.zeros((0, 5)))[:2]).shape == (0, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: affinity_targets(np.zeros((2, 1, 4, 4))), "1 to 3 axes, not 4"),
        (lambda: affinity_targets([0.5]), "whole numbers"),
        (lambda: affinity_targets([[1]], connectivity=3), "connectivity must be between 1 and 2"),
        (lambda: decode_affinities(np.ones((3, 5)), np.ones((3, 5, 4))), r"must have shape \(4, 3, 5\)"),
        (lambda: decode_affinities([1, 1], [[-3, 2]]), "affinities must be between 0 and 1"),
        (lambda: decode_affinities([1], [[1]], affinity_threshold=np.nan), "affinity_threshold must lie"),
    ],
)
def test_affinity_functions_reject_invalid_values(call, message):
    with pytest.raises((md.errors.InvalidLabelsError, md.errors.InvalidOptionError), match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decode_affinities(["1"], [[1]]), "foreground must contain real numbers"),
        (lambda: decode_affinities(np.ma.ones(1), [[1]]), "foreground is a masked array"),
        (lambda: decode_affinities([1], [[1]], threshold="0.5"), "threshold must be a number"),
    ],
)
def test_affinity_functions_reject_invalid_types(call, message):
    with pytest.raises((md.errors.LabelTypeError, md.errors.OptionTypeError), match=message):
        call()
