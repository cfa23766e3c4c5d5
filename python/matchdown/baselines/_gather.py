"""Copying one sample pixel per cell, with the fastest NumPy indexing that applies."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.axis_inference import infer_spatial_axes
from .._arrays.prepared import PreparedInput
from .._arrays.spatial_axes import SpatialAxes
from .._options.levels import parse_level
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence, Shape
from ._prepare import run_baseline

# Takes a grid and a spatial axis. Returns one or more index arrays, each with one pixel index per cell.
type IndexFunction = Callable[[Grid, int], list[Array]]


class SlicePlan(NamedTuple):
    """Equally spaced indices as slices, which copy fastest. Partial edge cells are separate blocks."""

    target_shape: Shape
    blocks: list[tuple[tuple[slice, ...], tuple[slice, ...]]]  # Pairs of target slices and source slices.

    def copy_samples(self, pixels: Array) -> Array:
        if len(self.blocks) == 1:
            return pixels[self.blocks[0][1]].copy("K")
        target = np.empty_like(pixels, shape=self.target_shape)
        for target_slices, source_slices in self.blocks:
            target[target_slices] = pixels[source_slices]
        return target


def sample_labels(
    compute_indices: IndexFunction,
    labels: ArrayLike,
    factor: IntOrSequence | None,
    shape: IntOrSequence | None,
    axes: IntOrSequence | None,
    channel_axis: int | None,
) -> Any:
    """Return the target for a `compute_indices` that returns one index array per axis."""
    # Planning takes longer than copying from a typical map, so the plan is cached for the common call: an
    # integer array, an integer `factor` and no other arguments.
    array = labels if type(labels) is np.ndarray and labels.dtype.kind in "iu" and labels.ndim else None
    if array is not None and type(factor) is int and shape is axes is channel_axis is None:
        return _get_cached_slice_plan(compute_indices, array.shape, array.dtype, factor).copy_samples(array)
    return run_baseline(
        lambda source, grid: gather_samples(compute_indices, source, grid)[0],
        labels,
        factor,
        shape,
        axes=axes,
        channel_axis=channel_axis,
    )


def gather_samples(compute_indices: IndexFunction, source: PreparedInput, grid: Grid) -> list[Array]:
    """Return a target for each combination of one index array per axis."""
    # A bool array may store true as any nonzero byte. Only the sampled bytes need to be normalized.
    is_bool = source.labels.dtype.kind == "b"
    pixels = source.labels.view(np.int8) if is_bool else source.get_validated_labels()
    targets = []
    for indices_by_axis in _iter_index_combinations(compute_indices, grid):
        plan = _make_slice_plan(source.space, indices_by_axis)
        targets.append(plan.copy_samples(pixels) if plan else _take_samples(pixels, source, indices_by_axis))
    return [target != 0 for target in targets] if is_bool else targets


@lru_cache(256)
def _get_cached_slice_plan(
    compute_indices: IndexFunction, source_shape: Shape, dtype: np.dtype[Any], factor: int
) -> SlicePlan:
    axes = infer_spatial_axes(source_shape, dtype, None, None, None, parse_level(factor, None))
    space = SpatialAxes(source_shape, axes)
    (indices_by_axis,) = _iter_index_combinations(compute_indices, space.make_grid(factor, None))
    # With a `factor`, the indices are always equally spaced, so a plan exists.
    return cast("SlicePlan", _make_slice_plan(space, indices_by_axis))


def _iter_index_combinations(compute_indices: IndexFunction, grid: Grid) -> Iterator[Sequence[Array]]:
    return product(*[compute_indices(grid, axis) for axis in range(len(grid.shape))])


def _take_samples(pixels: Array, source: PreparedInput, indices_by_axis: Sequence[Array]) -> Array:
    layout = source.layout
    target = pixels.transpose(layout.order)
    # Start with the axis of the largest stride: it copies contiguous rows, and shrinks the later passes.
    memory_order_indices = indices_by_axis[::-1] if layout.fortran else indices_by_axis
    for axis, indices in enumerate(memory_order_indices, -len(indices_by_axis)):
        target = target.take(indices, axis)
    return layout.arrange(target, tuple(map(len, indices_by_axis)))


def _make_slice_plan(space: SpatialAxes, indices_by_axis: Sequence[Array]) -> SlicePlan | None:
    """Return None if the indices of any axis cannot be expressed as slices."""
    slices_by_axis = [[(slice(None), slice(None))]] * len(space.shape)
    for axis, indices in zip(space.axes, indices_by_axis, strict=True):
        slices_by_axis[axis] = _convert_to_slices(indices)
    if not all(slices_by_axis):
        return None
    blocks: list[Any] = [tuple(zip(*block, strict=True)) for block in product(*slices_by_axis)]
    return SlicePlan(space.with_map_shape(tuple(map(len, indices_by_axis))), blocks)


def _convert_to_slices(indices: Array) -> list[tuple[slice, slice]]:
    """Return (target slice, source slice) pairs, or no pairs unless `indices[:-1]` is equally spaced."""
    cell_count = len(indices)
    if not cell_count:
        return [(slice(None), slice(None))]
    first = indices.item(0)
    last = indices.item(-1)
    step = indices.item(1) - first if cell_count > 1 else 1
    regular_last = first + step * (cell_count - 1)
    if step < 1 or indices[:-1].tobytes() != np.arange(first, regular_last, step).tobytes():
        return []
    if last == regular_last:
        return [(slice(None), slice(first, last + 1, step))]
    return [(slice(-1), slice(first, indices.item(-2) + 1, step)), (slice(-1, None), slice(last, last + 1))]
