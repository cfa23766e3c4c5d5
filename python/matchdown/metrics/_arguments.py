"""Validation of the input pair and of the options that the metrics share."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, SupportsIndex

import numpy as np

from .._arrays.array_types import transpose_like
from .._arrays.backends import get_backend
from .._arrays.labels import as_labels, can_cast_losslessly
from .._arrays.pixels import flatten, get_memory_order
from .._options.validation import is_sequence, parse_int_tuple
from .._typing import Array
from ..errors import InvalidLabelsError, InvalidOptionError, OptionTypeError

type Labels = SupportsIndex | Iterable[SupportsIndex] | None
type Groups = Mapping[str, Iterable[SupportsIndex]] | None
type Spacing = float | Sequence[float] | Array


def parse_pair(truth: Any, pred: Any) -> tuple[Array, Array]:
    """Convert `truth` and `pred` to NumPy arrays, and check that their shapes are equal."""
    _reject_batch_tensor(truth, "truth")
    _reject_batch_tensor(pred, "pred")
    true_array = as_labels(truth, "truth")
    pred_array = as_labels(transpose_like(truth, pred), "pred")
    if true_array.shape != pred_array.shape:
        raise InvalidLabelsError(
            f"truth and pred must have the same shape, not {true_array.shape} and {pred_array.shape}",
            option="pred",
        )
    return true_array, pred_array


def _reject_batch_tensor(labels: Any, name: str) -> None:
    """Reject a tensor with three or more axes longer than 1, whose first axis may index a batch."""
    if type(labels) is np.ndarray or get_backend(labels).get_axis_metadata(labels) != "tensor":
        return
    if sum([length > 1 for length in labels.shape]) > 2:
        raise InvalidLabelsError(
            f"{name} is a tensor of shape {tuple(labels.shape)}, which may be a batch or one volume: "
            "for a batch, score each pair of zip(truth, pred) and pool the results; "
            f"for a volume, pass {name}.numpy(force=True)",
            option=name,
        )


def choose_axis_order(truth: Array, pred: Array) -> list[int]:
    """Return the memory order of the array with the larger itemsize, so that only the smaller is copied."""
    return get_memory_order(truth if truth.itemsize >= pred.itemsize else pred)


def flatten_pair(truth: Any, pred: Any) -> tuple[Array, Array]:
    """Return `truth` and `pred` as 1D arrays in the same pixel order."""
    truth, pred = parse_pair(truth, pred)
    axis_order = choose_axis_order(truth, pred)
    return flatten(truth, axis_order, "truth"), flatten(pred, axis_order, "pred")


def concatenate_ids(id_arrays: list[Array]) -> Array:
    """Concatenate `id_arrays`. The dtype is `object` if their common dtype would round an id."""
    dtype = np.result_type(*{ids.dtype for ids in id_arrays})
    if all(ids.dtype == dtype or can_cast_losslessly(dtype, ids) for ids in id_arrays):
        return np.concatenate(id_arrays)
    return np.array([int(label) for ids in id_arrays for label in ids.tolist()], object)


def parse_ignored_labels(ignore: Labels) -> tuple[int, ...]:
    return () if ignore is None else tuple(sorted(set(parse_int_tuple(ignore, "ignore"))))


def parse_groups(groups: Groups) -> dict[str, tuple[int, ...]]:
    if groups is None:
        return {}
    if not isinstance(groups, Mapping) or not all(isinstance(name, str) for name in groups):
        raise OptionTypeError(
            f"groups must map names to labels, such as {{'TC': [1, 4]}}, not {groups!r}", option="groups"
        )
    return {
        name: tuple(sorted(set(parse_int_tuple(labels, "groups", subject=f"group {name!r}"))))
        for name, labels in groups.items()
    }


def parse_spacing(spacing: Any, ndim: int) -> list[float]:
    """Return the pixel size along each of `ndim` axes."""
    values = spacing if is_sequence(spacing) else [spacing] * ndim
    pixel_sizes = [parse_positive_float(value, "spacing") for value in values]
    if len(pixel_sizes) != ndim:
        raise InvalidOptionError(
            f"spacing must be one number, or one for each of the {ndim} axes, not {spacing}", option="spacing"
        )
    return pixel_sizes


def parse_float(value: Any, name: str) -> float:
    if not isinstance(value, float | Real):
        raise OptionTypeError(f"{name} must be a number, not {value!r}", option=name)
    return float(value)


def parse_positive_float(value: Any, name: str) -> float:
    number = parse_float(value, name)
    if not 0 < number < np.inf:
        raise InvalidOptionError(f"{name} must be finite and above 0, not {value}", option=name)
    return number
