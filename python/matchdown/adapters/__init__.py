"""Adapters to the calling conventions of other packages. This module imports none of those packages.

The modules `torchvision`, `albumentations`, `monai` and `torchio` define subclasses of those frameworks'
transforms. Each imports its framework, so import it by name: `from matchdown.adapters.monai import Spacingd`.

All adapters can be pickled. They run in a framework's worker processes, so `threads` defaults to 1.
"""

from ._nnunet import DeepSupervisionMixin, DownsampleSegForDSTransform
from ._nnunet_resampling import resample_seg_to_shape
from ._tinybrain import downsample_segmentation
from ._xarray_multiscale import windowed_matchdown

__all__ = [
    "DeepSupervisionMixin",
    "DownsampleSegForDSTransform",
    "downsample_segmentation",
    "resample_seg_to_shape",
    "windowed_matchdown",
]
