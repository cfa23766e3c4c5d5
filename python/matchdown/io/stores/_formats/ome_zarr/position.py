"""Positions labels of another format in the OME-Zarr image that they join."""

from dataclasses import replace

import numpy as np

from ....._spatial.metadata import Axis, SpatialMetadata
from ....._spatial.units import MILLIMETERS_PER_UNIT
from ..._image import MultiscaleImage
from .coordinates import get_intrinsic_system
from .metadata import get_multiscale


def position_in_image(labels: MultiscaleImage, image: MultiscaleImage) -> MultiscaleImage:
    """Return `labels` with the axes, the units and the shared transformation of `image`.

    Without a spacing they cover the image's extent, and without a position they start at its corner.
    """
    axes = image.find_axes(labels.names)
    # From version 0.6 on, an image is linked to its labels by the coordinates of its levels.
    shared_transform = None if get_intrinsic_system(get_multiscale(image)) else image.shared_transform
    reference = (image.world_spatial if shared_transform else image.spatial).select_axes(axes)
    first = labels.levels[0]
    own = first.spatial
    is_spatial = np.array([axis.is_spatial for axis in own.axes])
    image_shapes = np.array([level.shape for level in image.levels])[:, axes]
    fitted_scale = reference.scale * np.where(is_spatial, image_shapes[0] / first.shape, 1)
    unit_ratios = np.array(list(map(_get_unit_ratio, own.axes, reference.axes, strict=True)))
    own_scale = np.where(is_spatial, own.scale * unit_ratios, reference.scale)

    has_spacing = (own.scale != 1).any() or any(axis.unit for axis in own.axes)
    has_position = own.has_position
    if labels.is_file:
        # A header often holds a default, such as 72 dpi, so it applies only to a crop of a calibrated image.
        has_level_shape = (image_shapes == first.shape)[:, is_spatial].all(axis=1).any()
        is_within_image = (
            np.abs(own_scale) * np.subtract(first.shape, 1) <= np.abs(fitted_scale) * first.shape
        ).all()
        is_calibrated = all(reference.axes[index].unit for index in own.spatial_axes)
        has_spacing = has_spacing and is_calibrated and is_within_image and not has_level_shape
        has_position = has_position and has_spacing
    scale = own_scale if has_spacing else fitted_scale
    translation = reference.translation + (scale - reference.scale) / 2
    if has_position:
        translation = np.where(is_spatial, own.translation * unit_ratios, translation)
    new_axes = [
        axis._replace(unit=axis.unit or own_axis.unit) if has_spacing else axis
        for axis, own_axis in zip(reference.axes, own.axes, strict=True)
    ]
    spatial = SpatialMetadata.from_scale_and_translation(new_axes, scale, translation)
    if shared_transform:
        shared_transform = shared_transform.select_axes(axes)
        spatial = shared_transform.invert().apply(spatial)
    return replace(labels, levels=[first._replace(spatial=spatial)], shared_transform=shared_transform)


def _get_unit_ratio(axis: Axis, reference: Axis) -> float:
    """Return the units of `reference` in one unit of `axis`, or 1 unless both are known lengths."""
    if axis.unit in MILLIMETERS_PER_UNIT and reference.unit in MILLIMETERS_PER_UNIT:
        return MILLIMETERS_PER_UNIT[axis.unit] / MILLIMETERS_PER_UNIT[reference.unit]
    return 1.0
