"""`resample` of map rasters, against GDAL's positions."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.warp import Resampling, calculate_default_transform, reproject, transform
from scipy.ndimage import maximum_filter

import matchdown as md
from rasters import CLASSES, create_raster, read_new_raster

UTM = ("EPSG:32632", Affine(30, 0, 7e5, 0, -30, 5.5e6))
DEGREES = ("EPSG:4326", Affine(1 / 3600, 0, 11.7, 0, -1 / 3600, 49.6))
EAST_OF_ANTIMERIDIAN = ("EPSG:4326", Affine(0.001, 0, 179.9, 0, -0.001, -16))
SIZE = 240


def make_reference(path, source_crs, source_transform, crs, factor):
    bounds = rasterio.transform.array_bounds(SIZE, SIZE, source_transform)
    fine, width, height = calculate_default_transform(source_crs, crs, SIZE, SIZE, *bounds)
    labels = np.zeros((int(height / factor) + 1, int(width / factor) + 1), "u1")
    return read_new_raster(path, labels, crs=crs, transform=fine @ Affine.scale(factor))


@pytest.mark.parametrize(
    ("source_grid", "crs"),
    [
        (UTM, "EPSG:32633"),
        (UTM, "EPSG:4326"),
        (UTM, "EPSG:3035"),
        (DEGREES, "EPSG:32632"),
        (DEGREES, "EPSG:4326"),
        (EAST_OF_ANTIMERIDIAN, "EPSG:32760"),
    ],
)
# A single pixel that straddles two cells may take either, so its bound includes half a rotated pixel.
@pytest.mark.parametrize(("width", "max_error"), [(11, 0.5), (1, 0.5 + 0.75 / 4.3)])
def test_squares_lie_within_half_a_cell_of_gdal(path, source_grid, crs, width, max_error):
    source_crs, source_transform = source_grid
    labels = np.zeros((SIZE, SIZE), "u2")
    rows, columns = np.mgrid[15:SIZE:23, 12:SIZE:27].reshape(2, -1)
    labels[rows, columns] = np.arange(len(rows)) + 1
    labels = maximum_filter(labels, width)
    source = read_new_raster(path, labels, crs=source_crs, transform=source_transform)
    reference = make_reference(path.with_name("b.tif"), source_crs, source_transform, crs, 4.3)
    md.io.write(path.with_name("c.tif"), md.resample(source, like=reference))

    with rasterio.open(path.with_name("b.tif")) as expected, rasterio.open(path.with_name("c.tif")) as target:
        assert (target.crs, target.transform, target.shape) == (
            expected.crs,
            expected.transform,
            expected.shape,
        )
        cells = target.read(1)
        points = transform(source_crs, crs, *source_transform @ (columns + 0.5, rows + 0.5))
        positions = np.transpose(~target.transform @ tuple(np.array(points)))[:, ::-1]
    centers = [np.argwhere(cells == label).mean(axis=0) + 0.5 for label in labels[rows, columns]]
    assert np.abs(centers - positions).max() <= max_error
    assert np.abs((centers - positions).mean(axis=0)).max() < 0.1


def test_reprojection_agrees_with_gdal_and_fills_with_nodata(path):
    labels = np.random.default_rng(0).integers(0, 9, (6, 6), "u1").repeat(40, 0).repeat(40, 1)
    source = read_new_raster(path, labels, crs=UTM[0], transform=UTM[1], nodata=255)
    reference = make_reference(path.with_name("b.tif"), *UTM, "EPSG:3413", 2)
    expected = np.empty_like(reference.labels)
    with rasterio.open(path) as dataset, rasterio.open(path.with_name("b.tif")) as grid:
        keywords = {"dst_crs": grid.crs, "dst_transform": grid.transform, "resampling": Resampling.nearest}
        reproject(rasterio.band(dataset, 1), expected, **keywords)
    target = md.resample(source, like=reference)
    assert target.labels[0, 0] == expected[0, 0] == 255
    assert (target.labels == expected).mean() > 0.97


def test_reference_transform_is_exact(path):
    source = read_new_raster(path, transform=Affine(30, 0, 500007.3, 0, -30, 4e6))
    expected = Affine(250, 0, 500000.1, 0, -250, 3999999.7)
    reference = read_new_raster(path.with_name("b.tif"), CLASSES[:7, :11], transform=expected)
    md.io.write(path, md.resample(source, like=reference), overwrite=True)
    with rasterio.open(path) as target:
        assert target.transform == expected


@pytest.mark.parametrize(("grid", "spacing", "step"), [(UTM, "250m", 250), (DEGREES, "0.001deg", 0.001)])
def test_spacing_gives_exact_steps_and_keeps_corner(path, grid, spacing, step):
    source = read_new_raster(path, crs=grid[0], transform=grid[1])
    md.io.write(path, md.resample(source, spacing=spacing), overwrite=True)
    with rasterio.open(path) as target:
        assert target.transform == Affine(step, 0, grid[1].c, 0, -step, grid[1].f)


def test_reference_without_crs_takes_that_of_source(path):
    source = read_new_raster(path, crs=DEGREES[0], transform=DEGREES[1])
    expected = DEGREES[1] @ Affine.scale(4)
    reference = read_new_raster(path.with_name("b.tif"), CLASSES[::4, ::4], crs=None, transform=expected)
    md.io.write(path, md.resample(source, like=reference), overwrite=True)
    with rasterio.open(path) as target:
        assert (target.crs, target.transform) == (CRS.from_epsg(4326), expected)
        assert_array_equal(target.read(1), CLASSES[::4, ::4])


def test_points_outside_the_projection_become_nan(path):
    globe = read_new_raster(path, crs="EPSG:4326", transform=Affine(3.75, 0, -180, 0, -2.8125, 90))._spatial
    disc = read_new_raster(path.with_name("b.tif"), crs="+proj=ortho +R=6378137")._spatial
    longitudes = np.array([30, 170, -30, -120, 100])
    points = np.stack([longitudes, np.zeros(5)]) * globe.map_crs.millimeters_per_unit
    expected = np.where(np.abs(longitudes) < 90, 6378137e3 * np.sin(np.radians(longitudes)), np.nan)
    assert_allclose(globe.find_crs_mapping(disc).map_points(points)[0], expected)


def test_unrelated_crs_is_refused(path):
    source = read_new_raster(path)
    create_raster(path, crs='LOCAL_CS["site",UNIT["metre",1]]').close()
    with pytest.raises(md.errors.InvalidLabelsError, match="cannot be transformed"):
        md.resample(source, like=md.io.read(path))


@pytest.mark.parametrize(("west", "width"), [(-180, 12), (-120, 3), (30, 3), (330, 3)])
def test_longitudes_wrap_within_one_crs(path, west, width):
    sectors = np.arange(12, dtype="u1")
    labels = np.kron(sectors, np.ones((30, 10), "u1"))
    source = read_new_raster(path, labels, crs="EPSG:4326", transform=Affine(3, 0, 0, 0, -3, 90), nodata=255)
    grid = Affine(30, 0, west, 0, -30, 90)
    like = read_new_raster(
        path.with_name("b.tif"), np.zeros((3, width), "u1"), crs="EPSG:4326", transform=grid
    )
    target = md.resample(source, like=like)
    assert target.labels.tolist() == [np.roll(sectors, -west // 30)[:width].tolist()] * 3
    assert np.array_equal(target.affine, like.affine)


def test_transform_out_of_plane_is_named_in_error(path):
    with pytest.raises(md.errors.InvalidOptionError, match="transform tilts"):
        md.resample(read_new_raster(path), transform=np.eye(4)[[2, 1, 0, 3]])
