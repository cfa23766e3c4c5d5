"""Estimates the size of a whole map's summaries from sampled blocks, before the other blocks are read.

A summary's size is a volume term plus a surface term. Merging a cluster of 2 blocks per axis halves the
surface term, so the volume term is twice the merged size minus the unmerged size. A level's table of mixed
cells is part of the volume term.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from .._messages import Argument
from .._spatial.grid import Grid
from ..errors import SizeLimitError
from . import tasks
from .blocks import ravel_block_index
from .task_graph import TaskGraph
from .tasks import Summaries, count_summary_bytes

# One cluster is sampled for this many blocks, within the bounds below.
BLOCKS_PER_SAMPLE = 128
MIN_SAMPLES = 4
MAX_SAMPLES = 64
# With fewer blocks, `MIN_SAMPLES` clusters would be a large fraction of the source.
MIN_BLOCKS_TO_ESTIMATE = 256
# Peak memory divided by the estimated size of all levels' summaries. It exceeds the ratios that
# `benches.scripts.central_memory` measures, because an underestimate would make a run fail late.
MEMORY_PER_SUMMARY_BYTE = 6
# The same for one level that preserves areas. Nuclei, land cover and neurons need 6 to 13 at factors up to 4,
# and up to 27 on coarser levels, whose tables are much smaller.
MEMORY_PER_TABLE_BYTE = 16


class SizeEstimate(NamedTuple):
    """The bytes of the summaries of one whole map."""

    total_bytes: int
    level_bytes: list[int]
    central_bytes: int  # the peak memory of merging and solving them


def count_blocks_per_map(graph: TaskGraph) -> int:
    return math.prod(graph.tiling.block_grid.counts[axis] for axis in graph.job.space.axes)


def choose_clusters(graph: TaskGraph) -> list[list[int]]:
    """Return the indices of the summarize tasks in each sampled cluster, in C order."""
    counts = graph.tiling.block_grid.counts
    axes = graph.job.space.axes
    cluster_shape = [min(count, 2) if axis in axes else 1 for axis, count in enumerate(counts)]
    sample_count = min(max(count_blocks_per_map(graph) // BLOCKS_PER_SAMPLE, MIN_SAMPLES), MAX_SAMPLES)
    origins = np.random.default_rng(0).integers(
        np.subtract(counts, cluster_shape) + 1, size=(sample_count, len(counts))
    )
    return [
        [ravel_block_index(origin + offset, counts) for offset in np.ndindex(*cluster_shape)]
        for origin in origins
    ]


class ClusterSizes(NamedTuple):
    block_count: int
    unmerged_bytes: list[int]  # for each group of levels
    merged_bytes: list[int]  # for each group of levels
    level_bytes: list[int]  # the merged summary of each level alone


def measure_cluster(graph: TaskGraph, blocks: Sequence[Summaries]) -> ClusterSizes:
    """Merge the summaries of one cluster of `choose_clusters`."""
    job = graph.job
    merged = blocks
    for axis in reversed(job.space.axes):
        if graph.tiling.block_grid.counts[axis] > 1:
            merged = [
                job.merge_summaries(axis, graph.token, pair) for pair in batched(merged, 2, strict=True)
            ]
    (groups,) = merged
    return ClusterSizes(
        len(blocks),
        [sum(count_summary_bytes([block[index]]) for block in blocks) for index in range(len(groups))],
        [count_summary_bytes([summaries]) for summaries in groups],
        [
            count_summary_bytes(job.select_level(index, graph.token, [summaries]))
            for summaries, levels in zip(groups, graph.tiling.groups, strict=True)
            for index in range(len(levels))
        ],
    )


def estimate_sizes(graph: TaskGraph, clusters: Iterable[ClusterSizes]) -> SizeEstimate:
    """Extrapolate the sizes of `clusters` to one whole map."""
    options = graph.job.options
    block_count, unmerged, merged, levels = (np.sum(column, axis=0) for column in zip(*clusters, strict=True))
    # Regions larger than a block make that difference too small, especially with regions="labels".
    volume = np.maximum(2 * merged - unmerged, merged // (2 if options.regions == "labels" else 8))
    surface = np.repeat(merged - volume, list(map(len, graph.tiling.groups)))
    scale = count_blocks_per_map(graph) / block_count
    total_bytes = int(volume.sum() * scale)
    level_bytes = [int(max(size, 0) * scale) for size in levels - surface]
    # "auto" preserves areas on crowded levels, which are the coarsest.
    table_bytes = {"regions": 0, "auto": level_bytes[-1], "area": max(level_bytes)}[options.preserve]
    central_bytes = max(MEMORY_PER_SUMMARY_BYTE * total_bytes, MEMORY_PER_TABLE_BYTE * table_bytes)
    return SizeEstimate(total_bytes, level_bytes, central_bytes)


def check_estimate(graph: TaskGraph, estimate: SizeEstimate) -> None:
    """Raise if the summaries will exceed `MAX_SUMMARY_BYTES`, and name the level with the largest."""
    if graph.job.options.preserve == "regions":
        # Without a table the estimate is imprecise, so it raises only at twice the limit.
        tasks.check_summary_size(estimate.total_bytes // 2)
    elif estimate.total_bytes > tasks.MAX_SUMMARY_BYTES:
        level_bytes = max(estimate.level_bytes)
        grid = graph.tiling.levels[estimate.level_bytes.index(level_bytes)].grid
        sizes = (estimate.total_bytes, tasks.MAX_SUMMARY_BYTES, level_bytes)
        total, limit, largest = (f"{size / 2**30:.3g} GiB" for size in sizes)
        raise SizeLimitError(
            t"labels has too many mixed cells and contested regions to solve in one process: they need about "
            t"{total}, and the limit is {limit}. The level {_describe_level(grid)} needs {largest} of that: "
            t"omit it, or pass {Argument('preserve', 'regions')} and {Argument('regions', 'labels')}",
            option="preserve",
        )


def _describe_level(grid: Grid) -> str:
    return f"with factor {grid.factors}" if grid.factors else f"of shape {grid.shape}"
