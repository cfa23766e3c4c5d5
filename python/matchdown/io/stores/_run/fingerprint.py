"""Checksums that verify that a resumed run has the same source as the run that it continues.

A store that can be listed is identified by the size and modification time, or the ETag, of each file.
Any other source is identified by its pixels. Its checksums are computed as blocks are read, so only a resumed
run reads the source a second time.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...._chunked.blocks import BlockGrid, Box, choose_block_shape
from ...._chunked.reader import Reader
from .._formats import find_single_file_format
from .._image import MultiscaleImage
from .._storage.lock import RunLock
from .._storage.store_path import Json, StorePath, is_system_file


def is_listable(source: MultiscaleImage) -> bool:
    directory = source.directory
    if directory is None or not directory.is_writable:
        return False
    return not (directory.local and find_single_file_format(directory.local))


def compute_source_checksum(source: MultiscaleImage, description: Json) -> int:
    """Return a checksum of `description` and, if the source can be listed, of its first level's files."""
    digest = hashlib.blake2b(json.dumps(description).encode(), digest_size=6)
    if source.directory and is_listable(source):
        for entry in _iter_file_versions(source.directory / source.levels[0].path):
            digest.update(ascii(entry).encode())
    return int.from_bytes(digest.digest())


def _iter_file_versions(directory: StorePath) -> Iterator[tuple[object, ...]]:
    keys = [key for key in directory.list_keys(follow_symlinks=True) if not is_system_file(key)]
    if not (root := directory.local):
        yield from zip(keys, directory.read_generations(keys), strict=True)
        return
    for key in keys:
        status = (root / key).stat()
        yield key, status.st_size, status.st_mtime_ns


class ChecksumReader(Reader):
    """Records the checksum of each box that it reads, before any result can depend on those pixels."""

    def __init__(self, reader: Reader, lock: RunLock) -> None:
        super().__init__(reader.array)
        self._reader = reader
        self._lock = lock
        self._directory = lock.work_directory / f"checksums-{lock.run_id}"

    def __getitem__(self, box: Box) -> Any:
        pixels = self._reader[box]
        self._lock.write_files(self._directory, {self._make_key(box, pixels): b""})
        return pixels

    def has_recorded_pixels(self) -> bool:
        """Return whether every box that the run has read still has the same checksum."""
        for key in self._directory.list_keys():
            if not is_system_file(key):
                spans = key.partition(".")[0].split("_")
                box = tuple(slice(*map(int, span.split("-"))) for span in spans)
                if key != self._make_key(box, self._reader[box]):
                    return False
        return True

    def _make_key(self, box: Box, pixels: Any) -> str:
        checksum = zlib.crc32(np.ravel(pixels, "F" if self.is_fortran else "C").view(np.uint8))
        return "_".join(f"{span.start}-{span.stop}" for span in box) + f".{checksum:08x}"


def has_equal_pixels(source: MultiscaleImage, reader: Reader, copy: Reader) -> bool:
    """Return whether the first level of a finished pyramid is a copy of the source."""
    shape = choose_block_shape(source.space, reader.dtype.itemsize, reader.chunks, (1,) * reader.ndim)
    blocks = BlockGrid.from_block_shape(shape, reader.shape)
    return all(np.array_equal(reader[box], copy[box]) for box in map(blocks.get_box, blocks.iter_indices()))
