"""The `SpatialMetadata` of a `LabelFile`, and its relation to the source: the file that was read.

Writers use that relation to update the source's header in the header's own units and conventions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._spatial.affine import LPS, compute_relative_affine, is_affine, make_affine
from .._spatial.grid import Grid
from .._spatial.metadata import SpatialMetadata
from .._typing import Array
from ..errors import InvalidOptionError


@dataclass(frozen=True, eq=False)
class FileGeometry:
    spatial: SpatialMetadata = field(default_factory=SpatialMetadata)
    declared_names: str = ""
    """The file's own axis names, if any. `spatial` also names the axes that the file does not."""
    scale: tuple[float, ...] = ()
    """Source pixels from one pixel to the next along each axis, as in `Grid`."""
    offset: tuple[float, ...] = ()
    """Source pixels from the source's first pixel to the first pixel along each axis, as in `Grid`."""
    source_matrix: Array | None = None
    """The source's `SpatialMetadata.matrix`."""

    @property
    def grid_transform(self) -> Array:
        """The affine from X, Y and Z indices to the source's indices, for a target on a `Grid`."""
        to_columns = self.spatial.to_column_order
        return make_affine(to_columns(self.scale, 1), to_columns(self.offset, 0))

    @property
    def index_transform(self) -> Array | None:
        """The affine from X, Y and Z indices to the source's indices, for a target on any grid.

        None if an affine was added or removed, which invalidates the one in the source's header.
        """
        matrix = self.spatial.matrix
        if matrix is None or self.source_matrix is None:
            return self.grid_transform if matrix is self.source_matrix else None
        return compute_relative_affine(self.source_matrix, matrix)

    @property
    def index_or_grid_transform(self) -> Array:
        index_transform = self.index_transform
        return self.grid_transform if index_transform is None else index_transform

    @property
    def matrix_or_default(self) -> Array:
        """The matrix for a format that requires one. As in ITK, the default position is the origin."""
        if self.spatial.matrix is not None and self.spatial.has_position:
            return self.spatial.matrix
        return self._make_default_matrix(self.spatial.spacing or self.scale, align_corner=False)

    def with_axes(self, ndim: int, spatial_axes: Sequence[int] | None, axis_names: str) -> FileGeometry:
        spatial = self.spatial.with_axes(ndim, spatial_axes, axis_names)
        geometry = replace(self, spatial=spatial, declared_names=axis_names)
        return geometry if len(self.scale) == ndim else geometry.with_scale(np.ones(ndim), np.zeros(ndim))

    def with_scale(self, scale: Any, offset: Any) -> FileGeometry:
        return replace(self, scale=tuple(map(float, scale)), offset=tuple(map(float, offset)))

    def with_affine(self, affine: Any) -> FileGeometry:
        if affine is None:
            return replace(self, spatial=replace(self.spatial, matrix=None, has_position=False))
        affine = np.array(affine, float)
        if not is_affine(affine):
            message = f"affine must be an invertible 4x4 affine matrix, not {affine.tolist()}"
            raise InvalidOptionError(message, option="affine")
        return replace(self, spatial=self.spatial.with_affine(affine))

    def with_spacing(self, spacing: Sequence[float] | None) -> FileGeometry:
        if spacing is None:
            return self.with_affine(None)
        if len(spacing) != len(self.spatial.axes) or not all(0 < length < np.inf for length in spacing):
            message = f"spacing must have a length above 0 for each axis, not {spacing}"
            raise InvalidOptionError(message, option="spacing")
        if self.spatial.matrix is None:
            matrix = self._make_default_matrix(spacing, align_corner=True)
            return replace(self, spatial=replace(self.spatial, matrix=matrix))
        return replace(self, spatial=self.spatial.with_spacing(spacing))

    def with_source_matrix(
        self, matrix: Array | None, has_position: bool, millimeters_per_unit: float
    ) -> FileGeometry:
        """Return the geometry of a source whose header gives `matrix`. A singular one is discarded."""
        if matrix is None or not is_affine(matrix):
            return replace(self.with_affine(None), source_matrix=None)
        spatial = replace(
            self.spatial, matrix=matrix, has_position=has_position, millimeters_per_unit=millimeters_per_unit
        )
        return replace(self, spatial=spatial, source_matrix=matrix)

    def with_crs_of(self, spatial: SpatialMetadata) -> FileGeometry:
        """Return a copy with the CRS of `spatial`, and with the same matrix."""
        return replace(
            self,
            spatial=replace(self.spatial, crs=spatial.crs, exact_geotransform=spatial.exact_geotransform),
        )

    def downsample(self, grid: Grid) -> FileGeometry:
        """Return the geometry of the target that `grid` defines."""
        scale, offset = self.spatial.expand_grid(grid)
        geometry = self.with_scale(scale * self.scale, offset * self.scale + self.offset)
        return replace(geometry, spatial=self.spatial.downsample(grid))

    def _make_default_matrix(self, spacing: Sequence[float], *, align_corner: bool) -> Array:
        """Return a matrix from `spacing` alone, with the source's first pixel at the origin.

        With `align_corner`, the origin of a raster image is that pixel's corner, which all targets share
        without a tag to store it.
        """
        lengths = self.spatial.to_column_order(spacing, 1)
        grid_transform = self.grid_transform
        matrix: Array = make_affine(lengths / grid_transform.diagonal()[:3]) @ grid_transform
        if align_corner and "YX" in self.declared_names:
            matrix[:2, 3] = lengths[:2] / 2
        return LPS @ matrix if self.declared_names else matrix
