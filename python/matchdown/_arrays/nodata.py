"""Missing data in map rasters, which files and rioxarray arrays share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._options.schema import Options
from .._typing import Shape

# Above this value, float32 cannot represent every integer.
MAX_FLOAT_ID = 1 << 24


def is_float_id(value: float) -> bool:
    return float(value).is_integer() and abs(value) <= MAX_FLOAT_ID


def find_missing_floats(values: Any, declared_nodata: float) -> Any:
    """Return which `values` are NaN, or equal a `declared_nodata` that is not an id. They may be lazy."""
    if is_float_id(declared_nodata) or np.isnan(declared_nodata):
        return np.isnan(values)
    limit = float(np.finfo(values.dtype).max)
    # Writers round the lowest float to a few digits, so compare with a tolerance, as GDAL does.
    is_declared = np.isclose(values, np.clip(declared_nodata, -limit, limit), rtol=1e-5, atol=0)
    return (
        is_declared | (values == declared_nodata if np.isinf(declared_nodata) else False) | np.isnan(values)
    )


def add_nodata_options(keywords: Mapping[str, Any], labels: Sequence[int], shape: Shape) -> dict[str, Any]:
    """Return `keywords` with the nodata `labels` in `ignore`, and with no `background` unless one is given.

    In a map that has a nodata label, 0 is an ordinary class. Applying this twice equals applying it once.
    """
    if not labels:
        return dict(keywords)
    options = Options(ignore=keywords.get("ignore"), channel_axis=keywords.get("channel_axis"))
    ignore = options.ignore
    nodata: tuple[Any, ...] = tuple(labels)
    if (channel_count := _count_channels(shape, options.channel_axis)) > 1:
        # With channels, several bare integers are one label, so each label is written as a tuple.
        nodata = tuple([(label,) * channel_count for label in nodata])
        if len(ignore) > 1 and all(isinstance(label, int) for label in ignore):
            ignore = (ignore,)
    return {"background": (), **keywords, "ignore": tuple(dict.fromkeys((*ignore, *nodata)))}


def _count_channels(shape: Shape, channel_axis: int | None) -> int:
    """Return 1 for an invalid `channel_axis`, which the solver reports."""
    is_valid = channel_axis is not None and -len(shape) <= channel_axis < len(shape)
    return shape[channel_axis or 0] if is_valid else 1
