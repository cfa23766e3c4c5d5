"""Reads boxes of an array of any supported library, with size limits and uniform errors."""

import math
import re
from functools import partial
from typing import Any

import numpy as np

from .._arrays.backends import get_backend
from .._typing import Shape
from ..errors import AccessDeniedError, InvalidLabelsError, StorageError
from .cancellation import wait_for_request
from .fork_guard import check_tensorstore_usable
from .limits import check_array_shape, check_chunk_shape, check_shard_shape


class Reader:
    """An array with its chunk shape, which is the unit of decoding, and its memory order."""

    def __init__(self, array: Any, location: object = None) -> None:
        """`location` is the path or URL for error messages. It defaults to that of a stored array."""
        if not get_backend(array).is_fork_safe:
            check_tensorstore_usable()
        self.array = array = get_backend(array).unwrap(array)
        self.backend = get_backend(array)
        self._location = location or self.backend.get_location(array)
        self.description = f"the labels in {self._location}" if self._location else "the labels"
        if np.isnan(array.shape).any():
            raise InvalidLabelsError(
                "labels has chunks of unknown size: call labels.compute_chunk_sizes() first"
            )
        self.shape: Shape = tuple(map(int, array.shape))
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        check_array_shape(self.shape, self.description)
        self.dtype = self.backend.get_dtype(array)
        self.is_fortran = self.backend.is_fortran_order(array)
        declared_chunks = tuple(length or 1 for length in self.backend.get_chunk_shape(array) or ())
        # NumPy allocates the chunks of a task graph, and raises MemoryError instead of aborting.
        if declared_chunks and not self.backend.is_task_graph:
            check_chunk_shape(declared_chunks, self.dtype.itemsize, self.description)
            if shard_shape := self.backend.get_shard_shape(array):
                check_shard_shape(shard_shape, declared_chunks, self.description)
        lengths = zip(declared_chunks or (1,) * self.ndim, self.shape, strict=True)
        self.chunks: Shape = tuple(min(chunk, length) or 1 for chunk, length in lengths)

    def __getitem__(self, box: Any) -> Any:
        if not self.backend.is_fork_safe:
            check_tensorstore_usable()
        wait = partial(wait_for_request, resource=self.description)
        try:
            return self.backend.read_box(self.array, box, "F" if self.is_fortran else "C", wait)
        except Exception as error:
            # The errors of a task graph come from the caller's own code.
            if self.backend.is_task_graph or isinstance(error, MemoryError):
                raise
            if isinstance(error, InterruptedError):  # A cancellation that crossed zarr-python's event loop.
                raise KeyboardInterrupt from error
            raise self._wrap_error(error, box) from error

    def find_storage_locations(self) -> list[str]:
        """Return the URL of the array's store, and those of the arrays from which it is computed."""
        arrays = [self.array, *self.backend.get_source_arrays(self.array)]
        return [location for array in arrays if (location := get_backend(array).get_location(array))]

    def _wrap_error(self, error: Exception, box: Any) -> StorageError:
        """Each codec has its own exception types, and few name the array or the box."""
        spans = ", ".join(
            f"{span.start}:{span.stop}" if isinstance(span, slice) else str(span) for span in box
        )
        cause = get_error_cause(error)
        is_denied = isinstance(error, PermissionError) or cause.startswith("PERMISSION_DENIED")
        error_type = AccessDeniedError if is_denied else StorageError
        return error_type(f"cannot read [{spans}] of {self.description}: {cause}", path=self._location)


def get_error_cause(error: Exception) -> str:
    """Return the message of `error`, without the debugging payloads that TensorStore appends."""
    return re.split(r" \[[a-z_ ]+(?:\[\d+\])?='", str(error))[0]
