"""Errors that are attributed to one file, so that a batch can record them and continue."""

from collections.abc import Iterator
from contextlib import contextmanager
from string.templatelib import Template

from ..._messages import Message

# The exception types that an invalid or unreadable file can raise.
FILE_ERROR_TYPES = (OSError, ValueError, TypeError, MemoryError)


class FileError(Exception):
    """Processing the file at `path` has failed. `reason` does not repeat the path."""

    def __init__(self, path: object, reason: str | Template | BaseException) -> None:
        self.path = str(path)
        self.reason = Message(reason)
        super().__init__(self.path, self.reason)


@contextmanager
def wrap_file_errors(path: object) -> Iterator[None]:
    """Re-raise an exception of `FILE_ERROR_TYPES` as a `FileError` for `path`."""
    try:
        yield
    except FILE_ERROR_TYPES as error:
        if isinstance(error, OSError) and error.strerror:
            raise FileError(path, error.strerror) from error
        if isinstance(error, MemoryError):
            raise FileError(path, "does not fit in memory") from error
        raise FileError(path, error) from error
