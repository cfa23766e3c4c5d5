"""Copying a source: to the first level of a pyramid, or into chunks that suit the blocks."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from ...._chunked import blocks
from ...._chunked.blocks import BlockGrid, Box, choose_block_shape, unravel_block_index
from ...._chunked.reader import Reader
from ...._chunked.tasks import Job
from ...._typing import Shape
from ....errors import SourceNotFoundError
from .._checkpointing.results import ResultPart, encode_keys
from .._checkpointing.runner import TaskRunner
from .._formats.output import OutputArray
from .._formats.protocol import FileCopier
from .._formats.zarr_common.arrays import open_zarr_output, open_zarr_reader
from .._formats.zarr_common.layout import create_array_metadata
from .._storage.lock import RunLock
from .._storage.store_path import StorePath
from .plan import RECHUNK_PHASE

# Rechunking costs about as much as decoding the source this many times.
MAX_DECODE_COUNT = 2
MAX_RECHUNKED_SIDE = 256
# Files that one task copies without decoding.
FILES_PER_TASK = 64
# `copy_keys` buffers files up to this total size before it writes them.
MAX_BUFFERED_BYTES = 16 << 20


def needs_rechunking(source: Reader, block_shape: Shape) -> bool:
    """Return whether reading in blocks of `block_shape` would decode each chunk too many times."""
    decode_counts = (-(-chunk // side) for chunk, side in zip(source.chunks, block_shape, strict=True))
    return math.prod(decode_counts) > MAX_DECODE_COUNT


def rechunk_source(runner: TaskRunner, job: Job, source: Reader) -> Reader:
    """Return a temporary copy of the source in small chunks. Each source chunk is decoded once.

    A cell of a deep level needs many slices, which do not fit in memory whole. So a few slices at a time
    are stored in narrow chunks, and a block then reads a column of those.
    """
    directory = runner.lock.work_directory / f"{RECHUNK_PHASE}-{runner.lock.run_id}.zarr"
    tile_shape = choose_block_shape(
        job.space, job.dtype.itemsize, source.chunks, (1,) * source.ndim, blocks.MAX_BLOCK_BYTES
    )
    chunks = tuple(
        min(side, length, MAX_RECHUNKED_SIDE) for side, length in zip(tile_shape, source.shape, strict=True)
    )
    metadata = create_array_metadata(2, job.dtype, chunks) | {"shape": source.shape, "order": job.order}
    metadata |= {"compressor": {"id": "zstd", "level": 1}}
    open_array = partial(open_zarr_output, metadata, range(source.ndim))
    transcode_source(
        runner, RECHUNK_PHASE, job, source, OutputArray(directory, open_array, {".zarray": metadata})
    )
    return open_zarr_reader(directory, zarr_format=2)


def get_tile_shape(job: Job, source: Reader, output: OutputArray) -> Shape:
    return choose_block_shape(job.space, job.dtype.itemsize, source.chunks, output.file_shape)


def transcode_source(runner: TaskRunner, phase: str, job: Job, source: Reader, output: OutputArray) -> None:
    tile_shape = get_tile_shape(job, source, output)
    _copy_tiles(runner, phase, job, output, tile_shape, partial(_transcode_box, source, output))


def copy_source_files(runner: TaskRunner, job: Job, copier: FileCopier, output: OutputArray) -> None:
    """Copy the source to `output` without decoding it."""
    file_shape = output.file_shape
    itemsize = job.dtype.itemsize
    task_bytes = FILES_PER_TASK * math.prod(file_shape) * itemsize
    tile_shape = choose_block_shape(job.space, itemsize, file_shape, file_shape, task_bytes)
    _copy_tiles(runner, "copy", job, output, tile_shape, copier)


def copy_keys(
    runner: TaskRunner, phase: str, source: StorePath, destination: StorePath, keys: Sequence[str]
) -> None:
    runner.run(
        phase,
        range(0, len(keys), FILES_PER_TASK),
        partial(_copy_keys, runner.lock, source, destination),
        get_argument=lambda start: keys[start : start + FILES_PER_TASK],
        output_directory=destination,
    )


def _copy_tiles(
    runner: TaskRunner, phase: str, job: Job, output: OutputArray, tile_shape: Shape, copier: FileCopier
) -> None:
    runner.lock.write_files(output.directory, output.metadata_files)
    tiles = BlockGrid.from_block_shape(tile_shape, job.space.shape)
    runner.run(
        phase,
        range(tiles.block_count),
        partial(_copy_tile, runner.lock, output.directory, tiles, copier),
        task_bytes=math.prod(tile_shape) * job.dtype.itemsize,
        output_directory=output.directory,
    )


def _copy_tile(
    lock: RunLock, directory: StorePath, tiles: BlockGrid, copier: FileCopier, task_index: int
) -> list[ResultPart]:
    files = dict(copier(tiles.get_box(unravel_block_index(task_index, tiles.counts))))
    lock.write_files(directory, files)
    return encode_keys(files)


def _transcode_box(source: Reader, output: OutputArray, box: Box) -> Iterator[tuple[str, bytes]]:
    yield from output.encode_files(box, source[box]).items()


def _copy_keys(
    lock: RunLock, source: StorePath, destination: StorePath, _: int, keys: Sequence[str]
) -> list[ResultPart]:
    """Read one file at a time, as a file may be a large shard."""
    files: dict[str, bytes] = {}
    for key in keys:
        if (content := source.read(key)) is None:
            lock.check_ownership()
            raise SourceNotFoundError(f"{source / key} was deleted during the run", path=source / key)
        files[key] = content
        if key == keys[-1] or sum(map(len, files.values())) >= MAX_BUFFERED_BYTES:
            lock.write_files(destination, files)
            files = {}
    return encode_keys(keys)
