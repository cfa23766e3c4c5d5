"""SimpleITK's images. Their arrays are transposed to x, y, z, the order of their size and spacing."""

import sys
from typing import Any, override

import numpy as np

from ..._spatial.affine import LPS
from ..._spatial.metadata import SpatialMetadata
from ..._typing import Array
from .protocol import ImageAdapter


class SimpleItkAdapter(ImageAdapter):
    def __init__(self, image: Any, argument_name: str) -> None:
        self._image = image
        self.shape = image.GetSize()
        ndim = len(self.shape)
        spatial_axes = tuple(range(ndim))
        self._axis_order = spatial_axes[::-1]
        if (component_count := image.GetNumberOfComponentsPerPixel()) > 1:
            # The components of a vector pixel stay on the last axis.
            self.shape += (component_count,)
            self._axis_order += (ndim,)
        affine = np.eye(4)
        if ndim <= 3:
            affine[:ndim, :ndim] = np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing()
            affine[:ndim, 3] = image.GetOrigin()
        self.spatial = SpatialMetadata.from_ras_affine(LPS @ affine, len(self.shape), spatial_axes)

    @override
    def get_array(self) -> Any:
        return sys.modules["SimpleITK"].GetArrayViewFromImage(self._image).transpose(self._axis_order)

    @override
    def wrap_target(self, target: Array, spatial: SpatialMetadata) -> Any:
        ndim = len(spatial.spatial_axes)
        affine = LPS @ np.asarray(spatial.affine)
        array = target.transpose(self._axis_order)
        image = sys.modules["SimpleITK"].GetImageFromArray(array, isVector=target.ndim > ndim)
        spacing = np.linalg.norm(affine[:ndim, :ndim], axis=0)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((affine[:ndim, :ndim] / spacing).ravel().tolist())
        image.SetOrigin(affine[:ndim, 3].tolist())
        return image
