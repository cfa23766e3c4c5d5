"""The `factor` or `shape` of each level that a call requests, parsed independently of any array."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .._messages import Argument
from .._typing import IntOrSequence, Shape
from ..errors import InvalidOptionError
from .validation import is_sequence, parse_int_or_tuple

MIN_FACTOR = 1
MIN_LENGTH = 0


class LevelSpec(NamedTuple):
    kind: Literal["factor", "shape"]
    sizes: tuple[int | Shape, ...]
    """The factor or the shape of each level."""


NO_LEVELS = LevelSpec("factor", ())


def parse_level(factor: IntOrSequence | None, shape: IntOrSequence | None) -> LevelSpec:
    if (factor is None) == (shape is None):
        raise InvalidOptionError(
            t"pass one of {Argument('factor')} and {Argument('shape')}, "
            t"not {Argument('factor', factor)} and {Argument('shape', shape)}",
            option="factor",
        )
    if shape is None:
        return LevelSpec("factor", (parse_int_or_tuple(factor, "factor", MIN_FACTOR),))
    return LevelSpec("shape", (parse_int_or_tuple(shape, "shape", MIN_LENGTH),))


def parse_optional_level(factor: IntOrSequence | None, shape: IntOrSequence | None) -> LevelSpec:
    """Parse the level of a call that receives a target, from whose shape the grid may be inferred."""
    return NO_LEVELS if factor is None and shape is None else parse_level(factor, shape)


def parse_levels(
    factors: Sequence[IntOrSequence] | None, shapes: Sequence[IntOrSequence] | None
) -> LevelSpec:
    if (factors is None) == (shapes is None):
        raise InvalidOptionError(
            t"pass one of {Argument('factors')} and {Argument('shapes')}, "
            t"not {Argument('factors', factors)} and {Argument('shapes', shapes)}",
            option="factors",
        )
    name, levels = ("shapes", shapes) if factors is None else ("factors", factors)
    if levels is None or not is_sequence(levels) or not (levels := list(levels)):
        raise InvalidOptionError(
            t"{name} must list one entry for each level, "
            t"such as {Argument('factors', [2, 4, 8])}, not {levels}",
            option=name,
        )
    if factors is None:
        return LevelSpec("shape", _parse_sizes(levels, "shape", MIN_LENGTH))
    return LevelSpec("factor", _parse_sizes(levels, "factor", MIN_FACTOR))


def _parse_sizes(levels: list[Any], name: str, minimum: int) -> tuple[int | Shape, ...]:
    """Valid ints are checked inline, because a function call per level is measurable on a small map."""
    for level in levels:
        for entry in level if type(level) is tuple else (level,):
            if type(entry) is not int or entry < minimum:
                return tuple([parse_int_or_tuple(level, name, minimum) for level in levels])
    return tuple(levels)
