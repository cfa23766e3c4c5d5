"""`LabelFile`: a label map with its file's metadata."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.labels import as_labels
from .._arrays.spatial_axes import SpatialAxes
from .._options.validation import parse_int_tuple
from .._spatial.grid import Grid
from .._spatial.metadata import SpatialMetadata
from .._typing import Array, IntOrSequence
from ..errors import InvalidLabelsError, InvalidOptionError
from ._geometry import FileGeometry
from ._georeference import Georeference
from ._pixels.pixel_format import PixelFormat, pack_rgb


@dataclass(frozen=True, eq=False)
class LabelFile:
    """Labels, their axes and their position in space. `read` returns one, and `write` takes one.

    Give `spacing` or `affine`, here or through `dataclasses.replace`, and the other follows.

    Examples
    --------
    >>> import numpy as np
    >>> from matchdown.io import LabelFile
    >>> source = LabelFile(np.ones((4, 6), np.uint8), spacing=(0.5, 0.5))
    >>> target = source.with_target(np.ones((2, 3), np.uint8))
    >>> target.spacing, target.affine[:2, 3]
    ((1.0, 1.0), array([0.25, 0.25]))
    """

    labels: Array
    """The array that the format's usual reader returns, but with one id for each RGB pixel."""
    axes: tuple[int, ...] | None = None
    """The spatial axes, to pass to `downsample`. None means all."""
    axis_names: str = ""
    """A letter for each axis, such as "TZYX", if the format names them."""
    spacing: tuple[float, ...] | None = None
    """Millimetres between pixels along each axis, and 1 along those that are not spatial, if known."""
    affine: Array | None = field(default=None, kw_only=True)
    """The 4x4 matrix from an index along the spatial axes, in the array's order and padded with zeros, to
    that pixel's centre in millimetres towards the right, anterior and superior, as in nibabel."""
    nodata: tuple[int, ...] = field(default=(), kw_only=True)
    """The labels that stand for missing data. Pass them as `ignore`, with `background=None`."""
    palette: Array | None = field(default=None, kw_only=True, repr=False)
    """A row of 8-bit red, green and blue for each id, if the file has a palette."""
    parts: tuple[Path, ...] = field(default=(), kw_only=True, repr=False)
    """The other files that were read with this one."""
    _header: object = field(default=None, kw_only=True, repr=False)
    _pixel_format: PixelFormat | None = field(default=None, kw_only=True, repr=False)
    _georeference: Georeference | None = field(default=None, kw_only=True, repr=False)
    _geometry: FileGeometry = field(default_factory=FileGeometry, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        # `dataclasses.replace` passes every field, so the previous metadata shows which of them has changed.
        previous = self._spatial
        axes = None if self.axes is None else parse_int_tuple(self.axes, "axes")
        geometry = self._geometry.with_axes(np.ndim(self.labels), axes, self.axis_names)
        spacing = None if self.spacing is None else tuple(map(float, self.spacing))
        has_new_affine = not np.array_equal(self.affine, previous.affine)  # type: ignore[arg-type]
        if has_new_affine:
            geometry = geometry.with_affine(self.affine)
        if spacing != previous.spacing and (spacing or not has_new_affine):
            given_matrix = geometry.spatial.matrix if has_new_affine else None
            geometry = geometry.with_spacing(spacing)
            if given_matrix is not None and not np.allclose(geometry.spatial.matrix, given_matrix, 1e-5, 0):  # type: ignore[arg-type]
                message = f"spacing={spacing} disagrees with affine: pass only one of them"
                raise InvalidOptionError(message, option="spacing")
        if geometry.spatial.matrix is not None and len(geometry.spatial.spatial_axes) > 3:
            message = (
                f"spacing or affine for labels of shape {np.shape(self.labels)} needs 1 to 3 spatial axes"
            )
            raise InvalidOptionError(message, option="axes")
        object.__setattr__(self, "_geometry", geometry)
        object.__setattr__(self, "spacing", geometry.spatial.spacing)
        object.__setattr__(self, "affine", geometry.spatial.affine)

    @property
    def _spatial(self) -> SpatialMetadata:
        return self._geometry.spatial

    @property
    def is_placed(self) -> bool:
        """Whether the file gives a position or an orientation, and not only the size of a pixel."""
        return self._spatial.has_position

    @property
    def scale(self) -> tuple[float, ...]:
        """The size of one pixel along each axis, in pixels of the file that was read."""
        return self._geometry.scale

    @property
    def rgb(self) -> Literal["colour", "grey"] | None:
        """Whether the ids of an RGB file are its colours or, as all its pixels are grey, their level."""
        if not self._pixel_format or self._pixel_format.color_channel_count == 1:
            return None
        return "grey" if self._pixel_format.is_gray else "colour"

    def colours(self) -> Array | None:
        """Return the colour of each pixel, which is the same for a palette as for the image in RGB.

        Returns
        -------
        ndarray or None
            R + 256 G + 65536 B, or None if the file has neither a palette nor 8-bit RGB pixels.

        Examples
        --------
        >>> LabelFile(np.array([[0, 1]]), palette=np.uint8([[0, 0, 0], [7, 1, 0]])).colours()
        array([[  0, 263]], dtype=uint32)
        """
        if self.palette is not None:
            # Pillow shows an index past the palette's end as black.
            return np.append(pack_rgb(np.asarray(self.palette)), np.uint32(0)).take(self.labels, mode="clip")
        if self.rgb is None or not self._pixel_format or self._pixel_format.dtype != np.uint8:
            return None
        return self.labels.astype(np.uint32) * np.uint32(0x010101) if self.rgb == "grey" else self.labels

    def with_target(
        self, target: ArrayLike, factor: IntOrSequence | None = None, *, shape: IntOrSequence | None = None
    ) -> LabelFile:
        """Return a file that holds `target` instead of these labels, aligned with them in space.

        Parameters
        ----------
        target
            What `downsample` or `resize` made of `labels`.
        factor, shape
            The one that made it. Neither is needed if the target divides the labels on every axis.

        Returns
        -------
        LabelFile

        Examples
        --------
        >>> LabelFile(np.ones((4, 5))).with_target(np.ones((2, 3)), 2).scale
        (2.0, 2.0)
        """
        target = as_labels(target, "target")
        space = SpatialAxes(self.labels.shape, self.axes)
        requested_shape = () if shape is None else parse_int_tuple(shape, "shape")
        lengths_by_axis = dict(zip(space.explicit_axes or space.axes, requested_shape, strict=False))
        sizes = tuple([lengths_by_axis.get(axis, -1) for axis in space.axes])
        if factor is None and target.shape == space.with_map_shape(sizes):
            grid = Grid(space.map_shape, sizes, None)  # As in `resize`, an axis may grow.
        else:
            grid = space.infer_target_grid(target.shape, factor, shape)
        return self._with_geometry(self._geometry.downsample(grid), labels=target)

    def with_affine(self, labels: ArrayLike, affine: ArrayLike) -> LabelFile:
        """Return a file that holds other labels on any other grid, and keeps the rest of this header.

        Parameters
        ----------
        labels
            An array with the same axes as these labels.
        affine
            The affine of `labels`, as in the field of that name.

        Returns
        -------
        LabelFile

        Examples
        --------
        >>> LabelFile(np.ones((4, 4))).with_affine(np.ones((3, 2)), np.diag([1.5, 2, 1, 1])).spacing
        (1.5, 2.0)
        """
        labels = as_labels(labels)
        if labels.ndim != self.labels.ndim:
            message = f"labels of shape {labels.shape} must have as many axes as {self.labels.shape}"
            raise InvalidLabelsError(message, option="labels")
        file = replace(self, labels=labels, affine=np.asarray(affine))
        if not (self.spacing and file.spacing):
            return file
        scale = np.multiply(self.scale, file.spacing) / self.spacing
        return file._with_geometry(file._geometry.with_scale(scale, file._geometry.offset))

    def transposed(self, axis_names: str) -> LabelFile:
        """Return the same labels at the same position, with their axes in another order.

        Parameters
        ----------
        axis_names
            The order, such as "ZYX" or another file's `axis_names`. Axes that it leaves out come first.

        Returns
        -------
        LabelFile
            This one, if it does not name its axes.

        Examples
        --------
        >>> LabelFile(np.ones((2, 3, 4)), axis_names="XYZ").transposed("ZYX").labels.shape
        (4, 3, 2)
        """
        if not self.axis_names:
            return self
        geometry = self._geometry
        names = geometry.spatial.names
        order = sorted(range(self.labels.ndim), key=lambda axis: axis_names.find(names[axis]))
        if order == sorted(order) and self.axes in (None, geometry.spatial.spatial_axes):
            return self
        return self._with_geometry(
            geometry.with_scale(np.take(geometry.scale, order), np.take(geometry.offset, order)),
            labels=self.labels.transpose(order),
            axes=self.axes and tuple(sorted(order.index(axis) for axis in geometry.spatial.spatial_axes)),
            axis_names="".join([self.axis_names[axis] for axis in order]),
        )

    def _with_geometry(self, geometry: FileGeometry, **changes: Any) -> LabelFile:
        """Return a copy with the fields in `changes`, and with the matrix and scale of `geometry`."""
        spatial = geometry.spatial
        return replace(self, **changes, _geometry=geometry, affine=spatial.affine, spacing=spatial.spacing)

    def _with_spatial(self, labels: ArrayLike, spatial: SpatialMetadata) -> LabelFile:
        """Return a copy that holds `labels`, with the affine and the CRS of `spatial`."""
        file = self.with_affine(labels, np.asarray(spatial.affine))
        return file._with_geometry(file._geometry.with_crs_of(spatial))

    def _with_source_matrix(
        self, matrix: Array | None, *, has_position: bool, millimeters_per_unit: float = 1.0
    ) -> LabelFile:
        """Return a copy with the RAS `matrix` from its header, whose columns are X, Y and Z.

        `matrix` is in millimeters, and `millimeters_per_unit` is the length of the header's own unit.
        """
        return self._with_geometry(
            self._geometry.with_source_matrix(matrix, has_position, millimeters_per_unit)
        )
