"""Conversion between Pillow's images and `LabelFile`, for PNG, GIF, BMP and JPEG."""

import struct
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ..._spatial.units import MILLIMETERS_PER_UNIT
from ..._typing import Array
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._pixels.pixel_format import cast_to_unsigned, decode_pixels
from .._read_options import ReadOptions
from .headers import PillowHeader

STRIP_PIXELS = 1 << 21


def check_image(image: Image.Image, options: ReadOptions) -> None:
    """Raise if `image` is too large or has several frames. It must not be loaded yet."""
    options.check_pixel_limit(image.size[::-1])
    if (frame_count := getattr(image, "n_frames", 1)) > 1:
        raise UnsupportedFileError(f"is an animation of {frame_count} frames: save a stack as TIFF")


def convert_to_array(image: Image.Image) -> Array:
    """Convert `image` to an array. Pillow makes two copies, so a large image is converted in strips."""
    width, height = image.size
    strip_height = max(1, STRIP_PIXELS // width)
    if strip_height >= height:
        return np.asarray(image)
    first_pixel = np.asarray(image.crop((0, 0, 1, 1)))
    pixels = np.empty((height, width, *first_pixel.shape[2:]), first_pixel.dtype)
    for top in range(0, height, strip_height):
        pixels[top : top + strip_height] = image.crop((0, top, width, min(top + strip_height, height)))
    return pixels


def make_label_file(image: Image.Image, pixels: Array, options: ReadOptions) -> LabelFile:
    """Return the ids in `pixels`, with the metadata of `image`."""
    labels, pixel_format = decode_pixels(pixels, options) if pixels.ndim == 3 else (pixels, None)
    transparency = _get_transparency(image) if options.threshold is None else None
    file = LabelFile(
        labels,
        (0, 1),
        "YX",
        palette=np.array(image.getpalette(), np.uint8).reshape(-1, 3) if image.mode == "P" else None,
        _header=PillowHeader(transparency, _get_exif_orientation(image)),
        _pixel_format=pixel_format,
    )
    dpi = image.info.get("dpi", (0, 0))
    if not all(resolution > 0 for resolution in dpi):
        return file
    spacing = [MILLIMETERS_PER_UNIT["inch"] / float(resolution) for resolution in dpi[::-1]]
    matrix = file._geometry.with_spacing(spacing).spatial.matrix
    return file._with_source_matrix(
        matrix, has_position=False, millimeters_per_unit=MILLIMETERS_PER_UNIT["inch"]
    )


def _get_transparency(image: Image.Image) -> Any:
    # Depending on its version, Pillow puts the alpha of each index in the palette or in `info`.
    if image.palette is not None and image.palette.mode == "RGBA":
        return bytes((image.getpalette("RGBA") or [])[3::4])
    return image.info.get("transparency")


def _get_exif_orientation(image: Image.Image) -> int:
    """Return the orientation tag. As in viewers, an invalid one counts as 1, which is no transform."""
    try:
        # The override for PNG would decode the pixels again.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, struct.error:
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def encode_pixels(file: LabelFile, format_name: str, max_gray_id: int) -> Array:
    """Return the pixels of `file`, whose axes are Y and X, in its source's layout of samples."""
    labels = file.labels
    if labels.ndim != 2 or not labels.size:
        raise UnsupportedFileError(f"a {format_name} holds one 2D map, not shape {labels.shape}: write TIFF")
    if isinstance(file._header, PillowHeader) and (pixel_format := file._pixel_format):
        return pixel_format.encode_ids(
            cast_to_unsigned(labels, pixel_format.max_id, f"this kind of {format_name}")
        )
    if _get_palette(file):
        return cast_to_unsigned(labels, 255, f"a {format_name} with a palette")
    if labels.dtype.kind == "b":
        return labels
    return cast_to_unsigned(labels, 255 if labels.itemsize == 1 else max_gray_id, f"a {format_name}")


def make_image(file: LabelFile, pixels: Array, min_color_count: int = 0) -> Image.Image:
    """Return `pixels` as an image with the palette of `file`, padded with black to `min_color_count`."""
    image = Image.fromarray(pixels)
    if image.mode == "L" and (palette := _get_palette(file)):
        # Pillow would wrap an index that lies past the palette's end.
        color_count = max(int(pixels.max()) + 1, min_color_count)
        image.putpalette(palette + [0] * (3 * color_count - len(palette)))
    return image


def _get_palette(file: LabelFile) -> list[int]:
    # A TIFF's palette can have more colors than these formats' palettes.
    return [] if file.palette is None or len(file.palette) > 256 else np.ravel(file.palette).tolist()


def get_dpi(file: LabelFile) -> list[float] | None:
    """Return the resolution along X and Y, if it fits a positive 31-bit integer of pixels per meter."""
    dpi = [MILLIMETERS_PER_UNIT["inch"] / length for length in (file.spacing or ())[::-1]]
    return dpi if dpi and all(0.0254 <= resolution < 2**31 * 0.0254 for resolution in dpi) else None
