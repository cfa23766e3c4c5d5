"""Map rasters that GDAL writes, for the tests of georeferencing."""

import os

import numpy as np
import rasterio
from rasterio import Affine

import matchdown as md

os.environ["PROJ_NETWORK"] = "OFF"

NORTH_UP = Affine(10, 0, 5e5, 0, -20, 4e6)
ROTATED = Affine(8, 6, 5e5, 6, -8, 4e6)
CLASSES = np.random.default_rng(0).integers(0, 4, (16, 24)).repeat(4, 0).repeat(4, 1).astype("u1")


def create_raster(path, labels=CLASSES, **options):
    """Return the open dataset, after writing `labels` to its first band."""
    profile = {"crs": "EPSG:32633", "transform": NORTH_UP, "count": 1, "dtype": labels.dtype} | options
    dataset = rasterio.open(path, "w", height=labels.shape[0], width=labels.shape[1], **profile)
    dataset.write(labels, 1)
    return dataset


def read_new_raster(path, labels=CLASSES, **options):
    create_raster(path, labels, **options).close()
    return md.io.read(path)


def downsample_raster(path, factor=4, name=None):
    """Write the target to the directory "out", and return its open dataset."""
    source = md.io.read(path)
    output_path = path.parent / "out" / (name or path.name)
    target = md.downsample(source.labels, factor, axes=source.axes, background=None, ignore=source.nodata)
    md.io.write(output_path, source.with_target(target, factor))
    return rasterio.open(output_path)
