"""The star-convex head: each object cell predicts an offset to the center, and radial distances from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._arrays.labels import as_labels, can_cast_losslessly, from_bits
from .._arrays.layout import LabelBatch
from .._arrays.spatial_axes import SpatialAxes
from .._core import analysis
from .._core import targets as core
from .._options.schema import Background, Options, Regions
from .._options.validation import parse_fraction, parse_int, parse_int_tuple
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence
from ..errors import InvalidLabelsError, InvalidOptionError
from ._arguments import compute_foreground_mask, parse_prediction, parse_probabilities, parse_target

NO_OWNER = np.uint32(0xFFFF_FFFF)
MIN_RAYS = 3
MAX_RAYS = 4096
SOURCE_MISMATCH_HINT = "labels must be the source that target was computed from"


class StarTargets(NamedTuple):
    """The training targets of a star-convex head. Lengths are in source pixels.

    Attributes
    ----------
    probability
        1 where a cell is not background, else 0.
    offsets
        Two channels: the row and column offset from the centre of the cell to its region's centre.
    distances
        A channel for each ray, from that centre. Ray k of n has the (row, column) direction
        `(sin(2 pi k / n), cos(2 pi k / n))`, as in StarDist.
    assigned
        Whether the cell has a region. Elsewhere `offsets` and `distances` are 0, and must be excluded
        from the loss.

    Examples
    --------
    >>> import matchdown as md
    >>> [array.shape for array in md.targets.star_targets([[0, 0, 0, 5], [0, 0, 0, 0]], [[0, 5]])]
    [(1, 2), (2, 1, 2), (32, 1, 2), (1, 2)]
    """

    probability: NDArray[np.float32]
    offsets: NDArray[np.float32]
    distances: NDArray[np.float32]
    assigned: NDArray[np.bool_]


def star_targets(
    labels: ArrayLike,
    target: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    n_rays: int = 32,
    background: Background = 0,
    regions: Regions = "components",
    connectivity: int | None = None,
) -> StarTargets:
    """Return the targets of a star-convex head for one 2D map and a coarse map of it.

    Each cell encodes the region that owns it, as determined by `audit`. The region's centre is its pixel
    nearest to its centroid, and rays are cast from that pixel in `labels`. An object that covers only a
    small fraction of its cell therefore still has its complete contour. A cell that contains no pixel of
    its own label is not assigned.

    Parameters
    ----------
    labels
        The 2D map at full resolution.
    target
        The coarse map, from any downsampling method.
    factor
        The factor that produced `target`. Either `factor` or `shape` is required, unless the shape of
        `target` divides that of `labels` on both axes.
    shape
        The shape that produced `target`, as an alternative to `factor`.
    n_rays
        The number of rays, from 3 to 4096.
    background
        The label or labels that are not objects, or None.
    regions
        Whether a region is a connected component or a whole label, as in `downsample`. A speck that owns a
        cell is encoded too.
    connectivity
        The connectivity of the components, as in `downsample`.

    Returns
    -------
    The four arrays of `StarTargets`.

    Raises
    ------
    InvalidLabelsError
        If `labels` is not 2D, or `target` contains a label that is not in `labels`.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Examples
    --------
    >>> import matchdown as md
    >>> import numpy as np
    >>> labels = np.zeros((8, 16), int)
    >>> labels[1:4, 10:15] = 7
    >>> stars = md.targets.star_targets(labels, md.downsample(labels, 8), n_rays=4)
    >>> stars.probability
    array([[0., 1.]], dtype=float32)
    >>> stars.offsets[:, 0, 1]
    array([-1.5,  0.5], dtype=float32)
    >>> stars.distances[:, 0, 1]
    array([2.5, 1.5, 2.5, 1.5], dtype=float32)
    """
    n_rays = parse_int(n_rays, "n_rays")
    if not MIN_RAYS <= n_rays <= MAX_RAYS:
        raise InvalidOptionError(
            f"n_rays must be between {MIN_RAYS} and {MAX_RAYS}, not {n_rays}", option="n_rays"
        )
    batch = LabelBatch(_require_2d(as_labels(labels), "labels"), None, threads=1)
    layout = batch.layout
    cells = parse_target(target)
    grid = batch.space.infer_target_grid(cells.shape, factor, shape)
    options = Options(background=background, regions=regions, connectivity=connectivity, min_area=1)
    rules = batch.make_core_rules(options)
    if cells.dtype != layout.dtype and not can_cast_losslessly(layout.core_dtype, cells):
        raise InvalidLabelsError(
            f"target contains values that the dtype of labels, {layout.dtype}, cannot represent: "
            f"{SOURCE_MISMATCH_HINT}",
            option="target",
        )
    is_foreground = compute_foreground_mask(cells, background)
    probability = is_foreground.astype(np.float32)
    if not cells.size:
        offsets = np.zeros((2, *cells.shape), np.float32)
        distances = np.zeros((n_rays, *cells.shape), np.float32)
        return StarTargets(probability, offsets, distances, is_foreground)

    (region_map,) = batch.run(_core.build_region_maps, rules)
    owners = layout.arrange(analysis.compute_owners(region_map, grid, layout.flatten(cells)), grid.shape)
    is_assigned = owners != NO_OWNER
    if np.count_nonzero(is_assigned) < np.count_nonzero(is_foreground):
        unassigned_labels = cells[is_foreground & ~is_assigned].astype(layout.core_dtype)
        source_labels = from_bits([region_map.get_object_labels()], layout.core_dtype)
        unknown_labels = np.setdiff1d(unassigned_labels, source_labels)
        if unknown_labels.size:
            raise InvalidLabelsError(
                f"target contains the label {unknown_labels[0]}, which is not in labels: "
                f"{SOURCE_MISMATCH_HINT}",
                option="target",
            )
    offsets, distances = batch.run(
        core.compute_stars, region_map, owners.ravel(), _get_cell_geometry(grid), n_rays
    )
    return StarTargets(
        probability, offsets.reshape(2, *grid.shape), distances.reshape(n_rays, *grid.shape), is_assigned
    )


def decode_stars(
    probability: ArrayLike,
    offsets: ArrayLike,
    distances: ArrayLike,
    source_shape: IntOrSequence,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    threshold: float = 0.5,
    max_iou: float = 0.4,
) -> NDArray[np.uint32]:
    """Decode one prediction of a star-convex head into instances at full resolution.

    Each cell produces a candidate polygon. Non-maximum suppression processes the candidates by descending
    probability, and then by ascending size. A polygon is discarded if its IoU with a retained one exceeds
    `max_iou`. Otherwise it labels those of its pixels that are still unlabelled.

    Parameters
    ----------
    probability
        The object probability of each cell, as a 2D array.
    offsets
        The offsets to the centres in source pixels, with shape `(2, *probability.shape)`.
    distances
        The ray lengths in source pixels, with shape `(n_rays, *probability.shape)`. Negative values are
        clipped to 0.
    source_shape
        The `(rows, columns)` of the result.
    factor
        The factor of the prediction's grid. Either `factor` or `shape` is required, unless the shape of
        `probability` divides `source_shape` on both axes.
    shape
        The shape of the prediction's grid, as an alternative to `factor`.
    threshold
        Only cells with a probability above `threshold` produce a candidate polygon.
    max_iou
        The maximum IoU of two retained polygons, measured on the pixels of the result.

    Returns
    -------
    0 for background, and the instances numbered consecutively from 1, by descending probability.

    Raises
    ------
    InvalidLabelsError
        If the shapes are inconsistent, a probability is outside [0, 1], or a candidate has a non-finite
        offset or distance.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Examples
    --------
    >>> import matchdown as md
    >>> import numpy as np
    >>> labels = np.array([[0, 0, 0, 0, 0, 0, 0, 9], [4, 4, 4, 4, 4, 0, 0, 0]])
    >>> probability, offsets, distances, _ = md.targets.star_targets(labels, md.downsample(labels, 4), 4)
    >>> md.targets.decode_stars(probability, offsets, distances, labels.shape, 4)
    array([[0, 0, 0, 0, 0, 0, 0, 1],
           [2, 2, 2, 2, 2, 0, 0, 0]], dtype=uint32)
    """
    probability = _require_2d(parse_probabilities(probability, "probability"), "probability")
    offsets = parse_prediction(offsets, "offsets")
    distances = parse_prediction(distances, "distances")
    if offsets.shape != (2, *probability.shape):
        raise InvalidLabelsError(
            f"offsets must have shape {(2, *probability.shape)}, channels first, not {offsets.shape}",
            option="offsets",
        )
    if distances.shape[1:] != probability.shape or not MIN_RAYS <= len(distances) <= MAX_RAYS:
        raise InvalidLabelsError(
            f"distances must have {MIN_RAYS} to {MAX_RAYS} rays on axis 0, followed by the shape of "
            f"probability, {probability.shape}, not shape {distances.shape}",
            option="distances",
        )
    output_shape = parse_int_tuple(source_shape, "source_shape", 0)
    if len(output_shape) != 2:
        raise InvalidOptionError(
            f"source_shape must be (rows, columns), not {source_shape}", option="source_shape"
        )
    grid = SpatialAxes(output_shape, None).infer_target_grid(probability.shape, factor, shape)
    max_iou = parse_fraction(max_iou, "max_iou")

    is_candidate = probability > parse_fraction(threshold, "threshold")
    candidate_offsets = _cast_to_finite_float32(offsets[:, is_candidate].T, "offsets")
    candidate_distances = _cast_to_finite_float32(distances[:, is_candidate].T, "distances")
    # Sort by descending probability, and then by ascending total ray length.
    total_lengths = candidate_distances.clip(0).sum(axis=1, dtype=float)
    order = np.lexsort((total_lengths, -probability[is_candidate].astype(float)))
    candidates = (
        np.flatnonzero(is_candidate)[order],
        candidate_offsets[order].ravel(),
        candidate_distances[order].ravel(),
    )
    labels = np.zeros(output_shape, np.uint32)
    core.paint_polygons(
        candidates, _get_cell_geometry(grid), len(distances), max_iou, output_shape, labels.reshape(-1)
    )
    return labels


def _get_cell_geometry(grid: Grid) -> tuple[int, Sequence[float]]:
    """Return the column count of `grid`, and the distance between cell centers per axis in source pixels.

    A partial cell at the border has the center of a full cell, because a network cannot distinguish the two.
    """
    return grid.shape[1], grid.scale


def _require_2d(array: Array, name: str) -> Array:
    if array.ndim != 2:
        raise InvalidLabelsError(
            f"{name} must be one 2D map, got shape {array.shape}: pass each map of a batch separately",
            option=name,
        )
    return array


def _cast_to_finite_float32(values: Array, name: str) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        float32_values = values.astype(np.float32, order="C")
    is_finite = np.isfinite(float32_values)
    if not is_finite.all():
        raise InvalidLabelsError(
            f"{name} must be finite in float32 where probability exceeds threshold, "
            f"got {values[~is_finite][0]}",
            option=name,
        )
    return float32_values
