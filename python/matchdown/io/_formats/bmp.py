"""BMP, through Pillow."""

import struct
from io import BytesIO
from pathlib import Path

from PIL.BmpImagePlugin import BmpImageFile

from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._read_options import ReadOptions
from . import pillow

CORE_HEADER_BYTES = 12
FILE_HEADER_BYTES = 14


def read(path: Path, options: ReadOptions) -> LabelFile:
    content = bytearray(path.read_bytes())
    image = BmpImageFile(BytesIO(content))
    pillow.check_image(image, options)
    (header_bytes,) = struct.unpack_from("<I", content, FILE_HEADER_BYTES)
    (bit_depth,) = struct.unpack_from("<H", content, 24 if header_bytes == CORE_HEADER_BYTES else 28)
    if (image.mode == "1" and bit_depth != 1) or (image.mode == "L" and bit_depth != 8):
        # Pillow discards a gray palette, and then decodes other bit depths incorrectly. So the first
        # color, which is black, is changed while the header is parsed.
        content[FILE_HEADER_BYTES + header_bytes] = 1
        image = BmpImageFile(BytesIO(content))
        image.putpalette([0, 0, 0, *(image.getpalette() or [])[3:]])
    return pillow.make_label_file(image, pillow.convert_to_array(image), options)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    file = file.transposed("YX")
    pixels = pillow.encode_pixels(file, "BMP", 255)
    if pixels.itemsize > 1:
        raise UnsupportedFileError("a BMP holds 8 bits for each sample, and the source has 16: write PNG")
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]  # Pillow writes no alpha.
    stream = BytesIO()
    pillow.make_image(file, pixels, 256).save(stream, "BMP", dpi=pillow.get_dpi(file) or (0, 0))
    return {path: stream.getvalue()}
