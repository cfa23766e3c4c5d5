"""Reads HDF5 datasets."""

from dataclasses import replace
from pathlib import Path
from typing import Any, override

from ...._chunked.reader import Reader
from ...._extras import require
from ...._typing import IntOrSequence
from ....errors import SourceNotFoundError, UnsupportedFileError
from .._image import MultiscaleImage
from .._single_array import describe_array_object
from .._storage.store_path import Json, StorePath
from .._storage.urls import split_at_file
from . import FORMATS
from .protocol import StoreDriver


class Hdf5Driver(StoreDriver):
    @override
    def open_image(
        self, directory: StorePath, metadata: Json, axes: IntOrSequence | None
    ) -> MultiscaleImage | None:
        if not directory.local or not (location := split_at_file(directory.local, FORMATS["HDF5"].suffixes)):
            return None
        array = PicklableDataset(*location)
        return replace(
            describe_array_object(array.dataset, axes, {}, Reader(array, directory)), directory=directory
        )


class PicklableDataset:
    """A dataset that each process reopens, because an h5py dataset cannot be pickled."""

    def __init__(self, file: Path, key: str) -> None:
        h5py = require("h5py", "zarr")
        root = h5py.File(file, "r")
        if (node := root.get(key or "/")) is None:
            if target := _get_link_target(root, key):
                raise SourceNotFoundError(
                    f"{key!r} in {file} is a link to {target}, which cannot be opened", path=file
                )
            raise SourceNotFoundError(f"{file} has no dataset or group {key!r}", path=file)
        if isinstance(node, h5py.Group):
            key = _find_only_dataset(file, key, node)
            node = root[key]
        self._file = file
        # Behind an external link, `node.name` is a path in another file, so workers resolve `key` again.
        self._key = key
        self.dataset = node
        self.shape = node.shape
        self.dtype = node.dtype
        self.chunks = node.chunks

    def __getitem__(self, box: Any) -> Any:
        return self.dataset[box]

    def __reduce__(self) -> tuple[Any, ...]:
        return PicklableDataset, (self._file, self._key)


def _find_only_dataset(file: Path, group_key: str, group: Any) -> str:
    """Return the key of the only dataset with 2 or more axes in `group`, at any depth."""
    from ..._formats.hdf5 import list_datasets  # It imports h5py, which is optional.

    keys = [f"{group_key}/{name}".lstrip("/") for name in list_datasets(group)]
    if len(keys) != 1:
        advice = ": pass one of " + ", ".join(f"{file}/{key}" for key in keys) if keys else ""
        raise UnsupportedFileError(f"{file / group_key} contains {len(keys)} arrays{advice}", path=file)
    return keys[0]


def _get_link_target(root: Any, key: str) -> str | None:
    """Return the target of a soft or external HDF5 link."""
    link = root.get(key, getlink=True)
    return f"{getattr(link, 'filename', '')}{link.path}" if hasattr(link, "path") else None
