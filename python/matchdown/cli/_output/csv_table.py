"""The CSV file of `--table`."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ..._arrays.axis_inference import MAX_SPATIAL_AXES
from ..._options.schema import Options
from ..._report import Report
from ..._report.centroids import compute_centroids
from ..._report.records import serialize_labels
from ..._typing import Array
from ...io import LabelFile
from .._batch.loader import LoadedMap
from .._batch.writer import OutputWriter
from .._options.groups import declare_option
from .._options.param_types import parse_local_path
from .errors import abort_on_error, escape_unprintable
from .geometry import get_spatial_spacing, get_unit, get_unit_length
from .report_path import check_report_path
from .text import format_count

# The values of each column, by heading. None is an empty cell.
type Rows = Mapping[str, Sequence[Any] | Array]

CENTROID_DECIMALS = 2
PHYSICAL_DIGITS = 10


def declare_table_option(
    help: str = "Write a CSV file with a row for each region: its position, areas and whether it is kept.",
) -> Any:
    return declare_option("--table", type=parse_local_path, metavar="FILE.csv", help=help)


class CsvTable:
    def __init__(self, path: Path, input_paths: Iterable[Path | None], *, overwrite: bool) -> None:
        """Abort the command unless `path` is a CSV file that may be written."""
        self._path = path
        self._output_writer = OutputWriter(input_paths, overwrite)
        check_report_path(path, (".csv",), self._output_writer, overwrite=overwrite)
        self._text = io.StringIO()
        self._csv_writer = csv.writer(self._text, quoting=csv.QUOTE_STRINGS)
        self._row_count = 0

    def add_rows(self, constants: Mapping[str, str], rows: Rows) -> None:
        """Append `rows` after the leading columns `constants`. A heading that ends in "file" marks a path."""
        if not self._text.tell():
            self._csv_writer.writerow([*constants, *rows])
        leading_cells = [
            _escape_path(text) if heading.endswith("file") else text for heading, text in constants.items()
        ]
        columns = [column.tolist() if isinstance(column, np.ndarray) else column for column in rows.values()]
        self._csv_writer.writerows(zip(*map(repeat, leading_cells), *columns, strict=False))
        self._row_count += len(columns[0])

    def write(self) -> list[str]:
        """Write the file, unless every input failed. Return the lines to print about it."""
        if not (text := self._text.getvalue()):
            return []
        with abort_on_error(self._path):
            # Without a byte order mark, Excel decodes the file in the system's code page.
            self._output_writer.write_files(
                {self._path: text.encode("ascii" if text.isascii() else "utf-8-sig")}
            )
        return ["", f"Wrote {format_count(self._row_count, 'row')} to {self._path}."]


def make_region_rows(source: LoadedMap, report: Report) -> Rows:
    """Return a row for each region of `report`. The columns are the same for every source."""
    file = source.file
    regions = report.regions
    empty_column = [None] * len(regions["area"])
    centroids = compute_centroids(file.labels, Options(**source.options), regions)
    rows: dict[str, Sequence[Any] | Array] = {
        "map": regions["map"],
        "label": _format_labels(source, regions["label"]),
    }
    rows |= make_centroid_columns(centroids)
    rows |= {name: regions[name] for name in ("area", "target_area", "kept")}
    conflict_indices = np.full(len(empty_column), None)
    for conflict_index, conflict in enumerate(report.conflicts):
        conflict_indices[conflict.regions] = conflict_index
    rows["conflict"] = conflict_indices

    physical_columns = {}
    if spacing := get_spatial_spacing(file):
        physical_columns = _compute_positions(file, centroids, spacing)
        physical_columns |= {
            f"physical_{name}": regions[name] * np.prod(spacing) for name in ("area", "target_area")
        }
    for name in ("x", "y", "z", "physical_area", "physical_target_area"):
        rows[name] = _round_significant(physical_columns[name]) if name in physical_columns else empty_column
    return rows | {"unit": [get_unit(file)] * len(empty_column)}


def make_centroid_columns(centroids: Array) -> Rows:
    """Return a column for each of three axes. Those that `centroids` lacks are empty."""
    columns = centroids.round(CENTROID_DECIMALS).T
    return {
        f"centroid_{axis}": columns[axis] if axis < len(columns) else [None] * len(centroids)
        for axis in range(MAX_SPATIAL_AXES)
    }


def _compute_positions(file: LabelFile, centroids: Array, spacing: tuple[float, ...]) -> dict[str, Array]:
    """Return the world coordinates of `centroids`, or else their offsets from the first pixel's center."""
    if file.is_placed and (affine := file.affine) is not None:
        positions = (centroids @ affine[:3, : len(spacing)].T + affine[:3, 3]) / get_unit_length(file)
        return dict(zip("xyz", positions.T, strict=True))
    names = [file._spatial.names[axis].lower() for axis in file._spatial.spatial_axes]
    return dict(zip(names, (centroids * spacing).T, strict=True))


def _round_significant(values: Array) -> list[float]:
    return [float(f"{value:.{PHYSICAL_DIGITS}g}") for value in values.tolist()]


def _format_labels(source: LoadedMap, labels: Array) -> list[Any]:
    """Return `labels` as ids, as the names of joint masks, or as tuples of channels."""
    if source.joint_masks:
        return list(map(_escape_name, serialize_labels(labels, source.joint_masks.get_code_name)))
    label_ids = serialize_labels(labels, None)
    return label_ids if labels.ndim == 1 else [str(tuple(channels)) for channels in label_ids]


def _escape_path(path: str) -> str:
    """Prefix "./" to a relative path that a spreadsheet could parse as a formula, a number or a date."""
    is_text = PurePath(path).is_absolute() or path.startswith(("./", "../")) or _is_plain_text(path)
    return escape_unprintable(path if is_text else f"./{path}")


def _escape_name(name: str) -> str:
    """Prefix an apostrophe to a name that a spreadsheet could parse as a formula or a number."""
    return escape_unprintable(name if name[:1].isalpha() else f"'{name}")


def _is_plain_text(path: str) -> bool:
    """Return whether `path` starts with a letter and has an extension, unlike "=1+1", "007" and "Mar-1"."""
    return path[:1].isalpha() and PurePath(path).suffix[1:2].isalpha()
