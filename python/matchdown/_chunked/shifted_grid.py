"""Grids whose first cell starts before the first pixel, as in a precomputed volume with an offset."""

from typing import Self, override

from .._spatial.grid import Grid
from .._typing import Shape


class ShiftedGrid(Grid):
    """Pixel `i` lies in cell `(i + shift) // factor`. The core reads `shifts` as the tuple's fourth item."""

    __slots__ = ()

    def __new__(cls, source: Shape, shape: Shape, factors: Shape, shifts: Shape) -> Self:
        return tuple.__new__(cls, (source, shape, factors, shifts))

    @property
    def shifts(self) -> Shape:
        """The pixels by which the first cell starts before the source, on each axis."""
        *_, shifts = list(self)
        assert shifts is not None
        return shifts

    @property
    @override
    def offset(self) -> tuple[float, ...]:
        return tuple([offset - shift for offset, shift in zip(super().offset, self.shifts, strict=True)])

    @override
    def __repr__(self) -> str:
        return f"Grid(source={self.source}, shape={self.shape}, factors={self.factors}, shifts={self.shifts})"


def align_to_origin(grid: Grid, origin: Shape) -> Grid:
    """Return `grid` with its cells at multiples of its factors, given the index `origin` of its first pixel.

    A stretched grid has no such multiples, and is returned unchanged.
    """
    if grid.factors is None:
        return grid
    axes = list(zip(grid.source, grid.factors, origin, strict=True))
    shape = tuple(-(-(start % factor + length) // factor) for length, factor, start in axes)
    shifts = tuple(
        start % factor if cell_count > 1 else 0
        for cell_count, (_, factor, start) in zip(shape, axes, strict=True)
    )
    return ShiftedGrid(grid.source, shape, grid.factors, shifts) if any(shifts) else grid
