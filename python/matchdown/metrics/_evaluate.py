"""All label metrics, computed from one overlap table."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ..errors import InvalidOptionError
from ._arguments import Labels, parse_ignored_labels
from ._classes import ClassMeans, SparseConfusionMatrix
from ._instances import (
    RatioTerms,
    compute_aji_terms,
    compute_mma_terms,
    compute_seg_terms,
    compute_sparse_jaccard_terms,
)
from ._objects import (
    DEFAULT_THRESHOLDS,
    Detection,
    IouMatcher,
    MatchCurve,
    build_detection,
    parse_scaled_threshold,
    parse_scaled_thresholds,
)
from ._overlap import compute_overlap
from ._panoptic import Quality, compute_instance_quality, pool_category
from ._partitions import PartitionErrors, PartitionSums
from ._pixels import ConfusionCounts, PixelScores
from ._results import POOLED_MEAN_MESSAGE, compute_ratio

RATIO_METRICS = {
    "sparse_jaccard": compute_sparse_jaccard_terms,
    "seg": compute_seg_terms,
    "aji": compute_aji_terms,
    "mma": compute_mma_terms,
}
COUNT_FIELDS = ("n_true", "n_pred", "tp", "fp", "fn")
QUALITY_FIELDS = ("pq", "sq", "rq")
FOREGROUND_FIELDS = ("iou", "dice", "precision", "recall", "accuracy")
REPR_WIDTH = 100
REPR_INDENT = "    "


def _get_field_names(result_type: type) -> tuple[str, ...]:
    return tuple([result_field.name for result_field in fields(result_type)])


# The fields of `Scores`, grouped by their interpretation of the ids. Each value is (heading, field names).
METRIC_GROUPS = {
    "classes": (
        "Ids as classes (a label must have the same value in both maps)",
        _get_field_names(ClassMeans),
    ),
    "objects": (
        "Ids as objects (their values do not matter)",
        (*_get_field_names(Detection), "mean_accuracy", *QUALITY_FIELDS, *RATIO_METRICS),
    ),
    "neurons": ("Ids as objects, split and merged (0 is perfect)", _get_field_names(PartitionErrors)),
    "foreground": (
        "Foreground only (all labels but 0 are taken as one)",
        tuple([f"foreground_{name}" for name in FOREGROUND_FIELDS]),
    ),
}


class PoolingState(NamedTuple):
    """The statistics that `pool` requires in addition to the public fields of `Scores`."""

    matching_options: tuple[int, bool]  # (scaled threshold, strict)
    pixel_scores: PixelScores
    confusion_matrix: SparseConfusionMatrix
    quality: Quality
    partition_sums: PartitionSums
    ratio_terms: dict[str, RatioTerms]

    @classmethod
    def pool(cls, states: Sequence[PoolingState], empty: float) -> PoolingState:
        if len({state.matching_options for state in states}) > 1:
            raise InvalidOptionError(
                "results must all have the same threshold and strict to be pooled", option="results"
            )
        return cls(
            states[0].matching_options,
            PixelScores._pool([state.pixel_scores for state in states], empty),
            SparseConfusionMatrix.pool([state.confusion_matrix for state in states]),
            pool_category([state.quality for state in states], empty),
            PartitionSums.pool([state.partition_sums for state in states]),
            {name: RatioTerms.pool([state.ratio_terms[name] for state in states]) for name in RATIO_METRICS},
        )


@dataclass(frozen=True, repr=False)
class Scores(PartitionErrors, Detection, ClassMeans):
    """The result of `evaluate`: every label metric, under each interpretation of the ids.

    Only a subset applies to any one pair of maps. The fields of `ClassMeans` interpret ids as classes.
    The other fields, including those of `Detection` and `PartitionErrors`, interpret ids as objects, and
    are invariant under a permutation of the non-zero ids. `repr` groups the fields by interpretation.
    `as_dict()` returns the scalar fields by name.

    Examples
    --------
    >>> from matchdown import metrics
    >>> row = metrics.evaluate([0, 1, 1], [0, 1, 0]).as_dict()
    >>> row["tp"], row["seg"], row["mma"]
    (1, 0.0, 0.5)
    """

    mean_accuracy: float
    """The mean of `accuracy` over the thresholds of `curve`."""
    sparse_jaccard: float
    """See `sparse_jaccard`."""
    seg: float
    """See `seg`."""
    aji: float
    """See `aji`."""
    mma: float
    """See `mma`."""
    pq: float
    """Instance PQ, which always matches at an IoU above 0.5."""
    sq: float
    """The mean IoU of the matches of `pq`."""
    rq: float
    """The F1 score of the matches of `pq`."""
    foreground_iou: float
    """The IoU of the non-zero pixels, regardless of their labels."""
    foreground_dice: float
    """The Dice coefficient of the non-zero pixels."""
    foreground_precision: float
    """The fraction of predicted foreground that is true."""
    foreground_recall: float
    """The fraction of true foreground that is predicted."""
    foreground_accuracy: float
    """The fraction of pixels where the maps agree on foreground or background."""
    curve: MatchCurve = field(repr=False, compare=False)
    """The matching at each of the thresholds."""
    _pooling_state: PoolingState | None = field(repr=False, compare=False)

    def __repr__(self) -> str:
        lines = ["Scores("]
        for heading, names in METRIC_GROUPS.values():
            entries = ", ".join(
                f"{name}={getattr(self, name):{'' if name in COUNT_FIELDS else '.4g'}}" for name in names
            )
            lines.append(f"  {heading}:")
            lines += textwrap.wrap(
                entries, REPR_WIDTH, initial_indent=REPR_INDENT, subsequent_indent=REPR_INDENT
            )
        return "\n".join([*lines, ")"])

    @property
    def class_iou(self) -> dict[int, float]:
        """The IoU of each class in `mean_iou`. It is not available on `Dataset.mean`."""
        if self._pooling_state is None:
            raise AttributeError("Dataset.mean has no class_iou: use Dataset.pooled.class_iou")
        return self._pooling_state.confusion_matrix.compute_class_iou()

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> Scores:
        if any(result._pooling_state is None for result in results):
            raise InvalidOptionError(POOLED_MEAN_MESSAGE, option="results")
        state = PoolingState.pool([result._pooling_state for result in results], empty)
        curve = MatchCurve._pool([result.curve for result in results], empty)
        return _build_scores(Detection._pool(results, empty), curve, state, empty)


def _build_scores(detection: Detection, curve: MatchCurve, state: PoolingState, empty: float) -> Scores:
    ratios: dict[str, Any] = {name: compute_ratio(*terms, empty) for name, terms in state.ratio_terms.items()}
    return Scores(
        **state.confusion_matrix.compute_means(empty),
        **vars(detection),
        **vars(state.partition_sums.compute_errors(empty)),
        **ratios,
        mean_accuracy=curve.mean_accuracy,
        **{name: getattr(state.quality, name) for name in QUALITY_FIELDS},
        **{f"foreground_{name}": getattr(state.pixel_scores, name) for name in FOREGROUND_FIELDS},
        curve=curve,
        _pooling_state=state,
    )


def evaluate(
    truth: ArrayLike,
    pred: ArrayLike,
    threshold: float = 0.5,
    *,
    thresholds: Iterable[float] = DEFAULT_THRESHOLDS,
    strict: bool = False,
    ignore: Labels = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> Scores:
    """Return every label metric, reading the maps once.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map. To score the connected components of a mask, pass `label_regions(mask)`.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    threshold : float
        The minimum IoU of a match. It is rounded to nine decimals.
    thresholds : sequence of float
        The IoU thresholds of the curve. The default is 0.5, 0.55, ..., 0.95.
    strict : bool
        Require an IoU strictly above the threshold, as panoptic quality and Zhang, Ou and Choi (2026) do.
    ignore : int or sequence of int, optional
        Pixels with one of these labels in `truth` are excluded from all metrics. Any other pixel that is
        predicted as one of them is a false negative.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    Scores

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    These maps have the same objects, but only the background has the correct class.

    >>> from matchdown import metrics
    >>> scores = metrics.evaluate([0, 0, 1, 2], [0, 0, 2, 1])
    >>> scores.f1, scores.overall_accuracy, scores.mean_dice_without_background
    (1.0, 0.5, 0.0)
    """
    scaled_threshold = parse_scaled_threshold(threshold)
    scaled_thresholds = parse_scaled_thresholds(thresholds)
    ignored_labels = parse_ignored_labels(ignore)

    # The partition metrics treat an ignored label in `pred` as a segment. The other metrics remove it.
    partition_table = compute_overlap(truth, pred, threads).drop_true_labels(ignored_labels)
    class_table = partition_table.remove_ignored_labels(ignored_labels)
    object_table = class_table.drop_background()
    matcher = IouMatcher(object_table, strict)
    foreground_counts = ConfusionCounts.from_areas(
        pixel_count=int(class_table.truth.areas.sum()),
        true_area=int(object_table.truth.areas.sum()),
        pred_area=int(object_table.pred.areas.sum()),
        intersection=int(object_table.intersections.sum()),
    )
    state = PoolingState(
        (scaled_threshold, strict),
        foreground_counts.compute_scores(empty),
        SparseConfusionMatrix.from_overlap(class_table),
        compute_instance_quality(object_table, empty),
        PartitionSums.from_overlap(partition_table),
        {name: compute_terms(object_table) for name, compute_terms in RATIO_METRICS.items()},
    )
    match_count = len(matcher.match_pairs(scaled_threshold))
    detection = build_detection(matcher.n_true, matcher.n_pred, match_count, empty)
    return _build_scores(detection, matcher.compute_curve(scaled_thresholds, empty), state, empty)
