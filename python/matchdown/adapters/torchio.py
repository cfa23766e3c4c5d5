"""TorchIO's `Resample`, with every `LabelMap` resampled by matchdown.

Examples
--------
>>> import torch
>>> import torchio
>>> from matchdown.adapters.torchio import Resample
>>> label = torchio.LabelMap(tensor=torch.tensor([1, 1, 1, 2]).reshape(1, 4, 1, 1))
>>> Resample((2, 1, 1))(label).data.flatten().tolist()
[1, 2]
"""

from typing import Any, override

import numpy as np
import torch
import torchio

from .._arrays.labels import as_labels
from .._resample import resample_array
from ._masks import OptionsMixin, is_label_map

__all__ = ["MatchdownResample", "Resample"]


class MatchdownResample(OptionsMixin, torchio.Resample):
    """`torchio.Resample`, keeping as many objects of a label map as fit the output grid.

    It takes the same arguments, and leaves the grid and every `ScalarImage` to TorchIO. Several channels
    form one label. `matchdown_options` is a dict of the options of `downsample`. A `LabelMap` that
    contains fractions, such as probabilities, is also left to TorchIO.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # TorchIO records these attributes in a subject's history, and passes them to `__init__` in a replay.
        self.args_names.append("matchdown_options")

    @override
    def apply_transform(self, subject: Any) -> Any:
        label_maps = [image for image in self.get_images(subject) if isinstance(image, torchio.LabelMap)]
        sources = [(image.data, self._get_source_affine(image)) for image in label_maps]
        subject = super().apply_transform(subject)
        for image, (data, affine) in zip(label_maps, sources, strict=True):
            # TorchIO skips the reference image, and skips every label map if `scalars_only` is set.
            if image.data is not data and is_label_map(labels := as_labels(data)):
                target_to_source = np.linalg.solve(affine, image.affine)
                options = self._get_mask_options(data.shape, 0)
                target = resample_array(labels, target_to_source, image.spatial_shape, **options)
                image.set_data(torch.from_numpy(np.ascontiguousarray(target)).to(image.data.dtype))
        return subject

    def _get_source_affine(self, image: Any) -> Any:
        """Return the source affine that TorchIO uses for `image`, including its pre-affine."""
        if self.pre_affine_name is not None and self.pre_affine_name in image:
            return np.asarray(image[self.pre_affine_name]) @ image.affine
        return image.affine


# TorchIO replays a history by class name, so a subclass named `Resample` would replace the original there.
Resample = MatchdownResample
"""An alias of `MatchdownResample`, with the name of the class that it replaces."""
