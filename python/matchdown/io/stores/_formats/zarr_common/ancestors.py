"""The Zarr groups above a store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from ..._storage.store_path import Json, StorePath
from .nodes import read_zarr_node

_cache: ContextVar[dict[Any, Any] | None] = ContextVar("ancestor_cache", default=None)


@contextmanager
def use_ancestor_cache(cache: dict[Any, Any]) -> Iterator[None]:
    """Read each ancestor once: its consolidated metadata grows with the number of label images below it."""
    previous = _cache.set(cache)
    try:
        yield
    finally:
        _cache.reset(previous)


def cache_by_ancestor[T](read: Callable[[StorePath], T]) -> Callable[[StorePath], T]:
    """Cache the results of `read` within `use_ancestor_cache`."""

    @wraps(read)
    def read_cached(directory: StorePath) -> T:
        cache: dict[Any, T] | None = _cache.get()
        if cache is None:
            return read(directory)
        if (read, directory) not in cache:
            cache[read, directory] = read(directory)
        return cache[read, directory]

    return read_cached


@cache_by_ancestor
def read_ancestor(directory: StorePath) -> Json | None:
    """Return the Zarr metadata of a directory above a store, or None if it has none.

    Access to a bucket is often limited to a prefix. A directory outside any `*.zarr` that denies access twice
    is outside that prefix, and so not part of the store. Any other failure is an error.
    """
    denial_type = PermissionError if directory.is_writable else OSError
    try:
        return read_zarr_node(directory)
    except denial_type:
        if any(part.lower().endswith(".zarr") for part in directory.path.parts):
            raise
    try:
        return read_zarr_node(directory)
    except denial_type:
        return None


def is_group(directory: StorePath, zarr_format: int) -> bool:
    node = read_ancestor(directory) or {}
    return (node.get("node_type"), node.get("zarr_format")) == ("group", zarr_format)


def find_enclosing_directories(directory: StorePath, zarr_format: int) -> list[StorePath]:
    """Return the parents of `directory` up to the root of their Zarr hierarchy, if they are in one."""
    are_groups = [is_group(parent, zarr_format) for parent in directory.parents]
    if True not in are_groups:
        return []
    return directory.parents[: [*are_groups, False].index(False, are_groups.index(True))]
