import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import matchdown as md
from matchdown.io._read_options import ReadOptions
from matchdown.io._stack import open_stack


def save_slices(directory, names, slices):
    for name, pixels in zip(names, slices, strict=False):
        Image.fromarray(pixels).save(directory / name)


@pytest.mark.parametrize(
    "pattern", ["{}.png", "Scan 2_z{}.PNG", "s{0}_at_{0}5um.tif", "{:04}.tif", "z{}0.png"]
)
def test_slices_are_sorted_naturally(tmp_path, ids, pattern):
    labels = ids((12, 8, 10))
    save_slices(tmp_path, [pattern.format(z + 1) for z in range(12)], labels)
    (tmp_path / "._1.png").touch()
    (tmp_path / "notes.txt").touch()
    file = md.io.read_stack(tmp_path)
    assert (file.axes, file.axis_names, file.spacing, len(file.parts)) == ((0, 1, 2), "ZYX", None, 12)
    assert_array_equal(file.labels, labels, strict=True)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["z1.png", "z2.png", "z4.png"], "lacks a slice between z2.png and z4.png"),
        (["s3_z120.png", "s4_z160.png", "s9_z360.png"], "lacks a slice between s4_z160.png and s9_z360.png"),
        (["z0.25.png", "z0.5.png", "z1.png"], "lacks a slice between z0.5.png and z1.png"),
        (["z1.png", "z01.png", "z2.png"], "not numbered as slices"),
        (["z1.png", "z2.png", "z2_copy.png"], "not numbered as slices"),
        (["t1_z1.png", "t1_z2.png", "t2_z1.png", "t2_z2.png"], "several series"),
        (["z1.png", "z2.tif"], "several formats"),
    ],
)
def test_irregular_series_must_be_listed(tmp_path, ids, names, cause):
    labels = ids((len(names), 8, 10))
    save_slices(tmp_path, names, labels)
    with pytest.raises(ValueError, match=cause):
        md.io.read_stack(tmp_path)
    assert_array_equal(md.io.read_stack(tmp_path / name for name in names).labels, labels)


@pytest.mark.parametrize(
    "stems",
    [
        ["z0.25", "z0.5"],
        ["z0.25", "z0.5", "z0.75", "z1", "z1.25"],
        ["z0.33", "z0.67", "z1.00", "z1.33"],
        ["1.2.9", "1.2.10", "1.2.11"],
        ["s1.9", "s1.10"],
        ["s1_z400", "s2_z360", "s3_z320"],
        ["s1_time103", "s2_time150", "s3_time377"],
    ],
)
def test_decimal_and_paired_numbers_give_slice_order(tmp_path, stems):
    save_slices(tmp_path, [f"{stem}.png" for stem in stems], np.arange(len(stems), dtype="u1")[:, None, None])
    assert md.io.read_stack(tmp_path).labels.ravel().tolist() == list(range(len(stems)))


def test_mixed_bit_depths_are_promoted(tmp_path):
    save_slices(
        tmp_path, ["0.png", "1.png", "2.png"], [np.array([[True]]), np.uint8([[200]]), np.uint16([[300]])]
    )
    assert md.io.read_stack(tmp_path).labels.ravel().tolist() == [1, 200, 300]


def test_gray_slice_in_color_stack_has_rgb_ids(tmp_path):
    save_slices(tmp_path, ["0.png", "1.png"], np.uint8([[[[9, 9, 9], [0, 0, 0]]], [[[9, 9, 9], [1, 0, 0]]]]))
    assert md.io.read_stack(tmp_path).labels.tolist() == [[[0x090909, 0]], [[0x090909, 1]]]


def test_error_names_invalid_slice(tmp_path, ids):
    with pytest.raises(ValueError, match="no label files"):
        md.io.read_stack(tmp_path)
    save_slices(tmp_path, ["0.png", "1.png"], [ids((8, 10)), ids((8, 9))])
    with pytest.raises(ValueError, match=r"1\.png differs from the first slice in its shape"):
        md.io.read_stack(tmp_path)
    with pytest.raises(ValueError, match="160 pixels"):
        md.io.read_stack(tmp_path, max_pixels=100)
    (tmp_path / "1.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"1\.png is truncated"):
        md.io.read_stack(tmp_path)


@pytest.mark.parametrize("kind", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("name", ["a.tif", "a.nii", "a.nrrd"])
def test_stack_is_written_without_z_spacing(tmp_path, ids, kind, name):
    labels = ids((6, 8, 10))
    metadata = {"PhysicalSizeX": 1, "PhysicalSizeY": 1} if "ome" in kind else {"unit": "um"}
    for z, plane in enumerate(labels):
        tifffile.imwrite(tmp_path / f"{z}.tif", plane, resolution=(4, 4), metadata=dict(metadata), **kind)
    volume = md.io.read_stack(tmp_path)
    md.io.write(tmp_path / name, volume.with_target(target := md.downsample(volume.labels, 2)))
    written = md.io.read(tmp_path / name).transposed("ZYX")
    assert_array_equal(written.labels, target)
    assert written.spacing == (None if name == "a.tif" else (2, 2, 2))


def test_lazy_stack_reads_and_validates_on_demand(tmp_path, ids):
    pytest.importorskip("dask")
    labels, names = ids((3, 8, 10)), [f"{z}.png" for z in range(4)]
    save_slices(tmp_path, names, [*labels, np.full((8, 10), 300, "u2")])
    volume = open_stack([tmp_path / name for name in names], ReadOptions()).labels
    assert_array_equal(volume[:3].compute(), labels, strict=True)
    with pytest.raises(ValueError, match=r"3\.png has ids that do not fit uint8"):
        volume.compute()
