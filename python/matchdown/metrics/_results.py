"""The base class of results, and helpers for ratios and for aggregation over images."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..errors import OptionTypeError
from ._arguments import parse_float

POOLED_MEAN_MESSAGE = "a mean over images cannot be pooled: pass Dataset.images, not Dataset.mean"


def compute_ratio(numerator: float, denominator: float, empty: float) -> float:
    """Return `numerator / denominator`, or `empty` if `denominator` is 0."""
    empty = parse_float(empty, "empty")
    return float(numerator / denominator) if denominator else empty


@dataclass(frozen=True)
class Result:
    def as_dict(self) -> dict[str, float]:
        """Return the scalar fields by name.

        Returns
        -------
        A dict that can serve as a table row.

        Examples
        --------
        >>> from matchdown import metrics
        >>> metrics.match_objects([1, 2], [1, 0]).as_dict()["recall"]
        0.5
        """
        return {name: value for name, value in vars(self).items() if isinstance(value, int | float)}

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> Result:
        """Combine the per-image `results` into the result of the whole dataset."""
        raise OptionTypeError(
            f"results of type {cls.__name__} cannot be pooled: pass the per-image results instead",
            option="results",
        )


def sum_field(results: Sequence[Any], name: str) -> Any:
    return sum(getattr(result, name) for result in results)


def group_by_key(mappings: Sequence[dict[Any, Any]]) -> dict[Any, list[Any]]:
    """Return, for each key, the list of its values in those `mappings` that contain it."""
    values_by_key = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            values_by_key[key].append(value)
    return values_by_key


def compute_nested_mean(values: Sequence[Any], template: Any) -> Any:
    """Return the elementwise mean of `values` without NaNs, with the structure of `template`.

    `template` is a number, an array, a dict, a `Result` or None. Dicts and results are processed recursively.
    """
    if isinstance(template, Result):
        # Private fields store pooling state, which has no mean, so they become None.
        field_templates = {
            field.name: None if field.name.startswith("_") else getattr(template, field.name)
            for field in fields(template)
            if field.init
        }
        return type(template)(**compute_nested_mean(list(map(vars, values)), field_templates))
    if isinstance(template, dict):
        values_by_key = group_by_key(values)
        return {key: compute_nested_mean(values_by_key[key], template[key]) for key in template}
    if template is None:
        return None
    if isinstance(template, np.ndarray):
        return np.array([compute_nanmean(column) for column in np.transpose(values).tolist()])
    return compute_nanmean(values)


def compute_nanmean(values: Sequence[float]) -> float:
    """Return the mean of the `values` that are not NaN, or NaN if there are none."""
    valid_values = [value for value in values if not math.isnan(value)]
    if not valid_values:
        return math.nan
    if min(valid_values) == max(valid_values):
        return float(valid_values[0])  # Avoid a rounding error in constant values, such as thresholds.
    return math.fsum(valid_values) / len(valid_values)
