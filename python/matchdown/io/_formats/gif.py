"""GIF, through Pillow. The ids are the palette indices."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

from PIL.GifImagePlugin import GifImageFile

from .._file import LabelFile
from .._read_options import ReadOptions
from . import pillow
from .headers import PillowHeader


def read(path: Path, options: ReadOptions) -> LabelFile:
    with GifImageFile(path) as image:
        pillow.check_image(image, options)
        return pillow.make_label_file(image, pillow.convert_to_array(image), options)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    # A GIF has one sample for each pixel, whatever the source had.
    file = replace(file.transposed("YX"), _pixel_format=None)
    pixels = pillow.encode_pixels(file, "GIF", 255).astype("u1", copy=False)
    index = file._header.transparent_index if isinstance(file._header, PillowHeader) else None
    stream = BytesIO()
    # Optimization would renumber the palette, and so change the ids.
    pillow.make_image(file, pixels).save(stream, "GIF", optimize=False, transparency=index)
    return {path: stream.getvalue()}
