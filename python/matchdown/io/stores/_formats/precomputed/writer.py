"""Writing Neuroglancer's precomputed volumes."""

import gzip
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, override

import numpy as np
import tensorstore as ts

from ....._chunked.blocks import Box
from ....._chunked.reader import Reader
from ....._chunked.shifted_grid import align_to_origin
from ....._spatial.grid import Grid
from ....._spatial.units import MILLIMETERS_PER_UNIT
from ....._typing import Array
from .....errors import InvalidLabelsError, StorageError, UnsupportedFileError
from ..._image import MultiscaleImage
from ..._storage.lock import RunLock
from ..._storage.store_path import Json, StorePath
from .. import FORMATS
from ..ome_zarr.consolidated import ConsolidatedGroup
from ..output import OutputArray, choose_output_chunks, get_storage_dtype
from ..protocol import FileCopier
from .scales import (
    CHUNK_NAME_PATTERN,
    SHARD_NAME_PATTERN,
    GzipScale,
    get_morton_bits,
    get_scale_directory,
    is_segmentation,
    list_local_suffixes,
    open_scale,
    parse_chunk_index,
)

# The key of `info` that records the settings of the run.
SETTINGS_KEY = "matchdown"
# The keys that a new scale inherits. Others, such as "hidden" and "locked", apply to the source's scale only.
INHERITED_SCALE_KEYS = (
    "size",
    "resolution",
    "voxel_offset",
    "encoding",
    "compressed_segmentation_block_size",
)
# The keys of `info` that refer to data outside the scales.
REFERENCE_KEYS = ("mesh", "skeletons", "segment_properties", "annotations", "data_dir", "redirect")
# One task encodes a whole shard in memory, so its decoded size and its chunk count are bounded.
MAX_SHARD_BYTES = 1 << 27
MAX_SHARD_CHUNKS = 1 << 12
# A minishard index lists up to 2**PRESHIFT_BITS adjacent chunks.
PRESHIFT_BITS = 9
GZIP_LEVEL = 6

_logger = logging.getLogger("matchdown")


@dataclass(frozen=True, kw_only=True)
class GzipOutputArray(OutputArray):
    """A local scale with ".gz" chunks. Its source is precomputed, so its axes are x, y and z."""

    info: Json
    scale: Json

    @override
    def open_reader(self) -> Reader:
        return Reader(GzipScale(self.directory, self.info, self.scale))

    @override
    def encode_files(self, box: Box, labels: Array) -> dict[str, bytes]:
        files = super().encode_files(box, labels)
        return {f"{key}.gz": gzip.compress(content, GZIP_LEVEL, mtime=0) for key, content in files.items()}


@dataclass(frozen=True, kw_only=True)
class ShardedOutputArray(OutputArray):
    """A sharded scale. Its source is precomputed, so its axes are x, y and z.

    With the identity hash, TensorStore omits empty chunks despite `store_data_equal_to_fill_value`, and
    CloudVolume then raises an error. So the chunks are encoded first, and then packed into shards.
    """

    info: Json
    scale: Json

    @override
    def encode_files(self, box: Box, labels: Array) -> dict[str, bytes]:
        unsharded_scale = {key: value for key, value in self.scale.items() if key != "sharding"}
        open_array = partial(_open_with_source_axes, self.info, unsharded_scale, range(3), 3)
        chunks = OutputArray(self.directory, open_array).encode_files(box, labels)
        spec = {
            "driver": "neuroglancer_uint64_sharded",
            "base": "memory://",
            "metadata": self.scale["sharding"],
        }
        shards = ts.KvStore.open(spec).result()
        bits = get_morton_bits(self.scale)
        with ts.Transaction() as transaction:
            while chunks:
                name, content = chunks.popitem()
                index = parse_chunk_index(self.scale, name)
                code = sum((index[axis] >> bit & 1) << code_bit for code_bit, (axis, bit) in enumerate(bits))
                shards.with_transaction(transaction)[code.to_bytes(8, "big")] = content
        memory = shards.base
        assert memory is not None
        return {key.decode(): memory[key] for key in memory.list().result()}


class PrecomputedWriter:
    def __init__(self, source: MultiscaleImage, reader: Reader, directory: StorePath, in_place: bool) -> None:
        self.source = source
        self.directory = directory
        self.parent = None
        self._in_place = in_place
        space = source.space
        if any(length > 1 for axis, length in enumerate(space.shape) if axis not in space.axes):
            raise InvalidLabelsError(
                f"a precomputed volume stores one map, but the labels have the axes {source.names}",
                path=directory,
            )
        if in_place and not source.is_label_image:
            raise UnsupportedFileError(
                f"{directory} is an intensity image, not a segmentation, so its scales are not replaced",
                path=directory,
            )
        names = [source.names[axis].lower() for axis in space.axes]
        names = names if set(names) <= set("xyz") else list("zyx"[-len(names) :])
        # For x, y and z, the axis of the source, if it has one.
        self._axes = [space.axes[names.index(name)] if name in names else None for name in "xyz"]
        self.chunks = choose_output_chunks(source, reader)
        self._is_gzipped = False
        if source.format != FORMATS["precomputed"] or source.directory is None:
            self._info, self._first_scale = self._create_metadata(reader)
            return
        self._first_scale = source.metadata["scales"][0]
        if self._first_scale["encoding"] == "jpeg":
            raise UnsupportedFileError(
                f"{source.directory} is encoded as JPEG, which does not preserve ids", path=source.directory
            )
        # Remote readers request names without a suffix, and TensorStore cannot set Content-Encoding.
        if directory.local and not self._first_scale.get("sharding"):
            scale_directory = get_scale_directory(source.directory, self._first_scale)
            self._is_gzipped = ".gz" in list_local_suffixes(scale_directory)
        info = source.metadata if in_place else _drop_references(source.metadata, source.directory)
        self._info = info | {"type": "segmentation"}

    def read_level_paths(self) -> list[str] | None:
        info = self.directory.read_json("info") or {}
        return [scale["key"] for scale in info["scales"]] if is_segmentation(info) else None

    def read_settings(self) -> Json | None:
        return (self.directory.read_json("info") or {}).get(SETTINGS_KEY)

    def check_replaceable(self) -> None:
        self._check_unlocked(self.directory.read_json("info") or {})

    def is_level_file(self, key: str) -> bool:
        return bool(CHUNK_NAME_PATTERN.fullmatch(key) or SHARD_NAME_PATTERN.fullmatch(key))

    def align_grid(self, grid: Grid) -> Grid:
        """`voxel_offset` is in whole cells, so cells start at multiples of the factor, as in TensorStore."""
        offsets = dict(zip(self._axes, self._first_scale.get("voxel_offset", [0] * 3), strict=True))
        return align_to_origin(grid, tuple(offsets[axis] for axis in self.source.space.axes))

    def get_level_paths(self, grids: Sequence[Grid]) -> list[str]:
        """CloudVolume names a scale after its resolution."""
        resolutions = [self._describe_scale("", grid)["resolution"] for grid in (None, *grids)]
        keys = ["_".join(f"{length:.10g}" for length in resolution) for resolution in resolutions]
        return [self._first_scale["key"], *keys[1:]] if self._in_place else keys

    def describe_level(self, path: str, grid: Grid | None) -> OutputArray:
        info = {key: self._info[key] for key in ("type", "data_type", "num_channels")}
        scale = self._describe_scale(path, grid)
        open_array = partial(_open_with_source_axes, info, scale, self._axes, len(self.source.names))
        if "sharding" in scale:
            return ShardedOutputArray(self.directory / path, open_array, info=info, scale=scale)
        if self._is_gzipped:
            return GzipOutputArray(self.directory / path, open_array, info=info, scale=scale)
        return OutputArray(self.directory / path, open_array)

    def get_file_copier(self) -> FileCopier | None:
        return None

    def publish(self, lock: RunLock, paths: Sequence[str], grids: Sequence[Grid], settings: Json) -> None:
        scales = [self._describe_scale(path, grid) for path, grid in zip(paths, (None, *grids), strict=True)]

        def update_info(current: Json | None) -> Json:
            current = current or {}
            # A mip may have been locked since the run started.
            self._check_unlocked(current)
            if not self._in_place:
                return self._info | {"scales": scales, SETTINGS_KEY: settings}
            key = self._first_scale["key"]
            keys = [scale["key"] for scale in current.get("scales", ())]
            if key not in keys:
                raise StorageError(
                    f"{self.directory / 'info'} no longer lists the source scale {key!r}",
                    path=self.directory / "info",
                )
            if mip := keys.index(key):
                _logger.warning(
                    "The finest scale of %s, %r, changes from mip %d to mip 0.", self.directory, key, mip
                )
            return current | {"scales": [current["scales"][mip], *scales[1:]], SETTINGS_KEY: settings}

        lock.update_json(self.directory, "info", update_info)

    def find_consolidated_groups(self) -> list[ConsolidatedGroup]:
        return []

    def _check_unlocked(self, info: Json) -> None:
        """A mip is an index into the scales in the order of `info`, which need not be sorted."""
        kept_key = self._first_scale["key"] if self._in_place else None
        scales = enumerate(info.get("scales", ()))
        if mips := [mip for mip, scale in scales if scale.get("locked") and scale["key"] != kept_key]:
            raise UnsupportedFileError(
                f"{self.directory} has locked mips that this run would replace, {mips}: unlock them with "
                f'CloudVolume\'s volume.meta.unlock_mips({mips}), or remove "locked" from them in info',
                path=self.directory,
            )

    def _create_metadata(self, reader: Reader) -> tuple[Json, Json]:
        """Return the `info` and the first scale for a source of another format."""
        source = self.source
        spatial = source.world_spatial
        dtype = np.dtype(f"u{get_storage_dtype(reader.dtype).itemsize}")
        info: Json = {"@type": "neuroglancer_multiscale_volume", "type": "segmentation"}
        info |= {"data_type": dtype.name, "num_channels": 1}
        nanometers_per_unit = [
            round(1e6 * MILLIMETERS_PER_UNIT.get(axis.unit or "", 1e-6), 3) for axis in spatial.axes
        ]
        offset = np.floor(spatial.translation / spatial.scale + 1e-6).astype(int)
        scale: Json = {
            "size": self._select_xyz(source.space.shape, 1),
            "resolution": self._select_xyz(
                (np.abs(spatial.scale) * nanometers_per_unit).round(9).tolist(), 1
            ),
            "voxel_offset": self._select_xyz(offset.tolist(), 0),
            "chunk_sizes": [self._select_xyz(self.chunks, 1)],
            "encoding": "raw",
        }
        if dtype.itemsize >= 4:
            scale |= {"encoding": "compressed_segmentation", "compressed_segmentation_block_size": [8] * 3}
        return info, scale

    def _select_xyz(self, entries: Sequence[Any] | dict[int, Any], default: Any) -> list[Any]:
        return [default if axis is None else entries[axis] for axis in self._axes]

    def _describe_scale(self, key: str, grid: Grid | None) -> Json:
        first = self._first_scale
        space = self.source.space
        scale: Json = {"key": key, "voxel_offset": [0] * 3, "chunk_sizes": first["chunk_sizes"][:1]}
        scale |= {name: first[name] for name in INHERITED_SCALE_KEYS if name in first}
        if grid is not None:
            factors = self._select_xyz(dict(zip(space.axes, grid.scale, strict=True)), 1)
            resolution = np.multiply(scale["resolution"], factors).tolist()
            scale["resolution"] = [int(length) if length.is_integer() else length for length in resolution]
            scale["voxel_offset"] = np.floor_divide(scale["voxel_offset"], factors).astype(int).tolist()
            scale["size"] = self._select_xyz(space.with_map_shape(grid.shape), 1)
        if sharding := first.get("sharding"):
            scale["sharding"] = _choose_sharding(scale, np.dtype(self._info["data_type"]).itemsize, sharding)
        return scale


def _choose_sharding(scale: Json, itemsize: int, source_sharding: Json) -> Json:
    """With the identity hash, the high bits of the Morton code select the shard, so each shard is a box."""
    chunk_bytes = math.prod(scale["chunk_sizes"][0]) * itemsize
    max_chunk_count = min(max(MAX_SHARD_BYTES // chunk_bytes, 1), MAX_SHARD_CHUNKS)
    total_bits = len(get_morton_bits(scale))
    inner_bits = min(total_bits, max_chunk_count.bit_length() - 1)
    preshift_bits = min(inner_bits, PRESHIFT_BITS)
    return {
        "@type": "neuroglancer_uint64_sharded_v1",
        "hash": "identity",
        "preshift_bits": preshift_bits,
        "minishard_bits": inner_bits - preshift_bits,
        "shard_bits": total_bits - inner_bits,
        "minishard_index_encoding": source_sharding.get("minishard_index_encoding", "raw"),
        "data_encoding": source_sharding.get("data_encoding", "raw"),
    }


def _drop_references(info: Json, source_directory: StorePath) -> Json:
    """Return `info` without the keys that refer to data which a copy of the scales does not include."""

    def is_reference(key: str, value: Any) -> bool:
        if key in ("@type", "type", "data_type") or not (value and isinstance(value, str)):
            return False
        local = source_directory.local
        return key in REFERENCE_KEYS or bool(local and not value.startswith("/") and (local / value).exists())

    references = {key: value for key, value in info.items() if is_reference(key, value)}
    if references:
        _logger.warning(
            "Only the scales of %s are copied. Its info keys that refer to other data are dropped: %s.",
            source_directory,
            ", ".join(f"{key}={value!r}" for key, value in references.items()),
        )
    return {key: value for key, value in info.items() if key not in references}


def _open_with_source_axes(
    info: Json, scale: Json, xyz_axes: Sequence[int | None], ndim: int, kvstore: ts.KvStore
) -> Any:
    # CloudVolume raises an error for a missing chunk, so empty chunks are stored too.
    array = open_scale(info, scale, kvstore, store_data_equal_to_fill_value=True)
    spatial_axes = [axis for axis in xyz_axes if axis is not None]
    array = array[tuple(0 if axis is None else slice(None) for axis in xyz_axes)]
    array = array.transpose(np.argsort(spatial_axes).tolist())
    array = array[tuple(slice(None) if axis in spatial_axes else None for axis in range(ndim))]
    return array[tuple(slice(None) if axis in spatial_axes else slice(1) for axis in range(ndim))]
