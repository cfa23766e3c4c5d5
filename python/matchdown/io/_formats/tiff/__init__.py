"""TIFF, plain or with ImageJ, OME or GeoTIFF metadata, through tifffile."""

from .reader import find_primary_file, read
from .writer import encode, encode_pyramid, is_single_raster

__all__ = ["encode", "encode_pyramid", "find_primary_file", "is_single_raster", "read"]
