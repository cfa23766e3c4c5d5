"""A read-only zarr-python store over a `StorePath`, for remote arrays whose codecs TensorStore lacks."""

import asyncio
from collections.abc import Iterable
from typing import Any, Never, override

import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from ...._chunked.cancellation import wait_for_request
from .store_path import Json, StorePath


class ReadOnlyStore(Store):
    """Reads through TensorStore, with the same credentials, retries and errors as `StorePath`."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, directory: StorePath) -> None:
        super().__init__(read_only=True)
        self._directory = directory

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReadOnlyStore) and other._directory == self._directory

    def __str__(self) -> str:
        return str(self._directory)

    @override
    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await asyncio.to_thread(self._read_range, key, byte_range)
        return None if content is None else prototype.buffer.from_bytes(content)

    @override
    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    @override
    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._read_range, key, None) is not None

    def _reject_operation(self, *_: Any, **__: Any) -> Never:
        raise NotImplementedError(f"{self} is open for reading keys only")

    set = delete = list = list_prefix = list_dir = _reject_operation

    def _read_range(self, key: str, byte_range: ByteRequest | None) -> bytes | None:
        span: slice | None
        match byte_range:
            case RangeByteRequest(start, end):
                span = slice(start, end)
            case OffsetByteRequest(offset):
                span = slice(offset, None)
            case SuffixByteRequest(suffix):
                span = slice(-suffix, None)
            case None:
                span = None
        try:
            with self._directory.translate_errors("read"):
                result = wait_for_request(self._directory.kvstore.read(key, byte_range=span), self)
        except KeyboardInterrupt as error:
            # That exception would stop zarr-python's event loop for the whole process.
            raise InterruptedError(f"the request for {self._directory / key} was cancelled") from error
        return result.value if result.state == "value" else None


def open_remote_array(directory: StorePath, metadata: Json) -> Any:
    """Open an array without a request: a server may deny requests for the optional files."""
    return zarr.Array.from_dict(zarr.storage.StorePath(ReadOnlyStore(directory)), metadata)
