"""Decoding and encoding in any format. Error messages omit the file's name, which the caller adds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._arrays.labels import as_labels
from ..._messages import Argument
from ...errors import InvalidFileError, SizeLimitError, UnsupportedFileError
from .._file import LabelFile
from .._georeference import read_raster_metadata
from .._pixels.label_values import convert_to_ids
from .._read_options import ReadOptions
from .georeferencing import apply_raster_metadata, encode_sidecars
from .registry import FORMATS, TIFF, Format, detect_format, get_suffix, get_writable_format, probe_format


def decode(path: Path, options: ReadOptions) -> LabelFile:
    """Return the labels in `path`, as `read` does."""
    file_format = probe_format(path)
    if file_format.is_lossy and options.threshold is None:
        raise UnsupportedFileError(
            t"is a {file_format.name}, whose lossy compression changes ids: "
            t"save the labels as PNG or TIFF, or read it as one mask with {Argument('threshold', 128)}",
            path=path,
            option="threshold",
        )
    decoder = file_format.load()
    try:
        file = decoder.read(path, options)
        # The TIFF reader combines the sidecar files with its tags.
        has_sidecars = file_format.supports_world_file and file_format is not TIFF
        if has_sidecars and (metadata := read_raster_metadata(path, file_format.name)):
            file = apply_raster_metadata(file, metadata)
    except InvalidFileError, SizeLimitError, MemoryError, ImportError:
        raise
    except Exception as error:
        # Each library raises exceptions of many types for a corrupt file.
        message = t"is truncated, damaged or not a {file_format.name} file ({error})"
        raise InvalidFileError(message, path=path) from error
    as_labels(file.labels, "its array")
    if options.axes is not None:
        file = replace(file, axes=options.axes)
    return convert_to_ids(file, options)


def encode_files(file: LabelFile, path: Path) -> dict[Path, bytes]:
    """Return the content of each sidecar file, and then of `path`. Equal input gives equal bytes."""
    file_format = get_writable_format(path)
    with _wrap_encoder_errors(file_format, path):
        contents = file_format.load().encode(file, path)
    return _encode_georeference(file, file_format, path) | contents


def encode_pyramid(source: LabelFile, levels: Sequence[LabelFile], path: Path) -> dict[Path, bytes]:
    """Return the content of each sidecar file, and then of one file with `source` and its `levels`."""
    file_format: Format[Any] = detect_format(path)
    if not file_format.is_multiscale:
        raise UnsupportedFileError("cannot hold several levels: write .ome.tif", path=path)
    with _wrap_encoder_errors(file_format, path):
        sidecars = _encode_georeference(source, file_format, path)
        contents: dict[Path, bytes] = file_format.load().encode_pyramid(source, levels, path)
        return sidecars | contents


def find_primary_file(path: Path) -> Path:
    """Return the file that is read together with `path` as one image, or else `path` itself.

    That is the first file of an OME-TIFF set, or the Analyze header whose affine SPM stores in a .mat file.
    """
    if path.suffix == ".mat" and (header_path := path.with_suffix(".hdr")).is_file():
        return header_path
    file_format = FORMATS.get(get_suffix(path.name))
    if file_format is None or not file_format.is_multiscale:
        return path
    primary_path: Path = file_format.load().find_primary_file(path)
    return primary_path


def _encode_georeference(file: LabelFile, file_format: Format[Any], path: Path) -> dict[Path, bytes]:
    return encode_sidecars(file, path, is_tiff=file_format is TIFF) if file_format.supports_world_file else {}


@contextmanager
def _wrap_encoder_errors(file_format: Format[Any], path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError, MemoryError, ImportError:
        raise
    except Exception as error:
        raise UnsupportedFileError(t"cannot be written as {file_format.name} ({error})", path=path) from error
