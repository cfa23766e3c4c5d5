"""File formats. `protocol` defines what a format's module provides, and `registry` lists the modules."""

from .dispatch import decode, encode_files, encode_pyramid, find_primary_file
from .dropped_metadata import list_dropped_metadata
from .registry import (
    FORMATS,
    TIFF,
    WRITABLE_EXTENSIONS,
    detect_format,
    get_stem,
    get_suffix,
    get_target_name,
    get_writable_format,
    is_raw_data,
)

__all__ = [
    "FORMATS",
    "TIFF",
    "WRITABLE_EXTENSIONS",
    "decode",
    "detect_format",
    "encode_files",
    "encode_pyramid",
    "find_primary_file",
    "get_stem",
    "get_suffix",
    "get_target_name",
    "get_writable_format",
    "is_raw_data",
    "list_dropped_metadata",
]
