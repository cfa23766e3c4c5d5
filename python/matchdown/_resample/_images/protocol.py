"""What `resample` needs from an image type."""

from typing import Any, Protocol

from ..._options.schema import OptionKeywords
from ..._spatial.metadata import SpatialMetadata
from ..._typing import Array, Shape


class ImageAdapter(Protocol):
    """Converts one image to an array and `SpatialMetadata`, and back."""

    shape: Shape
    """The shape of `get_array()`."""
    spatial: SpatialMetadata
    """The metadata of `get_array()`, in RAS millimeters."""

    def __init__(self, image: Any, argument_name: str) -> None:
        """Read the geometry of `image`, but not its pixels. Errors refer to it as `argument_name`."""

    @property
    def spatial_shape(self) -> Shape:
        return tuple([self.shape[axis] for axis in self.spatial.spatial_axes])

    @property
    def affine(self) -> Array:
        affine = self.spatial.affine
        assert affine is not None
        return affine

    def get_array(self) -> Any:
        """Return the pixels."""

    def wrap_target(self, target: Array, spatial: SpatialMetadata) -> Any:
        """Return an image of this type, with the pixels `target` and the geometry `spatial`."""

    def copy_coordinates(self, like: Any, image: Any) -> Any:
        """Return `image`, a result of `wrap_target`, with any coordinate arrays of the reference `like`."""
        return image

    def apply_defaults(self, options: OptionKeywords) -> OptionKeywords:
        """Return `options` with those that the image's metadata implies."""
        return options
