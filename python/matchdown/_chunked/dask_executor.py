"""Runs the task graph on Dask, and reads the source once."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from . import estimate, tasks
from .blocks import Box, Tiling
from .cancellation import CancellationToken
from .dask_graphs import DaskKey, DaskTasks, create_layer, create_unique_name
from .estimate import (
    ClusterSizes,
    check_estimate,
    choose_clusters,
    count_blocks_per_map,
    estimate_sizes,
    measure_cluster,
)
from .halo import add_halos
from .report import LevelResult
from .task_graph import Phase, TaskGraph
from .tasks import Job, MapSolution, Summaries, SummarizedBlock

# A table has at most one entry for each pixel, and one cell for every two. This bounds their bytes.
MAX_TABLE_BYTES_PER_PIXEL = 16


def execute_with_dask(job: Job, source: Any, tiling: Tiling) -> list[LevelResult]:
    """Return the result of each level. The chunks of the Dask array `source` are `tiling.block_grid`."""
    graph = TaskGraph(job, tiling, CancellationToken())
    try:
        if _may_exceed_limit(graph):
            check_estimate(graph, estimate_sizes(graph, _measure_clusters(graph, source)))
        solutions = _solve_levels(graph, source)
    finally:
        # After Ctrl-C or an error, Dask does not cancel the running tasks.
        graph.token.cancel()
    return graph.collect_results(lambda task_indices: (solutions[index] for index in task_indices))


def _may_exceed_limit(graph: TaskGraph) -> bool:
    """Sampled blocks are read twice, so they are sampled only if the tables could be too large."""
    pixel_count = math.prod(graph.job.space.map_shape) * len(graph.tiling.levels)
    is_large = pixel_count * MAX_TABLE_BYTES_PER_PIXEL > tasks.MAX_SUMMARY_BYTES
    has_many_blocks = count_blocks_per_map(graph) >= estimate.MIN_BLOCKS_TO_ESTIMATE
    return graph.job.options.preserve != "regions" and is_large and has_many_blocks


def _measure_clusters(graph: TaskGraph, source: Any) -> list[ClusterSizes]:
    tiling = graph.tiling
    halo_blocks = add_halos(graph.job, source, tiling.block_grid, tiling.levels, is_sequential=False)
    blocks = list(halo_blocks.blocks.values())
    clusters = choose_clusters(graph)
    block_name = create_unique_name("sample")
    cluster_name = create_unique_name("estimate")
    dask_tasks: DaskTasks = {}
    for cluster_index, cluster in enumerate(clusters):
        for index in cluster:
            dask_tasks[block_name, index] = _create_summarize_task(graph, index, *blocks[index])
        input_keys = [(block_name, index) for index in cluster]
        dask_tasks[cluster_name, cluster_index] = (partial(measure_cluster, graph), input_keys)
    return _compute_outputs(graph.job, dask_tasks, cluster_name, len(clusters), halo_blocks.layer)


def _solve_levels(graph: TaskGraph, source: Any) -> list[list[MapSolution]]:
    tiling = graph.tiling
    halo_blocks = add_halos(graph.job, source, tiling.block_grid, tiling.levels, is_sequential=True)
    dask_tasks: DaskTasks = {}
    name = create_unique_name("summarize")
    for task_index, (box, key) in enumerate(halo_blocks.blocks.values()):
        dask_tasks[name, task_index] = _create_summarize_task(graph, task_index, box, key)
    phases: list[Phase[Any]] = [*graph.merge_phases, graph.solve_phase]
    for phase in phases:
        input_name = name
        name = create_unique_name(phase.name)
        for task_index in range(phase.task_count):
            task = phase.create_task(task_index)
            input_keys = [(input_name, index) for index in task.input_indices]
            dask_tasks[name, task_index] = (task.function, input_keys)
    return _compute_outputs(graph.job, dask_tasks, name, graph.solve_phase.task_count, halo_blocks.layer)


def _compute_outputs(job: Job, dask_tasks: DaskTasks, name: str, task_count: int, source: Any) -> list[Any]:
    """Return the results of the `task_count` tasks called `name`."""
    output_name = create_unique_name("collect")
    dask_tasks[output_name] = (list, [(name, index) for index in range(task_count)])
    scheduler_options = {"num_workers": job.options.threads} if job.options.threads else {}
    return list(
        create_layer(output_name, dask_tasks, source).compute(optimize_graph=False, **scheduler_options)
    )


def _create_summarize_task(graph: TaskGraph, task_index: int, box: Box, key: DaskKey) -> tuple[Any, ...]:
    return partial(_compute_summaries, graph.create_summarize_task(task_index), box), key


def _compute_summaries(summarize: Callable[[Box, Any], SummarizedBlock], box: Box, block: Any) -> Summaries:
    """Discard the majority cells, which a lazy target recomputes on demand."""
    return summarize(box, block).summaries
