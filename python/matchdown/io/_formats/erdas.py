"""Erdas Imagine, through rasterio. Its suffix, .img, is also that of the pixels of an Analyze image."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._read_options import ReadOptions
from .._sidecars import find_metadata_files
from . import gdal, tiff
from .georeferencing import apply_raster_metadata

FORMAT_NAME = "Erdas Imagine"


def read(path: Path, options: ReadOptions) -> LabelFile:
    palette = None
    with gdal.open_raster(path, FORMAT_NAME) as dataset:
        options.check_pixel_limit((dataset.count, *dataset.shape))
        pixels = dataset.read()
        with suppress(ValueError):  # The raster has no color table.
            palette = np.array(list(dataset.colormap(1).values()), np.uint8)[:, :3]
    if len(pixels) == 1:
        file = LabelFile(pixels[0], (0, 1), "YX", palette=palette)
    else:
        file = LabelFile(pixels, (1, 2), "SYX")
    metadata = gdal.read_metadata(path, FORMAT_NAME, find_metadata_files(path, is_tiff=False))
    return apply_raster_metadata(file, metadata)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    if file._georeference is None:
        raise UnsupportedFileError(
            "would be an Erdas Imagine file, and these labels are not a map raster: "
            "for Analyze, name the .hdr file"
        )
    if not tiff.is_single_raster(file):
        raise UnsupportedFileError(f"holds one 2D raster, not axes {file.axis_names}: write TIFF")
    if file.labels.dtype.name in ("int64", "uint64", "float16"):
        raise UnsupportedFileError(f"cannot hold {file.labels.dtype} labels: write TIFF")
    contents = tiff.encode(replace(file, _header=None), path)
    return gdal.convert_tiff(contents, path, driver="HFA", COMPRESSED="YES")
