"""Cross-validated thresholds, and the scores of held-out images."""

from typing import NamedTuple

import numpy as np

import matchdown as md

from .data import FOLD_COUNT, split_fold

# Count error and Acc50 on BBBC039 at f=16, from Zhang, Ou and Choi (2026).
PUBLISHED = {
    ("affinity", "majority"): "13.05, 0.497",
    ("affinity", "strided"): "8.70, 0.070",
    ("affinity", "MatchDown-P"): "3.77, 0.425",
    ("star-convex", "majority"): "13.30, 0.872",
    ("star-convex", "strided"): "5.62, 0.799",
    ("star-convex", "MatchDown-P"): "3.35, 0.827",
}


class ImageScore(NamedTuple):
    fold: int
    n_true: int
    n_pred: int
    accuracy: float
    n_small: int  # true objects with fewer pixels than a cell
    n_small_matched: int


def score_folds(head, samples, paths):
    """Score each held-out image with the setting that minimizes the count error on the other folds."""
    folds = []
    for fold, path in enumerate(paths):
        with np.load(path) as predictions:
            folds.append([(labels, predictions[name]) for name, _, labels in split_fold(samples, fold)[1]])
    errors = np.array([sum(compute_count_errors(head, *image) for image in images) for images in folds])
    settings = [head.settings[np.argmin(errors.sum(axis=0) - fold_errors)] for fold_errors in errors]
    scores = [
        score_image(fold, labels, head.decode(prediction, labels.shape, setting), head.factor**2)
        for fold, setting in enumerate(settings)
        for labels, prediction in folds[fold]
    ]
    return settings, scores


def compute_count_errors(head, labels, prediction):
    """Return the error at each of the head's settings. Decoders number instances without gaps."""
    counts = [int(head.decode(prediction, labels.shape, setting).max()) for setting in head.settings]
    return abs(np.array(counts) - np.count_nonzero(np.unique(labels)))


def score_image(fold, labels, instances, cell_area):
    matches = md.metrics.match_objects(labels, instances, 0.5, strict=True)
    ids, areas = np.unique(labels[labels != 0], return_counts=True)
    small_ids = ids[areas < cell_area]
    n_small_matched = np.isin(small_ids, matches.pairs[:, 0]).sum()
    return ImageScore(fold, matches.n_true, matches.n_pred, matches.accuracy, len(small_ids), n_small_matched)


def summarize_scores(settings, scores):
    """Return one row of the table, by heading."""
    fold, n_true, n_pred, accuracy, n_small, n_small_matched = np.transpose(scores)
    counts = md.metrics.count_scores(n_true, n_pred)
    by_fold = (md.metrics.count_scores(n_true[fold == k], n_pred[fold == k]) for k in range(FOLD_COUNT))
    return {
        "Count error": f"{counts.count_error:.2f}",
        "By fold": ", ".join(f"{part.count_error:.2f}" for part in by_fold),
        "Signed error": f"{counts.signed_error:+.2f}",
        "Acc50": f"{np.nanmean(accuracy):.3f}",
        "Small objects found": f"{n_small_matched.sum():.0f} of {n_small.sum():.0f}",
        "Thresholds": ", ".join("/".join(map(str, setting.values())) for setting in settings),
    }
