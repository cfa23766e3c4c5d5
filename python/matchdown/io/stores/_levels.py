"""Chooses the grids of a pyramid's levels."""

from collections.abc import Sequence

import numpy as np

from ..._arrays.spatial_axes import SpatialAxes
from ..._messages import Argument
from ..._options.validation import is_sequence, parse_int_tuple
from ..._spatial.grid import Grid
from ..._typing import IntOrSequence, Shape
from ...errors import InvalidOptionError
from ._default_factors import choose_default_factors
from ._formats import StoreFormat
from ._formats.protocol import PyramidWriter
from ._image import MultiscaleImage, StoredLevel


def choose_levels(
    source: MultiscaleImage,
    writer: PyramidWriter,
    output_format: StoreFormat,
    factors: Sequence[IntOrSequence] | None,
    axes: Shape | None,
) -> list[Grid]:
    """Return the grid of each coarser level. The entries of each factor are in the order of `axes`."""
    reference = next((image for image in (writer.parent, source) if image and len(image.levels) > 1), None)
    if factors is not None:
        grids = _make_grids(source, factors, axes)
    elif reference:
        prefers_factors = any(
            row and row.prefers_integer_factors for row in (reference.format, output_format)
        )
        grids = _match_levels(source, reference, prefers_factors)
    else:
        space = source.space
        spacing = source.world_spatial.scale[list(space.axes)].tolist()
        chunks = tuple(writer.chunks[axis] for axis in space.axes)
        grids = _make_grids(source, choose_default_factors(space.map_shape, spacing, chunks), None)
    return list(map(writer.align_grid, grids))


def _make_grids(source: MultiscaleImage, factors: Sequence[IntOrSequence], axes: Shape | None) -> list[Grid]:
    space = SpatialAxes(source.space.shape, axes) if axes else source.space
    for factor in filter(is_sequence, factors if is_sequence(factors) else ()):
        if len(parse_int_tuple(factor, "factors")) != len(space.axes):
            names = ", ".join(source.names[axis] for axis in space.axes)
            raise InvalidOptionError(
                t"each of {Argument('factors')} must be one number, or one for each of {names}, not {factor}",
                option="factors",
            )
    return list(space.make_pyramid_grids(factors, None))


def find_integer_factors(base: StoredLevel, level: StoredLevel, axes: Sequence[int]) -> Shape | None:
    """Return the scale of `level` over that of `base` along `axes`, if all ratios are integers."""
    ratios = (level.spatial.scale / base.spatial.scale)[list(axes)]
    factors = tuple(max(round(ratio), 1) for ratio in ratios)
    return factors if np.allclose(ratios, factors, rtol=1e-6) else None


def _match_levels(source: MultiscaleImage, reference: MultiscaleImage, prefers_factors: bool) -> list[Grid]:
    """Return a grid for each coarser level of `reference`, which downsamples `source` by the same ratio.

    If `source` has the shape of a coarser level, it gets the shapes of the levels after that one. The last
    step is then repeated, because a label image must have as many levels as its image.
    """
    space = source.space
    axes = reference.find_axes([source.names[axis] for axis in space.axes])
    shapes = [tuple(level.shape[axis] for axis in axes) for level in reference.levels]
    base = shapes.index(space.map_shape) if space.map_shape in shapes else 0
    grids = [space.make_grid(1, None)]
    for level, level_shape in zip(reference.levels[base + 1 :], shapes[base + 1 :], strict=True):
        lengths = zip(space.map_shape, level_shape, shapes[base], strict=True)
        shape = tuple(-(-length * cell_count // base_length) for length, cell_count, base_length in lengths)
        factors = find_integer_factors(reference.levels[base], level, axes)
        if factors and (space.make_grid(factors, None).shape == shape or prefers_factors):
            grids.append(space.make_grid(factors, None))
        else:  # At this shape, integer factors would omit the last pixels, and any regions there.
            grids.append(space.make_grid(None, shape))
    step = np.maximum(np.rint(np.divide(*shapes[-2:])), 1).astype(int)
    for _ in range(base):
        if factors := grids[-1].factors:
            grids.append(space.make_grid(np.multiply(factors, step).tolist(), None))
        else:
            grids.append(space.make_grid(None, np.maximum(grids[-1].shape // step, 1).tolist()))
    return grids[1:]
