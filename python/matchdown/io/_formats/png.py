"""PNG, through Pillow and imagecodecs, which decodes faster and keeps all 16 bits of a color sample."""

import math
from io import BytesIO
from pathlib import Path

from imagecodecs import png_decode, png_encode
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngImageFile

from .._file import LabelFile
from .._read_options import MAX_DEFLATE_RATIO, ReadOptions, check_file_size
from . import pillow
from .headers import PillowHeader, get_exif_orientation

BIT_DEPTH_OFFSET = 24
MAX_LIBPNG_AXIS_LENGTH = 1_000_000
HEADER_BYTES = 33  # The signature and the IHDR chunk.


def read(path: Path, options: ReadOptions) -> LabelFile:
    content = path.read_bytes()
    # Image.open enforces Pillow's pixel limit, which whole-slide images exceed. This class does not.
    image = PngImageFile(BytesIO(content))
    pillow.check_image(image, options)
    bit_depth = content[BIT_DEPTH_OFFSET]
    check_file_size(math.prod(image.size) * bit_depth // 8, len(content) * MAX_DEFLATE_RATIO)
    is_16_bit_color = bit_depth == 16 and len(image.getbands()) > 1
    # imagecodecs would expand a palette, low bit depths and a transparent value.
    is_plain = bit_depth >= 8 and image.mode != "P" and "transparency" not in image.info
    if is_16_bit_color or (is_plain and max(image.size) <= MAX_LIBPNG_AXIS_LENGTH):
        pixels = png_decode(content)
        pixels = pixels[..., :3] if image.mode == "RGB" else pixels
        if "exif" not in image.info and b"eXIf" in content:
            image.load()  # Pillow finds the chunks that follow the pixels only by decoding them.
    else:
        # Pillow's decoder ignores the checksums, and would give other ids for a damaged file.
        PngImageFile(BytesIO(content)).verify()
        pixels = pillow.convert_to_array(image)
    if image.mode == "L" and bit_depth < 8 and options.threshold is None:
        # Pillow stretches the values to 8 bits, and in recent versions the transparent value too.
        scale = 255 // ((1 << bit_depth) - 1)
        pixels = pixels // scale
        if image.info.get("transparency", 0) >= scale:
            image.info["transparency"] //= scale
    return pillow.make_label_file(image, pixels, options)


def encode(file: LabelFile, path: Path) -> dict[Path, bytes]:
    file = file.transposed("YX")
    pixels = pillow.encode_pixels(file, "PNG", 65535)
    if pixels.ndim == 2 or pixels.itemsize == 1:
        return {path: _encode_image(pillow.make_image(file, pixels), file)}
    # imagecodecs writes no metadata, so the chunks are copied from a PNG of one pixel.
    template = _encode_image(Image.fromarray(pixels[:1, :1].astype("u1")), file)
    chunks = template[HEADER_BYTES : template.index(b"IDAT") - 4]
    content = bytes(png_encode(pixels))
    return {path: content[:HEADER_BYTES] + chunks + content[HEADER_BYTES:]}


def _encode_image(image: Image.Image, file: LabelFile) -> bytes:
    exif = Image.Exif()
    if (orientation := get_exif_orientation(file)) != 1:
        exif[ExifTags.Base.Orientation] = orientation
    transparency = file._header.transparency if isinstance(file._header, PillowHeader) else None
    if isinstance(transparency, bytes) and image.mode != "P":
        transparency = None  # The caller has removed the palette.
    stream = BytesIO()
    image.save(stream, "PNG", transparency=transparency, dpi=pillow.get_dpi(file), exif=exif)
    return stream.getvalue()
