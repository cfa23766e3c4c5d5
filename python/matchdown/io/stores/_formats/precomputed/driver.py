"""The driver for precomputed volumes."""

from contextlib import suppress
from typing import override

from ....._chunked.limits import check_array_shape
from ....._chunked.reader import Reader
from ....._typing import IntOrSequence
from ..._image import MultiscaleImage
from ..._storage.store_path import Json, StorePath
from ..protocol import MultiscaleDriver, PyramidWriter, StoredChunks
from .scales import iter_stored_chunks, read_volume
from .writer import PrecomputedWriter


class PrecomputedDriver(MultiscaleDriver):
    @override
    def open_image(self, directory: StorePath, metadata: Json, axes: IntOrSequence | None) -> MultiscaleImage:
        # Check the sizes before `read_volume` opens a scale. That function reports any malformed `info`.
        with suppress(LookupError, TypeError):
            for scale in metadata["scales"]:
                check_array_shape(scale["size"], directory / scale["key"])
        return read_volume(directory, metadata)

    @override
    def list_stored_chunks(self, image: MultiscaleImage, level_index: int) -> StoredChunks:
        assert image.directory is not None
        scale = image.metadata["scales"][level_index]
        indices = set(iter_stored_chunks(image.directory, scale))
        return StoredChunks(tuple(scale["chunk_sizes"][0]), indices, fill_value=0)

    @override
    def create_writer(
        self, source: MultiscaleImage, reader: Reader, directory: StorePath, in_place: bool
    ) -> PyramidWriter:
        return PrecomputedWriter(source, reader, directory, in_place)
