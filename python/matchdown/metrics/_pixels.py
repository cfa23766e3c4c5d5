"""Pixelwise metrics of foreground (non-zero) against background (0)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.pixels import view_as_bits
from .._core import metrics as core
from .._options.validation import parse_thread_count
from .._typing import Array
from ..errors import InvalidLabelsError
from ._arguments import flatten_pair
from ._results import Result, compute_ratio, sum_field


class ConfusionCounts(NamedTuple):
    tn: int
    fp: int
    fn: int
    tp: int

    @classmethod
    def from_areas(
        cls, pixel_count: int, true_area: int, pred_area: int, intersection: int
    ) -> ConfusionCounts:
        return cls(
            tn=pixel_count - true_area - pred_area + intersection,
            fp=pred_area - intersection,
            fn=true_area - intersection,
            tp=intersection,
        )

    @classmethod
    def from_flat_pair(cls, truth: Array, pred: Array, threads: int | None) -> ConfusionCounts:
        """Count the pixels of `truth` and `pred`, which are the 1D arrays that `flatten_pair` returns."""
        areas = core.count_foreground(view_as_bits(truth), view_as_bits(pred), parse_thread_count(threads))
        return cls.from_areas(truth.size, *areas)

    def compute_scores(self, empty: float) -> PixelScores:
        tn, fp, fn, tp = self
        dice_score = compute_ratio(2 * tp, 2 * tp + fp + fn, empty)
        return PixelScores(
            *self,
            iou=compute_ratio(tp, tp + fp + fn, empty),
            dice=dice_score,
            f1=dice_score,
            precision=compute_ratio(tp, tp + fp, empty),
            recall=compute_ratio(tp, tp + fn, empty),
            accuracy=compute_ratio(tp + tn, sum(self), empty),
        )


@dataclass(frozen=True)
class PixelScores(Result):
    """The result of `pixel_scores`.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.pixel_scores([0, 1, 1, 1], [0, 0, 0, 1]).as_dict()["dice"]
    0.5
    """

    tn: int
    """The number of pixels that are background in both maps."""
    fp: int
    """The number of pixels that are foreground only in the prediction."""
    fn: int
    """The number of pixels that are foreground only in the truth."""
    tp: int
    """The number of pixels that are foreground in both maps."""
    iou: float
    """TP / (TP + FP + FN), the binary Jaccard index."""
    dice: float
    """2 TP / (2 TP + FP + FN)."""
    f1: float
    """The same as `dice`."""
    precision: float
    """TP / (TP + FP)."""
    recall: float
    """TP / (TP + FN)."""
    accuracy: float
    """(TP + TN) / pixels."""

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> PixelScores:
        counts = ConfusionCounts(*[sum_field(results, name) for name in ConfusionCounts._fields])
        return counts.compute_scores(empty)


def require_masks(truth: Array, pred: Array, function_name: str, hint: str) -> None:
    """Raise `InvalidLabelsError` if the 1D array `truth` or `pred` has more than one non-zero label.

    A binary metric would not detect that two such labels are swapped.
    """
    for name, labels in (("truth", truth), ("pred", pred)):
        if labels.dtype.kind != "b" and core.find_single_label(view_as_bits(labels)) is None:
            raise InvalidLabelsError(
                f"{function_name} requires binary masks, but {name} has several labels: {hint}", option=name
            )


def _count_mask_pixels(
    truth: Any, pred: Any, function_name: str, hint: str, threads: int | None
) -> ConfusionCounts:
    truth, pred = flatten_pair(truth, pred)
    require_masks(truth, pred, function_name, hint)
    return ConfusionCounts.from_flat_pair(truth, pred, threads)


def confusion_matrix(truth: ArrayLike, pred: ArrayLike, *, threads: int | None = None) -> Array:
    """Count pixels by whether they are foreground (non-zero) in each map.

    The matrix of K classes is `class_scores(truth, pred).confusion`.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    ndarray
        `[[TN, FP], [FN, TP]]`: always 2x2, with the truth in rows.

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.confusion_matrix([0, 7, 7, 7], [0, 0, 0, 3]).tolist()
    [[1, 0], [2, 1]]
    """
    counts = ConfusionCounts.from_flat_pair(*flatten_pair(truth, pred), threads)
    return np.array(counts, np.int64).reshape(2, 2)


def pixel_scores(
    truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None
) -> PixelScores:
    """Return IoU, Dice, precision, recall and accuracy of two masks.

    Parameters
    ----------
    truth : array_like
        The ground-truth mask: bools, or 0 and one other value. For several labels, use `class_scores`.
    pred : array_like
        The predicted mask, with the same shape as `truth`. Its non-zero value may differ from that of
        `truth`.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    PixelScores

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or either has several non-zero labels.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.pixel_scores([0, 0, 255, 255], [0, 0, 0, 1])
    >>> scores.precision, scores.recall, scores.accuracy
    (1.0, 0.5, 0.75)
    """
    hint = "use class_scores for per-class scores, or pass truth != 0 and pred != 0 for the foreground"
    return _count_mask_pixels(truth, pred, "pixel_scores", hint, threads).compute_scores(empty)


def iou(truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None) -> float:
    """Return the intersection over union of two masks: the binary Jaccard index.

    Parameters
    ----------
    truth : array_like
        The ground-truth mask: bools, or 0 and one other value. For several labels, use `class_scores` or
        `foreground_iou`.
    pred : array_like
        The predicted mask, with the same shape as `truth`. Its non-zero value may differ from that of
        `truth`.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or either has several non-zero labels.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.iou([0, 1, 1], [0, 0, 1])
    0.5
    """
    hint = "use mean_iou or class_scores for per-class IoU, or foreground_iou to merge the labels"
    return _count_mask_pixels(truth, pred, "iou", hint, threads).compute_scores(empty).iou


def dice(truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None) -> float:
    """Return the Dice coefficient of two masks, which is the F1 score of their pixels.

    Parameters
    ----------
    truth : array_like
        The ground-truth mask: bools, or 0 and one other value. For several labels, use `class_scores` or
        `foreground_dice`.
    pred : array_like
        The predicted mask, with the same shape as `truth`. Its non-zero value may differ from that of
        `truth`.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or either has several non-zero labels.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.dice([1, 1, 1], [0, 0, 1])
    0.5
    """
    hint = "use class_scores for per-class and mean Dice, or foreground_dice to merge the labels"
    return _count_mask_pixels(truth, pred, "dice", hint, threads).compute_scores(empty).dice


def foreground_iou(
    truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None
) -> float:
    """Return the IoU of the non-zero pixels. Confusion between labels is not penalized.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.foreground_iou([0, 1, 2], [0, 0, 5])
    0.5
    """
    return ConfusionCounts.from_flat_pair(*flatten_pair(truth, pred), threads).compute_scores(empty).iou


def foreground_dice(
    truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None
) -> float:
    """Return the Dice coefficient of the non-zero pixels. Confusion between labels is not penalized.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.foreground_dice([0, 1, 2], [0, 2, 1])
    1.0
    """
    return ConfusionCounts.from_flat_pair(*flatten_pair(truth, pred), threads).compute_scores(empty).dice
