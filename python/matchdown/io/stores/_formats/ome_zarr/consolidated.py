"""Zarr's consolidated metadata, which is a group's copy of the metadata of all its descendants.

If it is stale, readers miss new levels, or read deleted ones as zeros. Reconsolidating
would read a whole plate for each label image, so only the entries of the changed images are updated.
"""

import posixpath
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from ..._storage.store_path import Json, StorePath
from ..zarr_common.nodes import read_zarr_node
from .metadata import get_level_paths, read_ome

EMPTY_CONSOLIDATED_METADATA = {"kind": "inline", "must_understand": False, "metadata": {}}
V2_METADATA_KEYS = (".zgroup", ".zarray", ".zattrs")

# For each label image, the paths of the levels that it may have had.
type ChangedImages = Mapping[StorePath, Iterable[str]]


class ConsolidatedGroup(NamedTuple):
    """A group that may have consolidated metadata."""

    directory: StorePath
    zarr_format: int

    def refresh(self, images: ChangedImages) -> None:
        """Copy the current metadata of `images`. That is idempotent, so it needs no lock."""
        if self.zarr_format == 2:
            self.directory.update_json(".zmetadata", partial(self._update_v2, images))
        else:
            self.directory.update_json("zarr.json", partial(self._update_v3, images))

    def _update_v2(self, images: ChangedImages, old: Json | None) -> Json | None:
        if old is None:
            return None
        listed, unlisted = self._classify_nodes(images)
        files = dict(old["metadata"])
        obsolete = _find_obsolete_nodes(map(posixpath.dirname, files), unlisted)
        files = {key: content for key, content in files.items() if posixpath.dirname(key) not in obsolete}
        for path in listed:
            for name in V2_METADATA_KEYS:
                files[posixpath.normpath(f"{path}/{name}")] = (self.directory / path).read_json(name)
        return old | {"metadata": _sort_entries(files)}

    def add_levels(self, node: Json, paths: Iterable[str]) -> Json:
        """Return this group's Zarr 3 `node` with entries for its levels at `paths`, if it is consolidated."""
        if not node.get("consolidated_metadata"):
            return node
        return self._replace_entries(node, self._find_nodes(self.directory, paths), set())

    def _update_v3(self, images: ChangedImages, old: Json | None) -> Json | None:
        if not old or not old.get("consolidated_metadata"):
            return None
        return self._replace_entries(old, *self._classify_nodes(images))

    def _replace_entries(self, group: Json, listed: set[str], unlisted: set[str]) -> Json:
        nodes = dict(group["consolidated_metadata"]["metadata"])
        nodes |= dict.fromkeys(_find_obsolete_nodes(nodes, unlisted))
        for path in listed - {"."}:
            node = nodes[path] = read_zarr_node(self.directory / path)
            if node and node["node_type"] == "group":
                node["consolidated_metadata"] = EMPTY_CONSOLIDATED_METADATA
        consolidated = group["consolidated_metadata"] | {"metadata": _sort_entries(nodes)}
        return group | {"consolidated_metadata": consolidated}

    def _classify_nodes(self, images: ChangedImages) -> tuple[set[str], set[str]]:
        """Return the published levels with their groups, and the other levels with theirs."""
        listed, unlisted = set[str](), set[str]()
        for image, former_paths in images.items():
            listed |= self._find_nodes(image, get_level_paths(read_ome(image)))
            unlisted |= self._find_nodes(image, former_paths)
        return listed, unlisted - listed

    def _find_nodes(self, image: StorePath, paths: Iterable[str]) -> set[str]:
        """Return the levels at `paths` of `image` and the groups above them, relative to this group."""
        image = image if self.directory.contains(image) else image.resolve()
        nodes = (node for path in paths for node in (image / path, *(image / path).parents))
        return set(map(self.directory.get_relative_path, filter(self.directory.contains, nodes)))


def _find_obsolete_nodes(nodes: Iterable[str], unlisted: set[str]) -> set[str]:
    """Return the `unlisted` nodes, except for groups that also hold other arrays, such as coordinates."""
    return unlisted - {posixpath.dirname(node) for node in nodes if node not in unlisted}


def _sort_entries(entries: Json) -> Json:
    """Drop the entries that are None. Zarr expects the members of each group to be adjacent."""
    keys = sorted(entries, key=lambda key: (key.count("/"), key))
    return {key: entries[key] for key in keys if entries[key] is not None}
