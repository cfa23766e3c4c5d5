"""Each name that `list_dropped_metadata` returns is checked against what a round trip loses."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

import matchdown as md
from matchdown.io._formats import list_dropped_metadata

AFFINES = {
    "LPS": [[-2, 0, 0, 5], [0, -3, 0, 6], [0, 0, 4, 7], [0, 0, 0, 1]],
    "mirrored": [[2, 0, 0, 5], [0, -3, 0, 6], [0, 0, 4, 7], [0, 0, 0, 1]],
    "rotated": [[0, 3, 0, 5], [-2, 0, 0, 6], [0, 0, 4, 7], [0, 0, 0, 1]],
}
VOLUME_SUFFIXES = [".tif", ".ome.tif", ".nii", ".hdr", ".mgz", ".nrrd", ".mha", ".mrc", ".h5", ".mat", ".npy"]


@pytest.mark.parametrize("suffix", VOLUME_SUFFIXES)
@pytest.mark.parametrize("kind", AFFINES)
def test_geometry_is_dropped_only_if_listed(tmp_path, ids, suffix, kind):
    file = md.io.LabelFile(ids((4, 5, 6)), axis_names="XYZ", affine=AFFINES[kind])
    md.io.write(path := tmp_path / f"a{suffix}", file)
    written = md.io.read(path).transposed("XYZ")
    dropped = list_dropped_metadata(file, path)
    assert ("spacing" in dropped) == (written.spacing is None)
    assert ("position" in dropped) == (not written.is_placed)
    if written.is_placed:
        assert ("orientation" in dropped) == (not np.allclose(written.affine, file.affine, atol=1e-4))


def test_store_drops_orientation_and_palette(ids):
    palette = np.zeros((256, 3), "u1")
    file = md.io.LabelFile(ids((4, 5, 6)), axis_names="XYZ", affine=AFFINES["rotated"], palette=palette)
    assert list_dropped_metadata(file, None) == ("orientation", "palette")
    assert list_dropped_metadata(md.io.LabelFile(ids()), None) == ()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("b.png", ()),
        ("b.tif", ("transparency",)),
        ("b.gif", ("transparency", "EXIF orientation")),
        ("b.npy", ("palette", "transparency", "EXIF orientation")),
    ],
)
def test_png_metadata_is_listed(tmp_path, ids, name, expected):
    image = Image.fromarray(ids(highest=1))
    image.putpalette([0, 0, 0, 255, 0, 0])
    exif = Image.Exif()
    exif[274] = 6
    image.save(tmp_path / "a.png", transparency=bytes([0, 128]), exif=exif)
    assert list_dropped_metadata(md.io.read(tmp_path / "a.png"), Path(name)) == expected


def test_segment_names_are_kept_only_by_nrrd(tmp_path, ids):
    md.io.write(tmp_path / "a.seg.nrrd", md.io.LabelFile(ids((4, 5, 6))))
    file = md.io.read(tmp_path / "a.seg.nrrd")
    assert list_dropped_metadata(file, Path("b.nii")) == ("segment names",)
    assert list_dropped_metadata(file, Path("b.nrrd")) == ()


@pytest.mark.parametrize("suffix", [".png", ".gif", ".bmp", ".tif", ".npy"])
def test_nodata_is_dropped_only_if_listed(tmp_path, ids, suffix):
    profile = {"width": 30, "height": 21, "count": 1, "dtype": "uint8", "crs": "EPSG:32612", "nodata": 200}
    transform = rasterio.Affine(30, 0, 1000, 0, -30, 2000)
    with rasterio.open(tmp_path / "a.tif", "w", transform=transform, **profile) as dataset:
        dataset.write(ids(), 1)
    file = md.io.read(tmp_path / "a.tif")
    md.io.write(path := tmp_path / f"b{suffix}", file)
    assert ("nodata" in list_dropped_metadata(file, path)) == (md.io.read(path).nodata != (200,))
