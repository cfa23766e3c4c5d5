"""Transposition of labels into the order of axes that an output format requires."""

from dataclasses import replace

import numpy as np

from ...errors import UnsupportedFileError
from .._file import LabelFile


def move_xyz_first(file: LabelFile, format_description: str) -> LabelFile:
    """Return `file` with X, Y and Z first, as in NIfTI. An array without axis names keeps its order."""
    file = file.transposed("XYZTC" + file._spatial.letters)
    names = file._spatial.letters
    spatial_axes = file._spatial.spatial_axes
    if not file.axis_names and spatial_axes != tuple(range(len(spatial_axes))):
        raise UnsupportedFileError(
            f"{format_description} has its spatial axes first, and this array does not: write TIFF"
        )
    xyz_count = sum(letter in names for letter in "XYZ")
    if xyz_count in (3, len(names)):
        return file
    # Insert axes of length 1, or readers would interpret time or channels as slices.
    insert_indices = [xyz_count] * (3 - xyz_count)
    geometry = file._geometry
    scale = np.insert(geometry.scale, insert_indices, 1)
    offset = np.insert(geometry.offset, insert_indices, 0)
    return file._with_geometry(
        geometry.with_scale(scale, offset),
        labels=np.expand_dims(file.labels, tuple(range(xyz_count, 3))),
        axes=(0, 1, 2),
        axis_names=file.axis_names and "XYZ" + names[xyz_count:],
    )


def move_yx_last(file: LabelFile) -> LabelFile:
    """Return `file` with Y and X last, as in TIFF. Unnamed axes keep their order and get names."""
    if file.axis_names:
        file = file.transposed("TZC" + file._spatial.letters.replace("X", "").replace("Y", "") + "YX")
        return file._with_geometry(file._geometry, axis_names=file._spatial.letters)
    ndim = file.labels.ndim
    spatial_axes = file._spatial.spatial_axes
    has_spatial_axes_last = {ndim - 2, ndim - 1} <= set(spatial_axes)
    if file.spacing and not has_spatial_axes_last:
        raise UnsupportedFileError(
            "a TIFF has its spatial axes last, and this array does not: write NIfTI or .npy"
        )
    z_axis = spatial_axes[0] if has_spatial_axes_last and len(spatial_axes) == 3 else None
    names = "".join("Z" if axis == z_axis else "Q" for axis in range(ndim - 2)) + "YX"
    geometry = file._geometry.with_axes(ndim, file.axes, names).with_affine(file.affine)
    spatial = replace(geometry.spatial, has_position=file._spatial.has_position)
    return file._with_geometry(replace(geometry, spatial=spatial), axis_names=names)
