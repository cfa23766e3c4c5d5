"""The text summary of the records of `matchdown._report`: a table of counts, and the largest losses."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._report import MAJORITY_SUFFIX, Record, make_summary_table
from .geometry import format_area_change, format_geometry
from .text import format_count, format_split_table

MAX_LINES_PER_SECTION = 5
MAX_LABELS_PER_LINE = 8
# The summary suggests `--preserve area` if the areas of a target change by more than this fraction.
MAX_UNREMARKED_AREA_ERROR = 0.1

# A sort key, and a function that formats the line. Most lines are never printed.
type RankedLine = tuple[float, Callable[[], str]]


def format_summary(sums_by_level: dict[str, Record]) -> list[str]:
    """Return the table of all levels, followed by the details of the coarsest level."""
    if not sums_by_level:
        return []
    # The coarsest level loses the most. The JSON output has the details of every level.
    level_name, sums = list(sums_by_level.items())[-1]
    records = sums["files"]
    geometry_lines = [
        line for level_sums in sums_by_level.values() for line in format_geometry(level_sums["files"])
    ]
    columns_per_level = 2 if "n_lost" + MAJORITY_SUFFIX in sums else 1
    return [
        *format_axis_descriptions(records),
        *geometry_lines,
        "",
        *format_split_table(make_summary_table(sums_by_level), columns_per_level),
        *format_sections(build_detail_sections(level_name, records)),
        *_format_area_advice(sums_by_level),
    ]


def _format_area_advice(sums_by_level: dict[str, Record]) -> list[str]:
    """Name `--preserve area` at the first level whose objective changed the areas too much."""
    for level_name, sums in sums_by_level.items():
        if sums["preserve"] != "regions" or not sums["n_object_pixels"]:
            continue
        difference = sums["area_difference"]
        if difference is None:  # A store has only the foreground's area, whose change is a lower bound.
            difference = abs(sums["n_target_object_pixels"] - sums["n_object_pixels"])
        if (area_error := difference / sums["n_object_pixels"]) > MAX_UNREMARKED_AREA_ERROR:
            advice = "--preserve area keeps each within one target pixel."
            return ["", f"At {level_name}, areas change by {area_error:.0%}: {advice}"]
    return []


def format_axis_descriptions(records: Sequence[Record]) -> list[str]:
    """Return a line for each distinct axis order in `records`, with its file count if there are several."""
    file_counts = Counter(record["axes"] for record in records)
    if len(file_counts) == 1:
        return [f"Axes: {description}." for description in file_counts]
    return [
        f"Axes: {description} ({format_count(count, 'file')})." for description, count in file_counts.items()
    ]


def build_detail_sections(
    level_name: str, records: Sequence[Record], *, include_majority: bool = True
) -> dict[str, list[str]]:
    """Return the lines of each non-empty section, by heading."""
    map_losses = [line for record in records for line in _iter_map_losses(record)]
    map_count = sum([np.size(record.get("lost_by_map", 0)) for record in records])
    area_changes = [line for record in records for line in _iter_area_changes(record)]
    sections = {
        f"Labels lost outright at {level_name}": _format_lost_labels(records, "lost_labels"),
        f"Labels that majority pooling would lose at {level_name}": (
            _format_lost_labels(records, "lost_labels" + MAJORITY_SUFFIX) if include_majority else []
        ),
        f"Regions lost at {level_name}, in {len(map_losses):,} of {map_count:,} maps": (
            _select_top_lines(map_losses) if map_count > 1 else []
        ),
        f"Labels whose area changed most at {level_name}": _select_top_lines(area_changes),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def format_sections(sections: dict[str, list[str]]) -> list[str]:
    lines = []
    for heading, section_lines in sections.items():
        lines += ["", f"{heading}:", *[f"  {line}" for line in section_lines]]
    return lines


def _select_top_lines(ranked_lines: list[RankedLine]) -> list[str]:
    top_lines = heapq.nlargest(MAX_LINES_PER_SECTION, ranked_lines, key=lambda pair: pair[0])
    return [format_line() for _, format_line in top_lines]


def _format_lost_labels(records: Sequence[Record], key: str) -> list[str]:
    affected_records = [record for record in records if record.get(key)]
    lines = []
    for record in affected_records[:MAX_LINES_PER_SECTION]:
        labels = record[key]
        omitted_count = len(labels) - MAX_LABELS_PER_LINE
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        lines.append(f"{record['input']}: {_format_label_list(labels[:MAX_LABELS_PER_LINE])}{suffix}")
    if (omitted_count := len(affected_records) - MAX_LINES_PER_SECTION) > 0:
        lines.append(f"and in {format_count(omitted_count, 'more file')}: --json lists them all")
    return lines


def _format_label_list(labels: Sequence[Any]) -> str:
    """Return the ids in `labels`, or the mask names of --joint, after a noun that says which they are."""
    noun = "mask" if isinstance(labels[0], str) else "id"
    return f"{noun}{'s' if len(labels) > 1 else ''} {', '.join(map(str, labels))}"


def _iter_map_losses(record: Record) -> Iterator[RankedLine]:
    lost_counts = np.ravel(record.get("lost_by_map", ()))
    for map_index in np.flatnonzero(lost_counts):
        yield lost_counts[map_index], partial(_format_map_loss, record, map_index)


def _format_map_loss(record: Record, map_index: Any) -> str:
    lost_count = record["lost_by_map"].flat[map_index]
    return f"{_format_map_name(record, map_index)}: {format_count(lost_count, 'region')}"


def _iter_area_changes(record: Record) -> Iterator[RankedLine]:
    """Yield the labels of `record` whose area changed by the largest ratio, excluding lost labels."""
    if "areas" not in record:
        return
    areas = record["areas"]
    source_areas = areas["area"]
    target_areas = areas["target_area"]
    ratios = np.maximum(source_areas, target_areas) / np.minimum(source_areas, target_areas).clip(1)
    ratios *= target_areas > 0
    for row in np.argsort(-ratios, kind="stable")[:MAX_LINES_PER_SECTION]:
        if ratios[row] > 1:
            yield ratios[row], partial(_format_area_row, record, row)


def _format_area_row(record: Record, row: Any) -> str:
    map_index, label, source_area, target_area = (
        record["areas"][name][row] for name in ("map", "label", "area", "target_area")
    )
    return (
        f"{_format_map_name(record, map_index)}, {_format_label_list([label])}: "
        f"{format_area_change(record, source_area, target_area)} ({target_area / source_area - 1:+,.0%})"
    )


def _format_map_name(record: Record, flat_index: Any) -> str:
    """Return the input's name, followed by the map's index if the input has several maps."""
    batch_shape = record["lost_by_map"].shape
    index_text = f" [{', '.join(map(str, np.unravel_index(flat_index, batch_shape)))}]" if batch_shape else ""
    return f"{record['input']}{index_text}"
