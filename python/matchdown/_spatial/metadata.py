"""`SpatialMetadata`: the axes, affine, units and coordinate reference system (CRS) of an image.

Every file format, image type and store converts to and from it. `matrix` maps a pixel's index to the world
coordinates of its center. The CRS determines its rows and columns:

| `crs` | Rows | Columns | Unit |
|---|---|---|---|
| `RAS` | right, anterior, superior | the axes named X, Y and Z | millimeters |
| `MapCrs` | the map's x, y and z | the axes named X, Y and Z | millimeters, of arc for angles |
| `ARRAY_ALIGNED` | one for each array axis | every array axis, in order | each axis's own |

Columns in X, Y, Z order do not change when the array is transposed, and a 2D image keeps a Z column for
its slice thickness. An array-aligned matrix is diagonal, and holds a store's scale and translation exactly.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array, Shape
from ..errors import InvalidOptionError
from .affine import LPS, get_spacing, make_affine
from .axis_names import get_axis_type
from .crs import CrsMapping, MapCrs
from .geotransform import Geotransform, convert_to_geotransform, convert_to_matrix
from .grid import Grid

RAS: Final = "RAS"
ARRAY_ALIGNED: Final = "array-aligned"


type Crs = Literal["RAS", "array-aligned"] | MapCrs


class Axis(NamedTuple):
    """One axis of an array."""

    name: str
    type: str | None = None
    """The declared type, if any: "space", "time", "channel" or a custom one."""
    unit: str | None = None
    """The unit of a step along this axis, if it is known."""
    attributes: Mapping[str, Any] = {}
    """Any other keys of an OME-Zarr axis."""

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> Axis:
        """Parse an entry of OME-Zarr's `axes`."""
        attributes = {key: value for key, value in fields.items() if key not in ("name", "type", "unit")}
        return Axis(fields["name"], fields.get("type"), fields.get("unit"), attributes)

    def to_json(self) -> dict[str, Any]:
        """Return an entry of OME-Zarr's `axes`."""
        fields = {"name": self.name, "type": self.type, "unit": self.unit}
        return {key: value for key, value in fields.items() if value is not None} | dict(self.attributes)

    @property
    def is_spatial(self) -> bool:
        """Whether its declared type, or else the type that its name implies, is "space"."""
        return (self.type or get_axis_type(self.name)) == "space"


@dataclass(frozen=True, eq=False)
class SpatialMetadata:
    """The geometry of an array. The module's docstring defines the layout of `matrix`."""

    axes: tuple[Axis, ...] = ()
    """An entry for each axis of the array."""
    spatial_axes: Shape = ()
    """The indices of the axes that are pooled, in ascending order."""
    matrix: Array | None = None
    """The homogeneous matrix from index to world coordinates. None if even the pixel size is unknown."""
    crs: Crs = RAS
    has_position: bool = False
    """Whether `matrix` holds a real origin or orientation, and not only the pixel size."""
    millimeters_per_unit: float = 1.0
    """The length of the unit in which the source states its spacing. A `MapCrs` has its own."""
    exact_geotransform: Geotransform | None = None
    """The geotransform from which a map's `matrix` derives, without the rounding errors of millimeters."""

    @staticmethod
    def from_scale_and_translation(
        axes: Sequence[Axis], scale: ArrayLike, translation: ArrayLike
    ) -> SpatialMetadata:
        """Return array-aligned metadata: pixel i of each axis is centered at `translation + i * scale`."""
        matrix = np.diag(np.append(np.asarray(scale, float), 1.0))
        matrix[:-1, -1] = translation
        spatial_axes = tuple([index for index, axis in enumerate(axes) if axis.is_spatial])
        return SpatialMetadata(tuple(axes), spatial_axes, matrix, ARRAY_ALIGNED, has_position=True)

    @staticmethod
    def from_ras_affine(affine: Array, ndim: int, spatial_axes: Shape) -> SpatialMetadata:
        """Return the metadata of an array whose spatial axes run X, Y, Z."""
        metadata = SpatialMetadata(matrix=affine, has_position=True)
        return metadata.with_axes(ndim, spatial_axes, "")

    @staticmethod
    def from_geotransform(geotransform: Geotransform | None, crs: MapCrs) -> SpatialMetadata:
        """Return the metadata of a raster. Without `geotransform`, it has no matrix."""
        axes = (Axis("Y", "space"), Axis("X", "space"))
        matrix = None if geotransform is None else convert_to_matrix(geotransform, crs.millimeters_per_unit)
        return SpatialMetadata(axes, (0, 1), matrix, crs, matrix is not None, exact_geotransform=geotransform)

    @property
    def map_crs(self) -> MapCrs | None:
        return self.crs if isinstance(self.crs, MapCrs) else None

    @property
    def geotransform(self) -> Geotransform | None:
        """GDAL's form of `matrix`, in the unit of the CRS. None unless this is a map with a matrix."""
        if not (self.map_crs and self.exact_geotransform) or self.matrix is None:
            return None
        return convert_to_geotransform(
            self.matrix, self.map_crs.millimeters_per_unit, self.exact_geotransform
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple([axis.name for axis in self.axes])

    @property
    def letters(self) -> str:
        """The axis names as one string, such as "TZYX". Only for metadata that is not array-aligned."""
        return "".join(self.names)

    @property
    def scale(self) -> Array:
        """The signed step along each axis, in that axis's unit. Only for array-aligned metadata."""
        return self._get_array_aligned_matrix().diagonal()[:-1].copy()

    @property
    def translation(self) -> Array:
        """The first pixel's center along each axis, in that axis's unit. Only for array-aligned metadata."""
        return self._get_array_aligned_matrix()[:-1, -1].copy()

    @property
    def affine(self) -> Array | None:
        """A read-only `matrix` whose first columns are those of the spatial axes, in the array's order."""
        if self.matrix is None:
            return None
        affine = self.matrix[:, self._get_affine_columns()]
        affine.flags.writeable = False  # Writing to this copy would not update `spacing`.
        return affine

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The length of a step along each axis, and 1 for an axis without a column in `matrix`."""
        if self.matrix is None:
            return None
        if self.crs == ARRAY_ALIGNED:
            return tuple(np.abs(self.scale).tolist())
        lengths = dict(zip("XYZ", get_spacing(self.matrix).tolist(), strict=True))
        return tuple([lengths.get(name, 1.0) for name in self.names])

    def find_crs_mapping(self, source: SpatialMetadata) -> CrsMapping | None:
        """Return the mapping from these world coordinates to those of `source`, or None if they are equal."""
        crs, source_crs = self.map_crs, source.map_crs
        if not (crs and source_crs):
            return None
        has_same_unit = math.isclose(crs.millimeters_per_unit, source_crs.millimeters_per_unit)
        return None if has_same_unit and crs.is_equivalent(source_crs) else CrsMapping(crs, source_crs)

    def with_crs_of(self, reference: SpatialMetadata) -> SpatialMetadata:
        """Return a copy with the CRS and the exact geotransform of `reference`, if both are maps."""
        if not (self.map_crs and reference.map_crs):
            return self
        crs = reference.map_crs if reference.map_crs.wkt else self.map_crs
        raster = self.from_geotransform(reference.geotransform, crs)
        return replace(raster, axes=self.axes, spatial_axes=self.spatial_axes)

    def downsample(self, grid: Grid) -> SpatialMetadata:
        """Return the metadata of the target that `grid` defines on the spatial axes."""
        if self.matrix is None:
            return self
        scale, offset = self.expand_grid(grid)
        steps = self.matrix[:-1, :-1]
        matrix = self.matrix.copy()
        # Elementwise products, because a matrix product may fuse operations and round by CPU.
        matrix[:-1, :-1] = steps * self.to_column_order(scale, 1) + 0.0
        matrix[:-1, -1] += (steps * self.to_column_order(offset, 0)).sum(axis=1)
        return replace(self, matrix=matrix)

    def expand_grid(self, grid: Grid) -> tuple[Array, Array]:
        """Return `grid.scale` and `grid.offset` for every array axis, with 1 and 0 on non-spatial axes."""
        scale = np.ones(len(self.axes))
        offset = np.zeros(len(self.axes))
        scale[list(self.spatial_axes)] = grid.scale
        offset[list(self.spatial_axes)] = grid.offset
        return scale, offset

    def transform_indices(self, index_transform: Array) -> SpatialMetadata:
        """Return the metadata of an array whose indices `index_transform` maps to this array's indices."""
        return self if self.matrix is None else replace(self, matrix=self.matrix @ index_transform)

    def select_axes(self, indices: Sequence[int]) -> SpatialMetadata:
        """Return array-aligned metadata with only the axes at `indices`, in that order."""
        axes = [self.axes[index] for index in indices]
        selection = list(indices)
        return self.from_scale_and_translation(axes, self.scale[selection], self.translation[selection])

    def to_column_order(self, values: Any, default: float) -> Array:
        """Reorder per-axis `values` as the columns of `matrix`. A column with no axis gets `default`."""
        if self.crs == ARRAY_ALIGNED:
            return np.asarray(values, float)
        values_by_name = dict(zip(self.names, values, strict=True))
        return np.array([values_by_name.get(letter, default) for letter in "XYZ"], float)

    def to_array_aligned(self) -> SpatialMetadata:
        """Convert RAS metadata for a store. Like a TIFF, that holds an LPS origin and no orientation."""
        spacing = self.spacing
        assert self.crs != ARRAY_ALIGNED
        assert self.matrix is not None
        assert spacing is not None
        # Viewers display the stored unit, and microscopy data is usually given in micrometers.
        unit, units_per_millimeter = ("micrometer", 1000) if min(spacing) < 0.1 else ("millimeter", 1)
        origin = dict(zip("XYZ", (LPS @ self.matrix)[:3, 3] * units_per_millimeter, strict=True))
        axes = [Axis(name, get_axis_type(name)) for name in self.names]
        scale = [1.0] * len(axes)
        translation = [0.0] * len(axes)
        for index in self.spatial_axes:
            axes[index] = Axis(self.names[index], "space", unit)
            scale[index] = round(spacing[index] * units_per_millimeter, 12)
            if self.has_position:
                translation[index] = round(origin[self.names[index]], 9) + 0.0
        aligned = self.from_scale_and_translation(axes, scale, translation)
        return replace(aligned, spatial_axes=self.spatial_axes, has_position=self.has_position)

    def with_axes(self, ndim: int, spatial_axes: Sequence[int] | None, axis_names: str) -> SpatialMetadata:
        """Return a copy for other axes. A spatial axis not named X, Y or Z gets the first unused one."""
        if len(axis_names) not in (0, ndim):
            raise InvalidOptionError(
                f"axis_names must have a letter for each of {ndim} axes, not {axis_names!r}",
                option="axis_names",
            )
        if not all(-ndim <= axis < ndim for axis in spatial_axes or ()):
            raise InvalidOptionError(
                f"axes must lie between {-ndim} and {ndim - 1}, not {spatial_axes}", option="axes"
            )
        indices = tuple(
            range(ndim) if spatial_axes is None else sorted({axis % ndim for axis in spatial_axes})
        )
        names = list(axis_names or "Q" * ndim)
        unused_names = [letter for letter in "XYZ" if letter not in axis_names]
        for index in indices:
            if names[index] not in "XYZ" and unused_names:
                names[index] = unused_names.pop(0)
        unit = None if self.crs == ARRAY_ALIGNED else "millimeter"
        axes = [Axis(name, "space", unit) if name in "XYZ" else Axis(name) for name in names]
        return replace(self, axes=tuple(axes), spatial_axes=indices)

    def with_affine(self, affine: Array) -> SpatialMetadata:
        """Return a copy with another `affine`, whose columns are in the array's order."""
        return replace(self, matrix=affine[:, np.argsort(self._get_affine_columns())], has_position=True)

    def with_spacing(self, spacing: Sequence[float]) -> SpatialMetadata:
        """Return a copy with another `spacing`. The first pixel stays fixed only if `has_position`."""
        assert self.matrix is not None
        # An axis that the array lacks, such as the Z of a single slice, keeps its length.
        has_axis = [letter in self.names for letter in "XYZ"]
        ratios = np.where(has_axis, self.to_column_order(spacing, 1) / get_spacing(self.matrix), 1)
        matrix = self.matrix @ make_affine(ratios)
        if not self.has_position:
            matrix[:3, 3] = matrix[:3, :3] @ np.linalg.solve(self.matrix[:3, :3], self.matrix[:3, 3])
        return replace(self, matrix=matrix)

    def _get_affine_columns(self) -> list[int]:
        """Return the column of `matrix` for each column of `affine`."""
        if self.crs == ARRAY_ALIGNED:
            axis_indices = list(range(len(self.axes)))
        else:
            axis_indices = [self.letters.find(letter) for letter in "XYZ"]
        sort_keys = [(index not in self.spatial_axes, index < 0, index) for index in axis_indices]
        return [*sorted(range(len(sort_keys)), key=sort_keys.__getitem__), len(sort_keys)]

    def _get_array_aligned_matrix(self) -> Array:
        assert self.crs == ARRAY_ALIGNED
        assert self.matrix is not None
        return self.matrix
