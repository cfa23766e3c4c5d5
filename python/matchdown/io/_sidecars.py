"""The files beside a raster image from which GDAL takes its position, class names, mask and overviews."""

import os
import re
from collections.abc import Collection
from pathlib import Path

AUXILIARY_SUFFIX = ".aux.xml"
MASK_SUFFIX = ".msk"
# These follow an image's whole name, so no other image shares them.
DERIVED_SUFFIXES = (AUXILIARY_SUFFIX, MASK_SUFFIX, ".ovr", ".msk.ovr", ".ovr.aux.xml", ".vat.dbf", ".vat.cpg")
# These replace a TIFF's suffix: MapInfo's control points, and rational polynomial coefficients (RPCs).
TIFF_POSITION_SUFFIXES = (".tab", ".rpb", "_rpc.txt")
# Viewers also write an .aux.xml file that has only statistics.
_AUXILIARY_CONTENT_PATTERN = re.compile(
    rb'<(SRS|GeoTransform|GCPList|GeodataXform|NoDataValue|CategoryNames|GDALRasterAttributeTable)\b|"RPC"'
)


def get_world_file_suffixes(image_path: Path) -> tuple[str, ...]:
    """Return the suffixes under which GDAL searches for a world file, in its order."""
    suffix = image_path.suffix.lower()
    return f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld"


def find_files_by_stem(image_path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files whose names have one of `suffixes`, in either case, in place of the image's."""
    # This search runs for every image, and strings are several times as fast as `Path` objects.
    stem = os.path.splitext(image_path)[0]  # noqa: PTH122
    names = [stem + variant for suffix in suffixes for variant in (suffix, suffix.upper())]
    return [Path(name) for name in names if os.access(name, os.F_OK)]


def find_files_by_name(image_path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files whose names have one of `suffixes` after the image's name."""
    return [Path(name) for suffix in suffixes if os.access(name := f"{image_path}{suffix}", os.F_OK)]


def find_position_files(image_path: Path, is_tiff: bool) -> list[Path]:
    """Return an image's world files, and then a TIFF's other files that hold a position."""
    suffixes = get_world_file_suffixes(image_path) + (TIFF_POSITION_SUFFIXES if is_tiff else ())
    return find_files_by_stem(image_path, suffixes)


def find_metadata_files(image_path: Path, is_tiff: bool) -> list[Path]:
    """Return the sidecar files that only GDAL can interpret."""
    paths = find_position_files(image_path, is_tiff)
    for path in find_files_by_name(image_path, (AUXILIARY_SUFFIX,)):
        if _AUXILIARY_CONTENT_PATTERN.search(path.read_bytes()):
            paths.append(path)
    return paths + (find_files_by_name(image_path, (MASK_SUFFIX, ".vat.dbf")) if is_tiff else [])


def find_stale_sidecars(output_paths: Collection[Path]) -> list[Path]:
    """Return the files that describe earlier images at `output_paths`, and are not among those."""
    sidecars = [sidecar for path in output_paths for sidecar in find_files_by_name(path, DERIVED_SUFFIXES)]
    return [sidecar for sidecar in dict.fromkeys(sidecars) if sidecar not in output_paths]


def remove_stale_sidecars(output_paths: Collection[Path]) -> None:
    """Delete the files of `find_stale_sidecars`, as GDAL does when it replaces a raster."""
    for path in find_stale_sidecars(output_paths):
        path.unlink(missing_ok=True)
