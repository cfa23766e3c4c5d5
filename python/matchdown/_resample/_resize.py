"""Resizing to any shape: some axes are downsampled, and then the others are upsampled."""

from typing import Any, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .._api.downsample import downsample
from .._arrays.array_types import WrappedArray, apply_array_defaults, get_axis_metadata, is_xarray, wrap_like
from .._arrays.axis_inference import infer_spatial_axes
from .._arrays.labels import as_labels
from .._arrays.layout import LabelBatch
from .._options.levels import parse_level
from .._options.schema import OptionKeywords, Options, expand_options_in_signature
from .._options.validation import parse_int_tuple
from .._spatial.grid import Grid
from .._typing import Array, IntOrSequence
from ..errors import InvalidOptionError


@overload
def resize[T: WrappedArray](labels: T, shape: IntOrSequence, **options: Unpack[OptionKeywords]) -> T: ...
@overload
def resize(labels: ArrayLike, shape: IntOrSequence, **options: Unpack[OptionKeywords]) -> Array: ...
@expand_options_in_signature
def resize(labels: Any, shape: IntOrSequence, **options: Unpack[OptionKeywords]) -> Any:
    """Bring a label map to any shape, keeping as many of its regions as the axes that shrink allow.

    Those axes shrink as in `downsample`. The others then grow by repeating pixels, as PyTorch's
    "nearest-exact" does, which loses nothing. The result lines up with an image that is resized
    linearly or by area.

    Parameters
    ----------
    labels
        Integers, bools or whole floats, in memory.
    shape
        The target's length on each spatial axis. With fewer entries than `labels` has axes, and no
        `axes`, they are the last ones.
    **options
        Those of `downsample`.

    Returns
    -------
    The target, with the type and dtype of `labels` and only its values.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.
    SizeLimitError
        If the map exceeds a limit of size.

    Examples
    --------
    >>> import matchdown as md
    >>> md.resize([[1, 1, 1, 1], [1, 2, 1, 1]], (4, 2))
    array([[1, 1],
           [1, 1],
           [2, 1],
           [2, 1]])
    """
    options = apply_array_defaults(labels, options)
    parsed_options = Options(**options)
    lengths = parse_int_tuple(shape, "shape", 0)
    axis_metadata = get_axis_metadata(labels)
    array = as_labels(labels)
    level_spec = parse_level(None, shape)
    axes = infer_spatial_axes(
        array.shape, array.dtype, axis_metadata, parsed_options.axes, parsed_options.channel_axis, level_spec
    )
    if len(axes := axes or tuple(range(array.ndim))) != len(lengths):
        raise InvalidOptionError(
            f"shape must have an entry for each of 1 to 3 spatial axes of {array.shape}, not {lengths}",
            option="shape",
        )
    source = tuple([array.shape[axis] for axis in axes])
    if any((old == 0) != (new == 0) for old, new in zip(source, lengths, strict=True)):
        raise InvalidOptionError(
            f"shape must be 0 where the source is empty and only there, not {shape} for {source}",
            option="shape",
        )
    if (downsampled_shape := tuple(map(min, source, lengths, strict=True))) != source:
        options["axes"] = axes
        target = downsample(array, shape=downsampled_shape, **options)
    else:
        target = LabelBatch(array, axes).get_validated_labels()
        if source == lengths:  # The result never shares memory with `labels`.
            target = target.copy("K")
    # The fastest axis in memory goes first, while the array is small. The others copy whole rows.
    for axis, length in sorted(zip(axes, lengths, strict=True), key=lambda pair: target.strides[pair[0]]):
        if length > target.shape[axis]:
            target = _upsample_axis(target, axis, length)
    resized_axes = zip(axes, source, lengths, strict=True) if is_xarray(labels) else ()
    return wrap_like(
        labels, target, {axis: Grid((old,), (new,), None).centers(0) for axis, old, new in resized_axes}
    )


def _upsample_axis(target: Array, axis: int, length: int) -> Array:
    """Return `target` with `length` pixels along `axis`, by nearest-neighbor sampling."""
    indices: Array = np.arange(1, 2 * length, 2) * target.shape[axis] // (2 * length)
    # `take` would first copy a Fortran array into C order.
    is_fortran = target.flags.f_contiguous and not target.flags.c_contiguous
    # The indices are valid, and mode="wrap" is faster than the bounds check.
    if is_fortran:
        return target.T.take(indices, -1 - axis, mode="wrap").T
    upsampled: Array = target.take(indices, axis, mode="wrap")
    return upsampled
