"""MONAI's `MetaTensor`, whose spatial axes come last."""

import sys
from typing import Any, override

import numpy as np

from ..._spatial.affine import LPS
from ..._spatial.metadata import SpatialMetadata
from ..._typing import Array
from ...errors import InvalidLabelsError
from .protocol import ImageAdapter


class MetaTensorAdapter(ImageAdapter):
    def __init__(self, image: Any, argument_name: str) -> None:
        if image.affine.ndim != 2 or image.pending_operations:
            message = f"{argument_name} must be one MetaTensor with no pending operations, and not a batch"
            raise InvalidLabelsError(message, option=argument_name)
        self._image = image
        self._is_lps = str(image.meta.get("space", "RAS")) == "LPS"
        self.shape = tuple(image.shape)
        ndim = len(self.shape)
        spatial_axes = tuple(range(ndim))[-_count_spatial_axes(image, argument_name) :]
        affine = _pad_affine(image.affine.numpy(force=True))
        self.spatial = SpatialMetadata.from_ras_affine(
            LPS @ affine if self._is_lps else affine, ndim, spatial_axes
        )

    @override
    def get_array(self) -> Any:
        return self._image.as_tensor()

    @override
    def wrap_target(self, target: Array, spatial: SpatialMetadata) -> Any:
        tensor = sys.modules["torch"].from_numpy(target.copy()).to(self._image.device, self._image.dtype)
        image = type(self._image)(tensor).copy_meta_from(self._image)
        affine = np.asarray(spatial.affine)
        if self._is_lps:
            affine = LPS @ affine
        indices = [*range(min(len(self._image.affine) - 1, 3)), 3]
        image.affine = affine[np.ix_(indices, indices)]
        return image


def _count_spatial_axes(image: Any, argument_name: str) -> int:
    shape = tuple(image.shape)
    loaded_shape = tuple(map(int, image.meta.get("spatial_shape", ())))
    loaded_ndim = len(loaded_shape)
    if len(shape) > loaded_ndim > 0 and shape[:loaded_ndim] == loaded_shape != shape[-loaded_ndim:]:
        message = f"{argument_name} of shape {shape} has its channels last: apply EnsureChannelFirst"
        raise InvalidLabelsError(message, option=argument_name)
    count = min(loaded_ndim or 3, len(image.affine) - 1, len(shape))
    if count == len(shape) == 3 and not loaded_shape:
        if shape[0] > 1:
            raise InvalidLabelsError(
                f"{argument_name} of shape {shape} may be a volume or the channels of an image: pass "
                f"{argument_name}[None] for a volume, or give an image a 3 by 3 affine",
                option=argument_name,
            )
        return 2
    return count


def _pad_affine(affine: Array) -> Array:
    """Return the 4x4 form of a homogeneous matrix of any size."""
    ndim = min(len(affine) - 1, 3)
    padded = np.eye(4)
    padded[:ndim, [*range(ndim), 3]] = affine[:ndim, [*range(ndim), -1]]
    return padded
