"""The arrays of zarr-python 2 and 3."""

from collections.abc import Sequence
from typing import Any, override

from ..._extras import is_instance
from ..._typing import Shape
from .protocol import ArrayBackend


class ZarrBackend(ArrayBackend):
    @override
    def can_handle(self, value: Any) -> bool:
        return is_instance(value, "zarr", "Array")

    @override
    def is_stored(self, array: Any) -> bool:
        return True

    @override
    def get_chunk_shape(self, array: Any) -> Shape | None:
        return _get_regular_shape(array, "chunks")

    @override
    def get_shard_shape(self, array: Any) -> Shape | None:
        return _get_regular_shape(array, "shards")

    @override
    def get_dimension_names(self, array: Any) -> Sequence[Any] | None:
        # Zarr format 2 has no dimension names, so xarray writes them to an attribute.
        names = getattr(getattr(array, "metadata", None), "dimension_names", None)
        return names or self.get_attributes(array).get("_ARRAY_DIMENSIONS")

    @override
    def get_location(self, array: Any) -> str:
        if is_instance(store := array.store, "zarr.storage", "FsspecStore"):
            return f"{store.fs.unstrip_protocol(store.path)}/{array.path}"
        return str(getattr(array, "store_path", ""))


def _get_regular_shape(array: Any, attribute: str) -> Shape | None:
    """Return None for a rectilinear grid, whose chunks have no common shape."""
    try:
        return getattr(array, attribute, None)
    except NotImplementedError:
        return None
