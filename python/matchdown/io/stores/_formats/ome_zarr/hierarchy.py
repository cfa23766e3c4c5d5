"""Writing the Zarr groups of a label image, and the list in its `labels` group."""

from collections.abc import Callable, Sequence

from ..._storage.lock import RunLock
from ..._storage.store_path import Json, StorePath
from ..zarr_common.ancestors import read_ancestor
from .consolidated import ConsolidatedGroup
from .metadata import get_ome_attributes, with_ome_attributes


def ensure_group(lock: RunLock, directory: StorePath, zarr_format: int) -> None:
    if zarr_format == 2:
        lock.update_json(directory, ".zgroup", lambda old: None if old else {"zarr_format": 2})
    else:
        lock.update_json(directory, "zarr.json", lambda old: None if old else _make_group({}))


def update_attributes(
    lock: RunLock,
    directory: StorePath,
    zarr_format: int,
    update: Callable[[Json], Json | None],
    new_levels: Sequence[str] = (),
) -> None:
    """Replace the attributes of a group, unless `update` returns None.

    Zarr 3 keeps the group's own consolidated metadata in the same file, so that gets `new_levels` at once.
    """

    def update_node(old: Json | None) -> Json | None:
        attributes = update((old or {}).get("attributes", {}))
        if attributes is None:
            return None
        node = (old or {}) | _make_group(attributes)
        return ConsolidatedGroup(directory, 3).add_levels(node, new_levels)

    if zarr_format == 2:
        lock.update_json(directory, ".zattrs", lambda old: update(old or {}))
    else:
        lock.update_json(directory, "zarr.json", update_node)


def add_to_labels_group(lock: RunLock, labels: StorePath, name: str, zarr_format: int, version: str) -> None:
    def add_name(attributes: Json) -> Json | None:
        names = get_ome_attributes(attributes, zarr_format).get("labels", [])
        return (
            None
            if name in names
            else with_ome_attributes(attributes, zarr_format, {"labels": [*names, name]}, version)
        )

    if add_name((read_ancestor(labels) or {}).get("attributes", {})) is not None:
        update_attributes(lock, labels, zarr_format, add_name)


def _make_group(attributes: Json) -> Json:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}
