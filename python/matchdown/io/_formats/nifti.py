"""NIfTI-1, NIfTI-2 and Analyze, through nibabel.

Analyze has no origin field that all its readers use, so a .hdr is written as a NIfTI pair, which has
Analyze's layout.
"""

import gzip
import math
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..._arrays.labels import can_cast_losslessly, get_core_dtype
from ..._messages import Argument
from ..._spatial.affine import convert_to_millimeters
from ..._spatial.nifti_header import (
    Form,
    get_itk_default_affine,
    get_millimeters_per_unit,
    set_forms,
    transform_header,
)
from ..._typing import Array
from ...errors import InvalidFileError, UnsupportedFileError
from .._file import LabelFile
from .._read_options import (
    MAX_DEFLATE_RATIO,
    ReadOptions,
    check_file_size,
    read_to_checksum,
    resolve_sidecar_path,
)
from .axis_order import move_xyz_first

SINGLE_FILE_CLASSES: tuple[Any, ...] = (nibabel.Nifti1Image, nibabel.Nifti2Image)
PAIR_CLASSES: tuple[Any, ...] = (nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.Spm2AnalyzeImage)
MAX_NIFTI_1_AXIS_LENGTH = 32767


def read(path: Path, options: ReadOptions) -> LabelFile:
    is_pair = path.suffix.lower() == ".hdr"
    paths = _find_pair_paths(path) if is_pair else {"image": path}
    is_compressed = paths["image"].suffix.lower() == ".gz"
    with gzip.open(paths["image"]) if is_compressed else paths["image"].open("rb") as stream:
        header_bytes = path.read_bytes() if is_pair else stream.read(nibabel.Nifti2Header.sizeof_hdr)
        image_class = _detect_image_class(header_bytes, is_pair)
        stream.seek(0)
        files = {role: str(part) for role, part in paths.items()} | {"image": stream}
        image = image_class.from_file_map(image_class.make_file_map(files), mmap=False)
        labels = read_voxels(image, stream, paths["image"], options)
    if image.dataobj.slope != 1 and options.threshold is None:
        labels = _round_scaled_ids(labels, abs(image.dataobj.slope), image.get_data_dtype())

    header = image.header
    if not isinstance(header, nibabel.Nifti1Header):
        header = _convert_analyze_header(image)
    has_position = bool(header["qform_code"] or header["sform_code"])
    sidecar_paths = tuple([part for part in paths.values() if part != path and part.exists()])
    ndim = labels.ndim
    file = LabelFile(labels, (0, 1, 2)[:ndim], "XYZTCQQ"[:ndim], parts=sidecar_paths, _header=header)
    unit_length = get_millimeters_per_unit(header)
    matrix = convert_to_millimeters(image.affine, unit_length)
    return file._with_source_matrix(matrix, has_position=has_position, millimeters_per_unit=unit_length)


def read_voxels(image: Any, stream: Any, path: Path, options: ReadOptions) -> Array:
    """Return the voxels of a nibabel image that reads from `stream`, and verify gzip's checksum."""
    is_compressed = isinstance(stream, gzip.GzipFile)
    options.check_pixel_limit(image.shape)
    available_bytes = path.stat().st_size * (MAX_DEFLATE_RATIO if is_compressed else 1)
    check_file_size(math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize, available_bytes)
    voxels: Array = np.asanyarray(image.dataobj)
    if is_compressed:
        read_to_checksum(stream)
    return voxels


def compress_gzip(content: bytes) -> bytes:
    """Compress `content` as nibabel does, but without a timestamp."""
    return gzip.compress(content, compresslevel=1, mtime=0)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    file = move_xyz_first(file, "a NIfTI file")
    labels = file.labels.astype(get_core_dtype(file.labels), copy=False)
    is_nifti_2_source = isinstance(file._header, nibabel.Nifti2Header)
    needs_nifti_2 = is_nifti_2_source or max(labels.shape) > MAX_NIFTI_1_AXIS_LENGTH
    image_class = (PAIR_CLASSES if path.suffix.lower() == ".hdr" else SINGLE_FILE_CLASSES)[needs_nifti_2]
    # A NIfTI-1 header cannot be reused if an axis has become too long for it.
    can_reuse_header = isinstance(file._header, nibabel.Nifti1Header) and needs_nifti_2 == is_nifti_2_source
    header = _make_header(file, file._header if can_reuse_header else None, image_class.header_class)
    header.set_data_dtype(labels.dtype)

    files = image_class.make_file_map({"header": BytesIO(), "image": BytesIO()})
    image_class(labels, None, header).to_file_map(files)
    content = files["image"].fileobj.getvalue()
    if "header" in files:
        return {_get_data_path(path): content, path: files["header"].fileobj.getvalue()}
    return {path: compress_gzip(content) if path.suffix.lower() == ".gz" else content}


def _make_header(file: LabelFile, source_header: Any, header_class: Any) -> Any:
    """Return the header for `file`, derived from `source_header` unless that is None."""
    geometry = file._geometry
    shape = file.labels.shape
    index_transform = geometry.index_transform
    if source_header is None or index_transform is None or len(source_header.get_data_shape()) != len(shape):
        header = header_class() if source_header is None else source_header.copy()
        header.set_data_shape(shape)
        form = Form(geometry.matrix_or_default)
        set_forms(header, form, form)
        header.set_xyzt_units("mm" if file.spacing else None, header.get_xyzt_units()[1])
        return header
    header = transform_header(source_header, index_transform, shape)
    if not (geometry.spatial.has_position or np.allclose(index_transform, geometry.grid_transform)):
        # Only the spacing has changed, so each reader keeps using its default position.
        header["qform_code"] = header["sform_code"] = 0
    header.set_zooms(np.multiply(header.get_zooms(), [1, 1, 1, *file.scale[3:]][: len(shape)]))
    return header


def _detect_image_class(header_bytes: bytes, is_pair: bool) -> Any:
    for image_class in PAIR_CLASSES if is_pair else SINGLE_FILE_CLASSES:
        if image_class.header_class.may_contain_header(header_bytes):
            return image_class
    raise InvalidFileError("has no NIfTI or Analyze header: it is truncated, or of another format")


def _convert_analyze_header(image: Any) -> Any:
    """Return a NIfTI header for an Analyze image. It has forms only if the image has a position."""
    has_position = image.header["origin"].any() or not np.allclose(
        image.affine, image.header.get_best_affine()
    )
    header = PAIR_CLASSES[0].header_class.from_header(image.header)
    header["qform_code"] = header["sform_code"] = header["xyzt_units"] = 0
    if has_position:
        # Only nibabel reads SPM's origin. ITK prefers the qform, so that holds ITK's default position.
        set_forms(header, Form(get_itk_default_affine(header)), Form(image.affine))
    return header


def _get_data_path(header_path: Path) -> Path:
    return header_path.with_suffix(".IMG" if header_path.suffix.isupper() else ".img")


def _find_pair_paths(header_path: Path) -> dict[str, Path]:
    """Return the paths of a pair by nibabel's keys, with the .mat file in which SPM may store the affine."""
    data_path = _get_data_path(header_path)
    if not data_path.exists() and (compressed_path := data_path.with_name(f"{data_path.name}.gz")).exists():
        data_path = compressed_path
    return {
        "header": header_path,
        "image": resolve_sidecar_path(header_path, data_path.name),
        "mat": header_path.with_suffix(".mat"),
    }


def _round_scaled_ids(values: Array, slope: float, stored_dtype: np.dtype[Any]) -> Array:
    """Recover float ids that nibabel has quantized to an integer dtype, so that 1 reads as 0.99998.

    The quantization error is at most `slope / 2`, or slightly more if `slope` is near float32's precision.
    A `slope` above 1 has merged adjacent ids, unless every value is an integer.
    """
    ids: Array = np.rint(values)
    tolerance = slope if slope <= 0.1 else 0.501 * slope if slope < 1 else 0
    if np.abs(values - ids).max(initial=0) > tolerance:
        raise UnsupportedFileError(
            t"holds fractions, as its header scales the values by {slope:.3g}: "
            t"save integer ids, or read it as one mask with {Argument('threshold', 0.5)}",
            option="threshold",
        )
    return ids.astype(stored_dtype) if can_cast_losslessly(stored_dtype, ids) else ids
