"""Affines: 4x4 matrices from a pixel's index to its center, in millimeters.

World axes point right, anterior and superior (RAS), as in nibabel. ITK's point left, posterior and
superior (LPS), and ITK aligns an image's columns, rows and slices with them.
"""

from typing import Any

import numpy as np

from .._typing import Array
from ..errors import UnsupportedFileError

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Converts RAS coordinates to LPS, and LPS to RAS."""


def make_affine(steps: Any, origin: Any = ()) -> Array:
    """Return an affine from up to three `steps` between pixels: lengths, or column vectors."""
    steps = np.asarray(steps, float)
    affine = np.eye(4)
    steps = np.diag(steps) if steps.ndim == 1 else steps
    affine[: steps.shape[0], : steps.shape[1]] = steps
    affine[: len(origin), 3] = origin
    if steps.shape == (3, 2) and (normal := np.cross(*steps.T)).any():
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def get_spacing(affine: Array) -> Array:
    lengths: Array = np.linalg.norm(affine[:3, :3], axis=0)
    return lengths


def convert_to_millimeters(affine: Array, millimeters_per_unit: float) -> Array:
    """Return `affine` with its world coordinates in millimeters."""
    scaled: Array = np.diag([millimeters_per_unit] * 3 + [1.0]) @ affine
    return scaled


def is_affine(matrix: Array) -> bool:
    """Return whether `matrix` is a finite, invertible 4x4 affine."""
    return bool(
        matrix.shape == (4, 4)
        and np.isfinite(matrix).all()
        and np.allclose(matrix[3], (0, 0, 0, 1))
        and np.linalg.det(matrix)
    )


def compute_relative_affine(source: Array, target: Array) -> Array:
    """Return the affine from `target` indices to `source` indices, rounded to remove floating-point error."""
    matrix: Array = np.linalg.solve(source, target).round(10) + 0.0
    return matrix


def extract_in_plane_affine(affine: Array, ndim: int, format_description: str) -> tuple[Array, Array]:
    """Return the steps and the origin for a format whose world space has only `ndim` axes."""
    if not np.allclose(affine[ndim:3, :ndim] / get_spacing(affine)[:ndim], 0):
        raise UnsupportedFileError(
            f"{format_description} of {ndim} axes cannot hold an out-of-plane tilt: write NIfTI"
        )
    return affine[:ndim, :ndim], affine[:ndim, 3]
