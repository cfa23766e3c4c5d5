"""The sparse contingency table of `truth` and `pred`, from which all object metrics are computed."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._arrays.core_rules import make_default_rules
from .._arrays.labels import from_bits
from .._arrays.pixels import as_ids, mask_labels, view_as_bits
from .._core import metrics as core
from .._options.validation import parse_thread_count
from .._typing import Array
from ._arguments import flatten_pair


def sum_by_index(indices: Array, pixel_counts: Array, length: int) -> Array:
    """Sum `pixel_counts` by `indices`. `np.bincount` accumulates in float64, which is exact below 2**53."""
    return np.bincount(indices, pixel_counts, length).astype(np.int64)


class Marginal(NamedTuple):
    """One axis of an `OverlapTable`: the labels of either `truth` or `pred`."""

    ids: Array  # In ascending order.
    areas: Array  # The pixel count of each id.
    label_indices: Array  # For each pair in the table, the index of its label in `ids`.

    def select_labels(self, label_mask: Array, pair_indices: Array) -> Marginal:
        """Keep the labels in `label_mask` and the pairs at `pair_indices`. Areas are not recomputed."""
        index_map = label_mask.cumsum() - 1
        return Marginal(
            self.ids[label_mask], self.areas[label_mask], index_map[self.label_indices[pair_indices]]
        )


class OverlapTable:
    """The (true label, predicted label) pairs with a non-empty intersection, in lexicographic order."""

    def __init__(self, truth: Marginal, pred: Marginal, intersections: Array) -> None:
        self.truth = truth
        self.pred = pred
        self.intersections = intersections

    @cached_property
    def unions(self) -> Array:
        area_sums: Array = (
            self.truth.areas[self.truth.label_indices] + self.pred.areas[self.pred.label_indices]
        )
        return area_sums - self.intersections

    @cached_property
    def iou(self) -> Array:
        return self.intersections / self.unions

    def select_labels(self, true_label_mask: Array, pred_label_mask: Array) -> OverlapTable:
        pair_mask = true_label_mask[self.truth.label_indices] & pred_label_mask[self.pred.label_indices]
        pair_indices = pair_mask.nonzero()[0]
        return OverlapTable(
            self.truth.select_labels(true_label_mask, pair_indices),
            self.pred.select_labels(pred_label_mask, pair_indices),
            self.intersections[pair_indices],
        )

    def drop_background(self) -> OverlapTable:
        """Remove label 0 from both axes. The areas of the other labels are unchanged."""
        return self.select_labels(self.truth.ids != 0, self.pred.ids != 0)

    def drop_true_labels(self, labels: tuple[int, ...]) -> OverlapTable:
        """Remove the pixels whose true label is in `labels`, and recompute the predicted areas."""
        if not labels:
            return self
        true_label_mask = ~mask_labels(self.truth.ids, labels)
        remaining_counts = self.intersections * true_label_mask[self.truth.label_indices]
        pred_areas = sum_by_index(self.pred.label_indices, remaining_counts, len(self.pred.ids))
        table = OverlapTable(self.truth, self.pred._replace(areas=pred_areas), self.intersections)
        return table.select_labels(true_label_mask, pred_areas > 0)

    def remove_ignored_labels(self, labels: tuple[int, ...]) -> OverlapTable:
        """Apply `drop_true_labels`, and treat other pixels predicted as `labels` as having no prediction."""
        if not labels:
            return self
        table = self.drop_true_labels(labels)
        return table.select_labels(np.ones(len(table.truth.ids), bool), ~mask_labels(table.pred.ids, labels))


def compute_overlap(truth: Any, pred: Any, threads: int | None) -> OverlapTable:
    """Return the overlap table of all labels in `truth` and `pred`, including 0."""
    truth, pred = map(as_ids, flatten_pair(truth, pred))
    true_bits, pred_bits, rows, columns, intersections = core.build_table(
        view_as_bits(truth),
        view_as_bits(pred),
        make_default_rules(truth.dtype),
        make_default_rules(pred.dtype),
        parse_thread_count(threads),
    )
    true_areas = sum_by_index(rows, intersections, len(true_bits))
    pred_areas = sum_by_index(columns, intersections, len(pred_bits))
    return OverlapTable(
        Marginal(from_bits([true_bits], truth.dtype), true_areas, rows),
        Marginal(from_bits([pred_bits], pred.dtype), pred_areas, columns),
        intersections,
    )
