"""Validation of label arrays, and conversion between labels and the unsigned bits that the core reads."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._typing import Array
from ..errors import InvalidLabelsError, LabelTypeError
from .backends import get_backend

UNSIGNED_DTYPES = {itemsize: np.dtype(f"u{itemsize}") for itemsize in (1, 2, 4, 8)}


def as_labels(labels: Any, name: str = "labels") -> Array:
    """Return the argument `name` as a NumPy array of a numeric dtype. A NumPy array is not copied."""
    array: Array = labels if type(labels) is np.ndarray else _convert_to_numpy(labels, name)
    if array.dtype.kind not in "biuf":
        message = f"{name} must hold integers, bools or whole floats, not dtype {array.dtype}"
        raise LabelTypeError(message, option=name)
    if array.ndim == 0:
        message = f"{name} must have at least one axis, but is the single value {array}"
        raise InvalidLabelsError(message, option=name)
    return array


def _convert_to_numpy(labels: Any, name: str) -> Array:
    backend = get_backend(labels)
    if backend.is_lazy(labels):
        raise LabelTypeError(
            f"{name} is a chunked array, which this function would load whole: "
            f"pass np.asarray({name}) if it fits in memory",
            option=name,
        )
    if backend.has_affine(labels):
        raise LabelTypeError(
            f"{name} is a {type(labels).__name__}, whose spacing and position in space would be ignored: "
            "pass only its array",
            option=name,
        )
    return backend.to_numpy(labels, name)


def check_integer_values(labels: Array, name: str) -> None:
    """Raise `InvalidLabelsError` if the argument `name` contains a fraction, an infinity or NaN."""
    if labels.dtype.kind != "f":
        return
    is_integer = np.isfinite(labels) & (labels == np.trunc(labels))
    if not is_integer.all():
        value = labels.flat[is_integer.argmin()]
        message = f"{name} must be whole numbers, but one is {'NaN' if np.isnan(value) else value}"
        raise InvalidLabelsError(message, option=name) from None


def get_core_dtype(labels: Array) -> np.dtype[Any]:
    """Return a native-endian dtype that the core supports and that represents every value of `labels`."""
    dtype = labels.dtype
    if dtype.kind in "iu" and dtype.isnative:
        return dtype
    if dtype.kind == "b":
        return UNSIGNED_DTYPES[1]
    if dtype.kind == "f" and dtype.itemsize == 2:
        return np.dtype(np.float32)
    if dtype.itemsize > 8:
        for narrower_dtype in map(np.dtype, ("f8", "i8", "u8")):
            if can_cast_losslessly(narrower_dtype, labels):
                return narrower_dtype
        raise InvalidLabelsError(f"labels of dtype {dtype} must be whole numbers that fit in 64 bits")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def can_cast_losslessly(dtype: np.dtype[Any], values: Array) -> bool:
    """Return whether a cast to `dtype` preserves every entry of `values`."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        # Rounding can satisfy the first comparison alone, and integer wraparound the second.
        return bool((cast == values).all() and (cast.astype(values.dtype) == values).all())


def find_run_starts(values: Array) -> Array:
    """Return the first index of each run of equal values."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start.nonzero()[0]


def find_unique_values(values: Array) -> Array:
    """Return the sorted unique values. `np.unique` is slower on labels, and imports `numpy.ma`."""
    values = np.sort(values)
    return values[find_run_starts(values)]


def to_bits(label: int, dtype: np.dtype[Any]) -> int | None:
    """Return the bits of `label` in the core dtype `dtype`, or None if `dtype` cannot represent it."""
    if dtype.kind == "f":
        if abs(label) > int(np.finfo(dtype).max) or int(value := dtype.type(label)) != label:
            return None
        return int(value.view(UNSIGNED_DTYPES[dtype.itemsize]))
    modulus = 1 << 8 * dtype.itemsize
    minimum = -modulus // 2 if dtype.kind == "i" else 0
    return label % modulus if minimum <= label < minimum + modulus else None


def from_bits(bits: Iterable[Array], dtype: np.dtype[Any]) -> Array:
    """Concatenate the arrays `bits`, and view the result as labels of the core dtype `dtype`."""
    unsigned_dtype = UNSIGNED_DTYPES[dtype.itemsize]
    return np.concatenate([np.empty(0, unsigned_dtype), *bits], dtype=unsigned_dtype).view(dtype)
