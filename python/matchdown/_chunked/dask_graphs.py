"""Dask graphs of plain tuples: one `delayed` call would take longer than a small block does."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.array import core
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from .._typing import Shape
from .blocks import BlockGrid
from .reader import Reader

type DaskKey = tuple[Any, ...]
type DaskTasks = dict[Any, Any]


def create_unique_name(prefix: str) -> str:
    """Names are random, because a store may change between calls and Dask caches results by name."""
    return f"{prefix}-{uuid4().hex}"


def create_layer(name: str, tasks: DaskTasks, *dependencies: Any) -> Delayed:
    """Return a collection that other layers can depend on. Computing it returns `tasks[name]`."""
    return Delayed(name, HighLevelGraph.from_collections(name, tasks, dependencies))


def create_dask_array(
    prefix: str, block_grid: BlockGrid, dtype: Any, create_task: Callable[[Shape], Any], *dependencies: Any
) -> Any:
    """Return the array whose chunk at each block index is computed by `create_task(index)`."""
    name = create_unique_name(prefix)
    tasks: DaskTasks = {(name, *index): create_task(index) for index in block_grid.iter_indices()}
    meta = np.empty((0,) * len(block_grid.boundaries), dtype)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies)
    return core.Array(graph, name, block_grid.chunks, meta=meta)


def wrap_reader(reader: Reader, block_grid: BlockGrid) -> Any:
    """Return a stored array as a Dask array, whose graph is materialized only when it is computed."""
    meta = np.empty((0,) * reader.ndim, reader.dtype)
    name = create_unique_name("read")
    return core.from_array(reader, block_grid.chunks, name, fancy=False, meta=meta, inline_array=True)


def to_graph_array(labels: Any) -> Any:
    """Return `labels` as a graph-backed array. With `array.query-planning`, Dask arrays are expressions."""
    labels = da.asarray(labels)
    if isinstance(labels, core.Array) or np.isnan(labels.shape).any():
        return labels
    labels = labels.optimize()
    name = next(flatten(labels.__dask_keys__()))[0]
    return core.Array(dict(labels.__dask_graph__()), name, labels.chunks, meta=labels._meta)


def to_configured_array(labels: Any) -> Any:
    """Convert a graph-backed array to the class that `dask.array` is configured to use."""
    if da.Array is core.Array:
        return labels
    from dask.array._array_expr._collection import from_graph

    keys = list(flatten(labels.__dask_keys__()))
    return from_graph(dict(labels.__dask_graph__()), labels._meta, labels.chunks, keys, labels.name)
