"""Computes the levels of a pyramid, and writes them to their staged paths."""

from typing import Any

import numpy as np

from ...._arrays.spatial_axes import SpatialAxes
from ...._chunked.blocks import BlockGrid, choose_block_shape
from ...._chunked.reader import Reader
from ...._chunked.report import LevelResult
from ...._chunked.tasks import Job
from ...._extras import require
from ....errors import UnsupportedFileError
from .._checkpointing.executor import CheckpointingExecutor, ForegroundAreas
from .._checkpointing.runner import TaskRunner
from .._formats.protocol import PyramidWriter
from .._image import MultiscaleImage
from .copying import copy_source_files, get_tile_shape, needs_rechunking, rechunk_source, transcode_source
from .plan import Plan


def stage_levels(
    runner: TaskRunner, plan: Plan, job: Job, source: MultiscaleImage, reader: Reader, writer: PyramidWriter
) -> list[tuple[LevelResult, ForegroundAreas]]:
    executor = CheckpointingExecutor.create(runner, job, plan.block, plan.grids)
    first_level = None if plan.request["in_place"] else writer.describe_level(plan.staged[0], None)
    copier = first_level and writer.get_file_copier()
    transcoded_level = None if copier else first_level
    read_shapes = [plan.block]
    if transcoded_level:
        read_shapes.append(get_tile_shape(job, reader, transcoded_level))
    if any(needs_rechunking(reader, shape) for shape in read_shapes):
        reader = rechunk_source(runner, job, reader)
    central_bytes = executor.estimate_memory(runner, reader)
    if transcoded_level:
        transcode_source(runner, "copy", job, reader, transcoded_level)
        # Reading the copy avoids computing a Dask array twice.
        if reader.backend.is_task_graph:
            copy_reader = transcoded_level.open_reader()
            if copy_reader.dtype == reader.dtype and not needs_rechunking(copy_reader, plan.block):
                reader = copy_reader
    executor.summarize_blocks(runner, reader)
    executor.solve_levels(runner, central_bytes)
    if first_level and copier:
        # Copy only after every file has been decoded, or a corrupt one would remain in a resumed run's copy.
        copy_source_files(runner, job, copier, first_level)
    results = executor.load_results()
    if not any(result.sum_column("n_regions") or result.sum_column("n_specks") for result in results):
        _check_levels_empty(source, job)
    return [
        (result, executor.assemble_level(runner, index, result, writer.describe_level(path, result.grid)))
        for index, (result, path) in enumerate(zip(results, plan.staged[1:], strict=True))
    ]


def _check_levels_empty(source: MultiscaleImage, job: Job) -> None:
    """A volume that was segmented at a coarser level often lists a first level that was never written."""
    for level in source.levels[1:]:
        labels = to_dask_array(level.open(), job)
        if not np.isin(labels, [*job.options.background, *job.options.ignore]).all():
            raise UnsupportedFileError(
                f"the first level, {source.levels[0].path!r}, is empty but {level.path!r} has labels: "
                "remove the empty levels from its metadata",
                path=source.directory,
            )


def to_dask_array(reader: Reader, job: Job) -> Any:
    """Dask is imported on demand, because the import takes longer than a run on a small store."""
    require("dask.array", "zarr")
    from ...._chunked.dask_graphs import to_configured_array, wrap_reader

    spatial_axes = SpatialAxes(reader.shape, job.space.axes)
    shape = choose_block_shape(spatial_axes, reader.dtype.itemsize, reader.chunks, (1,) * reader.ndim)
    return to_configured_array(wrap_reader(reader, BlockGrid.from_block_shape(shape, reader.shape)))
