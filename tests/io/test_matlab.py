import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown.io._formats import find_primary_file


@pytest.mark.parametrize("dtype", ["?", "u2", "f8"])
def test_only_map_keeps_name_and_class(tmp_path, ids, downsample_file, dtype):
    labels = ids(dtype=dtype)
    scipy.io.savemat(tmp_path / "a.mat", {"inst_map": labels, "types": np.arange(5), "name": "slide"})
    written = scipy.io.loadmat(downsample_file(tmp_path / "a.mat", 2)[0], mat_dtype=True)
    assert_array_equal(written["inst_map"], md.downsample(labels, 2), strict=True)


def test_key_selects_array_and_struct_is_refused(tmp_path, ids):
    scipy.io.savemat(path := tmp_path / "a.mat", {"a": ids(), "b": ids().T, "GTcls": {"map": ids()}})
    assert_array_equal(md.io.read(path, key="b").labels, ids().T)
    with pytest.raises(ValueError, match=r"holds the arrays \['a', 'b'\]"):
        md.io.read(path)
    with pytest.raises(ValueError, match="GTcls is struct"):
        md.io.read(path, key="GTcls")


def test_version_7_3_has_matlab_axis_order(tmp_path, ids):
    labels = ids((4, 5, 6), "u2")
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as root:
        root["labels"] = labels.T
        root["labels"].attrs["MATLAB_class"] = np.bytes_("uint16")
        root.create_group("options").attrs["MATLAB_class"] = np.bytes_("struct")
        root.create_group("#refs#")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_array_equal(md.io.read(path).labels, labels, strict=True)


def test_spm_affine_belongs_to_analyze_header(tmp_path, ids):
    scipy.io.savemat(path := tmp_path / "a.mat", {"M": np.eye(4)})
    assert find_primary_file(path) == path
    md.io.write(tmp_path / "a.hdr", md.io.LabelFile(ids((4, 5, 6))))
    assert find_primary_file(path) == tmp_path / "a.hdr"
