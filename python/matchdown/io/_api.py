"""The public functions. They validate their arguments, and add the file's path to errors."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path

from .._arrays.labels import as_labels
from .._options.validation import parse_bool, parse_int, parse_int_tuple
from .._typing import IntOrSequence
from ..errors import InvalidOptionError, OptionTypeError, SourceNotFoundError
from ._atomic import make_exists_error, write_atomically
from ._errors import wrap_file_error
from ._file import LabelFile
from ._formats import decode, encode_files, encode_pyramid
from ._read_options import MAX_PIXELS, ReadOptions
from ._sidecars import find_stale_sidecars, remove_stale_sidecars
from ._stack import decode_stack, list_slices


def read(
    path: str | os.PathLike[str],
    *,
    axes: IntOrSequence | None = None,
    key: str | None = None,
    threshold: float | None = None,
    grey_ids: bool = False,
    rgb_ids: bool = False,
    max_pixels: int = MAX_PIXELS,
) -> LabelFile:
    """Read a file of labels, such as a PNG, TIFF, NIfTI, NRRD, MRC, HDF5, MATLAB or NumPy file.

    Parameters
    ----------
    path
        Its extension, in either case, gives the format.
    axes
        The spatial axes, instead of those that the file names.
    key
        The array to read from an .npz, HDF5 or MATLAB file that holds several.
    threshold
        Read an antialiased mask, a map of probabilities or a JPEG as one mask. Values of at least this
        become 255 if the file has 8 bits, or else 1, and the others become 0.
    grey_ids
        Take each grey level as an id, even if the map looks antialiased or like probabilities.
    rgb_ids
        Take R + 256 G + 65536 B as the id of an RGB pixel, even if the image is all grey or
        looks like a photograph.
    max_pixels
        Refuse a file that declares more, before allocating them.

    Returns
    -------
    LabelFile

    Raises
    ------
    matchdown.errors.InvalidFileError
        If the file is damaged, ambiguous or of another kind. It names the file and the cause.
    matchdown.errors.SizeLimitError
        If the file declares more than `max_pixels`.
    matchdown.errors.SourceNotFoundError
        If the file does not exist.

    Examples
    --------
    >>> import matchdown as md
    >>> path = getfixture("tmp_path") / "mask.npy"
    >>> md.io.write(path, md.io.LabelFile(md.upsample([[1, 2]], (2, 4))))
    >>> md.io.read(path).labels
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]])
    """
    options = _parse_read_options(key, threshold, grey_ids, rgb_ids, max_pixels)
    options = options._replace(axes=None if axes is None else parse_int_tuple(axes, "axes"))
    with _add_error_context(path):
        return decode(Path(path), options)


def read_stack(
    slices: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    key: str | None = None,
    threshold: float | None = None,
    grey_ids: bool = False,
    rgb_ids: bool = False,
    max_pixels: int = MAX_PIXELS,
) -> LabelFile:
    """Read files of one slice each as a volume.

    Parameters
    ----------
    slices
        A directory, whose label files are taken in natural order (2 before 10) and must be numbered without
        a gap. Or the files themselves, which are taken in the order given.
    key, threshold, grey_ids, rgb_ids, max_pixels
        As in `read`.

    Returns
    -------
    LabelFile
        With axes Z, Y and X. It has no spacing, as no slice says how far it is from the next.

    Raises
    ------
    SourceNotFoundError
        If a path does not exist.
    InvalidFileError
        If there are no slices, or a slice is invalid, is missing or differs from the others in shape.

    Examples
    --------
    >>> import matchdown as md, numpy as np
    >>> directory = getfixture("tmp_path")
    >>> for z in (9, 10, 11):
    ...     md.io.write(directory / f"z{z}.png", md.io.LabelFile(np.uint8([[z]])))
    >>> md.io.read_stack(directory).labels.ravel()
    array([ 9, 10, 11], dtype=uint8)
    """
    options = _parse_read_options(key, threshold, grey_ids, rgb_ids, max_pixels)
    if not isinstance(slices, str | os.PathLike):
        with _add_error_context("slices", is_path=False):
            return decode_stack([Path(path) for path in slices], options)
    with _add_error_context(slices):
        return decode_stack(list_slices(Path(slices), options), options)


def write(path: str | os.PathLike[str], file: LabelFile, *, overwrite: bool = False) -> None:
    """Write labels atomically. Ids that the format cannot hold are refused.

    Parameters
    ----------
    path
        Its extension gives the format. Files that go with it, such as an .img or a .tfw, are written first.
    file
        The labels and their metadata. Named axes are put in the format's own order.
    overwrite
        Replace files that exist.

    Returns
    -------
    None

    Raises
    ------
    UnsupportedFileError
        If the format is unknown, or cannot hold the labels.
    OSError
        If the file cannot be written.

    Examples
    --------
    >>> import matchdown as md
    >>> md.io.write("mask.png", md.io.LabelFile(md.downsample([[70000]], 1)))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    matchdown.errors.UnsupportedFileError: mask.png: ids from 70000 to 70000 do not fit a PNG, ...
    """
    file = _validate_file(file, "file")
    with _add_error_context(path):
        contents = encode_files(file, Path(path))
    _write_files(contents, overwrite)


def write_pyramid(
    path: str | os.PathLike[str], source: LabelFile, levels: Sequence[LabelFile], *, overwrite: bool = False
) -> None:
    """Write a source and its coarser levels as one tiled OME-TIFF, atomically.

    Parameters
    ----------
    path
        A name that ends in .tif or .tiff.
    source
        The labels at full size.
    levels
        From fine to coarse, each made by `source.with_target`. A TIFF's levels shrink only Y and X.
    overwrite
        Replace a file that exists.

    Returns
    -------
    None

    Raises
    ------
    UnsupportedFileError
        If the format is unknown, or cannot hold the labels.
    OSError
        If the file cannot be written.

    Examples
    --------
    >>> import matchdown as md, numpy as np, tifffile
    >>> path, source = getfixture("tmp_path") / "slide.ome.tif", md.io.LabelFile(np.eye(64, dtype="u1"))
    >>> md.io.write_pyramid(path, source, [source.with_target(t) for t in md.pyramid(source.labels, [2, 4])])
    >>> tifffile.imread(path, level=2).shape
    (16, 16)
    """
    source = _validate_file(source, "source")
    levels = [_validate_file(level, "each of levels") for level in levels]
    with _add_error_context(path):
        contents = encode_pyramid(source, levels, Path(path))
    _write_files(contents, overwrite)


def _parse_read_options(
    key: str | None, threshold: object, grey_ids: bool, rgb_ids: bool, max_pixels: int
) -> ReadOptions:
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InvalidOptionError(f"threshold must be a number, not {threshold!r}", option="threshold")
    return ReadOptions(
        key=key,
        threshold=None if threshold is None else float(threshold),
        grey_ids=parse_bool(grey_ids, "grey_ids"),
        rgb_ids=parse_bool(rgb_ids, "rgb_ids"),
        max_pixels=parse_int(max_pixels, "max_pixels", 1),
    )


def _validate_file(file: object, name: str) -> LabelFile:
    if not isinstance(file, LabelFile):
        message = f"{name} must be a LabelFile, such as LabelFile(labels), not a {type(file).__name__}"
        raise OptionTypeError(message, option=name.removeprefix("each of "))
    return replace(file, labels=as_labels(file.labels))


def _write_files(contents: dict[Path, bytes], overwrite: bool) -> None:
    if overwrite:
        remove_stale_sidecars(contents)
    elif existing := [*find_stale_sidecars(contents), *filter(os.path.lexists, contents)]:
        raise make_exists_error(existing[-1])
    for path, content in contents.items():
        write_atomically(path, content, overwrite=overwrite)


@contextmanager
def _add_error_context(name: str | os.PathLike[str], *, is_path: bool = True) -> Iterator[None]:
    """Prefix the messages of errors with `name`, and convert built-in exceptions to matchdown's."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise wrap_file_error(error, t"{name}: {error}", name if is_path else None) from error
    except FileNotFoundError as error:
        not_found = SourceNotFoundError(str(error), path=error.filename)
        not_found.errno = error.errno
        not_found.strerror = error.strerror
        not_found.filename = error.filename
        raise not_found from error
