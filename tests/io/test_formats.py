import logging
import os
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import matchdown as md
from matchdown.errors import UnsupportedFileError
from matchdown.io._atomic import write_atomically
from matchdown.io._formats import TIFF, decode
from matchdown.io._read_options import ReadOptions

NAMES = ["a.png", "a.tif", "a.ome.tiff", "a.nii", "a.nii.gz", "a.npy", "a.npz", "a.nrrd", "a.mha"]
NAMES += ["a.gif", "a.bmp", "a.mrc", "a.h5", "a.mat"]
PAIRS = {"a.hdr": ".img", "a.nhdr": ".raw.gz", "a.mhd": ".zraw"}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["?", "u2", "i8", "f2"])
def test_round_trip_with_special_characters_in_name(tmp_path, ids, name, dtype):
    path, labels = tmp_path / f"caf\u00e9 1.{name.upper()}", np.asfortranarray(ids(dtype=dtype))
    md.io.write(path, md.io.LabelFile(labels))
    assert_array_equal(md.io.read(path).labels, labels)
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match="declares 630 pixels"):
        md.io.read(path, max_pixels=629)


def check_every_truncation(path, labels):
    content = path.read_bytes()
    for length in range(0, len(content), 1 + len(content) // 60):
        path.write_bytes(content[:length])
        try:
            assert_array_equal(md.io.read(path).labels, labels, err_msg=f"at {length}")
        except ValueError as error:
            assert "truncated" in str(error)  # noqa: PT017


@pytest.mark.parametrize("name", NAMES)
def test_truncated_file_never_gives_wrong_labels(tmp_path, ids, name):
    md.io.write(tmp_path / name, md.io.LabelFile(ids()))
    check_every_truncation(tmp_path / name, ids())


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}])
def test_truncated_tiff_is_detected_with_logging_disabled(tmp_path, ids, options, compression):
    tifffile.imwrite(tmp_path / "a.tif", ids((5, 12, 12)), compression=compression, **options)
    logging.disable()
    try:
        check_every_truncation(tmp_path / "a.tif", ids((5, 12, 12)))
    finally:
        logging.disable(logging.NOTSET)


def test_tifffile_logging_works_outside_read(caplog):
    TIFF.load()
    tifffile.logger().error("of %s", "another reader")
    assert [(record.message, record.pathname) for record in caplog.records] == [
        ("of another reader", __file__)
    ]


@pytest.mark.parametrize(("name", "pixels"), PAIRS.items())
def test_detached_header_round_trips(tmp_path, ids, name, pixels):
    path, labels = tmp_path / f"caf\u00e9 1.{name}", ids((5, 6, 7), "i2")
    md.io.write(path, md.io.LabelFile(labels))
    file, part = md.io.read(path), path.with_suffix(pixels)
    assert_array_equal(file.labels, labels)
    assert file.parts == (part,)
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        md.io.read(path)
    path.unlink()
    with pytest.raises(FileExistsError):
        md.io.write(path, file)
    assert list(tmp_path.iterdir()) == [part]
    md.io.write(path, file, overwrite=True)
    part.unlink()
    with pytest.raises(ValueError, match="not a file beside it"):
        md.io.read(path)


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_detached_header_cannot_read_outside_its_directory(tmp_path, ids, name):
    md.io.write(tmp_path / name, md.io.LabelFile(ids()))
    (path := tmp_path / "below" / name).parent.mkdir()
    for prefix in ("../", f"{tmp_path}/"):
        path.write_text((tmp_path / name).read_text().replace(" a.", f" {prefix}a."))
        with pytest.raises(ValueError, match="outside its directory"):
            md.io.read(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mgz", "a.nrrd", "a.mha", "a.npz", "a.tif"])
def test_flipped_bit_never_gives_wrong_labels(tmp_path, ids, name):
    labels = ids((20, 30, 40), highest=9)
    md.io.write(path := tmp_path / name, md.io.LabelFile(labels))
    content, n_refused = path.read_bytes(), 0
    # A TIFF's tags have no checksum.
    for at in range(400, len(content), 41) if name != "a.tif" else range(300, 380):
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        try:
            assert_array_equal(md.io.read(path).labels, labels, err_msg=f"at {at}")
        except ValueError:
            n_refused += 1
    assert n_refused > 20


@pytest.mark.parametrize("name", [*NAMES, *PAIRS, "a.mgz", "a.seg.nrrd"])
def test_encoding_is_independent_of_clock(tmp_path, ids, name):
    file = md.io.LabelFile(ids() if name.endswith(("png", "gif", "bmp")) else ids((5, 6, 7)))
    md.io.write(tmp_path / name, file)
    first = (tmp_path / name).read_bytes()
    md.io.write(tmp_path / name, file, overwrite=True)
    assert (tmp_path / name).read_bytes() == first
    assert time.strftime("%Y-%m-%d", time.gmtime()).encode() not in first


@pytest.mark.parametrize(("name", "at"), [("a.png", -14), ("a.nii.gz", -6)])
def test_checksums_are_verified(tmp_path, ids, name, at):
    md.io.write(path := tmp_path / name, md.io.LabelFile(ids()))
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        md.io.read(path)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_jpeg_is_detected_with_any_suffix(tmp_path, name):
    Image.new("L", (8, 8)).save(tmp_path / name, "JPEG")
    with pytest.raises(ValueError, match=f"{name}: is a JPEG"):
        md.io.read(tmp_path / name)


def test_npz_of_several_arrays_needs_a_key(tmp_path, ids, downsample_file):
    np.savez(path := tmp_path / "a.npz", image=np.ones(3), mask=ids())
    with pytest.raises(ValueError, match=r"\['image', 'mask'\]"):
        md.io.read(path)
    out, target = downsample_file(path, 2, key="mask")
    with np.load(out) as arrays:
        assert_array_equal(arrays["mask"], target)


@pytest.mark.parametrize(
    ("value", "cause"), [({"masks": 1}, "pickled"), (["a"], "integers"), (1, "one axis")]
)
def test_npy_without_labels_is_rejected(tmp_path, value, cause):
    np.save(tmp_path / "a.npy", value)
    with pytest.raises(ValueError, match=rf"a\.npy: .*{cause}"):
        md.io.read(tmp_path / "a.npy")


def test_existing_file_survives_rejected_and_failed_writes(tmp_path, monkeypatch):
    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    (path := tmp_path / "a.npy").write_text("before")
    with pytest.raises(FileExistsError):
        md.io.write(path, md.io.LabelFile(np.ones(2)))
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        md.io.write(path, md.io.LabelFile(np.ones(2)), overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]


@pytest.mark.parametrize("has_links", [True, False])
def test_concurrently_created_file_is_not_replaced(tmp_path, monkeypatch, has_links):
    def racing(partial, content):
        partial.write_text("ours")
        path.write_text("theirs")

    def no_link(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    write_atomically(tmp_path / "free", b"ours", overwrite=False)
    path = tmp_path / "taken"
    monkeypatch.setattr(Path, "write_bytes", racing)
    with pytest.raises(FileExistsError):
        write_atomically(path, b"ours", overwrite=False)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"free": "ours", "taken": "theirs"}


def test_unsupported_file_error_names_argument(tmp_path, ids):
    np.savez(tmp_path / "a.npz", mask=ids(), other=ids())
    with pytest.raises(UnsupportedFileError, match=r'such as key="mask"$'):
        decode(tmp_path / "a.npz", ReadOptions())


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ome.tif", "a.nii.gz", "a.npz"])
def test_targets_from_version_0_1_are_readable(name):
    file = md.io.read(Path(__file__).with_name("released") / name)
    shape = (4, 6) if name in ("a.png", "a.gif", "a.bmp") else (2, 4, 6)
    assert_array_equal(file.labels, 300 * np.arange(np.prod(shape), dtype="u2").reshape(shape), strict=True)
    assert file.spacing == (None if name == "a.npz" else pytest.approx((4, 1, 0.5)[-len(shape) :]))


def test_dicom_error_names_limit(tmp_path):
    (tmp_path / "a.dcm").write_bytes(bytes(128) + b"DICM")
    with pytest.raises(UnsupportedFileError, match="DICOM SEG is not supported"):
        md.io.read(tmp_path / "a.dcm")
