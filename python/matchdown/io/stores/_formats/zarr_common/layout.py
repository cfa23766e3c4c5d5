"""The chunks, shards and chunk keys of Zarr arrays."""

import copy
import math
from typing import Any

import numpy as np

from ....._typing import Shape
from ..._storage.store_path import Json

# A task holds one whole output file in memory, so the shards of a new level are reduced to this decoded size.
MAX_NEW_SHARD_BYTES = 1 << 30


def create_array_metadata(zarr_format: int, dtype: np.dtype[Any], chunks: Shape) -> Json:
    """Return the metadata, without the shape, of an array with Zarr's default compression."""
    if zarr_format == 2:
        layout = {"dtype": dtype.str, "chunks": chunks, "order": "C", "filters": None}
        return {"zarr_format": 2, "fill_value": 0, "compressor": {"id": "zstd", "level": 3}, **layout}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "data_type": dtype.name,
        "fill_value": dtype.type(0).item(),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "zstd", "configuration": {"level": 3, "checksum": False}},
        ],
    }


def get_file_shape(metadata: Json) -> Shape:
    """Return the shape of one file: that of a shard if the array is sharded, and otherwise of a chunk."""
    return tuple(metadata.get("chunks") or metadata["chunk_grid"]["configuration"]["chunk_shape"])


def resize_metadata(metadata: Json, shape: Shape) -> Json:
    """Return `metadata` for an array of `shape`, with the same codecs and files clipped to that shape."""
    new_array = copy.deepcopy(metadata)
    new_array["shape"] = list(shape)
    if new_array["zarr_format"] == 2:
        return new_array | {
            "chunks": list(map(min, new_array["chunks"], shape, strict=True)),
            "fill_value": new_array["fill_value"] or 0,
        }
    inner_shape = _get_inner_chunk_shape(new_array)
    lengths = zip(shape, get_file_shape(new_array), inner_shape or [1] * len(shape), strict=True)
    new_file_shape = tuple(min(file, -(-length // inner) * inner) for length, file, inner in lengths)
    if inner_shape:
        new_file_shape = limit_shard_shape(
            new_file_shape, inner_shape, np.dtype(new_array["data_type"]).itemsize
        )
    new_array["chunk_grid"]["configuration"]["chunk_shape"] = list(new_file_shape)
    return new_array | {"attributes": {}}


def limit_shard_shape(shard_shape: Shape, chunk_shape: Shape, itemsize: int) -> Shape:
    """Halve the longest axes, in whole chunks, until a shard has `MAX_NEW_SHARD_BYTES` or one chunk."""
    lengths = list(shard_shape)
    while math.prod(lengths) * itemsize > MAX_NEW_SHARD_BYTES and (
        divisible_axes := [axis for axis, chunk in enumerate(chunk_shape) if lengths[axis] > chunk]
    ):
        axis = max(divisible_axes, key=lengths.__getitem__)
        lengths[axis] = -(-lengths[axis] // (2 * chunk_shape[axis])) * chunk_shape[axis]
    return tuple(lengths)


def _get_inner_chunk_shape(metadata: Json) -> Shape | None:
    """Return the shape of the chunks in a Zarr 3 shard, in the array's axis order, or None without shards."""
    order = list(range(len(metadata["shape"])))
    for codec in metadata["codecs"]:
        if codec["name"] == "transpose":
            permutation = codec["configuration"]["order"]
            # Early writers named the order, as in Zarr 2.
            if isinstance(permutation, str):
                order = order[::-1] if permutation == "F" else order
            else:
                order = [order[axis] for axis in permutation]
        elif codec["name"] == "sharding_indexed":
            return tuple(codec["configuration"]["chunk_shape"][index] for index in np.argsort(order))
    return None


def get_chunk_key(metadata: Json, index: Shape) -> str:
    if metadata["zarr_format"] == 2:
        return str(metadata.get("dimension_separator") or ".").join(map(str, index))
    encoding = metadata["chunk_key_encoding"]
    encoding = {"name": encoding} if isinstance(encoding, str) else encoding
    is_default = encoding["name"] == "default"
    separator = encoding.get("configuration", {}).get("separator", "/" if is_default else ".")
    prefix = ["c"] if is_default else []
    return str(separator).join([*prefix, *map(str, index)])
