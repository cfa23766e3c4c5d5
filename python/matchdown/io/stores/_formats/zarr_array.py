"""Reads Zarr arrays that are not part of an OME-Zarr image."""

from typing import override

from ...._typing import IntOrSequence
from ....errors import UnsupportedFileError
from .._image import MultiscaleImage
from .._single_array import describe_single_array
from .._storage.store_path import Json, StorePath
from .ome_zarr.metadata import find_image_of_level
from .protocol import StoreDriver
from .zarr_common.arrays import open_zarr_reader
from .zarr_common.nodes import read_zarr_node


class ZarrArrayDriver(StoreDriver):
    @override
    def open_image(
        self, directory: StorePath, metadata: Json, axes: IntOrSequence | None
    ) -> MultiscaleImage | None:
        node = read_zarr_node(directory)
        if not node or node["node_type"] != "array":
            return None
        if image := find_image_of_level(directory):
            raise UnsupportedFileError(
                f"{directory} is one level, and lacks the scale of its image: pass {image}", path=directory
            )
        attributes = node["attributes"]
        zarr_format = node["zarr_format"]
        names = node.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS")
        reader = open_zarr_reader(directory, zarr_format)
        return describe_single_array(reader, names, axes, attributes, directory, zarr_format)
