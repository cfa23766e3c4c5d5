"""The options of a reader, and the checks that every reader makes before it allocates."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from .._messages import Argument
from ..errors import InvalidFileError, SizeLimitError, UnsupportedFileError

MAX_PIXELS = 40_000_000_000
"""The most pixels that a file may declare by default: a slide of 200,000 by 200,000."""

MAX_DEFLATE_RATIO = 1032
"""The highest compression ratio that a deflate stream can have."""


class TooManyPixelsError(SizeLimitError):
    """A header declares more than `max_pixels`."""


class ReadOptions(NamedTuple):
    """The options of `read`."""

    axes: tuple[int, ...] | None = None
    key: str | None = None
    rgb_ids: bool = False
    max_pixels: int = MAX_PIXELS
    threshold: float | None = None
    grey_ids: bool = False

    def check_pixel_limit(self, shape: Sequence[int]) -> None:
        shape = tuple(map(int, shape))
        if (pixel_count := math.prod(shape)) > self.max_pixels:
            raise TooManyPixelsError(
                t"its header declares {pixel_count:,} pixels, of shape {shape}, "
                t"and the limit is {self.max_pixels:,}: "
                t"to read it, pass {Argument('max_pixels', pixel_count)}",
                option="max_pixels",
            )

    def select_key(self, keys: Sequence[str]) -> str:
        """Return the one of a file's arrays that `key` names. Without `key`, there must be only one."""
        if not keys:
            raise UnsupportedFileError("holds no array of labels")
        key = keys[0] if self.key is None and len(keys) == 1 else self.key
        if key is None or key not in keys:
            raise UnsupportedFileError(
                t"holds the arrays {list(keys)}: name one of them, such as {Argument('key', keys[0])}",
                option="key",
            )
        return key


def check_file_size(declared_bytes: int, available_bytes: int) -> None:
    """Raise if a file is too short for the data that its header declares."""
    if declared_bytes > available_bytes:
        raise InvalidFileError(
            f"is truncated: it is too short for the {declared_bytes:,} bytes that its header declares"
        )


def read_to_checksum(stream: IO[bytes] | Any) -> None:
    """Read a compressed stream to its end, to verify its checksum. Corruption can lengthen the stream."""
    while stream.read(1 << 20):
        pass


def resolve_sidecar_path(header_path: Path, name: str) -> Path:
    """Return the path of the file `name` that a header refers to.

    It must be within the header's directory. Otherwise a crafted header could copy any file into a target.
    """
    directory = header_path.parent
    if Path(name).is_absolute() and Path(name).parent.resolve() == directory.resolve():
        name = Path(name).name
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise UnsupportedFileError(
            f"needs {name}, which is outside its directory: save the labels as one file"
        )
    if not (directory / name).is_file():
        raise InvalidFileError(f"needs {name}, which is not a file beside it")
    return directory / name
