"""Recognizes stores by their paths. This module does not need the `zarr` extra."""

import os
from pathlib import Path

from ._formats import FORMATS
from ._formats import STORE_SUFFIXES as STORE_SUFFIXES
from ._storage.urls import URL_PATTERN, ZIP_SUFFIXES, PathOrUrl, split_at_file


def is_store(path: PathOrUrl) -> bool:
    """Return whether `path` is a URL, or a Zarr, N5, precomputed or HDF5 store on this machine.

    Parameters
    ----------
    path
        A path or a URL. A URL is not contacted.

    Returns
    -------
    True if `write_pyramid` is the function to read it.

    Examples
    --------
    >>> from matchdown.io import stores
    >>> stores.is_store("mask.png"), stores.is_store("s3://bucket/cells.zarr")
    (False, True)
    """
    local_path = Path(path)
    if URL_PATTERN.match(os.fspath(path)) or split_at_file(local_path, ZIP_SUFFIXES):
        return True
    return any(store_format.matches_local_path(local_path) for store_format in FORMATS.values())


def is_store_name(destination: PathOrUrl) -> bool:
    """Return whether `destination`, which need not exist, is a URL or has a store's suffix in any part."""
    return bool(URL_PATTERN.match(os.fspath(destination))) or any(
        part.lower().endswith(STORE_SUFFIXES) for part in Path(destination).parts
    )
