"""The table of array libraries, and the axis names of xarray."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown._arrays import backends
from matchdown._spatial.axis_names import AXIS_TYPES

VIDEO = np.random.default_rng(0).integers(0, 4, (6, 8, 10))
NON_SPATIAL_NAMES = ["Frame", *[name for name, axis_type in AXIS_TYPES.items() if axis_type != "space"]]


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("name", NON_SPATIAL_NAMES)
def test_xarray_time_and_channel_dimensions_are_not_pooled(name, is_lazy):
    labels = pytest.importorskip("xarray").DataArray(VIDEO, dims=(name, "y", "x"))
    target = md.downsample(labels.chunk() if is_lazy else labels, 2)
    assert_array_equal(target, md.downsample(VIDEO, 2, axes=(1, 2)))


def test_xarray_time_dimension_is_pooled_with_explicit_axes():
    labels = pytest.importorskip("xarray").DataArray(VIDEO, dims=("frame", "y", "x"))
    assert md.downsample(labels, 2, axes=(0, 1, 2)).shape == (3, 4, 5)


class CustomArray:
    def __init__(self, values):
        self.values = values


class CustomBackend(backends.ArrayBackend):
    def can_handle(self, value):
        return isinstance(value, CustomArray)

    def to_numpy(self, array, name):
        return array.values

    def wrap(self, original, result, positions, dtype):
        return CustomArray(result)


def test_new_backend_needs_only_table_row(monkeypatch):
    monkeypatch.setattr(backends, "BACKENDS", (*backends.BACKENDS, CustomBackend()))
    labels = CustomArray(VIDEO)
    assert_array_equal(md.downsample(labels, 2).values, md.downsample(VIDEO, 2))
    assert_array_equal(md.solve(labels, 2).target.values, md.downsample(VIDEO, 2))
    assert_array_equal(md.label_regions(labels).values, md.label_regions(VIDEO))


@pytest.mark.parametrize("name", NON_SPATIAL_NAMES)
def test_backend_time_and_channel_dimensions_are_not_pooled(name, monkeypatch):
    monkeypatch.setattr(backends, "BACKENDS", (CustomBackend(),))
    monkeypatch.setattr(CustomBackend, "get_axis_metadata", lambda self, array: (name, "y", "x"))
    assert md.downsample(CustomArray(VIDEO), 2).values.shape == (6, 4, 5)


def test_backends_import_no_library():
    script = "import sys, matchdown; matchdown.downsample([1, 2], 2); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"torch", "xarray", "dask", "zarr", "tensorstore", "h5py"}.isdisjoint(modules)
