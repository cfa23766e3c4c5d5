"""nibabel's spatial images."""

from typing import Any, override

import numpy as np

from ..._spatial.affine import convert_to_millimeters
from ..._spatial.metadata import SpatialMetadata
from ..._spatial.nifti_header import get_millimeters_per_unit, set_affine
from ..._typing import Array
from ...errors import InvalidLabelsError
from .protocol import ImageAdapter


class NibabelAdapter(ImageAdapter):
    def __init__(self, image: Any, argument_name: str) -> None:
        if image.affine is None:
            raise InvalidLabelsError(
                f"{argument_name} has no affine, so its grid is unknown", option=argument_name
            )
        self._image = image
        self._is_nifti = hasattr(image, "set_sform")
        self._millimeters_per_unit = get_millimeters_per_unit(image.header) if self._is_nifti else 1.0
        self.shape = tuple(map(int, image.shape))
        ndim = len(self.shape)
        affine = convert_to_millimeters(image.affine, self._millimeters_per_unit)
        self.spatial = SpatialMetadata.from_ras_affine(affine, ndim, (0, 1, 2)[:ndim])

    @override
    def get_array(self) -> Any:
        return np.asanyarray(self._image.dataobj).view(np.ndarray)

    @override
    def wrap_target(self, target: Array, spatial: SpatialMetadata) -> Any:
        affine = np.array(spatial.affine)
        affine[:3] /= self._millimeters_per_unit
        header = self._image.header
        if self._is_nifti:
            # Given only a new affine, nibabel would reset the codes that identify the image's space.
            header = header.copy()
            set_affine(header, affine)
            if target.dtype.kind == "f":
                # With an integer dtype in the header, nibabel would save scaled values that are not integers.
                header.set_data_dtype(np.promote_types(target.dtype, np.float32))
        return type(self._image)(target, affine, header)
