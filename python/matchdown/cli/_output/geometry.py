"""The shapes, spacings and physical volumes in records and summaries."""

import math
from collections import Counter
from collections.abc import Sequence

from ..._report import Record
from ..._spatial.units import MILLIMETERS_PER_RADIAN, MILLIMETERS_PER_UNIT
from ...io import LabelFile
from .text import format_count, format_dimensions

MAX_GEOMETRY_LINES = 3
# Smaller spacings are printed in micrometers.
MIN_PRINTED_MILLIMETERS = 0.1
UNIT_SYMBOLS = {"meter": "m", "millimeter": "mm", "micrometer": "um", "nanometer": "nm"}


def get_spatial_spacing(file: LabelFile) -> tuple[float, ...] | None:
    """Return the spacing of `file` along its spatial axes in the unit of `get_unit`, if it is known."""
    spacing = file.spacing
    return spacing and tuple([spacing[axis] / get_unit_length(file) for axis in file._spatial.spatial_axes])


def get_unit_length(file: LabelFile) -> float:
    """Return the length of the unit of `get_unit`, in the millimeters of `file.affine`."""
    crs = file._spatial.map_crs
    return crs.millimeters_per_unit if crs else 1.0


def get_unit(file: LabelFile) -> str | None:
    """Return the unit of the positions and spacings in reports: that of a map's CRS, or else millimeters."""
    if not file.spacing:
        return None
    if not (crs := file._spatial.map_crs):
        return "millimeter"
    if crs.is_geographic and math.isclose(crs.millimeters_per_unit, math.radians(MILLIMETERS_PER_RADIAN)):
        return "degree"
    return "meter" if crs.wkt and crs.millimeters_per_unit == MILLIMETERS_PER_UNIT["meter"] else "map unit"


def make_geometry_record(source_file: LabelFile, target_file: LabelFile) -> Record:
    """Return the spacings of a source and its target. The values are None if the source declares none."""
    source_spacing = get_spatial_spacing(source_file)
    target_spacing = source_spacing and get_spatial_spacing(target_file)
    if target_spacing:  # A target in another CRS has another unit.
        scale = get_unit_length(target_file) / get_unit_length(source_file)
        target_spacing = tuple([step * scale for step in target_spacing])
    return {
        "source_spacing": source_spacing,
        "target_spacing": target_spacing,
        "unit": get_unit(source_file),
    }


def format_geometry(records: Sequence[Record]) -> list[str]:
    """Return a line for each of the most frequent combinations of shapes and spacings in `records`."""
    file_counts = Counter(map(_format_record_geometry, records))
    lines = [
        f"Shape {text}{f' ({format_count(count, "file")})' if len(file_counts) > 1 else ''}."
        for text, count in file_counts.most_common(MAX_GEOMETRY_LINES)
    ]
    if (omitted_count := len(file_counts) - MAX_GEOMETRY_LINES) > 0:
        lines.append(f"--json lists {format_count(omitted_count, 'other shape')}.")
    return lines


def format_area_change(record: Record, source_area: int, target_area: int) -> str:
    """Format two areas that are counted in source pixels, in physical units if `record` has a spacing."""
    if not (spacing := record.get("source_spacing")):
        return f"{source_area:,} to {target_area:,} source pixels"
    scale, symbol = _choose_printed_unit(record)
    pixel_volume = math.prod([step * scale for step in spacing])
    exponent = f"^{len(spacing)}" if len(spacing) > 1 else ""
    volumes = [_format_quantity(area * pixel_volume) for area in (source_area, target_area)]
    return f"{' to '.join(volumes)} {symbol}{exponent}"


def _format_record_geometry(record: Record) -> str:
    shapes = [record[key] for key in ("source_shape", "target_shape") if key in record]
    text = " to ".join(map(format_dimensions, shapes))
    if not (record.get("source_spacing") and record.get("target_spacing")):
        return text
    scale, symbol = _choose_printed_unit(record)
    spacings = [
        "x".join([_format_quantity(step * scale) for step in record[key]])
        for key in ("source_spacing", "target_spacing")
    ]
    return f"{text}, spacing {' to '.join(spacings)} {symbol}"


def _choose_printed_unit(record: Record) -> tuple[float, str]:
    """Return the factor from the unit of `record` to the printed unit, and the printed unit's symbol."""
    unit = record.get("unit") or "unit"
    if unit == "millimeter" and min(record["source_spacing"]) < MIN_PRINTED_MILLIMETERS:
        return 1 / MILLIMETERS_PER_UNIT["micrometer"], UNIT_SYMBOLS["micrometer"]
    return 1, UNIT_SYMBOLS.get(unit, unit)


def _format_quantity(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
