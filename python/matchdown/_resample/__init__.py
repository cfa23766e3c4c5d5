"""Label maps at any size, and on any grid in physical space, and under any transform.

`_images` converts each image type to `SpatialMetadata`, and `_resample` derives the target's grid from that
and from `_transforms`. `_warp` takes a grid in index space.
`_samples` splits the grid's cells into samples, on which `_arrays` solves.
"""

from ._arrays import resample_array
from ._report import ResampleReport
from ._resample import resample, sample_nearest, solve_resample
from ._resize import resize
from ._transforms import read_transform
from ._warp import solve_warp, warp

__all__ = [
    "ResampleReport",
    "read_transform",
    "resample",
    "resample_array",
    "resize",
    "sample_nearest",
    "solve_resample",
    "solve_warp",
    "warp",
]
