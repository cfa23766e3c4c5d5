"""An array of labels on any grid."""

import math
from typing import NamedTuple, Unpack

import numpy as np

from .. import _core
from .._api.downsample import downsample
from .._api.solve import solve
from .._arrays.axis_inference import infer_spatial_axes
from .._arrays.core_rules import make_core_rules
from .._arrays.labels import can_cast_losslessly, get_core_dtype, to_bits
from .._arrays.layout import Layout
from .._arrays.prepared import PreparedInput
from .._arrays.spatial_axes import SpatialAxes
from .._core.resample import solve as solve_samples
from .._messages import Argument
from .._options.levels import LevelSpec
from .._options.schema import OptionKeywords, Options
from .._options.validation import parse_int_tuple
from .._report import ReportData
from .._typing import Array, IntOrSequence, Shape
from ..errors import InvalidLabelsError, InvalidOptionError
from ._report import SampledReportData, SourceRegions
from ._samples import find_integer_factors, is_field, plan_samples, round_affine


class TargetGrid(NamedTuple):
    """The cells of a target. `index_transform` and `shape` follow the spatial axes in ascending order."""

    index_transform: Array
    """The matrix or the field of coordinates that maps a cell's index to its center in source pixels."""
    shape: Shape
    fill: IntOrSequence | None = None
    """The label of cells outside the source."""
    overlap_option: str | None = None
    """The argument that an error names if no cell overlaps the source. None accepts such a grid."""


def resample_array(
    labels: Array,
    index_transform: Array,
    shape: Shape,
    fill: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Array:
    """Return the target on a grid. Its matrix and `shape` follow `options["axes"]`, which must ascend."""
    return compute_target(labels, TargetGrid(index_transform, shape, fill), options)


def compute_target(
    labels: Array, grid: TargetGrid, options: OptionKeywords, *, nearest: bool = False
) -> Array:
    """Return the target on `grid`, or with `nearest` the label at the center of each cell."""
    grid, factors = _normalize_grid(labels, grid, options)
    if factors and not nearest:
        return downsample(labels, factors, **options)
    return _solve_from_samples(labels, grid, Options(**options), nearest)[0]


def solve_target(labels: Array, grid: TargetGrid, options: OptionKeywords) -> tuple[Array, ReportData]:
    """Return the target on `grid`, and its report's data."""
    grid, factors = _normalize_grid(labels, grid, options)
    if factors:
        report = solve(labels, factors, **options)
        return report.target, report._data
    return _solve_from_samples(labels, grid, Options(**options), nearest=False)


def _normalize_grid(
    labels: Array, grid: TargetGrid, options: OptionKeywords
) -> tuple[TargetGrid, Shape | None]:
    """Return `grid` with a rounded matrix, and the factors if `downsample` has the same grid."""
    shape = tuple(grid.shape)
    space = SpatialAxes(labels.shape, options["axes"])
    # Reject an RGB image without `channel_axis` and an invalid `fill` on every grid.
    channel_axis = Options(**options).channel_axis
    infer_spatial_axes(
        labels.shape, labels.dtype, None, space.axes, channel_axis, LevelSpec("shape", (shape,))
    )
    _parse_fill(grid.fill, labels, channel_axis)
    if is_field(grid.index_transform):
        return grid, None
    matrix = round_affine(grid.index_transform, shape)
    return grid._replace(index_transform=matrix, shape=shape), find_integer_factors(
        matrix, space.map_shape, shape
    )


def _solve_from_samples(
    labels: Array, grid: TargetGrid, options: Options, nearest: bool
) -> tuple[Array, ReportData]:
    shape = grid.shape
    # As a `target`, the fill label is encoded with the palette of `labels`.
    source = PreparedInput(labels, options, target=_parse_fill(grid.fill, labels, options.channel_axis))
    space = source.space
    source_layout = source.layout
    samples = plan_samples(grid.index_transform, space.map_shape, shape, nearest=nearest)
    if source.options.kappa:  # The repair search and the report test `kappa` on unweighted votes.
        samples = samples._replace(center_votes=0)
    # Rows of samples follow the source's rows where possible, so the target has the source's memory order.
    strides = tuple(range(1, len(space.shape) + 1))[:: 1 if source_layout.fortran else -1]
    layout = Layout(
        SpatialAxes(space.with_map_shape(samples.shape), space.axes),
        strides,
        source_layout.dtype,
        source_layout.core_dtype,
    )
    bits = layout.allocate(samples.grid.shape)
    fill = _get_fill_bits(source)

    maps = source_layout.to_logical_order(
        source.run(_core.build_region_maps, source.get_core_rules(), samples.largest_cell)
    )
    # Specks are found in the source, by their real areas, and not again among the samples.
    rules = make_core_rules(source.options._replace(min_area=0), source_layout.core_dtype, len(shape))
    targets = bits.reshape(len(maps), math.prod(shape))
    results = {}
    for region_map, map_index in zip(maps, layout.to_logical_order(range(len(maps))), strict=True):
        arguments = samples, fill, targets[map_index], layout.fortran, source.threads
        results[map_index] = solve_samples(region_map, rules, *arguments)

    solutions = [results[map_index][0] for map_index in range(len(maps))]
    if grid.overlap_option and solutions:
        _check_overlap(solutions[0].map, grid.overlap_option)
    data = SampledReportData(layout, samples.grid, solutions, bits, source.palette)
    data.sources = [
        SourceRegions(region_map.get_pieces(), is_in_view)
        for region_map, (_, is_in_view) in zip(maps, results.values(), strict=True)
    ]
    data.sample_volume = samples.sample_volume
    target = layout.restore(bits, samples.grid.shape)
    return source.palette.decode(target) if source.palette else target, data


def _check_overlap(sample_map: _core.RegionMap, option: str) -> None:
    *_, first_pixels = sample_map.get_pieces()
    if (first_pixels < 0).all():  # Only the samples outside the source have no first pixel.
        raise InvalidLabelsError(
            t"the target's grid does not overlap the source, so the target would be empty: "
            t"check the positions and units of the source and of {Argument(option)}",
            option=option,
        )


def _parse_fill(fill: IntOrSequence | None, labels: Array, channel_axis: int | None) -> Array | None:
    """Return `fill` as an array of one pixel, with the dtype, axes and channels of `labels`."""
    if fill is None:
        return None
    values = parse_int_tuple(fill, "fill")
    shape = [1] * labels.ndim
    if channel_axis is not None:
        shape[channel_axis] = labels.shape[channel_axis]
    if len(values) not in (1, math.prod(shape)):
        message = f"fill must be one label, with a value for each of {math.prod(shape)} channels, not {fill}"
        raise InvalidOptionError(message, option="fill")
    core_dtype = get_core_dtype(labels)
    if all(to_bits(value, core_dtype) is not None for value in values):
        pixel = np.resize(np.array(values, core_dtype), shape)
        if can_cast_losslessly(labels.dtype, pixel):
            return pixel.astype(labels.dtype)
    raise InvalidOptionError(f"fill must fit the dtype of labels, {labels.dtype}, not {fill}", option="fill")


def _get_fill_bits(source: PreparedInput) -> int:
    """Return the label bits for cells outside the source: `fill`, a background or ignored label, or 0."""
    fill_labels = () if source.target is None else (int(source.target.item()),)
    for label in *fill_labels, *source.options.background, *source.options.ignore:
        if (bits := to_bits(label, source.layout.core_dtype)) is not None:
            return bits
    return source.palette.encode_labels((0,), "background")[0] if source.palette else 0
