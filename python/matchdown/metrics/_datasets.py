"""Aggregation of per-image results over a dataset."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, overload

from numpy.typing import ArrayLike

from ..errors import InvalidOptionError, OptionTypeError
from ._arguments import Labels, parse_ignored_labels
from ._centroids import CentroidMatches
from ._counts import CountScores, count_scores
from ._evaluate import Scores, evaluate
from ._objects import DEFAULT_THRESHOLDS, IOU_SCALE, Detection, Matches, parse_scaled_thresholds
from ._results import Result, compute_nested_mean


@dataclass(frozen=True)
class Dataset[R: Result]:
    """The result of `evaluate_dataset` and `pool`.

    Examples
    --------
    >>> from matchdown import metrics
    >>> dataset = metrics.evaluate_dataset([([1, 2], [1, 0]), ([0, 0], [0, 0])])
    >>> dataset.mean.recall, dataset.skipped["recall"], dataset.counts.count_error
    (0.5, 1, 0.5)
    """

    pooled: R
    """The scores of the summed counts, as if all images were one."""
    mean: R
    """The mean of each field over the images where it is not NaN. Counts become means too."""
    skipped: dict[str, int] = field(repr=False)
    """For each scalar field of `mean`, the number of images where it is NaN."""
    counts: CountScores | None
    """The errors in the number of objects, for results that are a `Detection`."""
    images: tuple[R, ...] = field(repr=False)
    """The result of each image."""


@overload
def pool(results: Iterable[Matches | CentroidMatches], *, empty: float = ...) -> Dataset[Detection]: ...
@overload
def pool[R: Result](results: Iterable[R], *, empty: float = ...) -> Dataset[R]: ...
def pool(results: Iterable[Any], *, empty: float = math.nan) -> Dataset[Any]:
    """Combine per-image results. They store no pixels and are picklable, so workers can compute them.

    Parameters
    ----------
    results : iterable
        Per-image results, all computed with the same options by one of `evaluate`, `class_scores`,
        `surface_scores`, `pixel_scores`, `match_objects`, `match_curve`, `match_centroids`,
        `panoptic_quality` and `foreground_scores`.
    empty : float
        The value of 0/0.

    Returns
    -------
    Dataset

    Raises
    ------
    InvalidOptionError
        If `results` is empty, or its items were computed with different options.
    OptionTypeError
        If the items of `results` have different types, or a type that cannot be pooled.

    Examples
    --------
    >>> from matchdown import metrics
    >>> pairs = [([1, 1, 1], [1, 1, 1]), ([1, 0, 0], [0, 0, 0])]
    >>> dataset = metrics.pool(metrics.pixel_scores(truth, pred) for truth, pred in pairs)
    >>> dataset.pooled.iou, dataset.mean.iou
    (0.75, 0.5)
    """
    image_results = tuple(results)
    if not image_results:
        raise InvalidOptionError("a dataset requires at least one image, got 0", option="results")
    result_types = list(dict.fromkeys(map(type, image_results)))
    result_type = result_types[0]
    if len(result_types) > 1 or not issubclass(result_type, Result):
        type_names = " and ".join(actual_type.__name__ for actual_type in result_types)
        raise OptionTypeError(
            f"results must all be returned by one function such as evaluate, got {type_names}",
            option="results",
        )
    pooled = result_type._pool(image_results, empty)
    counts = None
    if issubclass(result_type, Detection):
        true_counts = [result.n_true for result in image_results]
        pred_counts = [result.n_pred for result in image_results]
        counts = count_scores(true_counts, pred_counts, empty=empty)
    nan_counts = {
        name: sum(math.isnan(getattr(result, name)) for result in image_results) for name in pooled.as_dict()
    }
    return Dataset(pooled, compute_nested_mean(image_results, pooled), nan_counts, counts, image_results)


def evaluate_dataset(
    pairs: Iterable[tuple[ArrayLike, ArrayLike]],
    threshold: float = 0.5,
    *,
    thresholds: Iterable[float] = DEFAULT_THRESHOLDS,
    strict: bool = False,
    ignore: Labels = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> Dataset[Scores]:
    """Return every label metric for each pair of maps, pooled, and as a per-image mean.

    Parameters
    ----------
    pairs : iterable of (truth, pred)
        The label maps of each image. It is iterated once, and no reference to a map is retained.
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
    Dataset
        Of `Scores`.

    Raises
    ------
    InvalidLabelsError
        If the maps of a pair differ in shape, or contain non-integer values. A note gives the index of the
        pair.
    InvalidOptionError
        If `pairs` is empty.

    Examples
    --------
    >>> from matchdown import metrics
    >>> dataset = metrics.evaluate_dataset([([1, 2, 3], [1, 2, 3]), ([1, 0, 0], [0, 0, 0])])
    >>> dataset.pooled.recall, dataset.mean.recall
    (0.75, 0.5)
    """
    # Materialize `thresholds` and `ignore`: the first pair would exhaust an iterator.
    thresholds = [scaled_threshold / IOU_SCALE for scaled_threshold in parse_scaled_thresholds(thresholds)]
    ignore = parse_ignored_labels(ignore)
    evaluate_pair = partial(
        evaluate, thresholds=thresholds, strict=strict, ignore=ignore, empty=empty, threads=threads
    )
    image_results: list[Scores] = []
    for pair in pairs:
        try:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise OptionTypeError(
                    "pairs must yield (truth, pred) tuples, as zip(truths, preds) does", option="pairs"
                )
            image_results.append(evaluate_pair(*pair, threshold))
        except (TypeError, ValueError) as error:
            error.add_note(f"in pair {len(image_results)} of the dataset (zero-based index)")
            raise
        del pair  # Free both arrays before `pairs` loads the next two.
    return pool(image_results, empty=empty)
