"""Queries on the pixels of one map, which `metrics`, `targets` and `io` share."""

from collections.abc import Sequence

import numpy as np

from .._core import metrics as core_metrics
from .._typing import Array
from ..errors import InvalidLabelsError
from .core_rules import make_default_rules
from .labels import UNSIGNED_DTYPES, from_bits, get_core_dtype, to_bits
from .layout import LabelBatch

# Above this many labels, `np.isin` is faster than one comparison per label.
MAX_COMPARED_LABELS = 16


def get_memory_order(array: Array) -> list[int]:
    """Return the axes from the slowest in memory to the fastest."""
    if array.flags.c_contiguous:
        return list(range(array.ndim))
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def flatten(labels: Array, order: list[int], name: str) -> Array:
    """Return `labels` validated and flattened in the axis `order`, as bools or a core dtype. Avoid a copy."""
    labels = labels.transpose(order)
    dtype = labels.dtype if labels.dtype.kind == "b" else get_core_dtype(labels)
    if labels.dtype != dtype or not (labels.flags.c_contiguous and labels.flags.aligned):
        labels = labels.astype(dtype, order="C")
    if dtype.kind != "f":
        return labels.reshape(-1)
    try:
        return LabelBatch(labels.reshape(-1), None).get_validated_labels()
    except ValueError as error:
        raise InvalidLabelsError(t"{name} is not a label map: {error}", option=name) from None


def as_ids(flat: Array) -> Array:
    """Convert bools to uint8 0 and 1. A view would keep the distinct non-zero bytes of true values."""
    return flat.astype(np.uint8) if flat.dtype.kind == "b" else flat


def view_as_bits(flat: Array) -> Array:
    return flat.view(UNSIGNED_DTYPES[flat.itemsize])


def mask_labels(values: Array, labels: Sequence[int]) -> Array:
    """Return a mask of the `values` that are in `labels`. An out-of-range label matches nothing."""
    representable = [
        label for label in labels if values.dtype == object or to_bits(label, values.dtype) is not None
    ]
    cast_labels = np.array(representable, values.dtype)
    if len(cast_labels) > MAX_COMPARED_LABELS:
        return np.isin(values, cast_labels)
    mask = np.zeros(values.shape, bool)
    for label in cast_labels:
        mask |= values == label
    return mask


def compute_extents(labels: Array, name: str = "labels") -> tuple[Array, Array, Array, Array]:
    """Return the sorted non-zero labels, their centroids, and both corners of their bounding boxes."""
    order = get_memory_order(labels)
    flat = as_ids(flatten(labels, order, name))
    height, width = [1, *[labels.shape[axis] for axis in order]][-2:]
    ids, points = core_metrics.measure_extents(
        view_as_bits(flat), (height, width), make_default_rules(flat.dtype)
    )
    # The core returns 3 points per label, each with 3 coordinates in memory order.
    coordinate_indices = 3 - labels.ndim + np.argsort(order)
    centroids, min_corners, max_corners = points.reshape(-1, 3, 3)[..., coordinate_indices].swapaxes(0, 1)
    return from_bits([ids], flat.dtype), centroids, min_corners.astype(int), max_corners.astype(int)


def find_sole_label(labels: Array, ignored: tuple[int, ...], name: str) -> int | None:
    """Return the only label that is neither 0 nor in `ignored`, 0 if there is none, or None if several."""
    flat = as_ids(flatten(labels, get_memory_order(labels), name))
    if ignored:
        flat = np.where(mask_labels(flat, ignored), 0, flat)
    bits = core_metrics.find_single_label(view_as_bits(flat))
    return None if bits is None else int(from_bits([np.array([bits], np.uint64)], flat.dtype)[0])
