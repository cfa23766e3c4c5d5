"""The objective and the default levels of `downsample` and `pyramid`."""

import nibabel
import numpy as np
import pytest
import rasterio
import tensorstore
import tifffile
import zarr
from numpy.testing import assert_array_equal

import matchdown as md


def make_nuclei(shape, spacing=12, side=5):
    """Return squares with distinct ids, at seeded random offsets from a regular grid."""
    rng = np.random.default_rng(0)
    labels = np.zeros(shape, np.uint32)
    corners = np.indices([length // spacing for length in shape]).reshape(2, -1).T * spacing
    for label, (top, left) in enumerate(corners + rng.integers(0, spacing - side, corners.shape), 1):
        labels[top : top + side, left : left + side] = label
    return labels


def read_tiff_levels(name):
    with tifffile.TiffFile(name) as tiff:
        return [level.asarray() for level in tiff.series[0].levels]


def read_zarr_levels(name):
    group = zarr.open_group(name, mode="r")
    attributes = group.attrs.get("ome", group.attrs)
    return [group[dataset["path"]][...] for dataset in attributes["multiscales"][0]["datasets"]]


def read_precomputed_level(name, index):
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{name}/", "scale_index": index}
    return tensorstore.open(spec).result().read().result().squeeze().T


def assert_levels_equal(levels, expected_levels):
    for level, expected in zip(levels, expected_levels, strict=True):
        assert_array_equal(level, expected)


@pytest.mark.parametrize("preserve", ["regions", "area", "auto"])
def test_preserve_option_matches_library(run_cli, save_labels, preserve):
    labels = save_labels("a.tif", make_nuclei((96, 120)))
    expected_levels = md.pyramid(labels, [2, 16], preserve=preserve)
    run_cli(f"downsample a.tif b.tif --factor 16 --preserve {preserve}")
    run_cli(f"pyramid a.tif levels --factors 2 16 --preserve {preserve}")
    run_cli(f"pyramid a.tif c.ome.tif --factors 2 16 --preserve {preserve}")
    assert_array_equal(tifffile.imread("b.tif"), expected_levels[1])
    assert_levels_equal([tifffile.imread(f"levels/{factor}/a.tif") for factor in (2, 16)], expected_levels)
    assert_levels_equal(read_tiff_levels("c.ome.tif")[1:], expected_levels)


def test_preserve_area_rejects_max_changed(run_cli, save_labels):
    save_labels("a.tif")
    stderr = run_cli("downsample a.tif b.tif --factor 2 --preserve area --max-changed 0.1", 1).stderr
    assert "--max-changed 0.1 cannot be combined with --preserve area" in stderr


def test_default_objective_is_auto_only_for_multiscale_file(run_cli, save_labels):
    labels = save_labels("a.tif", make_nuclei((96, 120)))
    run_cli("pyramid a.tif levels --factors 16")
    run_cli("pyramid a.tif b.ome.tif --factors 16")
    regions_target = md.downsample(labels, 16)
    area_target = md.downsample(labels, 16, preserve="area")
    assert np.count_nonzero(regions_target) > 3 * np.count_nonzero(area_target)
    assert_array_equal(tifffile.imread("levels/16/a.tif"), regions_target)
    assert_array_equal(read_tiff_levels("b.ome.tif")[1], area_target)


def test_default_levels_are_equal_in_tiff_zarr_and_precomputed(run_cli, save_labels, tmp_path):
    labels = save_labels("a.tif", make_nuclei((96, 9000)))
    expected_levels = [labels, *md.pyramid(labels, [2, 4, 8, 16], preserve="auto")]
    assert not np.array_equal(expected_levels[-1], md.downsample(labels, 16))
    result = run_cli("pyramid a.tif b.ome.tif --json").json
    assert [level["factor"] for level in result["levels"]] == [[2, 2], [4, 4], [8, 8], [16, 16]]
    assert_levels_equal(read_tiff_levels("b.ome.tif"), expected_levels)
    run_cli("pyramid a.tif b.ome.zarr")
    assert_levels_equal(read_zarr_levels("b.ome.zarr"), expected_levels)
    run_cli("pyramid a.tif b.precomputed")
    levels = [read_precomputed_level(tmp_path / "b.precomputed", index) for index in range(5)]
    assert_levels_equal(levels, expected_levels)


@pytest.mark.parametrize(("z_spacing", "side"), [(1, 300), (0.1, 8)])
def test_default_tiff_levels_keep_every_slice(run_cli, z_spacing, side):
    labels = make_nuclei((side, 24), spacing=8)[..., None].repeat(6, 2)
    nibabel.Nifti1Image(labels, np.diag([1, 1, z_spacing, 1])).to_filename("a.nii")
    run_cli("pyramid a.nii b.ome.tif")
    shapes = [level.shape for level in read_tiff_levels("b.ome.tif")]
    assert shapes[:2] == [(6, 24, side), (6, 12, side // 2)]
    assert {shape[0] for shape in shapes} == {6}


def test_geotiff_pyramid_is_cloud_optimized(run_cli):
    labels = make_nuclei((601, 2101)).astype(np.uint16)
    transform = rasterio.Affine(30, 0, 500_000, 0, -30, 5_000_000)
    profile = {"width": 2101, "height": 601, "count": 1, "dtype": "uint16", "crs": "EPSG:32632"}
    with rasterio.open("a.tif", "w", transform=transform, **profile) as dataset:
        dataset.write(labels, 1)
    run_cli("pyramid a.tif b.tif")
    with rasterio.open("b.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.overviews(1), dataset.transform, dataset.crs) == ([2, 4], transform, "EPSG:32632")
    with rasterio.open("b.tif", overview_level=1) as dataset:
        assert_array_equal(dataset.read(1), md.downsample(labels, shape=(151, 526), preserve="auto"))
