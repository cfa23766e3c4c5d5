"""Evaluation of a costly, mostly smooth mapping on every cell of a 2D grid.

The mapping is evaluated on a lattice, and interpolated bilinearly. Each block of 2 x 2 lattice intervals is
tested by predicting its five inner nodes from its four corners. The lattice is refined while many blocks
fail. The cells of those that still fail, as at a pole or the antimeridian, are evaluated exactly.
"""

from collections.abc import Callable

import numpy as np

from .._typing import Array, Shape

# In units of the mapping's values. The final interpolation has half the step, so a quarter of this error.
MAX_BLOCK_ERROR = 0.04
LATTICE_STEPS = (32, 16, 8, 4, 2)
# On a smaller grid of the globe, a lattice interval can exceed 180 degrees, and the longitudes would alias.
MAX_EXACT_CELLS = 4096


def evaluate_on_grid(mapping: Callable[[Array], Array], shape: Shape) -> Array:
    """Return `mapping`, from indices of shape (2, n) to values of that shape, on a grid of `shape`."""
    if shape[0] * shape[1] <= MAX_EXACT_CELLS:
        return mapping(np.indices(shape, float).reshape(2, -1)).reshape(2, *shape)
    for step in LATTICE_STEPS:
        node_counts = [2 * -(-length // (2 * step)) + 1 for length in shape]
        nodes = mapping(step * np.indices(node_counts, float).reshape(2, -1)).reshape(2, *node_counts)
        is_inexact = _find_inexact_blocks(nodes)
        # The next lattice has 4 / step**2 nodes for each cell.
        if is_inexact.mean() <= 4 / step**2:
            break
    values = _interpolate(nodes, step, shape)
    if is_inexact.any():
        rows, columns = (np.arange(length) // (2 * step) for length in shape)
        cell_rows, cell_columns = np.nonzero(is_inexact[np.ix_(rows, columns)])
        values[:, cell_rows, cell_columns] = mapping(np.array([cell_rows, cell_columns], float))
    return values


def _find_inexact_blocks(nodes: Array) -> Array:
    """Return which blocks have a large error or some NaN nodes. One with only NaN nodes is exact."""
    corners = nodes[:, ::2, ::2]
    # The padding gives the last row and column of nodes an interval.
    predicted = _interpolate(np.pad(corners, ((0, 0), (0, 1), (0, 1)), "edge"), 2, nodes.shape[1:])
    is_accurate = (np.abs(predicted - nodes) <= MAX_BLOCK_ERROR).all(axis=0)
    windows = np.lib.stride_tricks.sliding_window_view([is_accurate, np.isnan(nodes[0])], (3, 3), (1, 2))
    is_inexact: Array = ~windows[:, ::2, ::2].all(axis=(3, 4)).any(axis=0)
    return is_inexact


def _interpolate(nodes: Array, step: int, shape: Shape) -> Array:
    """Return the bilinear interpolation of `nodes`, which lie `step` cells apart, on a grid of `shape`."""
    intervals, remainders = np.divmod(np.arange(shape[1]), step)
    rows = nodes[:, :, intervals] + np.diff(nodes, axis=2)[:, :, intervals] * (remainders / step)
    increments = np.diff(rows, axis=1) / step
    values = np.empty((2, *shape))
    for remainder in range(min(step, shape[0])):
        selection = values[:, remainder::step]
        row_count = selection.shape[1]
        np.add(rows[:, :row_count], remainder * increments[:, :row_count], out=selection)
    return values
