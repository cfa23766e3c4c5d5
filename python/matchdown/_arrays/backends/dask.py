"""Dask arrays."""

import sys
from collections.abc import Callable
from typing import Any, Literal, override

from ..._typing import Shape
from .protocol import ArrayBackend


class DaskBackend(ArrayBackend):
    is_task_graph = True

    @override
    def can_handle(self, value: Any) -> bool:
        return hasattr(value, "__dask_graph__")

    @override
    def is_lazy(self, array: Any) -> bool:
        return hasattr(array, "chunks") and array.__dask_graph__() is not None

    @override
    def get_chunk_shape(self, array: Any) -> Shape:
        return tuple(map(max, array.chunks))

    @override
    def get_source_arrays(self, array: Any) -> list[Any]:
        # `dask.array.from_array` stores its argument in a layer with this prefix.
        layers = getattr(getattr(array, "dask", None), "layers", {})
        return [
            value
            for name, layer in layers.items()
            if name.startswith("original-")
            for value in layer.values()
        ]

    @override
    def read_box(self, array: Any, box: Any, order: Literal["C", "F"], wait: Callable[[Any], Any]) -> Any:
        selection = array[box]
        distributed = sys.modules.get("distributed")
        if distributed is None or not (futures := distributed.futures_of(selection)):
            # The caller already runs in a thread pool.
            return selection.compute(scheduler="synchronous")
        # The chunks of a persisted array are on a cluster.
        if (client := futures[0].client) is not None:
            return client.compute(selection).result()
        # A future that was sent to a worker has no client. `worker_client` also releases the worker's thread.
        with distributed.worker_client() as client:
            return client.compute(selection).result()
