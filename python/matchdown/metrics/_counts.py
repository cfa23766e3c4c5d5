"""Errors in the number of objects per image."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..errors import InvalidLabelsError
from ._arguments import parse_float, parse_pair
from ._results import Result, compute_ratio


@dataclass(frozen=True)
class CountScores(Result):
    """The result of `count_scores`. An image's error is its predicted count minus its true count.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.count_scores([0, 10], [1, 9])
    >>> scores.percentage_error, scores.n_skipped
    (-10.0, 1)
    """

    count_error: float
    """The mean absolute error."""
    median_error: float
    """The median absolute error."""
    signed_error: float
    """The mean error, which is positive where too many objects are predicted."""
    percentage_error: float
    """The mean of 100 * error / true count."""
    absolute_percentage_error: float
    """The mean of 100 * |error| / true count."""
    r2: float
    """The coefficient of determination, as in scikit-learn. It can be negative, and is NaN for one image."""
    n_skipped: int
    """The number of images without true objects, which both percentage errors exclude."""


def _parse_counts(counts: Array, name: str) -> Array:
    if counts.ndim != 1:
        raise InvalidLabelsError(
            f"{name} must be 1D, with one count for each image, got shape {counts.shape}: "
            "for label maps, use evaluate_dataset(pairs).counts",
            option=name,
        )
    counts = counts.astype(float)
    invalid_counts = counts[~(np.isfinite(counts) & (counts >= 0))]
    if len(invalid_counts):
        raise InvalidLabelsError(
            f"{name} must contain finite, non-negative counts, got {invalid_counts[0]}", option=name
        )
    return counts


def _compute_r2(true_counts: Array, errors: Array) -> float:
    if len(true_counts) < 2:
        return math.nan
    if (true_counts == true_counts[0]).all():
        return float(not errors.any())
    return float(1 - np.square(errors).sum() / np.square(true_counts - true_counts.mean()).sum())


def count_scores(truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan) -> CountScores:
    """Compare the numbers of objects over a set of images.

    Parameters
    ----------
    truth : array_like
        The true object count of each image.
    pred : array_like
        The predicted count of each image. Counts from density maps may be fractional.
    empty : float
        The value of a mean over zero images.

    Returns
    -------
    CountScores

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or are not 1D, or contain a negative or non-finite count.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.count_scores([10, 20, 30], [12, 20, 26])
    >>> scores.count_error, scores.r2
    (2.0, 0.9)
    """
    truth, pred = parse_pair(truth, pred)
    true_counts = _parse_counts(truth, "truth")
    empty = parse_float(empty, "empty")
    errors = _parse_counts(pred, "pred") - true_counts
    has_objects = true_counts > 0
    percentage_errors = 100 * errors[has_objects] / true_counts[has_objects]

    def compute_mean(values: Array) -> float:
        return compute_ratio(values.sum(), len(values), empty)

    return CountScores(
        count_error=compute_mean(abs(errors)),
        median_error=float(np.median(abs(errors))) if len(errors) else empty,
        signed_error=compute_mean(errors),
        percentage_error=compute_mean(percentage_errors),
        absolute_percentage_error=compute_mean(abs(percentage_errors)),
        r2=_compute_r2(true_counts, errors),
        n_skipped=len(errors) - len(percentage_errors),
    )
