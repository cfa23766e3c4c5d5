"""JPEG, through Pillow. Its compression changes values, so it is read only to be thresholded."""

from pathlib import Path

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from .._file import LabelFile
from .._read_options import ReadOptions
from . import pillow


def read(path: Path, options: ReadOptions) -> LabelFile:
    with JpegImageFile(path) as image:
        pillow.check_image(image, options)
        pixels = np.asarray(image if image.mode == "L" else image.convert("RGB"))
        return pillow.make_label_file(image, pixels, options)
