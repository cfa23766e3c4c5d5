"""The levels of a pyramid that is written as one TIFF. Its defaults are those of a store."""

from ..._arrays.spatial_axes import SpatialAxes
from ..._options.schema import get_entry_point_defaults
from ...io import LabelFile
from ...io.stores._default_factors import choose_default_factors
from .._options.resolution import Resolution
from .loader import LoadedMap


def apply_store_defaults(source: LoadedMap) -> LoadedMap:
    return source._replace(options={**get_entry_point_defaults("stores"), **source.options})


def choose_default_levels(file: LabelFile) -> list[Resolution]:
    """Return a store's default levels, but with a factor of 1 along Z, which a TIFF cannot downsample."""
    axes = file.axes or range(file.labels.ndim)
    is_in_plane = [file._spatial.names[axis] in "XY" for axis in axes]
    spacing = file.spacing and [file.spacing[axis] for axis in axes]
    factors = [
        tuple([number if is_kept else 1 for number, is_kept in zip(factor, is_in_plane, strict=True)])
        for factor in choose_default_factors(tuple([file.labels.shape[axis] for axis in axes]), spacing)
    ]
    factors = [factor for factor in dict.fromkeys(factors) if max(factor) > 1]
    factors = factors or [tuple([2 if is_kept else 1 for is_kept in is_in_plane])]
    return list(map(Resolution.from_factor, factors))


def fit_levels_to_extent(file: LabelFile, levels: list[Resolution]) -> list[Resolution]:
    """Return `levels`, as shapes if `file` is georeferenced.

    GDAL stretches each overview over the raster's extent, so an overview cannot have partial edge cells.
    """
    if file._georeference is None:
        return levels
    space = SpatialAxes(file.labels.shape, file.axes)
    grids = space.make_pyramid_grids([level.keywords["factor"] for level in levels], None)
    shapes = [space.with_map_shape(grid.shape) for grid in grids]
    axes = file.axes or space.axes
    return [Resolution(factor=None, shape=tuple([shape[axis] for axis in axes])) for shape in shapes]
