"""The deep supervision targets of nnU-Net."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from .._api.downsample import pyramid
from .._arrays.array_types import wrap_like
from .._arrays.labels import as_labels
from .._options.declaration import Trait
from .._options.schema import OptionKeywords, get_option_names
from .._options.validation import is_sequence, parse_int
from .._typing import Array, Shape
from ..errors import InvalidLabelsError, InvalidOptionError, OptionTypeError
from ._options import add_ignored_labels, merge_defaults

# A rescued lesion grows to a whole cell. With kappa=0, a class of small lesions covers many times its source
# fraction of the coarse levels. This value keeps the fraction close to that in the source.
DEFAULT_KAPPA = 1 / 8


class DownsampleSegForDSTransform:
    """Replace the transform of this name in batchgeneratorsv2.

    It converts "segmentation", a tensor of channels and 1 to 3 spatial axes, into a list with one tensor
    for each scale. Bool channels are those of region-based training. They are downsampled jointly, so a
    cell only has a combination of regions that one of its pixels has.

    Parameters
    ----------
    ds_scales
        For each level, a fraction of the source size: a scalar, or one for each spatial axis.
    ignore_label
        The dataset's ignore label, or None. If it is set, the last bool channel is its mask.
        Ignored pixels do not vote, so a cell is supervised if any of its pixels is.
    **options
        Options of `downsample`, except `axes` and `channel_axis`. `kappa` defaults to 1/8, or to 0 if
        `preserve` is "area" or "auto". Bool channels do not accept `background`, `ignore` or `priority`,
        which refer to label values.

    Examples
    --------
    >>> import numpy as np
    >>> import matchdown as md
    >>> transform = md.adapters.DownsampleSegForDSTransform([1, 0.5], ignore_label=None)
    >>> transform(segmentation=np.array([[0, 0, 1, 0]]))
    {'segmentation': [array([[0, 0, 1, 0]]), array([[0, 1]])]}
    """

    def __init__(
        self,
        ds_scales: Sequence[float | Sequence[float]],
        *,
        ignore_label: int | None,
        **options: Unpack[OptionKeywords],
    ) -> None:
        self.ds_scales = ds_scales
        self.ignore_label = None if ignore_label is None else parse_int(ignore_label, "ignore_label")
        self.options = merge_defaults(options, {"kappa": DEFAULT_KAPPA})
        # Validate the options in the constructor: for an error in a worker, nnU-Net reports only that the
        # worker died.
        self._downsample_levels(np.zeros((1, 1, 1, 1), np.int16), [(1, 1, 1)])

    def __call__(self, **data: Any) -> dict[str, Any]:
        if (segmentation := data.get("segmentation")) is None:
            return data
        array = as_labels(segmentation, "segmentation")
        if not 2 <= array.ndim <= 4:
            raise InvalidLabelsError(
                "segmentation must be one sample with a channel axis and 1 to 3 spatial axes, "
                f"got shape {array.shape}",
                option="segmentation",
            )
        shapes = [_scale_shape(array.shape[1:], scale) for scale in self.ds_scales]
        coarse_shapes = sorted(set(shapes) - {array.shape[1:]}, reverse=True)
        coarse_levels = self._downsample_levels(array, coarse_shapes) if coarse_shapes else []
        levels = dict(zip(coarse_shapes, coarse_levels, strict=True))
        targets = [
            wrap_like(segmentation, levels[shape], {}) if shape in levels else segmentation
            for shape in shapes
        ]
        return {**data, "segmentation": targets}

    def __repr__(self) -> str:
        keywords = {"ignore_label": self.ignore_label, **self.options}
        formatted_keywords = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
        return f"matchdown.adapters.{type(self).__name__}({self.ds_scales}, {formatted_keywords})"

    def _downsample_levels(self, labels: Array, shapes: list[Shape]) -> list[Array]:
        ignored_label: object = self.ignore_label
        if has_region_channels := labels.dtype == bool:
            if label_options := sorted(self.options.keys() & set(get_option_names(Trait.CONTAINS_LABELS))):
                raise InvalidOptionError(
                    f"{' and '.join(label_options)} cannot be used with bool region channels, "
                    "which have no label values",
                    option=label_options[0],
                )
            ignored_label = (*[0] * (len(labels) - 1), 1)
        options: Any = (
            self.options if self.ignore_label is None else add_ignored_labels(self.options, (ignored_label,))
        )
        return pyramid(
            labels,
            shapes=shapes,
            axes=range(1, labels.ndim),
            channel_axis=0 if has_region_channels else None,
            **options,
        )


class DeepSupervisionMixin:
    """Give an nnU-Net trainer the targets of `DownsampleSegForDSTransform`, with its dataset's ignore label.

    List it before the trainer in the base classes of a subclass.

    Examples
    --------
    >>> import matchdown as md
    >>> class nnUNetTrainer: ...  # A stub for nnunetv2.training.nnUNetTrainer.nnUNetTrainer.
    >>> class nnUNetTrainerMatchDown(md.adapters.DeepSupervisionMixin, nnUNetTrainer):
    ...     matchdown_options = {"min_area": 4}
    """

    matchdown_options: OptionKeywords = {}  # noqa: RUF012 (never mutated)
    """Options of `downsample`."""

    def get_training_transforms(self, *args: Any, **kwargs: Any) -> Any:
        parent: Any = super()
        return _replace_last_transform(parent.get_training_transforms(*args, **kwargs), self)

    def get_validation_transforms(self, *args: Any, **kwargs: Any) -> Any:
        parent: Any = super()
        return _replace_last_transform(parent.get_validation_transforms(*args, **kwargs), self)


def _replace_last_transform(pipeline: Any, trainer: Any) -> Any:
    """Replace the last transform of `pipeline` with the adapter, if `trainer` uses deep supervision."""
    if trainer.enable_deep_supervision:
        last_transform = pipeline.transforms[-1]
        if not hasattr(last_transform, "ds_scales"):
            raise OptionTypeError(
                f"the trainer's last transform must be DownsampleSegForDSTransform, got {last_transform}"
            )
        pipeline.transforms[-1] = DownsampleSegForDSTransform(
            last_transform.ds_scales,
            ignore_label=trainer.label_manager.ignore_label,
            **trainer.matchdown_options,
        )
    return pipeline


def _scale_shape(source_shape: Shape, scale: Any) -> Shape:
    """Return the shape that nnU-Net expects for `source_shape` at `scale`."""
    fractions = list(scale) if is_sequence(scale) else [scale] * len(source_shape)
    if len(fractions) != len(source_shape) or not all(0 < fraction <= 1 for fraction in fractions):
        raise InvalidOptionError(
            "each of ds_scales must be a fraction above 0 and at most 1, or one for each axis of "
            f"shape {source_shape}, got {scale}",
            option="ds_scales",
        )
    return tuple([round(length * fraction) for length, fraction in zip(source_shape, fractions, strict=True)])
