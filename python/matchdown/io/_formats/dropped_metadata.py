"""The metadata of a `LabelFile` that an output cannot store."""

from pathlib import Path

import numpy as np

from ..._spatial.affine import LPS, get_spacing
from .._file import LabelFile
from .headers import Hdf5Header, NrrdHeader, PillowHeader, get_exif_orientation
from .registry import GIF, TIFF, get_writable_format
from .slicer import has_segments

STORE_METADATA = frozenset({"position", "spacing"})
# It absorbs the rounding error of direction cosines that were stored as float32.
DIRECTION_TOLERANCE = 1e-5


def list_dropped_metadata(file: LabelFile, path: Path | None) -> tuple[str, ...]:
    """Return the names of the metadata that writing `file` to `path`, or to a store if it is None, drops."""
    held = STORE_METADATA if path is None else _get_held_metadata(file, path)
    header = file._header
    is_present = {
        "orientation": _has_orientation(file),
        "position": file.is_placed,
        "spacing": file.spacing is not None,
        "georeference": file._georeference is not None,
        "nodata": bool(file.nodata),
        "palette": file.palette is not None,
        "transparency": _has_transparency(file),
        "EXIF orientation": get_exif_orientation(file) != 1,
        "segment names": isinstance(header, NrrdHeader) and has_segments(header.pairs),
    }
    if isinstance(header, Hdf5Header):
        is_present |= {f"attribute {key!r}": True for key in header.unread_keys}
    return tuple([name for name, has_value in is_present.items() if has_value and name not in held])


def _get_held_metadata(file: LabelFile, path: Path) -> set[str]:
    """Return what the format of `path` stores, with the exceptions that depend on `file`."""
    file_format = get_writable_format(path)
    held = set(file_format.holds)
    if file._georeference is not None and "georeference" in held:
        held |= {"orientation", "position", "spacing"}
        # An .aux.xml file stores it, but it is not read back from a GIF's.
        if file.rgb is None and file_format is not GIF:
            held.add("nodata")
    if not isinstance(file._header, PillowHeader):
        # The source is a TIFF, whose alpha channel only another TIFF keeps.
        held = held | {"transparency"} if file_format is TIFF else held - {"transparency"}
    elif file_format is GIF and file._header.transparent_index is None:
        held.discard("transparency")
    if file_format is TIFF and file.labels.dtype.name not in ("uint8", "uint16"):
        held.discard("palette")
    if file_format is not TIFF and file.palette is not None and len(file.palette) > 256:
        held.discard("palette")
    return held


def _has_orientation(file: LabelFile) -> bool:
    """Return whether the axes differ from LPS, which is the orientation of a file that stores none."""
    matrix = file._spatial.matrix
    if matrix is None or not file.is_placed:
        return False
    columns = [index for index, letter in enumerate("XYZ") if letter in file._spatial.letters]
    deviation = matrix[:3, :3] / get_spacing(matrix) - LPS[:3, :3]
    return bool(np.abs(deviation[:, columns]).max(initial=0) > DIRECTION_TOLERANCE)


def _has_transparency(file: LabelFile) -> bool:
    if isinstance(file._header, PillowHeader) and file._header.transparency is not None:
        return True
    alpha = file._pixel_format and file._pixel_format.alpha_by_id
    return isinstance(alpha, np.ndarray) and bool(alpha.min() < np.iinfo(alpha.dtype).max)
