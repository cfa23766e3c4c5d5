"""Baselines that assign cells to lost regions greedily, without backtracking."""

from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays.prepared import PreparedInput
from .._core import analysis
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence
from ._majority import compute_majority_target
from ._prepare import RegionKeywords, expand_region_options_in_signature, resolve_region_options, run_baseline


@expand_region_options_in_signature
def greedy_rescue(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[RegionKeywords],
) -> Any:
    """Start from `majority`, and try to assign each lost region the one cell that it covers most.

    The smallest region goes first, with ties by label, and ties between cells go to the first in
    C order. The region takes the cell unless it is the only cell of its current owner.

    Parameters
    ----------
    labels, factor, shape, **options
        As for `downsample`, but with the paper's `connectivity`, `min_area` and `ties` by default.

    Returns
    -------
    The target, with the type and dtype of `labels`.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.

    Examples
    --------
    >>> import matchdown as md
    >>> md.baselines.greedy_rescue([1, 1, 1, 1, 1, 2], 3)
    array([1, 2])
    """
    return run_baseline(
        partial(_compute_rescue_target, max_attempts=1),
        labels,
        factor,
        shape,
        **resolve_region_options(options),
    )


@expand_region_options_in_signature
def maximal_rescue(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[RegionKeywords],
) -> Any:
    """As `greedy_rescue`, but a lost region tries all its cells, in descending order of coverage.

    Parameters
    ----------
    labels, factor, shape, **options
        As for `downsample`, but with the paper's `connectivity`, `min_area` and `ties` by default.

    Returns
    -------
    The target, with the type and dtype of `labels`.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.

    Examples
    --------
    >>> import matchdown as md
    >>> md.baselines.greedy_rescue([1, 1, 2, 2, 0, 0], 3)
    array([1, 0])
    >>> md.baselines.maximal_rescue([1, 1, 2, 2, 0, 0], 3)
    array([1, 2])
    """
    return run_baseline(
        partial(_compute_rescue_target, max_attempts=None),
        labels,
        factor,
        shape,
        **resolve_region_options(options),
    )


def _compute_rescue_target(source: PreparedInput, grid: Grid, max_attempts: int | None) -> Array:
    return compute_majority_target(source, grid, partial(_find_rescues, source, max_attempts=max_attempts))


def _find_rescues(
    source: PreparedInput, region_map: _core.RegionMap, grid: Grid, target: Array, max_attempts: int | None
) -> tuple[Array, Array]:
    """Return the cells that lost regions take from the majority `target`, and those regions."""
    region_count = region_map.n_regions
    # The index `region_count` is a sentinel for "no owner", which has unlimited spare cells.
    owners = np.minimum(analysis.compute_owners(region_map, grid, target), region_count)
    owners = owners.reshape(grid.shape, order="F" if source.layout.fortran else "C").ravel()
    owned_counts = np.bincount(owners, minlength=region_count)[:region_count]
    if owned_counts.all():
        return np.empty(0, int), np.empty(0, int)
    spare_counts = [*(owned_counts - 1).tolist(), len(owners)]

    regions, cells, pixel_counts = region_map.compute_support(grid, region_count)
    is_lost = (owned_counts == 0)[regions]
    regions = regions[is_lost]
    cells = cells[is_lost]
    # Sort by region area, then region, then descending pixel count, then cell.
    order = np.lexsort((cells, ~pixel_counts[is_lost], regions, region_map.get_pieces()[1][regions]))
    regions = regions[order]
    cells = cells[order]
    starts = np.flatnonzero(np.diff(regions, prepend=-1))
    ends = starts + max_attempts if max_attempts else np.append(starts[1:], len(regions))

    region_by_cell: dict[int, int] = {}
    candidates = list(zip(cells.tolist(), owners[cells].tolist(), strict=True))
    for region, start, end in zip(regions[starts].tolist(), starts.tolist(), ends.tolist(), strict=True):
        for cell, owner in candidates[start:end]:
            if spare_counts[owner] > 0 and cell not in region_by_cell:
                spare_counts[owner] -= 1
                region_by_cell[cell] = region
                break
    return np.fromiter(region_by_cell, int), np.fromiter(region_by_cell.values(), int)
