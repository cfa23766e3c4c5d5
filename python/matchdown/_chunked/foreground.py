"""Counts the foreground of blocks: the pixels whose label is neither background nor ignored."""

import math
from functools import reduce

import numpy as np

from .._options.schema import Options
from .._spatial.grid import Grid
from .._typing import Array, Shape
from .blocks import Box


def count_foreground(labels: Array, options: Options) -> int:
    if {*options.background, *options.ignore} == {0}:
        return int(np.count_nonzero(labels))
    return int(np.count_nonzero(_find_foreground(labels, options)))


def count_covered_pixels(cells: Array, box: Box, grid: Grid, axes: Shape, options: Options) -> int:
    """Return the source pixels under the foreground of `cells`, which is `box` of a target on `grid`."""
    widths = {axis: np.diff(grid.starts(index))[box[axis]] for index, axis in enumerate(axes)}
    if all(np.ptp(axis_widths) == 0 for axis_widths in widths.values()):
        return count_foreground(cells, options) * math.prod(int(entries[0]) for entries in widths.values())
    counts = _find_foreground(cells, options)
    for axis in reversed(axes):
        # Unlike a matrix product, einsum converts the mask to integers in small buffers.
        counts = np.einsum("...i,i->...", np.moveaxis(counts, axis, -1), widths[axis])
    return int(counts.sum())


def _find_foreground(labels: Array, options: Options) -> Array:
    masks = (labels != label for label in (*options.background, *options.ignore))
    return reduce(np.logical_and, masks, np.ones_like(labels, bool))
