import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal

import matchdown as md


def make_header(labels, data_file, element_type="MET_UCHAR", **fields):
    fields = {"ObjectType": "Image", "NDims": labels.ndim, **fields}
    fields |= {"DimSize": " ".join(map(str, labels.shape[::-1])), "ElementType": element_type}
    return "".join(f"{key} = {value}\n" for key, value in (fields | {"ElementDataFile": data_file}).items())


def read_with_itk(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


@pytest.mark.parametrize("size_ratio", [None, 0.5, 1, 2])
def test_compressed_data_size_does_not_change_labels(tmp_path, ids, size_ratio):
    labels = ids((16, 32, 40))
    compressed = zlib.compress(labels.tobytes())
    fields = {"CompressedDataSize": int(size_ratio * len(compressed))} if size_ratio else {}
    header = make_header(labels, "LOCAL", BinaryData=True, CompressedData=True, **fields)
    (tmp_path / "a.mha").write_bytes(header.encode() + compressed)
    assert_array_equal(md.io.read(tmp_path / "a.mha").labels, labels, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_files_written_by_itk_are_read(tmp_path, ids, dtype, is_compressed):
    labels = ids((4, 5, 6), dtype, highest=100)
    sitk.WriteImage(sitk.GetImageFromArray(labels), tmp_path / "a.mhd", is_compressed)
    assert_array_equal(md.io.read(tmp_path / "a.mhd").labels, labels, strict=True)


@pytest.mark.parametrize(
    ("dtype", "element_type", "prefix", "fields"),
    [
        (">u2", "MET_USHORT", b"", {"ElementByteOrderMSB": True}),
        (">i4", "MET_INT", b"", {"BinaryDataByteOrderMSB": True}),
        ("<u2", "MET_USHORT", b"", {"BinaryDataByteOrderMSB": False, "ElementByteOrderMSB": True}),
        ("<i4", "MET_LONG", b"", {}),
        ("u1", "MET_UCHAR", b"skipped", {"HeaderSize": 7}),
        ("u1", "MET_UCHAR", b"skipped", {"HeaderSize": -1}),
    ],
)
def test_raw_layouts_agree_with_itk(tmp_path, ids, dtype, element_type, prefix, fields):
    labels = ids((4, 5, 6), dtype)
    (tmp_path / "a.raw").write_bytes(prefix + labels.tobytes())
    (path := tmp_path / "a.mhd").write_text(make_header(labels, "a.raw", element_type, **fields))
    assert_array_equal(read_with_itk(path), labels)
    assert_array_equal(md.io.read(path).labels, labels)


def test_text_data_is_read(tmp_path, ids):
    labels = ids((4, 5))
    text = make_header(labels, "LOCAL", BinaryData=False) + " ".join(map(str, labels.flat)) + "\n"
    (tmp_path / "a.mha").write_text(text)
    assert_array_equal(md.io.read(tmp_path / "a.mha").labels, labels)


@pytest.mark.parametrize(
    "data_file", ["LIST\ns1.raw\ns2.raw\ns3.raw", "LIST 2D\ns1.raw\r\ns2.raw\r\ns3.raw", "s%d.raw 1 3 1"]
)
def test_slice_files_agree_with_itk(tmp_path, ids, data_file):
    labels = ids((3, 5, 6)) + np.arange(3, dtype="u1")[:, None, None]
    parts = tuple(tmp_path / f"s{number}.raw" for number in (1, 2, 3))
    for part, plane in zip(parts, labels, strict=True):
        plane.tofile(part)
    (path := tmp_path / "a.mhd").write_text(make_header(labels, data_file))
    assert_array_equal(read_with_itk(path), labels)
    assert_array_equal(md.io.read(path).labels, labels)
    assert md.io.read(path).parts == parts
    parts[1].write_bytes(b"1")
    with pytest.raises(ValueError, match="truncated"):
        md.io.read(path)


@pytest.mark.parametrize(
    ("names", "cause"), [("s.raw", "names 1 data files"), ("s.raw\n../s.raw", "outside its directory")]
)
def test_invalid_list_is_refused(tmp_path, ids, names, cause):
    ids((5, 6)).tofile(tmp_path / "s.raw")
    (tmp_path / "a.mhd").write_text(make_header(ids((2, 5, 6)), f"LIST\n{names}"))
    with pytest.raises(ValueError, match=cause):
        md.io.read(tmp_path / "a.mhd")
