"""Bipartite matching on an edge list, with the core's assignment solver.

The solver's searches follow edges, so each connected component is solved independently. Ties are broken by
row and column index, which follow the order of the ids.
"""

import numpy as np

from .._core import metrics as core
from .._typing import Array


def find_min_cost_matching(rows: Array, columns: Array, costs: Array) -> Array:
    """Return the edge indices of the maximum-cardinality matching with the minimum sum of `costs`."""
    if not len(rows):
        return rows
    # The solver requires integer costs whose sum over the rows is at most 2**60.
    resolution = 2.0 ** min(52, 60 - int(rows.max() + 1).bit_length())
    integer_costs = np.rint(costs / (costs.max() or 1) * resolution).astype(np.int64)
    return np.flatnonzero(core.assign(rows, columns, integer_costs)[rows] == columns)


def find_max_weight_matching(rows: Array, columns: Array, weights: Array) -> Array:
    """Return the edge indices of the matching with the maximum sum of `weights`, which are integers."""
    if not len(rows):
        return rows
    max_weights = np.zeros(rows.max() + 1, np.int64)
    np.maximum.at(max_weights, rows, weights)
    # Each row gets a dummy column of weight 0, which represents leaving the row unmatched.
    # The cost of an edge is the maximum weight in its row minus its own weight.
    row_indices = np.arange(len(max_weights))
    matched_columns = core.assign(
        np.concatenate([rows, row_indices]),
        np.concatenate([columns, columns.max() + 1 + row_indices]),
        np.concatenate([max_weights[rows] - weights, max_weights]),
    )
    return np.flatnonzero(matched_columns[rows] == columns)
