"""The partition of an array into blocks, and arithmetic on boxes."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays.spatial_axes import SpatialAxes
from .._spatial.grid import Grid
from .._typing import Array, Shape

# The chunks of a store are read in blocks of up to this size. Smaller blocks need more tasks, and
# larger ones cause page faults on each read, because the allocator does not reuse their memory.
BLOCK_BYTES = 16 << 20
# Blocks are enlarged to keep their count near this limit, which bounds the scheduler's overhead.
MAX_BLOCKS = 1 << 16
# A block exceeds this size only if a single chunk or a single cell does.
MAX_BLOCK_BYTES = 128 << 20
# The number of summaries that one task merges.
FAN_IN = 8

type Box = tuple[slice, ...]


class BlockGrid(NamedTuple):
    """A partition of an array. `boundaries` has, for each axis, the block starts and the axis length."""

    boundaries: tuple[Shape, ...]

    @classmethod
    def from_dask_chunks(cls, chunks: Sequence[Shape]) -> Self:
        """Return the grid of a Dask array's `chunks`, without the empty ones."""
        return cls(tuple(tuple(sorted({0, *accumulate(lengths)})) for lengths in chunks))

    @classmethod
    def from_block_shape(cls, block_shape: Shape, array_shape: Shape) -> Self:
        lengths = zip(block_shape, array_shape, strict=True)
        return cls(tuple((*range(0, length, step or 1), length) for step, length in lengths))

    @property
    def chunks(self) -> tuple[Shape, ...]:
        """The block lengths along each axis, in Dask's format."""
        return tuple(tuple(end - start for start, end in pairwise(offsets)) for offsets in self.boundaries)

    @property
    def counts(self) -> Shape:
        """The number of blocks along each axis."""
        return tuple(len(offsets) - 1 for offsets in self.boundaries)

    @property
    def block_count(self) -> int:
        return math.prod(self.counts)

    def get_box(self, index: Shape) -> Box:
        return tuple(slice(*offsets[i : i + 2]) for i, offsets in zip(index, self.boundaries, strict=True))

    def is_coarsening_of(self, other: BlockGrid) -> bool:
        """Return whether each boundary of this grid is also a boundary of `other`."""
        return all(map(set.issubset, map(set, self.boundaries), other.boundaries, strict=True))

    def iter_indices(self) -> Iterator[Shape]:
        return product(*map(range, self.counts))

    def iter_overlapping(self, box: Box) -> Iterator[Shape]:
        """Yield the index of each block that overlaps `box`."""
        ranges = [
            range(bisect_right(offsets, span.start) - 1, bisect_left(offsets, span.stop))
            for offsets, span in zip(self.boundaries, box, strict=True)
        ]
        return product(*ranges)


class BlockExtent(NamedTuple):
    """The source pixels and the target cells of one block on one level."""

    grid: Grid
    pixels: Box
    cells: Box


class LevelBlocks(NamedTuple):
    """The blocks of one level, which consist of whole cells, in source and in target coordinates."""

    grid: Grid
    pixels: BlockGrid
    cells: BlockGrid

    @classmethod
    def align_to_cells(cls, block_grid: BlockGrid, spatial_axes: SpatialAxes, grid: Grid) -> Self:
        """Round each boundary of `block_grid` down to the start of its cell in `grid`."""
        pixels = list(block_grid.boundaries)
        cells = list(block_grid.boundaries)
        for grid_axis, axis in enumerate(spatial_axes.axes):
            cell_starts = grid.starts(grid_axis)
            first_cells = np.unique(_find_cell_indices(cell_starts, block_grid.boundaries[axis]))
            pixels[axis] = tuple(cell_starts[first_cells].tolist())
            cells[axis] = tuple(first_cells.tolist())
        return cls(grid, BlockGrid(tuple(pixels)), BlockGrid(tuple(cells)))

    def get_extent(self, index: Shape) -> BlockExtent:
        return BlockExtent(self.grid, self.pixels.get_box(index), self.cells.get_box(index))


class ReductionStep(NamedTuple):
    """One layer of the merge tree: each `FAN_IN` consecutive summaries along `axis` become one."""

    axis: int
    input_counts: Shape  # the number of summaries along each axis

    @property
    def output_counts(self) -> Shape:
        counts = enumerate(self.input_counts)
        return tuple(-(-count // FAN_IN) if axis == self.axis else count for axis, count in counts)

    def get_inputs(self, flat_index: int) -> list[int]:
        """Return the flat indices of the summaries that are merged into the output at `flat_index`."""
        index = unravel_block_index(flat_index, self.output_counts)
        start = index[self.axis] * FAN_IN
        stop = min(start + FAN_IN, self.input_counts[self.axis])
        return [
            ravel_block_index((*index[: self.axis], i, *index[self.axis + 1 :]), self.input_counts)
            for i in range(start, stop)
        ]


class Tiling:
    """The blocks of a source on all levels. No cell may contain two boundaries of `block_grid`.

    Consecutive levels with equal blocks form a group, which shares one component labeling and one summary.
    """

    def __init__(self, block_grid: BlockGrid, spatial_axes: SpatialAxes, grids: Sequence[Grid]) -> None:
        self.block_grid = block_grid
        self.levels = [LevelBlocks.align_to_cells(block_grid, spatial_axes, grid) for grid in grids]
        self.groups = [list(group) for _, group in groupby(self.levels, lambda level: level.pixels)]

    def get_extents(self, index: Shape) -> list[list[BlockExtent]]:
        """Return the extent of the block at `index` on each level of each group."""
        return [[level.get_extent(index) for level in group] for group in self.groups]

    def get_bounding_box(self, index: Shape) -> Box:
        """Return the box that contains the pixels of the block at `index` on every level."""
        boxes = [group[0].pixels.get_box(index) for group in self.groups]
        return tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*boxes, strict=True)
        )


def coarsen_block_grid(block_grid: BlockGrid, spatial_axes: SpatialAxes, grids: Sequence[Grid]) -> BlockGrid:
    """Drop boundaries until no cell contains two, so that every level has the same number of blocks."""
    boundaries = list(block_grid.boundaries)
    for grid, (grid_axis, axis) in product(grids, enumerate(spatial_axes.axes)):
        cell_indices = _find_cell_indices(grid.starts(grid_axis), boundaries[axis])
        _, kept_indices = np.unique(cell_indices, return_index=True)
        boundaries[axis] = tuple(boundaries[axis][index] for index in kept_indices)
    return BlockGrid(tuple(boundaries))


def _find_cell_indices(cell_starts: Array, pixel_indices: Shape) -> Array:
    return cell_starts.searchsorted(pixel_indices, "right") - 1


def unravel_block_index(flat_index: int, counts: Shape) -> Shape:
    """Convert a flat index in C order to a block index. `counts` has the number of blocks on each axis."""
    return tuple(map(int, np.unravel_index(flat_index, counts)))


def ravel_block_index(index: Any, counts: Shape) -> int:
    return int(np.ravel_multi_index(tuple(index), counts))


def get_box_shape(box: Box) -> Shape:
    return tuple(span.stop - span.start for span in box)


def get_relative_slices(outer: Box, inner: Box) -> Box:
    """Return the slices that select `inner` from an array whose extent is `outer`."""
    pairs = zip(outer, inner, strict=True)
    return tuple(slice(span.start - origin.start, span.stop - origin.start) for origin, span in pairs)


def intersect_boxes(box: Box, other: Box) -> Box:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, other, strict=True))


def compute_cell_alignment(spatial_axes: SpatialAxes, grids: Sequence[Grid]) -> Shape:
    """Return for each axis a length of at least the widest cell of `grids`.

    It is the least common multiple of the cell widths if that is small, and otherwise a power of two.
    """
    alignment = [1] * len(spatial_axes.shape)
    for grid_axis, axis in enumerate(spatial_axes.axes):
        widths = [grid.widths[grid_axis] for grid in grids]
        common_multiple = math.lcm(*widths)
        is_usable = all(grid.factors for grid in grids) and common_multiple <= 4 * max(widths)
        alignment[axis] = common_multiple if is_usable else 1 << (max(widths) - 1).bit_length()
    return tuple(alignment)


def choose_block_shape(
    spatial_axes: SpatialAxes, itemsize: int, chunks: Shape, alignment: Shape, target_bytes: int | None = None
) -> Shape:
    """Return a near-cubic shape that is a multiple of `alignment`, and of `chunks` if the size allows."""
    array_shape = spatial_axes.shape

    def count_bytes(shape: Sequence[int]) -> int:
        return math.prod(map(min, shape, array_shape, strict=True)) * itemsize

    def round_up(length: int, step: int) -> int:
        return -(-length // step) * step

    shape = [
        math.lcm(chunk, step) if math.lcm(chunk, step) <= 3 * max(chunk, step) else round_up(chunk, step)
        for chunk, step in zip(chunks, alignment, strict=True)
    ]
    all_axes = range(len(shape))
    while count_bytes(shape) > max(MAX_BLOCK_BYTES, count_bytes(chunks)) and (
        divisible_axes := [axis for axis in all_axes if shape[axis] > alignment[axis]]
    ):
        axis = max(
            divisible_axes,
            key=lambda axis: (axis not in spatial_axes.axes, min(shape[axis], array_shape[axis])),
        )
        shape[axis] = round_up(shape[axis] // 2, alignment[axis])
    max_bytes = min(max(target_bytes or BLOCK_BYTES, count_bytes(array_shape) // MAX_BLOCKS), MAX_BLOCK_BYTES)
    while 2 * count_bytes(shape) <= max_bytes and (
        growable_axes := [axis for axis in all_axes if shape[axis] < array_shape[axis]]
    ):
        # Ties go to the first axis, because consecutive chunks along it are contiguous in memory.
        shape[min(growable_axes, key=lambda axis: (axis not in spatial_axes.axes, shape[axis]))] *= 2
    return tuple(shape)


def get_chunk_grid_shape(shape: Shape, chunk_shape: Shape) -> Shape:
    """Return the number of chunks along each axis of an array of `shape`."""
    return tuple(-(-length // chunk) for length, chunk in zip(shape, chunk_shape, strict=True))
