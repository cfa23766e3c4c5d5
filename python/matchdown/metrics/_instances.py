"""Instance metrics without an IoU threshold. Each is a ratio whose terms are additive over images."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ._assignment import find_max_weight_matching
from ._overlap import OverlapTable, compute_overlap
from ._results import compute_ratio


class RatioTerms(NamedTuple):
    numerator: float
    denominator: int

    @classmethod
    def pool(cls, image_terms: Sequence[RatioTerms]) -> RatioTerms:
        numerators, denominators = zip(*image_terms, strict=True)
        return cls(sum(numerators), sum(denominators))


def _compute_row_maxima(table: OverlapTable, pair_indices: Array | slice, values: Array) -> Array:
    """Return the maximum of `values[pair_indices]` for each true object, or 0 if it has no such pair."""
    maxima = np.zeros(len(table.truth.ids), values.dtype)
    np.maximum.at(maxima, table.truth.label_indices[pair_indices], values[pair_indices])
    return maxima


def compute_sparse_jaccard_terms(table: OverlapTable) -> RatioTerms:
    return RatioTerms(_compute_row_maxima(table, slice(None), table.iou).sum(), len(table.truth.ids))


def compute_seg_terms(table: OverlapTable) -> RatioTerms:
    covers_majority = 2 * table.intersections > table.truth.areas[table.truth.label_indices]
    return RatioTerms(table.iou[covers_majority].sum(), len(table.truth.ids))


def compute_aji_terms(table: OverlapTable) -> RatioTerms:
    truth, pred = table.truth, table.pred
    candidates = np.arange(len(table.intersections))
    for values in (table.iou, table.intersections):
        row_maxima = _compute_row_maxima(table, candidates, values)
        candidates = candidates[values[candidates] == row_maxima[truth.label_indices[candidates]]]
    # Pairs are sorted by true and then predicted id, so each row's first candidate has the lowest id.
    selected_pairs = candidates[np.diff(truth.label_indices[candidates], prepend=-1) != 0]
    intersection = int(table.intersections[selected_pairs].sum())
    # A predicted area is added once per true object that selected it, and once if none did.
    multiplicities = np.bincount(pred.label_indices[selected_pairs], minlength=len(pred.ids)).clip(1)
    return RatioTerms(intersection, int(truth.areas.sum() + pred.areas @ multiplicities) - intersection)


def compute_mma_terms(table: OverlapTable) -> RatioTerms:
    truth, pred = table.truth, table.pred
    matched_pairs = find_max_weight_matching(truth.label_indices, pred.label_indices, table.intersections)
    foreground_union = truth.areas.sum() + pred.areas.sum() - table.intersections.sum()
    return RatioTerms(int(table.intersections[matched_pairs].sum()), int(foreground_union))


def sparse_jaccard(
    truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None
) -> float:
    """Return the mean over true objects of their maximum IoU with any prediction.

    A prediction can match several objects, and false positives are not penalized.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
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
    >>> metrics.sparse_jaccard([1, 1, 2, 0], [1, 0, 2, 3])
    0.75
    """
    table = compute_overlap(truth, pred, threads).drop_background()
    return compute_ratio(*compute_sparse_jaccard_terms(table), empty)


def seg(truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None) -> float:
    """Return the SEG measure of the Cell Tracking Challenge.

    It is the mean over true objects of their IoU with the prediction that covers over half of them, or 0
    if none does. A prediction can match several objects, and false positives are not penalized.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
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

    References
    ----------
    Maška et al. (2014), A benchmark for comparison of cell tracking algorithms. Bioinformatics 30(11).

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.seg([1, 1, 2, 0], [1, 0, 2, 3])
    0.5
    """
    table = compute_overlap(truth, pred, threads).drop_background()
    return compute_ratio(*compute_seg_terms(table), empty)


def aji(truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None) -> float:
    """Return the aggregated Jaccard index.

    Each true object is paired with the prediction of maximum IoU. Ties are broken by the larger intersection,
    then by the lower id. The sum of the intersections is divided by the sum of the unions plus the area of
    all unpaired objects.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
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

    References
    ----------
    Kumar et al. (2017), A dataset and a technique for generalized nuclear segmentation for computational
    pathology. IEEE Transactions on Medical Imaging 36(7).

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.aji([1, 1, 1, 1], [1, 1, 1, 2])
    0.6
    """
    table = compute_overlap(truth, pred, threads).drop_background()
    return compute_ratio(*compute_aji_terms(table), empty)


def mma(truth: ArrayLike, pred: ArrayLike, *, empty: float = math.nan, threads: int | None = None) -> float:
    """Return the Maximum Matching Accuracy.

    It is the maximum total intersection of any one-to-one matching of objects, divided by the number of
    pixels that are foreground in either map.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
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

    References
    ----------
    arXiv:2606.10107. This follows its authors' code.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.mma([1, 1, 1, 1], [1, 1, 1, 2])
    0.75
    """
    table = compute_overlap(truth, pred, threads).drop_background()
    return compute_ratio(*compute_mma_terms(table), empty)
