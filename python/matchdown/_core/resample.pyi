from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._resample._samples import SamplingPlan
from . import RegionMap, Rules, Solution, _Pixels

__all__ = ["measure_derivatives", "solve"]

def measure_derivatives(coordinates: NDArray[np.float64], source_shape: Sequence[int]) -> list[list[float]]:
    """Return the largest absolute step of each source coordinate, along each of three axes of the target."""

def solve(
    source: RegionMap,
    rules: Rules,
    samples: SamplingPlan,
    fill: int,
    target: _Pixels,
    fortran: bool,
    threads: int | None,
) -> tuple[Solution, NDArray[np.bool_]]:
    """Write the target of one map. Also return whether each of its regions is in view."""
