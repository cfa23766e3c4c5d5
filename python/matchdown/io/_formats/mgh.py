"""FreeSurfer's MGH and MGZ, through nibabel."""

import gzip
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._pixels.pixel_format import cast_to_supported
from .._read_options import ReadOptions
from .axis_order import move_xyz_first
from .nifti import compress_gzip, read_voxels

IMAGE_CLASS: Any = nibabel.MGHImage
SUPPORTED_DTYPES = [np.dtype(name) for name in ("uint8", "int16", "int32", "float32")]


def read(path: Path, options: ReadOptions) -> LabelFile:
    with gzip.open(path) if path.suffix.lower() == ".mgz" else path.open("rb") as stream:
        image = IMAGE_CLASS.from_file_map(IMAGE_CLASS.make_file_map({"image": stream}), mmap=False)
        labels = read_voxels(image, stream, path, options)
    if not labels.dtype.isnative:
        labels = labels.byteswap(inplace=labels.flags.writeable).view(labels.dtype.newbyteorder())
    file = LabelFile(labels, (0, 1, 2), "XYZT"[: labels.ndim], _header=image.header)
    return file._with_source_matrix(image.affine.astype(float), has_position=True)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    file = move_xyz_first(file, "an MGH file")
    labels = file.labels
    if labels.ndim > 4:
        raise UnsupportedFileError(
            f"an MGH file holds up to four axes, not shape {labels.shape}: write NIfTI"
        )
    labels = cast_to_supported(labels, SUPPORTED_DTYPES, "an MGH file")
    # Given the source's header, nibabel would keep that header's affine if the new one is close to it.
    image = IMAGE_CLASS(labels, file._geometry.matrix_or_default)
    if isinstance(file._header, IMAGE_CLASS.header_class):
        for field in ("tr", "flip_angle", "te", "ti", "fov"):
            image.header[field] = file._header[field]
    content: bytes = image.to_bytes()
    return {path: compress_gzip(content) if path.suffix.lower() == ".mgz" else content}
