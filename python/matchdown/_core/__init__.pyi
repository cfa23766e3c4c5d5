from collections.abc import Mapping, Sequence
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "MAX_AXIS",
    "NegativeZeroError",
    "RegionMap",
    "Rules",
    "Solution",
    "__version__",
    "build_region_maps",
    "compute_cell_starts",
    "downsample",
    "get_default_thread_count",
    "pool_majority",
    "solve_levels",
    "validate_labels",
]
__version__: str
MAX_AXIS: int

# The bits of the labels of consecutive maps, in memory order. Contiguous, and 1D unless it is a target.
type _Pixels = NDArray[np.unsignedinteger[Any]]
# The pixels, the shape of one map, whether maps are in Fortran order, and the maximum thread count.
type _Maps = tuple[_Pixels, Sequence[int], bool, int | None]
# The shapes of a map and of its target, and the factors or None for a grid that a shape defines.
type _Grid = tuple[Sequence[int], Sequence[int], Sequence[int] | None]
type _Indices = NDArray[np.int64]

class NegativeZeroError(ValueError): ...

@final
class Rules:
    def __new__(cls, dtype: tuple[str, int], options: Mapping[str, Any]) -> Self: ...

@final
class RegionMap:
    """One map as numbered pieces: its regions by label and first pixel, then background and specks."""

    @property
    def n_regions(self) -> int: ...
    @property
    def n_specks(self) -> int: ...
    def get_pieces(self) -> tuple[NDArray[np.uint64], _Indices, _Indices]:
        """Return each piece's label (as bits), area and first pixel."""
    def get_object_labels(self) -> NDArray[np.uint64]:
        """Return the bits of the labels that are not background, possibly with duplicates."""
    def compute_tiers(self, grid: _Grid) -> NDArray[np.uint32]: ...
    def write_ids(self, ids: _Pixels) -> None: ...
    def compute_support(
        self, grid: _Grid, pieces: int
    ) -> tuple[NDArray[np.uint32], _Indices, NDArray[np.uint32]]:
        """Return (piece, cell, pixels) for the first `pieces` pieces. A cell's entries are adjacent."""
    def audit(self, grid: _Grid, target: _Pixels) -> tuple[_Indices, NDArray[np.uint32], int, int]:
        """Return each region's cell, each cell's owner in memory order, agreeing pixels and changed cells."""
    def find_spurious_pairs(self, grid: _Grid, owners: NDArray[np.uint32]) -> _Indices:
        """Return the pairs of regions that touch only in the target, sorted and flattened."""

@final
class Solution:
    @property
    def map(self) -> RegionMap: ...
    @property
    def lower_bound(self) -> int: ...
    @property
    def n_given_up(self) -> int: ...
    @property
    def n_changed(self) -> int: ...
    @property
    def n_lost_by_majority(self) -> int: ...
    @property
    def preserves_area(self) -> bool: ...
    def get_changes(self) -> tuple[_Indices, NDArray[np.uint64]]:
        """Return the cells that differ from majority, in memory order, and the bits of their majority."""
    def get_conflicts(self) -> list[tuple[_Indices, _Indices]]: ...

def compute_cell_starts(grid: _Grid, axis: int) -> _Indices: ...
def validate_labels(pixels: _Pixels, rules: Rules) -> None: ...
def get_default_thread_count() -> int: ...
def downsample(maps: _Maps, rules: Rules, grids: Sequence[_Grid], targets: Sequence[_Pixels]) -> None: ...
def pool_majority(maps: _Maps, rules: Rules, grid: _Grid, target: _Pixels) -> None: ...
def build_region_maps(maps: _Maps, rules: Rules, max_cell_area: int = 0) -> list[RegionMap]: ...
def solve_levels(
    maps: _Maps, rules: Rules, grids: Sequence[_Grid], targets: Sequence[_Pixels]
) -> list[list[Solution]]:
    """Return for each map the solution of each level."""
