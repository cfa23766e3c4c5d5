"""Transforms in physical space. As in ITK, they map the reference's points to the source's."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import is_instance, require
from .._spatial.affine import LPS
from .._typing import Array, Shape
from ..errors import InvalidFileError, InvalidOptionError, OptionTypeError, SourceNotFoundError
from ._warp import parse_matrix

# Any other file is read as an image of displacements.
TRANSFORM_SUFFIXES = (".tfm", ".txt", ".mat", ".h5", ".hdf5", ".xfm")


def read_transform(path: str | os.PathLike[str]) -> Any:
    """Read a transform that ITK or ANTs has written, for the `transform` of `resample`.

    Parameters
    ----------
    path
        A transform file (.tfm, .txt, .mat, .h5, .hdf5 or .xfm), or an image of displacement vectors.

    Returns
    -------
    SimpleITK.Transform

    Raises
    ------
    SourceNotFoundError
        If `path` is not a file.
    InvalidFileError
        If the file holds neither an ITK transform nor a displacement field.

    Examples
    --------
    >>> import SimpleITK, tempfile
    >>> import matchdown as md
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     SimpleITK.TranslationTransform(2, (3, 4)).WriteTransform(f"{directory}/shift.tfm")
    ...     md.read_transform(f"{directory}/shift.tfm").TransformPoint((0, 0))
    (3.0, 4.0)
    """
    path = Path(path)
    if not path.is_file():
        raise SourceNotFoundError(f"the transform file {path} does not exist", option="transform")
    itk = require("SimpleITK", "itk")
    try:
        if path.suffix.lower() in TRANSFORM_SUFFIXES:
            return itk.ReadTransform(str(path))
        field = itk.ReadImage(str(path))
    except RuntimeError as error:
        message = f"{path} is neither a transform nor a displacement field in a format of ITK"
        raise InvalidFileError(message, option="transform") from error
    ndim, component_count = field.GetDimension(), field.GetNumberOfComponentsPerPixel()
    if component_count != ndim or "vector" not in field.GetPixelIDTypeAsString():
        raise InvalidFileError(
            f"{path} is not a displacement field of ITK or ANTs, which has a vector component for each axis: "
            f"it has {ndim} axes and {component_count} per pixel",
            option="transform",
        )
    return itk.DisplacementFieldTransform(itk.Cast(field, itk.sitkVectorFloat64))


def convert_to_ras_matrix(transform: Any, ndim: int) -> Array | None:
    """Validate `transform` for an image of `ndim` axes. Return its 4x4 matrix, or None if it is nonlinear."""
    if is_instance(transform, "SimpleITK", "Transform"):
        dimension = transform.GetDimension()
        if dimension < ndim or (dimension > ndim and not transform.IsLinear()):
            message = f"transform is {dimension}D, but image has {ndim} spatial axes"
            raise InvalidOptionError(message, option="transform")
        return parse_matrix(LPS @ _extract_lps_matrix(transform) @ LPS) if transform.IsLinear() else None
    if isinstance(transform, str | os.PathLike) or is_instance(transform, "SimpleITK", "Image"):
        raise OptionTypeError(
            f"transform must be a SimpleITK transform or a 4x4 matrix, not a {type(transform).__name__}: "
            "matchdown.read_transform reads one from a file",
            option="transform",
        )
    matrix = parse_matrix(transform)
    if np.shape(transform) != (4, 4):
        message = f"transform must be a 4x4 matrix in RAS millimeters, not of shape {np.shape(transform)}"
        raise InvalidOptionError(message, option="transform")
    return matrix


def _extract_lps_matrix(transform: Any) -> Array:
    """Return the 4x4 matrix of a linear transform of any class, from the images of the basis vectors."""
    ndim = transform.GetDimension()
    origin = [0.0] * ndim
    matrix = np.eye(4)
    matrix[:ndim, 3] = transform.TransformPoint(origin)
    for axis, basis_vector in enumerate(np.eye(ndim).tolist()):
        matrix[:ndim, axis] = transform.TransformPoint(basis_vector) - matrix[:ndim, 3]
    return matrix


def compute_coordinates(transform: Any, target_columns: Array, shape: Shape, source_columns: Array) -> Array:
    """Return the source indices of a grid's cells under a SimpleITK `transform`, of shape (ndim, *shape).

    Each of `target_columns` and `source_columns` has a RAS affine's spatial columns and its origin.
    """
    itk = sys.modules["SimpleITK"]
    ndim = len(shape)
    target, source = (LPS @ target_columns)[:ndim], (LPS @ source_columns)[:ndim]
    if min(np.linalg.matrix_rank(columns[:, :-1]) for columns in (target, source)) < ndim:
        message = "transform is 2D, so the axes of image and like must span the X and Y axes"
        raise InvalidOptionError(message, option="transform")
    spacing = np.linalg.norm(target[:, :-1], axis=0)
    direction = (target[:, :-1] / spacing).ravel()
    geometry = shape, target[:, -1].tolist(), spacing.tolist(), direction.tolist()
    field = itk.TransformToDisplacementField(transform, itk.sitkVectorFloat64, *geometry)

    world_to_source = np.linalg.inv(source[:, :-1])
    displacements = itk.GetArrayViewFromImage(field).reshape(-1, ndim)
    # ITK's first axis is the fastest in memory, so the transpose has the axes of `shape`.
    coordinates: Array = (displacements @ world_to_source.T).reshape(*shape[::-1], ndim).T
    # The undisplaced grid is the sum of its first row and an offset for each row.
    steps = world_to_source @ target[:, :-1]
    origin = world_to_source @ (target[:, -1] - source[:, -1])
    first_row = np.arange(shape[0])[:, None] * steps[:, 0] + origin
    row_offsets = np.tensordot(steps[:, 1:], np.indices(shape[1:]), 1)
    coordinates += first_row.T.reshape(ndim, -1, *[1] * (ndim - 1))
    coordinates += np.asfortranarray(row_offsets)[:, None]
    return coordinates
