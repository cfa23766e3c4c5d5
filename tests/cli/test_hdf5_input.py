"""An HDF5 file as IN, which is both a label file and a store."""

import json

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

import matchdown as md


@pytest.fixture
def labels(save_labels):
    labels = save_labels("a.npy")
    with h5py.File("a.h5", "w") as file:
        file["volumes/labels"] = labels
    return labels


def test_downsample_reads_hdf5_dataset_by_key(run_cli, labels):
    with h5py.File("a.h5", "a") as file:
        file["volumes/raw"] = np.ones((18, 22))
    assert "--key" in run_cli("downsample a.h5 b.npy --factor 2", 1).stderr
    run_cli("downsample a.h5 b.h5 --factor 2 --key volumes/labels")
    with h5py.File("b.h5") as file:
        assert_array_equal(file["volumes/labels"], md.downsample(labels, 2))


def test_pyramid_of_hdf5_file_is_equal_in_tiff_and_zarr(run_cli, labels):
    run_cli("pyramid a.h5 b.ome.tif --factors 2")
    run_cli("pyramid a.h5 b.zarr --factors 2")
    expected = md.downsample(labels, 2, preserve="auto")
    assert_array_equal(tifffile.imread("b.ome.tif", level=1), expected)
    assert_array_equal(zarr.open_array("b.zarr/1", mode="r"), expected)


def test_compare_and_score_read_hdf5_file(run_cli, labels):
    assert "majority" in run_cli("compare a.h5 --factor 2").stdout
    assert "Scored 1 image" in run_cli("score a.h5 a.npy").stdout


def test_pyramid_reads_hdf5_dataset_by_key(run_cli, labels):
    with h5py.File("a.h5", "a") as file:
        file["volumes/raw"] = np.ones((18, 22))
    run_cli("pyramid a.h5 b.zarr --factors 2 --key /volumes/labels")
    assert_array_equal(zarr.open_array("b.zarr/0", mode="r"), labels)
    assert "--key" in run_cli("pyramid b.zarr c.zarr --factors 2 --key 0", 2).stderr


@pytest.mark.parametrize(
    ("names", "convention"),
    [
        *[(names, convention) for names in ("tyx", "xyz", "zyxc") for convention in ("axistags", "labels")],
        ("yx", None),
    ],
)
def test_pyramid_and_downsample_use_hdf5_axes_and_element_size(run_cli, names, convention):
    shape = (4, 6, 8, 2)[: len(names)]
    labels = np.random.default_rng(0).integers(0, 4, shape, np.uint8)
    sizes = {"z": 5, "y": 3, "x": 1}
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("labels", data=labels)
        dataset.attrs["element_size_um"] = list(sizes.values())
        if convention == "axistags":
            dataset.attrs["axistags"] = json.dumps({"axes": [{"key": name} for name in names]})
        elif convention == "labels":
            for dimension, name in zip(dataset.dims, names, strict=True):
                dimension.label = name
    expected = md.downsample(labels, 2, axes=[index for index, name in enumerate(names) if name in sizes])

    run_cli("downsample a.h5 b.h5 --factor 2")
    with h5py.File("b.h5") as file:
        assert_array_equal(file["labels"], expected)

    run_cli("pyramid a.h5 b.zarr --factors 2 --preserve regions")
    group = zarr.open_group("b.zarr", mode="r")
    (multiscale,) = group.attrs["ome"]["multiscales"]
    output_names = [axis["name"] for axis in multiscale["axes"]]
    assert_array_equal(group["1"], expected.transpose([names.index(name) for name in output_names]))
    scale = multiscale["datasets"][1]["coordinateTransformations"][0]["scale"]
    assert scale == [2 * sizes[name] if name in sizes else 1 for name in output_names]


def test_summary_names_dropped_hdf5_attributes(run_cli, labels):
    with h5py.File("a.h5", "a") as file:
        file["volumes/labels"].attrs.update(resolution=[4, 4], offset=[40, 40])
    assert "attribute 'resolution', attribute 'offset'" in run_cli("downsample a.h5 b.h5 --factor 2").stdout


@pytest.mark.parametrize("command_line", ["downsample a.h5 b.h5 --factor 2", "pyramid a.h5 b.zarr"])
def test_invalid_axistags_are_rejected(run_cli, labels, command_line):
    with h5py.File("a.h5", "a") as file:
        file["volumes/labels"].attrs["axistags"] = "yx"
    assert "axistags must be JSON" in run_cli(command_line, 1).stderr
