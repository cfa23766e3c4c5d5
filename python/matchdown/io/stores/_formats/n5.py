"""Reads N5 arrays. N5 lists the fastest axis first, so the axes are reversed, as in z5py and Zarr."""

import math
from dataclasses import replace
from typing import Any, override

import numpy as np
import tensorstore as ts

from ...._chunked.cancellation import wait_for_request
from ...._chunked.reader import Reader
from ...._typing import IntOrSequence
from ....errors import InvalidFileError, UnsupportedFileError
from .._image import MultiscaleImage
from .._single_array import describe_single_array
from .._storage.store_path import Json, StorePath
from .protocol import StoreDriver


class N5Driver(StoreDriver):
    @override
    def open_image(self, directory: StorePath, metadata: Json, axes: IntOrSequence | None) -> MultiscaleImage:
        if "dimensions" not in metadata:
            raise UnsupportedFileError(
                f"{directory} is an N5 group: pass one of its arrays, such as s0", path=directory
            )
        with directory.translate_errors("open"):
            array = wait_for_request(
                ts.open({"driver": "n5"}, kvstore=directory.kvstore, write=False), directory
            )
        if isinstance(resolution := metadata.get("pixelResolution"), dict):
            metadata = metadata | {"resolution": resolution.get("dimensions"), "unit": resolution.get("unit")}
        elif resolution is not None:
            metadata = metadata | {"resolution": resolution}
        attributes = {
            key: value[::-1] if isinstance(value, list) else value for key, value in metadata.items()
        }
        image = describe_single_array(
            Reader(array.T, directory), attributes.get("axes"), axes, attributes, directory
        )
        factors = attributes.get("downsamplingFactors")
        return image if factors is None else _apply_downsampling_factors(image, factors)


def _apply_downsampling_factors(image: MultiscaleImage, factors: Any) -> MultiscaleImage:
    """An array with `downsamplingFactors` records the resolution and the offset of the finest level."""
    (level,) = image.levels
    ndim = len(level.shape)
    is_list = isinstance(factors, list) and len(factors) == ndim
    if not (is_list and all(isinstance(factor, int | float) and 0 < factor < math.inf for factor in factors)):
        raise InvalidFileError(
            f"the downsamplingFactors of {image.directory} must be {ndim} positive numbers",
            path=image.directory,
        )
    index_transform = np.diag([*factors, 1.0])
    index_transform[:-1, -1] = np.subtract(factors, 1) / 2
    return replace(image, levels=[level._replace(spatial=level.spatial.transform_indices(index_transform))])
