"""The default factors of a pyramid in any format. This module does not need the `zarr` extra."""

import math
from collections.abc import Sequence

import numpy as np

from ..._typing import Shape

CHUNK_SIDE_2D = 1024
CHUNK_SIDE_3D = 128
# A cell is read whole, so the default levels end before a cell would have more pixels than this.
MAX_CELL_PIXELS = 1 << 24


def choose_default_chunks(map_shape: Shape) -> Shape:
    """Return the chunk shape for a map that has no chunks of its own."""
    side = CHUNK_SIDE_3D if sum(length > 1 for length in map_shape) == 3 else CHUNK_SIDE_2D
    return tuple(min(side, length) for length in map_shape)


def choose_default_factors(
    map_shape: Shape, spacing: Sequence[float] | None = None, chunks: Shape | None = None
) -> list[Shape]:
    """Halve the finest axes until voxels are near isotropic, and then all, until a map is about one chunk.

    Each argument, and each factor of the result, has one entry for each spatial axis, in the array's order.
    """
    shape = np.array(map_shape)
    pixel_sizes = np.ones(len(shape)) if spacing is None else np.abs(spacing)
    chunks = chunks or choose_default_chunks(map_shape)
    factors = np.ones(len(shape), int)
    levels: list[Shape] = []
    # A chunk that is one slice thick should not force a level of one slice, so use at least its mean side.
    max_last_shape = np.maximum(chunks, round(math.prod(chunks) ** (1 / len(chunks))))
    while not levels or (shape > max_last_shape * factors).any():
        cell_sizes = np.where(shape > factors, pixel_sizes * factors, np.inf)
        # Axes within a ratio of sqrt(2) of the finest are halved together, as that minimizes the anisotropy.
        factors = np.where(cell_sizes <= cell_sizes.min() * math.sqrt(2), 2 * factors, factors)
        if np.minimum(factors, shape).prod() > MAX_CELL_PIXELS:
            break
        levels.append(tuple(factors.tolist()))
    return levels
