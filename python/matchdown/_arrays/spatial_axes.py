"""The spatial axes of an array, and the grids that a `LevelSpec` defines on them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from .._messages import Argument
from .._options.levels import LevelSpec, parse_level, parse_levels
from .._options.validation import parse_int_tuple
from .._spatial.grid import Grid
from .._typing import IntOrSequence, Shape
from ..errors import InvalidLabelsError, InvalidOptionError
from .axis_inference import check_spatial_axis_count, normalize_axes

# A larger factor also gives one cell, and would overflow the core's integers.
MAX_FACTOR = 1 << 62


class SpatialAxes:
    """The shape of an array, and which of its axes are spatial."""

    __slots__ = ("axes", "explicit_axes", "map_shape", "shape")

    shape: Shape
    axes: Shape
    """The spatial axes in ascending order."""
    explicit_axes: Shape | None
    """The spatial axes in the caller's order, or None if the caller passed none."""
    map_shape: Shape
    """The lengths of `axes`."""

    def __init__(self, shape: Shape, axes: IntOrSequence | None) -> None:
        self.shape = shape
        if axes is None:
            check_spatial_axis_count(shape, len(shape))
            self.explicit_axes = None
            self.axes = tuple(range(len(shape)))
            self.map_shape = shape
        else:
            self.explicit_axes = normalize_axes(shape, parse_int_tuple(axes, "axes"))
            self.axes = tuple(sorted(self.explicit_axes))
            self.map_shape = tuple([shape[axis] for axis in self.axes])

    def with_map_shape(self, map_shape: Shape) -> Shape:
        """Return the array's shape with the lengths `map_shape` along its spatial axes."""
        lengths = dict(zip(self.axes, map_shape, strict=True))
        return tuple([lengths.get(axis, length) for axis, length in enumerate(self.shape)])

    def make_grid(self, factor: IntOrSequence | None, shape: IntOrSequence | None) -> Grid:
        """Return the grid that `factor` or `shape` defines."""
        return self.make_grids(parse_level(factor, shape))[0]

    def make_pyramid_grids(
        self, factors: Sequence[IntOrSequence] | None, shapes: Sequence[IntOrSequence] | None
    ) -> tuple[Grid, ...]:
        """Return the grids that `factors` or `shapes` define."""
        return self.make_grids(parse_levels(factors, shapes))

    def make_grids(self, level_spec: LevelSpec) -> tuple[Grid, ...]:
        """Return the grid of each level, which must be coarser than the preceding one."""
        kind = level_spec.kind
        # An integer factor applies to every axis. An integer shape is that of a 1D map.
        repeat_count = len(self.axes) if kind == "factor" else 1
        levels = [
            self._reorder_entries(size if isinstance(size, tuple) else (size,) * repeat_count, kind)
            for size in level_spec.sizes
        ]
        for smaller, larger in pairwise(levels if kind == "factor" else levels[::-1]):
            if smaller == larger or any(map(int.__gt__, smaller, larger, strict=True)):
                raise InvalidOptionError(
                    f"each level of {kind}s must be coarser than the one before, "
                    f"not {list(level_spec.sizes)}",
                    option=f"{kind}s",
                )
        make_grid = _make_grid_from_factors if kind == "factor" else _make_grid_from_shape
        return tuple([make_grid(self.map_shape, level) for level in levels])

    def infer_target_grid(
        self, target_shape: Shape, factor: IntOrSequence | None, shape: IntOrSequence | None
    ) -> Grid:
        """Return the grid of a target. If `target_shape` divides the source, no other size is needed."""
        if len(target_shape) != len(self.shape):
            message = f"target of shape {target_shape} must have as many axes as its source, {self.shape}"
            raise InvalidLabelsError(message, option="target")
        if factor is None and shape is None:
            if not all(_is_divisor(target_shape[axis], self.shape[axis]) for axis in self.axes):
                raise InvalidLabelsError(
                    f"target of shape {target_shape} does not divide its source, {self.shape}: "
                    "pass the factor or shape that made it",
                    option="target",
                )
            shape = [target_shape[axis] for axis in self.explicit_axes or self.axes]
        grid = self.make_grid(factor, shape)
        if target_shape != (expected_shape := self.with_map_shape(grid.shape)):
            message = f"target has shape {target_shape}, but this grid on {self.shape} gives {expected_shape}"
            raise InvalidLabelsError(message, option="target")
        return grid

    def _reorder_entries(self, entries: Shape, name: str) -> Shape:
        """Reorder the entries of the argument `name` from the order of `explicit_axes` to that of `axes`."""
        if len(entries) != len(self.axes):
            raise InvalidOptionError(
                t"{name} must have one entry for each of the {len(self.axes)} spatial axes of shape "
                t"{self.shape}, not {entries}; {Argument('axes')} says which those are",
                option=name,
            )
        if self.explicit_axes is None:
            return entries
        return tuple([entries[self.explicit_axes.index(axis)] for axis in self.axes])


def get_size_keyword(grid: Grid) -> dict[str, Any]:
    """Return the keyword argument, `factor` or `shape`, that defines `grid`."""
    return {"factor": grid.factors} if grid.factors else {"shape": grid.shape}


def _is_divisor(cell_count: int, length: int) -> bool:
    return cell_count == length or (0 < cell_count <= length and length % cell_count == 0)


def _make_grid_from_factors(source_shape: Shape, requested_factors: Shape) -> Grid:
    factors = [
        min(factor, MAX_FACTOR) if length > 1 else 1
        for factor, length in zip(requested_factors, source_shape, strict=True)
    ]
    target_shape = [-(-length // factor) for factor, length in zip(factors, source_shape, strict=True)]
    return Grid(source_shape, tuple(target_shape), tuple(factors))


def _make_grid_from_shape(source_shape: Shape, target_shape: Shape) -> Grid:
    for length, cell_count in zip(source_shape, target_shape, strict=True):
        if not min(length, 1) <= cell_count <= length:
            raise InvalidOptionError(
                "shape must lie between 1 and the source's length on each axis, "
                f"not {target_shape} for {source_shape}: matchdown.resize can enlarge too",
                option="shape",
            )
    return Grid(source_shape, target_shape, None)
