"""The position of a raster on a map. GDAL is imported only for a file that has one."""

from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from .._extras import require
from .._spatial.metadata import SpatialMetadata
from .._typing import Array
from ..errors import MissingExtraError
from ._geometry import FileGeometry
from ._sidecars import find_metadata_files


class Georeference(NamedTuple):
    """What GDAL reports about a source, from its header and its sidecar files."""

    spatial: SpatialMetadata
    """In a `MapCrs`. It has no matrix if the source has no geotransform."""
    description: str
    """GDAL's VRT XML, with the control points, RPCs, tags, class names and attribute tables."""
    sidecar_paths: tuple[Path, ...] = ()
    has_world_file: bool = False
    projection_file: bytes | None = None
    """The content of the source's .prj file."""

    def get_target_spatial(self, geometry: FileGeometry) -> SpatialMetadata:
        """Return the position on the map of the target that has `geometry`."""
        if geometry.spatial.geotransform:
            return geometry.spatial
        # A stack of rasters has no matrix of its own.
        return self.spatial.transform_indices(geometry.index_or_grid_transform)


class RasterMetadata(NamedTuple):
    """A georeference, with the missing data that GDAL reports."""

    georeference: Georeference
    nodata: float | None
    valid_mask: Array | None
    """The content of an external mask, in which 0 is missing."""


def read_raster_metadata(path: Path, format_name: str, *, has_tags: bool = False) -> RasterMetadata | None:
    """Return GDAL's metadata, or None if there are no sidecar files and not `has_tags`."""
    sidecar_paths = find_metadata_files(path, is_tiff=format_name == "TIFF")
    if not (has_tags or sidecar_paths):
        return None
    try:
        gdal = load_gdal()
    except MissingExtraError as error:
        reason = "is georeferenced" if has_tags else f"has map metadata in {sidecar_paths[0].name}"
        explained_error = MissingExtraError(f"{path.name} {reason}: {error}", path=path)
        explained_error.name = error.name
        raise explained_error from error
    metadata: RasterMetadata = gdal.read_metadata(path, format_name, sidecar_paths)
    return metadata


def load_gdal() -> ModuleType:
    """Import the package `_formats.gdal`, which needs rasterio."""
    return require(f"{__package__}._formats.gdal", "geo")
