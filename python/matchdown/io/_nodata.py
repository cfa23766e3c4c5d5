"""The effect of a file's nodata labels on the solver's options."""

from collections.abc import Mapping
from typing import Any

from .._arrays.nodata import add_nodata_options
from ._file import LabelFile


def apply_nodata(file: LabelFile, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keywords` with `file.nodata` in `ignore`, and with no `background` unless one is given."""
    return add_nodata_options(keywords, file.nodata, file.labels.shape)
