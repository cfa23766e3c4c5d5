"""MRC, through mrcfile. Its lengths are in angstroms, and its axes count as LPS, like a TIFF's."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import mrcfile
import numpy as np

from ..._spatial.affine import LPS, convert_to_millimeters, get_spacing, make_affine
from ..._typing import Array
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._pixels.pixel_format import cast_to_supported
from .._read_options import ReadOptions, check_file_size
from .axis_order import move_yx_last

MILLIMETERS_PER_ANGSTROM = 1e-7
SUPPORTED_DTYPES = [np.dtype(name) for name in ("int8", "int16", "uint16", "float32")]
IMOD_STAMP_OFFSET = 152
IMOD_STAMP = 1146047817


class Header(NamedTuple):
    names: str


def read(path: Path, options: ReadOptions) -> LabelFile:
    with mrcfile.open(path, header_only=True) as mrc:
        header = mrc.header
        shape = [int(header[field]) for field in ("nz", "ny", "nx")]
    options.check_pixel_limit(shape)
    if not set(header.cellb.item()) <= {0, 90}:
        raise UnsupportedFileError(f"has the cell angles {header.cellb.item()}, and only 90 is supported")
    check_file_size(math.prod(shape), path.stat().st_size)
    with mrcfile.open(path) as mrc:
        labels = mrc.data
    if labels.dtype == np.int8 and _has_unsigned_bytes(header):
        labels = labels.view(np.uint8)

    axis_numbers = [int(header[field]) for field in ("maps", "mapr", "mapc")]
    if sorted(axis_numbers) != [1, 2, 3]:
        axis_numbers = [3, 2, 1]
    names = ("T" + "".join("XYZ"[number - 1] for number in axis_numbers))[-labels.ndim :]
    file = LabelFile(labels, tuple(range(labels.ndim))[-3:], names, _header=Header(names))
    matrix = _get_matrix(header, axis_numbers, names)
    return file._with_source_matrix(matrix, has_position=True, millimeters_per_unit=MILLIMETERS_PER_ANGSTROM)


def _has_unsigned_bytes(header: Any) -> bool:
    """Return whether IMOD wrote the file without its flag for signed bytes, which mrcfile does not read."""
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, IMOD_STAMP_OFFSET)
    return bool(stamp == IMOD_STAMP and not flags & 1)


def _get_matrix(header: Any, axis_numbers: list[int], names: str) -> Array | None:
    sample_counts = np.array([header.mx, header.my, header.mz])
    steps = np.array(header.cella.item()) / np.maximum(sample_counts, 1)
    steps = np.where([letter in names for letter in "XYZ"] | (steps > 0), steps, 1)
    if not (steps > 0).all():
        return None
    origin = np.array(header.origin.item())
    if not origin.any():
        # As in ChimeraX, the indices of the first section, row and column then give the position.
        origin = np.array([header.nzstart, header.nystart, header.nxstart])[np.argsort(axis_numbers)] * steps
    return convert_to_millimeters(LPS @ make_affine(steps, origin), MILLIMETERS_PER_ANGSTROM)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    if not isinstance(file._header, Header) or file._header.names != file.axis_names:
        file = move_yx_last(file) if file.labels.ndim > 1 else file
    names = file._spatial.letters
    if not file.labels.size or not 2 <= len(names) <= 4 or not set(names[-3:]) <= set("XYZ"):
        raise UnsupportedFileError(
            f"an MRC file holds an image, a volume or a series of volumes, not shape {file.labels.shape} "
            f"with the axes {names}: write TIFF"
        )
    labels = cast_to_supported(file.labels, SUPPORTED_DTYPES, "an MRC file")
    # mrcfile writes only to a named file.
    with TemporaryDirectory() as directory:
        with mrcfile.new(temporary_path := Path(directory, "labels.mrc"), labels) as mrc:
            _set_geometry(mrc.header, file)
            # The default label holds a timestamp.
            mrc.header.label[:] = b""
            mrc.header.nlabl = 0
        return {path: temporary_path.read_bytes()}


def _set_geometry(header: Any, file: LabelFile) -> None:
    names = file._spatial.letters[-3:]
    names = "".join(sorted(set("XYZ") - set(names))) + names
    header.maps, header.mapr, header.mapc = ["XYZ".index(letter) + 1 for letter in names]
    if file.spacing is None:
        return
    matrix = file._geometry.matrix_or_default[:3] / MILLIMETERS_PER_ANGSTROM
    steps = get_spacing(matrix)
    header.cella = tuple(steps * [header.mx, header.my, header.mz])
    # Project the origin onto the array's axes, which rotates a source and all its targets equally.
    header.origin = tuple(matrix[:, 3] @ matrix[:, :3] / steps)
