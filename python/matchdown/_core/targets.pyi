from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from . import RegionMap, _Maps

__all__ = ["compute_stars", "label_components", "paint_polygons"]

# The cell count of a row, and the vertical and horizontal distance between cell centers in pixels.
type _Centers = tuple[int, Sequence[float]]

def label_components(
    foreground: NDArray[np.bool_], links: NDArray[np.bool_], steps: Sequence[int]
) -> NDArray[np.uint32]:
    """Number the foreground's components. `links` has a flat map of cells for each step."""

def compute_stars(
    image: _Maps, source: RegionMap, owners: NDArray[np.uint32], centers: _Centers, rays: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the offsets and the distances, as consecutive flat maps of cells."""

def paint_polygons(
    candidates: tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]],
    centers: _Centers,
    rays: int,
    max_iou: float,
    shape: Sequence[int],
    labels: NDArray[np.uint32],
) -> None:
    """Apply non-maximum suppression, and rasterize the remaining polygons into the zeroed `labels`.

    Each of `candidates` is a cell index, two offsets and its ray distances.
    """
