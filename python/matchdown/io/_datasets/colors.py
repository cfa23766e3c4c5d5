"""Labels that are specified by color, and their ids in a file."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...errors import InvalidOptionError
from .._file import LabelFile


class Color(NamedTuple):
    """A color written as #804080 or 128,64,128. Run manifests store it as a list, so keep the field order."""

    rgb: tuple[int, ...]
    may_be_ids: bool
    """Whether it was written as three distinct integers, which can also denote three label ids."""

    def __str__(self) -> str:
        return f"#{bytes(self.rgb).hex()}"


def resolve_label_ids(
    labels: Iterable[int | Color], file: LabelFile | None, *, has_channels: bool = False
) -> tuple[Any, ...]:
    """Return the ids of `labels` in `file`, which is None for a store. With channels, a color is a tuple."""
    label_ids: list[Any] = []
    for label in labels:
        if not isinstance(label, Color):
            label_ids.append(label)
        elif has_channels:
            label_ids.append(label.rgb)
        else:
            label_ids.extend(_resolve_color(label, file))
    return tuple(label_ids)


def _resolve_color(color: Color, file: LabelFile | None) -> Iterable[int]:
    red, green, blue = color.rgb
    if file and file.rgb == "colour":
        return [red + (green << 8) + (blue << 16)]
    palette = None if file is None else file.palette
    indices = [] if palette is None else np.flatnonzero((palette == color.rgb).all(axis=1)).tolist()
    if color.may_be_ids and indices:
        raise InvalidOptionError(
            f"has the colour {red},{green},{blue} in its palette: write '{color}' for that colour, "
            f"or {red} {green} {blue} for three labels"
        )
    if color.may_be_ids:
        return color.rgb
    if palette is not None:
        return indices
    if file and file.rgb == "grey":
        return [red] if red == green == blue else []
    raise InvalidOptionError(f"has no colours, so {color} matches no label: specify labels as integer ids")
