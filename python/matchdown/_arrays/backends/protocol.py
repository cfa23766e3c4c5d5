"""The interface between matchdown and an array library."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..._typing import Array, Shape
from ...errors import InvalidLabelsError

# The input of axis inference: "tensor" for PyTorch's channels-first convention, the dimension names, or None.
# "codes" marks an array of palette codes, which is not a color image, whatever its shape.
type AxisMetadata = Literal["tensor", "codes"] | tuple[str, ...] | None

# The largest magnitude up to which float64 represents every integer.
MAX_EXACT_FLOAT = 2**53


class ArrayBackend:
    """The operations on the arrays of one library. The defaults apply to lists and other array-likes."""

    is_task_graph = False
    """Whether reading runs the caller's own tasks. Their errors propagate, and chunk limits do not apply."""
    is_fork_safe = True
    """False if a read aborts a process whose parent had used the library before the fork."""
    has_coordinates = False
    """Whether `wrap` uses its `positions`."""

    def can_handle(self, value: Any) -> bool:
        """Return whether `value` belongs to this library, without importing the library."""
        return True

    # Conversion to and from NumPy

    def is_stored(self, array: Any) -> bool:
        """Return whether `array` is a set of chunks in storage."""
        return False

    def is_lazy(self, array: Any) -> bool:
        """Return whether the pixels are read on demand, and so may not fit in memory."""
        return self.is_stored(array)

    def has_affine(self, array: Any) -> bool:
        """Return whether `array` is an image with a position in physical space."""
        # nibabel, MONAI, TorchIO and LabelFile have `affine`. SimpleITK and ITK have `GetSpacing`.
        return hasattr(array, "affine") or hasattr(array, "GetSpacing")

    def get_axis_metadata(self, array: Any) -> AxisMetadata:
        return None

    def get_nodata_labels(self, array: Any) -> tuple[int, ...]:
        """Return the labels of missing pixels in the results of `to_numpy` and `encode_missing`."""
        return ()

    def encode_missing(self, array: Any) -> Any:
        """Return the pixels, which stay lazy, with a nodata label in place of any missing floats."""
        return array

    def to_numpy(self, array: Any, name: str) -> Array:
        """Return the values of the argument `name`, without a copy if possible."""
        converted = np.asarray(array)
        # NumPy converts a list with ids on both sides of 2**63 to float64.
        if isinstance(array, list | tuple) and converted.dtype == np.float64:
            may_be_rounded = np.abs(converted).max(initial=0) >= MAX_EXACT_FLOAT
            if may_be_rounded and (np.array(array, object) != converted).any():
                message = f"{name} is a list whose ids NumPy would round: pass np.array({name}, np.uint64)"
                raise InvalidLabelsError(message, option=name)
        return converted

    def wrap(self, original: Any, result: Any, positions: Mapping[int, Array], dtype: str | None) -> Any:
        """Return `result` as the type of `original`. See `array_types.wrap_like`."""
        return result

    def drop_axis_metadata(self, array: Any, axis: int) -> Any:
        """Return the `original` with which to `wrap` a result that lacks `axis`."""
        return array

    def transpose_like(self, array: Any, other: Any) -> Any:
        """Return `other` with its axes in the order of those of `array`, if both have named axes."""
        return other

    # Reading box by box

    def needs_conversion(self, array: Any) -> bool:
        """Return whether `array` must pass through `as_labels` before it is read box by box."""
        return not isinstance(getattr(array, "dtype", None), np.dtype)

    def unwrap(self, array: Any) -> Any:
        """Return the array that holds the pixels, indexed from 0. It may have another backend."""
        return array

    def get_dtype(self, array: Any) -> np.dtype[Any]:
        dtype: np.dtype[Any] = array.dtype
        return dtype

    def get_chunk_shape(self, array: Any) -> Sequence[int | None] | None:
        """Return the shape of the unit that is decoded whole. An entry of None or 0 is unconstrained."""
        return getattr(array, "chunks", None)

    def get_shard_shape(self, array: Any) -> Shape | None:
        """Return the shape of a shard whose index has an entry for every chunk, as in Zarr 3."""
        return None

    def is_fortran_order(self, array: Any) -> bool:
        """Return whether the chunks are decoded in Fortran order."""
        return getattr(array, "order", "") == "F"

    def get_dimension_names(self, array: Any) -> Sequence[Any] | None:
        """Return a name for each axis, which may be empty or None, or None if the array has no names."""
        return None

    def get_attributes(self, array: Any) -> dict[str, Any]:
        return dict(getattr(array, "attrs", {}))

    def get_location(self, array: Any) -> str | None:
        """Return the path or URL of a stored array."""
        return None

    def get_source_arrays(self, array: Any) -> list[Any]:
        """Return the arrays from which `array` is computed, as far as they are known."""
        return []

    def read_box(self, array: Any, box: Any, order: Literal["C", "F"], wait: Callable[[Any], Any]) -> Any:
        """Return `array[box]` in memory, in `order` if possible. `wait` returns the result of a future."""
        return array[box]
