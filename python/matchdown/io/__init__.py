"""Label files, read and written without changing an id or a position in space. They need the `io` extra."""

from . import stores
from ._api import read, read_stack, write, write_pyramid
from ._file import LabelFile
from ._read_options import MAX_PIXELS

__all__ = ["MAX_PIXELS", "LabelFile", "read", "read_stack", "stores", "write", "write_pyramid"]
