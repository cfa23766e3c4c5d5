"""Opens Zarr arrays, for reading and for encoding."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorstore as ts

from ....._chunked.cancellation import wait_for_request
from ....._chunked.reader import Reader, get_error_cause
from ....._extras import require
from .....errors import SourceNotFoundError, UnsupportedFileError
from ..._storage.store_path import Json, StorePath, ZipPath

ARRAY_METADATA_KEYS = {2: ".zarray", 3: "zarr.json"}
TENSORSTORE_DRIVERS = {2: "zarr", 3: "zarr3"}


def open_zarr_array(directory: StorePath, zarr_format: int) -> Any:
    """Open an array with TensorStore, which is faster, unless only zarr-python supports its metadata."""
    key = ARRAY_METADATA_KEYS[zarr_format]
    spec = {"driver": TENSORSTORE_DRIVERS[zarr_format]}
    if (metadata := directory.read_json(key)) is None:
        raise SourceNotFoundError(f"{directory / key} does not exist", path=directory / key)
    if isinstance(directory, ZipPath):
        return require("zarr", "zarr").open_array(**directory.get_zarr_arguments(), mode="r")
    # First open a copy of the metadata in memory, to tell an unsupported codec from an I/O error.
    memory = wait_for_request(ts.KvStore.open("memory://"), directory)
    wait_for_request(memory.write(key, json.dumps(metadata)), directory)
    try:
        wait_for_request(ts.open(spec, kvstore=memory, open=True), directory)
    except ValueError as error:
        return _open_with_zarr_python(directory, metadata, get_error_cause(error))
    with directory.translate_errors("open"):
        return wait_for_request(ts.open(spec, kvstore=directory.kvstore, open=True), directory)


def _open_with_zarr_python(directory: StorePath, metadata: Json, tensorstore_cause: str) -> Any:
    zarr = require("zarr", "zarr")
    from ..._storage.zarr_python_store import open_remote_array

    try:
        if directory.local:
            return zarr.open_array(**directory.get_zarr_arguments(), mode="r")
        return open_remote_array(directory, metadata)
    except (ValueError, LookupError, TypeError) as error:
        raise UnsupportedFileError(
            f"cannot open {directory}. zarr-python reports: {error}. "
            f"TensorStore reports: {tensorstore_cause}",
            path=directory,
        ) from error


def open_zarr_reader(directory: StorePath, zarr_format: int) -> Reader:
    return Reader(open_zarr_array(directory, zarr_format), directory)


def open_zarr_output(metadata: Json, axis_order: Sequence[int], kvstore: ts.KvStore) -> ts.TensorStore:
    """Open the Zarr array that `metadata` describes. `axis_order` maps its axes to the source's."""
    spec = {"driver": TENSORSTORE_DRIVERS[metadata["zarr_format"]], "metadata": metadata}
    array = ts.open(spec, kvstore=kvstore, open=True, assume_metadata=True).result()
    return array.transpose(np.argsort(axis_order).tolist())
