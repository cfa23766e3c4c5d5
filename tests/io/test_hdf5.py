import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import matchdown as md


def format_axis_tags(keys):
    flags = {"c": 1, "t": 8}
    tags = [{"key": key, "typeFlags": flags.get(key, 2), "resolution": 4, "description": ""} for key in keys]
    return json.dumps({"axes": tags})


@pytest.mark.parametrize(("keys", "axes"), [("zyxc", (0, 1, 2)), ("tyxc", (1, 2)), ("cxyz", (1, 2, 3))])
def test_axistags_select_spatial_axes(tmp_path, ids, downsample_file, keys, axes):
    labels = ids((4, 6, 8, 2), "u4")
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["exported_data"] = labels
        root["exported_data"].attrs["axistags"] = format_axis_tags(keys)
    with h5py.File(downsample_file(tmp_path / "a.h5", 2)[0]) as root:
        assert_array_equal(root["exported_data"], md.downsample(labels, 2, axes=axes), strict=True)
        tags = json.loads(root["exported_data"].attrs["axistags"])["axes"]
    assert [(tag["key"], tag["resolution"]) for tag in tags] == [
        (key, 8 if key in "xyz" else 4) for key in keys
    ]


def test_key_selects_dataset_and_element_size_follows(tmp_path, ids, downsample_file):
    with h5py.File(path := tmp_path / "a.hdf", "w") as root:
        root["volumes/raw"] = np.zeros((4, 6, 8))
        root["volumes/labels"] = ids((4, 6, 8))
        root["volumes/labels"].attrs["element_size_um"] = [5, 2, 1]
        root["names"] = np.arange(3)
    for key in (None, "volumes", "absent"):
        with pytest.raises(ValueError, match=r"holds the arrays \['volumes/labels', 'volumes/raw'\]"):
            md.io.read(path, key=key)
    assert_allclose(md.io.read(path, key="/volumes/labels").spacing, [0.005, 0.002, 0.001])
    written_path, target = downsample_file(path, (1, 2, 4), key="volumes/labels")
    with h5py.File(written_path) as root:
        assert_array_equal(root["volumes/labels"], target)
        assert_allclose(root["volumes/labels"].attrs["element_size_um"], [5, 4, 4])


def test_conversion_puts_x_last(tmp_path, ids):
    labels = ids((4, 5, 6))
    md.io.write(tmp_path / "a.h5", md.io.LabelFile(labels, axis_names="XYZ", spacing=(1, 2, 3)))
    with h5py.File(tmp_path / "a.h5") as root:
        assert_array_equal(root["labels"], labels.T)
        assert_allclose(root["labels"].attrs["element_size_um"], [3000, 2000, 1000])


def test_data_in_other_files_is_refused(tmp_path, ids):
    md.io.write(tmp_path / "data.h5", md.io.LabelFile(ids()))
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["link"] = h5py.ExternalLink(tmp_path / "data.h5", "labels")
        layout = h5py.VirtualLayout((2, 2), "u1")
        layout[:] = h5py.VirtualSource("absent.h5", "labels", (2, 2))
        root.create_virtual_dataset("virtual", layout)
    for key in ("link", "virtual"):
        with pytest.raises(ValueError, match=f"stores {key} in other files"):
            md.io.read(tmp_path / "a.h5", key=key)
