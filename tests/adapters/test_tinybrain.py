import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown.adapters import downsample_segmentation


def make_sparse_labels(shape, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.integers(1, 12, shape) * (rng.random(shape) < 0.15)).astype(np.uint64)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "factor", "steps"),
    [
        ((17, 9), (2, 2), (2, 2)),
        ((17, 9), (2, 2, 1, 1), (2, 2)),
        ((17, 9, 5), (2, 2), (2, 2, 1)),
        ((17, 9, 5), np.array([2.0, 2.0, 2.0]), (2, 2, 2)),
        ((17, 9, 3), (4, 2, 1), (4, 2, 1)),
        ((17, 9, 5), (3, 3, 1), (3, 3, 1)),
    ],
)
def test_levels_are_computed_from_source(shape, factor, steps, order):
    img = np.asarray(make_sparse_labels(shape), order=order)
    levels = downsample_segmentation(img, factor, num_mips=6)
    assert type(levels) is list
    assert len(levels) == 6
    for mip, level in enumerate(levels, 1):
        assert_array_equal(level, md.downsample(img, np.power(steps, mip), regions="labels"), strict=True)


def test_channels_are_independent_maps():
    img = np.asfortranarray(make_sparse_labels((9, 8, 4, 2)))
    (level,) = downsample_segmentation(img, (2, 2, 2))
    assert level.flags.f_contiguous
    for channel in range(2):
        assert_array_equal(level[..., channel], md.downsample(img[..., channel], 2, regions="labels"))


def test_unit_factor_returns_input():
    img = make_sparse_labels((4, 4))
    assert [level is img for level in downsample_segmentation(img, (1, 1, 1), num_mips=2)] == [True, True]
    assert downsample_segmentation(img, (2, 2), num_mips=0) == []


@pytest.mark.parametrize("background", [0, 3])
def test_sparse_assigns_background_only_to_empty_cells(background):
    img = make_sparse_labels((16, 16, 4))
    img[img == 0] = background
    levels = downsample_segmentation(img, (2, 2, 1), True, 3, background=background)
    for mip, level in enumerate(levels, 1):
        factor = (2**mip, 2**mip, 1)
        assert_array_equal(level != background, md.baselines.max_pool(img != background, factor))
        report = md.audit(img, level, factor, regions="labels", background=background)
        assert report.n_lost == report.lower_bound


def test_sparse_selects_most_frequent_id():
    img = np.array([1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 0, 0, 1, 2, 2, 0, 0, 0, 0, 1])
    assert downsample_segmentation(img, (5,), sparse=True)[0].tolist() == [1, 2, 2, 1]


def test_sparse_distinguishes_large_ids_from_background():
    img = np.uint64([2**63 + 1, 2**63 + 2, 2**63 + 2, *[2**63 + 2] * 3])
    assert downsample_segmentation(img, (3,), sparse=True)[0].tolist() == [2**63 + 1, 2**63 + 2]


def test_options_are_forwarded_to_downsample():
    assert downsample_segmentation([1, 0, 1, 1, 1, 1], (2,), background=None)[0].tolist() == [0, 1, 1]


def test_downsample_segmentation_is_picklable():
    assert pickle.loads(pickle.dumps(downsample_segmentation)) is downsample_segmentation


@pytest.mark.parametrize(
    ("shape", "arguments", "error", "message"),
    [
        ((4, 4), (2,), TypeError, "factor must have an entry for each axis"),
        ((4, 4), ((2, 0),), ValueError, "factor must be 1 or more"),
        ((4, 4, 4, 2), ((2, 2, 1, 2),), ValueError, "channels are not pooled"),
        ((2, 2, 2, 2, 2), ((2, 2),), ValueError, "img must have at most"),
        ((4, 4), ((2, 2), False, -1), ValueError, "num_mips must be 0 or more"),
    ],
)
def test_downsample_segmentation_rejects_invalid_input(shape, arguments, error, message):
    with pytest.raises(error, match=message):
        downsample_segmentation(np.zeros(shape, int), *arguments)
