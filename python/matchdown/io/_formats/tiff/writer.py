"""Encoding of labels as a TIFF with one level or several."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, FILETYPE, PHOTOMETRIC

from ...._typing import Array
from ....errors import UnsupportedFileError
from ..._file import LabelFile
from ..._georeference import load_gdal
from ..._pixels.pixel_format import cast_to_unsigned
from ..axis_order import move_yx_last
from ..headers import get_exif_orientation
from . import geotiff, ome
from .header import ORIENTATION_TAG, Header

TILE_SHAPE = (512, 512)
# A classic TIFF is limited to 4 GiB, and compression can increase the size.
MAX_CLASSIC_TIFF_BYTES = 2**31


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    geo_tags, sidecars = _make_geo_tags(file, path)
    return sidecars | {path: _encode_image(file, geo_tags, as_ome=_has_ome_name(path))}


def encode_pyramid(source: LabelFile, levels: Sequence[LabelFile], path: Path) -> dict[Path, bytes]:
    """Return a Cloud Optimized GeoTIFF for a map raster, unless `path` names OME-TIFF, and else that."""
    _check_levels([source, *levels])
    if source._georeference and is_single_raster(source) and not _has_ome_name(path):
        contents: dict[Path, bytes] = load_gdal().convert_tiff(
            encode(source, path),
            path,
            [_encode_image(level, {}, as_ome=False) for level in levels],
            driver="COG",
            COMPRESS="DEFLATE",
            BIGTIFF="IF_SAFER",
            OVERVIEWS="FORCE_USE_EXISTING" if levels else "NONE",
        )
        return contents
    geo_tags, sidecars = _make_geo_tags(source, path)
    return sidecars | {path: _encode_ome_pyramid(source, levels, geo_tags)}


def is_single_raster(file: LabelFile) -> bool:
    """Return whether `file` is one TIFF page, which is all that GDAL reads. Its samples are the bands."""
    return sorted(file.axis_names.replace("S", "")) == ["X", "Y"]


def _has_ome_name(path: Path) -> bool:
    return path.stem.lower().endswith(".ome")


def _make_geo_tags(file: LabelFile, path: Path) -> tuple[geotiff.Tags, dict[Path, bytes]]:
    source_tags = file._header.geo_tags if isinstance(file._header, Header) else {}
    return geotiff.make_target_tags(file, source_tags, path)


def _encode_image(file: LabelFile, geo_tags: geotiff.Tags, *, as_ome: bool) -> bytes:
    pixels, options, file_options = _prepare_image(file, geo_tags, as_ome=as_ome)
    stream = BytesIO()
    tifffile.imwrite(stream, pixels, maxworkers=1, **file_options, **options)
    return stream.getvalue()


def _check_levels(files: Sequence[LabelFile]) -> None:
    """Raise unless each level shrinks only Y and X of the one before, and has its dtype."""
    files = list(map(_order_axes, files))
    is_plane_axis = np.isin(list(files[0].axis_names), ["Y", "X"])
    for fine, coarse in pairwise(file.labels for file in files):
        if fine.ndim != coarse.ndim or np.not_equal(fine.shape, coarse.shape)[~is_plane_axis].any():
            raise UnsupportedFileError(
                f"a TIFF's levels shrink only Y and X, not {fine.shape} to {coarse.shape}: "
                "use a factor of 1 along Z, or write OME-Zarr"
            )
        if np.less(fine.shape, coarse.shape).any() or fine.dtype != coarse.dtype:
            raise UnsupportedFileError(
                f"levels must go from fine to coarse in one type, "
                f"not from {fine.shape} {fine.dtype} to {coarse.shape} {coarse.dtype}"
            )


def _encode_ome_pyramid(source: LabelFile, levels: Sequence[LabelFile], geo_tags: geotiff.Tags) -> bytes:
    """Return a tiled OME-TIFF with the levels as sub-images, which Bio-Formats and GDAL both read."""
    pixels, options, file_options = _prepare_image(source, geo_tags, as_ome=True)
    images = [(pixels, options), *[_prepare_image(level, {}, as_ome=False)[:2] for level in levels]]
    stream = BytesIO()
    is_bigtiff = sum(image.nbytes for image, _ in images) > MAX_CLASSIC_TIFF_BYTES
    tile_options: dict[str, Any] = {"tile": TILE_SHAPE, "maxworkers": 1}
    if options["compression"] == COMPRESSION.NONE:
        # Uncompressed tiles would store their padding too.
        tile_options["compression"] = COMPRESSION.ADOBE_DEFLATE
    with tifffile.TiffWriter(stream, bigtiff=is_bigtiff, ome=file_options["ome"]) as writer:
        writer.write(pixels, subifds=len(levels) or None, **options | tile_options)
        for level, options in images[1:]:
            nodata = [tag for tag in options["extratags"] if tag[0] == geotiff.NODATA]
            options |= (
                tile_options | {"extratags": nodata} | ({"metadata": None} if file_options["ome"] else {})
            )
            writer.write(level, subfiletype=FILETYPE.REDUCEDIMAGE, **options)
    return stream.getvalue()


def _prepare_image(
    file: LabelFile, geo_tags: geotiff.Tags, *, as_ome: bool
) -> tuple[Array, dict[str, Any], dict[str, Any]]:
    """Return the pixels, tifffile's options for them, and its options for the whole file."""
    pixel_format = file._pixel_format if isinstance(file._header, Header) else None
    file = _order_axes(file)
    header = _make_header(file)
    pixels, nodata_tags = _encode_nodata(file, header)
    names = file.axis_names
    # Labels are never cast: a dtype or axes that ImageJ or OME cannot hold give a plain TIFF.
    fits_ome = pixels.dtype.name not in ("int64", "uint64", "float16") and len(set(names)) == len(names)
    fits_imagej = pixels.dtype.char in "BHhf" and bool(re.fullmatch("T?Z?C?YX", names))
    # tifffile would interpret a last axis of length 1 as samples, and write an invalid file.
    fits_imagej &= pixels.shape[-1] > 1
    header = header.as_ome(file) if as_ome and fits_ome else header
    is_ome = header.ome is not None and fits_ome
    metadata = ome.add_uuid(header.ome or {}, pixels) if is_ome else dict(header.description)
    options: dict[str, Any] = {
        "metadata": metadata | {"axes": names},
        "compression": header.compression,
        "resolution": header.resolution,
        "resolutionunit": header.unit,
        "extratags": [*header.tags, *geotiff.to_extratags({**geo_tags, **nodata_tags})],
        **_get_color_options(file, header),
    }
    if pixel_format:
        pixels = pixel_format.encode_ids(cast_to_unsigned(pixels, pixel_format.max_id, "an RGB TIFF"))
        if pixel_format.color_channel_count == 1 and pixel_format.alpha_by_id is None:
            pixels = pixels[..., 0]
        else:
            options["metadata"]["axes"] += "S"
            options["photometric"] = (
                "rgb" if pixel_format.color_channel_count == 3 else options["photometric"]
            )
            options["extrasamples"] = None if pixel_format.alpha_by_id is None else [EXTRASAMPLE.UNASSALPHA]
    elif "S" in names and pixels.shape[names.index("S")] == 1:
        options["metadata"] = {**header.description, "axes": names.replace("S", "Q")}
        is_ome = False
    elif "S" in names:
        options["planarconfig"] = "contig" if names.endswith("S") else "separate"
    return pixels, options, {"imagej": header.is_imagej and fits_imagej and not is_ome, "ome": is_ome}


def _order_axes(file: LabelFile) -> LabelFile:
    """Return `file` with its axes named, and in TIFF's order."""
    if file.labels.ndim < 2 or not file.labels.size:
        raise UnsupportedFileError(
            f"a TIFF holds maps of two or more axes, not shape {file.labels.shape}: write .npy"
        )
    names = file.axis_names
    is_ordered = not {"X", "Y"} <= set(names) or names.rstrip("S").endswith("YX")
    return file if isinstance(file._header, Header) and is_ordered else move_yx_last(file)


def _make_header(file: LabelFile) -> Header:
    """Return a header on the grid of `file`."""
    header = file._header
    is_on_map = file._spatial.geotransform is not None
    if not isinstance(header, Header):
        orientation = get_exif_orientation(file)
        header = Header(tags=((ORIENTATION_TAG, DATATYPE.SHORT, 1, orientation, True),) * (orientation != 1))
        return header if is_on_map else header.with_calibration(file)
    index_transform = file._geometry.index_or_grid_transform
    if file._geometry.index_transform is not None and np.allclose(
        index_transform, file._geometry.grid_transform
    ):
        return header.scale_to(file)
    if is_on_map:
        # The georeference replaces the source's calibration.
        return header.with_calibration(replace(file, affine=None, spacing=None))
    if not np.allclose(index_transform[:3, :3], np.diag(np.abs(index_transform.diagonal()[:3]))):
        raise UnsupportedFileError(
            "a TIFF cannot hold a grid that is rotated or mirrored: write NIfTI or NRRD"
        )
    return header.with_calibration(file)


def _encode_nodata(file: LabelFile, header: Header) -> tuple[Array, geotiff.Tags]:
    """Return the pixels with missing data as the source stored it, and the tags that declare it."""
    pixels = file.labels
    declared_nodata = header.nodata
    if len(file.nodata) > 1:
        raise UnsupportedFileError(f"a TIFF has one value for missing data, not nodata={file.nodata}")
    if tuple(file.nodata) != header.nodata_labels or (file.nodata and declared_nodata is None):
        return pixels, {geotiff.NODATA: b"%d" % file.nodata[0]} if file.nodata else {}
    if declared_nodata is None:
        return pixels, {}
    if file.nodata and pixels.dtype.kind == "f" and declared_nodata != file.nodata[0]:
        limit = float(np.finfo(pixels.dtype).max)
        value = declared_nodata if math.isinf(declared_nodata) else np.clip(declared_nodata, -limit, limit)
        pixels = np.where(pixels == file.nodata[0], pixels.dtype.type(value), pixels)
    return pixels, {geotiff.NODATA: repr(declared_nodata).removesuffix(".0").encode()}


def _get_color_options(file: LabelFile, header: Header) -> dict[str, Any]:
    grayscale = header.photometric if header.photometric == PHOTOMETRIC.MINISWHITE else PHOTOMETRIC.MINISBLACK
    if file.palette is None or file.labels.dtype.name not in ("uint8", "uint16"):
        return {"photometric": grayscale}
    # A 2-bit or 4-bit source is written with 8 bits, so its color map is padded.
    colormap = np.zeros((3, 1 << 8 * file.labels.itemsize), np.uint16)
    rows = np.asarray(file.palette, np.uint16)[: colormap.shape[1]]
    colormap[:, : len(rows)] = 257 * rows.T
    # ImageJ keeps its lookup table beside grayscale pixels.
    has_lookup_table = header.is_imagej and header.photometric != PHOTOMETRIC.PALETTE
    return {"photometric": grayscale if has_lookup_table else PHOTOMETRIC.PALETTE, "colormap": colormap}
