"""Reads the metadata of Zarr groups and arrays."""

from collections.abc import Iterable

from .....errors import AccessDeniedError, InvalidFileError
from ..._storage.store_path import Json, StorePath
from .. import FORMATS


def read_first_json(directory: StorePath, keys: Iterable[str]) -> tuple[str, Json, bool] | None:
    """Return the first of the alternative `keys` that exists, its content, and whether another was denied.

    A web server may answer 403 for a missing key, as S3 does without the permission to list. So on read-only
    storage a denied key is skipped, but its error is raised unless a later key is found.
    """
    denial = None
    for key in keys:
        try:
            if (document := _read_metadata(directory, key)) is not None:
                return key, document, denial is not None
        except PermissionError as error:
            if directory.is_writable:
                raise
            denial = denial or error
    if denial:
        raise denial
    return None


def _read_metadata(directory: StorePath, key: str) -> Json | None:
    try:
        return directory.read_json(key)
    except PermissionError as error:
        raise AccessDeniedError(t"{error} (key {key!r})", path=directory / key) from error


def read_zarr_node(directory: StorePath) -> Json | None:
    """Return the metadata of a group or array, with the `node_type` and `attributes` of Zarr 3."""
    if (metadata_file := read_first_json(directory, FORMATS["Zarr"].metadata_keys)) is None:
        return None
    key, node, was_denied = metadata_file
    if key == "zarr.json":
        if not node.keys() >= {"zarr_format", "node_type"}:
            raise InvalidFileError(
                f"{directory / key} lacks the zarr_format or node_type of Zarr", path=directory / key
            )
        return {"attributes": {}} | node
    try:
        attributes = _read_metadata(directory, ".zattrs")
    except PermissionError:
        if not was_denied:
            raise
        attributes = None
    return node | {"node_type": key.removeprefix(".z"), "attributes": attributes or {}}


def read_optional_node(directory: StorePath) -> Json | None:
    """Like `read_zarr_node`, but a denial means absence on a web server that denies every missing key."""
    try:
        return read_zarr_node(directory)
    except PermissionError:
        if directory.is_writable or not _is_missing_key_denied(directory.parents[0]):
            raise
    return None


def _is_missing_key_denied(directory: StorePath) -> bool:
    try:
        directory.read(".matchdown-missing-key")
    except PermissionError:
        return True
    return False
