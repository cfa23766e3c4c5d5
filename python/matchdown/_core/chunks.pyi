from collections.abc import Sequence
from typing import Any, Protocol, Self, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from . import Rules, _Grid, _Pixels

__all__ = ["SummaryMerger", "pool_majority", "summarize_block"]

# The shape of the whole map, and whether its blocks are in Fortran order.
type _Whole = tuple[Sequence[int], bool]
# The pixels of a block, the map that it is part of, and its origin and shape there.
type _Part = tuple[_Pixels, _Whole, Sequence[int], Sequence[int]]
type _Digest = NDArray[np.uint8]

@type_check_only
class _Stop(Protocol):
    @property
    def is_set(self) -> bool: ...

def pool_majority(
    block: _Part, rules: Rules, outputs: Sequence[tuple[_Grid, _Pixels]], token: _Stop
) -> None: ...
def summarize_block(
    block: _Part, rules: Rules, outputs: Sequence[tuple[_Grid, _Pixels]], token: _Stop, audit_count: int
) -> _Digest:
    """Write the block's majority cells on each grid, and return its digest.

    The last `given` outputs are only read. The lower bound of such a level is the loss count of its cells.
    """

@final
class SummaryMerger:
    """The digests of consecutive blocks along `axis`. If `level` is not None, only that level is kept."""

    def __new__(cls, map_layout: _Whole, axis: int, level: int | None, rules: Rules) -> Self: ...
    def add(self, summary: _Digest) -> None: ...
    def finish(self, token: _Stop) -> _Digest:
        """Return the digest of all the blocks, and clear the row."""

    def solve(self, grid: _Grid, token: _Stop) -> dict[str, NDArray[Any]]:
        """Solve blocks that cover the map, and clear the row. Return these columns, in which labels are bits.

        - One entry each: `n_regions`, `n_specks` and `n_given_up`.
        - For each changed cell, `patch_cell` and `patch_label`.
        - `target_label`, and `lost_label` for the labels of objects that only the source has.
        - For each conflict, `n_rows` and `n_cells`.
        - Conflict by conflict, `conflict_cell`, and each region's `label`, `area`, `first_pixel`, `tier`
          and `cell`.
        """
