"""The check that replacing the old levels in place discards no labels that the first level never received."""

import math
from collections import defaultdict
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ...._chunked.blocks import get_chunk_grid_shape
from ...._chunked.tasks import Job
from ...._messages import Argument
from ...._typing import Shape
from ....errors import UnsupportedFileError
from .._formats.protocol import StoredChunks
from .._image import MultiscaleImage, StoredLevel

# Rounded shapes and offsets move a cell by less than its width.
MARGIN_CELLS = 1


def check_source_covers_levels(source: MultiscaleImage, job: Job, *, allow_erased: bool) -> None:
    """Raise if an old level has labels where the first level has no stored chunks.

    Only the old chunks that overlap missing chunks of the first level are decoded, each once.
    """
    first, *old_levels = source.levels
    if allow_erased or not old_levels or source.directory is None:
        return
    first_chunks = _list_chunks(source, 0)
    if len(first_chunks.indices) == math.prod(get_chunk_grid_shape(first.shape, first_chunks.chunk_shape)):
        return
    for level_index, level in enumerate(old_levels, 1):
        old_chunks = _list_chunks(source, level_index)
        empty_values = [*job.options.background, *job.options.ignore]
        empty_values += [first_chunks.fill_value, old_chunks.fill_value]
        if uncovered := _find_uncovered_label(first, first_chunks, level, old_chunks, empty_values):
            label, position = uncovered
            raise UnsupportedFileError(
                t"level {level.path!r} of {source.directory} has the label {label} at index {position}, "
                t"where the first level, {first.path!r}, has no stored chunk, so replacing it would lose "
                t"labels: complete the first level or, if the objects were erased on purpose, "
                t"pass {Argument('overwrite', True)}",
                path=source.directory,
            )


def _find_uncovered_label(
    first: StoredLevel,
    first_chunks: StoredChunks,
    level: StoredLevel,
    old_chunks: StoredChunks,
    empty_values: list[Any],
) -> tuple[Any, Shape] | None:
    """Return a label of `level` that no stored chunk of `first` is near, with its index."""

    @cache
    def get_cell_range(axis: int, chunk_index: int) -> range:
        length = first_chunks.chunk_shape[axis]
        stop = min((chunk_index + 1) * length, first.shape[axis])
        return _map_to_cells(first, level, axis, chunk_index * length, stop)

    # For each old chunk, the boxes of cells that stored chunks of the first level cover.
    covering_boxes = defaultdict(list)
    for index in first_chunks.indices:
        cell_ranges = [get_cell_range(axis, i) for axis, i in enumerate(index)]
        pairs = zip(cell_ranges, old_chunks.chunk_shape, strict=True)
        for old_index in product(*(range(cells.start // n, -(-cells.stop // n)) for cells, n in pairs)):
            covering_boxes[old_index].append(cell_ranges)
    open_reader = cache(level.open)
    for index in sorted(old_chunks.indices):
        origin = np.multiply(index, old_chunks.chunk_shape).tolist()
        end = np.minimum(np.add(origin, old_chunks.chunk_shape), level.shape).tolist()
        is_uncovered = np.ones(np.subtract(end, origin), bool)
        for cell_ranges in covering_boxes.get(index, ()):
            pairs = zip(cell_ranges, origin, strict=True)
            is_uncovered[tuple(slice(max(cells.start - n, 0), cells.stop - n) for cells, n in pairs)] = False
        if not is_uncovered.any():
            continue
        labels = np.asarray(open_reader()[tuple(map(slice, origin, end, strict=True))])
        for value in set(empty_values):
            is_uncovered &= labels != value
        if labels.dtype.kind == "f":
            is_uncovered &= ~np.isnan(labels)
        if is_uncovered.any():
            position = np.unravel_index(is_uncovered.argmax(), labels.shape)
            return labels[position].item(), tuple(np.add(origin, position).tolist())
    return None


def _map_to_cells(first: StoredLevel, level: StoredLevel, axis: int, start: int, stop: int) -> range:
    """Return the cells of `level` that may be computed from the pixels `start:stop` of `first`.

    Writers often record inexact transformations, so the range also spans what the ratio of shapes gives.
    """
    edges = np.array([start, stop], float)
    cell_count = level.shape[axis]
    bounds = (edges * cell_count / first.shape[axis]).tolist()
    scale = first.spatial.scale[axis]
    translation = first.spatial.translation[axis]
    cell_scale = level.spatial.scale[axis]
    cell_translation = level.spatial.translation[axis]
    if cell_count == first.shape[axis] and (scale, translation) == (cell_scale, cell_translation):
        return range(start, stop)
    if cell_scale:
        bounds += ((translation + (edges - 0.5) * scale - cell_translation) / cell_scale + 0.5).tolist()
    bounds = [bound for bound in bounds if math.isfinite(bound)]
    return range(
        max(math.floor(min(bounds)) - MARGIN_CELLS, 0), min(math.ceil(max(bounds)) + MARGIN_CELLS, cell_count)
    )


def _list_chunks(source: MultiscaleImage, level_index: int) -> StoredChunks:
    assert source.format is not None
    chunks = source.format.load_multiscale_driver().list_stored_chunks(source, level_index)
    # An array that was resized may have chunks outside its shape.
    grid_shape = get_chunk_grid_shape(source.levels[level_index].shape, chunks.chunk_shape)
    indices = {
        index for index in chunks.indices if all(0 <= i < n for i, n in zip(index, grid_shape, strict=True))
    }
    return chunks._replace(indices=indices)
