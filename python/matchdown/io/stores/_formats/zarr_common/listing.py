"""Lists the stored chunks of a Zarr array, from its keys and its shard indexes."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np

from ....._chunked.blocks import get_chunk_grid_shape
from ....._chunked.cancellation import wait_for_request
from ....._typing import Shape
from ..._storage.store_path import MAX_CONCURRENT_REQUESTS, Json, StorePath
from .layout import get_chunk_key, get_file_shape

# The offset of a chunk that a Zarr shard does not hold.
MISSING_CHUNK_OFFSET = 2**64 - 1


def list_zarr_chunks(directory: StorePath, metadata: Json) -> tuple[Shape, Iterator[Shape]]:
    """Return the chunk shape and the stored indices. A shard with an unusual layout counts as one chunk."""
    file_shape = get_file_shape(metadata)
    files = {}
    for key in directory.list_keys(follow_symlinks=True):
        index = tuple(map(int, re.findall("[0-9]+", key)))
        if len(index) == len(file_shape) and get_chunk_key(metadata, index) == key:
            files[key] = index
    match metadata.get("codecs"):
        case [{"name": "sharding_indexed", "configuration": {"index_codecs": index_codecs} as sharding}]:
            match index_codecs:
                case [{"name": "bytes", "configuration": {"endian": "little"}}, *checksums] if all(
                    codec in ("crc32c", {"name": "crc32c"}) for codec in checksums
                ):
                    chunks = _list_inner_chunks(directory, files.items(), file_shape, sharding)
                    return tuple(sharding["chunk_shape"]), chunks
    return file_shape, iter(files.values())


def _list_inner_chunks(
    directory: StorePath, shards: Iterable[tuple[str, Shape]], shard_shape: Shape, sharding: Json
) -> Iterator[Shape]:
    """Read only the index of each shard: an offset and a size per chunk, then any 4-byte checksums."""
    kvstore = directory.kvstore
    grid_shape = get_chunk_grid_shape(shard_shape, sharding["chunk_shape"])
    entry_count = 2 * math.prod(grid_shape)
    index_size = 8 * entry_count + 4 * (len(sharding["index_codecs"]) - 1)
    byte_range = (
        slice(0, index_size) if sharding.get("index_location") == "start" else slice(-index_size, None)
    )
    for batch in batched(shards, MAX_CONCURRENT_REQUESTS, strict=False):
        requests = [kvstore.read(key, byte_range=byte_range) for key, _ in batch]
        for (key, shard_index), request in zip(batch, requests, strict=True):
            with directory.translate_errors(f"read the index of {key} in"):
                entries = np.frombuffer(wait_for_request(request, directory).value, "<u8", entry_count)
            is_stored = entries[::2].reshape(grid_shape) != MISSING_CHUNK_OFFSET
            yield from map(tuple, (np.argwhere(is_stored) + np.multiply(shard_index, grid_shape)).tolist())
