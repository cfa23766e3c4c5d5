"""Split and merge errors for dense segmentations, such as those of neurons.

Both metrics compare two partitions of the pixels without matching objects. Label 0 is an ordinary segment
unless it is ignored. Each metric is a sum over the overlap table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.pixels import mask_labels
from ._arguments import Labels, parse_ignored_labels
from ._overlap import Marginal, OverlapTable, compute_overlap, sum_by_index
from ._results import Result, compute_ratio


class VariationOfInformation(NamedTuple):
    """The result of `variation_of_information`, in bits. The total is `splits + merges`, and 0 is perfect.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.variation_of_information([1, 2], [3, 3]).merges
    1.0
    """

    splits: float
    """H(pred | truth), which increases when true objects are split."""
    merges: float
    """H(truth | pred), which increases when true objects are merged."""


@dataclass(frozen=True)
class PartitionErrors(Result):
    """The split and merge errors that `evaluate` returns, as used for neurons. 0 is perfect.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.evaluate([1, 1, 2, 2], [3, 3, 3, 3])
    >>> scores.vi_splits, scores.vi_merges, scores.adapted_rand_error
    (0.0, 1.0, 0.5)
    """

    vi_splits: float
    """The splits of `variation_of_information`."""
    vi_merges: float
    """The merges of `variation_of_information`."""
    adapted_rand_error: float
    """See `adapted_rand_error`. It excludes the true background."""


class PartitionSums(NamedTuple):
    """Statistics that are additive over images, where each image has separate segments, even for label 0."""

    split_bits: float
    merge_bits: float
    pixel_count: float
    discordant_pair_count: float
    total_pair_count: float

    @classmethod
    def from_overlap(cls, table: OverlapTable) -> PartitionSums:
        return cls(*_sum_conditional_entropies(table), *_count_pixel_pairs(table, ignored_labels=(0,)))

    @classmethod
    def pool(cls, image_sums: Sequence[PartitionSums]) -> PartitionSums:
        return cls(*map(sum, zip(*image_sums, strict=True)))

    def compute_errors(self, empty: float) -> PartitionErrors:
        return PartitionErrors(
            compute_ratio(self.split_bits, self.pixel_count, empty),
            compute_ratio(self.merge_bits, self.pixel_count, empty),
            compute_ratio(self.discordant_pair_count, self.total_pair_count, empty),
        )


def _sum_conditional_entropies(table: OverlapTable) -> tuple[float, float, float]:
    """Return N * H(pred | truth) and N * H(truth | pred) in bits, and the pixel count N."""

    def sum_entropy(condition: Marginal) -> float:
        areas = condition.areas[condition.label_indices]
        return float((table.intersections * np.log2(areas / table.intersections)).sum())

    return sum_entropy(table.truth), sum_entropy(table.pred), float(table.intersections.sum())


def _count_pixel_pairs(table: OverlapTable, ignored_labels: tuple[int, ...]) -> tuple[float, float]:
    """Return the numerator and the denominator of the adapted Rand error.

    The numerator counts the pixel pairs that share a label in exactly one map. The denominator is the
    number of pairs that share a label in `truth` plus the number that share a label in `pred`.
    """
    truth, pred = table.truth, table.pred
    intersections = table.intersections * ~mask_labels(truth.ids, ignored_labels)[truth.label_indices]
    true_areas = sum_by_index(truth.label_indices, intersections, len(truth.ids))
    pred_areas = sum_by_index(pred.label_indices, intersections, len(pred.ids))
    area_sums = true_areas[truth.label_indices] + pred_areas[pred.label_indices]
    weights = intersections.astype(float)
    # Count the discordant pairs directly: a difference of large sums would lose a small error to rounding.
    discordant_pair_count = float((weights * (area_sums - 2 * intersections)).sum())
    return discordant_pair_count, float((weights * (area_sums - 2)).sum())


def variation_of_information(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    ignore: Labels = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> VariationOfInformation:
    """Return the variation of information as splits and merges, in scikit-image's order.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map.
    pred : array_like
        The predicted label map, with the same shape as `truth`. The values of the ids are arbitrary.
    ignore : int or sequence of int, optional
        Pixels with one of these labels in `truth` are excluded. Pass 0 if it marks membranes or unannotated
        pixels.
    empty : float
        The result if no pixel remains.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    VariationOfInformation
        The tuple `(splits, merges)`, in bits.

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    References
    ----------
    Meilă (2007), Comparing clusterings: an information based distance. doi:10.1016/j.jmva.2006.11.013

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.variation_of_information([1, 1, 1, 1], [1, 1, 2, 2])
    VariationOfInformation(splits=1.0, merges=0.0)
    """
    table = compute_overlap(truth, pred, threads).drop_true_labels(parse_ignored_labels(ignore))
    split_bits, merge_bits, pixel_count = _sum_conditional_entropies(table)
    return VariationOfInformation(
        compute_ratio(split_bits, pixel_count, empty), compute_ratio(merge_bits, pixel_count, empty)
    )


def adapted_rand_error(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    ignore: Labels = 0,
    empty: float = math.nan,
    threads: int | None = None,
) -> float:
    """Return the adapted Rand error: 1 minus the F1 score of the pairs of pixels that share a label.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map.
    pred : array_like
        The predicted label map, with the same shape as `truth`. The values of the ids are arbitrary.
    ignore : int or sequence of int or None
        Pixels with one of these labels in `truth` are excluded. The default is that of scikit-image.
    empty : float
        The result if no two pixels share a label in either map.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float
        From 0, which is perfect, to 1.

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    References
    ----------
    Arganda-Carreras et al. (2015), Crowdsourcing the creation of image segmentation algorithms for
    connectomics. doi:10.3389/fnana.2015.00142

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.adapted_rand_error([1, 1, 1, 1], [1, 1, 2, 2])
    0.5
    """
    table = compute_overlap(truth, pred, threads)
    return compute_ratio(*_count_pixel_pairs(table, parse_ignored_labels(ignore)), empty)
