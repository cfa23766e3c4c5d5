"""The fraction of each cell that each class covers."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays.array_types import is_tensor, wrap_like
from .._arrays.labels import to_bits
from .._arrays.prepared import PreparedInput
from .._options.levels import parse_level
from .._options.schema import Options
from .._options.validation import Label, is_sequence, parse_int, parse_int_tuple
from .._typing import Array, IntOrSequence
from ..errors import InvalidOptionError, OptionTypeError


def soft_labels(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    classes: Iterable[IntOrSequence],
    shape: IntOrSequence | None = None,
    axes: IntOrSequence | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> Any:
    """Return the fraction of each cell that each of `classes` covers, with the class axis first.

    A cell's fractions sum to less than 1 where it contains other labels, such as void.

    Parameters
    ----------
    classes
        The labels to measure. Each has one index on the class axis.
    labels, factor, shape, axes, channel_axis, threads
        As for `downsample`.

    Returns
    -------
    The fractions in float32: a tensor for a tensor, and otherwise a NumPy array.

    Raises
    ------
    InvalidOptionError, OptionTypeError
        If an argument is invalid, or conflicts with another or with the input's shape.
    InvalidLabelsError, LabelTypeError
        If the input is not an array of whole numbers, or its axes are ambiguous.

    Examples
    --------
    >>> import matchdown as md
    >>> md.baselines.soft_labels([0, 1, 1, 1, 1, 9], 4, classes=[0, 1])
    array([[0.25, 0.  ],
           [0.75, 0.5 ]], dtype=float32)
    """
    options = Options(
        axes=axes, channel_axis=channel_axis, background=None, regions="labels", min_area=1, threads=threads
    )
    source = PreparedInput(labels, options, parse_level(factor, shape))
    fractions = _compute_fractions(source, _parse_classes(classes, source))
    return wrap_like(labels, fractions, {}, "float32") if is_tensor(labels) else fractions


def _parse_classes(classes: Iterable[IntOrSequence], source: PreparedInput) -> list[Label]:
    if not is_sequence(classes):
        raise OptionTypeError(
            f"classes must list the labels, such as range(3), not {classes!r}", option="classes"
        )
    class_labels: list[Label] = [
        parse_int_tuple(label, "classes")
        if source.palette
        else parse_int(label, "classes", subject="each entry of classes")
        for label in classes
    ]
    if len(set(class_labels)) < len(class_labels):
        raise InvalidOptionError(f"classes must name each label once, not {class_labels}", option="classes")
    return class_labels


def _compute_fractions(source: PreparedInput, class_labels: list[Label]) -> Array:
    (grid,) = source.grids
    layout = source.layout
    class_index_by_bits = {
        to_bits(code, layout.core_dtype): class_index
        for class_index, label in enumerate(class_labels)
        for code in (
            source.palette.encode_labels((label,), "classes")
            if source.palette
            else parse_int_tuple(label, "classes")
        )
    }
    region_maps = layout.to_logical_order(source.run(_core.build_region_maps, source.get_core_rules()))
    batch_axes = [axis for axis in range(source.labels.ndim) if axis not in source.space.axes]
    output_shape = (len(class_labels), *[source.labels.shape[axis] for axis in batch_axes], *grid.shape)
    fractions = np.zeros(math.prod(output_shape), np.float32)
    cell_sizes = grid.cell_sizes().ravel()
    for map_index, region_map in enumerate(region_maps):
        regions, cells, pixel_counts = region_map.compute_support(grid, region_map.n_regions)
        class_indices = np.array(
            [class_index_by_bits.get(bits, -1) for bits in region_map.get_pieces()[0].tolist()]
        )
        if (class_indices < 0).any():
            class_entries = np.flatnonzero((class_indices >= 0).take(regions))
            regions = regions[class_entries]
            cells = cells[class_entries]
            pixel_counts = pixel_counts[class_entries]
        flat_indices = ((class_indices * len(region_maps) + map_index) * len(cell_sizes)).take(regions)
        flat_indices += cells
        fractions[flat_indices] = 1
        partial = np.flatnonzero(pixel_counts < grid.largest_cell)
        fractions[flat_indices[partial]] = pixel_counts[partial] / cell_sizes[cells[partial]]
    return fractions.reshape(output_shape).transpose(0, *np.argsort([*batch_axes, *source.space.axes]) + 1)
