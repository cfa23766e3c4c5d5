"""Conversion of decoded values to labels: by thresholding them, or by checking that they are ids."""

from dataclasses import replace

import numpy as np

from ..._messages import Argument
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._read_options import ReadOptions
from .soft_masks import has_fractions, is_soft_mask

THRESHOLDED_NODATA = 127


def convert_to_ids(file: LabelFile, options: ReadOptions) -> LabelFile:
    if options.threshold is not None:
        return _apply_threshold(file, options.threshold)
    values = file.labels
    if values.dtype.kind == "f" and has_fractions(values):
        raise UnsupportedFileError(
            t"holds fractions, and ids are whole numbers: "
            t"to read it as one mask, pass {Argument('threshold', 0.5)}",
            option="threshold",
        )
    # A color palette or a nodata value implies that the file holds classes.
    has_classes = file.nodata or (file.palette is not None and np.ptp(file.palette, axis=1).any())
    if file.palette is not None and values.dtype == np.uint8 and not has_classes:
        # An encoder may number the grays of a palette in any order.
        values = file.palette[:, 0].take(values, mode="clip")
    if not (options.grey_ids or has_classes) and is_soft_mask(values):
        raise UnsupportedFileError(
            t"looks like an antialiased mask or a map of probabilities: to read it as one mask, "
            t"or each grey level as an id, pass {Argument('threshold', 128)} or {Argument('grey_ids', True)}",
            option="threshold",
        )
    return file


def _apply_threshold(file: LabelFile, threshold: float) -> LabelFile:
    values = file.labels
    if file.palette is not None:
        values = file.palette.max(axis=1).take(values, mode="clip")
    elif values.dtype.kind == "b":
        values = values * np.uint8(255)  # True counts as 255, so one threshold suits 1-bit and 8-bit masks.
    mask = (values >= np.float64(threshold)).view(np.uint8)
    if values.dtype == np.uint8:
        mask *= 255
    if file.nodata:
        mask[np.isin(file.labels, file.nodata)] = THRESHOLDED_NODATA
    nodata = (THRESHOLDED_NODATA,) if file.nodata else ()
    return replace(file, labels=mask, nodata=nodata, palette=None, _pixel_format=None)
