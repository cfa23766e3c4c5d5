import numpy as np
from numpy.typing import NDArray

from . import Rules, _Indices, _Pixels

__all__ = [
    "assign",
    "build_table",
    "count_foreground",
    "find_near_pairs",
    "find_single_label",
    "measure_extents",
    "score_surfaces",
]

type _Bits = NDArray[np.uint64]
# Flattened (plane, row, column) coordinates.
type _Points = NDArray[np.float64]

def assign(rows: _Indices, columns: _Indices, costs: _Indices) -> _Indices:
    """Return each row's column, or -1, in a minimum-cost maximum matching of the edges."""

def measure_extents(pixels: _Pixels, plane: tuple[int, int], rules: Rules) -> tuple[_Bits, _Points]:
    """Return the non-zero labels in ascending order, and for each its centroid and its box's corners."""

def count_foreground(truth: _Pixels, pred: _Pixels, threads: int | None) -> tuple[int, int, int]:
    """Return how many pixels are non-zero in the truth, in the prediction and in both."""

def find_near_pairs(
    truth: _Points, pred: _Points, radius: float
) -> tuple[_Indices, _Indices, NDArray[np.float64]]:
    """Return the two indices and the distance of each pair that is nearer than `radius`, in order."""

def find_single_label(pixels: _Pixels) -> int | None:
    """Return the bits of a mask's one non-zero label, 0 if it is empty, or None if it has several."""

def score_surfaces(
    truth: _Pixels,
    pred: _Pixels,
    labels: _Bits,
    axes: tuple[list[int], list[float], list[int]],
    tolerance: float,
    threads: int | None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return HD95 and surface Dice for `labels`, which lists each in the truth's bits and the prediction's.

    `axes` has the length and spacing of the plane, row and column axes, and their summation order.
    """

def build_table(
    truth: _Pixels, pred: _Pixels, true_rules: Rules, pred_rules: Rules, threads: int | None
) -> tuple[_Bits, _Bits, _Indices, _Indices, _Indices]:
    """Return each map's sorted labels, and the row, column and pixel count of each overlapping pair."""
