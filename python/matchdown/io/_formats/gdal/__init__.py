"""Map metadata, through rasterio. tifffile and Pillow still decode and encode the pixels.

rasterio has no API for class names and attribute tables. So a source's metadata is held as the XML of a
virtual raster (VRT), which is edited for the target's grid and copied by GDAL, as `gdal_translate` does.
"""

from .reader import open_raster, read_metadata, read_pixels
from .writer import convert_tiff, encode_auxiliary_file, encode_position_files, make_tiff_template

__all__ = [
    "convert_tiff",
    "encode_auxiliary_file",
    "encode_position_files",
    "make_tiff_template",
    "open_raster",
    "read_metadata",
    "read_pixels",
]
