"""Parameter types: paths, and lists of numbers that are written 1 4 4, 1,4,4 or 1x4x4."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, override

import click

from ..._spatial.units import split_length
from ...errors import InvalidOptionError
from ...io._datasets.colors import Color

EXISTING_PATH = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

URL_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
DECIMAL_PATTERN = r"\d*\.?\d+"
INTEGERS_PATTERN = re.compile(r"-?\d+([,xX]-?\d+)*")
# A comma without a space is no separator, because 2,4 could be two values or have a decimal comma.
LENGTH_SEPARATOR_PATTERN = re.compile(",? |[xX]")
HEX_COLOR_PATTERN = re.compile("#[0-9a-fA-F]{6}")
CONTINUATION_PATTERN = re.compile(
    rf"-?{DECIMAL_PATTERN}([,xX]-?{DECIMAL_PATTERN})*,?|{HEX_COLOR_PATTERN.pattern}"
)


def parse_local_path(text: str) -> Path:
    """Return `text` as a path. A URL is rejected, because `Path` would parse its scheme as a directory."""
    if URL_PATTERN.match(text):
        raise click.BadParameter(f"{text} is a URL, but label files must be on the local file system.")
    return Path(text)


class NumberListType(click.ParamType[Any]):
    """The base class of types whose value may span several arguments of a `NumberListCommand`."""

    name = "numbers"

    def is_continuation(self, argument: str) -> bool:
        """Return whether `argument` is part of the preceding value, rather than a positional argument."""
        return bool(CONTINUATION_PATTERN.fullmatch(argument))


class IntTupleType(NumberListType):
    def __init__(self, minimum: int | None = None) -> None:
        self.minimum = minimum

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        tokens = value.replace(",", " ").split()
        if not tokens or not all(map(INTEGERS_PATTERN.fullmatch, tokens)):
            self.fail(f"{value!r} is not one or more integers")
        numbers = tuple(map(int, re.findall(r"-?\d+", value)))
        if self.minimum is not None and min(numbers) < self.minimum:
            self.fail(f"each number must be {self.minimum} or more, got {value}")
        return numbers


class LabelTupleType(NumberListType):
    """A tuple of ids and `Color`s. "none" is the empty tuple."""

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.lower() == "none":
            return ()
        labels: list[int | Color] = []
        for token in value.replace(", ", ",").split() or [""]:
            if HEX_COLOR_PATTERN.fullmatch(token):
                labels.append(Color(tuple(bytes.fromhex(token[1:])), may_be_ids=False))
                continue
            numbers = IntTupleType().convert(token, param, ctx)
            if token.count(",") == 2 and len(numbers) == 3 and all(0 <= number <= 255 for number in numbers):
                labels.append(Color(numbers, may_be_ids=len(set(numbers)) == 3))
            else:
                labels.extend(numbers)
        return tuple(labels)


class SpacingType(NumberListType):
    """A tuple of positive floats."""

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        tokens = LENGTH_SEPARATOR_PATTERN.split(value)
        if not all(re.fullmatch(DECIMAL_PATTERN, token) and float(token) for token in tokens):
            self.fail(f"{value!r} is not one or more positive numbers, such as 2.4 or 0.5 0.5 3")
        return tuple(map(float, tokens))


class LengthListType(NumberListType):
    """A tuple of lengths: floats if they have no unit, and otherwise strings such as "250m"."""

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        tokens = LENGTH_SEPARATOR_PATTERN.split(value)
        try:
            numbers, units = zip(*map(split_length, tokens), strict=True)
        except InvalidOptionError:
            self.fail(f"{value!r} is not one or more positive lengths, such as 2.4, 250m or 2 0.5 0.5um")
        if not any(units):
            return numbers
        if all(units):
            return tuple(tokens)
        if any(units[:-1]):
            self.fail(f"in {value!r}, either every number or only the last must have a unit")
        unit_text = re.split(r"[\d.]", tokens[-1])[-1]
        return (*[token + unit_text for token in tokens[:-1]], tokens[-1])

    @override
    def is_continuation(self, argument: str) -> bool:
        with suppress(click.BadParameter):
            return bool(self.convert(argument.removesuffix(","), None, None))
        return super().is_continuation(argument)


class FactorListType(NumberListType):
    """A list with a tuple of positive integers for each level."""

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if "," in value and " " not in value:
            self.fail(
                f"{value} is ambiguous: write {value.replace(',', ' ')} for several levels, "
                f"or {value.replace(',', 'x')} for one"
            )
        tokens = value.replace(", ", " ").split() or [""]
        return [IntTupleType(minimum=1).convert(token, param, ctx) for token in tokens]


class NumberListCommand(click.Command):
    """Joins the consecutive numbers after a `NumberListType` option, since Click has no variadic options."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        types_by_flag = {
            flag: param.type
            for param in self.params
            if isinstance(param.type, NumberListType)
            for flag in param.opts
        }
        joined_args: list[str] = []
        for argument in args:
            list_type = _find_last_value_type(joined_args, types_by_flag)
            if list_type and list_type.is_continuation(argument):
                joined_args[-1] += f" {argument}"
            else:
                joined_args.append(argument)
        return super().parse_args(ctx, joined_args)


def _find_last_value_type(args: list[str], types_by_flag: dict[str, NumberListType]) -> NumberListType | None:
    """Return the type of the flag if `args` end in `--flag=VALUE` or `--flag VALUE`."""
    if args and "=" in args[-1] and (list_type := types_by_flag.get(args[-1].partition("=")[0])):
        return list_type
    return types_by_flag.get(args[-2]) if len(args) > 1 else None
