"""One-to-one object matching by IoU."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._options.validation import is_sequence, parse_bool, parse_fraction
from .._typing import Array
from ..errors import InvalidOptionError, MatchdownError
from ._arguments import concatenate_ids
from ._assignment import find_min_cost_matching
from ._overlap import OverlapTable, compute_overlap
from ._results import Result, compute_ratio, sum_field

DEFAULT_THRESHOLDS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
# IoUs and thresholds are compared as fixed-point integers with this scale factor.
IOU_SCALE = 10**9


@dataclass(frozen=True)
class Detection(Result):
    """The counts of true positives, false positives and false negatives, and the scores derived from them.

    Examples
    --------
    >>> from matchdown import metrics
    >>> images = [metrics.match_objects([1, 2], [1, 0]), metrics.match_objects([1, 2], [4, 3])]
    >>> metrics.pool(images).pooled.recall
    0.75
    """

    n_true: int
    """The number of true objects."""
    n_pred: int
    """The number of predicted objects."""
    tp: int
    """The number of matched pairs."""
    fp: int
    """The number of predicted objects without a match."""
    fn: int
    """The number of true objects without a match."""
    precision: float
    """TP / (TP + FP)."""
    recall: float
    """TP / (TP + FN)."""
    f1: float
    """2 TP / (2 TP + FP + FN)."""
    accuracy: float
    """TP / (TP + FP + FN). At the threshold 0.5 this is Acc50, which Cellpose calls average precision."""

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> Detection:
        return build_detection(
            sum_field(results, "n_true"), sum_field(results, "n_pred"), sum_field(results, "tp"), empty
        )


def build_detection(n_true: int, n_pred: int, tp: int, empty: float) -> Detection:
    return Detection(
        n_true,
        n_pred,
        tp,
        fp=n_pred - tp,
        fn=n_true - tp,
        precision=compute_ratio(tp, n_pred, empty),
        recall=compute_ratio(tp, n_true, empty),
        f1=compute_ratio(2 * tp, n_true + n_pred, empty),
        accuracy=compute_ratio(tp, n_true + n_pred - tp, empty),
    )


def make_id_pairs(true_ids: Array, pred_ids: Array) -> Array:
    """Return an `(n, 2)` array with the columns `true_ids` and `pred_ids`."""
    return concatenate_ids([true_ids, pred_ids]).reshape(2, -1).T


@dataclass(frozen=True)
class Matches(Detection):
    """The result of `match_objects`: a `Detection` with the matched pairs.

    Examples
    --------
    >>> from matchdown import metrics
    >>> matches = metrics.match_objects([5, 5, 9], [2, 0, 1])
    >>> matches.pairs.tolist(), matches.iou.tolist()
    ([[5, 2], [9, 1]], [0.5, 1.0])
    """

    pairs: Array = field(repr=False, compare=False)
    """The true and the predicted id of each pair, as a `(tp, 2)` array in order of true id."""
    iou: Array = field(repr=False, compare=False)
    """The IoU of each pair."""


@dataclass(frozen=True, eq=False)
class MatchCurve(Result):
    """The result of `match_curve`: the fields of a `Detection` as arrays, with one entry per threshold.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.match_curve([1, 1, 1, 1], [1, 1, 1, 0]).tp.tolist()
    [1, 1, 1, 1, 1, 1, 0, 0, 0, 0]
    """

    thresholds: Array
    """The `thresholds` argument, rounded to nine decimals."""
    tp: Array
    fp: Array
    fn: Array
    precision: Array
    recall: Array
    f1: Array
    accuracy: Array
    mean_accuracy: float
    """The mean of `accuracy`. With the default thresholds this is mean Acc."""

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> MatchCurve:
        thresholds = results[0].thresholds
        if not all(np.array_equal(result.thresholds, thresholds) for result in results):
            raise InvalidOptionError(
                "results must all have the same thresholds to be pooled", option="results"
            )
        tp = sum_field(results, "tp")
        n_true = int(tp[0] + sum_field(results, "fn")[0])
        n_pred = int(tp[0] + sum_field(results, "fp")[0])
        return _build_curve(thresholds, n_true, n_pred, tp.tolist(), empty)


def _build_curve(
    thresholds: Array, n_true: int, n_pred: int, match_counts: list[int], empty: float
) -> MatchCurve:
    detections = [build_detection(n_true, n_pred, match_count, empty) for match_count in match_counts]
    columns = {
        name: np.array([getattr(detection, name) for detection in detections])
        for name in ("tp", "fp", "fn", "precision", "recall", "f1", "accuracy")
    }
    return MatchCurve(thresholds, **columns, mean_accuracy=float(columns["accuracy"].mean()))


class IouMatcher:
    """Matches the objects of an overlap table at thresholds that are scaled by `IOU_SCALE`."""

    def __init__(self, table: OverlapTable, strict: bool) -> None:
        self.table = table
        self.strict = parse_bool(strict, "strict")
        self.n_true = len(table.truth.ids)
        self.n_pred = len(table.pred.ids)
        # Compute floor(IoU * IOU_SCALE) by long division in two steps, so that no product overflows int64.
        high_digits, remainders = np.divmod(table.intersections * 10**4, table.unions)
        low_digits, remainders = np.divmod(remainders * 10**5, table.unions)
        # The maximum scaled threshold that each pair satisfies.
        self.max_thresholds = high_digits * 10**5 + low_digits - (self.strict & (remainders == 0))

    def match_pairs(self, scaled_threshold: int) -> Array:
        """Return the indices of the matched pairs in `table`."""
        candidates: Array = (self.max_thresholds >= scaled_threshold).nonzero()[0]
        if 2 * scaled_threshold + self.strict > IOU_SCALE:
            return candidates  # An object has an IoU above 0.5 with at most one other object.
        rows = self.table.truth.label_indices[candidates]
        columns = self.table.pred.label_indices[candidates]
        return candidates[find_min_cost_matching(rows, columns, 1 - self.table.iou[candidates])]

    def compute_curve(self, scaled_thresholds: list[int], empty: float) -> MatchCurve:
        match_counts = [len(self.match_pairs(scaled_threshold)) for scaled_threshold in scaled_thresholds]
        thresholds = np.array(scaled_thresholds) / IOU_SCALE
        return _build_curve(thresholds, self.n_true, self.n_pred, match_counts, empty)


def parse_scaled_threshold(threshold: float, name: str = "threshold") -> int:
    """Validate `threshold`, and return it multiplied by `IOU_SCALE` and rounded."""
    if isinstance(threshold, np.floating):
        # Convert through the decimal string, because float(np.float32(0.6)) is 0.600000024.
        threshold = float(str(threshold))
    return round(parse_fraction(threshold, name) * IOU_SCALE)


def parse_scaled_thresholds(thresholds: Iterable[float]) -> list[int]:
    values = list(thresholds) if is_sequence(thresholds) else []
    if not values:
        raise InvalidOptionError(
            f"thresholds must list one or more numbers, such as [0.5, 0.75], not {thresholds!r}",
            option="thresholds",
        )
    try:
        return [parse_scaled_threshold(value, "each entry of thresholds") for value in values]
    except MatchdownError as error:
        error.option = "thresholds"
        raise


def match_objects(
    truth: ArrayLike,
    pred: ArrayLike,
    threshold: float = 0.5,
    *,
    strict: bool = False,
    empty: float = math.nan,
    threads: int | None = None,
) -> Matches:
    """Match objects one to one, maximizing the pair count and then the total IoU.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    threshold : float
        The minimum IoU of a match. It is rounded to nine decimals.
    strict : bool
        Require an IoU strictly above the threshold, as panoptic quality and Zhang, Ou and Choi (2026) do.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    Matches

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> matches = metrics.match_objects([0, 1, 1, 1, 1], [0, 1, 1, 2, 2])
    >>> matches.tp, matches.fp, matches.fn, matches.accuracy
    (1, 1, 0, 0.5)
    """
    scaled_threshold = parse_scaled_threshold(threshold)
    table = compute_overlap(truth, pred, threads).drop_background()
    matcher = IouMatcher(table, strict)
    matched_pairs = matcher.match_pairs(scaled_threshold)
    true_ids = table.truth.ids[table.truth.label_indices[matched_pairs]]
    pred_ids = table.pred.ids[table.pred.label_indices[matched_pairs]]
    return Matches(
        **vars(build_detection(matcher.n_true, matcher.n_pred, len(matched_pairs), empty)),
        pairs=make_id_pairs(true_ids, pred_ids),
        iou=table.iou[matched_pairs],
    )


def match_curve(
    truth: ArrayLike,
    pred: ArrayLike,
    thresholds: Iterable[float] = DEFAULT_THRESHOLDS,
    *,
    strict: bool = False,
    empty: float = math.nan,
    threads: int | None = None,
) -> MatchCurve:
    """Match objects as `match_objects` does at each threshold, reading the maps once.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    thresholds : sequence of float
        The IoU thresholds of the curve. The default is 0.5, 0.55, ..., 0.95.
    strict : bool
        Require an IoU strictly above the threshold, as panoptic quality and Zhang, Ou and Choi (2026) do.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    MatchCurve

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> curve = metrics.match_curve([1, 1, 1, 2], [1, 1, 0, 2], [0.5, 0.75])
    >>> curve.f1.tolist()
    [1.0, 0.5]
    """
    scaled_thresholds = parse_scaled_thresholds(thresholds)
    table = compute_overlap(truth, pred, threads).drop_background()
    return IouMatcher(table, strict).compute_curve(scaled_thresholds, empty)
