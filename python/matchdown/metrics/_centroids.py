"""Object matching by the distance between centers."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._api.full_size import label_regions
from .._arrays.pixels import compute_extents, flatten, get_memory_order
from .._core import metrics as core
from .._options.validation import parse_bool, parse_choice
from .._typing import Array
from ..errors import InvalidLabelsError
from ._arguments import Spacing, parse_pair, parse_positive_float, parse_spacing
from ._assignment import find_min_cost_matching
from ._objects import Detection, build_detection, make_id_pairs


@dataclass(frozen=True)
class CentroidMatches(Detection):
    """The result of `match_centroids`: a `Detection` with the matched pairs.

    Examples
    --------
    >>> from matchdown import metrics
    >>> matches = metrics.match_centroids([4, 0, 0], [0, 7, 7], radius=2)
    >>> matches.pairs.tolist(), matches.distances.tolist()
    ([[4, 7]], [1.5])
    """

    pairs: Array = field(repr=False, compare=False)
    """The true and the predicted id of each pair, as a `(tp, 2)` array in order of true id."""
    distances: Array = field(repr=False, compare=False)
    """The distance between the centres of each pair, in the units of `spacing`."""


def _compute_centers(
    labels: Array, name: str, spacing: list[float], components: bool, use_box_centers: bool
) -> tuple[Array, Array]:
    """Return the object ids, and a flat array with three coordinates per object."""
    if components:
        # Reject non-integer floats, which the cast to bool would otherwise accept.
        flatten(labels, get_memory_order(labels), name)
        labels = label_regions(labels.astype(bool), connectivity=1)
    ids, centroids, box_min, box_max = compute_extents(labels, name)
    centers = box_min + (box_max + 1 - box_min) // 2 if use_box_centers else centroids
    points = np.zeros((len(ids), 3))
    points[:, -labels.ndim :] = centers * spacing
    return ids, points.ravel()


def _find_greedy_matching(rows: Array, columns: Array, distances: Array) -> Array:
    """Match each column, in ascending order, to its nearest unmatched row. Return the edge indices."""
    edge_order = np.lexsort((rows, distances, columns))
    edges = zip(edge_order.tolist(), rows[edge_order].tolist(), columns[edge_order].tolist(), strict=True)
    edge_by_row: dict[int, int] = {}
    last_matched_column = -1
    for edge_index, row, column in edges:
        if column != last_matched_column and row not in edge_by_row:
            edge_by_row[row] = edge_index
            last_matched_column = column
    return np.array(sorted(edge_by_row.values()), np.int64)


def match_centroids(
    truth: ArrayLike,
    pred: ArrayLike,
    radius: float,
    *,
    spacing: Spacing = 1.0,
    components: bool = False,
    centers: Literal["mean", "box"] = "mean",
    greedy: bool = False,
    empty: float = math.nan,
) -> CentroidMatches:
    """Match objects by centre distance, maximizing the pair count and then minimizing the total distance.

    The procedure published with the Fluorescent Neuronal Cells data is
    `radius=50, components=True, centers="box", greedy=True`.

    Parameters
    ----------
    truth : array_like
        The ground-truth label map, with one to three axes.
    pred : array_like
        The predicted label map, with the same shape as `truth`.
    radius : float
        Two objects can match if the distance between their centres is less than `radius`.
    spacing : float or sequence of float
        The pixel size along each axis, in the unit of `radius`.
    components : bool
        Use the face-connected components of the foreground as objects, numbered from 1 in C order.
    centers : {"mean", "box"}
        The mean of an object's coordinates, or `start + extent // 2` of its bounding box.
    greedy : bool
        Match each predicted object, in order of id, to the nearest unmatched true object. The lowest id
        wins a tie.
    empty : float
        The value of 0/0.

    Returns
    -------
    CentroidMatches

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or have more than three axes, or contain non-integer values.

    Examples
    --------
    >>> from matchdown import metrics
    >>> truth, pred = [1, 0, 0, 2, 0, 0], [0, 0, 1, 0, 0, 2]
    >>> metrics.match_centroids(truth, pred, radius=3).tp
    2
    >>> metrics.match_centroids(truth, pred, radius=3, greedy=True).tp
    1
    """
    truth, pred = parse_pair(truth, pred)
    if truth.ndim > 3:
        raise InvalidLabelsError(
            f"match_centroids requires truth and pred with 1 to 3 axes, got shape {truth.shape}",
            option="truth",
        )
    radius = parse_positive_float(radius, "radius")
    pixel_sizes = parse_spacing(spacing, truth.ndim)
    use_box_centers = parse_choice(centers, "centers", "mean", "box") == "box"
    components = parse_bool(components, "components")
    find_matching = _find_greedy_matching if parse_bool(greedy, "greedy") else find_min_cost_matching

    true_ids, true_points = _compute_centers(truth, "truth", pixel_sizes, components, use_box_centers)
    pred_ids, pred_points = _compute_centers(pred, "pred", pixel_sizes, components, use_box_centers)
    rows, columns, distances = core.find_near_pairs(true_points, pred_points, radius)
    matched_edges = find_matching(rows, columns, distances)
    return CentroidMatches(
        **vars(build_detection(len(true_ids), len(pred_ids), len(matched_edges), empty)),
        pairs=make_id_pairs(true_ids[rows[matched_edges]], pred_ids[columns[matched_edges]]),
        distances=distances[matched_edges],
    )
