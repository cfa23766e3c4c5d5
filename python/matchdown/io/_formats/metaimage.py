"""MetaImage (.mha, .mhd), through SimpleITK.

ITK returns partial or uninitialized pixels if data is corrupt, or if CompressedDataSize is absent or wrong.
So it parses the geometry, and this module reads binary data.
"""

import math
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import numpy as np
import SimpleITK
from imagecodecs import deflate_decode, gzip_decode

from ..._arrays.labels import get_core_dtype
from ..._messages import Argument
from ..._spatial.affine import LPS, extract_in_plane_affine, make_affine
from ..._typing import Array, Shape
from ...errors import InvalidFileError, UnsupportedFileError
from .._file import LabelFile
from .._read_options import (
    MAX_DEFLATE_RATIO,
    ReadOptions,
    check_file_size,
    resolve_sidecar_path,
)
from .axis_order import move_xyz_first, move_yx_last

sitk: Any = SimpleITK
DATA_FILE_KEY = "ElementDataFile"
DTYPES = {
    "CHAR": "i1",
    "SHORT": "i2",
    "INT": "i4",
    "LONG": "i4",
    "LONG_LONG": "i8",
    "FLOAT": "f4",
    "UCHAR": "u1",
    "USHORT": "u2",
    "UINT": "u4",
    "ULONG": "u4",
    "ULONG_LONG": "u8",
    "DOUBLE": "f8",
}


class Header(NamedTuple):
    keys: dict[str, str]
    # The spacing and origin of a fourth axis, which is time.
    time_spacing: tuple[float, ...] = ()
    time_origin: tuple[float, ...] = ()


def read(path: Path, options: ReadOptions) -> LabelFile:
    with path.open("rb") as stream:
        fields = _read_fields(stream)
        data_offset = stream.tell()
        parts = tuple([resolve_sidecar_path(path, name) for name in _list_data_files(fields, stream)])
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        channel_count = reader.GetNumberOfComponents()
        shape = reader.GetSize()[::-1] + ((channel_count,) if channel_count > 1 else ())
        options.check_pixel_limit(shape)
        if _parse_flag(fields.get("BinaryData", "True")):
            labels = _read_binary_data(parts or (path,), 0 if parts else data_offset, fields, shape)
        else:
            check_file_size(math.prod(shape), sum(part.stat().st_size for part in parts or (path,)))
            labels = sitk.GetArrayFromImage(reader.Execute())
    except RuntimeError as error:
        raise ValueError("ITK cannot read it") from error

    ndim = reader.GetDimension()
    names = "QTZYX"[-ndim:] + "C" * (labels.ndim - ndim)
    axes = tuple([axis for axis, name in enumerate(names) if name in "ZYX"])
    if "C" in names and options.axes is None:
        raise UnsupportedFileError(
            t"has several channels, which may be colours: "
            t"save one id for each voxel or, for separate masks, pass {Argument('axes', axes)}",
            option="axes",
        )
    keys = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if not key.startswith("ITK_")}
    header = Header(keys, reader.GetSpacing()[3:], reader.GetOrigin()[3:])
    steps = np.reshape(reader.GetDirection(), (ndim, ndim)) * reader.GetSpacing()
    file = LabelFile(labels, axes, names, parts=parts, _header=header)
    return file._with_source_matrix(
        LPS @ make_affine(steps[:3, :3], reader.GetOrigin()[:3]), has_position=True
    )


def _read_fields(stream: IO[bytes]) -> dict[str, str]:
    """Parse the header's fields. ElementDataFile is always the last."""
    fields = {}
    while DATA_FILE_KEY not in fields:
        line = stream.readline(1 << 20)
        key, separator, value = line.decode("utf-8", "surrogateescape").partition("=")
        if not line or (line.strip() and not separator):
            raise ValueError(f"its header has no {DATA_FILE_KEY}")
        fields[key.strip()] = value.strip()
    return fields


def _parse_flag(value: str) -> bool:
    return value.startswith(("T", "t", "1"))


def _list_data_files(fields: dict[str, str], stream: IO[bytes]) -> list[str]:
    """Return the names of the data files, which are none if the data follows the header in `stream`."""
    value = fields[DATA_FILE_KEY]
    if value.upper() == "LOCAL":
        return []
    lengths = [int(length) for length in fields["DimSize"].split()]
    if match := re.fullmatch(r"LIST(?:\s+([0-9]+)D?)?", value):
        file_count = math.prod(lengths[min(int(match[1] or 0), len(lengths)) or -1 :])
        names = [os.fsdecode(line.strip()) for line in stream if line.strip()]
    elif match := re.fullmatch(r"(.*%[0-9]*d.*?)\s+([0-9]+)\s+([0-9]+)\s+([0-9]+)", value):
        first, last, step = map(int, match.groups()[1:])
        file_count = lengths[-1]
        names = [match[1] % number for number in range(first, last + 1, step)[: file_count + 1]]
    else:
        return [value]
    if len(names) != file_count:
        raise InvalidFileError(f"names {len(names)} data files, and its DimSize needs {file_count}")
    return names


def _read_binary_data(paths: Sequence[Path], offset: int, fields: dict[str, str], shape: Shape) -> Array:
    """Return the pixels, of which each of `paths` holds an equal part, at `offset` or after HeaderSize."""
    dtype = np.dtype(DTYPES[fields["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")])
    is_big_endian = _parse_flag(fields.get("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "")))
    is_compressed = _parse_flag(fields.get("CompressedData", ""))
    header_bytes = int(fields.get("HeaderSize", 0))
    offset = max(offset, header_bytes)
    part_bytes = math.prod(shape) * dtype.itemsize // len(paths)
    for path in paths:
        check_file_size(
            part_bytes, (path.stat().st_size - offset) * (MAX_DEFLATE_RATIO if is_compressed else 1)
        )

    labels = np.empty(shape, dtype)
    for path, part in zip(paths, labels.reshape(len(paths), -1).view(np.uint8), strict=True):
        with path.open("rb") as stream:
            if is_compressed:
                stream.seek(offset)
                compressed = stream.read()
                inflate = gzip_decode if compressed.startswith(b"\x1f\x8b") else deflate_decode
                check_file_size(part_bytes, len(inflate(compressed, out=part)))
            else:
                # A HeaderSize of -1 means that the data ends with the file.
                stream.seek(path.stat().st_size - part_bytes if header_bytes == -1 else offset)
                check_file_size(part_bytes, stream.readinto(part))
    return labels if is_big_endian == (sys.byteorder == "big") else labels.byteswap(inplace=True)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    header = file._header if isinstance(file._header, Header) else Header({})
    is_vector = isinstance(file._header, Header) and file.axis_names.endswith("C")
    if not 2 <= file.labels.ndim - is_vector <= 4 or not file.labels.size:
        raise UnsupportedFileError(
            f"a MetaImage holds two to four axes, not shape {file.labels.shape}: write .npy"
        )
    if not is_vector:
        file = move_xyz_first(file if file.axis_names else _assign_axis_names(file), "a MetaImage")
    labels = file.labels if is_vector else file.labels.T
    if (ndim := labels.ndim - is_vector) > 4:
        raise UnsupportedFileError(
            "a MetaImage has one axis beside X, Y and Z, and this array has two: write NIfTI"
        )
    image = sitk.GetImageFromArray(labels.astype(get_core_dtype(labels), copy=False), isVector=is_vector)

    steps = np.eye(ndim)
    origin = np.zeros(ndim)
    steps[:3, :3], origin[:3] = extract_in_plane_affine(
        LPS @ file._geometry.matrix_or_default + 0.0, min(ndim, 3), "a MetaImage"
    )
    if header.time_spacing and ndim == 4:
        steps[3, 3] = header.time_spacing[0]
        origin[3] = header.time_origin[0]
    spacing = np.linalg.norm(steps, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((steps / spacing).ravel().tolist())
    image.SetOrigin(origin.tolist())
    for key, value in header.keys.items():
        image.SetMetaData(key, value)

    # ITK writes only to a named file.
    with TemporaryDirectory() as directory:
        sitk.WriteImage(image, f"{directory}/labels.mha", useCompression=True, compressionLevel=1)
        content = Path(directory, "labels.mha").read_bytes()
    if path.suffix.lower() == ".mha":
        return {path: content}
    text, _, pixels = content.partition(f"\n{DATA_FILE_KEY} = LOCAL\n".encode())
    data_path = path.with_suffix(".zraw")
    return {
        data_path: pixels,
        path: text + f"\n{DATA_FILE_KEY} = {data_path.name}\n".encode("utf-8", "surrogateescape"),
    }


def _assign_axis_names(file: LabelFile) -> LabelFile:
    """Name the axes of an array that has no axis names. It keeps its order, so its last axis is X."""
    ndim = file.labels.ndim
    if file._spatial.spatial_axes != tuple(range(ndim))[-3:]:
        raise UnsupportedFileError(
            "a MetaImage has its spatial axes last, and this array does not: write NIfTI or .npy"
        )
    return move_yx_last(file)
