"""Writing an OME-Zarr label image: alone, in an image's `labels`, or as an element of SpatialData."""

import copy
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice

import numpy as np
import tensorstore as ts

from ..... import __version__
from ....._chunked.blocks import BlockGrid, Box
from ....._chunked.reader import Reader
from ....._messages import Argument
from ....._spatial.grid import Grid
from ....._spatial.metadata import SpatialMetadata
from .....errors import InvalidLabelsError, InvalidOptionError, UnsupportedFileError
from ..._image import MultiscaleImage
from ..._run.deletion import delete_replaced_group_metadata
from ..._storage.lock import RunLock
from ..._storage.store_path import Json, StorePath
from ..output import OutputArray, choose_output_chunks, get_storage_dtype
from ..protocol import STAGED_PATH_PATTERN, FileCopier
from ..zarr_common.ancestors import find_enclosing_directories, is_group, read_ancestor
from ..zarr_common.arrays import ARRAY_METADATA_KEYS, TENSORSTORE_DRIVERS, open_zarr_output
from ..zarr_common.layout import create_array_metadata, get_chunk_key, get_file_shape, resize_metadata
from ..zarr_common.nodes import read_zarr_node
from .consolidated import ConsolidatedGroup
from .coordinates import build_coordinates, build_dataset, find_system_name, get_intrinsic_system
from .hierarchy import add_to_labels_group, ensure_group, update_attributes
from .metadata import (
    VERSIONS,
    find_parent_image,
    get_level_paths,
    get_multiscale,
    get_ome_attributes,
    is_ome_zarr,
    read_ome,
    read_parent_image,
    with_ome_attributes,
)
from .position import position_in_image

# The version of SpatialData's format for labels, for each Zarr format.
SPATIALDATA_VERSIONS = {2: "0.2", 3: "0.3"}
DIMENSIONS_KEY = "_ARRAY_DIMENSIONS"
# An array's metadata, and its chunk keys in any of Zarr's encodings.
LEVEL_FILE_PATTERN = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c|\d+)([./]\d+)*")


class OmeZarrWriter:
    def __init__(self, source: MultiscaleImage, reader: Reader, directory: StorePath, in_place: bool) -> None:
        self.directory = directory
        self._in_place = in_place
        # The image that contains the destination. `parent` is that, or else the one that contains the source.
        container = find_parent_image(directory)
        source_directories = [source.directory, source.directory.resolve()] if source.directory else []
        parent = container or next(filter(None, map(find_parent_image, source_directories)), None)
        self._container = read_parent_image(container) if container else None
        self.parent = read_parent_image(parent) if parent else None
        self._spatialdata = _find_spatialdata_root(directory)
        self._zarr_format: int = (
            (source.zarr_format if in_place else self._container and self._container.zarr_format)
            or (self._spatialdata and self._spatialdata["zarr_format"])
            or source.zarr_format
            or 3
        )
        if self._container and not is_ome_zarr(source):
            source = position_in_image(source, self._container)
        self.source = source
        self._axis_order = _choose_axis_order(source)
        self._source_metadata = self._read_reusable_metadata(reader)
        self.chunks = choose_output_chunks(source, reader)
        self._metadata = self._create_level_metadata(reader)
        self._first_attributes: Json = {}
        if source.zarr_format == self._zarr_format and self._axis_order == sorted(self._axis_order):
            self._first_attributes = (read_zarr_node(self._get_source_level_directory()) or {}).get(
                "attributes", {}
            )

    def read_level_paths(self) -> list[str] | None:
        ome = read_ome(self.directory)
        if not (self._in_place or "image-label" in ome or (ome and (self._container or self._spatialdata))):
            return None
        return get_level_paths(ome)

    def read_settings(self) -> Json | None:
        multiscale = read_ome(self.directory).get("multiscales", [{}])[0]
        return multiscale["metadata"]["kwargs"] if multiscale.get("type") == "matchdown" else None

    def check_replaceable(self) -> None:
        if self._in_place:
            _check_in_place(self.source)
            if self._zarr_format == 3 and "multiscales" in (self.directory.read_json(".zattrs") or {}):
                raise UnsupportedFileError(
                    f"{self.directory} lists levels in both Zarr 2 and Zarr 3 metadata, and only zarr.json "
                    "would be updated: delete its .zattrs and .zgroup",
                    path=self.directory,
                )

    def is_level_file(self, key: str) -> bool:
        return bool(LEVEL_FILE_PATTERN.fullmatch(key))

    def align_grid(self, grid: Grid) -> Grid:
        return grid

    def get_level_paths(self, grids: Sequence[Grid]) -> list[str]:
        if self._container and len(self._container.levels) not in (1, len(grids) + 1):
            raise InvalidOptionError(
                t"a label image in {self._container.directory} must have as many levels as that image, "
                t"{len(self._container.levels)}, not {len(grids) + 1}: "
                t"omit {Argument('factors')}, or write outside the image",
                path=self.directory,
                option="factors",
            )
        first, *other_paths = [level.path for level in self.source.levels] if self._in_place else ["0"]
        # The levels after "s0" are "s1" and so on. Without such a pattern, the existing paths are reused.
        if match := re.fullmatch(r"(\D*0*)0(\D*)", first):
            return [first, *(f"{match[1]}{index}{match[2]}" for index in range(1, len(grids) + 1))]
        paths = [first, *(path for path in other_paths if not STAGED_PATH_PATTERN.fullmatch(path))]
        unused_paths = (path for path in map(str, count(len(paths))) if path not in paths)
        return list(islice(chain(paths, unused_paths), len(grids) + 1))

    def describe_level(self, path: str, grid: Grid | None) -> OutputArray:
        space = self.source.space
        shape = self._to_output_order(space.with_map_shape(grid.shape) if grid else space.shape)
        if grid is None and self._source_metadata:
            metadata = self._metadata
            attributes = self._first_attributes
        else:
            metadata = resize_metadata(self._metadata, shape)
            # xarray cannot open a Zarr 2 array without its dimension names.
            has_names = DIMENSIONS_KEY in self._first_attributes
            attributes = {DIMENSIONS_KEY: self._first_attributes[DIMENSIONS_KEY]} if has_names else {}
        if self._zarr_format == 3:
            files = {"zarr.json": metadata | {"attributes": attributes}}
        else:
            files = {".zarray": metadata} | ({".zattrs": attributes} if attributes else {})
        return OutputArray(
            self.directory / path, partial(open_zarr_output, metadata, self._axis_order), files
        )

    def get_file_copier(self) -> FileCopier | None:
        if not self._source_metadata:
            return None
        return partial(
            _read_chunk_files, self._get_source_level_directory(), self._source_metadata, self._metadata
        )

    def publish(self, lock: RunLock, paths: Sequence[str], grids: Sequence[Grid], settings: Json) -> None:
        directory = self.directory
        zarr_format = self._zarr_format
        enclosing_groups = find_enclosing_directories(directory, zarr_format)
        level_groups = {
            group for path in paths for group in (directory / path).parents if directory.contains(group)
        }
        for group in (
            *(group for group in enclosing_groups if not is_group(group, zarr_format)),
            *level_groups - {directory},
        ):
            ensure_group(lock, group, zarr_format)

        def build_attributes(current: Json) -> Json:
            # In place, attributes that were added during the run are kept.
            inherited = current if self._in_place else self.source.metadata
            return self._build_attributes(inherited, paths, grids, settings)

        update_attributes(lock, directory, zarr_format, build_attributes, paths)
        if zarr_format == 2:
            ensure_group(lock, directory, zarr_format)
        if not self._in_place:
            delete_replaced_group_metadata(lock, directory, zarr_format)
        if self._container or self._spatialdata:
            labels = (
                self._container.directory / "labels"
                if self._container and self._container.directory
                else directory.parents[0]
            )
            version = self._get_version().partition("-")[0]
            add_to_labels_group(lock, labels, labels.get_relative_path(directory), zarr_format, version)

    def find_consolidated_groups(self) -> list[ConsolidatedGroup]:
        directories = {self.directory}
        for path in {self.directory, self.directory.resolve()}:
            directories.update(find_enclosing_directories(path, self._zarr_format))
        return [ConsolidatedGroup(directory, self._zarr_format) for directory in sorted(directories, key=str)]

    def _to_output_order[T](self, entries: Sequence[T]) -> tuple[T, ...]:
        return tuple(entries[axis] for axis in self._axis_order)

    def _create_level_metadata(self, reader: Reader) -> Json:
        """Return the array metadata that `describe_level` resizes for each level."""
        dtype = reader.dtype if self._in_place else get_storage_dtype(reader.dtype)
        metadata = self._source_metadata or create_array_metadata(
            self._zarr_format, dtype, self._to_output_order(self.chunks)
        )
        if self._zarr_format == 3:
            return metadata | {"dimension_names": self._to_output_order(self.source.names)}
        # Version 0.4 prescribes "/", and some readers support only that. In place, the first level's is kept,
        # because one pyramid must not mix separators.
        first = (self.directory / self.source.levels[0].path).read_json(".zarray") if self._in_place else None
        separator = first.get("dimension_separator") or "." if first else "/"
        return metadata | {"dimension_separator": separator}

    def _get_source_level_directory(self) -> StorePath:
        assert self.source.directory is not None
        return self.source.directory / self.source.levels[0].path

    def _read_reusable_metadata(self, reader: Reader) -> Json | None:
        """Return the source array's metadata, if the new levels can have the same dtype, order and codecs."""
        if self.source.zarr_format != self._zarr_format or self._axis_order != sorted(self._axis_order):
            return None
        if reader.dtype.kind not in "iu" and not self._in_place:
            return None
        metadata = self._get_source_level_directory().read_json(ARRAY_METADATA_KEYS[self._zarr_format])
        try:
            ts.Spec(
                {
                    "driver": TENSORSTORE_DRIVERS[self._zarr_format],
                    "kvstore": "memory://",
                    "metadata": metadata,
                }
            )
        except ValueError:  # It has a codec that TensorStore lacks.
            return None
        return metadata

    def _get_version(self) -> str:
        if self._spatialdata:
            return f"{VERSIONS[self._zarr_format][0]}-dev-spatialdata"
        reference = self.source if self._in_place else self._container or self.source
        ome = (
            get_ome_attributes(reference.metadata, reference.zarr_format)
            if reference.zarr_format == self._zarr_format
            else {}
        )
        multiscale = ome.get("multiscales", [{}])[0]
        return str(ome.get("version") or multiscale.get("version") or VERSIONS[self._zarr_format][0])

    def _build_attributes(
        self, inherited: Json, paths: Sequence[str], grids: Sequence[Grid], settings: Json
    ) -> Json:
        source = self.source
        version = self._get_version()
        attributes = copy.deepcopy(inherited) if is_ome_zarr(source) else {}
        ome = get_ome_attributes(attributes, source.zarr_format)
        multiscale = {"name": self.directory.name} | ome.get("multiscales", [{}])[0]
        first = source.spatial
        axes = [axis.to_json() for axis in self._to_output_order(first.axes)]
        has_systems = version.startswith("0.6")
        if not is_ome_zarr(source) or has_systems != ("coordinateSystems" in multiscale):
            for key in ("axes", "coordinateSystems", "coordinateTransformations", "datasets"):
                multiscale.pop(key, None)
            transform = source.shared_transform and source.shared_transform.select_axes(self._axis_order)
            multiscale |= build_coordinates(
                axes, transform, self._choose_system_name() if has_systems else None
            )
        system = get_intrinsic_system(multiscale)
        if self._spatialdata and "spatialdata_attrs" not in attributes:
            # SpatialData applies one transformation to an element's pixels, and ignores those of the levels.
            attributes["spatialdata_attrs"] = {"version": SPATIALDATA_VERSIONS[self._zarr_format]}
            multiscale["coordinateTransformations"] = [self._build_global_transform(source.world_spatial)]
            first = SpatialMetadata.from_scale_and_translation(
                first.axes, np.ones(len(axes)), np.zeros(len(axes))
            )
        level_geometries = [first, *(first.downsample(grid) for grid in grids)]
        multiscale |= {
            "datasets": [
                build_dataset(path, spatial.select_axes(self._axis_order), system)
                for path, spatial in zip(paths, level_geometries, strict=True)
            ],
            "type": "matchdown",
            "metadata": {"method": "matchdown.pyramid", "version": __version__, "kwargs": settings},
        }
        label = ome.get("image-label", {})
        if self.parent and self.parent.directory and self.parent.directory.root == self.directory.root:
            relative_path = posixpath.relpath(self.parent.directory.path, self.directory.path)
            label["source"] = label.get("source", {}) | {"image": f"{relative_path}/"}
        if source.zarr_format != self._zarr_format:
            for key in ("ome", "multiscales", "image-label"):
                attributes.pop(key, None)
            multiscale.pop("version", None)
            label.pop("version", None)
        changes: Json = {"multiscales": [multiscale], "image-label": label}
        if self._zarr_format == 2:
            multiscale["version"] = version
            label["version"] = VERSIONS[2][0]
        else:
            changes["version"] = version
        return with_ome_attributes(attributes, self._zarr_format, changes)

    def _choose_system_name(self) -> str:
        """Return the name of the coordinate system in which the labels overlay their image."""
        image = self._container
        if not (image and image.directory):
            return "physical"
        return find_system_name(get_multiscale(image), image.directory.get_relative_path(self.directory))

    def _build_global_transform(self, spatial: SpatialMetadata) -> Json:
        names = [self.source.names[axis] for axis in self._axis_order]
        if names not in (["y", "x"], ["z", "y", "x"]):
            raise InvalidLabelsError(
                f"labels in SpatialData have the axes y, x or z, y, x, not {names}", path=self.directory
            )
        axes = [{"name": name, "type": "space", "unit": "unit"} for name in names]
        matrix = np.column_stack(
            [np.diag(spatial.scale[self._axis_order]), spatial.translation[self._axis_order]]
        )
        endpoints = {
            "input": {"name": "".join(names), "axes": axes},
            "output": {"name": "global", "axes": axes},
        }
        return {"type": "affine", "affine": matrix.tolist(), **endpoints}


def _choose_axis_order(source: MultiscaleImage) -> list[int]:
    """Return the source axis for each output axis. The specification requires time, channel, space."""
    axes = source.spatial.axes
    if is_ome_zarr(source):
        return list(range(len(axes)))

    def get_sort_key(index: int) -> tuple[bool, bool, int]:
        axis = axes[index]
        # Viewers expect z, y, x. A Zarr source keeps its order, so that its files can be copied.
        return axis.type == "space", axis.type != "time", index if source.zarr_format else -ord(axis.name[0])

    return sorted(range(len(axes)), key=get_sort_key)


def _find_spatialdata_root(directory: StorePath) -> Json | None:
    """Return the root node of the enclosing SpatialData store. Its reader fails on labels at other paths."""
    for depth, parent in reversed(list(enumerate(directory.parents))):
        node = read_ancestor(parent)
        if node and "spatialdata_attrs" in node["attributes"]:
            if depth != 1 or directory.parents[0].name != "labels":
                raise InvalidOptionError(
                    f"labels in the SpatialData store {parent} belong in {parent}/labels/NAME",
                    path=directory,
                    option="destination",
                )
            return node
    return None


def _check_in_place(source: MultiscaleImage) -> None:
    ome = get_ome_attributes(source.metadata, source.zarr_format)
    if len(ome["multiscales"]) > 1:
        raise UnsupportedFileError(
            f"{source.directory} has several multiscales, which may share levels: pass a destination",
            path=source.directory,
        )
    if "omero" in ome and not source.is_label_image:
        raise UnsupportedFileError(
            f"{source.directory} is an intensity image, not a label image, so its levels are not replaced",
            path=source.directory,
        )


def _read_chunk_files(directory: StorePath, old: Json, new: Json, box: Box) -> Iterator[tuple[str, bytes]]:
    """Yield the chunks under `box` of the array that `old` describes, with their keys under `new`."""
    indices = list(BlockGrid.from_block_shape(get_file_shape(old), old["shape"]).iter_overlapping(box))
    contents = directory.read_many(get_chunk_key(old, index) for index in indices)
    for index, content in zip(indices, contents, strict=True):
        if content is not None:
            yield get_chunk_key(new, index), content
