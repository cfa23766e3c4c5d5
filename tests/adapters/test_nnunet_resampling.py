"""The interpolation of `resample_seg_to_shape` along axes that grow."""

import numpy as np
import pytest
from scipy import ndimage

import matchdown as md
from matchdown.adapters import _interpolation, resample_seg_to_shape


def compute_label_weights(labels, shape):
    """Return the linearly interpolated indicator function of each label from 0."""
    zoom = np.divide(shape, labels.shape)
    return np.stack(
        [
            ndimage.zoom(np.float64(labels == label), zoom, order=1, mode="nearest", grid_mode=True)
            for label in range(labels.max() + 1)
        ]
    )


@pytest.mark.parametrize("shape", [(18, 15, 12), (12, 10, 8), (7, 6, 5), (6, 11, 9), (13, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_upsampling_selects_label_of_greatest_weight(shape, seed, monkeypatch):
    monkeypatch.setattr(_interpolation, "BATCH_SIZE", 50)
    labels = np.random.default_rng(seed).integers(0, 4, (6, 5, 4)[: len(shape)], np.int16)
    # Background labels form no regions, so none is restored.
    target = resample_seg_to_shape(labels[None], shape, background=range(4))
    weights = compute_label_weights(labels, shape)
    np.testing.assert_allclose(np.take_along_axis(weights, target, 0)[0], weights.max(axis=0))


@pytest.mark.parametrize("shape", [(23, 23, 23), (23, 25, 20), (10, 23, 23)])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_upsampling_keeps_every_region(shape, dtype):
    labels = np.zeros((20, 20, 20), dtype)
    labels[1::4, 1::4, 1::4] = 1
    labels[0, 0, 0] = -1
    target = resample_seg_to_shape(labels[None], shape)[0]
    assert (target.shape, target.dtype) == (shape, dtype)
    assert ndimage.label(target == 1, np.ones((3, 3, 3)))[1] == 125
    interpolated = resample_seg_to_shape(labels[None], shape, background=(0, 1, -1))[0]
    assert ndimage.label(interpolated == 1, np.ones((3, 3, 3)))[1] < 125


@pytest.mark.parametrize(
    "keywords", [{"order": 0}, {"mode": "nearest-exact"}, {"intact": True}, {"repair": True}], ids=str
)
def test_upsampling_without_interpolation_equals_resize(keywords):
    seg = np.random.default_rng(0).integers(0, 3, (2, 4, 4, 4))
    expected = md.resize(seg, (9, 10, 11))
    np.testing.assert_array_equal(resample_seg_to_shape(seg, (9, 10, 11), **keywords), expected)
    assert (resample_seg_to_shape(seg, (9, 10, 11)) != expected).any()


def test_tie_goes_to_label_with_more_pixels():
    # The weights in cell (2, 2) are 4/9 for label 1, 2/9 + 2/9 for label 2, and 1/9 for label 3.
    assert resample_seg_to_shape([[[1, 2], [2, 3]]], (6, 6))[0, 2, 2] == 2


def test_anisotropic_axis_is_replicated():
    seg = np.random.default_rng(0).integers(0, 3, (1, 4, 4, 4))
    target = resample_seg_to_shape(seg, (12, 9, 9), (5, 1, 1), (5 / 3, 4 / 9, 4 / 9))
    np.testing.assert_array_equal(target, target[:, ::3].repeat(3, axis=1))


def test_upsampling_rejects_fractions():
    with pytest.raises(md.errors.InvalidLabelsError, match="whole numbers"):
        resample_seg_to_shape(np.full((1, 2, 2, 2), 0.5), (4, 4, 4))
