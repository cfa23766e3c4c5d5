"""The cells of a target, and where they lie in the source.

Positions are in source pixels, with the centre of the first pixel at 0. At factor 3:

    pixels     0   1   2   3   4   5   6
    cells    [     0     |     1     |  2  ..... ]
    centres        1           4           7

The last cell has one real pixel. It still lies where a whole one would, because file headers, viewers
and strided networks all space their cells evenly.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from .. import _core
from .._typing import Array, Shape


class Grid(NamedTuple):
    """The cells of one map. Each field has an entry for each spatial axis, in the array's order.

    Cell `c` of an axis has its centre at source pixel `offset + c * scale`. A partial cell at the edge
    lies where a whole one would, even if it is the only cell. Only an axis of one pixel keeps its scale.

    Examples
    --------
    >>> import matchdown as md
    >>> md.solve([1, 1, 1, 2, 2, 2, 3], 3).grid
    Grid(source=(7,), shape=(3,), factors=(3,))
    """

    source: Shape
    """Pixels in the source."""
    shape: Shape
    """Cells in the target."""
    factors: Shape | None
    """Pixels per cell, or None if the cells are stretched to fit a `shape`."""

    @property
    def scale(self) -> tuple[float, ...]:
        """Source pixels from one cell's centre to the next."""
        if self.factors:
            return tuple(map(float, self.factors))
        return tuple(
            [pixels / cells if cells else 1.0 for pixels, cells in zip(self.source, self.shape, strict=True)]
        )

    @property
    def offset(self) -> tuple[float, ...]:
        """Source pixels from the first pixel's centre to the first cell's."""
        return tuple([(scale - 1) / 2 for scale in self.scale])

    @property
    def affine(self) -> Array:
        """The homogeneous matrix from a cell's index to its centre. The target's is `source_affine @ it`."""
        matrix = np.diag([*self.scale, 1.0])
        matrix[:-1, -1] = self.offset
        return matrix

    @property
    def widths(self) -> Shape:
        """The most real pixels that a cell spans."""
        return tuple(
            [
                min(math.ceil(scale), length) or 1
                for scale, length in zip(self.scale, self.source, strict=True)
            ]
        )

    @property
    def largest_cell(self) -> int:
        """The most real pixels in a cell."""
        return math.prod(self.widths)

    def starts(self, axis: int) -> Array:
        """Return the first pixel of each cell along a spatial axis, and then the end.

        Parameters
        ----------
        axis
            Its index among the spatial axes.

        Returns
        -------
        Indices into the source, one more than there are cells.

        Examples
        --------
        >>> import matchdown as md
        >>> md.solve([1, 1, 1, 2], 3).grid.starts(0)
        array([0, 3, 4])
        """
        return _core.compute_cell_starts(self, axis)

    def centers(self, axis: int) -> Array:
        """Return the centre of each cell along a spatial axis.

        Parameters
        ----------
        axis
            Its index among the spatial axes.

        Returns
        -------
        Positions in source pixels.

        Examples
        --------
        >>> import matchdown as md
        >>> md.solve([1, 1, 1, 2], 3).grid.centers(0)
        array([1., 4.])
        """
        return self.offset[axis] + self.scale[axis] * np.arange(self.shape[axis])

    def cell_sizes(self) -> Array:
        """Return the real pixels in each cell.

        Returns
        -------
        Counts, in the shape of the target.

        Examples
        --------
        >>> import matchdown as md
        >>> md.solve([1, 1, 1, 2], 3).grid.cell_sizes()
        array([3, 1])
        """
        return reduce(np.multiply.outer, [np.diff(self.starts(axis)) for axis in range(len(self.shape))])
