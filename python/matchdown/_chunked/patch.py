"""The cells in which the exact target differs from majority."""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Shape
from .blocks import BlockGrid, Box, unravel_block_index


class Patch(NamedTuple):
    cells: Array  # coordinates, of shape (ndim, cell count)
    labels: Array

    def split(self, block_grid: BlockGrid) -> dict[Shape, Patch]:
        """Return the patch of each block that has a changed cell, by block index."""
        flat_indices = np.zeros(len(self.labels), np.int64)
        for offsets, count, coordinates in zip(
            block_grid.boundaries, block_grid.counts, self.cells, strict=True
        ):
            flat_indices = flat_indices * count + np.searchsorted(offsets[1:], coordinates, "right")
        order = flat_indices.argsort()
        group_starts = np.flatnonzero(np.diff(flat_indices[order], prepend=-1))
        patches = {}
        for entries in np.split(order, group_starts)[1:]:
            index = unravel_block_index(int(flat_indices[entries[0]]), block_grid.counts)
            patches[index] = Patch(self.cells[:, entries], self.labels[entries])
        return patches

    def apply(self, box: Box, target: Array) -> Array:
        """Modify `target` in place. Its extent is `box`, which must contain every cell of the patch."""
        target[tuple(cells - span.start for cells, span in zip(self.cells, box, strict=True))] = self.labels
        return target
