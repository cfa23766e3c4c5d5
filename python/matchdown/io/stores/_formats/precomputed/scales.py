"""Reads the scales of a precomputed volume, and lists their chunks."""

import gzip
import math
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import tensorstore as ts

from ....._chunked.blocks import BlockGrid, Box
from ....._chunked.cancellation import wait_for_request
from ....._chunked.reader import Reader
from ....._spatial.metadata import Axis, SpatialMetadata
from ....._typing import Array, Shape
from .....errors import InvalidFileError, UnsupportedFileError
from ..._image import MultiscaleImage, StoredLevel
from ..._storage.store_path import Json, StorePath
from .. import FORMATS

SUPPORTED_ENCODINGS = ("raw", "compressed_segmentation", "png", "jpeg")
# The compression suffixes that CloudVolume may append to a chunk's name, besides ".gz".
UNSUPPORTED_SUFFIXES = (".br", ".zstd", ".xz", ".bz2")
CHUNK_NAME_PATTERN = re.compile(
    "_".join([r"-?[0-9]+--?[0-9]+"] * 3) + f"(?:{'|'.join(map(re.escape, ('.gz', *UNSUPPORTED_SUFFIXES)))})?"
)
SHARD_NAME_PATTERN = re.compile(r"[0-9a-f]{1,16}\.shard")


def read_volume(directory: StorePath, info: Json) -> MultiscaleImage:
    try:
        if info["num_channels"] != 1:
            raise ValueError(f"it has {info['num_channels']} channels")
        scales = sorted(info["scales"], key=lambda scale: math.prod(scale["resolution"]))
        levels = [_describe_level(directory, info, scale) for scale in scales]
        if scales[0]["encoding"] in SUPPORTED_ENCODINGS:
            levels[0].open()
    except (LookupError, TypeError, ValueError) as error:
        reason = f"its info lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidFileError(
            t"{directory} is not a precomputed volume of labels: {reason}", path=directory
        ) from error
    _check_encoding(directory, scales[0])
    metadata = info | {"scales": scales}
    return MultiscaleImage(
        levels, directory, FORMATS["precomputed"], metadata, is_label_image=is_segmentation(info)
    )


def is_segmentation(info: Json) -> bool:
    return info.get("type") == "segmentation"


def get_scale_directory(directory: StorePath, scale: Json) -> StorePath:
    """Resolve the scale's key as Neuroglancer does: ".." removes the previous component."""
    return replace(directory, path=PurePosixPath(posixpath.normpath(directory.path / scale["key"])))


def list_local_suffixes(scale_directory: StorePath) -> set[str]:
    """Return the suffixes of the chunk files. The set is empty for a remote directory."""
    local = scale_directory.local
    paths = local.iterdir() if local and local.is_dir() else ()
    return {path.suffix for path in paths if CHUNK_NAME_PATTERN.fullmatch(path.name)}


def get_morton_bits(scale: Json) -> list[tuple[int, int]]:
    """Return, for each bit of a chunk's compressed Morton code, the axis and the bit of the grid index."""
    lengths = zip(scale["size"], scale["chunk_sizes"][0], strict=True)
    bit_counts = [((length - 1) // chunk).bit_length() for length, chunk in lengths]
    return [(axis, bit) for bit in range(max(bit_counts)) for axis in range(3) if bit < bit_counts[axis]]


def parse_chunk_index(scale: Json, name: str) -> Shape:
    """Return the grid index of the chunk with this file name."""
    starts = re.findall(r"(?:^|_)(-?[0-9]+)", name)
    axes = zip(starts, _get_offset(scale), scale["chunk_sizes"][0], strict=True)
    return tuple((int(start) - offset) // chunk for start, offset, chunk in axes)


def iter_stored_chunks(directory: StorePath, scale: Json) -> Iterator[Shape]:
    """Yield the grid index of each stored chunk, from the key listing and the shard indexes."""
    scale_directory = get_scale_directory(directory, scale)
    keys = scale_directory.list_keys(follow_symlinks=True)
    if sharding := scale.get("sharding"):
        bits = get_morton_bits(scale)
        for key in filter(SHARD_NAME_PATTERN.fullmatch, keys):
            chunk_ids = _read_chunk_ids(scale_directory, key, sharding)
            indices = np.zeros((3, len(chunk_ids)), np.uint64)
            for code_bit, (axis, bit) in enumerate(bits):
                indices[axis] |= (chunk_ids >> code_bit & 1) << bit
            yield from map(tuple, indices.T.tolist())
        return
    for key in filter(CHUNK_NAME_PATTERN.fullmatch, keys):
        index = parse_chunk_index(scale, key)
        # The files of a second chunk size are in the same directory.
        if key.partition(".")[0] == _get_chunk_name(scale, index):
            yield index


def open_scale(info: Json, scale: Json, kvstore: ts.KvStore, **options: bool) -> Any:
    """Open the scale whose files are at the root of `kvstore`, without reading or writing `info`."""
    names = ("size", "voxel_offset", "resolution", "encoding", "sharding")
    metadata = {name: scale[name] for name in names if name in scale}
    # TensorStore appends the scale's key to the path, and does not resolve ".".
    parent = kvstore.copy()
    parent_path, separator, key = kvstore.path.removesuffix("/").rpartition("/")
    parent.path = parent_path + separator
    metadata |= {"key": key, "chunk_size": scale["chunk_sizes"][0]}
    if scale["encoding"] == "compressed_segmentation":
        metadata["compressed_segmentation_block_size"] = scale["compressed_segmentation_block_size"]
    spec = {
        "driver": "neuroglancer_precomputed",
        "multiscale_metadata": {name: info[name] for name in ("type", "data_type", "num_channels")},
        "scale_metadata": metadata,
        **options,
    }
    array = ts.open(spec, kvstore=parent, open=True, assume_metadata=True).result()
    return array[..., 0].translate_to[0]


class GzipScale:
    """A scale whose chunk names may end in ".gz", as CloudVolume writes them on a file system.

    TensorStore would read those chunks as zeros.
    """

    order = "F"

    def __init__(self, scale_directory: StorePath, info: Json, scale: Json) -> None:
        self._directory = scale_directory
        self._info = info
        self._scale = scale
        self.shape = scale["size"]
        self.chunks = scale["chunk_sizes"][0]
        self.dtype = np.dtype(info["data_type"])

    def __getitem__(self, box: Box) -> Array:
        indices = BlockGrid.from_block_shape(self.chunks, self.shape).iter_overlapping(box)
        keys = [_get_chunk_name(self._scale, index) for index in indices]
        memory = ts.KvStore.open("memory://").result()
        # Remote chunks usually have no suffix, so those names are requested first.
        for suffix in (".gz", "") if self._directory.local else ("", ".gz"):
            contents = dict(zip(keys, self._directory.read_many([key + suffix for key in keys]), strict=True))
            for key, content in contents.items():
                memory[key] = gzip.decompress(content) if content and suffix else content
            keys = [key for key, content in contents.items() if content is None]
        if keys:
            alternatives = self._directory.read_many([keys[0] + suffix for suffix in UNSUPPORTED_SUFFIXES])
            _check_suffixes(self._scale, set(compress(UNSUPPORTED_SUFFIXES, alternatives)))
        request = open_scale(self._info, self._scale, memory)[box].read(order="F")
        return np.asarray(wait_for_request(request, self._directory))


def _get_offset(scale: Json) -> list[int]:
    return list(scale.get("voxel_offset", [0] * 3))


def _get_chunk_name(scale: Json, index: Shape) -> str:
    axes = zip(index, scale["chunk_sizes"][0], scale["size"], _get_offset(scale), strict=True)
    return "_".join(
        f"{offset + i * chunk}-{offset + min((i + 1) * chunk, length)}" for i, chunk, length, offset in axes
    )


def _read_chunk_ids(scale_directory: StorePath, key: str, sharding: Json) -> Array:
    """Return the Morton codes in a shard's minishard indexes, without reading the chunks."""
    kvstore = scale_directory.kvstore
    header_size = 16 << sharding["minishard_bits"]
    chunk_ids = [np.empty(0, np.uint64)]
    with scale_directory.translate_errors(f"read the index of {key} in"):
        header = wait_for_request(kvstore.read(key, byte_range=slice(0, header_size)), scale_directory).value
        requests = [
            kvstore.read(key, byte_range=slice(header_size + start, header_size + stop))
            for start, stop in np.frombuffer(header, "<u8").reshape(-1, 2).tolist()
            if start != stop
        ]
        for request in requests:
            content = wait_for_request(request, scale_directory).value
            if sharding.get("minishard_index_encoding") == "gzip":
                content = gzip.decompress(content)
            chunk_ids.append(np.frombuffer(content, "<u8").reshape(3, -1)[0].cumsum())
    return np.concatenate(chunk_ids)


def _describe_level(directory: StorePath, info: Json, scale: Json) -> StoredLevel:
    """A voxel's corner is at its index times the resolution."""
    resolution = np.array(scale["resolution"], float)
    axes = [Axis(name, "space", "nanometer") for name in "xyz"]
    spatial = SpatialMetadata.from_scale_and_translation(
        axes, resolution, resolution * np.add(_get_offset(scale), 0.5)
    )
    open_reader = partial(_open_reader, directory, info, scale)
    return StoredLevel(scale["key"], tuple(scale["size"]), spatial, open_reader, tuple(_get_offset(scale)))


def _open_reader(directory: StorePath, info: Json, scale: Json) -> Reader:
    _check_encoding(directory, scale)
    scale_directory = get_scale_directory(directory, scale)
    suffixes = list_local_suffixes(scale_directory)
    _check_suffixes(scale, suffixes)
    # A web server cannot be listed, so only a read shows whether its chunks have a suffix.
    if not scale.get("sharding") and (".gz" in suffixes or not scale_directory.local):
        return Reader(GzipScale(scale_directory, info, scale), scale_directory)
    return Reader(open_scale(info, scale, scale_directory.kvstore), scale_directory)


def _check_encoding(directory: StorePath, scale: Json) -> None:
    if scale["encoding"] not in SUPPORTED_ENCODINGS:
        raise UnsupportedFileError(
            f"scale {scale['key']!r} of {directory} has the encoding {scale['encoding']!r}, which matchdown "
            "does not support: convert it to 'raw' or 'compressed_segmentation'",
            path=directory,
        )


def _check_suffixes(scale: Json, suffixes: set[str]) -> None:
    if unsupported := suffixes.intersection(UNSUPPORTED_SUFFIXES):
        raise UnsupportedFileError(
            f"the chunks of {scale['key']} are compressed as {unsupported.pop()}, and only .gz is read"
        )
