"""The conventional attributes of HDF5, Zarr and N5 arrays, which file readers and stores share."""

import json
from collections.abc import Mapping
from typing import Any

from ..errors import InvalidFileError

# The attributes in which other tools store the pixel size, by precedence.
SPACING_KEYS = ("spacing", "voxel_size", "resolution", "element_size_um")


def parse_axis_tags(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the entry for each axis in ilastik's attribute `axistags`, or none if it is absent."""
    value = attributes.get("axistags", {"axes": []})
    try:
        tags = (json.loads(value) if isinstance(value, str | bytes) else value)["axes"]
        return [tag | {"key": str(tag["key"])} for tag in tags]
    except (ValueError, LookupError, TypeError) as error:
        raise InvalidFileError(f"axistags must be JSON with a key for each axis, not {value!r}") from error
