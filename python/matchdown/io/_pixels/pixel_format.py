"""Ids that are stored in several samples per pixel: gray as RGB, colors as ids, and alpha."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.labels import can_cast_losslessly
from ..._messages import Argument
from ..._typing import Array
from ...errors import UnsupportedFileError
from .._read_options import ReadOptions
from .soft_masks import is_soft_mask

MIN_PHOTOGRAPH_COLORS = 1025


class PixelFormat(NamedTuple):
    """The layout of a source's samples, in which its targets are written too."""

    dtype: np.dtype[np.generic]
    color_channel_count: int  # 1 or 3
    is_gray: bool
    alpha_by_id: Array | None

    @property
    def max_id(self) -> int:
        return (1 << 8 * self.dtype.itemsize if self.is_gray else 1 << 24) - 1

    def encode_ids(self, ids: Array) -> Array:
        """Return the pixels for `ids`, with the samples on the last axis."""
        shifts = (0,) * self.color_channel_count if self.is_gray else (0, 8, 16)
        planes = [(ids >> shift).astype(self.dtype) for shift in shifts]
        return np.stack(planes if self.alpha_by_id is None else [*planes, self.alpha_by_id[ids]], axis=-1)


def decode_pixels(pixels: Array, options: ReadOptions) -> tuple[Array, PixelFormat]:
    """Return the ids of 8-bit or 16-bit `pixels`, whose last axis holds gray or RGB and optionally alpha."""
    color_channel_count = 3 if pixels.shape[-1] >= 3 else 1
    if options.threshold is not None:
        return _get_intensity(pixels, color_channel_count), PixelFormat(pixels.dtype, 1, True, None)
    planes = [pixels[..., index] for index in range(color_channel_count)]
    is_gray = len(planes) == 1 or (not options.rgb_ids and _are_planes_equal(planes))
    if is_gray:
        ids = planes[0].copy()
    elif pixels.dtype != np.uint8:
        raise UnsupportedFileError("is a 16-bit colour image, which has no ids: save the labels as grey")
    else:
        ids = pack_rgb(pixels)
        if not options.rgb_ids:
            _check_colors_are_ids(ids, planes)
    pixel_format = PixelFormat(pixels.dtype, color_channel_count, is_gray, None)
    if pixels.shape[-1] == color_channel_count:
        return ids, pixel_format
    alpha = pixels[..., -1]
    alpha_by_id = np.full(pixel_format.max_id + 1, alpha.max())
    alpha_by_id[ids] = alpha
    if not np.array_equal(alpha_by_id[ids], alpha):
        threshold = Argument("threshold", (int(np.iinfo(pixels.dtype).max) + 1) // 2)
        raise UnsupportedFileError(
            t"its alpha channel differs between pixels of one colour, so the ids are ambiguous: "
            t"save the labels as one channel, or read it as one mask with {threshold}",
            option="threshold",
        )
    return ids, pixel_format._replace(alpha_by_id=alpha_by_id)


def pack_rgb(pixels: Array) -> Array:
    """Return R + 256 G + 65536 B for 8-bit `pixels` whose last axis starts with R, G and B."""
    if pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.ndim > 1 and pixels.size:
        # One pass over overlapping 32-bit words. The last pixel's word could extend past the buffer.
        samples = pixels.reshape(-1, pixels.shape[-1])
        words = np.ndarray(len(samples) - 1, "<u4", samples, strides=pixels.shape[-1:])
        packed = np.empty(len(samples), np.uint32)
        np.bitwise_and(words, 0xFFFFFF, out=packed[:-1])
        packed[-1] = int.from_bytes(samples[-1, :3].tobytes(), "little")
        return packed.reshape(pixels.shape[:-1])
    ids = pixels[..., 2].astype(np.uint32)
    for index in (1, 0):
        ids <<= 8
        ids |= pixels[..., index].astype(np.uint8, copy=False)
    return ids


def cast_to_unsigned(labels: Array, max_id: int, format_description: str) -> Array:
    """Return `labels` in the narrowest unsigned dtype that holds `max_id`. Raise if any id would change."""
    minimum = labels.min()
    maximum = labels.max()
    with np.errstate(invalid="ignore"):
        result = labels.astype(np.min_scalar_type(max_id), copy=False)
    if minimum < 0 or maximum.item() > max_id or (labels.dtype.kind == "f" and (result != labels).any()):
        raise UnsupportedFileError(
            f"ids from {minimum} to {maximum} do not fit {format_description}, "
            f"which holds 0 to {max_id}: write TIFF"
        )
    return result


def cast_to_supported(labels: Array, dtypes: Sequence[np.dtype[Any]], format_description: str) -> Array:
    """Return `labels` in their own dtype if it is among `dtypes`, or else in the first that holds them."""
    if labels.dtype in dtypes:
        return labels
    for dtype in dtypes:
        if can_cast_losslessly(dtype, labels):
            return labels.astype(dtype)
    raise UnsupportedFileError(
        f"ids from {labels.min()} to {labels.max()} do not fit {format_description}: write NIfTI"
    )


def _are_planes_equal(planes: list[Array]) -> bool:
    """Compare a sample of rows first, which settles most images in color."""
    return all(np.array_equal(planes[0][::step], plane[::step]) for step in (16, 1) for plane in planes[1:])


def _get_intensity(pixels: Array, color_channel_count: int) -> Array:
    """Return the values to threshold: alpha if it varies, and otherwise the maximum of the color channels."""
    if pixels.shape[-1] > color_channel_count and np.ptp(pixels[..., -1]):
        return pixels[..., -1]
    intensity: Array = reduce(np.maximum, np.moveaxis(pixels, -1, 0)[:color_channel_count])
    return intensity


def _check_colors_are_ids(ids: Array, planes: list[Array]) -> None:
    rgb_ids = Argument("rgb_ids", True)
    if _is_photograph(ids):
        message = t"looks like a photograph: leave it out or, if its colours are ids, pass {rgb_ids}"
        raise UnsupportedFileError(message, option="rgb_ids")
    if any(map(is_soft_mask, planes)):
        threshold = Argument("threshold", (max(int(plane.max()) for plane in planes) + 1) // 2)
        raise UnsupportedFileError(
            t"has blended colours, as antialiased edges do: "
            t"to read it as one mask, or each colour as an id, pass {threshold} or {rgb_ids}",
            option="threshold",
        )


def _is_photograph(ids: Array) -> bool:
    """Return whether a sample of rows has many colors, and most pixels differ from their right neighbor."""
    rows = ids.reshape(-1, ids.shape[-1])
    rows = rows[:: 1 + len(rows) // 64]
    change_count = np.count_nonzero(rows[:, 1:] != rows[:, :-1])
    return bool(2 * change_count > rows.size and len(np.unique(rows)) >= MIN_PHOTOGRAPH_COLORS)
