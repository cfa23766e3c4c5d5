"""The enhanced-alignment sum of the E-measure.

A pixel's score depends only on its true and predicted value, so the sum follows from the confusion counts.
"""

from typing import Any

import numpy as np

from .._arrays.pixels import get_memory_order
from .._typing import Array
from ._arguments import flatten_pair
from ._pixels import ConfusionCounts

# The number of pixels per histogram update. It keeps the temporary arrays in the CPU cache.
HISTOGRAM_CHUNK_SIZE = 1 << 15


def _sum_alignment(pixel_count: int, true_area: int, tp: Any, fp: Any) -> Any:
    """Return the sum of the pixel scores. `tp` and `fp` are counts, or arrays with a count per threshold."""
    fn = true_area - tp
    tn = pixel_count - true_area - fp
    if true_area in (0, pixel_count):
        return tp + tn
    true_mean = true_area / pixel_count
    pred_mean = (tp + fp) / pixel_count
    score = 0.0
    for count, true_value, pred_value in ((tp, 1, 1), (fp, 0, 1), (fn, 1, 0), (tn, 0, 0)):
        true_bias = true_value - true_mean
        pred_bias = pred_value - pred_mean
        alignment = 2 * true_bias * pred_bias / (true_bias * true_bias + pred_bias * pred_bias)
        score += count * (1 + alignment) ** 2 / 4
    return score


def compute_binary_alignment(mask: Array, pred: Array) -> float:
    counts = ConfusionCounts.from_flat_pair(*flatten_pair(mask, pred), threads=None)
    return float(_sum_alignment(mask.size, counts.tp + counts.fn, counts.tp, counts.fp))


def compute_adaptive_alignment(mask: Array, pred: Array) -> float:
    threshold = pred.dtype.type(min(2 * pred.mean(dtype=float), 1.0))
    return compute_binary_alignment(mask, pred >= threshold)


def compute_alignment_curve(mask: Array, pred: Array) -> Array:
    """Return the alignment sum of `floor(255 * pred) >= k` for each k from 0 to 255."""
    axis_order = get_memory_order(pred)
    mask = mask.transpose(axis_order).ravel()
    pred = pred.transpose(axis_order).ravel()
    histogram = np.zeros(512, np.int64)
    for start in range(0, mask.size, HISTOGRAM_CHUNK_SIZE):
        chunk = slice(start, start + HISTOGRAM_CHUNK_SIZE)
        # Multiply in the dtype of `pred`, in which 255 * (k / 255) equals k exactly.
        bins = (pred[chunk] * 255).astype(np.int16)
        bins += mask[chunk] * np.int16(256)
        histogram += np.bincount(bins, minlength=512)
    fp, tp = histogram.reshape(2, 256)[:, ::-1].cumsum(1)[:, ::-1]
    return np.asarray(_sum_alignment(mask.size, int(tp[0]), tp, fp), float)
