"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import math
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy_format

from ..._typing import Array
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._read_options import ReadOptions, check_file_size, read_to_checksum


class Header(NamedTuple):
    key: str


def read(path: Path, options: ReadOptions) -> LabelFile:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            return LabelFile(_read_array(stream, path.stat().st_size, options))
    with ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        key = options.select_key(list(members))
        with archive.open(members[key]) as member:
            labels = _read_array(member, members[key].file_size, options)
            read_to_checksum(member)
    return LabelFile(labels, _header=Header(key))


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    stream = BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(stream, file.labels)
    else:
        key = file._header.key if isinstance(file._header, Header) else "labels"
        np.savez_compressed(stream, **{key: file.labels})  # type: ignore[arg-type]
    return {path: stream.getvalue()}


def _read_array(stream: IO[bytes], byte_count: int, options: ReadOptions) -> Array:
    read_header = (
        npy_format.read_array_header_1_0
        if npy_format.read_magic(stream) == (1, 0)
        else npy_format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise UnsupportedFileError(
            "holds pickled objects, as Cellpose's _seg.npy does, which are not safe to load: "
            "save the array of labels alone"
        )
    options.check_pixel_limit(shape)
    check_file_size(math.prod(shape) * dtype.itemsize, byte_count - stream.tell())
    stream.seek(0)
    return npy_format.read_array(stream)
