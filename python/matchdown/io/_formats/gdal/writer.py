"""Encoding of a target's map metadata. GDAL writes into a temporary directory, whose files are returned."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import affine
import rasterio
import rasterio.shutil
from rasterio.crs import CRS

from ..._file import LabelFile
from ..._sidecars import AUXILIARY_SUFFIX, find_files_by_stem, get_world_file_suffixes
from .description import BAND, describe_target
from .reader import describe_dataset, open_raster


def make_tiff_template(file: LabelFile, path: Path) -> dict[Path, bytes]:
    """Return any sidecar files, and then a GeoTIFF of one pixel that has the tags for `file`."""
    return _copy_dataset(describe_target(file), path, driver="GTiff")


def convert_tiff(
    contents: Mapping[Path, bytes], path: Path, overviews: Sequence[bytes] = (), **options: Any
) -> dict[Path, bytes]:
    """Return the files of another `driver`, from those of a TIFF at `path` and a TIFF for each overview."""
    with TemporaryDirectory() as directory:
        for content_path, content in contents.items():
            Path(directory, content_path.name).write_bytes(content)
        with open_raster(Path(directory, path.name), "TIFF") as dataset:
            description = describe_dataset(dataset)
        for level, content in enumerate(overviews):
            overview_path = Path(directory, f"{path.name}.{level}")
            overview_path.write_bytes(content)
            for band in description.iterfind(BAND):
                overview = SubElement(band, "Overview")
                SubElement(overview, "SourceFilename").text = str(overview_path)
                SubElement(overview, "SourceBand").text = band.attrib["band"]
        return _copy_dataset(description, path, **options)


def encode_auxiliary_file(file: LabelFile, path: Path) -> dict[Path, bytes]:
    """Return the .aux.xml file of a format with no map metadata, unless a world file holds all of it."""
    dataset = describe_target(file)
    bands = dataset.findall(BAND)
    if len(file.nodata) == 1 and not file.rgb:
        SubElement(bands[0], "NoDataValue").text = str(file.nodata[0])
    if not any(map(len, bands)) and {child.tag for child in dataset} <= {BAND, "GeoTransform"}:
        return {}
    # The elements are those of a VRT, apart from these two.
    dataset.tag, dataset.attrib = "PAMDataset", {}
    for band in bands:
        band.tag, band.attrib = "PAMRasterBand", {"band": band.attrib["band"]}
    indent(dataset)
    return {path.with_name(path.name + AUXILIARY_SUFFIX): tostring(dataset, "unicode").encode()}


def encode_position_files(file: LabelFile, path: Path, *, is_embedded: bool) -> dict[Path, bytes]:
    """Return the world file and the .prj file. If `is_embedded`, only those of the source or of `path`."""
    georeference = file._georeference
    assert georeference is not None
    spatial = georeference.get_target_spatial(file._geometry)
    if not (spatial.geotransform and spatial.map_crs):
        return {}
    suffixes = get_world_file_suffixes(path)
    # A .wld file may belong to an image of another format, and GDAL tries it last.
    world_paths = find_files_by_stem(path, suffixes[:-1])
    if not world_paths and (georeference.has_world_file or not is_embedded):
        world_paths = [path.with_suffix(suffixes[0])]
    # GDAL's own writer keeps only ten decimals, which is too few for degrees.
    contents = dict.fromkeys(world_paths, affine.dumpsw(affine.Affine(*spatial.geotransform)).encode())
    if georeference.projection_file is not None:
        is_same_crs = georeference.spatial.map_crs and georeference.spatial.map_crs.wkt == spatial.map_crs.wkt
        contents[path.with_suffix(".prj")] = (
            georeference.projection_file
            if is_same_crs
            else CRS.from_wkt(spatial.map_crs.wkt).to_wkt(version="WKT1_ESRI").encode()
        )
    return contents


def _copy_dataset(description: Element, path: Path, **options: Any) -> dict[Path, bytes]:
    """Return the files that GDAL writes for a VRT, named as if beside `path`, which is last."""
    # GDAL before 3.12 reads an attribute table only from the .aux.xml file.
    environment = rasterio.Env(GDAL_PAM_ENABLED=True, GTIFF_WRITE_RAT_TO_PAM=True)
    with TemporaryDirectory() as directory, environment:
        rasterio.shutil.copy(tostring(description, "unicode"), Path(directory, path.name), **options)
        output_paths = sorted(
            Path(directory).iterdir(), key=lambda output: (output.name == path.name, output)
        )
        return {path.with_name(output.name): output.read_bytes() for output in output_paths}
