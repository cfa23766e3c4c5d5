"""Baselines that read every pixel of a cell."""

from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays.prepared import PreparedInput
from .._options.schema import Background, Ties
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence
from ._majority import compute_majority_target
from ._prepare import RegionKeywords, expand_region_options_in_signature, resolve_region_options, run_baseline


def majority(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
    background: Background = None,
    ignore: Background = None,
    ties: Ties = "lowest",
    threads: int | None = None,
) -> Any:
    """Give each cell the label with the most pixels in it.

    By default, on a tie a `background` label loses, and then the lowest value wins.

    Parameters
    ----------
    labels, factor, shape, axes, channel_axis, background, ignore, ties, threads
        As for `downsample`, but with the defaults shown.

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
    >>> md.baselines.majority([0, 4, 4, 4], 2)
    array([0, 4])
    >>> md.baselines.majority([0, 4, 4, 4], 2, background=0)
    array([4, 4])
    """
    return run_baseline(
        compute_majority_target,
        labels,
        factor,
        shape,
        axes=axes,
        channel_axis=channel_axis,
        background=background,
        ignore=ignore,
        ties=ties,
        threads=threads,
    )


def max_pool(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Give each cell its highest label.

    Parameters
    ----------
    labels, factor, shape, axes, channel_axis
        As for `downsample`.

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
    >>> md.baselines.max_pool([0, 0, 4, 2, 2, 3], 3)
    array([4, 3])
    """
    return run_baseline(_compute_max_target, labels, factor, shape, axes=axes, channel_axis=channel_axis)


def dilated(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
    background: Background = 0,
    threads: int | None = None,
) -> Any:
    """Give each cell the label that covers most of it, leaving `background` only where there is no other.

    On a tie the lowest value wins.

    Parameters
    ----------
    labels, factor, shape, axes, channel_axis, background, threads
        As for `downsample`.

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
    >>> md.baselines.dilated([0, 0, 0, 0, 0, 4, 2, 2, 3], 3)
    array([0, 4, 2])
    """
    return run_baseline(
        compute_majority_target,
        labels,
        factor,
        shape,
        axes=axes,
        channel_axis=channel_axis,
        background=None,
        ignore=background,
        ties="lowest",
        threads=threads,
    )


@expand_region_options_in_signature
def smallest_region(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[RegionKeywords],
) -> Any:
    """Give each cell the smallest region that covers a quarter of it, or else its majority label.

    On a tie the lowest value wins.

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
    >>> md.baselines.smallest_region([1, 1, 1, 2, 1, 1, 1, 1], 4)
    array([2, 1])
    """
    return run_baseline(
        partial(compute_majority_target, find_changes=_find_smallest_regions),
        labels,
        factor,
        shape,
        **resolve_region_options(options),
    )


def _compute_max_target(source: PreparedInput, grid: Grid) -> Array:
    layout = source.layout
    pooled = source.get_validated_labels().transpose(layout.order)
    # Start with the axis of the largest stride: it compares contiguous rows, and shrinks the later passes.
    for axis in range(pooled.ndim - len(grid.shape), pooled.ndim):
        pooled = _pool_max_along_axis(pooled, axis, grid, source.space.axes.index(layout.order[axis]))
    return layout.arrange(pooled, grid.shape).astype(layout.dtype, copy=False)


def _pool_max_along_axis(array: Array, axis: int, grid: Grid, grid_axis: int) -> Array:
    """Pool `axis` of the C-order `array`, which corresponds to `grid_axis` of `grid`."""
    max_width = grid.widths[grid_axis]
    # One pass over all cells per offset is much faster than `reduceat`, unless the cells are few or wide.
    if array.size <= 256 * max_width or (axis == array.ndim - 1 and max_width > 32):
        return np.maximum.reduceat(array, grid.starts(grid_axis)[:-1], axis, array.dtype.type)
    leading_slices = (slice(None),) * axis
    if grid.factors:
        passes = (array[*leading_slices, offset::max_width] for offset in range(max_width))
    else:
        starts = grid.starts(grid_axis)
        passes = (
            array.take(np.minimum(starts[:-1] + offset, starts[1:] - 1), axis) for offset in range(max_width)
        )
    # If the first two passes both cover every cell, starting from their maximum saves a copy.
    has_two_full_passes = max_width > 1 and grid.source[grid_axis] % max_width != 1
    maxima: Array = np.maximum(next(passes), next(passes)) if has_two_full_passes else next(passes).copy()
    for pixels in passes:
        cells = maxima[*leading_slices, : pixels.shape[axis]]  # A partial last cell may lack this offset.
        np.maximum(cells, pixels, out=cells)
    return maxima


def _find_smallest_regions(region_map: _core.RegionMap, grid: Grid, _target: Array) -> tuple[Array, Array]:
    """Return the cells to change, and for each the smallest region that covers at least a quarter of it."""
    regions, cells, pixel_counts = region_map.compute_support(grid, region_map.n_regions)
    # Most cells are full-size and filled by one region. They keep their label, so they are skipped first.
    entries = np.flatnonzero(pixel_counts < grid.largest_cell)
    entries = entries[pixel_counts[entries] >= grid.cell_sizes().ravel()[cells[entries]] / 4]
    regions = regions[entries]
    area_ranks = np.unique(region_map.get_pieces()[1], return_inverse=True)[1]
    return _select_min_score_regions(area_ranks[regions], regions, cells[entries])


def _select_min_score_regions(scores: Array, regions: Array, cells: Array) -> tuple[Array, Array]:
    """Return the distinct `cells` of a support table, and the region with the lowest 32-bit score in each."""
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    keys = scores.astype(np.uint64) << np.uint64(32) | regions
    return cells[starts], np.minimum.reduceat(keys, starts).astype(np.uint32)
