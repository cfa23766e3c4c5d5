import numpy as np
from numpy.typing import NDArray

from . import RegionMap, _Grid, _Pixels

__all__ = ["compute_owners", "count_blobs", "sum_label_areas"]

def count_blobs(source: RegionMap, grid: _Grid, target: _Pixels, n_lost: int) -> tuple[int, int]:
    """Return the merged regions and the fragments of a target that loses `n_lost` regions."""

def sum_label_areas(
    source: RegionMap, grid: _Grid, target: _Pixels
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Return the bits of each label of `target` in ascending order, and the source pixels under its cells."""

def compute_owners(source: RegionMap, grid: _Grid, target: _Pixels) -> NDArray[np.uint32]:
    """Return each cell's owner in memory order, or 2**32 - 1. Every cell must meet `kappa`."""
