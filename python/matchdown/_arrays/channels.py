"""Labels that span an axis: colors, one-hot classes and nested regions.

Each combination of channel values is encoded as an integer code, the codes are downsampled as a label map,
and a palette decodes the result. A target therefore contains only combinations that occur in the source.
Codes are ordered with the last channel as the most significant, so one-hot classes break ties as their
class indices do, and colors as COCO's ids do.

For a contiguous RGB or RGBA image, the bytes of a pixel are its code. For other arrays only the first pixel
of each run is sorted, so encoding costs about two passes.
"""

from collections.abc import Iterator
from typing import Any, override

import numpy as np

from .._messages import Argument
from .._options.declaration import Trait
from .._options.schema import Options
from .._typing import Array, Shape
from ..errors import InvalidOptionError
from .labels import can_cast_losslessly, find_unique_values, get_core_dtype, to_bits
from .layout import LabelBatch

# Up to this many boolean channels are packed into one byte, which needs no sorting.
MAX_PACKED_MASKS = 8


class Palette:
    """The mapping from codes to combinations of channel values."""

    def __init__(self, columns: Array, axis: int) -> None:
        """`columns` has a row for each channel and a column for each code. `axis` is the channel axis."""
        self.columns = columns
        self.axis = axis

    def decode(self, codes: Array) -> Array:
        """Return the channel values of `codes`, along a new axis at `self.axis`."""
        if self.axis == codes.ndim:
            return self.decode_channels_last(codes)
        return np.moveaxis(self.columns.take(codes, axis=1), 0, self.axis)

    def decode_channels_last(self, codes: Array) -> Array:
        """Return the channel values of `codes`, along a new last axis."""
        return np.ascontiguousarray(self.columns.T).take(codes, axis=0)

    def encode_options(self, options: Options) -> Options:
        """Return `options` with each label replaced by its code, and without `channel_axis`."""
        encoded: dict[str, Any] = {}
        for name, labels in options.get_values(Trait.CONTAINS_LABELS).items():
            if isinstance(labels, dict):
                encoded[name] = {
                    code: value
                    for label, value in labels.items()
                    for code in self.encode_labels((label,), name)
                }
            elif labels is not None:
                encoded[name] = self.encode_labels(labels, name)
        return options._replace(channel_axis=None, **encoded)

    def encode_labels(self, labels: tuple[Any, ...], name: str) -> tuple[int, ...]:
        """Return the codes of the `labels` of the option `name`, omitting labels that have no code."""
        combinations = _expand_labels(labels, len(self.columns), name)
        return tuple([code for values in combinations for code in self._find_codes(values)])

    def _find_codes(self, values: Shape) -> list[int]:
        codes = np.arange(self.columns.shape[1])
        for channel, value in zip(self.columns, values, strict=True):
            codes = codes[channel[codes] == value]
        return list(map(int, codes))


class PackedColorPalette(Palette):
    """For 3 or 4 trailing uint8 channels. A code is their little-endian uint32, so `columns` is empty."""

    @override
    def decode_channels_last(self, codes: Array) -> Array:
        channels = codes.astype("<u4", order="C")[..., None].view(np.uint8)
        return np.ascontiguousarray(channels[..., : len(self.columns)])

    @override
    def _find_codes(self, values: Shape) -> list[int]:
        return [int.from_bytes(bytes(values), "little")] if all(0 <= value < 256 for value in values) else []


def encode_channels(arrays: list[Array], axis: int, options: Options) -> tuple[Palette, list[Array]]:
    """Return one palette for `arrays` of one dtype, and the codes of each, without the channel `axis`."""
    first = arrays[0]
    axis %= first.ndim
    channel_count = first.shape[axis]
    if not channel_count:
        raise InvalidOptionError(
            t"{Argument('channel_axis')} must name an axis with channels, but the shape is {first.shape}",
            option="channel_axis",
        )
    if axis == first.ndim - 1 and channel_count in (3, 4) and all(map(_is_contiguous_uint8, arrays)):
        return PackedColorPalette(np.empty((channel_count, 0)), axis), list(map(_pack_colors, arrays))
    stacks = [np.moveaxis(array, axis, 0) for array in arrays]
    if first.dtype == bool and channel_count <= MAX_PACKED_MASKS:
        columns = np.arange(1 << channel_count) >> np.arange(channel_count)[:, None] & 1
        return Palette(columns.astype(bool), axis), list(map(_pack_masks, stacks))
    columns, codes = _encode_by_sorting(stacks, list(_iter_fill_values(first, channel_count, options)))
    return Palette(columns.astype(first.dtype), axis), codes


def _encode_by_sorting(stacks: list[Array], fill_values: list[Array]) -> tuple[Array, list[Array]]:
    """Return the sorted unique columns of the channels-first `stacks`, and the codes of each stack."""
    # Runs are longest in memory order.
    orders = [np.argsort([-abs(stride) for stride in stack.strides[1:]], kind="stable") for stack in stacks]
    stacks = [stack.transpose(0, *order + 1) for stack, order in zip(stacks, orders, strict=True)]
    runs = [_encode_runs(stack.reshape(len(stack), -1)) for stack in stacks]

    run_columns = np.concatenate([*[columns for columns, _ in runs], *fill_values], axis=1)
    run_columns = LabelBatch(run_columns, -1).get_validated_labels()
    run_codes, code_count = _compute_ranks(_compute_sort_keys(run_columns))
    run_index_by_code = np.empty(code_count, np.intp)
    run_index_by_code[run_codes] = np.arange(len(run_codes))
    run_codes = run_codes.astype(np.min_scalar_type(code_count))

    codes = []
    start = 0
    for (_, run_lengths), stack, order in zip(runs, stacks, orders, strict=True):
        stop = start + len(run_lengths)
        codes.append(
            run_codes[start:stop].repeat(run_lengths).reshape(stack.shape[1:]).transpose(np.argsort(order))
        )
        start = stop
    return run_columns[:, run_index_by_code], codes


def _expand_labels(labels: tuple[Any, ...], channel_count: int, name: str) -> list[Shape]:
    """Return each label with a value for each channel. An integer applies to all channels.

    If `labels` is several integers, they are the channel values of one label.
    """
    if labels and channel_count > 1 and all(type(label) is int for label in labels):
        labels = (labels * channel_count if len(labels) == 1 else labels,)
    for label in labels:
        if isinstance(label, tuple) and len(label) != channel_count:
            message = f"a label of {name} must have a value for each of {channel_count} channels, not {label}"
            raise InvalidOptionError(message, option=name)
    return [label if isinstance(label, tuple) else (label,) * channel_count for label in labels]


def _iter_fill_values(labels: Array, channel_count: int, options: Options) -> Iterator[Array]:
    """Yield as columns the labels that may fill resampled cells outside the source, which need codes."""
    core_dtype = get_core_dtype(labels)
    fill_labels = {"background": options.background, "ignore": options.ignore, "zero": (0,)}
    for name, option_labels in fill_labels.items():
        for values in _expand_labels(option_labels, channel_count, name):
            if all(to_bits(value, core_dtype) is not None for value in values):
                column = np.array(values, core_dtype)[:, None]
                if can_cast_losslessly(labels.dtype, column):
                    yield column.astype(labels.dtype)


def _is_contiguous_uint8(image: Array) -> bool:
    return image.dtype == np.uint8 and image.flags.c_contiguous and image.size > 0


def _pack_colors(image: Array) -> Array:
    if image.shape[-1] == 4:
        return image.view("<u4")[..., 0]
    # An overlapping view reads 4 bytes per RGB pixel. The mask removes the next pixel's first byte.
    flat = image.reshape(-1)
    codes = np.empty(image.size // 3, "<u4")
    codes[:-1] = np.ndarray(len(codes) - 1, "<u4", flat, strides=(3,))
    codes[-1] = int.from_bytes(flat[-3:].tobytes(), "little")
    codes &= 0xFFFFFF
    return codes.reshape(image.shape[:-1])


def _pack_masks(masks: Array) -> Array:
    """Return uint8 codes whose bit `i` is `masks[i]`."""
    codes: Array = masks[-1].astype(np.uint8)
    for mask in masks[-2::-1]:
        codes += codes
        codes += mask
    return codes


def _encode_runs(channels: Array) -> tuple[Array, Array]:
    """Return the first column of each run of equal columns, and the lengths of the runs."""
    channel_count, pixel_count = channels.shape
    is_start = np.zeros(pixel_count, bool)
    is_start[:1] = True
    if channels.flags.f_contiguous:  # The channels of a pixel are adjacent, so one pass compares them all.
        flat = channels.ravel("F")
        is_start[1:][np.flatnonzero(flat[channel_count:] != flat[:-channel_count]) // channel_count] = True
    else:
        for channel in channels:
            is_start[1:] |= channel[1:] != channel[:-1]
    starts = np.flatnonzero(is_start)
    return channels[:, starts], np.diff(starts, append=pixel_count)


def _compute_sort_keys(channels: Array) -> Array:
    """Return a mixed-radix int64 key for each column, with the last row as the most significant digit."""
    keys = np.zeros(channels.shape[1], np.int64)
    key_count = 1
    for channel in channels[::-1]:
        if channel.dtype in (np.bool_, np.uint8):
            digits = channel
            radix = int(channel.max(initial=0)) + 1
        else:
            digits, radix = _compute_ranks(channel)
        if key_count * radix >= 1 << 63:  # Replacing the keys by their ranks prevents an overflow.
            keys, key_count = _compute_ranks(keys)
        keys = keys * radix + digits
        key_count *= radix
    return keys


def _compute_ranks(values: Array) -> tuple[Array, int]:
    """Return the dense rank of each value, and the number of unique values."""
    unique_values = find_unique_values(values)
    return unique_values.searchsorted(values), len(unique_values)
