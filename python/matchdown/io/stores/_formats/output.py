"""The encoding, dtype and chunk shape of output levels, in any format."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorstore as ts

from ...._arrays.labels import can_cast_losslessly
from ...._chunked.blocks import Box
from ...._chunked.reader import Reader
from ...._typing import Array, Shape
from ....errors import InvalidLabelsError
from .._default_factors import choose_default_chunks
from .._image import MultiscaleImage
from .._storage.store_path import Json, StorePath

# Smaller source chunks are not reused, because they would make too many files.
MIN_CHUNK_PIXELS = 1 << 15


@dataclass(frozen=True)
class OutputArray:
    """An array to write, with its axes in the order of the source's. It is pickled for workers.

    It only encodes. `RunLock.write_files` stores the files, so that every write is checked for ownership.
    """

    directory: StorePath  # to which keys are relative
    open_array: Callable[[ts.KvStore], ts.TensorStore]  # must not read or write metadata
    metadata_files: dict[str, Json] = field(default_factory=dict)

    @property
    def file_shape(self) -> Shape:
        """The shape of one file's shard or chunk. No two tasks may write to one file."""
        array = self.open_array(ts.KvStore.open("memory://").result())
        return tuple(length or 1 for length in array.chunk_layout.write_chunk.shape or ())

    def open_reader(self) -> Reader:
        return Reader(self.open_array(self.directory.kvstore))

    def encode_files(self, box: Box, labels: Array) -> dict[str, bytes]:
        """Return the content of each file under `box`, which must consist of whole files."""
        memory = ts.KvStore.open("memory://").result()
        array = self.open_array(memory)
        dtype = array.dtype.numpy_dtype
        if labels.dtype != dtype and not can_cast_losslessly(dtype, labels):
            raise InvalidLabelsError(
                f"the labels are stored as {dtype}, so they must be whole numbers in its range"
            )
        array[box].write(
            labels.astype(dtype, copy=False), can_reference_source_data_indefinitely=True
        ).result()
        return {key.decode(): memory[key] for key in memory.list().result()}


def get_storage_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type in which labels are stored: the writable formats allow only integers."""
    return (
        dtype.newbyteorder("=")
        if dtype.kind in "iu"
        else np.dtype({1: "u1", 2: "i4"}.get(dtype.itemsize, "i8"))
    )


def choose_output_chunks(source: MultiscaleImage, reader: Reader) -> Shape:
    """Return the source's chunk shape if it is Zarr or has `MIN_CHUNK_PIXELS`, or else a cube."""
    space = source.space
    chunk_pixels = math.prod(reader.chunks[axis] for axis in space.axes)
    if source.zarr_format or (source.directory and chunk_pixels >= MIN_CHUNK_PIXELS):
        return reader.chunks
    sides = dict(zip(space.axes, choose_default_chunks(space.map_shape), strict=True))
    return tuple(sides.get(axis, 1) for axis in range(len(space.shape)))
