"""Upsampling of a label map by linear interpolation of each label's indicator function.

A cell takes the label with the greatest total weight among the 2**ndim pixels around its center, which is
nnU-Net's rule at `order=1`. Only the cells between different labels are evaluated, so the label count does
not affect the time.

A tie goes to the label that has more of those pixels, and then to the nearest pixel. At a factor of 3, a
corner pixel of weight 4/9 often ties with two pixels of 2/9, and on real maps the pair is more often right.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np

from .._api.full_size import label_regions
from .._options.schema import Options
from .._typing import Array, Shape

# The number of boundary cells that are evaluated together, which bounds the temporary arrays.
BATCH_SIZE = 1 << 14


def upsample_linearly(labels: Array, shape: Shape, linear_axes: Sequence[int], options: Options) -> Array:
    """Return one map at `shape`, interpolated along `linear_axes` and replicated along the other axes.

    No length of `shape` may be less than that of `labels`. A connected piece that interpolation would erase
    keeps the cells that nearest-neighbor sampling gives it.
    """
    # Coordinates are integers in units of 1 / (2 * length) pixels, so ties between weights are exact.
    nearest_indices, offsets = [], []
    for source_length, length in zip(labels.shape, shape, strict=True):
        indices, remainders = np.divmod(np.arange(1, 2 * length, 2) * source_length, 2 * length)
        nearest_indices.append(indices)
        offsets.append(remainders - length)
    target = _take_grid(labels, nearest_indices)
    boundary_cells = np.flatnonzero(_take_grid(_mask_boundaries(labels, linear_axes), nearest_indices))

    pieces = label_regions(
        labels, background=options.background, ignore=options.ignore, connectivity=options.connectivity
    )
    changed_cells, changed_pieces = [], []
    for start in range(0, len(boundary_cells), BATCH_SIZE):
        cells = boundary_cells[start : start + BATCH_SIZE]
        cell_indices = np.unravel_index(cells, shape)
        pixels = [
            axis_indices[index] for axis_indices, index in zip(nearest_indices, cell_indices, strict=True)
        ]
        cell_offsets = {axis: offsets[axis][cell_indices[axis]] for axis in linear_axes}
        winners = _find_heaviest_labels(labels, pixels, cell_offsets, shape)
        is_changed = winners != target.flat[cells]
        target.flat[cells] = winners
        changed_cells.append(cells[is_changed])
        changed_pieces.append(pieces[*pixels][is_changed])
    if changed_cells:
        cell_counts = _count_cells(pieces, nearest_indices)
        piece_ids = np.concatenate(changed_pieces)
        is_erased = np.bincount(piece_ids, minlength=len(cell_counts)) == cell_counts
        is_erased[0] = False  # Background and ignored labels.
        restored = np.unravel_index(np.concatenate(changed_cells)[is_erased[piece_ids]], shape)
        target[restored] = labels[*map(np.take, nearest_indices, restored, strict=True)]
    return target


def _take_grid(array: Array, indices: Sequence[Array]) -> Array:
    """Return `array[np.ix_(*indices)]` in C order. One `take` for each axis is several times faster."""
    for axis in reversed(range(array.ndim)):
        array = array.take(indices[axis], axis)
    return array


def _mask_boundaries(labels: Array, axes: Sequence[int]) -> Array:
    """Return a mask of the pixels that have another label among their neighbors along `axes`."""
    minima = maxima = labels
    for axis in axes:
        indices = np.arange(labels.shape[axis])
        for step in -1, 1:
            minima = np.minimum(minima, minima.take(indices + step, axis, mode="clip"))
            maxima = np.maximum(maxima, maxima.take(indices + step, axis, mode="clip"))
    is_boundary: Array = minima != maxima
    return is_boundary


def _find_heaviest_labels(
    labels: Array, pixels: list[Array], offsets: dict[int, Array], shape: Shape
) -> Array:
    """Return the label of greatest weight at each point, given as its nearest pixel and offsets from it."""
    choices: list[list[tuple[Array, Array | int]]] = [[(indices, 1)] for indices in pixels]
    for axis, offset in offsets.items():
        neighbors = (pixels[axis] + np.sign(offset)).clip(0, labels.shape[axis] - 1)
        choices[axis] = [(pixels[axis], 2 * shape[axis] - abs(offset)), (neighbors, abs(offset))]
    # The first corner is the nearest pixel, so `argmax` prefers it if scores are equal.
    corners = [tuple(zip(*corner, strict=True)) for corner in product(*choices)]
    corner_labels = np.stack([labels[indices] for indices, _ in corners])
    scores = np.zeros(corner_labels.shape, np.int64)
    for corner_label, (_, axis_weights) in zip(corner_labels, corners, strict=True):
        weight = math.prod(axis_weights)
        # The pixel count is the least significant digit of a score, so it only breaks ties.
        scores += (corner_labels == corner_label) * (weight * len(corners) + (weight > 0))
    winners: Array = np.take_along_axis(corner_labels, scores.argmax(axis=0)[None], axis=0)[0]
    return winners


def _count_cells(pieces: Array, nearest_indices: Sequence[Array]) -> Array:
    """Return the number of cells that nearest-neighbor sampling gives each id of `pieces`."""
    cells_per_pixel = reduce(np.multiply.outer, map(np.bincount, nearest_indices))
    return np.bincount(pieces.ravel(), cells_per_pixel.ravel())
