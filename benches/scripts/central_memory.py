"""The peak memory of the central step on a large volume, which is made block by block and never stored.

    python -m benches.scripts.central_memory [--tiles 8 8 16] [--data DIRECTORY]

One process reads the blocks. A fresh one then merges their summaries, solves each level, loads the reports
and splits the patches, with one task at a time as on a volume of teravoxels. It needs Linux.
"""

import argparse
import math
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benches.common.measure import measure_added_bytes, print_table
from benches.scripts.large_volume import FACTORS, TiledVolume, run_in_new_process
from matchdown._chunked import estimate
from matchdown._chunked.blocks import BlockGrid
from matchdown._chunked.reader import Reader
from matchdown._chunked.tasks import Job
from matchdown._options.schema import Options, get_entry_point_defaults
from matchdown.io.stores._checkpointing.executor import (
    SUMMARIZE_PHASE,
    CheckpointingExecutor,
    choose_source_block_shape,
)
from matchdown.io.stores._checkpointing.runner import TaskRunner, open_scratch_runner

OPTIONS_BY_NAME = {
    "default": {},
    "regions": {"preserve": "regions"},
    "labels": {"preserve": "regions", "regions": "labels"},
    "area": {"preserve": "area"},
}


def create_executor(source, options, runner):
    job = Job.from_reader(source, None, Options(**get_entry_point_defaults("stores") | options))
    grids = [job.space.make_grid((factor,) * 3, None) for factor in FACTORS]
    return CheckpointingExecutor.create(runner, job, choose_source_block_shape(job, source, grids), grids)


def summarize_source(tile_counts, data_directory, options, work_directory):
    """Store the summary of each block, and return the estimated peak memory."""
    source = Reader(TiledVolume(tile_counts, data_directory))
    with open_scratch_runner(work_directory, threads=None, progress=False) as runner:
        executor = create_executor(source, options, runner)
        with patch.object(estimate, "MIN_BLOCKS_TO_ESTIMATE", 0):
            estimated_bytes = executor.estimate_memory(runner, source)
        executor.summarize_blocks(runner, source)
    return estimated_bytes


def measure_central_step(shape, options, work_directory):
    """Return the peak memory, the size of the last summaries, and the CPU seconds of merging and solving."""
    source = Reader(np.broadcast_to(np.uint32(0), shape))
    source.chunks = TiledVolume.chunks
    with open_scratch_runner(work_directory, threads=1, progress=False) as runner:
        executor = create_executor(source, options, runner)
        # All of these tasks are finished, so this only imports the libraries.
        executor.summarize_blocks(runner, source)

        seconds_by_phase = Counter()
        run_phase = TaskRunner.run

        def run_timed_phase(runner, phase, *arguments, **keywords):
            start = time.process_time()
            run_phase(runner, phase, *arguments, **keywords)
            seconds_by_phase[phase.partition("-")[0]] += time.process_time() - start

        def run_central_step():
            with patch.object(TaskRunner, "run", run_timed_phase):
                executor.solve_levels(runner, 0)
            for result in executor.load_results():
                result.make_patch().split(BlockGrid.from_block_shape((128,) * 3, result.grid.shape))

        peak_bytes = measure_added_bytes(run_central_step)
        input_phase = [SUMMARIZE_PHASE, *(phase.name for phase in executor.graph.merge_phases)][-1]
        inputs = executor.iter_summaries(input_phase, executor.graph.solve_phase.create_task(0).input_indices)
        summary_bytes = sum(summaries[0][0].nbytes for summaries in inputs)
        return peak_bytes, summary_bytes, seconds_by_phase["merge"], seconds_by_phase["solve"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiles", type=int, nargs=3, default=[8, 8, 16], help="of 256^3, along each axis")
    parser.add_argument("--data", type=Path, help="a directory of real maps (default: a synthetic map)")
    parser.add_argument(
        "--only", nargs="+", choices=OPTIONS_BY_NAME, default=["default", "regions", "labels"]
    )
    arguments = parser.parse_args()
    shape = tuple(256 * n for n in arguments.tiles)

    def measure_row(name):
        options = OPTIONS_BY_NAME[name]
        with tempfile.TemporaryDirectory() as work_directory:
            estimated_bytes = run_in_new_process(
                summarize_source, arguments.tiles, arguments.data, options, work_directory
            )
            # glibc unmaps freed arrays over 32 MiB, as all are on teravoxels. This lowers that threshold.
            with patch.dict(os.environ, MALLOC_MMAP_THRESHOLD_="131072"):
                peak, summary_bytes, *seconds = run_in_new_process(
                    measure_central_step, shape, options, work_directory
                )
        return [
            str(options or "the defaults"),
            peak / 2**20,
            *(n * 1e12 / math.prod(shape) / 2**30 for n in (peak, estimated_bytes, summary_bytes)),
            *seconds,
        ]

    headings = [
        "Options",
        "Peak MiB",
        "Peak, GiB a teravoxel",
        "Its estimate",
        "Last summaries",
        "Merge, s",
        "Solve, s",
    ]
    print_table(f"{shape}, at factors {FACTORS}", headings, map(measure_row, arguments.only))


if __name__ == "__main__":
    main()
