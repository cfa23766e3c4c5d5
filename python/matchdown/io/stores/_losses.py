"""The result of `compare` for one level of a store."""

from typing import NamedTuple

from ..._options.schema import Preserve
from ..._typing import Array, Shape


class LevelLosses(NamedTuple):
    """What one level of an existing pyramid loses. Merged regions and fragments are not counted.

    Examples
    --------
    >>> from matchdown.io.stores import LevelLosses
    >>> LevelLosses._fields[2:4]
    ('n_regions', 'n_lost')
    """

    path: str
    """The level's path within the store."""
    shape: Shape
    """The shape of the level's array."""
    n_regions: int
    """Regions in the first level."""
    n_lost: int
    """Regions that this level does not keep."""
    lost_labels: Array
    """The labels, other than background, that have no cell over any of their own pixels. Sorted."""
    lower_bound: int
    """Regions that every target on its grid must lose."""
    n_lost_by_matchdown: int
    """Regions that `write_pyramid` would lose with the same options."""
    preserve: Preserve
    """The objective that `write_pyramid` would use. It is "auto" only if the maps differ in it."""
    n_object_pixels: int
    """The first level's foreground: its pixels that are neither background nor ignored."""
    n_target_object_pixels: int
    """The first level's pixels under this level's foreground."""
    n_target_object_pixels_by_matchdown: int
    """The first level's pixels under the foreground that `write_pyramid` would write."""
