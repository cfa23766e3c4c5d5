"""Validation of the arguments that both heads share: target maps, `background` and predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.array_types import convert_tensor_to_numpy, is_tensor
from .._arrays.labels import as_labels, get_core_dtype
from .._arrays.layout import LabelBatch
from .._arrays.pixels import mask_labels
from .._options.schema import Background
from .._options.validation import parse_int_tuple
from .._typing import Array
from ..errors import InvalidLabelsError, LabelTypeError


def parse_target(target: Any) -> Array:
    cells = as_labels(target, "target")
    return cells if cells.dtype.kind in "iu" else LabelBatch(cells, -1, name="target").get_validated_labels()


def compute_foreground_mask(cells: Array, background: Background) -> NDArray[np.bool_]:
    """Return the mask of the `cells` whose label is not in `background`."""
    background_labels = () if background is None else parse_int_tuple(background, "background")
    return ~mask_labels(cells.astype(get_core_dtype(cells), copy=False), background_labels)


def parse_prediction(values: Any, name: str) -> Array:
    """Convert the network output `values` to a NumPy array of real numbers."""
    if isinstance(values, np.ma.MaskedArray):
        raise LabelTypeError(f"{name} is a masked array: pass {name}.filled(0) instead", option=name)
    array = convert_tensor_to_numpy(values) if is_tensor(values) else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise LabelTypeError(f"{name} must contain real numbers, got dtype {array.dtype}", option=name)
    return array


def parse_probabilities(values: Any, name: str) -> Array:
    array = parse_prediction(values, name)
    if array.size and not 0 <= array.min() <= array.max() <= 1:
        raise InvalidLabelsError(
            f"{name} must be between 0 and 1, got values from {array.min():g} to {array.max():g}: "
            "apply a sigmoid to logits",
            option=name,
        )
    return array
