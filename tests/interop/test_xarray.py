"""xarray DataArrays as inputs and outputs."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import matchdown as md

VALUES = np.random.default_rng(0).integers(0, 4, (3, 2, 8, 12))
COORDS = {
    "t": [0, 5, 10],
    "c": ["a", "b"],
    "y": 50 - 0.5 * np.arange(8),
    "x": ("x", np.arange(12), {"units": "m"}),
}
LABELS = xr.DataArray(VALUES, COORDS, tuple("tcyx"), "cells", {"source": "test"})


@pytest.mark.parametrize("chunks", [None, {"y": 4}])
def test_time_and_channel_dimensions_are_not_pooled(chunks):
    labels = LABELS.chunk(chunks) if chunks else LABELS
    expected = LABELS.coarsen(y=2, x=2).max().copy(data=md.downsample(VALUES, (2, 2)))
    for target in (md.downsample(labels, 2), md.solve(labels, 2).target, md.pyramid(labels, [2, 4])[0]):
        assert (target.chunks is None) == (chunks is None)
        xr.testing.assert_identical(target.compute(), expected)
    assert md.downsample(labels[:, 0].transpose("y", "t", "x"), 2).shape == (4, 3, 6)


def test_upsample_restores_coordinates():
    for grid_options in ({"factor": 5}, {"shape": (3, 5)}):
        restored = md.upsample(md.baselines.majority(LABELS, **grid_options), LABELS.shape, **grid_options)
        xr.testing.assert_allclose(restored.coords.to_dataset(), LABELS.coords.to_dataset())


def test_non_interpolable_coordinates_are_dropped():
    labels = LABELS.assign_coords(row=("y", list("abcdefgh")), height=(("y", "x"), VALUES[0, 0]))
    assert set(md.downsample(labels, 2).coords) == set("tcyx")
    assert "row" in md.downsample(labels, (2,)).coords


def test_channel_axis_downsamples_channels_jointly():
    assert_array_equal(
        md.downsample(LABELS, 2, channel_axis=1), md.downsample(VALUES, (2, 2), channel_axis=1)
    )
    assert md.label_regions(LABELS, channel_axis=1).dims == ("t", "y", "x")


def test_band_dimension_is_not_pooled():
    assert md.downsample(LABELS[0].rename(c="band"), 2).shape == (2, 4, 6)


def test_xarrays_are_aligned_by_dimension_name():
    square = LABELS[0, 0, :, :8]
    assert md.metrics.class_scores(square, square.T).overall_accuracy == 1
    report = md.solve(square, 2)
    assert md.audit(square, report.target.T).agreement == report.agreement
