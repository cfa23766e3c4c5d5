"""The resampling of segmentations in nnU-Net's preprocessing."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from .._arrays.labels import as_labels
from .._options.schema import OptionKeywords, Options, expand_options_in_signature
from .._options.validation import parse_int, parse_int_tuple
from .._resample import resize
from .._typing import Array, IntOrSequence
from ..errors import InvalidOptionError
from ._interpolation import upsample_linearly
from ._options import merge_defaults

# nnU-Net assigns this label to background pixels where every image channel is zero.
OUTSIDE_LABEL = -1
NEAREST_MODES = ("nearest", "nearest-exact")


@expand_options_in_signature
def resample_seg_to_shape(
    data: Any,
    new_shape: IntOrSequence,
    current_spacing: Sequence[float] | None = None,
    new_spacing: Sequence[float] | None = None,
    *,
    is_seg: bool = True,
    order: int = 1,
    mode: str = "linear",
    force_separate_z: bool | None = None,
    separate_z_anisotropy_threshold: float = 3,
    order_z: int = 0,
    aniso_axis_mode: str = "nearest-exact",
    seg_tiebreak: str = "nearest",
    memefficient_seg_resampling: bool = True,
    num_threads: int = 1,
    device: Any = None,
    **options: Unpack[OptionKeywords],
) -> Array:
    """Replace the function that `resampling_fn_seg` names in nnU-Net's plans.

    Axes that shrink are downsampled first. Axes that grow are then interpolated linearly, as in nnU-Net,
    except that no region is erased. Interpolation changes areas and adjacencies, so with `preserve="area"`,
    `intact` or `repair` the pixels are replicated instead, as they are with `axes` or `channel_axis`.

    Parameters
    ----------
    data
        Labels with a first axis of channels, each an independent map.
    new_shape
        The target's length on each other axis.
    current_spacing, new_spacing
        The spacings of the source and the target, which determine whether the volume is anisotropic.
    is_seg
        Must be true: images and probabilities are not supported.
    order, mode
        If `order` is 0, or `mode` is "nearest" or "nearest-exact", pixels are replicated, not interpolated.
    force_separate_z
        Whether the axis with the largest spacing is excluded from interpolation. With None, it is excluded
        if the volume is anisotropic.
    separate_z_anisotropy_threshold
        The ratio of the largest to the smallest spacing above which a volume is anisotropic.
    order_z, aniso_axis_mode, seg_tiebreak, memefficient_seg_resampling, num_threads, device
        Unused. They are accepted because nnU-Net's plans can contain them.
    **options
        Options of `downsample`, from `resampling_fn_seg_kwargs`. By default `background` is 0 and -1,
        which is nnU-Net's label for pixels outside the body.

    Returns
    -------
    The labels at `new_shape`, with their dtype.

    Raises
    ------
    InvalidOptionError
        If `is_seg` is false, or `new_shape` does not have an entry for each spatial axis.

    Examples
    --------
    >>> import matchdown as md
    >>> md.adapters.resample_seg_to_shape([[[[-1, 0, 0, 0, 0, 1]]]], (1, 1, 2))
    array([[[[0, 1]]]])
    """
    if not is_seg:
        raise InvalidOptionError(
            f"is_seg must be true, got {is_seg!r}: use this function only as resampling_fn_seg",
            option="is_seg",
        )
    labels = as_labels(data, "data")
    shape = parse_int_tuple(new_shape, "new_shape", 0)
    has_default_axes = options.keys().isdisjoint({"axes", "channel_axis"})
    options = merge_defaults(options, {"axes": range(1, labels.ndim), "background": (0, OUTSIDE_LABEL)})
    parsed = Options(**options)
    linear_axes = []
    if (
        parse_int(order, "order", 0) > 0
        and mode not in NEAREST_MODES
        and not (parsed.preserve == "area" or parsed.intact or parsed.repair)
        and has_default_axes
        and labels.size
        and len(shape) == labels.ndim - 1
    ):
        spacings = current_spacing, new_spacing
        separate_axis = _find_separate_axis(spacings, force_separate_z, separate_z_anisotropy_threshold)
        linear_axes = [
            axis
            for axis, length in enumerate(shape)
            if length > labels.shape[1 + axis] and axis != separate_axis
        ]
    if len(linear_axes) < 2:  # Along one axis, the nearest pixel always has the greatest weight.
        return resize(labels, shape, **options)
    downsampled = resize(labels, tuple(map(min, labels.shape[1:], shape, strict=True)), **options)
    return np.stack([upsample_linearly(channel, shape, linear_axes, parsed) for channel in downsampled])


def _find_separate_axis(
    spacings: Sequence[Sequence[float] | None], force_separate_z: bool | None, anisotropy_threshold: float
) -> int | None:
    """Return the axis along which nnU-Net does not interpolate, given the source and target `spacings`."""
    for spacing in spacings:
        if spacing is None:
            continue
        is_anisotropic = max(spacing) / min(spacing) > anisotropy_threshold
        if is_anisotropic if force_separate_z is None else force_separate_z:
            coarsest_axes = np.flatnonzero(np.equal(spacing, max(spacing)))
            return int(coarsest_axes[0]) if len(coarsest_axes) == 1 else None
    return None
