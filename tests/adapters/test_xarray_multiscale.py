import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown.adapters import windowed_matchdown


@pytest.mark.parametrize(
    ("window", "options", "factor", "axes"),
    [
        ((2,), {}, 2, None),
        ((2, 4), {"background": None}, (2, 4), None),
        ((1, 2, 2), {}, (1, 2, 2), None),
        ((1, 2, 2), {"axes": (-1, -2)}, 2, (1, 2)),
        ((1, 1, 2, 4, 2), {"regions": "labels"}, (2, 4, 2), (2, 3, 4)),
        ((2, 2, 2, 1), {}, 2, (0, 1, 2)),
        ((1, 1, 2, 2), {"axes": (1, 2, 3)}, (1, 2, 2), (1, 2, 3)),
        ((1, 1, 1, 1), {}, 1, 0),
    ],
)
def test_reducer_equals_downsample(window, options, factor, axes):
    array = np.random.default_rng(0).choice(np.uint8([0, 0, 0, 1, 255]), np.multiply(window, 4))
    expected = md.downsample(array, factor, **{**options, "axes": axes})
    assert_array_equal(windowed_matchdown(array, window, **options), expected, strict=True)


def test_reducer_accepts_uninitialized_float_window():
    probe = windowed_matchdown(np.float32([[np.nan, 1e-40], [np.inf, 0.5]]), (2, 2))
    assert (probe.shape, probe.dtype) == ((1, 1), np.float32)
    assert windowed_matchdown(np.float32([[0, 7], [0, 0]]), (2, 2)) == 7


@pytest.mark.parametrize(
    ("array", "window", "options", "message"),
    [
        (np.full((4, 4), 0.5), (2, 2), {}, "whole"),
        (np.zeros((4, 4)), (2,), {}, "window_size must have an entry for each axis"),
        (np.zeros((4, 4)), (2, 2), {"axes": 1}, "window_size must be 1 on every axis except"),
        (np.zeros((4,) * 4), (2,) * 4, {}, "at most 3 axes"),
    ],
)
def test_reducer_rejects_invalid_input(array, window, options, message):
    with pytest.raises(ValueError, match=message):
        windowed_matchdown(array, window, **options)
