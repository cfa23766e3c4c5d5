"""The tags of GeoTIFF and GDAL. Only GDAL interprets those that hold a position."""

import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from ..._file import LabelFile
from ..._georeference import load_gdal

type Tags = Mapping[int, Any]

METADATA = 42112
NODATA = 42113
# The pixel scale, tie points, transformation, the three tags of the CRS, and the RPCs.
POSITION_TAG_TYPES = {33550: "d", 33922: "d", 34264: "d", 34735: "H", 34736: "d", 34737: "s", 50844: "d"}
TAG_TYPES = POSITION_TAG_TYPES | {METADATA: "s", NODATA: "s"}
STATISTICS_PATTERN = re.compile(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')


def read_tags(page: Any) -> dict[int, Any]:
    """Return a page's tags, with text left as bytes, because the geo keys hold byte offsets into it."""
    tags = {}
    stream = page.parent.filehandle
    for tag in page.tags:
        if TAG_TYPES.get(tag.code) == "s":
            stream.seek(tag.valueoffset)
            tags[tag.code] = stream.read(tag.count).rstrip(b"\0")
        elif tag.code in TAG_TYPES:
            tags[tag.code] = np.ravel(tag.value).tolist()
    return tags


def has_position(tags: Tags) -> bool:
    return not POSITION_TAG_TYPES.keys().isdisjoint(tags)


def make_target_tags(file: LabelFile, source_tags: Tags, path: Path) -> tuple[Tags, dict[Path, bytes]]:
    """Return the tags of `file` other than nodata, and the sidecar files for what tags cannot hold."""
    if file._georeference is None:
        metadata = source_tags.get(METADATA)
        return {METADATA: STATISTICS_PATTERN.sub(b"", metadata)} if metadata else {}, {}
    contents = load_gdal().make_tiff_template(file, path)
    with TiffFile(BytesIO(contents.pop(path))) as template:
        return read_tags(template.pages.first), contents


def to_extratags(tags: Tags) -> list[tuple[Any, ...]]:
    return [
        (code, TAG_TYPES[code], 0 if TAG_TYPES[code] == "s" else len(value), value, True)
        for code, value in tags.items()
    ]
