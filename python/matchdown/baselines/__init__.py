"""Other methods that downsample a label map, with the input rules and grids of `downsample`.

`strided`, `cell_center`, `nearest_exact`, `majority`, `max_pool` and `greedy_rescue` follow Zhang, Ou
and Choi (2026), and reproduce their results. This package defines the exact rules of the others.
"""

from ._pooling import dilated, majority, max_pool, smallest_region
from ._rescue import greedy_rescue, maximal_rescue
from ._sampling import bilinear_argmax, cell_center, nearest, nearest_exact, strided
from ._soft_labels import soft_labels

__all__ = [
    "bilinear_argmax",
    "cell_center",
    "dilated",
    "greedy_rescue",
    "majority",
    "max_pool",
    "maximal_rescue",
    "nearest",
    "nearest_exact",
    "smallest_region",
    "soft_labels",
    "strided",
]
