"""Limits on the sizes that metadata declares. TensorStore aborts the process when an allocation fails."""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import SizeLimitError

# About 1.1e15. One cubic millimeter at 8 x 8 x 33 nm is below this, and already takes 10^7 tasks or more.
MAX_VOXEL_COUNT = 1 << 50
# The borders of the cells along an axis are held in one array.
MAX_AXIS_LENGTH = 1 << 31
# A chunk, or the index of a shard, is decoded whole. This allows 1024^3 voxels of uint64.
MAX_DECODED_BYTES = 8 << 30
# An allocation of at least this size is first tried in NumPy, which raises `MemoryError` on failure.
MIN_PROBED_BYTES = 256 << 20
SHARD_INDEX_ENTRY_BYTES = 16


def check_array_shape(shape: Sequence[int], name: object) -> None:
    if math.prod(shape) > MAX_VOXEL_COUNT or max(shape, default=0) > MAX_AXIS_LENGTH:
        raise SizeLimitError(
            f"the shape of {name}, {tuple(shape)}, exceeds the limit of 2^50 voxels in total "
            "and 2^31 along an axis: check the metadata, or pass a slice of the array"
        )


def check_chunk_shape(chunk_shape: Sequence[int], itemsize: int, name: object) -> None:
    """A chunk is decoded at its declared shape, even where that exceeds the array."""
    _check_decoded_size(math.prod(chunk_shape) * itemsize, f"a chunk of shape {tuple(chunk_shape)} of {name}")


def check_shard_shape(shard_shape: Sequence[int], chunk_shape: Sequence[int], name: object) -> None:
    index_bytes = math.prod(shard_shape) // math.prod(chunk_shape) * SHARD_INDEX_ENTRY_BYTES
    _check_decoded_size(index_bytes, f"the index of a shard of shape {tuple(shard_shape)} of {name}")


def _check_decoded_size(byte_count: int, subject: str) -> None:
    requirement = f"{subject} needs {byte_count / (1 << 30):,.1f} GiB when decoded"
    if byte_count > MAX_DECODED_BYTES:
        raise SizeLimitError(
            f"{requirement}, and the limit is {MAX_DECODED_BYTES >> 30} GiB: "
            "check the metadata, or rechunk the array"
        )
    if byte_count >= MIN_PROBED_BYTES:
        try:
            np.empty(byte_count, np.uint8)  # No page is touched.
        except MemoryError:
            raise MemoryError(f"{requirement}, which this process cannot allocate") from None
