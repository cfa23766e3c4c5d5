"""TensorStore arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, override

import numpy as np

from ..._extras import is_instance
from ..._typing import Shape
from .protocol import ArrayBackend


class TensorStoreBackend(ArrayBackend):
    is_fork_safe = False

    @override
    def can_handle(self, value: Any) -> bool:
        return is_instance(value, "tensorstore", "TensorStore")

    @override
    def is_stored(self, array: Any) -> bool:
        return True

    @override
    def needs_conversion(self, array: Any) -> bool:
        return False

    @override
    def unwrap(self, array: Any) -> Any:
        return array.translate_to[0]

    @override
    def get_dtype(self, array: Any) -> np.dtype[Any]:
        dtype: np.dtype[Any] = array.dtype.numpy_dtype
        return dtype

    @override
    def get_chunk_shape(self, array: Any) -> Sequence[int | None] | None:
        chunk_shape: Sequence[int | None] | None = array.chunk_layout.read_chunk.shape
        return chunk_shape

    @override
    def get_shard_shape(self, array: Any) -> Shape | None:
        # The index of a precomputed shard lists only the stored chunks, so only Zarr shards count.
        with suppress(ValueError):  # A stack of arrays may have no common codec.
            if array.codec is not None and array.codec.to_json()["driver"] == "zarr3":
                return tuple(length or 1 for length in array.chunk_layout.write_chunk.shape or ())
        return None

    @override
    def is_fortran_order(self, array: Any) -> bool:
        order = [axis for axis in array.chunk_layout.inner_order or () if array.shape[axis] > 1]
        return len(order) > 1 and order == sorted(order, reverse=True)

    @override
    def get_dimension_names(self, array: Any) -> Sequence[str]:
        return tuple(array.domain.labels)

    @override
    def get_location(self, array: Any) -> str | None:
        with suppress(ValueError, NotImplementedError):  # Not every key-value store has a URL.
            return None if array.kvstore is None else str(array.kvstore.url)
        return None

    @override
    def read_box(self, array: Any, box: Any, order: Literal["C", "F"], wait: Callable[[Any], Any]) -> Any:
        return wait(array[box].read(order=order))
