"""Conversion of `Options` to the `Rules` of the Rust core."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from .. import _core
from .._messages import Argument
from .._options.declaration import Trait
from .._options.schema import Options, get_option_names
from ..errors import InvalidOptionError
from .labels import to_bits


def make_core_rules(options: Options, core_dtype: np.dtype[Any], ndim: int) -> _core.Rules:
    """Return the rules for maps of `core_dtype` with `ndim` spatial axes."""
    return _core.Rules((core_dtype.kind, core_dtype.itemsize), _build_core_values(options, core_dtype, ndim))


@cache
def make_default_rules(core_dtype: np.dtype[Any]) -> _core.Rules:
    """Return rules for the core functions that only need to sort or validate labels of `core_dtype`."""
    return make_core_rules(Options(), core_dtype, 1)


def _build_core_values(options: Options, core_dtype: np.dtype[Any], ndim: int) -> dict[str, Any]:
    """Return the options that have `Trait.CORE` by name, with `ranks` and `default_rank`. Labels are bits."""
    values = options.get_values(Trait.CORE)

    connectivity = ndim if options.connectivity is None else options.connectivity
    if not 1 <= connectivity <= ndim:
        message = f"connectivity must lie between 1 and {ndim} for {ndim}D maps, not {connectivity}"
        raise InvalidOptionError(message, option="connectivity")
    values["connectivity"] = connectivity

    # The highest priority has rank 0. A label that `priority` omits has priority 0.
    priorities = options.priority or {}
    descending = sorted({0, *priorities.values()}, reverse=True)
    rank_by_priority = {priority: rank for rank, priority in enumerate(descending)}
    pairs = zip(_convert_to_bits(priorities, core_dtype, "priority"), priorities.values(), strict=True)
    values["ranks"] = [(bits, rank_by_priority[priority]) for bits, priority in pairs if bits is not None]
    values["default_rank"] = rank_by_priority[0]

    for name in get_option_names(Trait.CONTAINS_LABELS):
        if name in values:
            label_bits = _convert_to_bits(values[name], core_dtype, name)
            values[name] = [bits for bits in label_bits if bits is not None]
    return values


def _convert_to_bits(labels: Iterable[Any], core_dtype: np.dtype[Any], name: str) -> list[int | None]:
    """Return the bits of each label of the option `name`, or None where `core_dtype` cannot represent it."""
    for label in labels:
        if type(label) is tuple:
            raise InvalidOptionError(
                t"{name} names the label {label}, which has channels and so needs {Argument('channel_axis')}",
                option=name,
            )
    return [to_bits(label, core_dtype) for label in labels]
