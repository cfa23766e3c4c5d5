"""Writing output files atomically, without replacing inputs."""

import errno
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ...io._atomic import write_atomically
from ...io._datasets.file_errors import FileError, wrap_file_errors
from .._output.errors import abort_on_error

# These errors abort the command, because every later write would fail too.
FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class ContentMismatchError(FileError):
    """An output exists, and its content differs from what this run would write."""


class OutputWriter:
    def __init__(
        self,
        input_paths: Iterable[Path | None],
        overwrite: bool,
        is_in_input_tree: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        """Even with `overwrite`, neither `input_paths` nor any path that `is_in_input_tree` is replaced."""
        self._overwrite = overwrite
        self._is_in_input_tree = is_in_input_tree
        self._input_ids: set[object] = set()
        self.register_inputs(input_paths)

    def register_inputs(self, input_paths: Iterable[Path | None]) -> None:
        self._input_ids.update([_get_file_id(path) for path in input_paths if path])

    def check_exists(self, path: Path) -> bool:
        """Return whether `path` exists. Raise `FileError` if it is an input."""
        if not os.path.lexists(path):
            return False
        if _get_file_id(path) in self._input_ids:
            raise FileError(path, "is an input, and is never replaced: choose another output")
        return True

    def write_files(self, contents: dict[Path, bytes]) -> bool:
        """Write `contents`, or nothing if any path must not be replaced. Return whether any file changed."""
        changed_paths = [path for path, content in contents.items() if not self._is_up_to_date(path, content)]
        for path in changed_paths:
            with wrap_file_errors(path):
                try:
                    self._write_file(path, contents[path])
                except OSError as error:
                    if error.errno not in FATAL_ERRNOS:
                        raise
                    with abort_on_error(path):
                        raise
        return bool(changed_paths)

    def _write_file(self, path: Path, content: bytes) -> None:
        """A concurrent run may create `path` at any time, so recheck an existing file before replacing it."""
        if not os.path.lexists(path):
            with suppress(FileExistsError):
                write_atomically(path, content, overwrite=False)
                return
        if not self._is_up_to_date(path, content):
            write_atomically(path, content, overwrite=self._overwrite)

    def _is_up_to_date(self, path: Path, content: bytes) -> bool:
        """Return whether `path` contains `content`. Raise if it differs and must not be replaced."""
        if not self.check_exists(path):
            return False
        with suppress(OSError):
            if path.stat().st_size == len(content) and path.read_bytes() == content:
                return True
        if self._is_in_input_tree(path):
            raise ContentMismatchError(
                path, "is inside the input directory, where no file is replaced: delete it first"
            )
        if not self._overwrite:
            raise ContentMismatchError(path, "exists with other content: pass --overwrite to replace it")
        return False


def _get_file_id(path: Path) -> object:
    """Return a key that is equal for all links and paths to the same file."""
    try:
        stat_result = path.stat()
    except OSError:
        return path.absolute()
    return (stat_result.st_dev, stat_result.st_ino) if stat_result.st_ino else path.resolve()
