"""Arrays whose pixels are read on demand, and may not fit in memory."""

from typing import Any

from .backends import get_backend


def is_stored(array: Any) -> bool:
    """Return whether `array` is a set of chunks in storage, such as a Zarr array."""
    return get_backend(array).is_stored(array)


def is_lazy(array: Any) -> bool:
    """Return whether `array` is stored, or is computed by a task graph."""
    return get_backend(array).is_lazy(array)
