import io

import mrcfile
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import matchdown as md


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "f4", ">i2"])
def test_target_keeps_voxel_size_and_origin(tmp_path, ids, downsample_file, dtype):
    labels = ids((6, 9, 12), dtype, highest=100)
    with mrcfile.new(tmp_path / "a.mrc", labels) as mrc:
        mrc.voxel_size = (2, 3, 5)
        mrc.header.origin = (10, 20, 30)
    file = md.io.read(tmp_path / "a.mrc")
    assert_array_equal(file.labels, labels)
    assert_allclose(file.spacing, [5e-7, 3e-7, 2e-7])
    path, target = downsample_file(tmp_path / "a.mrc", (2, 3, 4))
    assert mrcfile.validate(path, io.StringIO())
    with mrcfile.open(path) as mrc:
        assert_array_equal(mrc.data, target)
        assert_allclose(mrc.voxel_size.item(), (8, 9, 10))
        assert_allclose(mrc.header.origin.item(), (13, 23, 32.5))


def test_permuted_axes_and_start_indices_keep_position(tmp_path, ids, downsample_file):
    with mrcfile.new(tmp_path / "a.mrc", ids((6, 8, 12), "i2")) as mrc:
        mrc.header.mapc, mrc.header.mapr, mrc.header.maps = 3, 1, 2
        mrc.voxel_size = (2, 3, 5)
        mrc.nstart = (1, 10, 100)
    assert md.io.read(tmp_path / "a.mrc").axis_names == "YXZ"
    path, target = downsample_file(tmp_path / "a.mrc", (1, 1, 3))
    with mrcfile.open(path) as mrc:
        assert_array_equal(mrc.data, target)
        assert (mrc.header.mapc, mrc.header.mapr, mrc.header.maps) == (3, 1, 2)
        assert_allclose(mrc.voxel_size.item(), (2, 3, 15))
        assert_allclose(mrc.header.origin.item(), (20, 300, 10))


@pytest.mark.parametrize(("flags", "expected"), [(0, 200), (1, -56)])
def test_imod_flag_selects_signed_bytes(tmp_path, flags, expected):
    mrcfile.write(path := tmp_path / "a.rec", np.full((2, 3, 4), -56, "i1"))
    content = bytearray(path.read_bytes())
    content[152:160] = b"IMOD" + flags.to_bytes(4, "little")
    path.write_bytes(content)
    file = md.io.read(path)
    assert (file.labels[0, 0, 0], file.spacing) == (expected, None)


def test_conversion_keeps_x_as_columns(tmp_path, ids):
    labels = ids((4, 5, 6), "i8")
    md.io.write(tmp_path / "a.mrc", md.io.LabelFile(labels, axis_names="XYZ", spacing=(1e-6, 2e-6, 3e-6)))
    with mrcfile.open(tmp_path / "a.mrc") as mrc:
        assert_array_equal(mrc.data, labels.T)
        assert_allclose(mrc.voxel_size.item(), (10, 20, 30))
    with pytest.raises(ValueError, match="do not fit an MRC file"):
        md.io.write(tmp_path / "b.mrc", md.io.LabelFile(labels + 2**40))
