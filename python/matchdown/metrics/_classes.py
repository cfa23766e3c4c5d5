"""Metrics for semantic segmentation, where equal values in `truth` and `pred` denote the same class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.pixels import mask_labels
from .._typing import Array
from ..errors import InvalidOptionError, SizeLimitError
from ._arguments import Groups, Labels, concatenate_ids, parse_groups, parse_ignored_labels
from ._overlap import OverlapTable, compute_overlap, sum_by_index
from ._results import POOLED_MEAN_MESSAGE, Result, compute_ratio

# A dense confusion matrix with this many classes takes 2 GB. More labels than this are instance ids.
MAX_CONFUSION_CLASSES = 16384


class SparseConfusionMatrix(NamedTuple):
    """A confusion matrix in coordinate format.

    `pixel_counts[i]` pixels have the true class `ids[rows[i]]` and the predicted class `ids[columns[i]]`.
    A row sums to less than its entry in `true_areas` if an ignored label was predicted in that class.
    """

    ids: Array
    true_areas: Array
    rows: Array
    columns: Array
    pixel_counts: Array

    @classmethod
    def from_overlap(cls, table: OverlapTable) -> SparseConfusionMatrix:
        ids, class_indices = np.unique(
            concatenate_ids([table.truth.ids, table.pred.ids]), return_inverse=True
        )
        true_class_indices = class_indices[: len(table.truth.ids)]
        pred_class_indices = class_indices[len(table.truth.ids) :]
        return cls(
            ids,
            true_areas=sum_by_index(true_class_indices, table.truth.areas, len(ids)),
            rows=true_class_indices[table.truth.label_indices],
            columns=pred_class_indices[table.pred.label_indices],
            pixel_counts=table.intersections,
        )

    @classmethod
    def pool(cls, matrices: Sequence[SparseConfusionMatrix]) -> SparseConfusionMatrix:
        """Return the sum of `matrices` over the union of their classes."""
        if len(matrices) == 1:
            return matrices[0]
        id_arrays = [matrix.ids for matrix in matrices]
        ids, class_indices = np.unique(concatenate_ids(id_arrays), return_inverse=True)
        class_count = len(ids)
        split_offsets = np.cumsum([len(id_array) for id_array in id_arrays[:-1]], dtype=int)
        flat_indices = [
            index_map[matrix.rows] * class_count + index_map[matrix.columns]
            for index_map, matrix in zip(np.split(class_indices, split_offsets), matrices, strict=True)
        ]
        unique_flat_indices, entry_indices = np.unique(np.concatenate(flat_indices), return_inverse=True)
        true_areas = np.concatenate([matrix.true_areas for matrix in matrices])
        pixel_counts = np.concatenate([matrix.pixel_counts for matrix in matrices])
        return cls(
            ids,
            true_areas=sum_by_index(class_indices, true_areas, class_count),
            rows=unique_flat_indices // class_count,
            columns=unique_flat_indices % class_count,
            pixel_counts=sum_by_index(entry_indices, pixel_counts, len(unique_flat_indices)),
        )

    def compute_class_areas(self) -> tuple[Array, Array, Array]:
        """Return the true area, the predicted area and the intersection of each class, in pixels."""
        pred_areas = sum_by_index(self.columns, self.pixel_counts, len(self.ids))
        diagonal_counts = self.pixel_counts * (self.rows == self.columns)
        return self.true_areas, pred_areas, sum_by_index(self.rows, diagonal_counts, len(self.ids))

    def compute_group_areas(self, labels: Sequence[int]) -> tuple[int, int, int]:
        """Return the true area, the predicted area and the intersection of `labels` merged into one class."""
        is_member = mask_labels(self.ids, labels)
        is_pred_member = is_member[self.columns]
        true_area = self.true_areas[is_member].sum()
        pred_area = self.pixel_counts[is_pred_member].sum()
        intersection = self.pixel_counts[is_pred_member & is_member[self.rows]].sum()
        return int(true_area), int(pred_area), int(intersection)

    def to_dense(self) -> Array:
        class_count = len(self.ids)
        if class_count > MAX_CONFUSION_CLASSES:
            raise SizeLimitError(
                f"a confusion matrix supports up to {MAX_CONFUSION_CLASSES} classes, not {class_count}: "
                "for instance ids, use match_objects"
            )
        matrix = np.zeros((class_count, class_count), np.int64)
        matrix[self.rows, self.columns] = self.pixel_counts
        return matrix

    def list_labels(self) -> list[int]:
        return list(map(int, self.ids.tolist()))

    def compute_class_iou(self) -> dict[int, float]:
        true_areas, pred_areas, intersections = self.compute_class_areas()
        ious = intersections / (true_areas + pred_areas - intersections)
        return dict(zip(self.list_labels(), ious.tolist(), strict=True))

    def compute_means(self, empty: float) -> dict[str, Any]:
        """Return the fields of `ClassMeans` by name."""
        true_areas, pred_areas, intersections = self.compute_class_areas()
        ious = intersections / (true_areas + pred_areas - intersections)
        dice_scores = 2 * intersections / (true_areas + pred_areas)
        is_foreground = self.ids != 0
        is_in_truth = true_areas > 0
        scores_by_field = {
            "mean_iou": ious,
            "mean_dice": dice_scores,
            "mean_iou_without_background": ious[is_foreground],
            "mean_dice_without_background": dice_scores[is_foreground],
            "mean_class_accuracy": intersections[is_in_truth] / true_areas[is_in_truth],
        }
        means = {
            name: compute_ratio(scores.sum(), len(scores), empty) for name, scores in scores_by_field.items()
        }
        return means | {"overall_accuracy": compute_ratio(intersections.sum(), true_areas.sum(), empty)}


@dataclass(frozen=True)
class ClassMeans(Result):
    """The scalar metrics that interpret ids as classes. A label must have the same value in both maps.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.class_scores([0, 0, 1, 2], [0, 0, 1, 1])
    >>> scores.mean_iou, scores.mean_iou_without_background
    (0.5, 0.25)
    """

    mean_iou: float
    """The mean IoU over the classes in either map. Class 0 counts, as in scene parsing."""
    mean_dice: float
    """The mean Dice coefficient over the same classes."""
    mean_iou_without_background: float
    """The mean IoU over the classes other than 0."""
    mean_dice_without_background: float
    """The mean Dice coefficient over the classes other than 0, as in medical imaging."""
    overall_accuracy: float
    """The fraction of pixels that are classified correctly."""
    mean_class_accuracy: float
    """The mean over the true classes, 0 included, of their recall."""


@dataclass(frozen=True)
class ClassScores(ClassMeans):
    """The result of `class_scores`. Dict keys are the classes in ascending order, followed by the groups.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.class_scores([0, 0, 7], [0, 7, 7])
    >>> scores.labels, scores.confusion.tolist()
    ([0, 7], [[1, 1], [0, 1]])
    """

    dice: dict[int | str, float] = field(repr=False)
    """2 TP / (2 TP + FP + FN)."""
    iou: dict[int | str, float] = field(repr=False)
    """TP / (TP + FP + FN)."""
    recall: dict[int | str, float] = field(repr=False)
    """TP / (TP + FN), also called the accuracy of the class."""
    true_pixels: dict[int | str, int] = field(repr=False)
    """TP + FN."""
    pred_pixels: dict[int | str, int] = field(repr=False)
    """TP + FP."""
    _sparse_matrix: SparseConfusionMatrix | None = field(repr=False, compare=False)
    _groups: dict[str, tuple[int, ...]] | None = field(repr=False, compare=False)

    @property
    def labels(self) -> list[int]:
        """The classes in either map, in ascending order. They index the rows and columns of `confusion`."""
        return [key for key in self.dice if not isinstance(key, str)]

    @property
    def confusion(self) -> Array:
        """The K by K matrix of pixel counts, with the truth in rows. Ignored labels have no row or column."""
        if self._sparse_matrix is None:
            raise AttributeError("Dataset.mean has no confusion matrix: use Dataset.pooled.confusion")
        return self._sparse_matrix.to_dense()

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> ClassScores:
        if any(result._sparse_matrix is None for result in results):
            raise InvalidOptionError(POOLED_MEAN_MESSAGE, option="results")
        groups = results[0]._groups
        if any(result._groups != groups for result in results):
            raise InvalidOptionError("results must all have the same groups to be pooled", option="results")
        matrix = SparseConfusionMatrix.pool([result._sparse_matrix for result in results])
        return _build_class_scores(matrix, groups, empty)


@dataclass(frozen=True)
class CompactClassScores(ClassMeans):
    """`ClassScores` without its dicts, which take most of the time and memory for a map of instance ids."""

    _sparse_matrix: SparseConfusionMatrix = field(repr=False, compare=False)

    @classmethod
    def from_matrix(cls, matrix: SparseConfusionMatrix, empty: float = math.nan) -> CompactClassScores:
        return cls(**matrix.compute_means(empty), _sparse_matrix=matrix)

    def expand(self, groups: Mapping[str, tuple[int, ...]], *, only_groups: bool = False) -> ClassScores:
        """Return the scores with dict entries for `groups` and, unless `only_groups`, for the classes."""
        return _build_class_scores(self._sparse_matrix, groups, math.nan, only_groups=only_groups)

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> CompactClassScores:
        return cls.from_matrix(
            SparseConfusionMatrix.pool([result._sparse_matrix for result in results]), empty
        )


def compute_confusion(
    truth: ArrayLike, pred: ArrayLike, ignored_labels: tuple[int, ...], threads: int | None
) -> SparseConfusionMatrix:
    table = compute_overlap(truth, pred, threads).remove_ignored_labels(ignored_labels)
    return SparseConfusionMatrix.from_overlap(table)


def _build_class_scores(
    matrix: SparseConfusionMatrix,
    groups: Mapping[str, tuple[int, ...]],
    empty: float,
    *,
    only_groups: bool = False,
) -> ClassScores:
    means = matrix.compute_means(empty)
    keys = [*(() if only_groups else matrix.list_labels()), *groups]
    group_areas = np.array([matrix.compute_group_areas(labels) for labels in groups.values()], np.int64)
    class_areas = [] if only_groups else [matrix.compute_class_areas()]
    true_areas, pred_areas, intersections = np.hstack([*class_areas, group_areas.reshape(-1, 3).T])

    def index_by_key(values: Array) -> dict[Any, Any]:
        return dict(zip(keys, values.tolist(), strict=True))

    def compute_ratios(numerators: Array, denominators: Array) -> dict[Any, Any]:
        ratios = np.full(len(keys), empty, float)
        return index_by_key(np.divide(numerators, denominators, out=ratios, where=denominators > 0))

    return ClassScores(
        **means,
        dice=compute_ratios(2 * intersections, true_areas + pred_areas),
        iou=compute_ratios(intersections, true_areas + pred_areas - intersections),
        recall=compute_ratios(intersections, true_areas),
        true_pixels=index_by_key(true_areas),
        pred_pixels=index_by_key(pred_areas),
        _sparse_matrix=matrix,
        _groups=dict(groups),
    )


def class_scores(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    groups: Groups = None,
    ignore: Labels = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> ClassScores:
    """Score maps of classes: Dice and IoU by class, their means, accuracies and the confusion matrix.

    Parameters
    ----------
    truth : array_like
        The ground-truth map of classes.
    pred : array_like
        The predicted map, with the same shape as `truth`. Equal values denote the same class.
    groups : mapping, optional
        Named sets of classes that are also scored as one class, such as `{"TC": [1, 4]}`. The means exclude
        them.
    ignore : int or sequence of int, optional
        Pixels with one of these labels in `truth` are excluded. Any other pixel that is predicted as one of
        them is a false negative.
    empty : float
        The value of 0/0.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    ClassScores

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.class_scores([0, 1, 4, 2], [0, 4, 1, 2], groups={"TC": [1, 4]})
    >>> scores.dice
    {0: 1.0, 1: 0.0, 2: 1.0, 4: 0.0, 'TC': 1.0}
    >>> scores.overall_accuracy
    0.5
    """
    ignored_labels = parse_ignored_labels(ignore)
    labels_by_group = parse_groups(groups)
    return _build_class_scores(
        compute_confusion(truth, pred, ignored_labels, threads), labels_by_group, empty
    )


def class_iou(
    truth: ArrayLike, pred: ArrayLike, *, ignore: Labels = None, threads: int | None = None
) -> dict[int, float]:
    """Return the IoU of each class that is in either map.

    Parameters
    ----------
    truth : array_like
        The ground-truth map of classes.
    pred : array_like
        The predicted map, with the same shape as `truth`. Equal values denote the same class.
    ignore : int or sequence of int, optional
        Pixels with one of these labels in `truth` are excluded. Any other pixel that is predicted as one of
        them is a false negative.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    dict
        The IoU of each label, in ascending order of label.

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.class_iou([0, 0, 1, 2], [0, 1, 1, 2])
    {0: 0.5, 1: 0.5, 2: 1.0}
    """
    return compute_confusion(truth, pred, parse_ignored_labels(ignore), threads).compute_class_iou()


def mean_iou(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    ignore: Labels = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> float:
    """Return the mean IoU over the classes that are in either map. Class 0 counts.

    Parameters
    ----------
    truth : array_like
        The ground-truth map of classes.
    pred : array_like
        The predicted map, with the same shape as `truth`. Equal values denote the same class.
    ignore : int or sequence of int, optional
        Pixels with one of these labels in `truth` are excluded. Any other pixel that is predicted as one of
        them is a false negative.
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
    >>> metrics.mean_iou([0, 1, 1, 255], [0, 1, 255, 0], ignore=255)
    0.75
    """
    iou_by_class = class_iou(truth, pred, ignore=ignore, threads=threads)
    return compute_ratio(np.sum(list(iou_by_class.values())), len(iou_by_class), empty)
