"""The adapters for tinybrain and xarray-multiscale, against those packages."""

import inspect
from functools import partial

import dask.array as da
import numpy as np
import pytest
import tinybrain
from numpy.testing import assert_array_equal
from xarray_multiscale import multiscale, windowed_mode

import matchdown as md
from matchdown.adapters import downsample_segmentation, windowed_matchdown


def make_noise(shape, label_count=40):
    rng = np.random.default_rng(0)
    return np.asfortranarray(rng.integers(1, label_count, shape) * (rng.random(shape) < 0.1), np.uint32)


def test_signature_extends_tinybrain_signature():
    actual, expected = (
        [(parameter.name, parameter.default) for parameter in inspect.signature(function).parameters.values()]
        for function in (downsample_segmentation, tinybrain.downsample_segmentation)
    )
    assert actual[:-1] == expected


@pytest.mark.parametrize(
    ("shape", "factor"),
    [
        ((19, 13), (2, 2)),
        ((19, 13), (2, 2, 1)),
        ((19, 13, 3), (2, 2)),
        ((19, 13, 3, 2), (2, 2, 1, 1)),
        ((19, 13, 3), (4, 4, 1)),
        ((19, 13, 3), (3, 3, 1)),
        ((19, 13, 5), (1, 2, 2)),
        ((19, 13, 5), (1, 1, 1)),
        # At 2x2x2, tinybrain 1.7 corrupts its heap if there are several channels.
        ((19, 13, 5), (2, 2, 2)),
        ((16, 24, 8, 1), (2, 2, 2, 1)),
    ],
)
def test_levels_match_tinybrain_shape_dtype_and_order(shape, factor):
    img = make_noise(shape)
    expected = tinybrain.downsample_segmentation(img, factor, num_mips=2)
    actual = downsample_segmentation(img, factor, num_mips=2)
    assert [(mip.shape, mip.dtype) for mip in actual] == [(mip.shape, mip.dtype) for mip in expected]
    assert all(mip.flags.f_contiguous for mip in actual)


@pytest.mark.parametrize("factor", [(2, 2, 1), (2, 2, 2)])
@pytest.mark.parametrize("sparse", [False, True])
def test_levels_equal_tinybrain_without_ties_or_losses(factor, sparse):
    img = np.asfortranarray(md.upsample(make_noise((8, 8, 8)), np.multiply(factor, 8)))
    corners = img[:: factor[0], :: factor[1], :: factor[2]]
    corners[(corners == 0) & (np.arange(8) < 4)] = img.max()
    assert_array_equal(
        downsample_segmentation(img, factor, sparse)[0],
        tinybrain.downsample_segmentation(img, factor, sparse)[0],
        strict=True,
    )


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_multiscale_levels_equal_downsample_with_same_coordinates(dtype):
    labels = make_noise((2, 32, 34)).astype(dtype)
    actual = multiscale(labels, windowed_matchdown, (1, 2, 2), chained=False)
    expected = multiscale(labels.astype("u2"), windowed_mode, (1, 2, 2), chained=False)
    assert len(actual) > 2
    for index, (level, peer_level) in enumerate(zip(actual, expected, strict=True)):
        factor = 2**index
        trimmed = labels[..., : 34 // factor * factor]
        assert_array_equal(level.data, md.downsample(trimmed, (1, factor, factor)), strict=True)
        assert level.coords.equals(peer_level.coords)


@pytest.mark.parametrize(("dtype", "scheduler"), [("u4", "processes"), ("f8", "threads")])
def test_multiscale_on_dask_solves_chunks_independently(dtype, scheduler):
    labels = make_noise((1, 2, 16, 32)).astype(dtype)
    reducer = partial(windowed_matchdown, regions="labels")
    level = multiscale(da.from_array(labels, (1, 1, 16, 16)), reducer, (1, 1, 2, 2), chained=False)[2]
    halves = [md.downsample(half, 4, axes=(2, 3), regions="labels") for half in np.split(labels, 2, -1)]
    computed = level.data.compute(scheduler=scheduler, num_workers=1)
    assert_array_equal(computed, np.concatenate(halves, -1), strict=True)
