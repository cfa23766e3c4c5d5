"""A row for each object with its match, and the surface metrics of matched objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.pixels import as_ids
from .._options.schema import Options
from .._report.centroids import compute_centroids
from .._typing import Array
from ._arguments import flatten_pair
from ._objects import IouMatcher, parse_scaled_threshold
from ._overlap import compute_overlap
from ._results import Result, compute_ratio, sum_field
from ._surfaces import DistanceParams, SurfaceMetrics, clear_ignored_pixels


@dataclass(frozen=True)
class ObjectSurfaces(Result):
    """The means of the surface metrics over pairs of matched objects."""

    n_matched: int
    mean_hd95: float
    mean_surface_dice: float

    @classmethod
    def from_pairs(cls, pair_metrics: Sequence[SurfaceMetrics]) -> ObjectSurfaces:
        return cls._pool([cls(1, *metrics) for metrics in pair_metrics], math.nan)

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> ObjectSurfaces:
        results = [result for result in results if result.n_matched]
        match_count = sum_field(results, "n_matched")
        hd95_sum = math.fsum([result.mean_hd95 * result.n_matched for result in results])
        dice_sum = math.fsum([result.mean_surface_dice * result.n_matched for result in results])
        return cls(
            match_count,
            compute_ratio(hd95_sum, match_count, empty),
            compute_ratio(dice_sum, match_count, empty),
        )


class ObjectMatching:
    """The objects of `truth` and `pred`, matched as `evaluate` matches them."""

    def __init__(
        self,
        truth: Array,
        pred: Array,
        threshold: float,
        strict: bool,
        ignore: tuple[int, ...],
        threads: int | None,
    ) -> None:
        self._truth, self._pred = clear_ignored_pixels(truth, pred, ignore)
        self._threads = threads
        self._table = table = compute_overlap(self._truth, self._pred, threads).drop_background()
        pairs = IouMatcher(table, strict).match_pairs(parse_scaled_threshold(threshold))
        self._true_indices = table.truth.label_indices[pairs]
        self._pred_indices = table.pred.label_indices[pairs]
        self._iou = table.iou[pairs]

    def measure_surfaces(self, spacing: Any, tolerance: float | None) -> list[SurfaceMetrics]:
        """Return the surface metrics of each matched pair."""
        params = DistanceParams.from_arguments(self._truth, self._pred, spacing, tolerance, self._threads)
        truth, pred = map(as_ids, flatten_pair(self._truth, self._pred))
        true_ids = self._table.truth.ids[self._true_indices].tolist()
        pred_ids = self._table.pred.ids[self._pred_indices].tolist()
        return params.measure_labels(truth, pred, true_ids, pred_ids)

    def make_rows(self, pair_metrics: Sequence[SurfaceMetrics] | None) -> dict[str, Array]:
        """Return a row for each true object, and then for each unmatched prediction, with None for gaps."""
        truth, pred = self._table.truth, self._table.pred
        unmatched_indices = np.setdiff1d(np.arange(len(pred.ids)), self._pred_indices)
        true_rows = np.arange(len(truth.ids))
        unmatched_rows = len(truth.ids) + np.arange(len(unmatched_indices))
        matched_rows = self._true_indices
        pred_rows = np.concatenate([matched_rows, unmatched_rows])
        pred_indices = np.concatenate([self._pred_indices, unmatched_indices])

        def make_column(rows: Array, values: Any) -> Array:
            column = np.full(len(true_rows) + len(unmatched_rows), None)
            column[rows] = values
            return column

        columns = {
            "true_id": make_column(true_rows, truth.ids),
            "pred_id": make_column(pred_rows, pred.ids[pred_indices]),
            "iou": make_column(matched_rows, self._iou),
            "true_area": make_column(true_rows, truth.areas),
            "pred_area": make_column(pred_rows, pred.areas[pred_indices]),
        }
        options = Options(regions="labels", axes=range(self._truth.ndim), threads=self._threads)
        centroids = np.concatenate(
            [
                compute_centroids(self._truth, options),
                compute_centroids(self._pred, options)[unmatched_indices],
            ]
        )
        columns["centroid"] = centroids
        if pair_metrics is not None:
            for index, name in enumerate(SurfaceMetrics._fields):
                columns[name] = make_column(matched_rows, [metrics[index] for metrics in pair_metrics])
        return columns
