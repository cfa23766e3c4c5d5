"""GDAL's geotransform, which maps a column and a row, counted from the raster's corner, to the map."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from .affine import convert_to_millimeters, make_affine

type Geotransform = tuple[float, ...]
"""Six coefficients, in rasterio's order: x = a * column + b * row + c, and y = d * column + e * row + f."""

_CENTER_FROM_INDEX = make_affine((), (0.5, 0.5))
# A conversion to millimeters and back changes the last two or three of a float's 16 digits.
_SIGNIFICANT_DIGITS = 13
_TOLERANCE_PIXELS = 1e-6
_SCALE_TOLERANCE = 1e-11


def from_gdal_order(coefficients: Sequence[float]) -> Geotransform:
    return tuple([coefficients[index] for index in (1, 2, 0, 4, 5, 3)])


def to_gdal_order(geotransform: Geotransform) -> tuple[float, ...]:
    return tuple([geotransform[index] for index in (2, 0, 1, 5, 3, 4)])


def convert_to_matrix(geotransform: Geotransform, millimeters_per_unit: float) -> Array:
    """Return the affine from X, Y and Z indices to pixel centers in millimeters."""
    rows = np.reshape(geotransform, (2, 3))
    matrix = make_affine(rows[:, :2], rows[:, 2]) @ _CENTER_FROM_INDEX
    return convert_to_millimeters(matrix, millimeters_per_unit)


def convert_to_geotransform(matrix: Array, millimeters_per_unit: float, exact: Geotransform) -> Geotransform:
    """Return the geotransform of `matrix`. Its steps and origin are exact if whole pixels from `exact`."""
    rows = (matrix @ np.linalg.inv(_CENTER_FROM_INDEX))[:2, [0, 1, 3]] / millimeters_per_unit
    exact_rows = np.reshape(exact, (2, 3))
    exact_offsets = exact_rows * (0, 0, 1)
    pixels = np.linalg.solve(exact_rows[:, :2], rows - exact_offsets)
    whole_pixels = np.rint(pixels)
    tolerances = (_SCALE_TOLERANCE, _SCALE_TOLERANCE, _TOLERANCE_PIXELS)
    is_whole = (np.abs(pixels - whole_pixels) <= tolerances).all(axis=0)
    # Elementwise products, because a matrix product may fuse operations and round by CPU.
    snapped = (exact_rows[:, :2, None] * whole_pixels).sum(axis=1) + exact_offsets
    rounded = [[float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in row] for row in rows]
    return tuple((np.where(is_whole, snapped, rounded) + 0.0).ravel().tolist())
