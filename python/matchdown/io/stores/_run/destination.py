"""Resolves the directory and the format that a run writes."""

from ...._chunked.reader import Reader
from ...._messages import Argument
from ....errors import InvalidOptionError, UnsupportedFileError
from ..._formats import get_suffix
from .._formats import (
    READ_ONLY_SUFFIXES,
    WRITABLE_FORMATS,
    WRITABLE_SUFFIXES,
    StoreFormat,
    choose_output_format,
    find_format_by_prefix,
)
from .._formats.zarr_common.ancestors import read_ancestor
from .._image import MultiscaleImage
from .._storage.store_path import StorePath, parse_store_path
from .._storage.urls import PathOrUrl


def resolve_destination(
    source: MultiscaleImage, reader: Reader, destination: PathOrUrl | None
) -> tuple[StoreFormat, StorePath]:
    """Raise if `destination` cannot be written. None means the source's own directory."""
    if destination is None:
        if source.format is None or not source.format.is_writable or source.directory is None:
            format_names = " or ".join(row.name for row in WRITABLE_FORMATS)
            raise InvalidOptionError(
                t"{Argument('in_place', True)} requires a source in the format {format_names}, "
                t"not a single array: pass a destination",
                path=source.directory,
                option="in_place",
            )
        store_format = source.format
        directory = _resolve_links(source.directory)
    else:
        directory = _resolve_links(parse_store_path(destination))
        store_format = find_format_by_prefix(destination) or choose_output_format(
            directory.path, source.format
        )
        _check_disjoint(source, reader, directory)
        _check_suffixes(directory)
    if not directory.is_writable:
        raise UnsupportedFileError(
            f"{directory} can only be read: write to a directory, or to an s3:// or gs:// URL", path=directory
        )
    return store_format, directory


def _resolve_links(directory: StorePath) -> StorePath:
    """Resolve symbolic links, unless the path as given is in a Zarr group, whose metadata must be updated."""
    resolved = directory.resolve()
    return directory if resolved != directory and any(map(read_ancestor, directory.parents)) else resolved


def _check_disjoint(source: MultiscaleImage, reader: Reader, directory: StorePath) -> None:
    for source_directory in _find_source_directories(source, reader):
        if source_directory.resolve().overlaps(directory.resolve()):
            raise InvalidOptionError(
                t"the source, {source_directory}, is never changed, so it must not overlap the destination, "
                t"{directory}: choose another destination, or pass {Argument('in_place', True)}",
                path=directory,
                option="destination",
            )


def _find_source_directories(source: MultiscaleImage, reader: Reader) -> list[StorePath]:
    """Return the directories of the source. An array object may be backed by a store too."""
    if source.directory:
        return [source.directory, source.directory / source.levels[0].path]
    locations = reader.find_storage_locations()
    return [parse_store_path(url) for url in locations if url.startswith(("file://", "s3://", "gs://"))]


def _check_suffixes(directory: StorePath) -> None:
    """Raise if `directory` is named as a file, or as a read-only store or one of its members."""
    if get_suffix(directory.name, lossy=True) or any(
        part.lower().endswith((*READ_ONLY_SUFFIXES, ".zip")) for part in directory.path.parts[-2:]
    ):
        raise UnsupportedFileError(
            f"{directory} names a format that can only be read: "
            f"use the suffix {' or '.join(WRITABLE_SUFFIXES)}",
            path=directory,
        )
