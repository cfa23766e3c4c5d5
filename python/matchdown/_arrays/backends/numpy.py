"""NumPy arrays and their subclasses."""

from typing import Any, override

import numpy as np

from ..._extras import is_instance
from ..._typing import Array
from ...errors import LabelTypeError
from .protocol import ArrayBackend


class NumpyBackend(ArrayBackend):
    @override
    def can_handle(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    @override
    def to_numpy(self, array: Any, name: str) -> Array:
        if is_instance(array, "numpy.ma", "MaskedArray"):
            message = f"{name} is a masked array: pass {name}.filled(background) instead"
            raise LabelTypeError(message, option=name)
        return np.asarray(array)

    @override
    def needs_conversion(self, array: Any) -> bool:
        return True

    @override
    def is_fortran_order(self, array: Any) -> bool:
        return bool(array.flags.fnc)
