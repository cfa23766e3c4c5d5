"""The centroids of regions, in source pixels."""

from typing import Any

import numpy as np

from .. import _core
from .._arrays.prepared import PreparedInput
from .._options.schema import Options
from .._spatial.grid import Grid
from .._typing import Array, Shape


def compute_centroids(labels: Any, options: Options, regions: dict[str, Array] | None = None) -> Array:
    """Return the mean pixel index of each row of `regions`, with a column for each spatial axis.

    `regions` is `Report.regions` for `labels` and `options`, or None for all regions and specks. The source
    is analyzed again, because a resampled report stores samples instead of pixels.
    """
    source = PreparedInput(labels, options._replace(min_area=1))
    shape = source.space.map_shape
    region_maps = source.run(_core.build_region_maps, source.get_core_rules())
    centroids = [np.empty((0, len(shape)))]
    for map_index, region_map in enumerate(source.layout.to_logical_order(region_maps)):
        _, areas, first_pixels = (column[: region_map.n_regions] for column in region_map.get_pieces())
        sums = np.stack([_sum_coordinates(region_map, shape, axis) for axis in range(len(shape))], axis=1)
        map_centroids = sums / areas[:, None]
        if regions is not None:
            rows = slice(*regions["map"].searchsorted([map_index, map_index + 1]))
            order = first_pixels.argsort()
            indices = order[first_pixels.searchsorted(regions["first_pixel"][rows], sorter=order)]
            map_centroids = map_centroids[indices]
        centroids.append(map_centroids)
    return np.concatenate(centroids)


def _sum_coordinates(region_map: _core.RegionMap, shape: Shape, axis: int) -> Array:
    """Return each region's sum of pixel indices along `axis`, from a grid whose cells are whole slices."""
    grid_shape = tuple([length if index == axis else 1 for index, length in enumerate(shape)])
    region_count = region_map.n_regions
    regions, slice_indices, pixel_counts = region_map.compute_support(
        Grid(shape, grid_shape, None), region_count
    )
    return np.bincount(regions, slice_indices * pixel_counts, region_count)
