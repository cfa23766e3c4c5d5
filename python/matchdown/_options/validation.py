"""Parsers of single arguments. Each returns a plain value that shares no mutable state with its input.

`name` is the name of the argument. An error message starts with `subject`, which is `name` by default.
"""

import operator
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._typing import Shape
from ..errors import InvalidOptionError, OptionTypeError

# One value, or with `channel_axis` a value for each channel.
type Label = int | tuple[int, ...]

MAX_THREADS = 1 << 16


def parse_int(value: Any, name: str, minimum: int | None = None, subject: str | None = None) -> int:
    """Return `value` as an int. A float with an integer value is accepted."""
    if type(value) is int:
        number = value
    elif isinstance(value, float | np.floating | np.bool_):
        if not float(value).is_integer():
            raise InvalidOptionError(f"{subject or name} must be a whole number, not {value}", option=name)
        number = int(value)
    else:
        try:
            number = operator.index(value)
        except TypeError:
            message = f"{subject or name} must be a whole number, not {value!r}"
            raise OptionTypeError(message, option=name) from None
    if minimum is not None and number < minimum:
        raise InvalidOptionError(f"{subject or name} must be {minimum} or more, not {value}", option=name)
    return number


def is_sequence(value: Any) -> bool:
    """Return whether `value` is an iterable other than a string or a 0-dimensional array."""
    if type(value) is int:
        return False
    return isinstance(value, (tuple, list)) or (
        isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0
    )


def parse_int_tuple(values: Any, name: str, minimum: int | None = None, subject: str | None = None) -> Shape:
    """Return an integer or a sequence of integers as a tuple."""
    if type(values) is not tuple and not is_sequence(values):
        return (parse_int(values, name, minimum, subject),)
    entries = tuple(values)
    for entry in entries:
        if type(entry) is not int or (minimum is not None and entry < minimum):
            entry_subject = f"each entry of {subject or name}"
            return tuple([parse_int(entry, name, minimum, entry_subject) for entry in entries])
    return entries


def parse_int_or_tuple(
    values: Any, name: str, minimum: int | None = None, subject: str | None = None
) -> int | Shape:
    """Parse an argument for which an integer and a sequence of one integer have different meanings."""
    if type(values) is not int and is_sequence(values):
        return parse_int_tuple(values, name, minimum, subject)
    return parse_int(values, name, minimum, subject)


def parse_bool(value: Any, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise OptionTypeError(f"{name} must be True or False, not {value!r}", option=name)
    return bool(value)


def parse_fraction(value: Any, name: str) -> float:
    if not isinstance(value, (float, Real)):
        raise OptionTypeError(f"{name} must be a number from 0 to 1, not {value!r}", option=name)
    if not 0 <= value <= 1:  # type: ignore[operator]
        raise InvalidOptionError(f"{name} must lie between 0 and 1, not {value}", option=name)
    return float(value)


def parse_choice(value: Any, name: str, *choices: str | None) -> Any:
    if not (value is None or isinstance(value, str)) or value not in choices:
        message = f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}"
        raise InvalidOptionError(message, option=name)
    return value


def parse_thread_count(threads: int | None, name: str = "threads") -> int | None:
    """Return `threads`, capped at `MAX_THREADS`."""
    if threads is None or (type(threads) is int and 0 < threads <= MAX_THREADS):
        return threads
    return min(parse_int(threads, name, 1), MAX_THREADS)


def parse_labels(value: Any, name: str) -> tuple[Label, ...]:
    """Return None, an integer or a sequence of labels as a tuple of labels."""
    if type(value) is not tuple and not is_sequence(value):
        return () if value is None else (parse_int(value, name),)
    labels = tuple(value)
    for label in labels:
        if type(label) is not int:
            subject = f"each entry of {name}"
            return tuple([parse_int_or_tuple(label, name, subject=subject) for label in labels])
    return labels


def parse_priorities(priorities: Any, name: str) -> dict[Label, float]:
    if not isinstance(priorities, Mapping):
        message = f"{name} must map labels to numbers, such as {{1: 2}}, not {priorities!r}"
        raise OptionTypeError(message, option=name)
    for label, priority in priorities.items():
        if not isinstance(priority, Real):
            raise OptionTypeError(f"{name} of label {label} must be a number, not {priority!r}", option=name)
        if priority != priority:
            raise InvalidOptionError(f"{name} of label {label} must be a number, not NaN", option=name)
    return {
        parse_int_or_tuple(label, name, subject=f"each label of {name}"): priority
        for label, priority in priorities.items()
    }
