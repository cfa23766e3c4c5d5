"""Conversion between a raster's missing pixels and its nodata label."""

import math

import numpy as np

from .._arrays.labels import can_cast_losslessly
from .._arrays.nodata import MAX_FLOAT_ID, find_missing_floats, is_float_id
from .._typing import Array
from ._pixels.pixel_format import PixelFormat


def infer_nodata(pixels: Array, declared_nodata: float | None) -> float | None:
    """Return `declared_nodata`, or else NaN if `pixels` has any."""
    has_nan = declared_nodata is None and pixels.dtype.kind == "f" and np.isnan(pixels.min(initial=0))
    return math.nan if has_nan else declared_nodata


def decode_nodata(
    labels: Array,
    names: str,
    declared_nodata: float | None,
    valid_mask: Array | None,
    pixel_format: PixelFormat | None,
) -> tuple[Array, tuple[int, ...]]:
    """Return the labels, and the nodata label if there is one.

    NaN, a float too large for an id, and the pixels outside `valid_mask` get the declared nodata value if
    that is an id, and else an unused label.
    """
    missing = None
    nodata = None
    if declared_nodata is not None and labels.dtype.kind == "f":
        missing = find_missing_floats(labels, declared_nodata)
        nodata = int(declared_nodata) if is_float_id(declared_nodata) else None
    elif declared_nodata is not None and float(declared_nodata).is_integer():
        nodata = int(declared_nodata) * (0x010101 if pixel_format and not pixel_format.is_gray else 1)
        lowest, highest = _get_integer_range(labels)
        nodata = nodata if lowest <= nodata <= highest else None
    if valid_mask is not None and not valid_mask.all():
        outside = np.expand_dims(
            valid_mask == 0, [axis for axis, name in enumerate(names) if name not in "YX"]
        )
        missing = np.broadcast_to(outside, labels.shape) | (False if missing is None else missing)
    if missing is not None:
        labels = labels.view(np.uint8) if labels.dtype.kind == "b" else labels
        labels[missing] = 0
        nodata = _find_unused_label(labels) if nodata is None else nodata
        if not can_cast_losslessly(labels.dtype, np.array([nodata])):
            labels = labels.astype(np.promote_types(labels.dtype, np.min_scalar_type(nodata)))
        labels[missing] = nodata
    return labels, () if nodata is None else (nodata,)


def _get_integer_range(labels: Array) -> tuple[int, int]:
    return (0, 1) if labels.dtype.kind == "b" else (np.iinfo(labels.dtype).min, np.iinfo(labels.dtype).max)


def _find_unused_label(labels: Array) -> int:
    if labels.dtype.kind != "u":
        return int(np.fmin.reduce(labels, axis=None, initial=0)) - 1
    return max(min(_get_integer_range(labels)[1], MAX_FLOAT_ID - 1), int(labels.max()) + 1)
