"""The IoU of regions with unions of cells.

`areas` has one value per region. The other arguments are columns of the support table, which has an entry
for each region and each cell that it overlaps: `regions` is the region's index, `pixel_counts` its pixel
count in the cell, and `cell_sizes` the cell's pixel count.
"""

import numpy as np

from .._typing import Array


def compute_iou(
    areas: Array, regions: Array, pixel_counts: Array, cell_sizes: Array, is_owned: Array
) -> Array:
    """Return each region's IoU with the union of the cells for which `is_owned` is true."""
    unowned = np.flatnonzero(~is_owned)
    partial = np.flatnonzero(is_owned & (pixel_counts < cell_sizes))
    intersections = areas - np.bincount(regions[unowned], pixel_counts[unowned], len(areas))
    outside_counts = np.bincount(regions[partial], cell_sizes[partial] - pixel_counts[partial], len(areas))
    iou: Array = intersections / (areas + outside_counts)
    return iou


def compute_iou_bound(areas: Array, regions: Array, pixel_counts: Array, cell_sizes: Array) -> Array:
    """Return each region's maximum IoU with any union of cells.

    A cell raises an IoU exactly when the ratio of its pixels inside the region to its pixels outside exceeds
    that IoU. So the optimal union takes cells in order of covered fraction. Removing the cells below the
    current IoU until a fixed point finds it without sorting (Dinkelbach's method).
    """
    partial = np.flatnonzero(pixel_counts < cell_sizes)
    regions = regions[partial].astype(np.intp)
    inside_counts = pixel_counts[partial].astype(float)
    outside_counts = cell_sizes[partial] - inside_counts
    full_cell_areas = areas - np.bincount(regions, inside_counts, len(areas))
    while True:
        unions = areas + np.bincount(regions, outside_counts, len(areas))
        iou: Array = (full_cell_areas + np.bincount(regions, inside_counts, len(areas))) / unions
        retained = np.flatnonzero(inside_counts / outside_counts >= iou[regions])
        if len(retained) == len(regions):
            return iou
        regions = regions[retained]
        inside_counts = inside_counts[retained]
        outside_counts = outside_counts[retained]
