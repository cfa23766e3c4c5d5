"""Describes an array without multiscale metadata as an image of one level."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arrays.array_types import get_axis_metadata
from ..._arrays.axis_inference import infer_spatial_axes
from ..._arrays.backends import get_backend
from ..._arrays.labels import as_labels
from ..._arrays.spatial_axes import SpatialAxes
from ..._chunked.reader import Reader
from ..._messages import Argument
from ..._options.levels import parse_level
from ..._spatial.axis_names import get_axis_type, is_non_spatial
from ..._spatial.metadata import Axis, SpatialMetadata
from ..._spatial.units import normalize_unit
from ..._typing import IntOrSequence, Shape
from ...errors import InvalidFileError, InvalidLabelsError, InvalidOptionError
from .._array_attributes import SPACING_KEYS, parse_axis_tags
from ._image import MultiscaleImage, StoredLevel
from ._storage.store_path import Json, StorePath


def describe_array_object(
    array: Any, spatial_axes: IntOrSequence | None, spatial_arguments: Json, reader: Reader | None = None
) -> MultiscaleImage:
    """Describe an array of any library. `spatial_arguments` take precedence over its own attributes.

    Their key "is_file" marks them as those of a label file's header, and not the caller's own.
    """
    backend = get_backend(array)
    attributes = backend.get_attributes(array)
    axis_metadata = get_axis_metadata(array)
    names = backend.get_dimension_names(array)
    if backend.needs_conversion(array):
        array = as_labels(array, "source")
    names = spatial_arguments.get("axis_names", names if any(names or ()) else _get_tag_names(attributes))
    if names is not None and len(names) != len(array.shape):
        raise InvalidOptionError(
            f"axis_names must name each axis of shape {array.shape}, not {names!r}", option="axis_names"
        )
    reader = reader or Reader(array)
    if names is None and spatial_axes is None:
        # This raises if the shape is ambiguous, as for a batch or a color image.
        infer_spatial_axes(reader.shape, reader.dtype, axis_metadata, None, None, parse_level(2, None))
    image = describe_single_array(reader, names, spatial_axes, attributes | spatial_arguments)
    return replace(image, is_file=spatial_arguments.get("is_file", False))


def describe_single_array(
    reader: Reader,
    names: Sequence[Any] | None,
    spatial_axes: IntOrSequence | None,
    attributes: Json,
    directory: StorePath | None = None,
    zarr_format: int | None = None,
) -> MultiscaleImage:
    """Describe an array from its axis `names`, and from the conventional keys of `attributes`."""
    names = names or attributes.get("axis_names") or _get_tag_names(attributes)
    if names and len(names) != reader.ndim:
        raise InvalidFileError(f"the axis names {names} do not match shape {reader.shape}", path=directory)
    axes = _infer_axes(reader.shape, names, spatial_axes)
    spatial_indices = [index for index, axis in enumerate(axes) if axis.is_spatial]

    def get_axis_values(keys: Sequence[str], default: Any) -> list[Any]:
        """Expand the first of `keys` that is set to one value for each axis."""
        key = next((key for key in keys if attributes.get(key) is not None), keys[0])
        entries: list[Any] = np.ravel(attributes.get(key, default)).tolist()
        if key == "element_size_um" and (names or len(entries) > len(axes)):
            # Its order is Z, Y, X, whatever the array's order, and Fiji also gives a 2D array three entries.
            sizes = dict(zip("xyz", reversed(entries), strict=False))
            if all(axes[index].name in sizes for index in spatial_indices):
                return [sizes.get(axis.name, default) for axis in axes]
        if len(entries) == len(axes):
            return entries
        if len(entries) == 1:
            entries *= len(spatial_indices)
        if len(entries) != len(spatial_indices):
            raise InvalidOptionError(
                f"{key} must have an entry for each of {len(spatial_indices)} spatial axes, not {entries}",
                path=directory,
                option=key,
            )
        values = dict(zip(spatial_indices, entries, strict=True))
        return [values.get(index, default) for index in range(len(axes))]

    units = get_axis_values(["unit", "units"], "um" if "element_size_um" in attributes else "")
    for index in spatial_indices:
        if unit := units[index]:
            spelling = unit.decode() if isinstance(unit, bytes) else str(unit)
            axes[index] = axes[index]._replace(unit=normalize_unit(spelling))
    scale = np.array(get_axis_values(SPACING_KEYS, 1), float)
    translation = np.array(get_axis_values(["offset"], 0), float)
    if not (np.isfinite(scale).all() and scale.all() and np.isfinite(translation).all()):
        raise InvalidOptionError(
            f"spacing must be finite and nonzero, and offset finite, "
            f"not {scale.tolist()} and {translation.tolist()}",
            path=directory,
            option="spacing" if np.isfinite(translation).all() else "offset",
        )
    spatial = SpatialMetadata.from_scale_and_translation(axes, scale, translation)
    spatial = replace(spatial, has_position=attributes.get("offset") is not None)
    level = StoredLevel("", reader.shape, spatial, lambda: reader)
    return MultiscaleImage([level], directory, zarr_format=zarr_format)


def _get_tag_names(attributes: Json) -> list[str] | None:
    return [tag["key"] for tag in parse_axis_tags(attributes)] or None


def _infer_axes(
    shape: Shape, axis_names: Sequence[Any] | None, spatial_axes: IntOrSequence | None
) -> list[Axis]:
    """Return axes with OME-Zarr's names and types."""
    names = [str(name or "").lower() for name in axis_names or [""] * len(shape)]
    # xarray names an unnamed axis `dim_0`.
    names = ["" if name.startswith("dim_") else name for name in names]
    spatial_indices = (
        _find_spatial_indices(names) if spatial_axes is None else SpatialAxes(shape, spatial_axes).axes
    )
    other_indices = [index for index in range(len(shape)) if index not in spatial_indices]
    if len(spatial_indices) > 3:
        raise InvalidLabelsError(
            t"the source has shape {shape}, and does not declare which axes are spatial: "
            t"pass {Argument('axes')}",
            option="axes",
        )
    if len(spatial_indices) < 2 or len(other_indices) > 2:
        raise InvalidLabelsError(
            f"the source needs 2 or 3 spatial axes and at most 2 others, "
            f"not {spatial_indices} of shape {shape}"
        )
    letters = [names[index] for index in spatial_indices]
    if len(set(letters) & set("zyx")) < len(spatial_indices):
        letters = list("zyx"[-len(spatial_indices) :])
    axes = {index: Axis(letter, "space") for index, letter in zip(spatial_indices, letters, strict=True)}
    # OME-Zarr allows one time axis and one channel axis, so any other axis gets an unused type.
    unused_types = ["time", "channel"]
    for index in sorted(other_indices, key=lambda index: (not is_non_spatial(names[index]), -index)):
        implied_type = get_axis_type(names[index])
        axis_type = implied_type if implied_type and implied_type in unused_types else unused_types[-1]
        axes[index] = Axis(axis_type[0], axis_type)
        unused_types.remove(axis_type)
    return [axes[index] for index in range(len(shape))]


def _find_spatial_indices(names: list[str]) -> Shape:
    """An axis with an empty name is spatial. An unknown name is an error."""
    if unknown_names := [name for name in names if name and get_axis_type(name) is None]:
        raise InvalidLabelsError(
            t"the source's axes are {names}, and {unknown_names[0]!r} is not known to be time, "
            t"channels or space: pass the spatial axes, such as "
            t"{Argument('axes', tuple(range(len(names)))[-2:])}",
            option="axes",
        )
    return tuple(index for index, name in enumerate(names) if not is_non_spatial(name))
