"""Units of length and of angle, and their spellings in the file formats and on the command line."""

import math
import re
from typing import TYPE_CHECKING

from ..errors import InvalidOptionError, UnsupportedFileError

if TYPE_CHECKING:
    from .metadata import SpatialMetadata

# OME-Zarr's name of each unit, its length in millimeters, its symbols, and its other names.
_UNITS = (
    ("kilometer", 1e6, ("km",), ()),
    ("meter", 1e3, ("m",), ()),
    ("decimeter", 1e2, ("dm",), ()),
    ("centimeter", 10.0, ("cm",), ()),
    ("millimeter", 1.0, ("mm",), ()),
    # ImageJ escapes the micro sign, and other writers use the Greek letter mu.
    ("micrometer", 1e-3, ("um", "\u00b5m", "\u03bcm", r"\u00B5m"), ("micron",)),
    ("nanometer", 1e-6, ("nm",), ()),
    ("angstrom", 1e-7, ("\u00c5", "\u212b", r"\u00C5"), ("\u00e5ngstr\u00f6m",)),
    ("picometer", 1e-9, ("pm",), ()),
    ("femtometer", 1e-12, ("fm",), ()),
    ("inch", 25.4, ("in",), ("inches",)),
    ("foot", 304.8, ("ft",), ("feet",)),
    ("yard", 914.4, ("yd",), ()),
    ("mile", 1609344.0, ("mi",), ()),
)
MILLIMETERS_PER_UNIT = {name: millimeters for name, millimeters, _, _ in _UNITS}
"""The length of each unit, by the name that `normalize_unit` returns."""
_NAMES_BY_SPELLING = {
    spelling: name for name, _, symbols, aliases in _UNITS for spelling in (name, *symbols, *aliases)
}
_UNCALIBRATED_UNITS = ("", "none", "unknown", "pixel", "pixels", "px", "voxel", "voxels", "reference frame")

MILLIMETERS_PER_RADIAN = 6378137e3
"""An angle of a geographic CRS is held as the length of its arc on the equator of WGS 84."""
_DEGREES_PER_UNIT = {
    **dict.fromkeys(["deg", "degree", "degrees", "\u00b0"], 1.0),
    "arcmin": 1 / 60,
    "arcsec": 1 / 3600,
}
_LENGTH_PATTERN = re.compile(r"\s*(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")


def normalize_unit(unit: str) -> str:
    """Return OME-Zarr's name for any spelling of `unit`, or `unit` itself if it is unknown."""
    spelling = unit.strip()
    # The case of a symbol is significant: "Mm" is a megameter.
    if spelling not in _NAMES_BY_SPELLING and len(spelling) > 2:
        spelling = spelling.lower().replace("metre", "meter")
        spelling = spelling if spelling in _NAMES_BY_SPELLING else spelling.removesuffix("s")
        spelling = spelling if len(spelling) > 2 else unit
    return _NAMES_BY_SPELLING.get(spelling, unit)


def find_millimeters_per_unit(unit: str) -> float | None:
    """Return the length of `unit`, or None if it is not a known unit of length."""
    return MILLIMETERS_PER_UNIT.get(normalize_unit(unit))


def get_millimeters_per_unit(unit: str) -> float | None:
    """Return the length of `unit`, or None if it denotes no calibration. Raise for an unknown unit."""
    millimeters = find_millimeters_per_unit(unit)
    if millimeters is None and unit.strip().lower() not in _UNCALIBRATED_UNITS:
        raise UnsupportedFileError(
            f"has the unit {unit!r}, which is none of {', '.join(MILLIMETERS_PER_UNIT)}: correct its header"
        )
    return millimeters


def split_length(text: str) -> tuple[float, str | None]:
    """Return the number in `text`, such as "250m", and the name of its unit if it has one."""
    match = _LENGTH_PATTERN.fullmatch(text)
    unit = normalize_unit(match[2]) if match else ""
    is_known = not unit or unit in MILLIMETERS_PER_UNIT or unit in _DEGREES_PER_UNIT
    if not (match and is_known and 0 < float(match[1]) < math.inf):
        message = f"spacing must be a positive number with a unit, such as 250m, 2um or 0.01deg, not {text!r}"
        raise InvalidOptionError(message, option="spacing")
    return float(match[1]), unit or None


def parse_length(text: str, spatial: SpatialMetadata) -> float:
    """Return the spacing `text` in the millimeters of `spatial`. A bare number needs a file in those."""
    value, unit = split_length(text)
    crs = spatial.map_crs
    if crs and not crs.wkt:
        message = f"spacing {text} cannot be converted, as the raster has no CRS and so no unit: use a factor"
    elif crs and crs.is_geographic:
        if unit in _DEGREES_PER_UNIT:
            return math.radians(value * _DEGREES_PER_UNIT[unit]) * MILLIMETERS_PER_RADIAN
        message = (
            f"spacing {text} must be an angle, as the raster is in degrees: "
            "write one such as 0.01deg or 30arcsec, or resample like a projected raster"
        )
    elif unit in _DEGREES_PER_UNIT:
        message = f"spacing {text} is an angle, and the file is not in degrees: write a length, such as 250m"
    elif unit:
        return value * MILLIMETERS_PER_UNIT[unit]
    elif math.isclose(file_unit := crs.millimeters_per_unit if crs else spatial.millimeters_per_unit, 1):
        return value
    else:
        name, _, symbols, _ = min(_UNITS, key=lambda row: abs(math.log(row[1] / file_unit)))
        message = (
            f"spacing {text} needs a unit, as the file's unit is the {name}: "
            f"write {value:g}{symbols[0]} or {value:g}mm"
        )
    raise InvalidOptionError(message, option="spacing")
