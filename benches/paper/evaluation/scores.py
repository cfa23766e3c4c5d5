"""Scores of each method and factor over a dataset."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

import matchdown as md
from matchdown import metrics

from .data import Sample
from .methods import METHODS, PAPER_OPTIONS, VARIANTS, Source

type Run = tuple[str, int]  # a method and a factor


@dataclass
class Score:
    totals: md.Totals = field(default_factory=md.Totals)
    n_labels: int = 0
    n_labels_lost: int = 0
    qualities: list = field(default_factory=list)

    def add(self, sample: Sample, source: Source, target: np.ndarray, factor: int) -> None:
        self.totals += md.Totals.of(
            md.audit(source.ids, target, factor, background=source.background, **PAPER_OPTIONS)
        )
        object_labels = np.setdiff1d(source.label_by_id[1:], sample.background)
        labels = source.label_by_id[target]
        self.n_labels += len(object_labels)
        self.n_labels_lost += len(np.setdiff1d(object_labels, labels))
        self.qualities.append(
            _compute_panoptic_quality(sample, md.upsample(labels, sample.labels.shape, factor))
        )


def _compute_panoptic_quality(sample: Sample, reconstruction: np.ndarray) -> metrics.PanopticQuality:
    if sample.segments is None:
        return metrics.panoptic_quality(sample.labels, reconstruction)
    categories = {segment["id"]: segment["category_id"] for segment in sample.segments}
    crowds = sample.background[1:]
    return metrics.panoptic_quality(sample.labels, reconstruction, categories, categories, crowd=crowds)


def compute_scores(samples: Iterable[Sample], runs: Iterable[Run]) -> dict[Run, Score]:
    scores = {run: Score() for run in runs}
    methods = METHODS | VARIANTS
    for sample in samples:
        source = Source.from_labels(sample.labels, sample.background, void_last=sample.segments is not None)
        for (method, factor), total in scores.items():
            total.add(sample, source, methods[method](source, factor), factor)
    return scores


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan


# Each measure's function, and the number of decimals to print.
MEASURES: dict[str, tuple[Callable[[Score], float], int]] = {
    "regions": (lambda score: score.totals.n_regions, 0),
    "lost": (lambda score: score.totals.n_lost, 0),
    "lower bound": (lambda score: score.totals.lower_bound, 0),
    "lost %": (lambda score: 100 * _divide_or_nan(score.totals.n_lost, score.totals.n_regions), 2),
    "x bound": (lambda score: _divide_or_nan(score.totals.n_lost, score.totals.lower_bound), 1),
    "large lost per 1,000": (
        lambda score: 1000 * _divide_or_nan(score.totals.n_large_lost, score.totals.n_regions),
        1,
    ),
    "reachable %": (lambda score: 100 * _divide_or_nan(score.totals.n_reachable, score.totals.n_regions), 1),
    "reconstructed %": (
        lambda score: 100 * _divide_or_nan(score.totals.n_reconstructed, score.totals.n_reachable),
        1,
    ),
    "labels lost %": (lambda score: 100 * _divide_or_nan(score.n_labels_lost, score.n_labels), 3),
    "spurious": (lambda score: score.totals.n_spurious, 0),
    "cells changed %": (lambda score: 100 * _divide_or_nan(score.totals.n_changed, score.totals.n_cells), 3),
    "agreement %": (lambda score: 100 * score.totals.agreement, 2),
    "PQ": (lambda score: 100 * metrics.pool(score.qualities).pooled.pq, 1),
}
