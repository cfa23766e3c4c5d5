"""The functions of a format's module. Their error messages omit the file's name, which the caller adds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from .._file import LabelFile
from .._read_options import ReadOptions


class Decoder(Protocol):
    """What every format provides."""

    def read(self, path: Path, options: ReadOptions, /) -> LabelFile:
        """Return the stored values and the header. Call `options.check_pixel_limit` before allocating."""


class Codec(Decoder, Protocol):
    """A format that can be written too."""

    def encode(self, file: LabelFile, path: Path, /) -> dict[Path, bytes]:
        """Return the content of each file to write, with `path` last. Equal input gives equal bytes."""


class MultiscaleCodec(Codec, Protocol):
    """A format with several levels in one file, and whose images may span several files."""

    def encode_pyramid(
        self, source: LabelFile, levels: Sequence[LabelFile], path: Path, /
    ) -> dict[Path, bytes]:
        """Return any sidecar files, and then the one file that holds `source` and its coarser `levels`."""

    def find_primary_file(self, path: Path, /) -> Path:
        """Return the first of the files that hold one image together with `path`."""
