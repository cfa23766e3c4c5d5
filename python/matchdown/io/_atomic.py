"""Atomic writes: a file appears complete or not at all."""

import os
from pathlib import Path

from .._messages import Argument
from ..errors import OutputExistsError


def write_atomically(path: Path, content: bytes, *, overwrite: bool) -> None:
    """Write a temporary file beside `path` and rename it. Create any missing parent directories.

    Without `overwrite`, an existing file is kept, even if another process creates it concurrently.
    """
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".matchdown-{os.urandom(8).hex()}.partial")
    try:
        temporary_path.write_bytes(content)
        if overwrite:
            temporary_path.replace(path)
        else:
            _link_exclusively(temporary_path, path)
    except FileExistsError:
        raise make_exists_error(path) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def make_exists_error(path: Path) -> OutputExistsError:
    message = t"{path} exists: pass {Argument('overwrite', True)} to replace it"
    return OutputExistsError(message, path=path, option="overwrite")


def _link_exclusively(temporary_path: Path, path: Path) -> None:
    """Publish `temporary_path` as `path`, which must not exist. Unlike a rename, a link never replaces."""
    try:
        os.link(temporary_path, path)
    except FileExistsError:
        raise
    except OSError:
        # FAT and some network shares have no hard links, so reserve `path` with an empty file.
        path.touch(exist_ok=False)
        try:
            temporary_path.replace(path)
        except BaseException:
            path.unlink()
            raise
