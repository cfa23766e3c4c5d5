"""Detection of soft masks, whose values are intensities and not ids: antialiased masks and probabilities.

Read as labels, each gray level on a blurred edge would be a region to keep. No tag identifies such a file,
so one rule decides: an 8-bit map is soft if, for its average midtone, over 40% of the pixels are in ramps.

A midtone is a level from 4 to 251, which excludes most of a filter's ringing. A pixel is in a ramp if, along
its steeper axis, it lies inside a strictly monotonic run that spans at least 32 levels. An id has an interior
and sharp edges, so few of its pixels do. Each level has equal weight, so solid regions do not hide the
blended levels between them.

The cost is at most two passes to find the rows that may have midtones, and a sample of bounded size.
Only a map whose sample is soft takes a third pass.
"""

import numpy as np

from ..._typing import Array

MIDTONES = range(4, 252)
MIN_RAMP_SPAN = 32
MAX_RAMP_FRACTION = 0.4  # Uniform noise gives under 0.3, and a resized mask usually over 0.6.

# Below these counts, labels can resemble a ramp: two nested outlines, or 256 ids that are numbered in order.
MIN_MIDTONE_LEVELS = 3  # Averaging 2x2 binary pixels gives this many.
MIN_RAMP_PIXELS = 12
MIN_MAP_PIXELS = 512

FLOAT_SAMPLE_PIXELS = 1 << 16
SAMPLE_PIXELS = 1 << 14
MIN_SAMPLE_ROWS = 32


def has_fractions(values: Array) -> bool:
    """Return whether a sample of floats has a fraction. `downsample` checks every pixel."""
    sample = values.ravel("K")[:: 1 + values.size // FLOAT_SAMPLE_PIXELS | 1]
    return bool(((sample != np.rint(sample)) & ~np.isnan(sample)).any())


def is_soft_mask(values: Array) -> bool:
    """Return whether an 8-bit map is an antialiased mask or a map of probabilities."""
    if values.dtype != np.uint8 or values.size < MIN_MAP_PIXELS:
        return False
    values = values.squeeze()
    if values.ndim < 2:
        return False
    if not _has_ramps(_order_axes(values)):
        return False
    # The levels at an object's corners can be too rare for the sample.
    is_present = np.zeros(256, bool)
    for part in np.array_split(values, 1 + min(values.size // SAMPLE_PIXELS, len(values) - 1)):
        is_present[part[_is_midtone(part)]] = True
    return bool(np.count_nonzero(is_present) >= MIN_MIDTONE_LEVELS)


def _is_midtone(values: Array) -> Array:
    return (values >= MIDTONES.start) & (values < MIDTONES.stop)


def _has_ramps(values: Array) -> bool:
    """Return whether a sample of rows satisfies the rule."""
    *planes, row_indices = _sample_rows(values)
    above, rows, below = (
        values[(*planes, np.clip(row_indices + step, 0, values.shape[-2] - 1))] for step in (-1, 0, 1)
    )
    if rows.max(initial=0) < MIN_RAMP_SPAN:
        return False
    pixel_counts = np.bincount(rows.ravel(), minlength=256)
    padded = np.hstack([rows[:, :1], rows, rows[:, -1:]])
    neighbors = (above, below, padded[:, :-2], padded[:, 2:])
    is_candidate = _is_between(rows, *neighbors[:2]) | _is_between(rows, *neighbors[2:])
    # Most label maps end here, with too few pixels that could be in a ramp.
    if not _exceeds_ramp_fraction(rows[is_candidate], pixel_counts):
        return False

    sample, column = np.nonzero(is_candidate)
    levels, up, down, left, right = (array[sample, column].astype(np.int16) for array in (rows, *neighbors))
    index = np.array([*[plane[sample] for plane in planes], row_indices[sample], column])
    is_vertical = abs(up - levels) + abs(down - levels) > abs(left - levels) + abs(right - levels)
    ramp_levels = []
    for axis, before, after, is_steeper in ((-2, up, down, is_vertical), (-1, left, right, ~is_vertical)):
        selection = is_steeper & _is_between(levels, before, after)
        uphill_step = np.sign(after - before)[selection]
        span = _measure_ramp_extent(values, index[:, selection], axis, uphill_step, 1)
        span += _measure_ramp_extent(values, index[:, selection], axis, -uphill_step, -1)
        ramp_levels.append(levels[selection][span >= MIN_RAMP_SPAN])
    return _exceeds_ramp_fraction(np.concatenate(ramp_levels), pixel_counts)


def _is_between(values: Array, before: Array, after: Array) -> Array:
    is_between: Array = ((before < values) & (values < after)) | ((before > values) & (values > after))
    return is_between


def _exceeds_ramp_fraction(ramp_levels: Array, pixel_counts: Array) -> bool:
    """Return whether the pixels with `ramp_levels` are too large a fraction of the average midtone's."""
    midtones = np.flatnonzero(_is_midtone(np.arange(256)) & (pixel_counts > 0))
    ramp_counts = np.bincount(ramp_levels, minlength=256)[midtones]
    return bool(
        ramp_counts.sum() >= MIN_RAMP_PIXELS
        and np.mean(ramp_counts / pixel_counts[midtones]) > MAX_RAMP_FRACTION
    )


def _measure_ramp_extent(values: Array, index: Array, axis: int, step: Array, sign: int) -> Array:
    """Return how far the values keep changing with `sign`, from each pixel in `index` along its `step`.

    A pixel is followed only until the change reaches `MIN_RAMP_SPAN`.
    """
    start = values[tuple(index)].astype(np.int16)
    extent: Array = np.zeros_like(start)
    active = np.arange(len(start))
    index = index.copy()
    while active.size:
        index[axis] = np.clip(index[axis] + step[active], 0, values.shape[axis] - 1)
        change = sign * (values[tuple(index)] - start[active])
        is_monotonic = change > extent[active]
        extent[active[is_monotonic]] = change[is_monotonic]
        is_active = is_monotonic & (change < MIN_RAMP_SPAN)
        active, index = active[is_active], index[:, is_active]
    return extent


def _order_axes(values: Array) -> Array:
    """Order the axes as in memory, except that axes shorter than `MIN_SAMPLE_ROWS` come first."""
    keys = [
        (length >= MIN_SAMPLE_ROWS, -abs(stride))
        for length, stride in zip(values.shape, values.strides, strict=True)
    ]
    return values.transpose(sorted(range(values.ndim), key=keys.__getitem__))


def _sample_rows(values: Array) -> Array:
    """Return the indices, one array for each leading axis, of evenly spaced rows that may have midtones."""
    height, width = values.shape[-2:]
    row_count = max(SAMPLE_PIXELS // width, MIN_SAMPLE_ROWS)
    # Only a map that is nearly empty needs a scan of every row.
    for stride in dict.fromkeys([1 + min(values.size // (4 * row_count * width), height // 8), 1]):
        strided = values[..., ::stride, :]
        index = np.argwhere((strided.min(axis=-1) < MIDTONES.stop) & (strided.max(axis=-1) >= MIDTONES.start))
        if 4 * len(index) >= row_count:
            break
    index[:, -1] *= stride
    return index[:: 1 + len(index) // row_count].T
