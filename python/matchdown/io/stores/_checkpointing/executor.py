"""Runs the chunked task graph with a stored result for each task, and assembles the levels from those.

The phases on disk are:

    read      the graph's summarize tasks, whose results include the majority cells on every level
    merge-N   the graph's merge tasks
    solve     the graph's solve tasks
    write-N   the patched majority cells of a tile of level N -> its files and its foreground area

So the source is decoded once, and each file of a level is written once. An audit has measure-N in place of
write-N, which writes no file.
"""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from typing import NamedTuple, Self

import numpy as np

from ...._arrays.spatial_axes import SpatialAxes
from ...._chunked import blocks, estimate
from ...._chunked.blocks import (
    BlockGrid,
    Box,
    LevelBlocks,
    Tiling,
    choose_block_shape,
    compute_cell_alignment,
    get_box_shape,
    get_relative_slices,
    intersect_boxes,
    ravel_block_index,
    unravel_block_index,
)
from ...._chunked.foreground import count_covered_pixels, count_foreground
from ...._chunked.patch import Patch
from ...._chunked.reader import Reader
from ...._chunked.report import LevelResult
from ...._chunked.task_graph import Phase, Task, TaskGraph
from ...._chunked.tasks import Job, MapSolution, Summaries
from ...._spatial.grid import Grid
from ...._typing import Array, Shape
from .._formats.output import OutputArray
from .._storage.lock import RunLock
from .results import ResultPart, TaskResult, encode_keys, read_results
from .runner import TaskRunner

SUMMARIZE_PHASE = "read"


class ForegroundAreas(NamedTuple):
    """Counts of source pixels, over all maps."""

    source: int  # those that are foreground
    target: int  # those under the exact target's foreground
    audited: int  # those under the existing level's foreground, or 0 without an audit


class CheckpointingExecutor(NamedTuple):
    """It is pickled with each batch of tasks, so the runner is a parameter and not a field."""

    graph: TaskGraph
    lock: RunLock

    @classmethod
    def create(
        cls,
        runner: TaskRunner,
        job: Job,
        block_shape: Shape,
        grids: Sequence[Grid],
        audit_readers: Sequence[Callable[[Box], Array]] = (),
    ) -> Self:
        tiling = _create_tiling(job, block_shape, grids)
        return cls(TaskGraph(job, tiling, runner.token, audit_readers), runner.lock)

    def estimate_memory(self, runner: TaskRunner, source: Reader) -> int:
        """Return the bytes that solving will need, from a sample of blocks. Their results are stored."""
        graph = self.graph
        if estimate.count_blocks_per_map(graph) < estimate.MIN_BLOCKS_TO_ESTIMATE:
            return 0
        clusters = estimate.choose_clusters(graph)
        task_indices = sorted({index for cluster in clusters for index in cluster})
        runner.run(SUMMARIZE_PHASE, task_indices, partial(self._run_summarize_task, source), title="estimate")
        sizes = estimate.estimate_sizes(
            graph,
            (
                estimate.measure_cluster(graph, list(self.iter_summaries(SUMMARIZE_PHASE, cluster)))
                for cluster in clusters
            ),
        )
        runner.print_status(f"The central step will need about {sizes.central_bytes / 2**30:.2g} GiB.")
        estimate.check_estimate(graph, sizes)
        return sizes.central_bytes

    def summarize_blocks(self, runner: TaskRunner, source: Reader) -> None:
        block_grid = self.graph.tiling.block_grid
        runner.run(
            SUMMARIZE_PHASE,
            range(block_grid.block_count),
            partial(self._run_summarize_task, source),
            task_bytes=math.prod(map(max, block_grid.chunks)) * self.graph.job.dtype.itemsize,
        )

    def solve_levels(self, runner: TaskRunner, central_bytes: int) -> None:
        """Run the merge and solve phases. `central_bytes` is the result of `estimate_memory`."""
        input_phase = SUMMARIZE_PHASE
        for phase in self.graph.merge_phases:
            merge = partial(self._run_merge_task, phase, input_phase)
            task_bytes = central_bytes * self.graph.root_count // phase.task_count
            runner.run(phase.name, range(phase.task_count), merge, task_bytes=task_bytes)
            input_phase = phase.name
        solve_phase = self.graph.solve_phase
        solve = partial(self._run_solve_task, solve_phase, input_phase)
        runner.run(solve_phase.name, range(solve_phase.task_count), solve, task_bytes=central_bytes)

    def load_results(self) -> list[LevelResult]:
        """Return the result of `solve_levels` on each level, and then on each audited level."""

        def load_solutions(task_indices: range) -> Iterator[list[MapSolution]]:
            for result in read_results(self.lock, self.graph.solve_phase.name, task_indices):
                yield list(map(_decode_solution, result.get_parts()))

        return self.graph.collect_results(load_solutions)

    def assemble_level(
        self, runner: TaskRunner, level_index: int, result: LevelResult, output: OutputArray | None
    ) -> ForegroundAreas:
        """Measure the exact target of a level tile by tile, and write it if there is an `output`."""
        job = self.graph.job
        itemsize = job.dtype.itemsize
        shape = job.space.with_map_shape(result.grid.shape)
        block_shape = tuple(map(max, self.graph.tiling.levels[level_index].cells.chunks))
        file_shape = output.file_shape if output else (1,) * len(shape)
        tile_shape = choose_block_shape(SpatialAxes(shape, job.space.axes), itemsize, block_shape, file_shape)
        tiles = BlockGrid.from_block_shape(tile_shape, shape)
        patches = result.make_patch().split(tiles)
        if output:
            self.lock.write_files(output.directory, output.metadata_files)
        phase = f"{'write' if output else 'measure'}-{level_index + 1}"
        runner.run(
            phase,
            range(tiles.block_count),
            partial(self._run_tile_task, level_index, tiles, output),
            get_argument=lambda task_index: patches.get(unravel_block_index(task_index, tiles.counts)),
            task_bytes=2 * math.prod(map(min, tile_shape, shape, strict=True)) * itemsize,
            output_directory=output.directory if output else None,
        )
        tile_results = read_results(self.lock, phase, range(tiles.block_count))
        counts = [_decode_counts(tile_result, 1) for tile_result in tile_results]
        return ForegroundAreas(*map(sum, zip(*counts, strict=True)))

    def _run_summarize_task(self, source: Reader, task_index: int) -> list[ResultPart]:
        """Return the majority cells of each level, the foreground area of the block, and the summaries."""
        job = self.graph.job
        tiling = self.graph.tiling
        index = unravel_block_index(task_index, tiling.block_grid.counts)
        box = tiling.get_bounding_box(index)
        labels = job.validate_block(source[box], box)
        block = self.graph.create_summarize_task(task_index)(box, labels)
        buffers = [cells.ravel(job.order).view(np.uint8) for cells in block.majority_cells]
        # All-zero cells, which dominate a sparse volume, are implicit.
        cell_parts = [buffer if buffer.any() else b"" for buffer in buffers]
        # Any one level's blocks partition the source.
        pixels = labels[get_relative_slices(box, tiling.levels[0].pixels.get_box(index))]
        area_part = _encode_counts([count_foreground(pixels, job.options)])
        return [*cell_parts, area_part, *chain.from_iterable(block.summaries)]

    def _run_merge_task(self, phase: Phase[Summaries], input_phase: str, task_index: int) -> list[ResultPart]:
        """Return the parts of `_run_summarize_task`, of which only the summaries are not empty."""
        summaries = self._run_task(phase.create_task(task_index), input_phase)
        return [*[b""] * (len(self.graph.tiling.levels) + 1), *chain.from_iterable(summaries)]

    def _run_solve_task(
        self, phase: Phase[list[MapSolution]], input_phase: str, task_index: int
    ) -> list[ResultPart]:
        return list(map(_encode_solution, self._run_task(phase.create_task(task_index), input_phase)))

    def _run_task[Result](self, task: Task[Result], input_phase: str) -> Result:
        return task.function(self.iter_summaries(input_phase, task.input_indices))

    def iter_summaries(self, phase: str, task_indices: Iterable[int]) -> Iterator[Summaries]:
        """Load one stored result at a time, because those near the root of the tree are large."""
        for task_index in task_indices:
            yield from map(self._decode_summaries, read_results(self.lock, phase, [task_index]))

    def _decode_summaries(self, result: TaskResult) -> Summaries:
        tiling = self.graph.tiling
        contents = result.get_parts(slice(len(tiling.levels) + 1, None))
        parts = [np.frombuffer(content, np.uint8) for content in contents]
        map_count = len(parts) // len(tiling.groups)
        return list(map(list, batched(parts, map_count, strict=True)))

    def _run_tile_task(
        self,
        level_index: int,
        tiles: BlockGrid,
        output: OutputArray | None,
        task_index: int,
        patch: Patch | None,
    ) -> list[ResultPart]:
        """Return the keys that were written, and the tile's `ForegroundAreas`."""
        job = self.graph.job
        box = tiles.get_box(unravel_block_index(task_index, tiles.counts))
        cells, source_area = self._load_majority(level_index, box)
        if patch is not None:
            patch.apply(box, cells)
        files = output.encode_files(box, cells) if output else {}
        if output:
            self.lock.write_files(output.directory, files)
        grid = self.graph.tiling.levels[level_index].grid
        count_area = partial(
            count_covered_pixels, box=box, grid=grid, axes=job.space.axes, options=job.options
        )
        audit_readers = self.graph.audit_readers
        audited_area = count_area(audit_readers[level_index](box)) if audit_readers else 0
        return [*encode_keys(files), _encode_counts([source_area, count_area(cells), audited_area])]

    def _load_majority(self, level_index: int, box: Box) -> tuple[Array, int]:
        """Return the majority cells in `box`, and the foreground area of the blocks that start in it."""
        job = self.graph.job
        levels = self.graph.tiling.levels
        block_grid = levels[level_index].cells
        cells = np.zeros(get_box_shape(box), job.dtype, job.order)
        source_area = 0
        indices = list(block_grid.iter_overlapping(box))
        flat_indices = [ravel_block_index(index, block_grid.counts) for index in indices]
        for index, result in zip(
            indices, read_results(self.lock, SUMMARIZE_PHASE, flat_indices), strict=True
        ):
            self.graph.token.raise_if_set()
            block_box = block_grid.get_box(index)
            if all(span.start >= tile.start for span, tile in zip(block_box, box, strict=True)):
                source_area += _decode_counts(result, len(levels))[0]
            if content := result.get_part(level_index):
                block = np.frombuffer(content, job.dtype).reshape(get_box_shape(block_box), order=job.order)
                overlap = intersect_boxes(box, block_box)
                cells[get_relative_slices(box, overlap)] = block[get_relative_slices(block_box, overlap)]
        return cells, source_area


def choose_source_block_shape(job: Job, source: Reader, grids: Sequence[Grid]) -> Shape:
    """Return the shape of the blocks in which to read `source`."""
    alignment = compute_cell_alignment(job.space, grids)
    itemsize = job.dtype.itemsize
    shape = choose_block_shape(job.space, itemsize, source.chunks, alignment)
    block_grid = BlockGrid.from_block_shape(shape, source.shape)
    if all(level.pixels == block_grid for level in Tiling(block_grid, job.space, grids).levels):
        return shape
    # Cells cross block boundaries, so each block also decodes adjacent chunks. Larger blocks amortize that.
    return choose_block_shape(job.space, itemsize, source.chunks, alignment, blocks.MAX_BLOCK_BYTES // 2)


def _create_tiling(job: Job, block_shape: Shape, grids: Sequence[Grid]) -> Tiling:
    """Move the blocks to the coarsest level's cells if all levels can then share one component labeling."""
    block_grid = BlockGrid.from_block_shape(block_shape, job.space.shape)
    moved_grid = LevelBlocks.align_to_cells(block_grid, job.space, grids[-1]).pixels
    tiling = Tiling(moved_grid, job.space, grids)
    return tiling if len(tiling.groups) == 1 else Tiling(block_grid, job.space, grids)


def _encode_counts(counts: Sequence[int]) -> bytes:
    return np.array(counts, "<u8").tobytes()


def _decode_counts(result: TaskResult, part_index: int) -> list[int]:
    return list(np.frombuffer(result.get_part(part_index), "<u8").tolist())


def _encode_solution(solution: MapSolution) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, position=np.array(solution.position, np.int64), **solution.columns)  # type: ignore[arg-type]
    return buffer.getvalue()


def _decode_solution(content: bytes) -> MapSolution:
    columns = dict(np.load(io.BytesIO(content)))
    return MapSolution(tuple(columns.pop("position").tolist()), columns)
