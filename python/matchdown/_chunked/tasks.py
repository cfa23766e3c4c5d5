"""The functions that the tasks of the graph run."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, product
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from .. import _core
from .._arrays.core_rules import make_core_rules
from .._arrays.labels import as_labels, can_cast_losslessly, get_core_dtype
from .._arrays.layout import LabelBatch, Layout
from .._arrays.spatial_axes import SpatialAxes
from .._core import chunks
from .._messages import Argument
from .._options.declaration import Trait
from .._options.schema import Options
from .._spatial.grid import Grid
from .._typing import Array, Shape
from ..errors import InvalidLabelsError, InvalidOptionError, LabelTypeError, SizeLimitError
from .blocks import BlockExtent, Box, get_box_shape, get_relative_slices
from .cancellation import CancellationToken
from .patch import Patch
from .reader import Reader

# The serialized summaries of a block, by level group and then by map.
type Summaries = list[list[Array]]

# The limit for one map. Merging and solving need several times this much memory.
MAX_SUMMARY_BYTES = 32 << 30


class SummarizedBlock(NamedTuple):
    summaries: Summaries
    majority_cells: list[Array]  # for each level


class MapSolution(NamedTuple):
    """The solver's output for one map on one grid."""

    position: Shape  # the map's index along the non-spatial axes
    columns: dict[str, Array]


class Job(NamedTuple):
    """The array properties and options that all tasks of a call share."""

    space: SpatialAxes
    dtype: np.dtype[Any]
    is_fortran: bool
    options: Options

    @classmethod
    def from_reader(cls, reader: Reader, axes: Shape | None, options: Options) -> Self:
        """Raise if the dtype or an option is not supported for chunked arrays."""
        dtype = as_labels(np.empty((0,) * reader.ndim, reader.dtype)).dtype
        if dtype.itemsize > 8:
            raise LabelTypeError(f"a chunked array must have a dtype of at most 64 bits, not {dtype}")
        for name, value in options.get_non_defaults(Trait.NEEDS_WHOLE_MAP).items():
            raise InvalidOptionError(
                t"{Argument(name, value)} needs the whole map at once, so it cannot be exact over chunks: "
                t"omit it, or pass the labels as a NumPy array if they fit in memory",
                option=name,
            )
        job = cls(SpatialAxes(reader.shape, axes), dtype, reader.is_fortran, options)
        job._make_rules()  # This validates the options that depend on the dtype and the axes.
        return job

    @property
    def core_dtype(self) -> np.dtype[Any]:
        return get_core_dtype(np.empty(0, self.dtype))

    @property
    def order(self) -> Literal["C", "F"]:
        return "F" if self.is_fortran else "C"

    @property
    def other_axes(self) -> list[int]:
        """The non-spatial axes."""
        return [axis for axis in range(len(self.space.shape)) if axis not in self.space.axes]

    def summarize_block(
        self,
        extent_groups: Sequence[Sequence[BlockExtent]],
        audited_cells: Sequence[Array],
        token: CancellationToken,
        box: Box,
        block: Any,
    ) -> SummarizedBlock:
        """Summarize `block`, which has the pixels of `box`, on every level.

        `audited_cells` is empty, or has the block's cells in an existing target on each level. Each summary
        then includes those levels too, after its own.
        """
        labels = self.validate_block(block, box)
        result = SummarizedBlock([], [])
        for extents in extent_groups:
            group_cells = audited_cells[len(result.majority_cells) :][: len(extents)]
            summarize = partial(chunks.summarize_block, token=token, audit_count=len(group_cells))
            pixels = labels[get_relative_slices(box, extents[0].pixels)]
            summaries, majority_cells = self._run_on_maps(summarize, extents, pixels, group_cells)
            result.summaries.append(summaries)
            result.majority_cells.extend(majority_cells)
        return result

    def merge_summaries(self, axis: int, token: CancellationToken, blocks: Iterable[Summaries]) -> Summaries:
        """Merge the summaries of `blocks`, which are consecutive along `axis` of the array."""
        return [[row.finish(token) for row in group] for group in self._build_rows(axis, None, blocks)]

    def select_level(self, index_in_group: int, token: CancellationToken, summaries: Summaries) -> Summaries:
        """Return `summaries` without the other levels of each group."""
        groups = self._build_rows(self.space.axes[0], index_in_group, [summaries])
        return [[row.finish(token) for row in group] for group in groups]

    def solve_level(
        self,
        box: Box,
        group_index: int,
        index_in_group: int,
        grid: Grid,
        axis: int,
        token: CancellationToken,
        blocks: Iterable[Summaries],
    ) -> list[MapSolution]:
        """Merge `blocks` along `axis`, and solve one level for each map that intersects `box`."""
        (rows,) = self._build_rows(axis, index_in_group, ([summaries[group_index]] for summaries in blocks))
        map_indices = product(*(range(box[other].start, box[other].stop) for other in self.other_axes))
        solutions = [
            MapSolution(map_index, row.solve(grid, token))
            for map_index, row in zip(map_indices, rows, strict=True)
        ]
        if math.prod(self.space.shape) == math.prod(self.space.map_shape):
            # This column would dominate the report's size, and is only used to find labels that another
            # map loses and this one keeps.
            solutions[0].columns["target_label"] = np.empty(0, np.uint64)
        return solutions

    def compute_target(self, box: Box, extent: BlockExtent, patch: Patch | None, block: Any) -> Array:
        """Return the target's cells in `extent`. `block` has the pixels of `box`."""
        labels = self.validate_block(block, box)[get_relative_slices(box, extent.pixels)]
        pool_majority = partial(chunks.pool_majority, token=CancellationToken())
        _, (majority,) = self._run_on_maps(pool_majority, [extent], labels)
        return majority if patch is None else patch.apply(extent.cells, majority)

    def validate_block(self, block: Any, box: Box) -> Array:
        """Return `block` as `dtype`. Dask does not check chunks against their declared shape and dtype."""
        labels = as_labels(block)
        shape = get_box_shape(box)
        if labels.shape != shape or (
            labels.dtype != self.dtype and not can_cast_losslessly(self.dtype, labels)
        ):
            raise InvalidLabelsError(
                f"labels declares a chunk of shape {shape} and dtype {self.dtype}, "
                f"but it has shape {labels.shape} and dtype {labels.dtype}"
            )
        return labels.astype(self.dtype, copy=False)

    def _make_rules(self) -> _core.Rules:
        return make_core_rules(self.options, self.core_dtype, len(self.space.axes))

    def _build_rows(
        self, axis: int, level: int | None, blocks: Iterable[Summaries]
    ) -> list[list[chunks.SummaryMerger]]:
        """Consume `blocks` one at a time, because an executor may load them lazily."""
        map_layout = self.space.map_shape, self.is_fortran
        create_row = partial(
            chunks.SummaryMerger, map_layout, self.space.axes.index(axis), level, self._make_rules()
        )
        rows: list[list[chunks.SummaryMerger]] = []
        byte_count = 0
        for summaries in blocks:
            byte_count += count_summary_bytes(summaries)
            check_summary_size(byte_count)
            rows = rows or [[create_row() for _ in group] for group in summaries]
            for row, summary in zip(chain(*rows), chain(*summaries), strict=True):
                row.add(summary)
        return rows

    def _run_on_maps[T](
        self,
        function: Callable[..., T],
        extents: Sequence[BlockExtent],
        labels: Array,
        audited_cells: Sequence[Array] = (),
    ) -> tuple[list[T], list[Array]]:
        """Return the result of `function` for each map, and the cells that it wrote for each extent."""
        axes = self.space.axes
        rules = self._make_rules()
        batch = LabelBatch(labels, axes)
        # Summaries can be merged only if all blocks are traversed in one order, whatever their strides.
        template = np.empty([1 + (axis in axes) for axis in range(labels.ndim)], self.dtype, self.order)
        layout = batch.layout = Layout(batch.space, template.strides, labels.dtype, batch.layout.core_dtype)
        shapes = [tuple(get_box_shape(extent.cells)[axis] for axis in axes) for extent in extents]
        targets = list(map(layout.allocate, shapes))
        grids = [extent.grid for extent in extents]
        if audited_cells:
            targets += [layout.flatten(cells).copy() for cells in audited_cells]
            grids *= 2
        map_layout = self.space.map_shape, self.is_fortran
        origin = [extents[0].pixels[axis].start for axis in axes]

        def run_batch(core_input: tuple[Array, Shape, bool, int | None]) -> list[T]:
            bits, shape, *_ = core_input
            map_count = bits.size // math.prod(shape)
            rows = zip(*(array.reshape(map_count, -1) for array in (bits, *targets)), strict=True)
            return [
                function((pixels, map_layout, origin, shape), rules, list(zip(grids, cells, strict=True)))
                for pixels, *cells in rows
            ]

        results = layout.to_logical_order(batch.run(run_batch))
        return results, list(map(layout.restore, targets[: len(shapes)], shapes, strict=True))


def count_summary_bytes(summaries: Summaries) -> int:
    """Return the size of the largest map's summaries, because maps are solved independently."""
    return max(
        sum(summary.nbytes for summary in map_summaries) for map_summaries in zip(*summaries, strict=True)
    )


def check_summary_size(byte_count: int) -> None:
    if byte_count > MAX_SUMMARY_BYTES:
        raise SizeLimitError(
            t"labels has too many contested regions to solve in one process: their graph exceeds the "
            t"limit of {MAX_SUMMARY_BYTES / 2**30:g} GiB. To reduce it, pass "
            t"{Argument('preserve', 'regions')}, {Argument('regions', 'labels')}, "
            t"a larger {Argument('min_area')}, or fewer levels"
        )
