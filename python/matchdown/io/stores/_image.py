"""The format-independent description of a source: its levels, their geometry and its metadata."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._arrays.spatial_axes import SpatialAxes
from ..._chunked.reader import Reader
from ..._spatial.metadata import SpatialMetadata
from ..._typing import Array, Shape
from ...errors import InvalidLabelsError
from ._formats import StoreFormat
from ._storage.store_path import Json, StorePath


class StoredLevel(NamedTuple):
    path: str  # relative to the image's directory
    shape: Shape
    spatial: SpatialMetadata  # array-aligned
    open: Callable[[], Reader]
    origin: Shape | None = None  # the index of its first pixel, if all levels are indexed from one point


class AxisTransform(NamedTuple):
    """Maps the coordinate `x` of each axis to `x * scale + translation`."""

    scale: Array
    translation: Array

    def apply(self, spatial: SpatialMetadata) -> SpatialMetadata:
        translation = spatial.translation * self.scale + self.translation
        return SpatialMetadata.from_scale_and_translation(
            spatial.axes, spatial.scale * self.scale, translation
        )

    def invert(self) -> AxisTransform:
        return AxisTransform(1 / self.scale, -self.translation / self.scale + 0.0)

    def select_axes(self, indices: list[int]) -> AxisTransform:
        return AxisTransform(self.scale[indices], self.translation[indices])


@dataclass(frozen=True)
class MultiscaleImage:
    levels: list[StoredLevel]  # from finest to coarsest
    directory: StorePath | None = None
    format: StoreFormat | None = None  # of the metadata that lists the levels; None for a single array
    metadata: Json = field(default_factory=dict)  # the group's attributes, or the content of `info`
    zarr_format: int | None = None
    is_label_image: bool = False  # whether the metadata declares the values to be labels
    shared_transform: AxisTransform | None = None  # from the coordinates of every level to the world's
    is_file: bool = False  # whether the geometry is that of a label file's header

    @property
    def spatial(self) -> SpatialMetadata:
        """The geometry of the first level."""
        return self.levels[0].spatial

    @property
    def world_spatial(self) -> SpatialMetadata:
        """The geometry of the first level after `shared_transform`."""
        return self.shared_transform.apply(self.spatial) if self.shared_transform else self.spatial

    @property
    def names(self) -> list[str]:
        """The axis names."""
        return list(self.spatial.names)

    @property
    def space(self) -> SpatialAxes:
        return SpatialAxes(self.levels[0].shape, self.spatial.spatial_axes)

    def find_axes(self, names: Sequence[str]) -> list[int]:
        """Return the index in this image of each of a label image's axis `names`."""
        if not set(names) <= set(self.names):
            raise InvalidLabelsError(
                f"the labels' axes, {names}, are not among those of {self.directory}, {self.names}",
                path=self.directory,
            )
        return [self.names.index(name) for name in names]
