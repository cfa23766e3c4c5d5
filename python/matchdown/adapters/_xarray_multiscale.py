"""A reducer for xarray-multiscale."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from .._api.downsample import downsample
from .._arrays.spatial_axes import SpatialAxes
from .._options.schema import OptionKeywords
from .._typing import Array
from ..errors import InvalidOptionError
from ._options import merge_defaults


def windowed_matchdown(array: Array, window_size: Sequence[int], **options: Unpack[OptionKeywords]) -> Array:
    """Replace `windowed_mode` as the reducer of `xarray_multiscale.multiscale`.

    On a Dask array it receives one chunk at a time, so an object is kept in each chunk that it touches,
    and the result depends on the chunks. `pyramid` does not.

    Parameters
    ----------
    array
        Labels. If it has more than three axes, those whose window is 1 hold independent maps.
    window_size
        The cell size in pixels, for every axis of `array`.
    **options
        Options of `downsample`. Bind them with `functools.partial`.

    Returns
    -------
    The target.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.

    Examples
    --------
    >>> import numpy as np
    >>> import matchdown as md
    >>> md.adapters.windowed_matchdown(np.array([[1, 1, 1, 1], [1, 2, 1, 1]]), (2, 2))
    array([[2, 1]])
    """
    if len(window_size) != array.ndim:
        raise InvalidOptionError(
            f"window_size must have an entry for each axis of {array.shape}, got {window_size}",
            option="window_size",
        )
    if array.dtype.kind == "f" and array.shape == tuple(window_size):
        # `multiscale` infers the output dtype by reducing one window of uninitialized memory, which must not
        # raise.
        with np.errstate(invalid="ignore"):
            array = np.where(np.isfinite(array), np.trunc(array), 0)
    pooled_axes = [axis for axis, window in enumerate(window_size) if window != 1]
    if len(pooled_axes) > 3:
        raise InvalidOptionError(
            f"window_size must be above 1 on at most 3 axes, got {window_size}", option="window_size"
        )
    axes = options.pop("axes", None)
    if axes is None:
        axes = range(array.ndim) if array.ndim <= 3 else pooled_axes or [-1]
    spatial_axes = SpatialAxes(array.shape, axes).axes
    if not set(pooled_axes) <= set(spatial_axes):
        raise InvalidOptionError(
            f"window_size must be 1 on every axis except {spatial_axes}, got {window_size}",
            option="window_size",
        )
    factor = [window_size[axis] for axis in spatial_axes]
    target: Array = downsample(array, factor, **merge_defaults(options, {"axes": spatial_axes}))
    return target
