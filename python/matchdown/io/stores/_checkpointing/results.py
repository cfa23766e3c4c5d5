"""The stored result of a task: a checksum, the number of parts, their sizes, and each part compressed.

The checksum is seeded with the run's id. So neither a file that a power loss has truncated nor one that
another run has written counts as a finished task.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from compression import zstd
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ....errors import StorageError
from .._storage.lock import RunLock
from .._storage.store_path import StorePath

type ResultPart = bytes | np.ndarray[Any, Any]

CHECKSUM_BYTES = 4


class TaskResult:
    def __init__(self, payload: memoryview) -> None:
        self._payload = payload

    def get_parts(self, selection: slice = slice(None)) -> list[bytes]:
        (count,) = np.frombuffer(self._payload, "<u8", 1).tolist()
        sizes = np.frombuffer(self._payload, "<u8", count, 8).tolist()
        spans = list(pairwise(accumulate(sizes, initial=8 + 8 * count)))[selection]
        return [zstd.decompress(self._payload[start:end]) if end > start else b"" for start, end in spans]

    def get_part(self, index: int) -> bytes:
        (part,) = self.get_parts(slice(index, index + 1))
        return part


def write_result(lock: RunLock, phase: str, task_index: int, parts: Sequence[ResultPart]) -> None:
    compressed = [zstd.compress(part, level=1) if len(part) else b"" for part in parts]
    payload = b"".join([np.array([len(parts), *map(len, compressed)], "<u8").tobytes(), *compressed])
    content = _compute_checksum(lock, payload) + payload
    # A resumed run recomputes a result that a power loss has corrupted.
    lock.write_files(_get_directory(lock, phase), {str(task_index): content}, durable=False)


def read_results(lock: RunLock, phase: str, task_indices: Sequence[int]) -> Iterator[TaskResult]:
    directory = _get_directory(lock, phase)
    for task_index, content in zip(task_indices, directory.read_many(map(str, task_indices)), strict=True):
        if (payload := _get_payload(lock, content)) is None:
            lock.check_ownership()
            raise StorageError(
                f"{directory / str(task_index)} is missing or corrupt", path=directory / str(task_index)
            )
        yield TaskResult(payload)


def find_finished_tasks(lock: RunLock, phase: str, output_directory: StorePath | None = None) -> set[int]:
    """With `output_directory`, each result lists the keys that its task wrote there, which must exist."""
    directory = _get_directory(lock, phase)
    keys = list(filter(str.isdecimal, directory.list_keys()))
    existing = set(output_directory.list_keys()) if output_directory and keys else set()
    finished = set()
    for key, content in zip(keys, directory.read_many(keys), strict=True):
        if (payload := _get_payload(lock, content)) is not None:
            written = TaskResult(payload).get_part(0).decode().splitlines() if output_directory else []
            if existing.issuperset(written):
                finished.add(int(key))
    return finished


def encode_keys(keys: Iterable[str]) -> list[ResultPart]:
    """Return the result of a task that wrote these keys."""
    return ["\n".join(keys).encode()]


def _get_directory(lock: RunLock, phase: str) -> StorePath:
    """On storage that cannot reject another run's late deletion, each run has its own subdirectory."""
    directory = lock.work_directory / phase
    return directory if directory.has_unique_generations else directory / lock.run_id


def _compute_checksum(lock: RunLock, payload: bytes | memoryview) -> bytes:
    return zlib.crc32(payload, zlib.crc32(lock.run_id.encode())).to_bytes(CHECKSUM_BYTES)


def _get_payload(lock: RunLock, content: bytes | None) -> memoryview | None:
    view = memoryview(content or b"")
    payload = view[CHECKSUM_BYTES:]
    return payload if view[:CHECKSUM_BYTES] == _compute_checksum(lock, payload) else None
