"""The sample points that represent each cell of a grid. These rules are not from the paper.

A grid is given by its shape and by `index_transform`, which maps a cell's index to its center in source
pixels: a square homogeneous matrix, or a field of coordinates of shape `(ndim, *shape)`. Each cell is split
evenly into samples, which vote like pixels.

Take the sample nearest to a pixel's center. It is at most half a step away along each axis of the grid.
So if one step along every axis, added up, moves at most one pixel along each axis of the source, that
sample lies inside the pixel. Then no region falls between the samples, and each can use every cell that
holds the center of one of its pixels. For a field, the steps are its largest partial derivatives.

The number of samples along an axis is usually odd, so one lies at the cell's center. It has extra votes.
A plain majority of a cell that spans few pixels rounds off corners and thins out sheets, and on brain atlases
it comes back with a lower Dice than nearest-neighbour sampling does.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._core.resample import measure_derivatives
from .._spatial.grid import Grid
from .._typing import Array, Shape
from ..errors import SizeLimitError

# Headers hold float32, so an intended scale of 2 or 1/3 pixels is only approximate. Such a
# fraction is restored if that moves no cell by more than `TOLERANCE` pixels.
DENOMINATOR = 24
TOLERANCE = 1e-3
# Far above the error of float64, and far below any real distance in pixels.
EPSILON = 1e-8
# The central sample's extra votes equal CENTER_PIXELS pixels, but at most MAX_CENTER_FRACTION of the cell.
CENTER_PIXELS = 3
MAX_CENTER_FRACTION = 0.35
# Each row of samples takes 12 bytes or more.
MAX_SAMPLE_ROWS = 1 << 28
MAX_COORDINATE = 1 << 31
# A field with more samples than both limits is noise, or has a singularity.
MAX_FIELD_SAMPLES = 1 << 30
MAX_SAMPLES_PER_ELEMENT = 512
# The typical cell of a field is the median over about this number of cells.
JACOBIAN_COUNT = 512


class SamplingPlan(NamedTuple):
    """Where the samples of a grid lie in its source."""

    grid: Grid
    """The cells, with samples instead of source pixels."""
    center_votes: int
    """The votes that a cell's central sample has beyond its own."""
    largest_cell: int
    """The size of the largest cell, in source pixels. For a field, that of a typical cell."""
    sample_volume: float
    """The size of a sample, in source pixels. For a field, that of a typical sample."""
    fine_axes: list[tuple[int, int]]
    """The axes along which a cell is at most half a pixel long, each with its cells per pixel."""
    axes: Sequence[tuple[int, float, list[float], tuple[bool, bool]]] = ()
    """For each axis of the source: its length, the first sample's distance from its edge, the step for
    each axis of the grid, and whether its first and its last pixel are repeated beyond the edge."""
    field: tuple[Array, Shape, list[float]] | None = None
    """Instead of `axes`: the coordinates, the source's shape, and along each axis of the source the largest
    distance of a sample from its cell's center."""

    @property
    def shape(self) -> Shape:
        return self.grid.source


def is_field(index_transform: Array) -> bool:
    """Return whether `index_transform` is an array of coordinates, and not a matrix."""
    return index_transform.ndim == len(index_transform) + 1 > 1


def round_affine(index_transform: Array, shape: Shape) -> Array:
    """Return `index_transform` without the float32 rounding errors of file headers."""
    if not (np.abs(index_transform) * [*shape, 1] < MAX_COORDINATE).all():
        raise SizeLimitError(
            f"the grid must lie within {MAX_COORDINATE} pixels of the source: check both affines"
        )
    rounded = np.round(index_transform * DENOMINATOR) / DENOMINATOR
    is_near = np.abs(rounded - index_transform) * [*shape, 1] < TOLERANCE
    # On a rotated axis the offset is arbitrary, so it is not rounded to a fraction.
    is_near[:, -1] &= np.count_nonzero(np.where(is_near, rounded, index_transform)[:, :-1], axis=1) <= 1
    return np.where(is_near, rounded, index_transform)


def find_integer_factors(index_transform: Array, source: Shape, shape: Shape) -> Shape | None:
    """Return the factors with which `downsample` has exactly this grid, if there are any."""
    factors = tuple([max(round(scale), 1) for scale in np.diag(index_transform)[:-1].tolist()])
    grid = Grid(
        source, tuple([-(-length // factor) for length, factor in zip(source, factors, strict=True)]), factors
    )
    return factors if grid.shape == shape and np.array_equal(grid.affine, index_transform) else None


def make_grid_from_spacing(source: Shape, scales: Array) -> tuple[Array, Shape]:
    """Return the grid with cells of `scales` pixels that starts at the source's corner and covers it."""
    if not (np.divide(source, MAX_COORDINATE) < scales).all():
        raise SizeLimitError(
            f"spacing gives too many cells, with {scales.tolist()} pixels to each: check the units",
            option="spacing",
        )
    index_transform = np.diag([*scales, 1.0])
    index_transform[:-1, -1] = (scales - 1) / 2
    # A coarse cell at the far edge may be partial. A fine one needs its center inside the source.
    cells = np.ceil(source / scales - np.where(scales > 1, TOLERANCE / scales, 0.5 + TOLERANCE))
    return index_transform, tuple([max(int(count), 1) for count in cells])


def plan_samples(
    index_transform: Array, source: Shape, shape: Shape, *, nearest: bool = False
) -> SamplingPlan:
    """Return the samples of a grid. With `nearest`, the only sample of a cell is its center."""
    if is_field(index_transform):
        return _plan_field_samples(index_transform, source, nearest)
    linear = index_transform[:-1, :-1]
    offset = index_transform[:-1, -1] + 0.5
    counts = np.ones(len(shape)) if nearest else _choose_affine_sample_counts(linear, offset)
    # A sample on the border of two pixels takes the later one, as in ITK, SciPy and PyTorch.
    first = offset + linear @ (0.5 / counts - 0.5) + EPSILON
    axes = [
        (
            length,
            first[axis],
            (linear[axis] / counts).tolist(),
            _get_edge_padding(linear[axis], offset[axis], length, shape),
        )
        for axis, length in enumerate(source)
    ]
    plan = _make_plan(shape, counts, np.linalg.norm(linear, axis=0), abs(np.linalg.det(linear)))
    return plan._replace(axes=axes)


def _plan_field_samples(coordinates: Array, source: Shape, nearest: bool) -> SamplingPlan:
    shape = coordinates.shape[1:]
    order: Literal["C", "F"] = "F" if coordinates.flags.f_contiguous else "C"
    coordinates = np.require(coordinates, np.float64, [order, "A"])
    extents = np.zeros((len(shape), len(shape)))
    widths, cell_volume = _measure_typical_cell(coordinates, source)
    if not nearest:
        # Only centers within this shape's length of the source are measured, so it must span a cell.
        search_shape = tuple([max(length, math.ceil(widths.sum())) for length in source])
        extents = np.array(measure_derivatives(coordinates, search_shape)[: len(shape)]).T
    sample_limit = max(MAX_FIELD_SAMPLES, MAX_SAMPLES_PER_ELEMENT * (math.prod(source) + math.prod(shape)))
    cell_limit = sample_limit // math.prod(extents.max(axis=0).clip(1).tolist())
    if math.prod(shape) > cell_limit and _count_sampled_cells(coordinates, source, extents) > cell_limit:
        raise SizeLimitError(
            f"transform moves up to {extents.max():.3g} pixels from one cell to the next, "
            f"which needs more than {sample_limit} samples: check that its coordinates are continuous",
            option="transform",
        )
    counts = _choose_sample_counts(extents)
    radii = extents @ (0.5 - 0.5 / counts) + EPSILON
    plan = _make_plan(shape, counts, widths, cell_volume)
    return plan._replace(field=(coordinates, source, radii.tolist()))


def _count_sampled_cells(coordinates: Array, source: Shape, extents: Array) -> int:
    """Return the number of cells that can overlap the source, or 1. The core skips the others' samples."""
    is_near = np.ones(coordinates.shape[1:], bool)
    for centers, length, radius in zip(coordinates, source, extents.sum(axis=1) / 2, strict=True):
        is_near &= (centers > -1 - radius) & (centers < length + radius)
    return max(int(np.count_nonzero(is_near)), 1)


def _measure_typical_cell(coordinates: Array, source: Shape) -> tuple[Array, float]:
    """Return the median edge lengths and the median volume, in pixels, of a lattice of the field's cells."""
    ndim, *shape = coordinates.shape
    lattice_length = round(JACOBIAN_COUNT ** (1 / ndim))
    indices = [np.arange(0, max(length - 1, 1), -(-length // lattice_length)) for length in shape]
    cells = np.reshape(np.meshgrid(*indices, indexing="ij"), (ndim, -1))
    centers = coordinates[:, *cells].T
    long_axes = [axis for axis in range(ndim) if shape[axis] > 1]
    steps = np.empty((len(centers), len(long_axes), ndim))
    with np.errstate(invalid="ignore", over="ignore"):
        for index, axis in enumerate(long_axes):
            steps[:, index] = coordinates[:, *cells + np.eye(ndim, dtype=int)[:, [axis]]].T - centers
    is_valid = (np.abs(steps) < MAX_COORDINATE).all(axis=(1, 2))
    is_inside = is_valid & ((centers > -1) & (centers < source)).all(axis=1)
    steps = steps[is_inside if is_inside.any() else is_valid]
    widths = np.ones(ndim)
    if not steps.size:
        return widths, 1.0
    widths[long_axes] = np.median(np.linalg.norm(steps, axis=2), axis=0)
    return widths, math.sqrt(np.median(np.abs(np.linalg.det(steps @ steps.mT))))


def _make_plan(shape: Shape, counts: Array, widths: Array, cell_volume: float) -> SamplingPlan:
    """Return a plan without positions, for cells of `counts` samples with edges of `widths` pixels."""
    factors = tuple(map(int, counts))
    lengths = tuple([cells * count for cells, count in zip(shape, factors, strict=True)])
    if math.prod(lengths) // min(lengths) > MAX_SAMPLE_ROWS:
        raise SizeLimitError(
            f"a grid of shape {shape} spans {lengths} pixels of its source, which is too many: "
            "check the units, or crop the grid to the source"
        )
    fine_axes = [
        (axis, math.ceil(1 / max(width, 1 / shape[axis]) - TOLERANCE))
        for axis, width in enumerate(widths.tolist())
        if width <= 0.5 + TOLERANCE
    ]
    widths = widths.clip(1) - EPSILON
    # In a cell of less than two pixels, the central sample determines the label.
    weight = 1 if widths.prod() < 2 else min(CENTER_PIXELS / widths.prod(), MAX_CENTER_FRACTION)
    return SamplingPlan(
        Grid(lengths, shape, factors),
        center_votes=int(weight * math.prod(factors)),
        largest_cell=math.prod(map(math.ceil, widths)),
        sample_volume=cell_volume / math.prod(factors),
        fine_axes=fine_axes,
    )


def _choose_sample_counts(extents: Array) -> Array:
    """Return a small odd number of samples for each axis of a cell, enough for every pixel to hold one.

    `extents[i, j]` is the largest distance along axis `i` of the source between neighbors along axis `j`.
    """
    counts: Array = np.ceil(extents.max(axis=0) - EPSILON).clip(1) // 2 * 2 + 1
    while (moves := extents / counts).sum(axis=1).max() > 1 + EPSILON:
        counts[moves[moves.sum(axis=1).argmax()].argmax()] += 2
    return counts


def _choose_affine_sample_counts(linear: Array, offset: Array) -> Array:
    extents = np.abs(linear)
    counts = _choose_sample_counts(extents)
    for axis, width in enumerate(extents.max(axis=0)):
        along = extents[:, axis].argmax()
        if width > 1 and width.is_integer() and extents[along].sum() == extents[:, axis].sum() == width:
            # Whole pixels can be their own samples. But those all miss the pixels' centers by the same
            # amount, and where that is large, as between the grids of MNI space, the target would shift.
            # Half pixels then weigh each pixel by the share of it that the cell covers.
            center_error = abs((offset[along] - width / 2 + 0.5) % 1 - 0.5)
            counts[axis] = 2 * width if center_error > 0.25 else width
    return counts


def _get_edge_padding(steps: Array, offset: float, pixels: int, shape: Shape) -> tuple[bool, bool]:
    """Return, for each end of a source axis, whether the grid's last cell is a partial one there.

    Such a cell is padded with its edge pixels, as `downsample` counts only real pixels. Elsewhere, samples
    outside the source vote as background. Otherwise an object at the edge of a cropped map would grow.
    """
    width = np.abs(steps).max()
    if np.count_nonzero(steps) != 1 or width <= 1:
        return False, False
    low, high = sorted([offset - steps.sum() / 2, offset + steps @ np.subtract(shape, 0.5)])
    return bool(low > EPSILON - width), bool(high < pixels + width - EPSILON)
