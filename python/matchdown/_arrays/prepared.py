"""The input of one call: conversion from the caller's array type to maps for the core, and the reverse."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from .. import _core
from .._options.levels import NO_LEVELS, LevelSpec
from .._options.schema import Options
from .._spatial.grid import Grid
from .._typing import Array, Shape
from ..errors import InvalidLabelsError
from .array_types import get_axis_metadata, transpose_like, wrap_like
from .axis_inference import infer_spatial_axes
from .backends import get_backend
from .backends.protocol import AxisMetadata
from .channels import Palette, encode_channels
from .core_rules import make_core_rules
from .labels import as_labels, can_cast_losslessly, get_core_dtype
from .layout import LabelBatch, Layout
from .spatial_axes import SpatialAxes

MAX_CACHED_PLANS = 256
# A plan whose options list more labels is not cached, to bound the cache's memory.
MAX_CACHED_LABELS = 256


@dataclass(frozen=True, slots=True)
class CallPlan:
    """The state of a call that is independent of the pixel values."""

    layout: Layout
    grids: tuple[Grid, ...]
    target_shapes: tuple[Shape, ...]
    """The shape of each level's buffer, in memory order."""
    rules: _core.Rules


class PreparedInput(LabelBatch):
    """The caller's maps, with their options and the grid of each level.

    With `channel_axis`, `labels`, `target` and `options` hold the codes of `palette`.
    """

    __slots__ = ("_plan", "grids", "options", "original", "palette", "target")

    def __init__(
        self, labels: Any, options: Options, level_spec: LevelSpec = NO_LEVELS, target: Any = None
    ) -> None:
        """`target` is a target to audit, or None."""
        metadata = None if type(labels) is np.ndarray else get_axis_metadata(labels)
        array = as_labels(labels)
        if target is not None:
            target = LabelBatch(transpose_like(labels, target), -1, name="target").get_validated_labels()
            array = _cast_to_fit_target(array, target)

        palette = None
        if (channel_axis := options.channel_axis) is not None:
            axes = infer_spatial_axes(
                array.shape, array.dtype, metadata, options.axes, channel_axis, level_spec
            )
            if target is None:
                palette, (array,) = encode_channels([array], channel_axis, options)
            else:
                _check_target_channels(array.shape, target.shape, channel_axis)
                arrays = [array, target.astype(array.dtype)]
                palette, (array, target) = encode_channels(arrays, channel_axis, options)
            code_axes = tuple([axis - (axis > palette.axis) for axis in axes or ()])
            options = palette.encode_options(options)._replace(axes=code_axes)
            metadata = "codes"

        dtype = array.dtype
        # Dtypes that differ only in metadata, such as h5py's enums, are equal, and `priority` is unhashable.
        is_cacheable = (
            dtype.metadata is None
            and options.priority is None
            and len(options.background) + len(options.ignore) <= MAX_CACHED_LABELS
        )
        make_plan = _make_cached_plan if is_cacheable else _make_plan
        plan = make_plan(
            array.shape, array.strides, dtype, get_core_dtype(array), metadata, options, level_spec
        )

        # `LabelBatch.__init__` would recompute the layout that the plan caches.
        self.labels = array
        self.layout = plan.layout
        self.space = plan.layout.space
        self.threads = options.threads
        self.name = "labels"
        self._plan = plan
        self.grids = plan.grids
        self.options = options
        self.original = labels
        self.palette: Palette | None = palette
        self.target = target

    def get_core_rules(self) -> _core.Rules:
        return self._plan.rules

    def compute_targets(self) -> list[Any]:
        """Return the exact target on each grid, as the caller's array type."""
        layout = self.layout
        buffers = list(map(np.empty, self._plan.target_shapes, repeat(layout.bits_dtype)))
        self.run(_core.downsample, self._plan.rules, self.grids, buffers)
        if layout.is_identity and not self.palette and type(self.original) is np.ndarray:
            return buffers  # On a small map, even the no-op conversions are measurable.
        return [
            self.wrap_output(layout.restore(bits, grid.shape), grid)
            for bits, grid in zip(buffers, self.grids, strict=True)
        ]

    def get_option_keywords(self) -> dict[str, Any]:
        """Return the options for another call on `self.labels`, with `axes` in ascending order."""
        return self.options._asdict() | {"axes": self.space.axes}

    def wrap_output(self, target: Array, grid: Grid) -> Any:
        """Decode the channels of `target`, and return it as the caller's array type."""
        axes = self.space.axes
        if self.palette:
            target = self.palette.decode(target)
            axes = tuple([axis + (axis >= self.palette.axis) for axis in axes])
        if type(self.original) is np.ndarray:
            return target
        return wrap_target_like(self.original, target, axes, grid)


def wrap_target_like(labels: Any, target: Any, axes: Shape, grid: Grid) -> Any:
    """Return `target` as the array type of `labels`, with any coordinates at the cell centers of `grid`."""
    positions = {}
    if get_backend(labels).has_coordinates:
        positions = {axis: grid.centers(index) for index, axis in enumerate(axes)}
    return wrap_like(labels, target, positions)


def _make_plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype[Any],
    core_dtype: np.dtype[Any],
    metadata: AxisMetadata,
    options: Options,
    level_spec: LevelSpec,
) -> CallPlan:
    space = SpatialAxes(shape, infer_spatial_axes(shape, dtype, metadata, options.axes, None, level_spec))
    layout = Layout(space, strides, dtype, core_dtype)
    grids = space.make_grids(level_spec)
    target_shapes = tuple([layout.get_memory_shape(grid.shape) for grid in grids])
    return CallPlan(layout, grids, target_shapes, make_core_rules(options, core_dtype, len(space.axes)))


# Planning takes half as long as downsampling a small map, and a data loader requests the same plan each time.
# The key holds parsed values, because an invalid argument can equal a valid one, as in `1 == True`.
_make_cached_plan = lru_cache(MAX_CACHED_PLANS)(_make_plan)


def _cast_to_fit_target(labels: Array, target: Array) -> Array:
    """Return `labels` in a dtype that also represents the values of `target`."""
    if target.dtype == labels.dtype or can_cast_losslessly(get_core_dtype(labels), target):
        return labels
    if not can_cast_losslessly(target.dtype, LabelBatch(labels, -1).get_validated_labels()):
        message = f"target ({target.dtype}) and labels ({labels.dtype}) hold values that do not fit one dtype"
        raise InvalidLabelsError(message, option="target")
    return labels.astype(target.dtype)


def _check_target_channels(source_shape: Shape, target_shape: Shape, channel_axis: int) -> None:
    if len(target_shape) != len(source_shape) or target_shape[channel_axis] != source_shape[channel_axis]:
        message = (
            f"target of shape {target_shape} must have the axes and channels of its source, {source_shape}"
        )
        raise InvalidLabelsError(message, option="target")
