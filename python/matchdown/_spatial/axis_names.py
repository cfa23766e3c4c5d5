"""The type of an axis, by its name. In-memory arrays and stores share this table."""

from typing import Literal

type AxisType = Literal["space", "time", "channel"]

_NAMES_BY_TYPE: dict[AxisType, tuple[str, ...]] = {
    "time": ("t", "time", "times", "timepoint", "frame", "frames"),
    "channel": ("c", "c^", "ch", "channel", "channels", "band"),
    "space": ("z", "y", "x", "plane", "slice", "row", "col", "column", "depth", "height", "width"),
}
AXIS_TYPES = {name: axis_type for axis_type, names in _NAMES_BY_TYPE.items() for name in names}
"""The type of each known axis name, in lower case."""


def get_axis_type(name: str) -> AxisType | None:
    """Return the type of the axis called `name`, in any case, or None if the name is unknown."""
    return AXIS_TYPES.get(name.lower())


def is_non_spatial(name: str) -> bool:
    """Return whether `name` denotes time or channels, which are not pooled by default."""
    return get_axis_type(name) in ("time", "channel")
