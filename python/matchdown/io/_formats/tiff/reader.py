"""Decoding of a TIFF's pages into one array with named axes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from ...._messages import Argument
from ...._typing import Array
from ....errors import UnsupportedFileError
from ..._file import LabelFile
from ..._georeference import load_gdal, read_raster_metadata
from ..._missing_pixels import decode_nodata, infer_nodata
from ..._pixels.pixel_format import decode_pixels
from ..._read_options import ReadOptions
from ..georeferencing import apply_georeference
from . import geotiff, lerc, ome
from .header import read_header, read_palette
from .log_capture import capture_errors

# Some of these can be lossless, but a file's tags do not say whether they were.
LOSSY_COMPRESSIONS = {
    compression for compression in COMPRESSION if re.search("JPEG|JP2000|WEBP|JETRAW", compression.name)
}
SUPPORTED_PHOTOMETRICS = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.RGB,
)
ALPHA_SAMPLES = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
# tifffile's letters for an axis that the file does not name.
UNNAMED_AXES = "QI"


def read(path: Path, options: ReadOptions) -> LabelFile:
    with capture_errors() as errors, _open_tiff(path) as (tiff, parts):
        series = _get_image_series(tiff)
        _check_series(tiff, series, options)
        page = series[0].keyframe
        if not errors:
            labels = _decode_series(series, path)
            valid_mask = next((image.asarray() for image in tiff.series if _is_mask_of(image, page)), None)
            header = read_header(tiff, page)
        if errors:
            raise ValueError(errors[0])
        names = series[0].axes.upper().rjust(labels.ndim, "I")
        palette = read_palette(page)

    pixel_format = None
    is_color = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    if "S" in names and (is_color or page.extrasamples in ALPHA_SAMPLES):
        # By default, tifffile stores any stack of three or four slices as the planes of an RGB image.
        is_interleaved = names.endswith("S") and labels.dtype in (np.uint8, np.uint16)
        if is_interleaved and labels.ndim - 1 not in (options.axes or ()):
            labels, pixel_format = decode_pixels(labels, options)
            names = names[:-1]
        elif options.axes is None:
            axes = tuple([axis for axis, name in enumerate(names) if name in "ZYX"])
            raise UnsupportedFileError(
                t"stores axis {names.index('S')} of shape {labels.shape} as colour samples, which may be "
                t"slices or channels: name the spatial axes, which for channels are {Argument('axes', axes)}",
                option="axes",
            )
    axes, names = _infer_axes(names, labels, options)

    metadata = read_raster_metadata(path, "TIFF", has_tags=geotiff.has_position(header.geo_tags))
    declared_nodata = header.nodata
    if metadata:
        # An .aux.xml file overrides the tag. rasterio reports a float, which rounds a 64-bit id.
        if metadata.nodata is not None and (
            declared_nodata is None or metadata.nodata != float(declared_nodata)
        ):
            declared_nodata = metadata.nodata
        valid_mask = metadata.valid_mask if valid_mask is None else valid_mask
    declared_nodata = infer_nodata(labels, declared_nodata)
    labels, nodata = decode_nodata(labels, names, declared_nodata, valid_mask, pixel_format)
    file = LabelFile(
        labels,
        axes,
        names,
        nodata=nodata,
        palette=palette,
        parts=parts,
        _header=header._replace(nodata=declared_nodata, nodata_labels=nodata),
        _pixel_format=pixel_format,
    )
    matrix, has_position = header.get_matrix(file)
    file = file._with_source_matrix(
        matrix, has_position=has_position, millimeters_per_unit=header.get_millimeters_per_unit()
    )
    return apply_georeference(file, metadata.georeference) if metadata else file


def find_primary_file(path: Path) -> Path:
    """Return the first file of the OME set that `path` is in. Errors are left for `read` to report."""
    try:
        with capture_errors(), TiffFile(path) as tiff:
            return ome.find_file_set(tiff.ome_metadata, path).files[0] if tiff.ome_metadata else path
    except Exception:
        return path


@contextmanager
def _open_tiff(path: Path) -> Iterator[tuple[TiffFile, tuple[Path, ...]]]:
    """Yield the open file and the other paths of its OME set. Its OME-XML may be in a companion file."""
    with TiffFile(path) as tiff:
        file_set = ome.find_file_set(tiff.ome_metadata, path) if tiff.ome_metadata else ome.FileSet([])
        parts = tuple([part for part in (*file_set.files, file_set.companion) if part and part != path])
        if not file_set.xml:
            yield tiff, parts
            return
    with TiffFile(path, omexml=file_set.xml) as tiff:
        yield tiff, parts


def _get_image_series(tiff: TiffFile) -> list[Any]:
    """Return the series that are neither overviews nor masks. tifffile lists some overviews as series."""
    images = [image for image in tiff.series if not (image.keyframe.is_reduced or image.keyframe.is_mask)]
    return images or list(tiff.series)


def _decode_series(series: list[Any], path: Path) -> Array:
    if len(series) > 1:
        return np.stack([image.asarray() for image in series])
    page = series[0].keyframe
    if page.compression == COMPRESSION.LERC and page.dtype.kind == "f" and len(series[0].pages) == 1:
        # LERC stores NaN in a mask, which tifffile ignores.
        bands = load_gdal().read_pixels(path, "TIFF")
        pixels: Array = np.moveaxis(bands, 0, -1) if page.axes.endswith("S") else bands
        return pixels.reshape(series[0].shape)
    return np.asarray(series[0].asarray())


def _is_mask_of(series: Any, page: Any) -> bool:
    mask = series.keyframe
    return bool(mask is not page and mask.is_mask and series.shape == (page.imagelength, page.imagewidth))


def _check_series(tiff: TiffFile, series: list[Any], options: ReadOptions) -> None:
    first = series[0]
    page = first.keyframe
    is_lossy_lerc = page.compression == COMPRESSION.LERC and not lerc.is_lossless(page)
    if (is_lossy_lerc or page.compression in LOSSY_COMPRESSIONS) and options.threshold is None:
        raise UnsupportedFileError(
            t"has {COMPRESSION(page.compression).name} compression, which can change ids: "
            t"save the labels with LZW or deflate, or read it as one mask with {Argument('threshold', 128)}",
            option="threshold",
        )
    # A JPEG's decoder turns YCbCr into RGB.
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if page.photometric not in SUPPORTED_PHOTOMETRICS and not is_jpeg:
        raise UnsupportedFileError("is in a colour space other than grey, palette or RGB, and so has no ids")
    # Pages that were appended one at a time are a series each.
    layouts = {(image.axes, image.shape, image.dtype) for image in series}
    if len(series) > 1 and (tiff.is_ome or layouts != {("YX", first.shape, first.dtype)}):
        raise UnsupportedFileError(f"holds {len(series)} separate images: save each to a file of its own")
    options.check_pixel_limit(first.shape if len(series) == 1 else (len(series), *first.shape))
    if any(part is None for part in first.pages):
        raise ValueError("planes are missing")
    # tifffile detects truncation within a page's tags only when it parses that page.
    if len(tiff.pages) > sum(len(image.pages) for image in series):
        for _ in tiff.pages:
            pass


def _infer_axes(names: str, labels: Array, options: ReadOptions) -> tuple[tuple[int, ...], str]:
    """Return the spatial axes, and the names in which a single unnamed axis of pages becomes Z."""
    unnamed = [name for name in names if name in UNNAMED_AXES]
    if options.axes is None and (len(unnamed) + ("Z" in names) > 1 or not {"Y", "X"} <= set(names)):
        raise UnsupportedFileError(
            t"does not say which axes of shape {labels.shape} are spatial: "
            t"name them, such as {Argument('axes', tuple(range(labels.ndim))[-3:])}",
            option="axes",
        )
    axes = options.axes or tuple([axis for axis, name in enumerate(names) if name in "ZYX" + UNNAMED_AXES])
    return axes, names.replace(unnamed[0], "Z") if len(unnamed) == 1 and "Z" not in names else names
