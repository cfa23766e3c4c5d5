"""--spacing and --like on georeferenced rasters."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.warp import Resampling, calculate_default_transform, reproject

SOURCE_CRS = "EPSG:32632"
SOURCE_TRANSFORM = rasterio.Affine(30, 0, 730_000, 0, -30, 5_000_000)
SOURCE_LABELS = np.arange(1, 17, dtype=np.uint8).reshape(4, 4).repeat(50, 0).repeat(50, 1)


def save_raster(name, pixels, crs=SOURCE_CRS, transform=SOURCE_TRANSFORM):
    Path(name).parent.mkdir(exist_ok=True)
    height, width = pixels.shape
    with rasterio.open(name, "w", "GTiff", width, height, 1, crs, transform, pixels.dtype) as dataset:
        dataset.write(pixels, 1)


def save_reference(name, crs):
    """Write a raster in `crs` that covers the source, and return its transform."""
    bounds = rasterio.transform.array_bounds(200, 200, SOURCE_TRANSFORM)
    transform, *_ = calculate_default_transform(
        SOURCE_CRS, crs, 200, 200, *bounds, dst_width=40, dst_height=40
    )
    save_raster(name, np.zeros((40, 40), np.float32), crs, transform)
    return transform


def test_spacing_in_meters_requires_unit(run_cli):
    save_raster("a.tif", SOURCE_LABELS)
    assert "250m" in run_cli("downsample a.tif b.tif --spacing 250", 1).stderr
    run_cli("downsample a.tif b.tif --spacing 250m")
    with rasterio.open("b.tif") as dataset:
        assert (dataset.shape, dataset.res, dataset.crs) == ((24, 24), (250, 250), SOURCE_CRS)


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326"])
def test_like_in_other_crs_matches_gdal(run_cli, crs):
    save_raster("a.tif", SOURCE_LABELS)
    transform = save_reference("ref.tif", crs)
    run_cli("downsample a.tif b.tif --like ref.tif")
    expected, _ = reproject(
        SOURCE_LABELS,
        np.zeros((40, 40), np.uint8),
        src_crs=SOURCE_CRS,
        src_transform=SOURCE_TRANSFORM,
        dst_crs=crs,
        dst_transform=transform,
        resampling=Resampling.nearest,
    )
    with rasterio.open("b.tif") as dataset:
        assert (dataset.crs, dataset.transform) == (crs, transform)
        assert np.mean(dataset.read(1) == expected) > 0.95


def test_joint_masks_take_crs_of_reference(run_cli):
    for label in (6, 7):
        save_raster(f"in/{label}.tif", np.uint8(label == SOURCE_LABELS))
    transform = save_reference("ref.tif", "EPSG:32633")
    run_cli("downsample in out --like ref.tif --joint")
    with rasterio.open("out/7.tif") as dataset:
        assert (dataset.crs, dataset.transform) == ("EPSG:32633", transform)
        assert dataset.read(1).sum() * dataset.res[0] * dataset.res[1] == pytest.approx(1500**2, rel=0.15)


def test_like_with_equal_coordinates_in_other_crs_is_rejected(run_cli):
    save_raster("a.tif", SOURCE_LABELS)
    save_raster("ref.tif", SOURCE_LABELS, "EPSG:32633")
    assert "overlap" in run_cli("downsample a.tif b.tif --like ref.tif", 1).stderr
    assert not Path("b.tif").exists()


def test_overwrite_deletes_stale_overviews(run_cli):
    save_raster("a.tif", SOURCE_LABELS)
    run_cli("downsample a.tif b.tif --factor 2")
    save_raster("b.tif.ovr", SOURCE_LABELS[::4, ::4])
    run_cli("downsample a.tif b.tif --factor 2 --overwrite")
    assert Path("b.tif.ovr").exists()
    run_cli("downsample a.tif b.tif --factor 5 --overwrite")
    assert not Path("b.tif.ovr").exists()
