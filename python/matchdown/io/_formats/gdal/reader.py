"""Reading of a raster's metadata, with GDAL's precedence between its header and its sidecar files."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
import rasterio.shutil
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning
from rasterio.io import MemoryFile

from ...._spatial.crs import MapCrs
from ...._spatial.metadata import SpatialMetadata
from ...._typing import Array
from ....errors import InvalidFileError
from ..._georeference import Georeference, RasterMetadata
from ..._sidecars import MASK_SUFFIX, find_files_by_stem, get_world_file_suffixes
from .description import remove_pixel_properties

# GDAL's names of the other formats equal matchdown's.
DRIVERS = {"TIFF": "GTiff", "Erdas Imagine": "HFA"}


@contextmanager
def open_raster(path: Path, format_name: str) -> Iterator[Any]:
    """Open a local file. The driver is fixed, so that a disguised VRT cannot refer to other files or URLs."""
    with rasterio.Env():
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(path.absolute(), driver=DRIVERS.get(format_name, format_name))
        with dataset:
            yield dataset


def describe_dataset(dataset: Any) -> ElementTree.Element:
    """Return a VRT that refers to the pixels of `dataset`, and has all its metadata."""
    with MemoryFile(ext=".vrt") as vrt_file:
        rasterio.shutil.copy(dataset, vrt_file.name, driver="VRT")
        # Old attribute tables are not in UTF-8.
        return ElementTree.fromstring(vrt_file.read().decode(errors="replace"))


def read_pixels(path: Path, format_name: str) -> Array:
    """Return the pixels, with the bands on the first axis."""
    with open_raster(path, format_name) as dataset:
        pixels: Array = dataset.read()
    return pixels


def read_metadata(path: Path, format_name: str, sidecar_paths: Sequence[Path]) -> RasterMetadata:
    with open_raster(path, format_name) as dataset:
        description = describe_dataset(dataset)
        crs, transform, shape, nodata = dataset.crs, dataset.transform, dataset.shape, dataset.nodata
    has_geotransform = description.find("GeoTransform") is not None and not transform.is_degenerate
    world_files = find_files_by_stem(path, get_world_file_suffixes(path))
    if world_files and not has_geotransform:
        message = f"has a world file, {world_files[0].name}, that is not six numbers on six lines"
        raise InvalidFileError(message, path=world_files[0])

    # GDAL ignores a .prj file beside these formats, but Esri's programs write and read one.
    projection_paths = find_files_by_stem(path, (".prj",))[:1] if world_files else []
    projection_file = projection_paths[0].read_bytes() if projection_paths else None
    if projection_file and not crs:
        with rasterio.Env(), suppress(CRSError):
            crs = CRS.from_wkt(projection_file.decode("utf-8-sig", "replace"))

    mask_paths = [sidecar for sidecar in sidecar_paths if sidecar.suffix == MASK_SUFFIX]
    geotransform = tuple(transform)[:6]
    map_crs = MapCrs.from_rasterio(crs, geotransform, shape)
    georeference = Georeference(
        SpatialMetadata.from_geotransform(geotransform if has_geotransform else None, map_crs),
        ElementTree.tostring(remove_pixel_properties(description), "unicode"),
        (*sidecar_paths, *projection_paths),
        bool(world_files),
        projection_file,
    )
    return RasterMetadata(georeference, nodata, read_pixels(mask_paths[0], "TIFF")[0] if mask_paths else None)
