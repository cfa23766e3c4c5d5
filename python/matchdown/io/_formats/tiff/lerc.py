"""LERC compression, whose maximum error is stated in the header of each strip or tile."""

import struct
import zlib
from typing import Any

PARAMETERS_TAG = 50674
DEFLATE, ZSTANDARD = 1, 2
SIGNATURE = b"Lerc2 "
# The offset of the maximum error, by the version of the header.
MAX_ERROR_OFFSETS = {2: 34, 3: 38, 4: 42, 5: 42, 6: 50}
# LERC rounds to multiples of twice the maximum error, so this one keeps every integer.
MAX_LOSSLESS_ERROR = 0.5


def is_lossless(page: Any) -> bool:
    """Return whether a LERC page keeps integers. An encoder uses one setting for all strips or tiles."""
    segments = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, buffersize=1)
    blob = next((data for data, _ in segments if data), None)
    if blob is None:
        return True
    outer_compression = page.tags.valueof(PARAMETERS_TAG, (0, 0))[1]
    if outer_compression == DEFLATE:
        blob = zlib.decompress(blob)
    elif outer_compression == ZSTANDARD:
        from imagecodecs import zstd_decode

        blob = bytes(zstd_decode(blob))
    offset = MAX_ERROR_OFFSETS.get(struct.unpack_from("<i", blob, len(SIGNATURE))[0])
    if offset is None or not blob.startswith(SIGNATURE):
        return False
    return bool(struct.unpack_from("<d", blob, offset)[0] <= MAX_LOSSLESS_ERROR)
