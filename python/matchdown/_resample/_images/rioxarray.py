"""A DataArray with rioxarray's georeference."""

from typing import Any, override

from ..._arrays import rioxarray
from ..._arrays.array_types import apply_array_defaults, is_xarray
from ..._extras import require
from ..._options.schema import OptionKeywords
from ..._spatial.crs import MapCrs
from ..._spatial.metadata import SpatialMetadata
from ..._typing import Array
from ...errors import InvalidLabelsError
from .protocol import ImageAdapter


class RioxarrayAdapter(ImageAdapter):
    def __init__(self, array: Any, argument_name: str) -> None:
        grid_mapping = rioxarray.find_grid_mapping(array)
        geotransform = rioxarray.get_geotransform(array) if grid_mapping else None
        if not (grid_mapping and geotransform):
            raise InvalidLabelsError(
                f"{argument_name} is a DataArray without a regular grid in rioxarray's grid mapping: "
                "call rio.write_crs and rio.write_transform, or call matchdown.resize",
                option=argument_name,
            )
        self._array = array
        self._grid_mapping = grid_mapping
        self._dimensions = rioxarray.get_map_dimensions(array)
        self.shape = array.shape
        wkt = rioxarray.get_wkt(array)
        crs = require("rasterio.crs", "geo").CRS.from_wkt(wkt) if wkt else None
        shape = tuple([array.sizes[dimension] for dimension in self._dimensions])
        spatial = SpatialMetadata.from_geotransform(
            geotransform, MapCrs.from_rasterio(crs, geotransform, shape)
        )
        letters = dict(zip(self._dimensions, "YX", strict=True))
        names = "".join([letters.get(dimension, "Q") for dimension in array.dims])
        self.spatial = spatial.with_axes(array.ndim, array.get_axis_num(self._dimensions), names)

    @override
    def get_array(self) -> Any:
        return rioxarray.encode_missing(self._array.compute())

    @override
    def wrap_target(self, target: Array, spatial: SpatialMetadata) -> Any:
        source = self._array
        coords = {
            name: coord.variable
            for name, coord in source.coords.items()
            if set(coord.dims).isdisjoint(self._dimensions)
        }
        assert spatial.map_crs is not None
        if spatial.map_crs.wkt and spatial.map_crs != self.spatial.map_crs:
            coords[self._grid_mapping] = (), 0, dict.fromkeys(rioxarray.CRS_KEYS, spatial.map_crs.wkt)
        pixels = rioxarray.decode_missing(source, target)
        array = type(source)(pixels, coords, source.dims, source.name, source.attrs)
        array = rioxarray.set_geotransform(array, self._grid_mapping, spatial.geotransform)
        return rioxarray.copy_encoding(source, array)

    @override
    def copy_coordinates(self, like: Any, image: Any) -> Any:
        return rioxarray.copy_map_coordinates(like, image) if is_xarray(like) else image

    @override
    def apply_defaults(self, options: OptionKeywords) -> OptionKeywords:
        return apply_array_defaults(self._array, options)
