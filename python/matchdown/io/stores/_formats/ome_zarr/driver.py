"""The driver for OME-Zarr."""

from typing import override

from ....._chunked.reader import Reader
from ....._typing import IntOrSequence
from .....errors import SourceNotFoundError, UnsupportedFileError
from ..._image import MultiscaleImage
from ..._storage.store_path import Json, StorePath
from ..protocol import MultiscaleDriver, PyramidWriter, StoredChunks
from ..zarr_common.listing import list_zarr_chunks
from ..zarr_common.nodes import read_zarr_node
from .metadata import iter_label_images, read_image, read_ome
from .writer import OmeZarrWriter

MAX_LISTED_IMAGES = 8


class OmeZarrDriver(MultiscaleDriver):
    @override
    def open_image(self, directory: StorePath, metadata: Json, axes: IntOrSequence | None) -> MultiscaleImage:
        if "image-label" not in read_ome(directory) and (images := list(iter_label_images(directory))):
            choices = ", ".join(map(str, images[:MAX_LISTED_IMAGES]))
            ellipsis = " and more" if len(images) > MAX_LISTED_IMAGES else ""
            raise UnsupportedFileError(
                f"{directory} is not a label image, but contains some: pass one of {choices}{ellipsis}",
                path=directory,
            )
        return read_image(directory)

    @override
    def list_stored_chunks(self, image: MultiscaleImage, level_index: int) -> StoredChunks:
        assert image.directory is not None
        directory = image.directory / image.levels[level_index].path
        if (metadata := read_zarr_node(directory)) is None:
            raise SourceNotFoundError(f"{directory} has no Zarr metadata", path=directory)
        chunk_shape, indices = list_zarr_chunks(directory, metadata)
        fill_value = metadata["fill_value"] if isinstance(metadata.get("fill_value"), int | float) else 0
        return StoredChunks(chunk_shape, set(indices), fill_value)

    @override
    def create_writer(
        self, source: MultiscaleImage, reader: Reader, directory: StorePath, in_place: bool
    ) -> PyramidWriter:
        return OmeZarrWriter(source, reader, directory, in_place)
