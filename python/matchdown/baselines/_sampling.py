"""Baselines that read only a few pixels of each cell."""

from functools import reduce
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.prepared import PreparedInput
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence
from ._gather import gather_samples, sample_labels
from ._prepare import run_baseline


def strided(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Give each cell its first pixel, as StarDist does.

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
    >>> md.baselines.strided([1, 2, 3, 4, 5, 6, 7], 4)
    array([1, 5])
    """
    return sample_labels(_compute_start_indices, labels, factor, shape, axes, channel_axis)


def cell_center(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Give each cell the pixel at `(extent - 1) // 2` of its real extent.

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
    >>> md.baselines.cell_center([1, 2, 3, 4, 5, 6, 7], 4)
    array([2, 6])
    """
    return sample_labels(_compute_center_indices, labels, factor, shape, axes, channel_axis)


def nearest(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Resize as PyTorch's `interpolate(mode="nearest")` does.

    With `shape`, cell c of m takes pixel `c * n / m`, rounded down from float32.
    With `factor` this is `strided`.

    Parameters
    ----------
    labels, factor, shape, axes, channel_axis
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
    >>> md.baselines.nearest([1, 2, 3, 4, 5, 6, 7], shape=3)
    array([1, 3, 5])
    """
    return sample_labels(_compute_nearest_indices, labels, factor, shape, axes, channel_axis)


def nearest_exact(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Give each cell its pixel at `factor // 2`, or the array's last where that is past the end.

    With `shape`, cell c of m takes pixel `(c + 0.5) * n / m`, rounded down from float32 as in nnU-Net and
    PyTorch's "nearest-exact".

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
    >>> md.baselines.nearest_exact([1, 2, 3, 4, 5, 6], 4)
    array([3, 6])
    """
    return sample_labels(_compute_nearest_exact_indices, labels, factor, shape, axes, channel_axis)


def bilinear_argmax(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Give each cell the label whose indicator is highest after linear resizing without antialiasing.

    Weights are exact, and on a tie the lowest value wins. With `factor`, a partial cell is sampled at
    the centre of its real pixels.

    Parameters
    ----------
    labels, factor, shape, axes, channel_axis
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
    >>> md.baselines.bilinear_argmax([1, 2, 2, 1, 3, 5, 4, 3], 4)
    array([2, 4])
    """
    return run_baseline(_compute_bilinear_target, labels, factor, shape, axes=axes, channel_axis=channel_axis)


def _compute_bilinear_target(source: PreparedInput, grid: Grid) -> Array:
    corners = gather_samples(_compute_corner_indices, source, grid)
    target = corners[0]
    if len(corners) == 1 or not target.size:
        return target

    # In most cells all corners have the same label, so only the other cells are scored.
    is_mixed = reduce(np.logical_or, [corner != target for corner in corners[1:]])
    order: Literal["C", "F"] = "F" if is_mixed.flags.f_contiguous else "C"
    cells = np.unravel_index(is_mixed.ravel(order).nonzero()[0], is_mixed.shape, order)
    votes = np.array([corner[cells] for corner in corners], target.dtype)
    if grid.factors:
        # Each cell center is on a pixel or halfway between two, so all corners have equal weight.
        scores = (votes[:, None] == votes).sum(0, np.uint8)
    else:
        weights_by_axis = [
            _compute_corner_weights(grid, index, cells[axis]) for index, axis in enumerate(source.space.axes)
        ]
        weights = [reduce(np.multiply, corner) for corner in product(*weights_by_axis)]
        scores = sum([(votes == vote) * weight for vote, weight in zip(votes, weights, strict=True)])
    target[cells] = np.where(scores == scores.max(0), votes, votes.max(0)).min(0)
    return target


def _compute_start_indices(grid: Grid, axis: int) -> list[Array]:
    return [grid.starts(axis)[:-1]]


def _compute_center_indices(grid: Grid, axis: int) -> list[Array]:
    starts = grid.starts(axis)
    return [(starts[:-1] + starts[1:] - 1) // 2]


def _compute_nearest_indices(grid: Grid, axis: int) -> list[Array]:
    if grid.factors:
        return _compute_start_indices(grid, axis)
    return _compute_pytorch_indices(grid, axis, offset=0)


def _compute_nearest_exact_indices(grid: Grid, axis: int) -> list[Array]:
    if grid.factors is None:
        return _compute_pytorch_indices(grid, axis, offset=0.5)
    return [np.minimum(grid.starts(axis)[:-1] + grid.factors[axis] // 2, grid.source[axis] - 1)]


def _compute_pytorch_indices(grid: Grid, axis: int, offset: float) -> list[Array]:
    """Compute in float32, as PyTorch does: a position exactly on a pixel edge may round to just below it."""
    pixel_count = grid.source[axis]
    cell_count = grid.shape[axis]
    scale = np.float32(pixel_count) / np.float32(cell_count or 1)
    positions = (np.arange(cell_count) + offset).astype(np.float32) * scale
    return [np.minimum(positions.astype(np.int64), pixel_count - 1)]


def _compute_corner_indices(grid: Grid, axis: int) -> list[Array]:
    """Return the pixels on both sides of each cell center, or one array if every center is on a pixel."""
    lower_indices, remainders, _ = _locate_cell_centers(grid, axis)
    return [lower_indices, lower_indices + (remainders > 0)] if remainders.any() else [lower_indices]


def _compute_corner_weights(grid: Grid, axis: int, cells: Array) -> list[Array]:
    """Return the integer interpolation weights of `cells` for each array of `_compute_corner_indices`."""
    _, remainders, denominator = _locate_cell_centers(grid, axis)
    lower_weights = denominator - remainders[cells]
    return [lower_weights, remainders[cells]] if remainders.any() else [lower_weights]


def _locate_cell_centers(grid: Grid, axis: int) -> tuple[Array, Array, int]:
    """Return (index, remainder, denominator): each cell center is at `index + remainder / denominator`."""
    if grid.factors is None:
        cell_count = grid.shape[axis]
        numerators = np.arange(1, 2 * cell_count, 2) * grid.source[axis] - cell_count
        denominator = 2 * cell_count
    else:
        starts = grid.starts(axis)
        numerators = starts[:-1] + starts[1:] - 1
        denominator = 2
    return *np.divmod(numerators, denominator), denominator
