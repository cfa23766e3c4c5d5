"""The table of image types."""

from typing import Any, NamedTuple

import numpy as np

from ..._extras import is_instance
from ...errors import InvalidLabelsError, LabelTypeError
from .label_file import LabelFileAdapter
from .meta_tensor import MetaTensorAdapter
from .nibabel import NibabelAdapter
from .protocol import ImageAdapter
from .rioxarray import RioxarrayAdapter
from .simple_itk import SimpleItkAdapter


class ImageType(NamedTuple):
    module_name: str
    class_name: str
    adapter_class: type[ImageAdapter]


IMAGE_TYPES = (
    ImageType("nibabel.spatialimages", "SpatialImage", NibabelAdapter),
    ImageType("SimpleITK", "Image", SimpleItkAdapter),
    ImageType("monai.data.meta_tensor", "MetaTensor", MetaTensorAdapter),
    ImageType("xarray", "DataArray", RioxarrayAdapter),
    ImageType("matchdown.io._file", "LabelFile", LabelFileAdapter),
)


def adapt_image(image: Any, argument_name: str) -> ImageAdapter:
    """Return the adapter for `image`, after validating its geometry."""
    adapter = _find_adapter_class(image, argument_name)(image, argument_name)
    shape = adapter.spatial_shape
    if not 1 <= len(shape) <= 3 or 0 in shape:
        message = f"{argument_name} must have pixels along 1 to 3 spatial axes, not the shape {shape}"
        raise InvalidLabelsError(message, option=argument_name)
    affine = adapter.affine
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, : len(shape)]) < len(shape):
        message = f"the affine of {argument_name} must be finite and invertible, not {affine.tolist()}"
        raise InvalidLabelsError(message, option=argument_name)
    return adapter


def _find_adapter_class(image: Any, argument_name: str) -> type[ImageAdapter]:
    for image_type in IMAGE_TYPES:
        if is_instance(image, image_type.module_name, image_type.class_name):
            return image_type.adapter_class
    raise LabelTypeError(
        f"{argument_name} must be a nibabel or SimpleITK image, a MetaTensor, a rioxarray raster "
        f"or a LabelFile, not a {type(image).__name__}; for a bare array, call matchdown.resize",
        option=argument_name,
    )
