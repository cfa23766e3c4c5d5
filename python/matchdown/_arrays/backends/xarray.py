"""xarray's DataArray, in memory or backed by Dask."""

from collections.abc import Mapping, Sequence
from typing import Any, override

import numpy as np

from ..._extras import is_instance
from ..._typing import Array
from .. import rioxarray
from .protocol import ArrayBackend, AxisMetadata


class XarrayBackend(ArrayBackend):
    has_coordinates = True

    @override
    def can_handle(self, value: Any) -> bool:
        return is_instance(value, "xarray", "DataArray")

    @override
    def is_lazy(self, array: Any) -> bool:
        return array.__dask_graph__() is not None

    @override
    def has_affine(self, array: Any) -> bool:
        # `array.affine` would only be an entry of `array.attrs`.
        return False

    @override
    def get_axis_metadata(self, array: Any) -> AxisMetadata:
        return tuple(map(str, array.dims))

    @override
    def get_nodata_labels(self, array: Any) -> tuple[int, ...]:
        return rioxarray.get_nodata_labels(array)

    @override
    def encode_missing(self, array: Any) -> Any:
        return rioxarray.encode_missing(array)

    @override
    def to_numpy(self, array: Any, name: str) -> Array:
        return np.asarray(self.encode_missing(array))

    @override
    def wrap(self, original: Any, result: Any, positions: Mapping[int, Array], dtype: str | None) -> Any:
        positions_by_dim = {original.dims[axis]: indices for axis, indices in positions.items()}
        coords = _interpolate_coordinates(original, positions_by_dim)
        pixels = rioxarray.decode_missing(original, result)
        array = type(original)(pixels, coords, original.dims, original.name, original.attrs)
        if grid_mapping := rioxarray.find_grid_mapping(original):
            geotransform = rioxarray.scale_geotransform(original, positions_by_dim)
            array = rioxarray.set_geotransform(array, grid_mapping, geotransform)
            return rioxarray.copy_encoding(original, array)
        return array

    @override
    def drop_axis_metadata(self, array: Any, axis: int) -> Any:
        return array.isel({array.dims[axis]: 0}, drop=True)

    @override
    def transpose_like(self, array: Any, other: Any) -> Any:
        if self.can_handle(other) and set(array.dims) == set(other.dims):
            return other.transpose(*array.dims)
        return other

    @override
    def unwrap(self, array: Any) -> Any:
        return array.data

    @override
    def get_dimension_names(self, array: Any) -> Sequence[Any]:
        return tuple(array.dims)


def _interpolate_coordinates(original: Any, positions: Mapping[Any, Array]) -> dict[Any, Any]:
    """Return the coordinates at the fractional indices `positions`. Omit those that are not numeric 1D."""
    resampled_dims = {
        dim
        for dim, indices in positions.items()
        if not np.array_equal(indices, np.arange(original.sizes[dim]))
    }
    coords = {}
    for name, coord in original.coords.items():
        if resampled_dims.isdisjoint(coord.dims):
            coords[name] = coord.variable
        elif coord.ndim == 1 and coord.size > 1 and coord.dtype.kind in "iuf":
            indices = positions[coord.dims[0]]
            values = coord.to_numpy().astype(float)
            # Clipping extrapolates the first and the last interval.
            lower_indices = indices.clip(0, len(values) - 2).astype(int)
            interpolated = values[lower_indices] + (indices - lower_indices) * np.diff(values)[lower_indices]
            coords[name] = coord.dims, interpolated, coord.attrs
    return coords
