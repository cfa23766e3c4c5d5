"""The S-measure, computed from the moments of `pred` on the foreground and background of four blocks."""

import math
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from .._typing import Array


class Moments(NamedTuple):
    size: int
    mean: float
    sum_of_squares: float  # The sum of squared deviations from `mean`.

    @classmethod
    def from_pixels(cls, pred: Array, mask: Array) -> Moments:
        values = pred[mask]
        size = len(values)
        if not size:
            return cls(0, 0.0, 0.0)
        if values.dtype.kind == "b":
            nonzero_count = int(np.count_nonzero(values))
            return cls(size, nonzero_count / size, nonzero_count * (size - nonzero_count) / size)
        # Shift by the first value, so that constant `values` have a `sum_of_squares` of exactly 0.
        # `_score_block` tests its denominator for 0.
        shift = float(values[0])
        values = values.astype(float, copy=False)
        values -= shift
        shifted_mean = float(values.mean())
        sum_of_squares = float(np.einsum("i,i", values, values)) - size * shifted_mean**2
        return cls(size, shift + shifted_mean, max(0.0, sum_of_squares))

    def merge(self, other: Moments) -> Moments:
        """Return the moments of the union of both samples."""
        if not (self.size and other.size):
            return self if self.size else other
        size = self.size + other.size
        mean_difference = other.mean - self.mean
        between_samples = mean_difference**2 * self.size * other.size / size
        sum_of_squares = self.sum_of_squares + other.sum_of_squares + between_samples
        return Moments(size, self.mean + mean_difference * other.size / size, sum_of_squares)


def _score_object(moments: Moments) -> float:
    """Return the object-level similarity, multiplied by the pixel count."""
    size, mean, sum_of_squares = moments
    standard_deviation = math.sqrt(sum_of_squares / (size - 1)) if size > 1 else 0.0
    return size * 2 * mean / (mean**2 + 1 + standard_deviation)


def _score_block(foreground: Moments, background: Moments) -> float:
    """Return the structural similarity of one block, multiplied by its pixel count."""
    pred = background.merge(foreground)
    truth = Moments(background.size, 0.0, 0.0).merge(Moments(foreground.size, 1.0, 0.0))
    numerator = 4 * pred.mean * truth.mean * truth.sum_of_squares * (foreground.mean - background.mean)
    denominator = (pred.mean**2 + truth.mean**2) * (pred.sum_of_squares + truth.sum_of_squares)
    return pred.size * (numerator / denominator if denominator else 1.0)


def _split_at_centroid(pixel_counts: Array, round_to_even: bool) -> tuple[slice, slice]:
    """Split an axis after the mask's centroid. `pixel_counts` is the mask's projection onto that axis."""
    centroid = Fraction(int(pixel_counts @ np.arange(len(pixel_counts))), int(pixel_counts.sum()))
    split_index = 1 + (round(centroid) if round_to_even else math.floor(centroid + Fraction(1, 2)))
    return slice(split_index), slice(split_index, None)


def compute_s_measure(mask: Array, pred: Array, alpha: float, round_to_even: bool) -> float:
    true_area = np.count_nonzero(mask)
    if true_area in (0, mask.size):
        pred_mean = float(pred.mean(dtype=float))
        return pred_mean if true_area else 1 - pred_mean
    if abs(pred.strides[0]) < abs(pred.strides[1]):
        # The score is invariant under transposition, which makes the memory access sequential.
        mask, pred = mask.T, pred.T
    axis_slices = [
        _split_at_centroid(mask.sum(axis, np.uint32).astype(np.int64), round_to_even) for axis in (1, 0)
    ]
    blocks = list(product(*axis_slices))
    foreground_moments = [Moments.from_pixels(pred[block], mask[block]) for block in blocks]
    background_moments = [Moments.from_pixels(pred[block], ~mask[block]) for block in blocks]
    foreground = reduce(Moments.merge, foreground_moments)
    background = reduce(Moments.merge, background_moments)
    object_score = _score_object(foreground) + _score_object(background._replace(mean=1 - background.mean))
    region_score = sum(map(_score_block, foreground_moments, background_moments, strict=True))
    return max(0.0, (region_score + alpha * (object_score - region_score)) / mask.size)
