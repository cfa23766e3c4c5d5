"""Conversion between an array of label maps and the flat buffer that the core reads or writes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._options.schema import Options
from .._typing import Array, IntOrSequence, Shape
from .core_rules import make_core_rules, make_default_rules
from .labels import UNSIGNED_DTYPES, as_labels, check_integer_values, get_core_dtype
from .spatial_axes import SpatialAxes


class Layout:
    """The memory layout of a batch: consecutive maps, each in C or Fortran order. It holds no pixels."""

    def __init__(
        self, space: SpatialAxes, strides: Shape, dtype: np.dtype[Any], core_dtype: np.dtype[Any]
    ) -> None:
        self.space = space
        self.dtype = dtype
        self.core_dtype = core_dtype
        self.bits_dtype = UNSIGNED_DTYPES[core_dtype.itemsize]

        all_axes = tuple(range(len(strides)))
        batch_axes = [axis for axis in all_axes if axis not in space.axes]
        self.n_maps = math.prod([space.shape[axis] for axis in batch_axes])
        # The stride of an axis of length 1 is arbitrary.
        map_strides = [abs(strides[axis]) for axis in space.axes if space.shape[axis] > 1]
        self.fortran = len(map_strides) > 1 and 0 < map_strides[0] < map_strides[-1]
        # The array's axes, from the slowest in memory to the fastest.
        self.order = (*batch_axes[::-1], *space.axes[::-1]) if self.fortran else (*batch_axes, *space.axes)
        self._inverse_order = tuple(map(self.order.index, all_axes))
        self._needs_transpose = self.order != all_axes
        # Whether `restore` would return its argument's values, dtype and axis order unchanged.
        self.is_identity = not self._needs_transpose and dtype is self.bits_dtype

    def flatten(self, array: Array) -> Array:
        """Return the bits of an array of maps as a flat buffer. It is a view if dtype and layout match."""
        if self._needs_transpose:
            array = array.transpose(self.order)
        if array.dtype != self.core_dtype or not array.flags.aligned:
            array = array.astype(self.core_dtype, order="C")
        return array.ravel() if array.dtype is self.bits_dtype else array.ravel().view(self.bits_dtype)

    def allocate(self, map_shape: Shape) -> Array:
        """Return an uninitialized flat buffer for `n_maps` maps of `map_shape`."""
        return np.empty(self.n_maps * math.prod(map_shape), self.bits_dtype)

    def get_memory_shape(self, map_shape: Shape) -> Shape:
        """Return the shape of a batch of maps of `map_shape`, from the slowest axis to the fastest."""
        shape = map_shape if len(map_shape) == len(self.order) else self.space.with_map_shape(map_shape)
        return tuple([shape[axis] for axis in self.order]) if self._needs_transpose else shape

    def arrange(self, flat: Array, map_shape: Shape) -> Array:
        """Return a view of the buffer `flat` as maps of `map_shape`, in the caller's axis order."""
        maps = flat.reshape(self.get_memory_shape(map_shape))
        return maps.transpose(self._inverse_order) if self._needs_transpose else maps

    def restore(self, bits: Array, map_shape: Shape) -> Array:
        """Return the buffer `bits` as maps of `map_shape`, in the caller's dtype and axis order."""
        if self.dtype is not self.bits_dtype:
            bits = bits.view(self.core_dtype).astype(self.dtype, copy=False)
        return self.arrange(bits, map_shape)

    def to_logical_order[T](self, per_map: Sequence[T]) -> list[T]:
        """Reorder `per_map`, which has an item for each map, from memory order to the batch axes' C order."""
        if len(per_map) < 2:
            return list(per_map)
        memory_indices = self.arrange(np.arange(len(per_map)), (1,) * len(self.space.axes))
        return [per_map[index] for index in memory_indices.flat]


class LabelBatch:
    """An array of label maps, with the layout in which the core receives them."""

    __slots__ = ("labels", "layout", "name", "space", "threads")

    def __init__(
        self, labels: Any, axes: IntOrSequence | None, threads: int | None = None, name: str = "labels"
    ) -> None:
        """`name` is the name of the argument `labels` in error messages."""
        self.labels = array = as_labels(labels, name)
        self.space = SpatialAxes(array.shape, axes)
        self.layout = Layout(self.space, array.strides, array.dtype, get_core_dtype(array))
        self.threads = threads
        self.name = name

    def make_core_rules(self, options: Options) -> _core.Rules:
        return make_core_rules(options, self.layout.core_dtype, len(self.space.axes))

    def run[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of the core with the maps as its first argument, followed by `arguments`."""
        pixels = self.layout.flatten(self.labels)
        try:
            return function((pixels, self.space.map_shape, self.layout.fortran, self.threads), *arguments)
        except _core.NegativeZeroError:
            # Adding 0.0 converts -0.0 to 0.0.
            self.labels = np.add(self.labels, 0.0, dtype=self.labels.dtype.newbyteorder("="))
            return self.run(function, *arguments)
        except ValueError:
            # The core detects a fractional label, but does not know the argument's name.
            check_integer_values(self.labels, self.name)
            raise

    def get_validated_labels(self) -> Array:
        """Return the labels for use with NumPy: floats are integers and never -0.0, and bools are 0 or 1."""
        if self.labels.dtype.kind == "b":
            return self.labels.astype(np.uint8).view(bool)
        if self.labels.dtype.kind == "f":
            self.run(lambda maps: _core.validate_labels(maps[0], make_default_rules(self.layout.core_dtype)))
        return self.labels.astype(self.layout.dtype, copy=False)
