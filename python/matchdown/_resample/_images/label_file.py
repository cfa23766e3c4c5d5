"""`matchdown.io.LabelFile`."""

from typing import TYPE_CHECKING, Any, cast, override

from ..._options.schema import OptionKeywords
from ..._spatial.metadata import SpatialMetadata
from ..._typing import Array
from ...errors import InvalidLabelsError
from .protocol import ImageAdapter

if TYPE_CHECKING:
    from ...io import LabelFile


class LabelFileAdapter(ImageAdapter):
    def __init__(self, file: LabelFile, argument_name: str) -> None:
        if file.affine is None:
            message = f"{argument_name} does not say how large its pixels are, so its grid is unknown"
            raise InvalidLabelsError(message, option=argument_name)
        self._file = file
        self.shape = file.labels.shape
        self.spatial = file._spatial

    @override
    def get_array(self) -> Any:
        return self._file.labels

    @override
    def wrap_target(self, target: Array, spatial: SpatialMetadata) -> Any:
        return self._file._with_spatial(target, spatial)

    @override
    def apply_defaults(self, options: OptionKeywords) -> OptionKeywords:
        # `io` is a higher layer, which the caller has already imported to create the file.
        from ...io._nodata import apply_nodata

        return cast("OptionKeywords", apply_nodata(self._file, options))
