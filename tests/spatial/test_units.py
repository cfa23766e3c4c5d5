"""The spellings of units, and lengths with a unit."""

import pytest

from matchdown._spatial.crs import MapCrs
from matchdown._spatial.metadata import SpatialMetadata
from matchdown._spatial.units import get_millimeters_per_unit, parse_length
from matchdown.errors import InvalidOptionError, UnsupportedFileError

MILLIMETERS = SpatialMetadata()
MICROMETERS = SpatialMetadata(millimeters_per_unit=1e-3)
PROJECTED = SpatialMetadata(crs=MapCrs("a projection"))
GEOGRAPHIC = SpatialMetadata(crs=MapCrs("a datum", 111319490.79327357, is_geographic=True))


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["micrometers", "Micrometre", "microns", "um", "\u00b5m", "\u03bcm", r"\u00B5m"], 1e-3),
        (["picometer", "picometres", "pm"], 1e-9),
        (["m", "metres", "METER"], 1e3),
        (["inch", "inches", "in"], 25.4),
        (["", "pixel", "Pixels"], None),
    ],
)
def test_unit_spellings_are_converted(spellings, expected):
    assert set(map(get_millimeters_per_unit, spellings)) == {expected}


@pytest.mark.parametrize("spelling", ["Mm", "ms", "mms", "furlong"])
def test_unknown_unit_is_refused(spelling):
    with pytest.raises(UnsupportedFileError, match=f"unit '{spelling}'"):
        get_millimeters_per_unit(spelling)


@pytest.mark.parametrize(
    ("text", "spatial", "expected"),
    [
        ("2", MILLIMETERS, 2),
        ("1e-1 cm", MILLIMETERS, 1),
        ("2um", MICROMETERS, 0.002),
        ("250m", PROJECTED, 250e3),
        (".5deg", GEOGRAPHIC, 55659745.4),
        ("30arcsec", GEOGRAPHIC, 927662.42),
    ],
)
def test_parse_length_returns_millimeters(text, spatial, expected):
    assert parse_length(text, spatial) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "spatial", "message"),
    [
        ("2", MICROMETERS, "write 2um or 2mm"),
        ("250", PROJECTED, "write 250m or 250mm"),
        ("250m", GEOGRAPHIC, "must be an angle"),
        ("0.1", GEOGRAPHIC, "must be an angle"),
        ("1deg", PROJECTED, "not in degrees"),
        ("250m", SpatialMetadata(crs=MapCrs()), "has no CRS"),
        *[
            (text, MILLIMETERS, "a positive number")
            for text in ("", "0", "-1", "nan", "1e999", "2 apples", "m")
        ],
    ],
)
def test_parse_length_refuses_ambiguous_text(text, spatial, message):
    with pytest.raises(InvalidOptionError, match=message):
        parse_length(text, spatial)
