"""The headers that `list_dropped_metadata` inspects. Their formats' libraries may not be installed."""

from typing import Any, NamedTuple

from .._file import LabelFile


class PillowHeader(NamedTuple):
    """The header of a PNG, GIF, BMP or JPEG file."""

    transparency: int | bytes | tuple[int, ...] | None = None
    """As in Pillow: the transparent value, or an alpha for each palette index."""
    exif_orientation: int = 1

    @property
    def transparent_index(self) -> int | None:
        """The transparent value, if it is one 8-bit index, which is all that a GIF can store."""
        return self.transparency if isinstance(self.transparency, int) and self.transparency < 256 else None


class Hdf5Header(NamedTuple):
    key: str
    tags_by_name: dict[str, dict[str, Any]]
    unread_keys: tuple[str, ...] = ()
    """The attributes that give the source's spacing or position, and that no target keeps."""


class NrrdHeader(NamedTuple):
    fields: dict[str, Any]
    pairs: dict[str, str]
    names: str


def get_exif_orientation(file: LabelFile) -> int:
    """Return the tag, from 1 to 8, by which viewers rotate or mirror the stored pixels. 1 is no transform."""
    return int(getattr(file._header, "exif_orientation", 1))
