"""The geometric transforms of albumentations, with every mask resampled by `matchdown.resize` or `warp`.

Each takes the arguments of the class that it replaces, draws the same random numbers, and leaves images,
boxes and keypoints to albumentations. So it does with a float mask that contains fractions, such as a depth
map, or whose `mask_interpolation` is not nearest. `matchdown_options` is a dict of the options of
`downsample`. The channels of a `mask` form one label. The entries of `masks`, and the slices of `mask3d`,
are independent.

Examples
--------
>>> import numpy as np
>>> from matchdown.adapters.albumentations import Resize
>>> mask = np.uint8([[1, 1, 1, 1], [1, 2, 1, 1]])
>>> Resize(1, 2)(image=np.zeros((2, 4, 3), np.uint8), mask=mask)["mask"].tolist()
[[2, 1]]
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import albumentations
import cv2  # type: ignore[import-not-found, unused-ignore]
import numpy as np
from albumentations.augmentations.geometric.functional import is_identity_matrix

from .._options.schema import OptionKeywords
from .._resample import resize, warp
from .._typing import Array
from ._masks import OptionsMixin, is_label_map

__all__ = [
    "Affine",
    "LongestMaxSize",
    "RandomResizedCrop",
    "RandomScale",
    "Resize",
    "Rotate",
    "SmallestMaxSize",
]

NEAREST_INTERPOLATIONS = (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT)
PAD_MODES: dict[int, Literal["edge", "symmetric", "reflect", "wrap"]] = {
    cv2.BORDER_REPLICATE: "edge",
    cv2.BORDER_REFLECT: "symmetric",
    cv2.BORDER_REFLECT_101: "reflect",
    cv2.BORDER_WRAP: "wrap",
}


class _MaskMixin(OptionsMixin):
    mask_interpolation: int

    def apply_to_mask(self, mask: Array, *args: Any, **params: Any) -> Array:
        if mask.dtype.kind != "f" or (
            self.mask_interpolation in NEAREST_INTERPOLATIONS and is_label_map(mask)
        ):
            options = self.matchdown_options if mask.ndim == 2 else self._get_mask_options(mask.shape, 2)
            if (target := self._transform_mask(mask, params, options)) is not None:
                return np.ascontiguousarray(target)
        parent: Any = super()
        result: Array = parent.apply_to_mask(mask, *args, **params)
        return result

    def apply_to_mask3d(self, mask3d: Array, *_: Any, **params: Any) -> Array:
        # albumentations would pass the slices as channels, which would then form one label.
        return np.stack([self.apply_to_mask(mask, **params) for mask in mask3d])

    def apply_to_masks3d(self, masks3d: Array, *_: Any, **params: Any) -> Array:
        return np.stack([self.apply_to_mask3d(mask3d, **params) for mask3d in masks3d])

    def _transform_mask(self, mask: Array, params: dict[str, Any], options: OptionKeywords) -> Array | None:
        """Return the transformed mask, or None to leave `mask` to albumentations."""
        raise NotImplementedError


class _MaskResizeMixin(_MaskMixin):
    def _transform_mask(self, mask: Array, params: dict[str, Any], options: OptionKeywords) -> Array:
        return resize(*self._get_crop_and_size(mask, params), **options)

    def _get_crop_and_size(self, mask: Array, params: dict[str, Any]) -> tuple[Array, Sequence[int]]:
        """Return the crop of `mask` to resize, and its output size. The default uses `params["scale"]`."""
        return mask, [max(1, round(length * params["scale"])) for length in mask.shape[:2]]


class _MaskWarpMixin(_MaskMixin):
    border_mode: int
    fill_mask: float | Sequence[float]

    def _transform_mask(self, mask: Array, params: dict[str, Any], options: OptionKeywords) -> Array | None:
        if is_identity_matrix(params["matrix"]):
            return None
        origin, size = self._get_output_window(params)
        # `params["matrix"]` maps the source's x and y to the target's.
        matrix = np.linalg.inv(params["matrix"].astype(float))[np.ix_([1, 0, 2], [1, 0, 2])]
        matrix[2] = 0, 0, 1
        matrix[:2, 2] += matrix[:2, :2] @ origin
        if self.border_mode != cv2.BORDER_CONSTANT:
            return warp(*self._pad_to_grid(mask, matrix, size), size, **options)
        if not is_label_map(fill := self._get_fill_values(mask)):
            return None
        labels = tuple(map(int, fill))
        return warp(mask, matrix, size, fill=labels if len(labels) > 1 else labels[0], **options)

    def _get_output_window(self, params: dict[str, Any]) -> tuple[Sequence[int], Sequence[int]]:
        """Return the first row and column of the output in the warped plane, and the output size."""
        raise NotImplementedError

    def _pad_to_grid(self, mask: Array, matrix: Array, size: Sequence[int]) -> tuple[Array, Array]:
        """Return `mask` extended by `border_mode` to cover the output grid, and the matrix for that array."""
        corners = matrix[:2] @ np.transpose([*product(*[(-0.5, length - 0.5) for length in size], [1])])
        overhangs = np.stack([-corners.min(axis=1), corners.max(axis=1) + 1 - mask.shape[:2]], axis=1)
        pad_widths = np.zeros((mask.ndim, 2), int)
        pad_widths[:2] = np.ceil(overhangs).clip(0)
        padded_matrix = matrix.copy()
        padded_matrix[:2, 2] += pad_widths[:2, 0]
        return np.pad(mask, pad_widths, PAD_MODES[self.border_mode]), padded_matrix

    def _get_fill_values(self, mask: Array) -> Array:
        """Return the fill value of each channel. OpenCV pads `fill_mask` with zeros, and saturates it."""
        values = np.zeros(mask.shape[2:] or 1)
        if isinstance(self.fill_mask, Sequence):
            values[: len(self.fill_mask)] = self.fill_mask[: len(values)]
        else:
            values[:] = self.fill_mask
        if mask.dtype.kind in "iu":
            limits = np.iinfo(mask.dtype)
            return values.round().clip(limits.min, limits.max)
        return values.astype(mask.dtype)


class Resize(_MaskResizeMixin, albumentations.Resize):
    """`albumentations.Resize`, keeping as many mask objects as fit the output size."""

    def _get_crop_and_size(self, mask: Array, params: dict[str, Any]) -> tuple[Array, Sequence[int]]:
        return mask, (self.height, self.width)


class RandomResizedCrop(_MaskResizeMixin, albumentations.RandomResizedCrop):
    """`albumentations.RandomResizedCrop`, keeping as many objects of the crop as fit the output size."""

    def _get_crop_and_size(self, mask: Array, params: dict[str, Any]) -> tuple[Array, Sequence[int]]:
        left, top, right, bottom = params["crop_coords"]
        return mask[top:bottom, left:right], self.size


class RandomScale(_MaskResizeMixin, albumentations.RandomScale):
    """`albumentations.RandomScale`, keeping as many mask objects as fit the output size."""

    def _get_crop_and_size(self, mask: Array, params: dict[str, Any]) -> tuple[Array, Sequence[int]]:
        return mask, [int(length * params["scale"]) for length in mask.shape[:2]]


class LongestMaxSize(_MaskResizeMixin, albumentations.LongestMaxSize):
    """`albumentations.LongestMaxSize`, keeping as many mask objects as fit the output size."""


class SmallestMaxSize(_MaskResizeMixin, albumentations.SmallestMaxSize):
    """`albumentations.SmallestMaxSize`, keeping as many mask objects as fit the output size."""


class Affine(_MaskWarpMixin, albumentations.Affine):
    """`albumentations.Affine`, keeping as many mask objects as fit the output grid.

    The copies of an object that `border_mode` creates are kept too, so the time grows with their number.
    """

    def _get_output_window(self, params: dict[str, Any]) -> tuple[Sequence[int], Sequence[int]]:
        return (0, 0), [round(length) for length in params["output_shape"][:2]]


class Rotate(_MaskWarpMixin, albumentations.Rotate):
    """`albumentations.Rotate`, keeping as many mask objects as fit the output grid."""

    def _get_output_window(self, params: dict[str, Any]) -> tuple[Sequence[int], Sequence[int]]:
        if not self.crop_border:
            return (0, 0), params["shape"][:2]
        top, left = params["y_min"], params["x_min"]
        return (top, left), (params["y_max"] - top, params["x_max"] - left)
