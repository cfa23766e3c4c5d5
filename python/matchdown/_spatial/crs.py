"""The coordinate reference system (CRS) of a map, and the mapping of points between two of them.

World coordinates are in millimeters on a map too, so that rasters share the code of other images.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._extras import require
from .._typing import Array, Shape
from ..errors import InvalidLabelsError
from .geotransform import Geotransform
from .lattice import evaluate_on_grid
from .units import MILLIMETERS_PER_RADIAN, MILLIMETERS_PER_UNIT

MILLIMETERS_PER_TURN = math.tau * MILLIMETERS_PER_RADIAN


class MapCrs(NamedTuple):
    """A geographic or projected CRS. The defaults describe a raster that does not name its own."""

    wkt: str = ""
    """Its well-known text."""
    millimeters_per_unit: float = MILLIMETERS_PER_UNIT["meter"]
    is_geographic: bool = False
    center_x: float = 0.0
    """The raster's center, in the CRS's unit. Longitudes are wrapped to within half a turn of it."""

    @staticmethod
    def from_rasterio(crs: Any, geotransform: Geotransform, shape: Shape) -> MapCrs:
        """Convert the CRS, or None, of a raster with `geotransform` and `shape`."""
        if not crs:
            return MapCrs()
        center_x = geotransform[2] + (geotransform[0] * shape[1] + geotransform[1] * shape[0]) / 2
        base_unit = MILLIMETERS_PER_RADIAN if crs.is_geographic else MILLIMETERS_PER_UNIT["meter"]
        return MapCrs(crs.to_wkt(), crs.units_factor[1] * base_unit, crs.is_geographic, center_x)

    def is_equivalent(self, other: MapCrs) -> bool:
        """Return whether coordinates are equal in both. As in GDAL, a missing CRS counts as the other one."""
        if self.wkt == other.wkt or not (self.wkt and other.wkt):
            return True
        parse_wkt = require("rasterio.crs", "geo").CRS.from_wkt
        return bool(parse_wkt(self.wkt) == parse_wkt(other.wkt))

    def find_longitude_shifts(
        self, target_columns: Array, shape: Shape, source_columns: Array, source_shape: Shape
    ) -> list[float]:
        """Return the multiples of 360 degrees, in millimeters, that move a target's cells onto a source.

        The list is empty if no shift is needed. The columns are those of `CrsMapping.map_grid`.
        """
        if not self.is_geographic:
            return []
        west, east = _compute_x_range(target_columns, shape, 0)
        source_west, source_east = _compute_x_range(source_columns, source_shape, 0.5)
        if source_west <= west and east <= source_east:
            return []
        first = math.ceil((source_west - east) / MILLIMETERS_PER_TURN)
        last = math.floor((source_east - west) / MILLIMETERS_PER_TURN)
        # Two shifts already show that the mapping is not affine.
        return [turns * MILLIMETERS_PER_TURN for turns in range(first, last + 1)[:2]]


def _compute_x_range(columns: Array, shape: Shape, margin: float) -> tuple[float, float]:
    """Return the lowest and highest X of a grid's cell centers, extended by `margin` cells."""
    half_lengths = np.subtract(shape, 1) / 2
    center = columns[0, -1] + columns[0, :-1] @ half_lengths
    radius = np.abs(columns[0, :-1]) @ (half_lengths + margin)
    return center - radius, center + radius


class CrsMapping(NamedTuple):
    """The mapping from a reference's world coordinates to a source's."""

    reference: MapCrs
    source: MapCrs

    def map_points(self, points: Array) -> Array:
        """Map `points` of shape (2 or 3, ...). A point outside the domain of either CRS becomes NaN."""
        mapped = np.array(points, float)
        coordinates = mapped[:2].reshape(2, -1) / self.reference.millimeters_per_unit
        if not self.reference.is_equivalent(self.source):
            with require("rasterio", "geo").Env():
                coordinates = self._project(coordinates)
        coordinates[:, ~np.isfinite(coordinates).all(axis=0)] = np.nan
        if self.source.is_geographic:
            turn = MILLIMETERS_PER_TURN / self.source.millimeters_per_unit
            coordinates[0] -= turn * np.rint((coordinates[0] - self.source.center_x) / turn)
        mapped[:2] = coordinates.reshape(mapped[:2].shape) * self.source.millimeters_per_unit
        return mapped

    def map_grid(self, target_columns: Array, shape: Shape, source_columns: Array) -> Array:
        """Return the source indices of a grid's cells, of shape (2, *shape).

        Each of `target_columns` and `source_columns` has an affine's two spatial columns and its origin.
        """
        world_to_source = np.linalg.inv(source_columns[:2, :2])

        def map_indices(indices: Array) -> Array:
            points = self.map_points(target_columns[:2, :2] @ indices + target_columns[:2, 2:])
            source_indices: Array = world_to_source @ (points - source_columns[:2, 2:])
            return source_indices

        return evaluate_on_grid(map_indices, shape)

    def _project(self, coordinates: Array) -> Array:
        """Return PROJ's results. rasterio raises for a whole batch if one point fails, so bisect it."""
        transform = require("rasterio.warp", "geo").transform
        errors = require("rasterio._err", "geo")
        try:
            return np.array(transform(self.reference.wkt, self.source.wkt, *coordinates.tolist()), float)
        except errors.CPLE_NotSupportedError as error:
            message = "like has a CRS that cannot be transformed to that of image: PROJ has no such operation"
            raise InvalidLabelsError(message, option="like") from error
        except errors.CPLE_AppDefinedError:
            if coordinates.shape[1] == 1:
                return np.full((2, 1), np.nan)
        return np.hstack([self._project(half) for half in np.array_split(coordinates, 2, axis=1)])
