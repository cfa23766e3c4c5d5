"""The target grid of each input, from --like, --transform and --spacing, and the check of its size."""

import math
import os
import re
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..._messages import Argument
from ..._resample import read_transform
from ..._resample._samples import make_grid_from_spacing
from ..._spatial.units import parse_length
from ..._typing import Shape
from ...io import LabelFile
from ...io._datasets.file_errors import FileError, wrap_file_errors
from ...io._datasets.pairing import pair_files
from ...io._datasets.reader import SourceFile
from ...io._formats import decode, get_stem
from ...io._read_options import ReadOptions
from .._options.resolution import Resolution, SpatialResolution
from .._output.errors import abort_on_error, escape_unprintable
from .._output.text import format_dimensions
from .loader import InputItem, InputLoader, LoadedMap
from .search import FileSearch, resolve_links

# nnU-Net and its relatives name the first channel of the image of `case.nii.gz` `case_0000.nii.gz`.
FIRST_CHANNEL_SUFFIX = "_0000"
LAST_WORD_PATTERN = re.compile(r"[-_][^-_]*$")
# A target is in memory as the solver's output, as the image to write, and as the encoded file.
TARGET_COPY_COUNT = 3


class GridResolver:
    """Converts a `Resolution` to the library's keywords for each input."""

    def __init__(self, resolution: Resolution, loader: InputLoader) -> None:
        """Read the files that all inputs share, and pair the inputs with the images of a --like directory."""
        self.input_paths: list[Path] = []
        """The paths of the reference images and of the transform, which no output may replace."""
        self._resolution = resolution
        self._max_pixels = loader.batch.reader.options.max_pixels
        self._shared_keywords: dict[str, Any] = {}
        self._reference_paths: dict[Path, Path] | None = None
        if not isinstance(resolution, SpatialResolution):
            return
        if resolution.transform:
            self.input_paths.append(resolution.transform)
            with abort_on_error(resolution.transform):
                self._shared_keywords["transform"] = read_transform(resolution.transform)
        if not resolution.like:
            return
        with abort_on_error(resolution.like):
            search = FileSearch(resolution.like, allow_lossy=True)
            search.check_not_empty()
            self.input_paths += search.label_paths
            if resolution.like.is_dir():
                self._reference_paths = _pair_references(loader.items, search.sources)
            else:
                self._shared_keywords["like"] = reference = self._read_reference(resolution.like)
                self.input_paths += reference.parts

    def resolve(self, item: InputItem, source: LoadedMap) -> dict[str, Any]:
        """Return the keywords of the grid of `source`. Abort if its target would not fit in memory."""
        keywords = self._resolution.keywords | self._shared_keywords
        file = source.file
        if self._reference_paths is not None:
            keywords["like"] = self._read_paired_reference(item, self._reference_paths, keywords["like"])
        elif "shape" in keywords:
            self._check_target_size(item, file, keywords["shape"])
        elif "spacing" in keywords and file.spacing:
            lengths = [parse_length(str(text), file._spatial) for text in np.atleast_1d(keywords["spacing"])]
            keywords["spacing"] = lengths[0] if len(lengths) == 1 else tuple(lengths)
            axes = list(file._spatial.spatial_axes)
            if len(lengths) in (1, len(axes)):
                scales = lengths / np.take(file.spacing, axes)
                _, shape = make_grid_from_spacing(tuple([file.labels.shape[axis] for axis in axes]), scales)
                self._check_target_size(item, file, shape)
        return keywords

    def _read_paired_reference(self, item: InputItem, paths: dict[Path, Path], directory: str) -> LabelFile:
        if item.path not in paths:
            raise FileError(
                item,
                t"is not paired with exactly one image in {Argument('like', directory)}: their relative "
                t"paths must be equal except for the extension and a suffix that all files share",
            )
        with wrap_file_errors(paths[item.path]):
            return self._read_reference(paths[item.path])

    def _read_reference(self, path: Path) -> LabelFile:
        """Only the grid of the image is used, and `threshold=0` lets intensity images decode."""
        return decode(path, ReadOptions(threshold=0, max_pixels=self._max_pixels))

    def _check_target_size(self, item: InputItem, file: LabelFile, map_shape: Shape) -> None:
        labels = file.labels
        axes = [axis % labels.ndim for axis in file.axes or range(labels.ndim)]
        if len(axes) != len(map_shape):
            return  # The library reports this error.
        lengths = dict(zip(axes, map_shape, strict=True))
        shape = [lengths.get(axis, length) for axis, length in enumerate(labels.shape)]
        pixel_count = math.prod(shape)
        byte_count = pixel_count * labels.itemsize
        if pixel_count <= labels.size:
            return
        if TARGET_COPY_COUNT * byte_count > (memory_size := _get_memory_size()):
            reason = f"which is too large to write with {memory_size / 2**30:,.1f} GiB of memory"
        elif pixel_count > self._max_pixels:
            reason = f"which exceeds --max-pixels {self._max_pixels}"
        else:
            return
        message = (
            f"--{self._resolution} would make an output of shape {format_dimensions(shape)} and "
            f"{byte_count / 2**30:,.1f} GiB, {reason}. The source, {item}, has shape "
            f"{format_dimensions(labels.shape)}."
        )
        raise click.ClickException(escape_unprintable(message))


def _pair_references(items: list[InputItem], images: list[SourceFile]) -> dict[Path, Path]:
    """Return the path of the image of each item that has exactly one. Other images are ignored."""
    label_paths = {resolve_links(source.path) for item in items for source in item.sources}
    images = [image for image in images if resolve_links(image.path) not in label_paths]
    labels = [SourceFile(item.path, item.relative_path) for item in items]
    # `pair_files` infers no suffix with digits, such as "_t1", so the one that all images share is tried too.
    last_words = {LAST_WORD_PATTERN.findall(f"_{get_stem(image.path.name)}")[0] for image in images}
    suffixes = [None, FIRST_CHANNEL_SUFFIX, *(last_words if len(last_words) == 1 else ())]
    pairings = (pair_files(labels, images, None, suffix).pairs for suffix in suffixes)
    return {label.path: image.path for label, image in max(pairings, key=len)}


def _get_memory_size() -> float:
    """Return the physical memory in bytes, or infinity if the operating system does not report it."""
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except AttributeError, ValueError:
        return math.inf
