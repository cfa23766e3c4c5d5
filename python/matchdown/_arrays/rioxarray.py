"""The conventions by which rioxarray stores a raster's georeference and nodata in a DataArray.

The geotransform and the CRS are attributes of a scalar coordinate, the grid mapping. This module
does not import rioxarray.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._spatial.geotransform import Geotransform, from_gdal_order, to_gdal_order
from .._typing import Array
from .nodata import MAX_FLOAT_ID, find_missing_floats, is_float_id

GEOTRANSFORM_KEY = "GeoTransform"
CRS_KEYS = ("crs_wkt", "spatial_ref")
NODATA_KEYS = ("_FillValue", "missing_value", "fill_value", "nodata")
# The other keys of an encoding describe the source's file.
ENCODING_KEYS = ("grid_mapping", "_FillValue", "dtype", "rasterio_dtype", "scale_factor", "add_offset")
MISSING_FLOAT_LABEL = -MAX_FLOAT_ID
"""The label of the missing pixels of a float raster, if its nodata value is not an id."""
_DIMENSION_NAMES = (("y", "x"), ("latitude", "longitude"), ("lat", "lon"))


def find_grid_mapping(array: Any) -> str | None:
    """Return the name of the grid mapping, or None if `array` is not a raster."""
    name: str = array.encoding.get("grid_mapping", array.attrs.get("grid_mapping", "spatial_ref"))
    is_raster = array.ndim >= 2 and name in array.coords
    return name if is_raster and array.coords[name].attrs.keys() & {GEOTRANSFORM_KEY, *CRS_KEYS} else None


def get_map_dimensions(array: Any) -> tuple[Any, Any]:
    """Return the names of the dimensions of rows and of columns."""
    return next((names for names in _DIMENSION_NAMES if set(names) <= set(array.dims)), array.dims[-2:])


def get_wkt(array: Any) -> str:
    attributes = array.coords[find_grid_mapping(array)].attrs
    return next((attributes[key] for key in CRS_KEYS if key in attributes), "")


def get_geotransform(array: Any) -> Geotransform | None:
    """Return the geotransform. Indexing does not update the attribute, so coordinates override it."""
    text = array.coords[find_grid_mapping(array)].attrs.get(GEOTRANSFORM_KEY)
    rows = np.reshape(
        from_gdal_order(list(map(float, text.split()))) if text else [np.nan, 0, 0, 0, np.nan, 0], (2, 3)
    )
    for axis, dimension in enumerate(get_map_dimensions(array)[::-1]):
        if dimension not in array.coords or rows[0, 1] or rows[1, 0]:
            continue
        centers = array.coords[dimension].to_numpy()
        if not _is_regular(centers, rows[axis, 2], rows[axis, axis]):
            if len(centers) > 1 and not _is_regular(
                centers, centers[0] - rows[axis, axis] / 2, rows[axis, axis]
            ):
                rows[axis, axis] = (float(centers[-1]) - float(centers[0])) / (len(centers) - 1)
            rows[axis, 2] = centers[0] - rows[axis, axis] / 2
            if not _is_regular(centers, rows[axis, 2], rows[axis, axis]):
                return None
    return tuple(rows.ravel().tolist()) if np.isfinite(rows).all() else None


def scale_geotransform(array: Any, positions: Mapping[Any, Array]) -> Geotransform | None:
    """Return the geotransform of the cells at `positions`, the fractional indices along some dimensions."""
    if not array.size or (geotransform := get_geotransform(array)) is None:
        return None
    rows = np.reshape(geotransform, (2, 3))
    for axis, dimension in enumerate(get_map_dimensions(array)[::-1]):
        if (indices := positions.get(dimension)) is not None:
            # A single cell starts at the raster's corner.
            scale = (
                (indices[-1] - indices[0]) / (len(indices) - 1) if len(indices) > 1 else 2 * indices[0] + 1
            )
            rows[:, 2] += rows[:, axis] * round(indices[0] + 0.5 - scale / 2, 9)
            rows[:, axis] *= scale
    return tuple(rows.ravel().tolist())


def compose_geotransform(array: Any, dimensions: Sequence[Any], matrix: Array) -> Geotransform | None:
    """Return the geotransform of a target whose indices along `dimensions` map to `array`'s by `matrix`."""
    map_dimensions = get_map_dimensions(array)[::-1]
    if set(dimensions) != set(map_dimensions) or (geotransform := get_geotransform(array)) is None:
        return None
    order = [*map(dimensions.index, map_dimensions), 2]
    corner_matrix = matrix[np.ix_(order, order)]
    # A geotransform counts from the raster's corner, and `matrix` from the first pixel's center.
    corner_matrix[:2, 2] += (1 - corner_matrix[:2, :2].sum(axis=1)) / 2
    return tuple((np.reshape(geotransform, (2, 3)) @ corner_matrix).ravel().tolist())


def copy_map_coordinates(reference: Any, array: Any) -> Any:
    """Return `array` with the coordinates of `reference`. Recomputed ones can differ in the last digit."""
    coords = {
        dimension: (dimension, reference[name].to_numpy(), reference[name].attrs)
        for dimension, name in zip(get_map_dimensions(array), get_map_dimensions(reference), strict=True)
        if dimension in array.coords and name in reference.coords
    }
    return array.assign_coords(coords)


def set_geotransform(array: Any, grid_mapping: str, geotransform: Geotransform | None) -> Any:
    """Return `array` with `geotransform`, and with the coordinates that rioxarray computes from it."""
    variable = array.coords[grid_mapping].variable.copy()
    variable.attrs.pop(GEOTRANSFORM_KEY, None)
    coords = {grid_mapping: variable}
    if geotransform is None:
        return array.assign_coords(coords)
    variable.attrs[GEOTRANSFORM_KEY] = " ".join(map(repr, to_gdal_order(geotransform)))
    rows = np.reshape(geotransform, (2, 3))
    dimensions = get_map_dimensions(array)[::-1]
    if rows[0, 1] or rows[1, 0]:
        return array.drop_vars(dimensions, errors="ignore").assign_coords(coords)
    for axis, dimension in enumerate(dimensions):
        centers = _compute_centers(array.sizes[dimension], rows[axis, 2], rows[axis, axis])
        coords[dimension] = dimension, centers, array[dimension].attrs
    return array.assign_coords(coords)


def get_nodata_labels(array: Any) -> tuple[int, ...]:
    """Return the label of the missing pixels in `encode_missing(array)`, if `array` declares nodata."""
    nodata = _get_nodata(array)
    if nodata is None:
        return ()
    if array.dtype.kind == "f":
        return (int(nodata) if is_float_id(nodata) else MISSING_FLOAT_LABEL,)
    return (int(nodata),) if float(nodata).is_integer() else ()


def encode_missing(array: Any) -> Any:
    """Return the pixels of `array`, which may be lazy, with the nodata label in place of missing floats."""
    nodata = _get_nodata(array)
    if nodata is None or array.dtype.kind != "f":
        return array.data
    label = array.dtype.type(get_nodata_labels(array)[0])
    return np.where(find_missing_floats(array.data, nodata), label, array.data)


def decode_missing(original: Any, pixels: Any) -> Any:
    """Return `pixels` with the missing value of `original` in place of `MISSING_FLOAT_LABEL`."""
    nodata = _get_nodata(original)
    if nodata is None or pixels.dtype.kind != "f" or is_float_id(nodata):
        return pixels
    return np.where(pixels == MISSING_FLOAT_LABEL, pixels.dtype.type(nodata), pixels)


def copy_encoding(original: Any, array: Any) -> Any:
    """Return `array` with the part of the encoding of `original` that holds on any grid."""
    keys = ENCODING_KEYS if array.dtype == original.dtype else ("grid_mapping",)
    array.encoding = {key: original.encoding[key] for key in keys if key in original.encoding}
    return array


def _get_nodata(array: Any) -> Any:
    """Return the value of a missing pixel. With `masked=True`, the file's value moves to the encoding."""
    if find_grid_mapping(array) is None:
        return None
    if array.dtype.kind == "f" and array.encoding.get("_FillValue") is not None:
        return math.nan
    return next((array.attrs[key] for key in NODATA_KEYS if key in array.attrs), None)


def _compute_centers(count: int, corner: float, step: float) -> Array:
    return np.arange(count) * step + (0.5 * step + corner)


def _is_regular(centers: Array, corner: float, step: float) -> bool:
    """Return whether `centers` lie on a grid, to a hundredth of a pixel or the precision of their dtype."""
    precision = np.finfo(centers.dtype).eps if centers.dtype.kind == "f" else 0
    return np.allclose(centers, _compute_centers(len(centers), corner, step), precision, abs(step) / 100)
