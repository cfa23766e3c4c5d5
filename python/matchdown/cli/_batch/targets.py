"""Computing the targets of one loaded map, each with its record and its grid."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ..._api.compare import compare_levels
from ..._core import get_default_thread_count
from ..._options.levels import parse_level
from ..._options.schema import Options
from ..._report import Record, Report, audit_majority_on_grid, make_record
from ..._resample import ResampleReport, resize, solve_resample
from ...io import LabelFile
from ...io._datasets.joint_masks import JointMasks
from .._options.resolution import Resolution, make_level_spec
from .._output.csv_table import Rows, make_region_rows
from .._output.geometry import make_geometry_record
from .loader import LoadedMap


class Target(NamedTuple):
    file: LabelFile
    """The target with the source's header. With --joint, its labels are the codes of the masks."""
    record: Record
    rows: Rows | None
    """The rows of --table, if they were requested."""
    grid_keywords: dict[str, Any] | None
    """The `factor` or the `shape` that defines the grid, or None if it is defined in physical space."""

    def extract_mask(self, joint_masks: JointMasks, mask_index: int) -> LabelFile:
        """Return the target of mask `mask_index` of `joint_masks`, with that mask's header."""
        header = joint_masks.masks[mask_index].header
        labels = joint_masks.extract_mask(self.file.labels, mask_index)
        if self.grid_keywords:
            return header.with_target(labels, **self.grid_keywords)
        return header._with_spatial(labels, self.file._spatial)


def compute_targets(
    source: LoadedMap, levels: Sequence[Resolution], method: str, *, include_rows: bool
) -> list[Target]:
    """Return a target for each of `levels`, which have factors or shapes, analyzing `source` once."""
    labels = source.file.labels
    axes = source.file.axes
    requested_shape = solved_shape = levels[0].shape if len(levels) == 1 else None
    level_spec = make_level_spec(levels)
    if requested_shape:
        # Upsampling loses no region, so solve and report only the downsampling step of `resize`.
        source_shape = [labels.shape[axis] for axis in axes] if axes else labels.shape
        if len(requested_shape) == len(source_shape):
            solved_shape = tuple(map(min, requested_shape, source_shape, strict=True))
        level_spec = parse_level(None, solved_shape)
    options = Options(**source.options)

    def make_target(level: Resolution, reports: dict[str, Report]) -> Target:
        report = reports[method]
        target = report.target
        if requested_shape and requested_shape != solved_shape:
            target = resize(target, requested_shape, axes=axes, channel_axis=options.channel_axis)
        grid_keywords = level.keywords
        file = source.file.with_target(target, **grid_keywords)
        record = _make_target_record(source, file, report, reports["majority"])
        return Target(file, record, make_region_rows(source, report) if include_rows else None, grid_keywords)

    reports_by_level = compare_levels(labels, options, level_spec, {method, "majority"})
    if len(levels) == 1 or options.threads == 1:
        return list(map(make_target, levels, reports_by_level, strict=True))
    # Computing a record is single-threaded, so the levels run in parallel.
    with ThreadPoolExecutor(options.threads or get_default_thread_count()) as pool:
        return list(pool.map(make_target, levels, reports_by_level))


def resample_target(source: LoadedMap, grid_keywords: dict[str, Any], *, include_rows: bool) -> Target:
    """Return the target on a grid in physical space. `grid_keywords` come from `GridResolver.resolve`."""
    report = solve_on_grid(source, grid_keywords)
    record = _make_target_record(source, report.image, report, audit_majority_on_grid(report))
    return Target(report.image, record, make_region_rows(source, report) if include_rows else None, None)


def solve_on_grid(source: LoadedMap, grid_keywords: dict[str, Any]) -> ResampleReport:
    options = {name: value for name, value in source.options.items() if name != "axes"}
    return solve_resample(source.file, **grid_keywords, **options)


def make_source_record(source: LoadedMap, report: Report, majority_report: Report | None) -> Record:
    """Return the record of `report`, preceded by the axes and the shape of `source`."""
    get_label_name = source.joint_masks.get_code_name if source.joint_masks else None
    record = {"axes": source.axis_description, "source_shape": source.file.labels.shape}
    return record | make_record(report, majority_report, get_label_name)


def _make_target_record(
    source: LoadedMap, target_file: LabelFile, report: Report, majority_report: Report | None
) -> Record:
    record = make_source_record(source, report, majority_report)
    return (
        record | {"target_shape": target_file.labels.shape} | make_geometry_record(source.file, target_file)
    )
