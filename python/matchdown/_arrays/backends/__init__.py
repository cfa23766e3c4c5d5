"""The table of supported array libraries. No module of this package imports its library.

To add one, subclass `ArrayBackend` in a module of this package, and add a row to `BACKENDS`.
"""

from typing import Any

from .dask import DaskBackend
from .hdf5 import Hdf5Backend
from .numpy import NumpyBackend
from .protocol import ArrayBackend
from .tensorstore import TensorStoreBackend
from .torch import TorchBackend
from .xarray import XarrayBackend
from .zarr import ZarrBackend

__all__ = ["BACKENDS", "ArrayBackend", "get_backend"]

# The first match applies. xarray precedes Dask, because a DataArray is a Dask collection too.
BACKENDS: tuple[ArrayBackend, ...] = (
    NumpyBackend(),
    TorchBackend(),
    XarrayBackend(),
    DaskBackend(),
    ZarrBackend(),
    TensorStoreBackend(),
    Hdf5Backend(),
)
_DEFAULT_BACKEND = ArrayBackend()


def get_backend(array: Any) -> ArrayBackend:
    """Return the backend of `array`, or the default one for lists and other array-likes."""
    for backend in BACKENDS:
        if backend.can_handle(array):
            return backend
    return _DEFAULT_BACKEND
