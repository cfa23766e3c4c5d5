"""`resize` against `downsample` and a plain nearest-exact."""

import numpy as np
import pytest

import matchdown as md
from matchdown._resample import resize


def resize_nearest_exact(labels, shape):
    picks = [
        [int((2 * j + 1) * n // (2 * m)) for j in range(m)] for n, m in zip(labels.shape, shape, strict=True)
    ]
    return labels[np.ix_(*picks)]


@pytest.mark.parametrize("seed", range(60))
def test_resize_downsamples_then_upsamples(seed):
    random = np.random.default_rng(seed)
    source, shape = random.integers(1, 14, (2, seed % 3 + 1))
    labels = random.integers(0, 5, source).astype(["i1", "i8", "f4", ">i2"][seed % 4])
    expected = resize_nearest_exact(md.downsample(labels, shape=np.minimum(source, shape)), shape)
    for given in labels, np.asfortranarray(labels), np.flip(np.flip(labels).copy()):
        target = resize(given, shape)
        assert target.dtype == labels.dtype
        assert not np.shares_memory(target, given)
        np.testing.assert_array_equal(target, expected)


def test_short_shape_applies_to_last_axes():
    stack = np.random.default_rng(0).integers(0, 3, (3, 9, 5))
    expected = np.stack([resize(labels, (4, 8)) for labels in stack])
    np.testing.assert_array_equal(resize(stack, (4, 8)), expected)
    np.testing.assert_array_equal(
        resize(stack.transpose(2, 0, 1), (4, 8), axes=(2, 0)), expected.transpose(2, 0, 1)
    )


def test_options_are_passed_to_solver():
    labels = [[1, 1, 1, 2]]
    assert resize(labels, (2, 2)).tolist() == [[1, 2], [1, 2]]
    assert resize([[1, 1, 1, 1, 1, 2]], (2, 2), background=2).tolist() == [[1, 1], [1, 1]]


def test_empty_stack_gets_requested_shape():
    assert resize(np.zeros((0, 8, 4), bool), (4, 8)).shape == (0, 4, 8)


@pytest.mark.parametrize(
    ("labels", "shape", "options", "message"),
    [
        ([[1, 2]], (2, 2, 2), {}, "an entry for each"),
        ([[1, 2]], (), {}, "an entry for each"),
        ([[1, 2]], (2, 2), {"axes": 1}, "an entry for each"),
        ([[1, 2]], (0, 2), {}, "source is empty"),
        (np.zeros((0, 2)), (1, 2), {}, "source is empty"),
        ([[0.5, 2]], (2, 4), {}, "whole"),
        ([[1, 2]], (2, 4), {"kappa": 2}, "kappa"),
    ],
)
def test_invalid_arguments_are_rejected(labels, shape, options, message):
    with pytest.raises(ValueError, match=message):
        resize(labels, shape, **options)


def test_scalar_shape_requires_one_axis():
    with pytest.raises(ValueError, match="an entry for each"):
        resize(np.ones((8, 8), int), 4)
    assert resize([1, 2], 4).tolist() == [1, 1, 2, 2]
    assert resize(np.ones((8, 8), int), 4, axes=0).shape == (4, 8)
