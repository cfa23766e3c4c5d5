"""Messages that name arguments, which each interface spells in its own syntax.

    raise OutputExistsError(t"{path} exists: pass {Argument('overwrite', True)}", path=path)

Python users read `overwrite=True`, and the command line renders the same message with `--overwrite`.
"""

from collections.abc import Callable, Iterator
from string.templatelib import Template, convert
from types import EllipsisType
from typing import Any, NamedTuple, Self


class Argument(NamedTuple):
    """A keyword argument within a message. Without a `value`, it is only the name."""

    name: str
    value: object | EllipsisType = ...

    def __str__(self) -> str:
        if self.value is ...:
            return self.name
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.value}"


class Message(str):
    """A string that keeps its arguments, including those of an interpolated message or error."""

    __slots__ = ("parts",)
    parts: tuple[str | Argument, ...]

    def __new__(cls, source: str | Template | BaseException | tuple[str | Argument, ...]) -> Self:
        parts = source if isinstance(source, tuple) else tuple(_iter_parts(source))
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self.parts,)

    def render(self, format_argument: Callable[[Argument], str]) -> str:
        return "".join(format_argument(part) if isinstance(part, Argument) else part for part in self.parts)


def _iter_parts(value: object, format_spec: str = "") -> Iterator[str | Argument]:
    if isinstance(value, BaseException) and len(value.args) == 1 and isinstance(value.args[0], Message):
        value = value.args[0]
    if isinstance(value, Message):
        yield from value.parts
    elif isinstance(value, Argument):
        yield value
    elif isinstance(value, Template):
        for item in value:
            if isinstance(item, str):
                yield item
            else:
                yield from _iter_parts(convert(item.value, item.conversion), item.format_spec)
    else:
        yield format(value, format_spec)
