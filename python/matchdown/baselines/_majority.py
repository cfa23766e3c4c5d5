"""The majority target, which is also the initial target of the region-based baselines."""

from collections.abc import Callable

from .. import _core
from .._arrays.prepared import PreparedInput
from .._spatial.grid import Grid
from .._typing import Array

# Takes one map and the bits of its majority target. Returns the C-order indices of the cells to change, and
# the region to assign to each.
type ChangeFinder = Callable[[_core.RegionMap, Grid, Array], tuple[Array, Array]]


def compute_majority_target(
    source: PreparedInput, grid: Grid, find_changes: ChangeFinder | None = None
) -> Array:
    """Return the majority target, with the result of `find_changes` applied to each of its maps."""
    rules = source.get_core_rules()
    bits = source.layout.allocate(grid.shape)
    source.run(_core.pool_majority, rules, grid, bits)
    if find_changes and bits.size:
        region_maps = source.run(_core.build_region_maps, rules, grid.largest_cell)
        for region_map, target in zip(region_maps, bits.reshape(len(region_maps), -1), strict=True):
            cells, regions = find_changes(region_map, grid, target)
            c_order_view = target.reshape(grid.shape, order="F" if source.layout.fortran else "C").flat
            c_order_view[cells] = region_map.get_pieces()[0].astype(bits.dtype)[regions]
    return source.layout.restore(bits, grid.shape)
