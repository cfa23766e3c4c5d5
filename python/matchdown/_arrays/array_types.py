"""Operations on an array of any library, which dispatch to its entry in `backends`."""

from collections.abc import Mapping
from typing import Any, Protocol, cast

import numpy as np

from .._options.schema import Options
from .._typing import Array
from ..errors import LabelTypeError
from .backends import get_backend
from .backends.protocol import AxisMetadata
from .backends.torch import TorchBackend
from .nodata import add_nodata_options


class _Tensor(Protocol):
    def requires_grad_(self) -> Any: ...


class _DaskCollection(Protocol):
    def __dask_graph__(self) -> Any: ...


# For type checkers: the arrays for which a result has the type of the input.
type WrappedArray = _Tensor | _DaskCollection


def is_tensor(value: Any) -> bool:
    return isinstance(get_backend(value), TorchBackend)


def is_xarray(value: Any) -> bool:
    return get_backend(value).has_coordinates


def convert_tensor_to_numpy(tensor: Any) -> Array:
    """Return the values of `tensor`, without a copy if it is on the CPU and NumPy has its dtype."""
    return TorchBackend().to_numpy(tensor, "tensor")


def transpose_like(first: Any, second: Any) -> Any:
    """Return `second` in the axis order of `first`, if both have the same dimension names."""
    return get_backend(first).transpose_like(first, second)


def get_axis_metadata(labels: Any) -> AxisMetadata:
    """Return the input of axis inference for `labels`. Reject an image with an affine."""
    backend = get_backend(labels)
    if backend.has_affine(labels):
        raise LabelTypeError(
            f"a {type(labels).__name__} has a position in space, which a plain array would lose: "
            "call matchdown.resample(image, spacing=...), or pass only its array"
        )
    return backend.get_axis_metadata(labels)


def apply_array_defaults[Keywords: Mapping[str, Any]](labels: Any, options: Keywords) -> Keywords:
    """Return `options` with the nodata value that `labels` declares, as a rioxarray raster does."""
    nodata = () if type(labels) is np.ndarray else get_backend(labels).get_nodata_labels(labels)
    return cast("Keywords", add_nodata_options(options, nodata, labels.shape)) if nodata else options


def parse_array_options(labels: Any, options: Mapping[str, Any]) -> Options:
    """Return the validated `options` of a call on `labels`, with the defaults that `labels` declares."""
    return Options(**apply_array_defaults(labels, options))


def wrap_like(original: Any, array: Any, positions: Mapping[int, Array], dtype: str | None = None) -> Any:
    """Return `array` as the array type of `original`.

    `positions` has, for each resampled axis, the fractional indices of the new samples in `original`.
    A tensor gets the dtype of `original`, unless `dtype` is given.
    """
    return get_backend(original).wrap(original, array, positions, dtype)
