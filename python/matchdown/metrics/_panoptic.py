"""Panoptic quality."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._options.validation import is_sequence, parse_int_tuple
from .._typing import Array
from ..errors import InvalidOptionError, OptionTypeError
from ._overlap import OverlapTable, compute_overlap, sum_by_index
from ._results import Result, compute_ratio, group_by_key, sum_field


@dataclass(frozen=True)
class Quality(Result):
    """The panoptic quality of one category, or its mean over several.

    Examples
    --------
    >>> from matchdown import metrics
    >>> cat = metrics.panoptic_quality([1, 2], [1, 0], {1: "cat", 2: "cat"}, {1: "cat"}).categories["cat"]
    >>> cat.tp, cat.fn, cat.sq
    (1, 1, 1.0)
    """

    pq: float
    """Panoptic quality. For one category it is `sq * rq`; a mean is not that product."""
    sq: float
    """Segmentation quality: the mean IoU of the matches, or 0 if there are segments and no match."""
    rq: float
    """Recognition quality: TP / (TP + FP / 2 + FN / 2)."""
    tp: int
    """The number of matched pairs."""
    fp: int
    """The number of unmatched predicted segments, except those mostly on void or crowd pixels."""
    fn: int
    """The number of unmatched true segments, except crowds."""
    iou_sum: float
    """The total IoU of the matches."""
    n_categories: int
    """The number of categories in the mean: those with any TP, FP or FN."""


@dataclass(frozen=True)
class PanopticQuality(Quality):
    """The result of `panoptic_quality`: the mean `Quality` over all categories, and that of each one.

    Examples
    --------
    >>> from matchdown import metrics
    >>> names = {1: "cat", 2: "sky"}
    >>> result = metrics.panoptic_quality([1, 2], [1, 0], names, names, things=["cat"])
    >>> result.pq, result.things.pq, result.stuff.pq
    (0.5, 1.0, 0.0)
    """

    categories: dict[Hashable, Quality] = field(repr=False)
    """Each category with any TP, FP or FN. The one category of instance PQ is None."""
    things: Quality | None = field(repr=False)
    """The mean over the categories in `things`, if that was given."""
    stuff: Quality | None = field(repr=False)
    """The mean over the other categories, if `things` was given."""
    _thing_categories: frozenset[Hashable] | None = field(repr=False)

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> PanopticQuality:
        if len({result._thing_categories for result in results}) > 1:
            raise InvalidOptionError("results must all have the same things to be pooled", option="results")
        image_qualities = group_by_key([result.categories for result in results])
        pooled = {
            category: pool_category(qualities, empty) for category, qualities in image_qualities.items()
        }
        return _summarize_categories(pooled, results[0]._thing_categories, empty)


def _build_quality(tp: int, fp: int, fn: int, iou_sum: float, empty: float) -> Quality:
    """Return the `Quality` of one category from its counts."""
    denominator = tp + (fp + fn) / 2
    sq = compute_ratio(iou_sum, tp, 0.0 if denominator else empty)
    pq = compute_ratio(iou_sum, denominator, empty)
    rq = compute_ratio(tp, denominator, empty)
    return Quality(pq, sq, rq, tp, fp, fn, iou_sum, n_categories=int(denominator > 0))


def pool_category(qualities: Sequence[Quality], empty: float) -> Quality:
    """Return the `Quality` of one category from the summed counts of its per-image `qualities`."""
    totals = {name: sum_field(qualities, name) for name in ("tp", "fp", "fn", "iou_sum")}
    return _build_quality(**totals, empty=empty)


def _compute_mean_quality(qualities: Sequence[Quality], empty: float) -> Quality:
    totals = {name: sum_field(qualities, name) for name in ("tp", "fp", "fn", "iou_sum", "n_categories")}
    return Quality(
        pq=compute_ratio(sum_field(qualities, "pq"), len(qualities), empty),
        sq=compute_ratio(sum_field(qualities, "sq"), len(qualities), empty),
        rq=compute_ratio(sum_field(qualities, "rq"), len(qualities), empty),
        **totals,
    )


def _summarize_categories(
    qualities: dict[Hashable, Quality], thing_categories: frozenset[Hashable] | None, empty: float
) -> PanopticQuality:
    def compute_subset_mean(is_thing: bool) -> Quality | None:
        if thing_categories is None:
            return None
        subset = [
            quality for category, quality in qualities.items() if (category in thing_categories) == is_thing
        ]
        return _compute_mean_quality(subset, empty)

    return PanopticQuality(
        **vars(_compute_mean_quality(list(qualities.values()), empty)),
        categories=qualities,
        things=compute_subset_mean(is_thing=True),
        stuff=compute_subset_mean(is_thing=False),
        _thing_categories=thing_categories,
    )


def compute_instance_quality(table: OverlapTable, empty: float) -> Quality:
    """Return the `Quality` of all objects as one category. `table` must exclude the background."""
    matched_ious = table.iou[2 * table.intersections > table.unions]
    tp = len(matched_ious)
    fp = len(table.pred.ids) - tp
    fn = len(table.truth.ids) - tp
    return _build_quality(tp, fp, fn, float(matched_ious.sum()), empty)


def _encode_categories(
    segment_ids: Array, categories: Any, code_by_category: dict[Hashable, int], name: str
) -> Array:
    """Return the integer category code of each segment, and add new categories to `code_by_category`."""
    if not isinstance(categories, Mapping):
        raise OptionTypeError(
            f"{name} must map segment ids to categories, such as {{7: 'cat'}}, "
            f"got type {type(categories).__name__}",
            option=name,
        )
    try:
        segment_categories = [categories[segment_id] for segment_id in segment_ids.tolist()]
    except KeyError as error:
        raise InvalidOptionError(
            f"{name} has no category for segment {error}, which is in the map", option=name
        ) from None
    codes = [code_by_category.setdefault(category, len(code_by_category)) for category in segment_categories]
    return np.array(codes, np.int64)


def _compute_category_qualities(
    table: OverlapTable, true_categories: Any, pred_categories: Any, crowd_ids: set[int], empty: float
) -> dict[Hashable, Quality]:
    """Return the `Quality` of each category. `table` must exclude the void label 0."""
    truth, pred = table.truth, table.pred
    intersections = table.intersections
    code_by_category: dict[Hashable, int] = {}
    true_codes = _encode_categories(truth.ids, true_categories, code_by_category, "true_categories")
    pred_codes = _encode_categories(pred.ids, pred_categories, code_by_category, "pred_categories")
    is_crowd = np.array([segment_id in crowd_ids for segment_id in truth.ids.tolist()], bool)

    void_overlaps = pred.areas - sum_by_index(pred.label_indices, intersections, len(pred.ids))
    unions = table.unions - void_overlaps[pred.label_indices]
    is_same_category = true_codes[truth.label_indices] == pred_codes[pred.label_indices]
    is_crowd_pair = is_crowd[truth.label_indices]
    is_match = is_same_category & ~is_crowd_pair & (2 * intersections > unions)
    crowd_overlaps = sum_by_index(
        pred.label_indices, intersections * (is_same_category & is_crowd_pair), len(pred.ids)
    )
    is_false_positive = 2 * (void_overlaps + crowd_overlaps) <= pred.areas
    is_false_positive[pred.label_indices[is_match]] = False

    matched_codes = true_codes[truth.label_indices[is_match]]
    category_count = len(code_by_category)
    tp = np.bincount(matched_codes, minlength=category_count)
    fp = np.bincount(pred_codes[is_false_positive], minlength=category_count)
    fn = np.bincount(true_codes[~is_crowd], minlength=category_count) - tp
    iou_sums = np.bincount(matched_codes, intersections[is_match] / unions[is_match], category_count)
    return {
        category: _build_quality(int(tp[code]), int(fp[code]), int(fn[code]), float(iou_sums[code]), empty)
        for category, code in code_by_category.items()
    }


def panoptic_quality(
    truth: ArrayLike,
    pred: ArrayLike,
    true_categories: Mapping[int, Hashable] | None = None,
    pred_categories: Mapping[int, Hashable] | None = None,
    *,
    crowd: Iterable[int] = (),
    things: Iterable[Hashable] | None = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> PanopticQuality:
    """Return panoptic quality by COCO's rules, or instance PQ if there are no categories.

    Segments of one category match at an IoU above 0.5. With categories, id 0 is void: a prediction's
    pixels on true void are excluded from its IoU, and an unmatched prediction is not a false positive if
    over half of it overlaps void or crowds of its category. Without categories there is one class, and 0 is
    background.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    true_categories : mapping, optional
        The category of every segment id in `truth`. Ids without pixels are ignored.
    pred_categories : mapping, optional
        The category of every segment id in `pred`. Ids without pixels are ignored.
    crowd : iterable of int
        The ids of the true segments that are crowds.
    things : iterable, optional
        The categories that are things. The others are stuff.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    PanopticQuality

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.
    InvalidOptionError
        If a segment has no category, or `crowd` or `things` is passed without categories.

    References
    ----------
    Kirillov et al. (2019), Panoptic segmentation. arXiv:1801.00868

    Examples
    --------
    >>> from matchdown import metrics
    >>> truth, pred = [0, 1, 1, 1], [2, 2, 2, 2]
    >>> metrics.panoptic_quality(truth, pred).pq
    0.75
    >>> metrics.panoptic_quality(truth, pred, {1: "cat"}, {2: "cat"}).pq
    1.0
    """
    crowd_ids = set(parse_int_tuple(crowd, "crowd"))
    if things is not None and (not is_sequence(things) or isinstance(things, Mapping)):
        raise OptionTypeError(
            f"things must list the categories that are things, not {things!r}", option="things"
        )
    thing_categories = None if things is None else frozenset(things)
    table = compute_overlap(truth, pred, threads).drop_background()
    if true_categories is not None or pred_categories is not None:
        qualities = _compute_category_qualities(table, true_categories, pred_categories, crowd_ids, empty)
    elif crowd_ids or things is not None:
        raise InvalidOptionError(
            "crowd and things require true_categories and pred_categories",
            option="crowd" if crowd_ids else "things",
        )
    else:
        qualities = {None: compute_instance_quality(table, empty)}
    nonempty_qualities = {
        category: quality for category, quality in qualities.items() if quality.n_categories
    }
    return _summarize_categories(nonempty_qualities, thing_categories, empty)
