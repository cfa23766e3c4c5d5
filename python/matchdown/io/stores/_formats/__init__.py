"""The table of store formats. Importing it does not need the `zarr` extra.

To add a format, implement `StoreDriver` in a module of this package, and add a row to `FORMATS`. A format
that can be written implements `MultiscaleDriver` instead, and sets `is_writable`.
"""

import os
import re
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, cast

from .._storage.urls import ZIP_SUFFIXES, PathOrUrl, split_at_file

if TYPE_CHECKING:
    from .protocol import MultiscaleDriver, StoreDriver

_ZARR_KEYS = ("zarr.json", ".zarray", ".zgroup")


class StoreFormat(NamedTuple):
    name: str  # It is recorded in `plan.json`, because a run can be resumed only in its own format.
    driver: str  # "module:class" in this package, imported on first use
    suffixes: tuple[str, ...] = ()
    metadata_keys: tuple[str, ...] = ()  # A directory with one of these files may have the format.
    metadata_pattern: bytes | None = None  # what that file must contain, if unrelated files share its name
    is_single_file: bool = False  # A path may continue into the file, as in "volume.h5/labels".
    is_writable: bool = False
    url_prefix: str = ""  # selects the format, whatever the suffix
    prefers_integer_factors: bool = False  # even for a level whose shape was rounded down

    def load_driver(self) -> StoreDriver:
        module_name, class_name = self.driver.split(":")
        driver: StoreDriver = getattr(import_module(f"{__name__}.{module_name}"), class_name)()
        return driver

    def load_multiscale_driver(self) -> MultiscaleDriver:
        assert self.is_writable
        return cast("MultiscaleDriver", self.load_driver())

    def matches_local_path(self, path: Path) -> bool:
        if self.is_single_file:
            return split_at_file(path, self.suffixes) is not None
        files = filter(Path.is_file, (path / key for key in self.metadata_keys))
        pattern = self.metadata_pattern
        return any(pattern is None or re.search(pattern, file.read_bytes()) for file in files)


# In the order of detection.
FORMATS = {
    store_format.name: store_format
    for store_format in (
        StoreFormat("HDF5", "hdf5:Hdf5Driver", suffixes=(".h5", ".hdf5", ".hdf"), is_single_file=True),
        StoreFormat("Zarr", "zarr_array:ZarrArrayDriver", metadata_keys=_ZARR_KEYS),
        StoreFormat(
            "OME-Zarr",
            "ome_zarr.driver:OmeZarrDriver",
            suffixes=(".zarr",),
            metadata_keys=_ZARR_KEYS,
            is_writable=True,
        ),
        StoreFormat(
            "N5",
            "n5:N5Driver",
            suffixes=(".n5",),
            metadata_keys=("attributes.json",),
            metadata_pattern=rb'"(scales|blockSize|n5)"',
        ),
        StoreFormat(
            "precomputed",
            "precomputed.driver:PrecomputedDriver",
            suffixes=(".precomputed",),
            metadata_keys=("info",),
            metadata_pattern=rb'"scales"',
            is_writable=True,
            url_prefix="precomputed://",
            prefers_integer_factors=True,  # Its offsets are in whole cells.
        ),
    )
}
DEFAULT_OUTPUT_FORMAT = FORMATS["OME-Zarr"]
WRITABLE_FORMATS = tuple(row for row in FORMATS.values() if row.is_writable)
WRITABLE_SUFFIXES = tuple(suffix for row in WRITABLE_FORMATS for suffix in row.suffixes)
READ_ONLY_SUFFIXES = (
    *(suffix for row in FORMATS.values() if not row.is_writable for suffix in row.suffixes),
    *ZIP_SUFFIXES,
)
STORE_SUFFIXES = (*WRITABLE_SUFFIXES, *READ_ONLY_SUFFIXES)


def find_format_by_prefix(name: PathOrUrl) -> StoreFormat | None:
    url = os.fspath(name)
    return next((row for row in FORMATS.values() if row.url_prefix and url.startswith(row.url_prefix)), None)


def find_single_file_format(path: Path) -> StoreFormat | None:
    """Return the format of the file that `path` names or continues into."""
    return next(
        (row for row in FORMATS.values() if row.is_single_file and row.matches_local_path(path)), None
    )


def choose_output_format(path: PurePosixPath, source_format: StoreFormat | None) -> StoreFormat:
    """Return the format of `path`'s suffix, or else the source's, unless `path` is inside a default store."""
    for store_format in WRITABLE_FORMATS:
        if path.name.endswith(store_format.suffixes):
            return store_format
    is_in_default_store = any(suffix in str(path) for suffix in DEFAULT_OUTPUT_FORMAT.suffixes)
    if source_format and source_format.is_writable and not is_in_default_store:
        return source_format
    return DEFAULT_OUTPUT_FORMAT
