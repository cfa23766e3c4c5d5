"""The data that a report owns, and the tables that are computed from it."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from .. import _core
from .._arrays.channels import Palette
from .._arrays.labels import find_unique_values, from_bits
from .._arrays.layout import Layout
from .._core import analysis
from .._spatial.grid import Grid
from .._typing import Array
from .iou import compute_iou, compute_iou_bound

AREA_COLUMN_DTYPES = {"map": "i8", "label": "u8", "area": "i8", "target_area": "i8"}
REGION_COLUMN_DTYPES = {
    "map": "i8",
    "label": "u8",
    "area": "i8",
    "target_area": "i8",
    "first_pixel": "i8",
    "tier": "i8",
    "kept": "?",
    "cell": "i8",
    "iou": "f8",
    "iou_bound": "f8",
}


class Audit(NamedTuple):
    """The result of `RegionMap.audit` for one map."""

    region_cells: Array  # The cell that keeps each region, or -1 if the region is lost.
    cell_owners: Array  # The piece that owns each cell, in memory order.
    agreeing_pixel_count: int
    changed_cell_count: int


class BlobCounts(NamedTuple):
    """The merged regions and the fragments of a target, summed over its maps."""

    merged_count: int
    fragment_count: int


class ReportData:
    """The run-length encoded regions of each source map, and the bits of the target."""

    sample_volume: float = 1.0
    """The source pixels that each pixel of `grid.source` represents."""

    def __init__(
        self,
        layout: Layout,
        grid: Grid,
        solutions: list[_core.Solution],
        bits: Array,
        palette: Palette | None = None,
        *,
        is_majority: bool = False,
    ) -> None:
        """`solutions` and `bits` are in memory order. `is_majority` marks majority pooling's `bits`."""
        self.layout = layout
        self.grid = grid
        self.bits = bits
        self.palette = palette
        self.is_majority = is_majority
        self.solutions = layout.to_logical_order(solutions)
        self._memory_order_solutions = solutions
        # The labels of each source map and their areas. All targets of the source share this cache.
        self._label_areas: dict[int, tuple[Array, Array]] = {}

    def with_target_bits(self, bits: Array, *, is_majority: bool = False) -> Self:
        """Return the data for another target of the same source on the same grid."""
        data = copy.copy(self)
        data.bits = bits
        data.is_majority = is_majority
        for cached_name in ("targets", "audits", "_target_areas"):
            vars(data).pop(cached_name, None)
        return data

    def restore_target(self) -> Array:
        """Return `bits` as a NumPy array with the axes, dtype and channels of the source."""
        target = self.layout.restore(self.bits, self.grid.shape)
        return self.palette.decode(target) if self.palette else target

    def with_majority_target(self) -> Self:
        """Return the data for majority pooling's target: the solved target with its changes reverted."""
        bits = self.bits.copy()
        cell_count = math.prod(self.grid.shape)
        for map_index, solution in enumerate(self._memory_order_solutions):
            changed_cells, majority_labels = solution.get_changes()
            bits[map_index * cell_count + changed_cells] = majority_labels
        return self.with_target_bits(bits, is_majority=True)

    @cached_property
    def targets(self) -> list[Array]:
        """The bits of each map's target, in logical order."""
        return self.layout.to_logical_order(
            list(self.bits.reshape(len(self.solutions), math.prod(self.grid.shape))) if self.solutions else []
        )

    @cached_property
    def audits(self) -> list[Audit]:
        return [
            Audit(*solution.map.audit(self.grid, target))
            for solution, target in zip(self.solutions, self.targets, strict=True)
        ]

    @cached_property
    def _target_areas(self) -> list[tuple[Array, Array]]:
        """For each map, the bits of its target's labels and the source pixels under the cells of each."""
        return [
            analysis.sum_label_areas(solution.map, self.grid, target)
            for solution, target in zip(self.solutions, self.targets, strict=True)
        ]

    def count_blobs(self, lost_by_map: Array) -> BlobCounts:
        counts_by_map = [
            analysis.count_blobs(solution.map, self.grid, target, lost_count)
            for solution, target, lost_count in zip(
                self.solutions, self.targets, lost_by_map.flat, strict=False
            )
        ]
        return BlobCounts(
            merged_count=sum([merged_count for merged_count, _ in counts_by_map]),
            fragment_count=sum([fragment_count for _, fragment_count in counts_by_map]),
        )

    def reshape_by_map(self, counts: list[int]) -> Array:
        """Return `counts`, which has one value per map, in the shape of the non-spatial axes."""
        space = self.layout.space
        shape = [length for axis, length in enumerate(space.shape) if axis not in space.axes]
        return np.array(counts, np.int64).reshape(shape) if counts else np.zeros(shape, np.int64)

    def iter_conflicts(self) -> Iterator[tuple[Array, Array]]:
        """Yield the rows of the region table and the cells of each conflict."""
        for solution, row_offset in self._iter_row_offsets():
            for rows, cells in solution.get_conflicts():
                yield rows + row_offset, cells

    def find_spurious_adjacencies(self) -> Array:
        row_pairs = (
            solution.map.find_spurious_pairs(self.grid, audit.cell_owners) + row_offset
            for (solution, row_offset), audit in zip(self._iter_row_offsets(), self.audits, strict=True)
        )
        return np.concatenate([np.empty(0, np.int64), *row_pairs]).reshape(-1, 2)

    def find_lost_labels(self) -> Array:
        dtype = self.layout.core_dtype
        source_labels = find_unique_values(
            from_bits((solution.map.get_object_labels() for solution in self.solutions), dtype)
        )
        target_labels = from_bits((labels for labels, _ in self._target_areas), dtype)
        map_counts = _sum_by_label(source_labels, target_labels, np.ones(len(target_labels)))
        return self.restore_labels(source_labels[map_counts == 0])

    def make_area_table(self) -> dict[str, Array]:
        return self._concatenate_tables(self._make_map_area_table, AREA_COLUMN_DTYPES)

    def make_region_table(self) -> dict[str, Array]:
        return self._concatenate_tables(self._make_map_region_table, REGION_COLUMN_DTYPES)

    def _concatenate_tables(
        self, make_map_table: Callable[[int], dict[str, Array]], column_dtypes: dict[str, str]
    ) -> dict[str, Array]:
        map_tables = [make_map_table(map_index) for map_index in range(len(self.solutions))]
        table = {
            name: np.concatenate([np.empty(0, dtype), *(table[name] for table in map_tables)], dtype=dtype)
            for name, dtype in column_dtypes.items()
        }
        return table | {"label": self.restore_labels(from_bits([table["label"]], self.layout.core_dtype))}

    def restore_labels(self, labels: Array) -> Array:
        """Convert `labels` from the core's dtype to the source's dtype, or to rows of channels."""
        return (
            self.palette.decode_channels_last(labels)
            if self.palette
            else labels.astype(self.layout.dtype.newbyteorder("="))
        )

    def _get_label_areas(self, map_index: int) -> tuple[Array, Array]:
        if map_index not in self._label_areas:
            region_map = self.solutions[map_index].map
            dtype = self.layout.core_dtype
            labels = find_unique_values(from_bits([region_map.get_object_labels()], dtype))
            piece_labels, piece_areas, _ = region_map.get_pieces()
            areas = _sum_by_label(labels, from_bits([piece_labels], dtype), piece_areas)
            self._label_areas[map_index] = labels, areas
        return self._label_areas[map_index]

    def _make_map_area_table(self, map_index: int) -> dict[str, Array]:
        dtype = self.layout.core_dtype
        labels, areas = self._get_label_areas(map_index)
        target_labels, target_areas = self._target_areas[map_index]
        return {
            "map": np.full(len(labels), map_index),
            "label": labels.view(self.layout.bits_dtype),
            "area": areas,
            "target_area": _sum_by_label(labels, from_bits([target_labels], dtype), target_areas),
        }

    def _make_map_region_table(self, map_index: int) -> dict[str, Array]:
        region_map = self.solutions[map_index].map
        audit = self.audits[map_index]
        grid = self.grid
        labels, areas, first_pixels = (column[: region_map.n_regions] for column in region_map.get_pieces())
        regions, cells, pixel_counts = region_map.compute_support(grid, region_map.n_regions)
        cell_sizes = grid.cell_sizes().ravel()[cells]
        owners = audit.cell_owners.reshape(grid.shape, order="F" if self.layout.fortran else "C").ravel()
        is_owned = owners[cells] == regions
        owned_areas = np.bincount(regions, cell_sizes * is_owned, len(areas))
        return {
            "map": np.full(len(areas), map_index),
            "label": labels,
            "area": areas,
            "target_area": np.maximum(np.rint(owned_areas * self.sample_volume), owned_areas > 0).astype(int),
            "first_pixel": first_pixels,
            "tier": region_map.compute_tiers(grid),
            "kept": audit.region_cells >= 0,
            "cell": audit.region_cells,
            "iou": compute_iou(areas, regions, pixel_counts, cell_sizes, is_owned),
            "iou_bound": compute_iou_bound(areas, regions, pixel_counts, cell_sizes),
        }

    def _iter_row_offsets(self) -> Iterator[tuple[_core.Solution, int]]:
        """Yield each solution with the index of its first row in the region table."""
        row_offsets = accumulate((solution.map.n_regions for solution in self.solutions), initial=0)
        return zip(self.solutions, row_offsets, strict=False)


def _sum_by_label(sorted_labels: Array, keys: Array, weights: Array) -> Array:
    """Return, for each of `sorted_labels`, the sum of the `weights` whose entry in `keys` is that label."""
    if not len(sorted_labels):
        return np.empty(0, np.int64)
    rows = sorted_labels[:-1].searchsorted(keys)
    return np.bincount(rows, weights * (sorted_labels[rows] == keys), len(sorted_labels)).astype(np.int64)
