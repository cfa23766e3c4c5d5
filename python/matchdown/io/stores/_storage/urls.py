"""The syntax of paths and URLs. This module does not need the `zarr` extra."""

import os
import re
from pathlib import Path

type PathOrUrl = str | os.PathLike[str]

# `Path` collapses the two slashes of a URL into one. A single letter is a Windows drive, not a scheme.
URL_PATTERN = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://?(.*)")
ZIP_SUFFIXES = (".zarr.zip", ".ozx")


def split_at_file(path: Path, suffixes: tuple[str, ...]) -> tuple[Path, str] | None:
    """Return the file with one of `suffixes` that `path` names or continues into, and the remaining path."""
    for file in (path, *path.parents):
        if file.name.lower().endswith(suffixes) and file.is_file():
            return file, "/".join(path.relative_to(file).parts)
    return None
