"""`upsample` and `label_regions`, which return maps at the source's resolution."""

from typing import Any

import numpy as np

from .. import _core
from .._arrays.array_types import get_axis_metadata, wrap_like
from .._arrays.axis_inference import infer_spatial_axes
from .._arrays.backends import get_backend
from .._arrays.layout import LabelBatch
from .._arrays.prepared import PreparedInput
from .._arrays.spatial_axes import SpatialAxes
from .._options.levels import parse_optional_level
from .._options.schema import Background, Options
from .._options.validation import parse_int_tuple
from .._typing import IntOrSequence
from ..errors import InvalidOptionError, SizeLimitError


def upsample(
    target: Any,
    source_shape: IntOrSequence,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
) -> Any:
    """Give every source pixel the label of its cell.

    Parameters
    ----------
    target
        A coarse map.
    source_shape
        The shape of the whole source array.
    factor, shape
        The argument that made `target`. Required unless `target.shape` divides `source_shape` on every axis.
    axes, channel_axis
        As for `downsample`.

    Returns
    -------
    An array of `source_shape`, with the type and dtype of `target`.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError
        If `target` does not have the shape of the grid.

    Examples
    --------
    >>> import matchdown as md
    >>> md.upsample([7, 8], (5,), 3)
    array([7, 7, 7, 8, 8])
    """
    metadata = get_axis_metadata(target)
    cells = LabelBatch(target, -1, name="target").get_validated_labels()
    source_shape = parse_int_tuple(source_shape, "source_shape", 0)
    if len(source_shape) != cells.ndim:
        message = f"source_shape must have an entry for each axis of target {cells.shape}, not {source_shape}"
        raise InvalidOptionError(message, option="source_shape")
    options = Options(axes=axes, channel_axis=channel_axis)
    level_spec = parse_optional_level(factor, shape)
    # Repeating cells mixes no labels, so neither a tensor nor a color image is ambiguous.
    dimension_names = metadata if isinstance(metadata, tuple) else None
    spatial_axes = infer_spatial_axes(
        source_shape, None, dimension_names, options.axes, options.channel_axis, level_spec
    )
    space = SpatialAxes(source_shape, spatial_axes)
    if max(space.map_shape) > _core.MAX_AXIS:
        message = f"source_shape may have up to {_core.MAX_AXIS} pixels along an axis, not {source_shape}"
        raise SizeLimitError(message, option="source_shape")
    grid = space.infer_target_grid(cells.shape, factor, shape)

    positions = {}
    # The last axis is repeated first, while the array is small, because the other axes copy whole rows.
    for index, axis in reversed(list(enumerate(space.axes))):
        length = grid.source[index]
        cell_count = grid.shape[index]
        cell_length = grid.factors[index] if grid.factors else length // max(cell_count, 1)
        is_uniform = cell_count > 0 and length == cell_count * cell_length
        cells = cells.repeat(cell_length if is_uniform else np.diff(grid.starts(index)), axis)
        if get_backend(target).has_coordinates:
            positions[axis] = (np.arange(length) - grid.offset[index]) / grid.scale[index]
    return wrap_like(target, cells, positions)


def label_regions(
    labels: Any,
    *,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
    background: Background = 0,
    ignore: Background = None,
    connectivity: int | None = None,
) -> Any:
    """Number the connected pieces of each map from 1, by label and then first pixel.

    Parameters
    ----------
    labels, axes, channel_axis, background, ignore, connectivity
        As for `downsample`.

    Returns
    -------
    The number of each pixel's piece, however small, or 0 for background and ignored labels. It has the type
    of `labels` and no channels. Its dtype is uint32, or int64 for a tensor.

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
    >>> md.label_regions([5, 0, 5, 3])
    array([2, 0, 3, 1], dtype=uint32)
    """
    source = PreparedInput(
        labels,
        Options(
            axes=axes,
            channel_axis=channel_axis,
            background=background,
            ignore=ignore,
            connectivity=connectivity,
            min_area=1,
        ),
    )
    region_maps = source.run(_core.build_region_maps, source.get_core_rules())
    ids = np.zeros(source.labels.size, np.uint32)
    if region_maps:
        for region_map, map_ids in zip(region_maps, ids.reshape(len(region_maps), -1), strict=True):
            region_map.write_ids(map_ids)
    if source.palette:
        labels = get_backend(labels).drop_axis_metadata(labels, source.palette.axis)
    return wrap_like(labels, source.layout.arrange(ids, source.space.map_shape), {}, "int64")
