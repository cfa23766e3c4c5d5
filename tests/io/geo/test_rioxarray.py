"""rioxarray's rasters: their transform, coordinates and nodata."""

import numpy as np
import pytest
import rioxarray
import xarray
from numpy.testing import assert_array_equal
from rasterio import Affine

import matchdown as md
from rasters import CLASSES, NORTH_UP, ROTATED, create_raster


def open_new_raster(path, labels=CLASSES, masked=False, **options):
    create_raster(path, labels, **options).close()
    with rioxarray.open_rasterio(path, masked=masked) as array:
        return array.load()


@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED, Affine(1 / 3600, 0, 11.7, 0, -1 / 3600, 49.6)])
@pytest.mark.parametrize("factor", [(2, 5), (64, 128)])
def test_downsample_matches_raster_on_that_grid(path, transform, factor):
    source = open_new_raster(path, transform=transform)
    target = md.downsample(source, factor)
    expected_transform = transform @ Affine.scale(*factor[::-1])
    expected = open_new_raster(path.with_name("b.tif"), target.to_numpy()[0], transform=expected_transform)
    assert (target.rio.transform(), target.rio.crs) == (expected.rio.transform(), source.rio.crs)
    assert xarray.align(target, expected, join="exact")[0].shape == expected.shape
    assert source.rio.transform().almost_equals(transform)


def test_transform_follows_indexing_and_resize(path):
    source = open_new_raster(path).isel(x=slice(8, None, 2), y=slice(4, None))
    expected = NORTH_UP @ Affine.translation(7.5, 4) @ Affine.scale(8, 0.5)
    assert md.resize(source, (120, 11)).rio.transform().almost_equals(expected)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(
    ("dtype", "nodata", "masked"),
    [("u1", 255, False), ("u1", 255, True), ("f4", np.nan, False), ("f4", -3.4e38, False)],
)
def test_nodata_fills_only_fully_missing_cells(path, dtype, nodata, masked, is_lazy):
    labels = np.ones((8, 12), dtype)
    labels[:, :7] = nodata
    labels[5, 10] = 0
    source = open_new_raster(path, labels, masked, nodata=nodata)
    target = md.downsample(source.chunk() if is_lazy else source, 4)
    target.rio.to_raster(output_path := path.with_name("b.tif"))
    with rioxarray.open_rasterio(output_path, masked=True) as written:
        assert_array_equal(written[0], [[np.nan, 1, 1], [np.nan, 1, 0]])
        assert written.rio.transform() == NORTH_UP @ Affine.scale(4)


def test_explicit_background_overrides_raster_default(path):
    source = open_new_raster(path, np.uint8([[1, 1], [1, 0]]), nodata=255)
    assert (md.downsample(source, 2, background=0).item(), md.solve(source, 2).n_regions) == (1, 2)


@pytest.mark.parametrize("masked", [False, True])
def test_resample_like_equals_that_of_files(path, masked):
    source = open_new_raster(path, masked=masked, nodata=3)
    grid = {"crs": "EPSG:4326", "transform": Affine(0.0005, 0, 14.999, 0, -0.0005, 36.146)}
    reference = open_new_raster(reference_path := path.with_name("b.tif"), CLASSES[:30, :26], **grid)
    target = md.resample(source, like=reference)
    expected = md.resample(md.io.read(path), like=md.io.read(reference_path))
    assert (target.rio.transform(), target.rio.crs) == (reference.rio.transform(), reference.rio.crs)
    assert_array_equal(xarray.align(target, reference, join="exact")[0][0].fillna(3), expected.labels)


def test_resample_refuses_array_without_georeference():
    with pytest.raises(md.errors.InvalidLabelsError, match=r"rio\.write_crs"):
        md.resample(xarray.DataArray(CLASSES), spacing=2)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("matrix", "shape"),
    [
        ([[2, 1, -9], [0.5, 2, 0]], (20, 30)),
        ([[0, -1, 70], [1, 0, -3]], (9, 9)),
        ([[2, 0, 8], [0, 3, -9]], (1, 9)),
    ],
)
def test_warp_keeps_position_and_nodata(path, masked, matrix, shape):
    source = open_new_raster(path, masked=masked, nodata=255)
    target = md.warp(source, matrix, shape)
    assert_array_equal(target[0, 0, 0], np.nan if masked else 255)
    assert target.rio.crs == source.rio.crs
    # `rio.transform()` drops a quarter turn, so the attribute is read.
    transform = Affine.from_gdal(*map(float, target.spatial_ref.attrs["GeoTransform"].split()))
    for cell in (0, 0), (0, 5), (3, 0):
        row, column = np.dot(matrix, [*cell, 1]) + 0.5
        actual = transform @ (cell[1] + 0.5, cell[0] + 0.5)
        assert actual == pytest.approx(NORTH_UP @ (column, row), abs=1e-6)


def test_warp_by_coordinates_keeps_nodata_and_drops_position(path):
    source = open_new_raster(path, masked=True, nodata=255)
    target = md.warp(source, np.indices((9, 9)) - 2)
    assert np.isnan(target[0, 0, 0])
    assert target.encoding["_FillValue"] == 255
    assert "x" not in target.coords
    assert "GeoTransform" not in target.spatial_ref.attrs


def test_result_aligns_with_sliced_reference(path):
    source = open_new_raster(path)
    like = source.rio.reproject("EPSG:4326", resolution=0.0007)[:, 3::2, 7:]
    for target in md.resample(source, like=like), md.solve_resample(source, like=like).image:
        assert xarray.align(target, like, join="exact")[0].shape == like.shape
