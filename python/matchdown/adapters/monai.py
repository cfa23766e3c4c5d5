"""MONAI's dictionary transforms, with matchdown in place of nearest-neighbour sampling.

Each takes the arguments of the class that it replaces. The keys whose `mode` is "nearest",
"nearest-exact" or 0 are label maps unless they contain fractions, and several channels form one label.
MONAI still computes the grid, the affine and the history, so `inverse` works as before.
`matchdown_options` is a dict of the options of `downsample`.

They always run eagerly, even in a lazy `Compose`, which would otherwise sample the labels itself.

Examples
--------
>>> import torch
>>> from matchdown.adapters.monai import Resized
>>> label = torch.tensor([[[1, 1, 1, 1], [1, 2, 1, 1]]])
>>> Resized("label", (1, 2), mode="nearest")({"label": label})["label"].tolist()
[[[2.0, 1.0]]]
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai import transforms
from monai.data import MetaTensor, to_affine_nd

from .._arrays.labels import as_labels
from .._messages import Argument
from .._resample import resample_array, resize
from .._typing import Array
from ..errors import InvalidOptionError
from ._masks import OptionsMixin, is_label_map

__all__ = ["Resized", "Spacingd"]

NEAREST_MODES = ("nearest", "nearest-exact", 0)


class _NearestModeMixin(OptionsMixin):
    keys: tuple[Hashable, ...]
    mode: tuple[Any, ...]
    requires_current_data = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not any(mode in NEAREST_MODES for mode in self.mode):
            raise InvalidOptionError(
                f'mode must be "nearest" for each key that is a label map, got {self.mode}', option="mode"
            )

    def __call__(self, data: Mapping[Hashable, Any], lazy: bool | None = None) -> dict[Hashable, Any]:
        sources = {
            key: (labels, _get_affine(data[key]))
            for key, mode in zip(self.keys, self.mode, strict=True)
            if mode in NEAREST_MODES and key in data and is_label_map(labels := _get_labels(data[key]))
        }
        parent: Any = super()
        result: dict[Hashable, Any] = parent.__call__(data, lazy=False)
        for key, (labels, affine) in sources.items():
            target = torch.from_numpy(np.ascontiguousarray(self._compute_target(labels, affine, result[key])))
            # Copy the dtype, the device and the metadata from MONAI's result.
            target = target.to(result[key].device, result[key].dtype)
            is_meta = isinstance(result[key], MetaTensor)
            result[key] = MetaTensor(target).copy_meta_from(result[key]) if is_meta else target
        return result

    def _compute_target(self, labels: Array, affine: Array, monai_result: Any) -> Array:
        """Return `labels` resampled onto the grid of `monai_result`."""
        raise NotImplementedError


class Resized(_NearestModeMixin, transforms.Resized):
    """`monai.transforms.Resized`, keeping as many objects of a label map as fit the output size."""

    def _compute_target(self, labels: Array, affine: Array, monai_result: Any) -> Array:
        # MONAI appends axes if `spatial_size` has more entries than `labels` has spatial axes.
        labels = labels.reshape(labels.shape + (1,) * (monai_result.ndim - labels.ndim))
        return resize(labels, monai_result.shape[1:], **self._get_mask_options(labels.shape, 0))


class Spacingd(_NearestModeMixin, transforms.Spacingd):
    """`monai.transforms.Spacingd`, keeping as many objects of a label map as fit the output grid."""

    def _compute_target(self, labels: Array, affine: Array, monai_result: Any) -> Array:
        if not isinstance(monai_result, MetaTensor) or self.spacing_transform.recompute_affine:
            raise InvalidOptionError(
                t"Spacingd reads the output grid from the affine of MONAI's result, so it requires "
                t"{Argument('recompute_affine', False)} and set_track_meta(True), which are the defaults",
                option="recompute_affine",
            )
        ndim = labels.ndim - 1
        target_to_source = np.linalg.solve(
            to_affine_nd(ndim, affine), to_affine_nd(ndim, _get_affine(monai_result))
        )
        return resample_array(
            labels, target_to_source, monai_result.shape[1:], **self._get_mask_options(labels.shape, 0)
        )


def _get_labels(label: Any) -> Array:
    return as_labels(label.as_tensor() if isinstance(label, MetaTensor) else label)


def _get_affine(label: Any) -> Array:
    return np.array(label.affine.numpy(force=True)) if isinstance(label, MetaTensor) else np.eye(4)
