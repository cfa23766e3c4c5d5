"""The interfaces that a store format implements."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from ...._chunked.blocks import Box
from ...._chunked.reader import Reader
from ...._spatial.grid import Grid
from ...._typing import IntOrSequence, Shape
from .._image import MultiscaleImage
from .._storage.lock import RunLock
from .._storage.store_path import Json, StorePath
from .ome_zarr.consolidated import ConsolidatedGroup
from .output import OutputArray

# The index of a level and the id of the run. `get_level_paths` must not reuse such a path.
STAGED_PATH_PATTERN = re.compile(r"\d+-[0-9a-f]{8}")

# Yields the key and the content of each file under a box of the first level.
type FileCopier = Callable[[Box], Iterator[tuple[str, bytes]]]


class StoredChunks(NamedTuple):
    chunk_shape: Shape
    indices: set[Shape]
    fill_value: Any


class StoreDriver(Protocol):
    def open_image(
        self, directory: StorePath, metadata: Json, axes: IntOrSequence | None
    ) -> MultiscaleImage | None:
        """Open a store, or return None if it has another format with the same `metadata_keys`.

        `metadata` is the content of the first of those keys that exists, and `axes` is the caller's option.
        """


class MultiscaleDriver(StoreDriver, Protocol):
    def list_stored_chunks(self, image: MultiscaleImage, level_index: int) -> StoredChunks:
        """List the chunks of a level of an image that this driver has opened, without decoding any."""

    def create_writer(
        self, source: MultiscaleImage, reader: Reader, directory: StorePath, in_place: bool
    ) -> PyramidWriter:
        """Return a writer for `directory`, without changing it. `source` may have any format."""


class PyramidWriter(Protocol):
    directory: StorePath

    @property
    def parent(self) -> MultiscaleImage | None:
        """The image whose levels the default factors match."""

    @property
    def chunks(self) -> Shape:
        """The chunks of the first level, in the order of the source's axes."""

    def read_level_paths(self) -> list[str] | None:
        """Return the published levels, or None if there are no labels of this format. Errors propagate."""

    def read_settings(self) -> Json | None:
        """Return the settings that were last published."""

    def check_replaceable(self) -> None:
        """Raise if the format's own metadata protects a published level that the run would replace."""

    def is_level_file(self, key: str) -> bool:
        """Return whether the format defines `key`, relative to a level. No other file is ever deleted."""

    def align_grid(self, grid: Grid) -> Grid:
        """Return the grid closest to `grid` whose position the format can store."""

    def get_level_paths(self, grids: Sequence[Grid]) -> list[str]:
        """Return the final paths of the first level and of these coarser ones."""

    def describe_level(self, path: str, grid: Grid | None) -> OutputArray:
        """Return the array of the level at `path`, without writing. The first level has no grid."""

    def get_file_copier(self) -> FileCopier | None:
        """Return a copier for the first level, if it is encoded as the source is."""

    def publish(self, lock: RunLock, paths: Sequence[str], grids: Sequence[Grid], settings: Json) -> None:
        """List these levels in the metadata, with one `lock.update_json`."""

    def find_consolidated_groups(self) -> list[ConsolidatedGroup]:
        """Return the groups whose consolidated metadata has a copy of this store's."""
