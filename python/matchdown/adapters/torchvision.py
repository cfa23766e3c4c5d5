"""torchvision's v2 transforms, with every `tv_tensors.Mask` resampled by `matchdown.resize` or `warp`.

Each takes the arguments of the class that it replaces, draws the same random numbers, and leaves images,
boxes and keypoints to torchvision, as well as masks that contain fractions. `matchdown_options` is a dict
of the options of `downsample`. The masks of a stack are independent, unless it sets `channel_axis`.

Examples
--------
>>> from torchvision import tv_tensors
>>> from matchdown.adapters.torchvision import Resize
>>> Resize((1, 2))(tv_tensors.Mask([[1, 1, 1, 1], [1, 2, 1, 1]])).tolist()
[[2, 1]]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2._utils import _get_fill
from torchvision.transforms.v2.functional._geometry import (
    _compute_affine_output_size,
    _compute_resized_output_size,
    _get_inverse_affine_matrix,
)

from .._arrays.labels import as_labels
from .._options.schema import OptionKeywords
from .._resample import resize, warp
from .._typing import Array
from ..errors import InvalidOptionError
from ._masks import OptionsMixin, is_label_map

__all__ = [
    "RandomAffine",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "Resize",
    "ScaleJitter",
]


class _MaskMixin(OptionsMixin):
    # Without this, TorchScript would silently substitute torchvision's v1 transform.
    _v1_transform_cls = None

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if isinstance(inpt, tv_tensors.Mask):
            mask = inpt.as_subclass(torch.Tensor)
            if not mask.is_floating_point() or is_label_map(as_labels(mask)):
                # Without `axes`, a mask that is three pixels wide would be detected as an RGB image.
                target = self._transform_mask(
                    mask, type(inpt), params, self.matchdown_options | {"axes": (-2, -1)}
                )
                if target is not None:
                    return tv_tensors.wrap(target, like=inpt)
        parent: Any = super()
        return parent.transform(inpt, params)

    def _transform_mask(
        self, mask: Any, mask_type: type, params: dict[str, Any], options: OptionKeywords
    ) -> Any:
        """Return the transformed tensor, or None to leave `mask` to torchvision."""
        raise NotImplementedError


class _MaskResizeMixin(_MaskMixin):
    def _transform_mask(
        self, mask: Any, mask_type: type, params: dict[str, Any], options: OptionKeywords
    ) -> Any:
        return resize(*self._get_crop_and_size(mask, params), **options)

    def _get_crop_and_size(self, mask: Any, params: dict[str, Any]) -> tuple[Any, Sequence[int]]:
        """Return the crop of `mask` to resize, and its output size. The default uses `params["size"]`."""
        return mask, params["size"]


class _MaskWarpMixin(_MaskMixin):
    center: Sequence[float] | None
    _fill: dict[Any, Any]

    def _get_center_offset(self, mask: Any) -> list[float]:
        """Return the x and y of the center of rotation, relative to the center of `mask`."""
        if self.center is None:
            return [0.0, 0.0]
        return [self.center[0] - mask.shape[-1] / 2, self.center[1] - mask.shape[-2] / 2]

    def _warp_mask(
        self, mask: Any, mask_type: type, theta: list[float], size: Sequence[int], options: OptionKeywords
    ) -> Any:
        """Warp `mask` by `theta`, which maps the target's x and y to the source's, each from its center."""
        fill = self._get_fill_values(mask, mask_type)
        if not is_label_map(fill):
            return None
        matrix = np.eye(3)
        matrix[:2] = np.reshape(theta, (2, 3))[::-1, [1, 0, 2]]
        matrix[:2, 2] += np.subtract(mask.shape[-2:], 1) / 2 - matrix[:2, :2] @ np.subtract(size, 1) / 2
        labels = list(map(int, fill))
        if (channel_axis := options.get("channel_axis")) is not None:
            return warp(
                mask, matrix, size, fill=tuple(np.resize(labels, mask.shape[channel_axis])), **options
            )
        if len(set(labels)) == 1:
            return warp(mask, matrix, size, fill=labels[0], **options)
        channels = zip(mask.unbind(-3), labels, strict=True)
        return torch.stack(
            [warp(channel, matrix, size, fill=label, **options) for channel, label in channels], -3
        )

    def _get_fill_values(self, mask: Any, mask_type: type) -> Array:
        """Return one fill value, or one for each channel, converted as torchvision does for `mask`."""
        fill = _get_fill(self._fill, mask_type)
        values = torch.tensor(fill or 0, dtype=torch.float64).reshape(-1)
        channel_count = mask.shape[-3] if mask.ndim > 2 else 1
        if len(values) not in (1, channel_count):
            raise InvalidOptionError(
                f"fill must have one value, or one for each of the mask's {channel_count} channels, "
                f"got {fill}: pass a dict with a separate entry for tv_tensors.Mask",
                option="fill",
            )
        return as_labels(values if mask.is_floating_point() else values.round().long().to(mask.dtype))


class Resize(_MaskResizeMixin, v2.Resize):
    """`torchvision.transforms.v2.Resize`, keeping as many mask objects as fit the output size."""

    def _get_crop_and_size(self, mask: Any, params: dict[str, Any]) -> tuple[Any, Sequence[int]]:
        return mask, _compute_resized_output_size(mask.shape[-2:], self.size, self.max_size)


class RandomResize(_MaskResizeMixin, v2.RandomResize):
    """`torchvision.transforms.v2.RandomResize`, keeping as many mask objects as fit the output size."""

    def _get_crop_and_size(self, mask: Any, params: dict[str, Any]) -> tuple[Any, Sequence[int]]:
        return mask, _compute_resized_output_size(mask.shape[-2:], params["size"])


class RandomResizedCrop(_MaskResizeMixin, v2.RandomResizedCrop):
    """`torchvision.transforms.v2.RandomResizedCrop`, keeping as many objects as fit the output size."""

    def _get_crop_and_size(self, mask: Any, params: dict[str, Any]) -> tuple[Any, Sequence[int]]:
        return v2.functional.crop_mask(mask, **params), self.size


class RandomShortestSize(_MaskResizeMixin, v2.RandomShortestSize):
    """`torchvision.transforms.v2.RandomShortestSize`, keeping as many mask objects as fit the output size."""


class ScaleJitter(_MaskResizeMixin, v2.ScaleJitter):
    """`torchvision.transforms.v2.ScaleJitter`, keeping as many mask objects as fit the output size."""


class RandomAffine(_MaskWarpMixin, v2.RandomAffine):
    """`torchvision.transforms.v2.RandomAffine`, keeping as many mask objects as fit the output grid."""

    def _transform_mask(
        self, mask: Any, mask_type: type, params: dict[str, Any], options: OptionKeywords
    ) -> Any:
        theta = _get_inverse_affine_matrix(self._get_center_offset(mask), **params)
        return self._warp_mask(mask, mask_type, theta, mask.shape[-2:], options)


class RandomRotation(_MaskWarpMixin, v2.RandomRotation):
    """`torchvision.transforms.v2.RandomRotation`, keeping as many mask objects as fit the output grid."""

    def _transform_mask(
        self, mask: Any, mask_type: type, params: dict[str, Any], options: OptionKeywords
    ) -> Any:
        angle = params["angle"] % 360
        height, width = mask.shape[-2:]
        if self.center is None and angle % (90 if self.expand or height == width else 180) == 0:
            return None  # torchvision uses `rot90`, which is lossless and has its own output size.
        theta = _get_inverse_affine_matrix(self._get_center_offset(mask), -angle, [0, 0], 1, [0, 0])
        if self.expand:
            width, height = _compute_affine_output_size(theta, width, height)
        return self._warp_mask(mask, mask_type, theta, (height, width), options)
