"""`solve`, `solve_pyramid` and `audit`, which return targets with their reports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays.array_types import get_axis_metadata, parse_array_options
from .._arrays.axis_inference import infer_spatial_axes
from .._arrays.backends import get_backend
from .._arrays.lazy import is_lazy
from .._arrays.prepared import PreparedInput, wrap_target_like
from .._chunked import open_volume
from .._chunked.report import ChunkedReport
from .._options.declaration import Trait
from .._options.levels import LevelSpec, parse_level, parse_levels, parse_optional_level
from .._options.schema import OptionKeywords, Options, expand_options_in_signature
from .._report import Report, ReportData
from .._typing import Array, IntOrSequence


class ChunkedArray(Protocol):
    """For type checkers: a Dask or Zarr array."""

    @property
    def chunks(self) -> Any: ...


@overload
def solve(
    labels: ChunkedArray,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> ChunkedReport: ...
@overload
def solve(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Report: ...
@expand_options_in_signature
def solve(
    labels: Any,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Report | ChunkedReport:
    """Return the target of `downsample`, with a report of what it keeps and why the rest is lost.

    Parameters
    ----------
    labels, factor, shape, **options
        As for `downsample`.

    Returns
    -------
    A `Report`, or a `ChunkedReport` for a Dask or Zarr array.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.
    SizeLimitError
        If the map exceeds a limit of size.

    Examples
    --------
    >>> import matchdown as md
    >>> report = md.solve([1, 1, 1, 2, 2, 3], 3)
    >>> report.n_regions, report.n_lost, report.lost_labels
    (3, 1, array([3]))
    >>> report.conflicts
    (Conflict(regions=array([1, 2]), cells=array([1])),)
    """
    return _compute_reports(labels, parse_array_options(labels, options), parse_level(factor, shape))[0]


@overload
def solve_pyramid(
    labels: ChunkedArray,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    shapes: Sequence[IntOrSequence] | None = None,
    **options: Unpack[OptionKeywords],
) -> Sequence[ChunkedReport]: ...
@overload
def solve_pyramid(
    labels: ArrayLike,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    shapes: Sequence[IntOrSequence] | None = None,
    **options: Unpack[OptionKeywords],
) -> Sequence[Report]: ...
@expand_options_in_signature
def solve_pyramid(
    labels: Any,
    factors: Sequence[IntOrSequence] | None = None,
    *,
    shapes: Sequence[IntOrSequence] | None = None,
    **options: Unpack[OptionKeywords],
) -> Sequence[Report | ChunkedReport]:
    """Return `solve` of the source at each of `factors` or `shapes`, analysing it once.

    Parameters
    ----------
    labels, factors, shapes, **options
        As for `pyramid`.

    Returns
    -------
    A list with a report for each level.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.
    SizeLimitError
        If the map exceeds a limit of size.

    Examples
    --------
    >>> import matchdown as md
    >>> [report.n_lost for report in md.solve_pyramid([1, 1, 2, 2, 3, 3, 4, 4], [2, 4])]
    [0, 2]
    """
    return _compute_reports(labels, parse_array_options(labels, options), parse_levels(factors, shapes))


@expand_options_in_signature
def audit(
    labels: ArrayLike,
    target: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    **options: Unpack[OptionKeywords],
) -> Report:
    """Report what any `target` keeps of `labels`.

    Parameters
    ----------
    labels
        The source, in memory.
    target
        A coarse map of it, made by any method.
    factor, shape
        The argument that made `target`. Required unless `target.shape` divides the source's on every axis.
    **options
        Those of `downsample`. `max_changed`, `intact` and `repair` only control how a target is computed,
        and have no effect here.

    Returns
    -------
    The report, with a copy of `target`.

    References
    ----------
    Zhang, Ou and Choi (2026). What Survives Label Downsampling? Exact Region Survival for Coarse
    Segmentation Targets.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.
    SizeLimitError
        If the map exceeds a limit of size.

    Examples
    --------
    >>> import matchdown as md
    >>> report = md.audit([1, 1, 1, 2], [1, 1])
    >>> report.n_lost, report.lower_bound
    (1, 0)
    """
    audit_options = parse_array_options(labels, options).with_defaults(Trait.SOLVER_ONLY)
    source = PreparedInput(labels, audit_options, parse_optional_level(factor, shape), target)
    source.grids = (source.space.infer_target_grid(source.target.shape, factor, shape),)
    return audit_target(source, source.target.copy(), solve_levels(source)[0])


def solve_levels(source: PreparedInput) -> list[Report]:
    """Return the report of the exact target on each grid of `source`."""
    layout = source.layout
    buffers = [layout.allocate(grid.shape) for grid in source.grids]
    solutions_by_map = source.run(_core.solve_levels, source.get_core_rules(), source.grids, buffers)
    reports = []
    for level, (grid, bits) in enumerate(zip(source.grids, buffers, strict=True)):
        solutions = [map_solutions[level] for map_solutions in solutions_by_map]
        data = ReportData(layout, grid, solutions, bits, source.palette)
        reports.append(_make_report(source, layout.restore(bits, grid.shape), data, optimal=True))
    return reports


def audit_target(source: PreparedInput, target: Array, exact: Report) -> Report:
    """Return the report of `target` on the grid of `exact`, whose regions and lower bound it reuses."""
    data = exact._data.with_target_bits(source.layout.flatten(target))
    return _make_report(source, target, data, optimal=False)


def audit_majority(source: PreparedInput, exact: Report) -> Report:
    """Return the report of majority pooling, whose target and losses the solver computed for `exact`."""
    data = exact._data.with_majority_target()
    return _make_report(source, source.layout.restore(data.bits, exact.grid.shape), data, optimal=False)


def solve_chunked(labels: Any, options: Options, level_spec: LevelSpec) -> list[ChunkedReport]:
    """Return the report of each level of the lazy array `labels`."""
    backend = get_backend(labels)
    metadata = get_axis_metadata(labels)
    axes = infer_spatial_axes(
        tuple(labels.shape),
        backend.get_dtype(labels),
        metadata,
        options.axes,
        options.channel_axis,
        level_spec,
    )
    volume = open_volume(labels, axes, options, level_spec)
    reports = volume.solve()
    if not backend.has_coordinates:
        return reports
    return [
        replace(report, _target=wrap_target_like(labels, report.target, volume.space.axes, grid))
        for report, grid in zip(reports, volume.grids, strict=True)
    ]


def _compute_reports(
    labels: Any, options: Options, level_spec: LevelSpec
) -> Sequence[Report | ChunkedReport]:
    if is_lazy(labels):
        return solve_chunked(labels, options, level_spec)
    return solve_levels(PreparedInput(labels, options, level_spec))


def _make_report(source: PreparedInput, target: Array, data: ReportData, *, optimal: bool) -> Report:
    # `data` reads the target's buffer lazily. Only a NumPy array can be made read-only, so others get a copy.
    output = target if type(source.original) is np.ndarray else target.copy("K")
    return Report(source.wrap_output(output, data.grid), data, optimal=optimal)
