"""The steps of georeferencing that the raster formats share. None imports GDAL for a file without one."""

from dataclasses import replace
from pathlib import Path

from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._georeference import Georeference, RasterMetadata, load_gdal
from .._missing_pixels import decode_nodata, infer_nodata
from .._sidecars import find_position_files


def apply_georeference(file: LabelFile, georeference: Georeference) -> LabelFile:
    """Return `file` with `georeference`, whose position replaces any other unless `file` is a volume."""
    file = replace(file, _georeference=georeference, parts=file.parts + georeference.sidecar_paths)
    spatial = georeference.spatial
    if spatial.matrix is None or "Z" in file._spatial.letters:
        return file
    file = file._with_source_matrix(spatial.matrix, has_position=True)
    return file._with_geometry(file._geometry.with_crs_of(spatial))


def apply_raster_metadata(file: LabelFile, metadata: RasterMetadata) -> LabelFile:
    """Return `file` with the georeference and the nodata label of `metadata`."""
    declared_nodata = infer_nodata(file.labels, metadata.nodata)
    labels, nodata = decode_nodata(file.labels, file.axis_names, declared_nodata, None, file._pixel_format)
    return apply_georeference(replace(file, labels=labels, nodata=nodata), metadata.georeference)


def encode_sidecars(file: LabelFile, path: Path, *, is_tiff: bool) -> dict[Path, bytes]:
    """Return the files that georeference `path`. Raise if an existing one would contradict them."""
    contents: dict[Path, bytes] = {}
    has_geotransform = False
    if georeference := file._georeference:
        gdal = load_gdal()
        contents = gdal.encode_position_files(file, path, is_embedded=is_tiff)
        contents |= {} if is_tiff else gdal.encode_auxiliary_file(file, path)
        has_geotransform = georeference.spatial.matrix is not None
    # Images of other formats may share these files, so they are never deleted.
    for stale_path in find_position_files(path, is_tiff) if path.exists() else ():
        is_superseded = has_geotransform and stale_path.suffix.lower() in (".wld", ".tab")
        if not (is_superseded or stale_path in contents):
            raise UnsupportedFileError(
                f"{stale_path} would georeference the new {path.name} incorrectly: delete it first",
                path=stale_path,
            )
    return contents
