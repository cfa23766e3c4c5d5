"""Reprojection by `resample(like=)`, compared with GDAL's mode resampling. Both use one thread.

python -m benches.scripts.reprojection [RASTER]
"""

import argparse
import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from rasterio.warp import Resampling, calculate_default_transform, reproject

import matchdown as md
from benches.common.maps import make_mosaic
from benches.common.measure import measure_best_times, print_table

CRSS = ("EPSG:4326", "EPSG:5070")
FACTORS = (2, 4, 8, 16)
NODATA = 255
MIN_AGREEMENT = 0.5


def write_raster(path, labels, crs, transform):
    with rasterio.open(path, "w", "GTiff", *labels.shape[::-1], 1, crs, transform, "uint8", NODATA) as raster:
        raster.write(labels, 1)
    return path


def reproject_with_gdal(labels, source, grid, shape, resampling):
    target = np.empty(shape, labels.dtype)
    return reproject(labels, target, **source, **grid, resampling=resampling, num_threads=1)[0]


def measure_rows(path, directory):
    source = md.io.read(path)
    with rasterio.open(path) as raster:
        position = {"src_crs": raster.crs, "src_transform": raster.transform, "src_nodata": raster.nodata}
        extent = raster.width, raster.height, *raster.bounds
    for crs in CRSS:
        fine, width, height = calculate_default_transform(position["src_crs"], crs, *extent)
        for factor in FACTORS:
            shape = -(-height // factor), -(-width // factor)
            transform = fine @ rasterio.Affine.scale(factor)
            like = md.io.read(write_raster(directory / "like.tif", np.zeros(shape, "u1"), crs, transform))
            grid = {"dst_crs": crs, "dst_transform": transform}
            theirs = partial(reproject_with_gdal, source.labels, position, grid, shape, Resampling.mode)
            ours = [
                partial(md.resample, source, like=like, threads=1, preserve=preserve)
                for preserve in ("regions", "area")
            ]
            agreement = float((ours[1]().labels == theirs()).mean())
            assert agreement > MIN_AGREEMENT
            gdal_seconds, *seconds = measure_best_times(theirs, *ours)
            yield crs, factor, 1e3 * gdal_seconds, *np.divide(seconds, gdal_seconds).tolist(), 100 * agreement


def main():
    os.environ["PROJ_NETWORK"] = "OFF"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "raster", nargs="?", type=Path, help="a raster in North America; by default a generated one"
    )
    with TemporaryDirectory() as directory:
        path = parser.parse_args().raster or write_raster(
            Path(directory, "source.tif"),
            (make_mosaic((2048, 2048), 3000) % 20).astype("u1"),
            "EPSG:32612",
            rasterio.Affine(30, 0, 3e5, 0, -30, 4.15e6),
        )
        headings = ["CRS", "Factor", "GDAL mode, ms", "Time ratio", 'With "area"', "Equal cells, %"]
        print_table("Reprojection", headings, measure_rows(path, Path(directory)))


if __name__ == "__main__":
    main()
