"""Sidecar files, control points, RPCs and Erdas Imagine, as GDAL treats them."""

import subprocess
import sys

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

import matchdown as md
from matchdown.io._formats.gdal.reader import describe_dataset
from rasters import CLASSES, NORTH_UP, create_raster, downsample_raster, read_new_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

CLASS_NAMES = """<PAMDataset><PAMRasterBand band="1">
<CategoryNames><Category>water</Category><Category>for\u00eat</Category></CategoryNames>
<GDALRasterAttributeTable tableType="thematic">
<FieldDefn index="0"><Name>Pixels</Name><Type>0</Type><Usage>1</Usage></FieldDefn>
<FieldDefn index="1"><Name>Class_Names</Name><Type>2</Type><Usage>2</Usage></FieldDefn>
<Row index="0"><F>700</F><F>water</F></Row><Row index="1"><F>900</F><F>forest</F></Row>
</GDALRasterAttributeTable>
<Metadata><MDI key="STATISTICS_MEAN">1.5</MDI></Metadata>
</PAMRasterBand></PAMDataset>"""
UNPLACED = {"crs": None, "transform": None}


def write_auxiliary_file(path, text):
    path.with_name(f"{path.name}.aux.xml").write_text(text, "utf-8")


@pytest.mark.parametrize("name", ["b.tif", "b.png", "b.img"])
def test_class_names_are_kept_without_pixel_counts(path, name):
    create_raster(path).close()
    write_auxiliary_file(path, CLASS_NAMES)
    with downsample_raster(path, name=name) as target:
        description = describe_dataset(target)
        assert "STATISTICS_MEAN" not in target.tags(1)
    assert [category.text for category in description.iter("Category")] == ["water", "for\u00eat"]
    assert [field.text for field in description.iter("F")] == ["water", "forest"]


def test_auxiliary_file_overrides_tags(path):
    create_raster(path, nodata=1).close()
    write_auxiliary_file(
        path,
        "<PAMDataset><SRS>EPSG:32632</SRS><GeoTransform>7, 1, 0, 9, 0, -1</GeoTransform>"
        '<PAMRasterBand band="1"><NoDataValue>3</NoDataValue></PAMRasterBand></PAMDataset>',
    )
    with downsample_raster(path) as target:
        assert (target.crs, target.transform, target.nodata) == (
            CRS.from_epsg(32632),
            Affine(4, 0, 7, 0, -4, 9),
            3,
        )


def test_png_round_trips_crs_and_nodata(path):
    md.io.write(png_path := path.with_name("b.png"), read_new_raster(path, nodata=3))
    with downsample_raster(png_path, name="c.tif") as target:
        assert (target.crs, target.transform, target.nodata) == (
            CRS.from_epsg(32633),
            NORTH_UP @ Affine.scale(4),
            3,
        )


def test_projection_file_gives_crs_to_world_file(tmp_path):
    md.io.write(path := tmp_path / "a.png", md.io.LabelFile(CLASSES))
    path.with_suffix(".pgw").write_text("10\n0\n0\n-20\n500005\n3999990\n")
    path.with_suffix(".prj").write_text(CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    with downsample_raster(path, name="b.tif") as target:
        assert (target.crs, target.transform) == (CRS.from_epsg(32633), NORTH_UP @ Affine.scale(4))


def test_invalid_world_file_is_refused(tmp_path):
    md.io.write(path := tmp_path / "a.png", md.io.LabelFile(CLASSES))
    path.with_suffix(".pgw").write_text("10\n0\n")
    with pytest.raises(md.errors.InvalidFileError, match=r"a\.pgw, that is not six numbers"):
        md.io.read(path)


@pytest.mark.parametrize("name", ["b.tif", "b.png"])
def test_tags_override_world_file(path, name):
    create_raster(path).close()
    path.with_suffix(".tfw").write_text("1\n0\n0\n-1\n0.5\n-0.5\n")
    with downsample_raster(path, name=name) as target:
        assert target.transform == NORTH_UP @ Affine.scale(4)


def test_overwriting_updates_existing_world_file(path):
    source = read_new_raster(path)
    path.with_suffix(".tfw").write_text("1\n0\n0\n-1\n0.5\n-0.5\n")
    md.io.write(path, source.with_target(CLASSES[::2, ::2]), overwrite=True)
    assert np.loadtxt(path.with_suffix(".tfw")).tolist() == [20, 0, 0, -40, 500010, 3999980]


def test_overwriting_deletes_stale_overviews_and_class_names(path):
    create_raster(path).close()
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    write_auxiliary_file(path, CLASS_NAMES)
    md.io.write(path, md.io.LabelFile(np.full_like(CLASSES, 7)), overwrite=True)
    assert list(path.parent.iterdir()) == [path]


def test_orphaned_auxiliary_file_needs_overwrite(path):
    write_auxiliary_file(path, CLASS_NAMES)
    with pytest.raises(md.errors.OutputExistsError, match=r"a\.tif\.aux\.xml exists"):
        md.io.write(path, md.io.LabelFile(CLASSES))
    assert not path.exists()


def test_external_mask_is_nodata(path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), create_raster(path) as dataset:
        dataset.write_mask(CLASSES != 2)
    source = md.io.read(path)
    assert_array_equal(np.isin(source.labels, source.nodata), CLASSES == 2)


@pytest.mark.parametrize("name", ["b.tif", "b.png"])
@pytest.mark.parametrize("options", [{}, {"RPB": "YES", "PROFILE": "BASELINE"}])
def test_rpcs_follow_the_grid(path, name, options):
    constant, longitude, latitude = np.eye(20)[:3].tolist()
    rpcs = RPC(0, 1, 40, 0.1, constant, latitude, 32, 32, 10, 0.1, constant, longitude, 48, 48)
    create_raster(path, rpcs=rpcs, **UNPLACED, **options).close()
    with downsample_raster(path, (2, 8), name) as target, RPCTransformer(target.rpcs) as coarse:
        position = coarse.rowcol(10.03, 40.05, 0, op=float)
    with RPCTransformer(rpcs) as fine:
        assert_allclose(position, np.divide(fine.rowcol(10.03, 40.05, 0, op=float), (2, 8)))


@pytest.mark.parametrize("name", ["b.tif", "b.png"])
def test_control_points_follow_the_grid(path, name):
    points = [
        GroundControlPoint(row, column, *NORTH_UP @ (column, row)) for row in (0, 50) for column in (3, 90)
    ]
    create_raster(path, gcps=points, transform=None).close()
    with downsample_raster(path, (2, 8), name) as target, GCPTransformer(target.gcps[0]) as transformer:
        assert_allclose(transformer.xy(5, 5, offset="ul"), NORTH_UP @ (40, 10), rtol=1e-12)
        assert target.gcps[1] == CRS.from_epsg(32633)


@pytest.mark.parametrize("name", ["b.img", "b.tif"])
def test_erdas_keeps_position_palette_and_nodata(tmp_path, name):
    with create_raster(path := tmp_path / "a.img", driver="HFA", nodata=3) as dataset:
        dataset.write_colormap(1, {index: (60 * index, 7, 9, 255) for index in range(4)})
    with downsample_raster(path, name=name) as target:
        assert_array_equal(target.read(1), CLASSES[::4, ::4])
        assert (target.crs, target.transform, target.nodata) == (
            CRS.from_epsg(32633),
            NORTH_UP @ Affine.scale(4),
            3,
        )
        assert target.colormap(1)[2] == (120, 7, 9, 255)


def test_erdas_bands_are_independent_maps(tmp_path):
    with create_raster(path := tmp_path / "a.img", driver="HFA", count=2) as dataset:
        dataset.write(CLASSES[::-1], 2)
    with downsample_raster(path) as target:
        assert_array_equal(target.read(), [CLASSES[::4, ::4], CLASSES[::-4, ::4]])


def test_analyze_pixels_are_not_erdas(tmp_path):
    md.io.write(tmp_path / "a.hdr", file := md.io.LabelFile(CLASSES))
    with pytest.raises(md.errors.UnsupportedFileError, match="name its header"):
        md.io.read(tmp_path / "a.img")
    with pytest.raises(md.errors.UnsupportedFileError, match=r"for Analyze, name the \.hdr file"):
        md.io.write(tmp_path / "b.img", file)
    assert md.io.read_stack(tmp_path).labels.shape[0] == 1


def test_only_georeferenced_files_need_rasterio(tmp_path):
    create_raster(tmp_path / "tags.tif").close()
    create_raster(tmp_path / "world.png", WORLDFILE="YES").close()
    create_raster(tmp_path / "erdas.img", driver="HFA").close()
    script = """
import pathlib, sys, numpy, pytest, matchdown as md
sys.modules["rasterio"] = None
for name in "plain.tif", "plain.png":
    md.io.write(name, md.io.LabelFile(numpy.eye(4, dtype="u1"), nodata=(255,)))
    pathlib.Path(name + ".aux.xml").write_text("<PAMDataset><Metadata/></PAMDataset>")
    assert md.io.read(name).labels.trace() == 4
for name in "tags.tif", "world.png", "erdas.img":
    with pytest.raises(md.errors.MissingExtraError, match="rasterio.*'geo' extra"):
        md.io.read(name)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
