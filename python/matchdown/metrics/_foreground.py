"""Metrics for foreground maps, where `truth` is a mask and `pred` has values between 0 and 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._extras import require
from .._messages import Argument
from .._options.validation import parse_bool, parse_choice, parse_fraction
from .._typing import Array
from ..errors import InvalidLabelsError
from ._arguments import parse_float, parse_pair, parse_positive_float
from ._e_measure import compute_adaptive_alignment, compute_alignment_curve, compute_binary_alignment
from ._results import Result, compute_nested_mean
from ._s_measure import compute_s_measure

# A normalized Gaussian kernel with 7 taps and sigma = 5.
GAUSSIAN_KERNEL = np.exp(np.arange(-3, 4) ** 2 / -50)
GAUSSIAN_KERNEL /= GAUSSIAN_KERNEL.sum()


@dataclass(frozen=True)
class ForegroundScores(Result):
    """The result of `foreground_scores`.

    These measures have no pooled form, so `pool` returns their per-image mean as both `pooled` and `mean`.
    It averages `e_curve` first, and computes `max_e` from the averaged curve.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.foreground_scores([[0, 1]], [[0.0, 1.0]]).e_curve[:3].tolist()
    [0.25, 1.0, 1.0]
    """

    adaptive_e: float
    """The E-measure at the threshold of twice the mean prediction."""
    mean_e: float = field(init=False)
    """The mean of `e_curve`."""
    max_e: float = field(init=False)
    """The maximum of `e_curve`."""
    s_measure: float
    """See `s_measure`."""
    weighted_f: float
    """See `weighted_f`."""
    e_curve: Array = field(repr=False, compare=False)
    """The E-measure of `floor(255 * pred) >= k`, for each k from 0 to 255."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean_e", float(self.e_curve.mean()))
        object.__setattr__(self, "max_e", float(self.e_curve.max()))

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> ForegroundScores:
        mean: ForegroundScores = compute_nested_mean(results, results[0])
        return mean


def _parse_foreground_pair(truth: Any, pred: Any, function_2d: str | None = None) -> tuple[Array, Array]:
    """Return `truth` as bools, and `pred` as floats, or as bools if it has an integer or bool dtype.

    `function_2d` is the name of the calling function, if that function supports only 2D arrays.
    """
    truth, pred = parse_pair(truth, pred)
    if function_2d and truth.ndim != 2:
        raise InvalidLabelsError(
            f"{function_2d} is defined for 2D maps, not for shape {truth.shape}", option="truth"
        )
    mask = truth.astype(bool, copy=False)
    if truth.dtype.kind != "b" and truth.size:
        max_value = truth.max()
        max_value_count = np.count_nonzero(truth == max_value) if max_value else 0
        if not float(max_value).is_integer() or max_value_count != np.count_nonzero(mask):
            raise InvalidLabelsError(
                f"truth must be a mask of 0 and one positive integer, got values from {truth.min()} to "
                f"{max_value}: pass truth != 0 for labels, or threshold a greyscale mask",
                option="truth",
            )
    if pred.dtype.kind != "b" and pred.size and not (pred.min() >= 0 and pred.max() <= 1):
        raise InvalidLabelsError(
            f"pred must be between 0 and 1, got values from {pred.min()} to {pred.max()}: "
            "pass pred / 255 for an 8-bit map, or pred != 0 for labels",
            option="pred",
        )
    if pred.dtype.kind != "f":
        return mask, pred.astype(bool, copy=False)
    return mask, pred.astype(np.float32 if pred.itemsize <= 4 else np.float64, copy=False)


def _cast_to_mask(pred: Array) -> Array:
    """Return the float array `pred` as bools. All its values must be 0 or 1."""
    pred_mask: Array = pred == 1
    if np.count_nonzero(pred_mask) + np.count_nonzero(pred == 0) != pred.size:
        raise InvalidLabelsError(
            t"pred has values strictly between 0 and 1: pass {Argument('grey', 'adaptive')}, "
            t"{Argument('grey', 'mean')} or {Argument('grey', 'max')}",
            option="pred",
        )
    return pred_mask


def e_measure(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    grey: Literal["adaptive", "mean", "max"] | None = None,
    minus_one: bool = False,
    empty: float = math.nan,
) -> float:
    """Return the enhanced-alignment measure, in any number of dimensions.

    Parameters
    ----------
    truth : array_like
        The ground-truth mask: bools, or 0 and one other value.
    pred : array_like
        Values between 0 and 1, with the same shape as `truth`. They are never rescaled.
    grey : {"adaptive", "mean", "max"}, optional
        How to threshold a float `pred`: at twice its mean, or at 256 levels, returning the mean or the
        maximum score. It is required unless all values are 0 or 1. Bools and integers are never
        thresholded.
    minus_one : bool
        Divide the E-measure by the pixel count minus 1, as the authors' code and PySODMetrics do. A perfect
        prediction then scores above 1.
    empty : float
        The result for arrays of size 0.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If the shapes differ, `truth` is not a mask, or `pred` has values outside [0, 1].

    References
    ----------
    Fan et al. (2018), Enhanced-alignment measure for binary foreground map evaluation. IJCAI.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.e_measure([0, 0, 1, 1], [0, 1, 1, 0])
    0.5
    >>> metrics.e_measure([0, 0, 1, 1], [0.1, 0.2, 0.6, 0.9], grey="max")
    1.0
    """
    parse_choice(grey, "grey", None, "adaptive", "mean", "max")
    mask, pred = _parse_foreground_pair(truth, pred)
    divisor = mask.size - parse_bool(minus_one, "minus_one")
    empty = parse_float(empty, "empty")
    if divisor <= 0:
        return empty
    if pred.dtype.kind == "b":
        return compute_binary_alignment(mask, pred) / divisor
    if grey is None:
        return compute_binary_alignment(mask, _cast_to_mask(pred)) / divisor
    if grey == "adaptive":
        return compute_adaptive_alignment(mask, pred) / divisor
    curve = compute_alignment_curve(mask, pred) / divisor
    return float(curve.mean() if grey == "mean" else curve.max())


def s_measure(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    alpha: float = 0.5,
    rounding: Literal["up", "even"] = "up",
    empty: float = math.nan,
) -> float:
    """Return the structure measure, which compares the objects and four blocks of two maps.

    Parameters
    ----------
    truth : array_like
        The 2D ground-truth mask: bools, or 0 and one other value.
    pred : array_like
        Values between 0 and 1, with the same shape as `truth`. They are never rescaled.
    alpha : float
        The weight of the object term. The region term has the weight `1 - alpha`.
    rounding : {"up", "even"}
        How the S-measure rounds a centroid that is halfway between pixels: up as in the authors' code, or
        to even as in PySODMetrics.
    empty : float
        The result for arrays of size 0.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If the shapes differ or are not 2D, `truth` is not a mask, or `pred` has values outside [0, 1].

    References
    ----------
    Fan et al. (2017), Structure-measure: a new way to evaluate foreground maps. ICCV.

    Examples
    --------
    >>> import numpy as np
    >>> from matchdown import metrics
    >>> truth = np.pad(np.ones((2, 2), bool), 1)
    >>> round(metrics.s_measure(truth, np.roll(truth, 1, axis=0)), 6)
    0.625706
    """
    parse_choice(rounding, "rounding", "up", "even")
    alpha = parse_fraction(alpha, "alpha")
    empty = parse_float(empty, "empty")
    mask, pred = _parse_foreground_pair(truth, pred, "s_measure")
    return compute_s_measure(mask, pred, alpha, round_to_even=rounding == "even") if mask.size else empty


def weighted_f(truth: ArrayLike, pred: ArrayLike, *, beta: float = 1.0) -> float:
    """Return the weighted F-measure, which weights each error by its neighbourhood and its location.

    An empty truth scores 0. The blur pads with zeros, as the authors' does, so a missed object within three
    pixels of the border scores above 0.

    Parameters
    ----------
    truth : array_like
        The 2D ground-truth mask: bools, or 0 and one other value.
    pred : array_like
        Values between 0 and 1, with the same shape as `truth`. They are never rescaled.
    beta : float
        The weight of recall relative to precision. The `beta` of PySODMetrics is its square.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If the shapes differ or are not 2D, `truth` is not a mask, or `pred` has values outside [0, 1].

    References
    ----------
    Margolin, Zelnik-Manor and Tal (2014), How to evaluate foreground maps? CVPR.

    Examples
    --------
    >>> import numpy as np
    >>> from matchdown import metrics
    >>> truth = np.pad(np.ones((2, 2), bool), 1)
    >>> round(metrics.weighted_f(truth, np.roll(truth, 1, axis=0)), 6)
    0.734592
    """
    ndimage = require("scipy.ndimage", "metrics")
    beta_squared = parse_positive_float(beta, "beta") ** 2
    mask, pred = _parse_foreground_pair(truth, pred, "weighted_f")
    if not mask.any():
        return 0.0
    is_background = ~mask
    nearest_rows, nearest_columns = ndimage.distance_transform_edt(
        is_background, return_distances=False, return_indices=True
    )
    nearest_errors = np.subtract(1, pred[nearest_rows, nearest_columns], dtype=float)
    # Along axis 0, `correlate` is several times faster than `correlate1d`.
    blurred_errors = ndimage.correlate(nearest_errors, GAUSSIAN_KERNEL[:, None], mode="constant")
    ndimage.correlate1d(blurred_errors, GAUSSIAN_KERNEL, output=blurred_errors, mode="constant")
    fn = np.minimum(nearest_errors[mask], blurred_errors[mask]).sum()
    tp = np.count_nonzero(mask) - fn

    is_false_positive = is_background & (pred != 0)
    rows, columns = np.nonzero(is_false_positive)
    row_offsets = rows - nearest_rows[is_false_positive]
    column_offsets = columns - nearest_columns[is_false_positive]
    distances = np.sqrt(np.square(row_offsets) + np.square(column_offsets))
    fp = (pred[is_false_positive] * (2 - np.exp2(distances / -5))).sum()
    return float((1 + beta_squared) * tp / ((1 + beta_squared) * tp + beta_squared * fn + fp))


def foreground_scores(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    minus_one: bool = False,
    rounding: Literal["up", "even"] = "up",
) -> ForegroundScores:
    """Return `e_measure` in its three forms, `s_measure` and `weighted_f`, in a result that `pool` accepts.

    For a prediction of bools or integers, every E-measure equals the binary E-measure.

    Parameters
    ----------
    truth : array_like
        The 2D ground-truth mask: bools, or 0 and one other value.
    pred : array_like
        Values between 0 and 1, with the same shape as `truth`. They are never rescaled.
    minus_one : bool
        Divide the E-measure by the pixel count minus 1, as the authors' code and PySODMetrics do. A perfect
        prediction then scores above 1.
    rounding : {"up", "even"}
        How the S-measure rounds a centroid that is halfway between pixels: up as in the authors' code, or
        to even as in PySODMetrics.

    Returns
    -------
    ForegroundScores

    Raises
    ------
    InvalidLabelsError
        If the shapes differ or are not 2D, `truth` is not a mask, or `pred` has values outside [0, 1].

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.foreground_scores([[0, 1], [0, 1]], [[0, 1], [0, 1]])
    >>> scores.max_e, scores.s_measure, scores.weighted_f
    (1.0, 1.0, 1.0)
    """
    mask, pred = _parse_foreground_pair(truth, pred, "foreground_scores")
    adaptive_e = e_measure(mask, pred, grey="adaptive", minus_one=minus_one)
    if pred.dtype.kind == "b" or math.isnan(adaptive_e):
        e_curve = np.full(256, adaptive_e)
    else:
        e_curve = compute_alignment_curve(mask, pred) / (mask.size - minus_one)
    return ForegroundScores(
        adaptive_e, s_measure(mask, pred, rounding=rounding), weighted_f(mask, pred), e_curve
    )
