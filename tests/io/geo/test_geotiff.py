"""GeoTIFF and world files, as GDAL writes and reads them."""

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from rasterio.crs import CRS
from rio_cogeo import cog_validate

import matchdown as md
from rasters import CLASSES, NORTH_UP, ROTATED, create_raster, downsample_raster, read_new_raster


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("u1", 255),
        ("i2", -9999),
        ("f4", -9999),
        ("f4", -3.4e38),
        ("f4", np.finfo("f4").min),
        ("f4", np.nan),
        ("f8", -1.7e308),
        ("u1", None),
        ("f4", None),
    ],
)
def test_nodata_fills_only_fully_missing_cells(path, dtype, nodata):
    valid = np.ones(CLASSES.shape, bool)
    valid[:11] = False
    valid[20:, 1::2] = False
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        create_raster(
            path, np.where(valid, CLASSES.astype(dtype), nodata or 1).astype(dtype), nodata=nodata
        ) as source,
    ):
        if nodata is None:
            source.write_mask(valid)
    with downsample_raster(path) as target, rasterio.open(path) as source:
        masked = target.read(1, masked=True)
        assert_array_equal(masked.mask.all(axis=1), np.arange(16) < 2)
        assert_array_equal(masked.compressed(), CLASSES[8::4, ::4].ravel())
        assert target.dtypes == source.dtypes
        if nodata is not None:
            assert_array_equal(target.nodata, source.nodata)


@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED])
@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_geotiff_keeps_georeferencing_and_band_tags(path, transform, kind):
    with create_raster(path, transform=transform) as source:
        source.update_tags(AREA_OR_POINT=kind, YEAR="2020")
        source.update_tags(1, CLASS_1="for\u00eat", STATISTICS_MEAN="1.5")
        source.set_band_description(1, "land cover")
    with downsample_raster(path, (2, 8)) as target:
        assert target.transform.almost_equals(transform @ Affine.scale(8, 2))
        assert (target.crs, target.descriptions) == (CRS.from_epsg(32633), ("land cover",))
        assert (target.tags()["YEAR"], target.tags(1)) == ("2020", {"CLASS_1": "for\u00eat"})
    assert_allclose(md.io.read(path).affine[:2, 3] / 1e3, transform @ (0.5, 0.5))


def test_with_affine_writes_reference_transform(path):
    create_raster(path).close()
    create_raster(reference_path := path.with_name("b.tif"), CLASSES[:9], transform=ROTATED).close()
    md.io.write(
        path, md.io.read(path).with_affine(CLASSES[:9], md.io.read(reference_path).affine), overwrite=True
    )
    with rasterio.open(path) as written:
        assert written.transform.almost_equals(ROTATED)


@pytest.mark.parametrize(
    ("name", "options"), [("a.tif", {"PROFILE": "BASELINE", "TFW": "YES"}), ("a.png", {"WORLDFILE": "YES"})]
)
def test_world_file_is_rescaled(tmp_path, name, options):
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        create_raster(tmp_path / name, transform=ROTATED, **options).close()
    (tmp_path / "a.prj").write_text("a projection")
    with downsample_raster(tmp_path / name, (2, 8)) as target:
        assert target.transform.almost_equals(ROTATED @ Affine.scale(8, 2))
    assert (tmp_path / "out" / "a.prj").read_text() == "a projection"


@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED])
@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_png_world_file_matches_geotiff_transform(path, transform, kind):
    with create_raster(path, transform=transform) as source:
        source.update_tags(AREA_OR_POINT=kind)
    md.io.write(path.with_name("b.png"), md.io.read(path).with_target(CLASSES[::2, ::8]))
    with rasterio.open(path.with_name("b.png")) as target:
        assert target.transform.almost_equals(transform @ Affine.scale(8, 2))


@pytest.mark.parametrize("n_bits", [2, 4, 8])
def test_palette_is_kept_at_low_bit_depth(path, n_bits):
    colors = {n: (60 * n, 7, 255 - n, 255) for n in range(4)}
    with create_raster(path, NBITS=n_bits) as source:
        source.write_colormap(1, colors)
    with downsample_raster(path) as target:
        assert_array_equal(target.read(1), CLASSES[::4, ::4])
        assert target.colormap(1).items() >= colors.items()


@pytest.mark.parametrize("factors", [[8], [2, 8, 32], [2, 4]])
@pytest.mark.parametrize("has_mask", [False, True])
def test_read_skips_overviews(path, factors, has_mask):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), create_raster(path) as source:
        if has_mask:
            source.write_mask(True)
        source.build_overviews(factors)
    assert_array_equal(md.io.read(path).labels, CLASSES)


def test_non_ascii_crs_name_is_kept(path):
    wkt = (
        CRS.from_proj4("+proj=tmerc +lon_0=7.25 +ellps=GRS80")
        .to_wkt()
        .replace("unknown", "R\u00e9seau \u6771", 1)
    )
    create_raster(path, crs=CRS.from_wkt(wkt)).close()
    with downsample_raster(path) as target, rasterio.open(path) as source:
        assert "R\u00e9seau \u6771" in target.crs.to_wkt()
        assert target.crs.to_wkt() == source.crs.to_wkt()


def test_bands_are_independent_maps(path):
    with create_raster(path, count=2, nodata=3) as source:
        source.write(CLASSES[::-1], 2)
    with downsample_raster(path) as target:
        assert_array_equal(target.read(), [CLASSES[::4, ::4], CLASSES[::-4, ::4]])


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif"])
def test_pyramid_levels_are_written_as_overviews(path, name):
    create_raster(path, nodata=255).close()
    source = md.io.read(path)
    output_path = path.with_name(name)
    targets = md.pyramid(source.labels, [2, 8])
    md.io.write_pyramid(output_path, source, [source.with_target(target) for target in targets])
    with rasterio.open(output_path) as written:
        assert (written.overviews(1), written.transform, written.nodata) == ([2, 8], NORTH_UP, 255)
    for level, target in enumerate(targets):
        with rasterio.open(output_path, overview_level=level) as overview:
            assert_array_equal(overview.read(1), target)
    assert_array_equal(md.io.read(output_path).affine, source.affine)


@pytest.mark.parametrize(("raster_type", "corner"), [(1, (5e5, 4e6)), (2, (5e5 - 5, 4e6 + 10))])
@pytest.mark.parametrize("tie", [0, -0.375])
def test_tie_point_off_the_corner_is_read_as_by_gdal(path, raster_type, corner, tie):
    tags = [
        (33550, "d", 3, (10, 20, 0)),
        (33922, "d", 6, (tie, tie, 0, 5e5, 4e6, 0)),
        (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type)),
        (42113, "s", 0, "255"),
    ]
    tifffile.imwrite(path, CLASSES, extratags=tags)
    with downsample_raster(path) as target:
        assert target.transform == Affine(40, 0, corner[0] - 10 * tie, 0, -80, corner[1] + 20 * tie)
        assert target.nodata == 255


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"GEOTIFF_VERSION": "1.1"}, (20e3, 10e3)),
        ({"crs": "EPSG:2263"}, (20 * 304.8006096, 10 * 304.8006096)),
        ({"crs": "EPSG:4326", "transform": Affine(0.5, 0, 10, 0, -1, 50)}, (111319490.79, 55659745.4)),
    ],
)
def test_spacing_is_in_millimeters_for_any_crs_unit(path, options, expected):
    assert_allclose(read_new_raster(path, **options).spacing, expected)


@pytest.mark.parametrize("name", ["b.tif", "b.png", "b.bmp"])
def test_transform_in_degrees_is_exact(path, name):
    transform = Affine(1 / 3600, 0, -73 - 1 / 7200, 0, -1 / 3600, 41 + 1 / 7200)
    create_raster(path, crs="EPSG:4326", transform=transform).close()
    with downsample_raster(path, 3, name) as target:
        assert target.crs == CRS.from_epsg(4326)
        assert_allclose(target.transform, transform @ Affine.scale(3), rtol=0 if name == "b.tif" else 1e-15)


@pytest.mark.parametrize("options", [{}, {"compress": "lerc"}, {"compress": "lerc_zstd", "tiled": True}])
def test_nan_without_nodata_tag_is_missing(path, options):
    labels = CLASSES.astype("f4")
    labels[:6] = np.nan
    source = read_new_raster(path, labels, **options)
    assert_array_equal(np.isin(source.labels, source.nodata), np.isnan(labels))
    with downsample_raster(path) as target:
        assert_array_equal(target.read(1), labels[3::4, ::4])


def test_nan_beside_nodata_tag_is_missing(path):
    source = read_new_raster(path, np.float32([[1, np.nan, -9999]]), nodata=-9999)
    assert (source.labels.tolist(), source.nodata) == ([[1, -9999, -9999]], (-9999,))


@pytest.mark.parametrize("compression", ["lerc", "lerc_deflate", "lerc_zstd"])
@pytest.mark.parametrize("dtype", ["u1", "i4", "f4"])
def test_lerc_is_read_only_if_lossless(path, compression, dtype):
    labels = (CLASSES * 50).astype(dtype)
    assert_array_equal(read_new_raster(path, labels, compress=compression).labels, labels)
    with pytest.raises(md.errors.UnsupportedFileError, match="LERC compression, which can change ids"):
        read_new_raster(path, labels, compress=compression, max_z_error=2)


def test_stack_of_rasters_keeps_position(tmp_path):
    for index in range(4):
        create_raster(tmp_path / f"{index}.tif").close()
    source = md.io.read_stack(tmp_path)
    md.io.write(tmp_path / "out" / "a.tif", source.with_target(md.downsample(source.labels, 2)))
    with rasterio.open(tmp_path / "out" / "a.tif") as target:
        assert (target.transform, target.crs) == (NORTH_UP @ Affine.scale(2), CRS.from_epsg(32633))
    assert md.io.read(tmp_path / "out" / "a.tif").labels.shape == (2, 32, 48)


@pytest.mark.parametrize(
    ("dtype", "nodata", "band_count"), [("u1", 255, 1), ("f4", np.nan, 1), ("i2", None, 2)]
)
def test_pyramid_is_cloud_optimized(path, dtype, nodata, band_count):
    labels = np.tile(CLASSES, (17, 12))[:1050, :1101].astype(dtype)
    labels[:100] = nodata or 0
    with create_raster(path, labels, nodata=nodata, count=band_count) as dataset:
        if dtype == "u1":
            dataset.write_colormap(1, {1: (9, 8, 7, 255)})
    source = md.io.read(path)
    targets = md.pyramid(source.labels, [2, 4], axes=source.axes, ignore=source.nodata)
    levels = [source.with_target(target, factor) for target, factor in zip(targets, [2, 4], strict=True)]
    md.io.write_pyramid(output_path := path.with_name("b.tif"), source, levels)

    assert cog_validate(output_path, strict=True, quiet=True) == (True, [], [])
    assert_array_equal(md.io.read(output_path).labels, source.labels)
    with rasterio.open(output_path) as written:
        assert (written.transform, written.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (NORTH_UP, "COG")
        assert dtype != "u1" or written.colormap(1)[1] == (9, 8, 7, 255)
    for level, target in enumerate(targets):
        with rasterio.open(output_path, overview_level=level) as overview:
            expected = np.where(np.isin(target, source.nodata), nodata or 0, target)
            assert_array_equal(np.moveaxis(overview.read(), 0, -1).squeeze(), expected)
