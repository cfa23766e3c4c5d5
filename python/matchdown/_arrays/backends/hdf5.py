"""h5py datasets."""

from collections.abc import Sequence
from typing import Any, override

from ..._extras import is_instance
from .protocol import ArrayBackend


class Hdf5Backend(ArrayBackend):
    @override
    def can_handle(self, value: Any) -> bool:
        return is_instance(value, "h5py", "Dataset")

    @override
    def is_stored(self, array: Any) -> bool:
        return array.chunks is not None

    @override
    def get_dimension_names(self, array: Any) -> Sequence[str]:
        return [dimension.label for dimension in array.dims]

    @override
    def get_location(self, array: Any) -> str:
        return f"{array.file.filename}{array.name or ''}"
