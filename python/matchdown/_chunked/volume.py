"""The caller's chunked array, and its lazy targets."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import dask.array as da

from .._arrays.backends import get_backend
from .._arrays.lazy import is_stored
from .._options.levels import LevelSpec
from .._options.schema import Options
from .._typing import Shape
from .blocks import (
    BlockGrid,
    LevelBlocks,
    Tiling,
    choose_block_shape,
    coarsen_block_grid,
    compute_cell_alignment,
)
from .dask_executor import execute_with_dask
from .dask_graphs import create_dask_array, to_configured_array, to_graph_array, wrap_reader
from .halo import HaloBlocks, add_halos
from .reader import Reader
from .report import ChunkedReport, LevelResult
from .tasks import Job


class Volume:
    """A Dask or stored array, with the grids of one call."""

    def __init__(self, labels: Any, axes: Shape | None, options: Options, level_spec: LevelSpec) -> None:
        self._is_stored = is_stored(labels)
        labels = get_backend(labels).encode_missing(labels)
        self._reader = Reader(labels if self._is_stored else to_graph_array(labels))
        self._job = Job.from_reader(self._reader, axes, options)
        self._rechunked_arrays: dict[BlockGrid, Any] = {}
        self.space = self._job.space
        self.grids = self.space.make_grids(level_spec)

    def solve(self) -> list[ChunkedReport]:
        """Read the source once. Computing a slice of a target then rereads only the blocks of that slice."""
        job = self._job
        if not self._reader.size:
            create_empty = partial(da.empty, dtype=job.dtype, chunks=-1)
            return [
                ChunkedReport(create_empty(self.space.with_map_shape(grid.shape)), LevelResult(job, grid, []))
                for grid in self.grids
            ]
        source_blocks = self._choose_block_grid()
        block_grid = coarsen_block_grid(source_blocks, self.space, self.grids)
        results = execute_with_dask(
            job, self._rechunk(block_grid), Tiling(block_grid, self.space, self.grids)
        )
        return list(map(ChunkedReport, self._iter_targets(source_blocks, results), results, strict=True))

    def _choose_block_grid(self) -> BlockGrid:
        if not self._is_stored:
            return BlockGrid.from_dask_chunks(self._reader.array.chunks)
        alignment = compute_cell_alignment(self.space, self.grids)
        block_shape = choose_block_shape(self.space, self._job.dtype.itemsize, self._reader.chunks, alignment)
        return BlockGrid.from_block_shape(block_shape, self.space.shape)

    def _rechunk(self, block_grid: BlockGrid) -> Any:
        """Return the source as a Dask array whose chunks are `block_grid`."""
        if block_grid not in self._rechunked_arrays:
            # Only adjacent chunks are concatenated, which needs no shuffle on a cluster.
            self._rechunked_arrays[block_grid] = (
                wrap_reader(self._reader, block_grid)
                if self._is_stored
                else self._reader.array.rechunk(block_grid.chunks, method="tasks")
            )
        return self._rechunked_arrays[block_grid]

    def _iter_targets(self, source_blocks: BlockGrid, results: Sequence[LevelResult]) -> Iterator[Any]:
        """Levels whose cells cross Dask chunks share their blocks, or Dask would retain many in memory."""
        levels = [LevelBlocks.align_to_cells(source_blocks, self.space, result.grid) for result in results]
        unaligned_grids = [
            level.grid
            for level in levels
            if not (self._is_stored or level.pixels.is_coarsening_of(source_blocks))
        ]
        if unaligned_grids:
            block_grid = coarsen_block_grid(source_blocks, self.space, unaligned_grids)
            unaligned_levels = {
                grid: LevelBlocks.align_to_cells(block_grid, self.space, grid) for grid in unaligned_grids
            }
            shared_blocks = self._add_halos(block_grid, list(unaligned_levels.values()))
        for level, result in zip(levels, results, strict=True):
            if level.grid in unaligned_grids:
                yield self._create_target(unaligned_levels[level.grid], shared_blocks, result)
            else:
                yield self._create_target(level, self._add_halos(level.pixels, [level]), result)

    def _add_halos(self, block_grid: BlockGrid, levels: Sequence[LevelBlocks]) -> HaloBlocks:
        return add_halos(self._job, self._rechunk(block_grid), block_grid, levels, is_sequential=False)

    def _create_target(self, level: LevelBlocks, source: HaloBlocks, result: LevelResult) -> Any:
        patches = result.make_patch().split(level.cells)

        def create_task(index: Shape) -> Any:
            box, key = source.blocks[index]
            return partial(self._job.compute_target, box, level.get_extent(index), patches.get(index)), key

        target = create_dask_array("downsample", level.cells, self._job.dtype, create_task, source.layer)
        return to_configured_array(target)
