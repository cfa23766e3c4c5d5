"""Counts the losses of an existing pyramid's levels, and their lower bounds, in one pass over the source."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from ..._arrays.labels import can_cast_losslessly
from ..._chunked.blocks import Box, get_box_shape, get_relative_slices, intersect_boxes
from ..._chunked.reader import Reader
from ..._chunked.report import ChunkedReport
from ..._chunked.shifted_grid import align_to_origin
from ..._chunked.tasks import Job
from ..._options.schema import OptionKeywords
from ..._spatial.grid import Grid
from ..._typing import Array, Shape
from ...errors import InvalidFileError
from ._checkpointing.executor import CheckpointingExecutor, ForegroundAreas, choose_source_block_shape
from ._checkpointing.runner import open_scratch_runner
from ._image import MultiscaleImage, StoredLevel
from ._levels import find_integer_factors
from ._losses import LevelLosses
from ._run.copying import needs_rechunking, rechunk_source
from ._run.start import create_job


def compare_levels(source: MultiscaleImage, keywords: OptionKeywords, progress: bool) -> list[LevelLosses]:
    reader = source.levels[0].open()
    levels = source.levels[1:]
    job = create_job(source, reader, keywords)
    if not levels:
        return []
    grids, first_cells = zip(*(_infer_grid(source, level) for level in levels), strict=True)
    block_shape = choose_source_block_shape(job, reader, grids)
    audit_readers = [
        partial(_read_cells, job, level.open(), first_cell)
        for level, first_cell in zip(levels, first_cells, strict=True)
    ]
    # The store itself may be read-only.
    with (
        TemporaryDirectory() as work_directory,
        open_scratch_runner(work_directory, threads=job.options.threads, progress=progress) as runner,
    ):
        if needs_rechunking(reader, block_shape):
            reader = rechunk_source(runner, job, reader)
        executor = CheckpointingExecutor.create(runner, job, block_shape, grids, audit_readers)
        central_bytes = executor.estimate_memory(runner, reader)
        executor.summarize_blocks(runner, reader)
        executor.solve_levels(runner, central_bytes)
        results = executor.load_results()
        areas = [executor.assemble_level(runner, index, results[index], None) for index in range(len(levels))]
    reports = [ChunkedReport(None, result) for result in results]
    return list(map(_make_losses, levels, reports[: len(levels)], reports[len(levels) :], areas, strict=True))


def _make_losses(
    level: StoredLevel, exact_report: ChunkedReport, stored_report: ChunkedReport, areas: ForegroundAreas
) -> LevelLosses:
    """Combine the audit of a stored level with the report of the exact target on the same grid."""
    return LevelLosses(
        path=level.path,
        shape=level.shape,
        n_regions=exact_report.n_regions,
        n_lost=stored_report.n_lost,
        lost_labels=stored_report.lost_labels,
        lower_bound=exact_report.lower_bound,
        n_lost_by_matchdown=exact_report.n_lost,
        preserve=exact_report.preserve,
        n_object_pixels=areas.source,
        n_target_object_pixels=areas.audited,
        n_target_object_pixels_by_matchdown=areas.target,
    )


def _infer_grid(source: MultiscaleImage, level: StoredLevel) -> tuple[Grid, Shape]:
    """Return the grid of `level`, and the index in `level` of that grid's first cell.

    The level's scale is the factor if it is an integer, even if the last cells were cropped.
    """
    space = source.space
    first = source.levels[0]
    shape = tuple(level.shape[axis] for axis in space.axes)
    if space.with_map_shape(shape) != level.shape:
        raise InvalidFileError(
            f"level {level.path!r} has shape {level.shape}, whose non-spatial axes differ from {space.shape}",
            path=source.directory,
        )
    first_cell = (0,) * len(level.shape)
    if factors := find_integer_factors(first, level, space.axes):
        grid = space.make_grid(factors, None)
        if first.origin and level.origin:
            first_cell = tuple((np.floor_divide(first.origin, factors) - level.origin).tolist())
            return align_to_origin(grid, first.origin), first_cell
        if np.abs(np.subtract(grid.shape, shape)).max() <= 1:
            return grid, first_cell
    return space.make_grid(None, shape), first_cell


def _read_cells(job: Job, level: Reader, first_cell: Shape, box: Box) -> Array:
    """Return `box` of the grid that starts at `first_cell` of `level`. Cropped cells are background."""
    box = tuple(
        slice(span.start + start, span.stop + start) for span, start in zip(box, first_cell, strict=True)
    )
    fill_value = next(
        (label for label in job.options.background if can_cast_losslessly(job.dtype, np.array(label))), 0
    )
    cells = np.full(get_box_shape(box), fill_value, job.dtype, job.order)
    stored_box = intersect_boxes(box, tuple(slice(0, length) for length in level.shape))
    if min(get_box_shape(stored_box)) > 0:
        cells[get_relative_slices(box, stored_box)] = level[stored_box]
    return cells
