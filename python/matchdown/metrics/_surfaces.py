"""Surface distances and volumes for each class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.labels import to_bits
from .._arrays.pixels import as_ids, mask_labels, view_as_bits
from .._core import metrics as core
from .._options.validation import parse_thread_count
from .._typing import Array
from ..errors import InvalidLabelsError, InvalidOptionError
from ._arguments import (
    Groups,
    Labels,
    Spacing,
    choose_axis_order,
    flatten_pair,
    parse_float,
    parse_groups,
    parse_ignored_labels,
    parse_pair,
    parse_spacing,
)
from ._classes import SparseConfusionMatrix
from ._overlap import compute_overlap
from ._pixels import require_masks
from ._results import Result, compute_nanmean, compute_ratio, group_by_key, sum_field

# File headers store the spacing as float32, in which 0.8 is 0.80000001. Multiplying `tolerance` by this
# factor keeps a distance of one such voxel within `tolerance=0.8`.
TOLERANCE_FACTOR = 1 + 1e-6


@dataclass(frozen=True)
class SurfaceScores(Result):
    """The result of `surface_scores`. Dict keys are the classes other than 0, followed by the groups.

    `pool` averages each class over the images where either map has it, and sums the volumes.

    Examples
    --------
    >>> from matchdown import metrics
    >>> scores = metrics.surface_scores([1, 1, 0, 2], [1, 0, 0, 0])
    >>> scores.hd95, scores.mean_finite_hd95, scores.n_infinite
    ({1: 0.95, 2: inf}, 0.95, 1)
    """

    mean_hd95: float
    """The mean of `hd95` over the classes. One infinite class makes it infinite."""
    mean_finite_hd95: float
    """The mean of `finite_hd95`. It excludes missed classes, so report it with `n_infinite`."""
    n_infinite: int
    """The number of classes that are in only one of the maps, summed over images when pooled."""
    mean_surface_dice: float
    """The mean of `surface_dice` over the classes."""
    hd95: dict[int | str, float] = field(repr=False)
    """See `hd95`. It is infinite for a class that only one map has."""
    finite_hd95: dict[int | str, float] = field(repr=False)
    """`hd95` with NaN for infinity, so that a mean includes only images with the class in both maps."""
    surface_dice: dict[int | str, float] = field(repr=False)
    """See `surface_dice`."""
    true_volume: dict[int | str, float] = field(repr=False)
    """The true pixel count times the product of `spacing`."""
    pred_volume: dict[int | str, float] = field(repr=False)
    """The predicted pixel count times the product of `spacing`."""

    @classmethod
    def _pool(cls, results: Sequence[Any], empty: float) -> SurfaceScores:
        columns = {}
        for name in ("hd95", "finite_hd95", "surface_dice", "true_volume", "pred_volume"):
            values_by_key = group_by_key([getattr(result, name) for result in results])
            columns[name] = {
                key: sum(values_by_key[key])
                if name.endswith("volume")
                else compute_nanmean(values_by_key[key])
                for key in sorted(values_by_key, key=lambda key: math.inf if isinstance(key, str) else key)
            }
        return _build_surface_scores(columns, sum_field(results, "n_infinite"), empty)


def _build_surface_scores(
    columns: dict[str, dict[Any, float]], n_infinite: int, empty: float
) -> SurfaceScores:
    def compute_class_mean(name: str) -> float:
        """Return the mean of `columns[name]`, excluding NaNs and groups, whose keys are strings."""
        values = [
            value for key, value in columns[name].items() if not (isinstance(key, str) or math.isnan(value))
        ]
        return compute_ratio(math.fsum(values), len(values), empty)

    return SurfaceScores(
        mean_hd95=compute_class_mean("hd95"),
        mean_finite_hd95=compute_class_mean("finite_hd95"),
        n_infinite=n_infinite,
        mean_surface_dice=compute_class_mean("surface_dice"),
        **columns,
    )


class SurfaceMetrics(NamedTuple):
    """The surface metrics of one class or group."""

    hd95: float
    surface_dice: float


# The metrics of a class that is in only one of `truth` and `pred`.
UNMATCHED_CLASS_METRICS = SurfaceMetrics(hd95=math.inf, surface_dice=0.0)


class DistanceParams(NamedTuple):
    """The parameters of surface distances between arrays of `shape` that are flattened in `axis_order`."""

    shape: tuple[int, ...]
    axis_order: list[int]
    spacing: list[float]
    tolerance: float
    threads: int | None

    @classmethod
    def from_arguments(
        cls, truth: Array, pred: Array, spacing: Any, tolerance: Any, threads: int | None
    ) -> DistanceParams:
        pixel_sizes = parse_spacing(spacing, truth.ndim)
        # Skip axes of length 1, so that a 2D slice that is stored as a volume is measured in 2D.
        axis_order = [axis for axis in choose_axis_order(truth, pred) if truth.shape[axis] != 1] or [
            truth.ndim - 1
        ]
        # An interior axis of length 1 counts toward the limit, because it is the channel axis of a batch.
        if max(axis_order) - min(axis_order) >= 3:
            raise InvalidLabelsError(
                f"surface metrics require truth and pred with 1 to 3 axes, got shape {truth.shape}: "
                "score each map of a batch, and pool the results",
                option="truth",
            )
        if tolerance is None:
            tolerance = max(pixel_sizes[axis] for axis in axis_order)
        if not 0 <= parse_float(tolerance, "tolerance") < math.inf:
            raise InvalidOptionError(
                f"tolerance must be finite and 0 or more, not {tolerance}", option="tolerance"
            )
        return cls(truth.shape, axis_order, pixel_sizes, float(tolerance), parse_thread_count(threads))

    def measure_labels(
        self, truth: Array, pred: Array, true_labels: Sequence[int], pred_labels: Sequence[int]
    ) -> list[SurfaceMetrics]:
        """Return the metrics of each pair of `true_labels` and `pred_labels`, which must both occur."""
        # The core requires three axes, so prepend axes of length 1.
        padding = 3 - len(self.axis_order)
        lengths = [1] * padding + [self.shape[axis] for axis in self.axis_order]
        pixel_sizes = [self.spacing[axis] for axis in self.axis_order[:1] * padding + self.axis_order]
        summation_order = [*range(padding), *(padding + np.argsort(self.axis_order)).tolist()]
        label_bits = [
            bits
            for true_label, pred_label in zip(true_labels, pred_labels, strict=True)
            for bits in (to_bits(true_label, truth.dtype), to_bits(pred_label, pred.dtype))
        ]
        distances, dice_scores = core.score_surfaces(
            view_as_bits(truth),
            view_as_bits(pred),
            np.array(label_bits, np.uint64),
            (lengths, pixel_sizes, summation_order),
            self.tolerance * TOLERANCE_FACTOR,
            self.threads,
        )
        return list(map(SurfaceMetrics, distances.tolist(), dice_scores.tolist(), strict=True))

    def measure_masks(self, truth: Array, pred: Array, empty: float) -> SurfaceMetrics:
        if not (truth.any() and pred.any()):
            return UNMATCHED_CLASS_METRICS if truth.any() or pred.any() else SurfaceMetrics(empty, empty)
        return self.measure_labels(truth.view(np.uint8), pred.view(np.uint8), [1], [1])[0]


def clear_ignored_pixels(truth: Array, pred: Array, ignored_labels: tuple[int, ...]) -> tuple[Array, Array]:
    """Replace `ignored_labels` with 0 in both maps, and also `pred` wherever `truth` has one of them."""
    if not ignored_labels:
        return truth, pred
    is_ignored = mask_labels(truth, ignored_labels)
    return np.where(is_ignored, 0, truth), np.where(is_ignored | mask_labels(pred, ignored_labels), 0, pred)


def surface_scores(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    spacing: Spacing = 1.0,
    tolerance: float | None = None,
    groups: Groups = None,
    ignore: Labels = None,
    empty: float = math.nan,
    threads: int | None = None,
) -> SurfaceScores:
    """Return HD95, surface Dice and the volumes of each class other than 0.

    A surface is the pixels of a class that have a face on another label or on the border of the map.
    Distances are measured between pixel centres, as in MONAI.

    Parameters
    ----------
    truth : array_like
        The ground-truth map of classes, with one to three axes.
    pred : array_like
        The predicted map, with the same shape as `truth`. Equal values denote the same class.
    spacing : float or sequence of float
        The pixel size along each array axis. Results are in its unit.
    tolerance : float, optional
        The maximum distance at which surfaces agree. The default is the longest side of a pixel.
    groups : mapping, optional
        Named sets of classes that are also scored as one class, such as `{"TC": [1, 4]}`. The means exclude
        them.
    ignore : int or sequence of int, optional
        These labels are treated as background, and so is `pred` wherever `truth` has one of them.
    empty : float
        The value of a mean over zero classes, and of a group that is in neither map.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    SurfaceScores

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or have more than three axes, or contain non-integer values.

    Examples
    --------
    >>> import numpy as np
    >>> from matchdown import metrics
    >>> truth = np.pad(np.ones((4, 4, 4), np.uint8), 3)
    >>> scores = metrics.surface_scores(truth, np.roll(truth, 2, axis=0), spacing=(2.5, 1, 1), tolerance=5)
    >>> scores.hd95, scores.surface_dice, scores.true_volume
    ({1: 5.0}, {1: 1.0}, {1: 160.0})
    """
    truth, pred = parse_pair(truth, pred)
    params = DistanceParams.from_arguments(truth, pred, spacing, tolerance, threads)
    empty = parse_float(empty, "empty")
    ignored_labels = parse_ignored_labels(ignore)
    labels_by_group = parse_groups(groups)
    truth, pred = map(as_ids, flatten_pair(truth, pred))
    truth, pred = clear_ignored_pixels(truth, pred, ignored_labels)

    matrix = SparseConfusionMatrix.from_overlap(compute_overlap(truth, pred, threads))
    true_areas, pred_areas, _ = matrix.compute_class_areas()
    rows = zip(matrix.list_labels(), true_areas.tolist(), pred_areas.tolist(), strict=True)
    areas: dict[Any, tuple[int, int]] = {
        label: (true_area, pred_area) for label, true_area, pred_area in rows if label
    }
    common_labels = [label for label, area_pair in areas.items() if all(area_pair)]
    results: dict[Any, SurfaceMetrics] = dict.fromkeys(areas, UNMATCHED_CLASS_METRICS)
    common_metrics = params.measure_labels(truth, pred, common_labels, common_labels)
    results.update(zip(common_labels, common_metrics, strict=True))
    n_infinite = len(areas) - len(common_labels)
    for name, labels in labels_by_group.items():
        areas[name] = matrix.compute_group_areas(labels)[:2]
        results[name] = params.measure_masks(mask_labels(truth, labels), mask_labels(pred, labels), empty)

    pixel_volume = math.prod(params.spacing)
    distances = {key: result.hd95 for key, result in results.items()}
    columns = {
        "hd95": distances,
        "finite_hd95": {key: math.nan if value == math.inf else value for key, value in distances.items()},
        "surface_dice": {key: result.surface_dice for key, result in results.items()},
        "true_volume": {key: true_area * pixel_volume for key, (true_area, _) in areas.items()},
        "pred_volume": {key: pred_area * pixel_volume for key, (_, pred_area) in areas.items()},
    }
    return _build_surface_scores(columns, n_infinite, empty)


def _measure_mask_pair(
    truth: Any, pred: Any, function_name: str, spacing: Any, tolerance: Any, empty: float, threads: int | None
) -> SurfaceMetrics:
    truth, pred = parse_pair(truth, pred)
    params = DistanceParams.from_arguments(truth, pred, spacing, tolerance, threads)
    empty = parse_float(empty, "empty")
    truth, pred = flatten_pair(truth, pred)
    hint = f"use surface_scores(truth, pred).{function_name} for each class, or pass truth != 0 and pred != 0"
    require_masks(truth, pred, function_name, hint)
    return params.measure_masks(truth != 0, pred != 0, empty)


def hd95(
    truth: ArrayLike,
    pred: ArrayLike,
    *,
    spacing: Spacing = 1.0,
    empty: float = math.nan,
    threads: int | None = None,
) -> float:
    """Return the 95th-percentile Hausdorff distance of two masks.

    Each pixel on one surface has a distance to the other surface. HD95 is the 95th percentile of these,
    interpolated linearly, in the direction where that is greater.

    Parameters
    ----------
    truth : array_like
        The ground-truth mask: bools, or 0 and one other value. For several labels, use `surface_scores`.
    pred : array_like
        The predicted mask, with the same shape as `truth`. Its non-zero value may differ from that of
        `truth`.
    spacing : float or sequence of float
        The pixel size along each array axis. Results are in its unit.
    empty : float
        The result if both masks are empty.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float
        In the unit of `spacing`. It is infinite if exactly one mask is empty.

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or have more than three axes, or either has several non-zero
        labels.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.hd95([1, 0, 0, 0], [0, 0, 0, 1], spacing=0.5)
    1.5
    """
    return _measure_mask_pair(truth, pred, "hd95", spacing, None, empty, threads).hd95


def surface_dice(
    truth: ArrayLike,
    pred: ArrayLike,
    tolerance: float | None = None,
    *,
    spacing: Spacing = 1.0,
    empty: float = math.nan,
    threads: int | None = None,
) -> float:
    """Return the fraction of the surface pixels of both masks within `tolerance` of the other surface.

    Parameters
    ----------
    truth : array_like
        The ground-truth mask: bools, or 0 and one other value. For several labels, use `surface_scores`.
    pred : array_like
        The predicted mask, with the same shape as `truth`. Its non-zero value may differ from that of
        `truth`.
    tolerance : float, optional
        The maximum distance at which surfaces agree. The default is the longest side of a pixel.
    spacing : float or sequence of float
        The pixel size along each array axis. Results are in its unit.
    empty : float
        The result if both masks are empty.
    threads : int, optional
        The maximum number of threads.

    Returns
    -------
    float

    Raises
    ------
    InvalidLabelsError
        If `truth` and `pred` differ in shape, or have more than three axes, or either has several non-zero
        labels.

    References
    ----------
    Nikolov et al. (2018), arXiv:1809.04430. They weigh each piece of a surface by its area. This counts
    pixels, as MONAI does by default.

    Examples
    --------
    >>> from matchdown import metrics
    >>> metrics.surface_dice([1, 1, 0, 0], [1, 1, 1, 1], tolerance=1)
    0.75
    """
    return _measure_mask_pair(truth, pred, "surface_dice", spacing, tolerance, empty, threads).surface_dice
