"""Opens a path, a URL or an array object as a `MultiscaleImage`."""

import os
from typing import Any

from ..._arrays.spatial_axes import SpatialAxes
from ..._chunked.limits import check_array_shape
from ..._messages import Argument
from ..._typing import IntOrSequence
from ...errors import InvalidOptionError, SourceNotFoundError
from ._formats import FORMATS, StoreFormat, find_format_by_prefix, find_single_file_format
from ._formats.zarr_common.nodes import read_first_json
from ._image import MultiscaleImage
from ._single_array import describe_array_object
from ._storage.store_path import Json, StorePath, parse_store_path


def open_source(source: Any, axes: IntOrSequence | None, spatial_arguments: Json) -> MultiscaleImage:
    """`spatial_arguments` has the caller's `axis_names`, `spacing`, `offset` and `unit`, for an array."""
    if not isinstance(source, str | os.PathLike):
        return describe_array_object(source, axes, spatial_arguments)
    if spatial_arguments:
        raise InvalidOptionError(
            f"a store has its own {' and '.join(spatial_arguments)}: "
            "to override them, pass its array as the source",
            path=source,
            option=next(iter(spatial_arguments)),
        )
    directory = parse_store_path(source)
    image = _open_store(directory, axes, find_format_by_prefix(source))
    for level in image.levels:
        check_array_shape(level.shape, directory / level.path)
    if axes is not None and SpatialAxes(image.space.shape, axes).axes != image.space.axes:
        raise InvalidOptionError(
            t"{directory} names its axes, {image.names}, which conflicts with {Argument('axes', axes)}",
            path=directory,
            option="axes",
        )
    return image


def _open_store(
    directory: StorePath, axes: IntOrSequence | None, required_format: StoreFormat | None
) -> MultiscaleImage:
    """Try each format that defines the first metadata key that exists, in the order of `FORMATS`."""
    file_format = find_single_file_format(directory.local) if directory.local else None
    if file_format and (image := file_format.load_driver().open_image(directory, {}, axes)):
        return image
    candidates = (
        [required_format] if required_format else [row for row in FORMATS.values() if row.metadata_keys]
    )
    keys = dict.fromkeys(key for store_format in candidates for key in store_format.metadata_keys)
    if metadata_file := read_first_json(directory, keys):
        key, metadata, _ = metadata_file
        for store_format in candidates:
            if key in store_format.metadata_keys and (
                image := store_format.load_driver().open_image(directory, metadata, axes)
            ):
                return image
    format_names = ", ".join(store_format.name for store_format in candidates)
    raise SourceNotFoundError(
        f"{directory} is not a store in any of the formats {format_names}", path=directory
    )
