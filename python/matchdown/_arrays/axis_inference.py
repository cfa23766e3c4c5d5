"""Inference of the spatial axes of a call. An array with two common interpretations is rejected."""

from typing import Any

import numpy as np

from .._messages import Argument
from .._options.levels import LevelSpec
from .._spatial.axis_names import is_non_spatial
from .._typing import Shape
from ..errors import InvalidLabelsError, InvalidOptionError
from .backends.protocol import AxisMetadata

MAX_SPATIAL_AXES = 3
# The channel counts of gray, RGB and RGBA images.
IMAGE_CHANNEL_COUNTS = (1, 3, 4)


def infer_spatial_axes(
    shape: Shape,
    dtype: np.dtype[Any] | None,
    metadata: AxisMetadata,
    axes: Shape | None,
    channel_axis: int | None,
    level_spec: LevelSpec,
) -> Shape | None:
    """Return the spatial axes in the order of the entries of `level_spec`, or None if all are spatial."""
    ndim = len(shape)
    if channel_axis is not None and not (ndim > 1 and -ndim <= channel_axis < ndim):
        raise InvalidOptionError(
            t"{Argument('channel_axis')} must name one of two or more axes, "
            t"not {channel_axis} for shape {shape}",
            option="channel_axis",
        )
    candidates = [axis for axis in range(ndim) if channel_axis is None or axis != channel_axis % ndim]
    if axes is None:
        spatial_axes = _choose_default_axes(shape, candidates, metadata, level_spec)
    else:
        spatial_axes = normalize_axes(shape, axes)
        if not set(spatial_axes) <= set(candidates):
            raise InvalidOptionError(
                t"{Argument('axes', axes)} must not include {Argument('channel_axis', channel_axis)}",
                option="axes",
            )

    may_be_color = channel_axis is None and metadata != "codes" and dtype == np.uint8
    if may_be_color and _is_color_image(shape, spatial_axes, axes is not None, level_spec):
        raise InvalidLabelsError(
            t"labels of shape {shape} and dtype uint8 look like a colour image: "
            t"pass {Argument('channel_axis', -1)} if each colour is a label, "
            t"or {Argument('axes', tuple(range(ndim - 3, ndim)))} if it is a volume. "
            t"If each channel is a separate map, move that axis to the front",
            option="channel_axis",
        )
    # Only an array without metadata is ambiguous: tensors are channels-first, and xarray names its axes.
    has_no_hints = metadata is None and dtype is not None and axes is None and channel_axis is None
    if has_no_hints and 1 < len(spatial_axes) < ndim and _has_trailing_channels(shape, len(spatial_axes)):
        raise InvalidLabelsError(
            t"labels of shape {shape} may have their channels last: "
            t"pass {Argument('channel_axis', -1)} if so, "
            t"or {Argument('axes', spatial_axes)} if the last axes are the spatial ones",
            option="channel_axis",
        )
    return None if axes is None and len(spatial_axes) == ndim else spatial_axes


def normalize_axes(shape: Shape, axes: Shape) -> Shape:
    """Validate `axes`, and return them as non-negative indices in the same order."""
    ndim = len(shape)
    if not all(-ndim <= axis < ndim for axis in axes):
        message = f"axes must lie between {-ndim} and {ndim - 1} for shape {shape}, not {axes}"
        raise InvalidOptionError(message, option="axes")
    normalized = tuple([axis % ndim for axis in axes])
    if not 1 <= len(set(normalized)) == len(axes) <= MAX_SPATIAL_AXES:
        raise InvalidOptionError(f"axes must name 1 to 3 different axes, not {axes}", option="axes")
    return normalized


def check_spatial_axis_count(shape: Shape, axis_count: int) -> None:
    if axis_count > MAX_SPATIAL_AXES:
        raise InvalidOptionError(
            t"an array of shape {shape} needs {Argument('axes')}, to name its 1 to 3 spatial axes",
            option="axes",
        )


def _choose_default_axes(
    shape: Shape, candidates: list[int], metadata: AxisMetadata, level_spec: LevelSpec
) -> Shape:
    """Return the last of `candidates`, one for each entry of the shortest tuple in `level_spec`."""
    if isinstance(metadata, tuple):
        candidates = [axis for axis in candidates if not is_non_spatial(metadata[axis])]
        if not candidates:
            raise InvalidOptionError(
                t"none of the dimensions {metadata} is spatial: name those that are with {Argument('axes')}",
                option="axes",
            )
    entry_count = min([len(size) for size in level_spec.sizes if isinstance(size, tuple)], default=len(shape))
    spatial_axes = tuple(candidates[-entry_count:])
    if metadata == "tensor" and len(spatial_axes) == len(candidates) > 2:
        raise InvalidOptionError(
            t"a tensor of shape {shape} may be a batch of images or of volumes, or one volume: "
            t"pass {Argument('axes', tuple(candidates[-2:]))} for images, "
            t"or {Argument('axes', tuple(candidates[-3:]))} for volumes",
            option="axes",
        )
    check_spatial_axis_count(shape, len(spatial_axes))
    return spatial_axes


def _has_trailing_channels(shape: Shape, spatial_axis_count: int) -> bool:
    """Return whether `shape[-1]` is a channel count, and the preceding axes are long enough for a map."""
    preceding_lengths = shape[-1 - spatial_axis_count : -1]
    return shape[-1] in IMAGE_CHANNEL_COUNTS and min(preceding_lengths) > max(IMAGE_CHANNEL_COUNTS)


def _is_color_image(
    shape: Shape, spatial_axes: Shape, has_explicit_axes: bool, level_spec: LevelSpec
) -> bool:
    """Return whether the last axis may hold RGB or RGBA channels, which pooling would mix into new colors."""
    ndim = len(shape)
    if ndim < 3 or shape[-1] not in (3, 4) or not level_spec.sizes:
        return False
    if sorted(spatial_axes) == [ndim - 3, ndim - 2]:
        return True
    if has_explicit_axes or ndim - 1 not in spatial_axes:
        return False
    # A factor or shape with three entries that pools the last axis declares a volume.
    size = level_spec.sizes[-1]
    identity_entry = 1 if level_spec.kind == "factor" else shape[-1]
    return not (isinstance(size, tuple) and len(size) == 3 and size[-1] != identity_entry)
