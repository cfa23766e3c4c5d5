"""Binary masks, such as one for each organ, encoded as one label map.

Each combination of masks that occurs at some pixel gets an integer code, in the order that `channel_axis`
would assign. Masks are added one at a time, because a hundred volumes may not fit in memory together.
"""

from bisect import bisect_right
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._messages import Argument
from ..._typing import Array
from ...errors import InvalidLabelsError
from .._file import LabelFile
from .._formats.headers import get_exif_orientation

# In pixels. It absorbs the rounding error of affines that were stored as float32.
AFFINE_TOLERANCE = 1e-3


class MaskInfo(NamedTuple):
    name: str
    header: LabelFile
    """The mask's metadata. Its `labels` are a broadcast zero, which takes no memory."""
    foreground_value: Any


class JointMasks:
    def __init__(self, first_file: LabelFile) -> None:
        """Take the size and the memory order from `first_file`, which must still be passed to `add_mask`."""
        self.masks: list[MaskInfo] = []
        # Each mask adds a range of codes. A code's parent is its combination without that mask.
        self._first_codes: list[int] = []
        self._parent_blocks: list[Array] = [np.zeros(1, np.uint8)]
        self._code_count = 1
        self._memory_order: Literal["C", "F"] = "F" if first_file.labels.flags.f_contiguous else "C"
        self._codes: Array = np.zeros(first_file.labels.size, np.uint8)

    def add_mask(self, name: str, file: LabelFile) -> None:
        if self.masks:
            self._check_same_grid(file)
        flat_labels = file.labels.ravel(self._memory_order)
        foreground_indices = np.flatnonzero(flat_labels != 0)
        values = flat_labels[foreground_indices]
        if (values != values[:1]).any() or file.nodata:
            raise InvalidLabelsError(
                t"has more than one nonzero label, but {Argument('joint', True)} requires binary masks"
            )
        covered_codes, code_ranks = np.unique(self._codes[foreground_indices], return_inverse=True)
        first_new_code = self._code_count
        self._first_codes.append(first_new_code)
        self._parent_blocks.append(covered_codes)
        self._code_count += len(covered_codes)
        code_dtype = np.promote_types(self._codes.dtype, np.min_scalar_type(self._code_count))
        self._codes = self._codes.astype(code_dtype, copy=False)
        self._codes[foreground_indices] = first_new_code + code_ranks
        header = replace(file, labels=np.broadcast_to(np.zeros((), flat_labels.dtype), file.labels.shape))
        self.masks.append(MaskInfo(name, header, values[0] if len(values) else 0))

    def to_label_file(self) -> LabelFile:
        """Return the map of codes, with the metadata of the first mask."""
        header = self.masks[0].header
        return replace(header, labels=self._codes.reshape(header.labels.shape, order=self._memory_order))

    def extract_mask(self, codes: Array, mask_index: int) -> Array:
        """Decode mask `mask_index` from a map of `codes`, with its original dtype and foreground value."""
        mask = self.masks[mask_index]
        values = np.zeros(self._code_count, mask.header.labels.dtype)
        values[self._codes_by_mask[mask_index]] = mask.foreground_value
        labels: Array = values[codes]
        return labels

    def get_code_name(self, code: int) -> str:
        names = []
        while code:
            mask_index = bisect_right(self._first_codes, code) - 1
            names.append(self.masks[mask_index].name)
            code = int(self._parent_blocks[mask_index + 1][code - self._first_codes[mask_index]])
        return "+".join(reversed(names))

    @cached_property
    def _codes_by_mask(self) -> list[Array]:
        """For each mask, the codes in the map that contain it. Every mask must have been added."""
        parents = np.concatenate(self._parent_blocks)
        is_present = np.zeros(self._code_count, bool)
        is_present[self._codes] = True
        codes = ancestors = np.flatnonzero(is_present).astype(self._codes.dtype)
        code_blocks, ancestor_blocks = [], []
        while codes.size:
            codes, ancestors = codes[ancestors > 0], ancestors[ancestors > 0]
            code_blocks.append(codes)
            ancestor_blocks.append(ancestors)
            ancestors = parents[ancestors]
        # A code contains the masks whose ranges hold it or its ancestors.
        ancestors = np.concatenate([ancestors, *ancestor_blocks])
        order = np.argsort(ancestors)
        boundaries = np.searchsorted(ancestors[order], self._first_codes[1:])
        return np.split(np.concatenate([codes, *code_blocks])[order], boundaries)

    def _check_same_grid(self, file: LabelFile) -> None:
        first_name = self.masks[0].name
        first_file = self.masks[0].header
        if file.labels.shape != first_file.labels.shape or file.axis_names != first_file.axis_names:
            raise InvalidLabelsError(
                f"differs from {first_name} in shape or axis order, so the masks cannot be combined"
            )
        if get_exif_orientation(file) != get_exif_orientation(first_file):
            raise InvalidLabelsError(
                f"has a different EXIF orientation than {first_name}, so the masks cannot be combined"
            )
        # A mask without a spacing or a position is compatible with any other.
        reference = next((mask for mask in self.masks if mask.header.spacing), None)
        if (
            reference
            and file.spacing
            and not np.allclose(file.spacing, reference.header.spacing or (), AFFINE_TOLERANCE, 0)
        ):
            raise InvalidLabelsError(
                f"has the spacing {_format_spacing(file)}, and {reference.name} has "
                f"{_format_spacing(reference.header)}, so the masks cannot be combined"
            )
        reference = next((mask for mask in self.masks if mask.header.is_placed), None)
        if reference is None or reference.header.affine is None or file.affine is None or not file.is_placed:
            return
        if not np.allclose(
            np.linalg.solve(reference.header.affine, file.affine), np.eye(4), atol=AFFINE_TOLERANCE
        ):
            raise InvalidLabelsError(
                f"has a different affine than {reference.name}, so the masks cannot be combined"
            )


def _format_spacing(file: LabelFile) -> str:
    return " x ".join(f"{length:.6g}" for length in file.spacing or ())
