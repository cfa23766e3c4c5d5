"""Files of one slice each, as one volume."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from .._arrays.labels import can_cast_losslessly
from .._extras import require
from .._messages import Argument
from .._typing import Array, Shape
from ..errors import InvalidFileError, UnsupportedFileError
from ._errors import wrap_file_error
from ._file import LabelFile
from ._formats import decode, get_stem, get_suffix, is_raw_data
from ._formats.headers import get_exif_orientation
from ._geometry import FileGeometry
from ._read_options import ReadOptions

INTEGER_PATTERN = re.compile("[0-9]+")
DECIMAL_PATTERN = re.compile(r"[0-9]+(?:\.[0-9]+)?")
MAX_ROUNDED_STEP_RATIO = Fraction(3, 2)


class _Series(NamedTuple):
    paths: list[Path]
    is_consecutive: bool
    """Whether the numbers have a step of 1."""


class _SliceProperties(NamedTuple):
    """The properties that all slices of one volume must share."""

    shape: Shape
    is_color: bool
    nodata: tuple[int, ...]
    palette: Array | None
    exif_orientation: int

    @classmethod
    def from_file(cls, file: LabelFile) -> _SliceProperties:
        return cls(
            file.labels.shape, file.rgb == "colour", file.nodata, file.palette, get_exif_orientation(file)
        )

    def check_slice(self, file: LabelFile, path: Path) -> None:
        other = self.from_file(file)
        prefix = f"{path.name} differs from the first slice in its"
        if other.shape != self.shape:
            raise InvalidFileError(f"{prefix} shape, {other.shape} against {self.shape}", path=path)
        if other.is_color != self.is_color:
            message = t"{prefix} colours: if every slice is RGB, pass {Argument('rgb_ids', True)}"
            raise UnsupportedFileError(message, path=path, option="rgb_ids")
        if other.nodata != self.nodata:
            raise InvalidFileError(f"{prefix} label for missing data", path=path)
        if other.exif_orientation != self.exif_orientation:
            raise InvalidFileError(f"{prefix} EXIF orientation", path=path)
        if self.palette is not None and other.palette is not None:
            shared_count = min(len(self.palette), len(other.palette))
            if not np.array_equal(self.palette[:shared_count], other.palette[:shared_count]):
                raise InvalidFileError(
                    f"{prefix} palette, so that one index would have two colours", path=path
                )


def list_slices(directory: Path, options: ReadOptions) -> list[Path]:
    """Return the label files directly in `directory` in natural order, without hidden files."""
    lossy = options.threshold is not None
    paths = [path for path in directory.iterdir() if get_suffix(path.name, lossy) and path.name[0] != "."]
    return sort_slices([path for path in paths if not is_raw_data(path)])


def sort_slices(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` in natural order (2 before 10). Raise unless they are one series with no gap."""
    natsort = require("natsort", "io")
    sorted_paths: list[Path] = natsort.natsorted(paths, key=str, alg=natsort.ns.IGNORECASE)
    if len({get_suffix(path.name, lossy=True) for path in sorted_paths}) > 1:
        raise InvalidFileError("holds files of several formats, which are not the slices of one volume")
    # A dot between digits is a separator in 1.9, 1.10, 1.11, and a decimal point in 0.25, 0.5, 0.75.
    series: list[_Series] = []
    errors: list[InvalidFileError] = []
    for number_pattern in (DECIMAL_PATTERN, INTEGER_PATTERN):
        try:
            series.append(_parse_series(sorted_paths, number_pattern))
        except InvalidFileError as error:
            errors.append(error)
    if not series:
        raise errors[0]
    return next((candidate for candidate in series if candidate.is_consecutive), series[0]).paths


def _parse_series(paths: list[Path], number_pattern: re.Pattern[str]) -> _Series:
    """Order `paths` by the numbers in their names. One of the numbers that vary must have a constant step."""
    stems = {path: get_stem(path.name) for path in paths}
    numbers = {path: list(map(Fraction, number_pattern.findall(stem))) for path, stem in stems.items()}
    if len(paths) < 2 or not any(numbers.values()):
        return _Series(paths, is_consecutive=True)
    templates = {path: number_pattern.sub("0", stem).casefold() for path, stem in stems.items()}
    paths = sorted(paths, key=numbers.__getitem__)
    for previous, current in pairwise(paths):
        if templates[previous] != templates[current] or numbers[previous] == numbers[current]:
            raise InvalidFileError(
                f"holds {previous.name} and {current.name}, which are not numbered as slices of one volume"
            )
    columns = [
        column for column in zip(*[numbers[path] for path in paths], strict=True) if len(set(column)) > 1
    ]
    # Two numbers may vary together, as index and position do. A repeated value implies a second series.
    if any(len(set(column)) < len(column) for column in columns):
        raise InvalidFileError(f"holds several series of slices, from {paths[0].name} to {paths[-1].name}")
    gap_indices = [index for column in columns if (index := _find_gap(column)) is not None]
    if len(gap_indices) == len(columns):
        previous, current = paths[gap_indices[0] : gap_indices[0] + 2]
        raise InvalidFileError(f"lacks a slice between {previous.name} and {current.name}")
    return _Series(paths, is_consecutive=columns[0][-1] - columns[0][0] == len(paths) - 1)


def _find_gap(numbers: Sequence[Fraction]) -> int | None:
    """Return the index of the first step that exceeds the smallest. Decimals may have been rounded."""
    steps = [abs(current - previous) for previous, current in pairwise(numbers)]
    max_step = min(steps) * (1 if all(number.is_integer() for number in numbers) else MAX_ROUNDED_STEP_RATIO)
    return next((index for index, step in enumerate(steps) if step > max_step), None)


def decode_stack(paths: Sequence[Path], options: ReadOptions) -> LabelFile:
    """Return the volume with these slices, in this order. It takes its header from the first."""
    first, options = _read_first_slice(paths, options)
    options.check_pixel_limit((len(paths), *first.labels.shape))
    labels = np.empty((len(paths), *first.labels.shape), first.labels.dtype)
    parts: list[Path] = []
    for index, path in enumerate(paths):
        file = _read_slice(path, options) if index else first
        if (first.rgb, file.rgb) == ("grey", "colour"):
            return decode_stack(paths, options._replace(rgb_ids=True))
        _SliceProperties.from_file(first).check_slice(file, path)
        common_dtype = np.promote_types(labels.dtype, file.labels.dtype)
        # Promotion can lose values only if its result is a float dtype.
        if (
            common_dtype.kind == "f"
            and file.labels.dtype != labels.dtype
            and not (
                can_cast_losslessly(common_dtype, file.labels)
                and can_cast_losslessly(common_dtype, labels[:index])
            )
        ):
            raise InvalidFileError(
                f"{path.name} is {file.labels.dtype}, and no type holds that and {labels.dtype}", path=path
            )
        labels = labels.astype(common_dtype, copy=False)
        labels[index] = file.labels
        parts += [path, *file.parts]
    return _make_volume(first, labels, parts)


def open_stack(paths: Sequence[Path], options: ReadOptions) -> LabelFile:
    """Return the volume as a lazy Dask array, with one chunk per slice and the first slice's dtype."""
    dask_array = require("dask.array", "dask")
    first, options = _read_first_slice(paths, options)
    height, width = first.labels.shape
    dtype = first.labels.dtype
    chunks = ((1,) * len(paths), (height,), (width,))
    load_block = partial(_load_block, tuple(paths), options, _SliceProperties.from_file(first), dtype)
    labels = dask_array.map_blocks(
        load_block, name=f"slices-{uuid4().hex}", chunks=chunks, meta=np.empty((0, 0, 0), dtype)
    )
    return _make_volume(first, labels, paths)


def _load_block(
    paths: Sequence[Path], options: ReadOptions, first: _SliceProperties, dtype: Any, block_id: Any = None
) -> Array:
    path = paths[block_id[0]]
    file = _read_slice(path, options)
    first.check_slice(file, path)
    if file.labels.dtype != dtype and not can_cast_losslessly(dtype, file.labels):
        raise InvalidFileError(
            f"{path.name} has ids that do not fit {dtype}, the type of the first slice", path=path
        )
    return file.labels.astype(dtype, copy=False)[None]


def _read_first_slice(paths: Sequence[Path], options: ReadOptions) -> tuple[LabelFile, ReadOptions]:
    """Return the first slice, and the options for the others: `rgb_ids` is set if it has colors."""
    if not paths:
        raise InvalidFileError("has no label files")
    first = _read_slice(paths[0], options)
    return first, options._replace(rgb_ids=options.rgb_ids or first.rgb == "colour")


def _make_volume(first: LabelFile, labels: Any, parts: Iterable[Path]) -> LabelFile:
    """Return `labels` with the header of `first`. It has no spacing, as the slice distance is unknown."""
    pixel_format = first._pixel_format and first._pixel_format._replace(alpha_by_id=None)
    names = "Z" + (first.axis_names or "YX")
    return first._with_geometry(
        FileGeometry(),
        labels=labels,
        axes=(0, 1, 2),
        axis_names=names,
        parts=tuple(parts),
        _pixel_format=pixel_format,
    )


def _read_slice(path: Path, options: ReadOptions) -> LabelFile:
    try:
        file = decode(path, options._replace(axes=None))
    except ValueError as error:
        raise wrap_file_error(error, t"{path.name} {error}", path) from error
    if file.labels.ndim != 2:
        raise InvalidFileError(
            f"{path.name} has shape {file.labels.shape}, and a slice has two axes", path=path
        )
    return file.transposed("YX")
