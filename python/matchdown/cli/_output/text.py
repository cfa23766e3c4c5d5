"""Text formatting, and printing to the standard streams."""

import json
import math
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from ..._extras import require
from .errors import abort_on_error, escape_unprintable

LINE_WIDTH = 100


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def format_dimensions(numbers: Sequence[float]) -> str:
    """Join a shape, factor or spacing with "x", as in 1x2x2."""
    return "x".join(f"{number:g}" if isinstance(number, float) else str(number) for number in numbers)


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row, with the first column left-aligned and the others right-aligned.

    The headings in the first row may span several lines.
    """
    headings = [heading.split("\n") for heading in rows[0]]
    height = max(map(len, headings))
    rows = [*zip(*[[""] * (height - len(lines)) + lines for lines in headings], strict=True), *rows[1:]]
    first_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first_width), *map(str.rjust, row[1:], widths, strict=True)]).rstrip()
        for row in rows
    ]


def format_split_table(
    rows: Sequence[Sequence[str]], group_size: int = 1, width: int = LINE_WIDTH
) -> list[str]:
    """Apply `format_table`, and continue in another table where the lines would exceed `width`.

    Each table repeats the first column. The other columns are kept together in groups of `group_size`.
    """
    column_count = len(rows[0])
    for end in range(column_count, 1, -group_size):
        lines = format_table([row[:end] for row in rows])
        if max(map(len, lines)) <= width or end <= 1 + group_size:
            break
    if end == column_count:
        return lines
    return [*lines, "", *format_split_table([[row[0], *row[end:]] for row in rows], group_size, width)]


def wrap_lines(lines: Sequence[str]) -> list[str]:
    """Wrap the lines that exceed `LINE_WIDTH` at spaces. A longer word, such as a path, is not broken."""
    wrapped_lines = []
    for line in map(escape_unprintable, lines):
        indent = " " * (len(line) - len(line.lstrip()))
        wrapped_lines += textwrap.wrap(
            line, LINE_WIDTH, subsequent_indent=indent * 2, break_long_words=False, break_on_hyphens=False
        ) or [""]
    return wrapped_lines


@contextmanager
def show_progress(file_count: int) -> Iterator[Callable[[], object]]:
    """Yield a callback to call after each file. A progress bar is drawn only if stderr is a terminal."""
    if sys.stderr.isatty():
        with require("tqdm", "cli").tqdm(total=file_count, unit="file", leave=False) as progress_bar:
            yield progress_bar.update
    else:
        yield lambda: None


def print_error(message: str) -> None:
    line = escape_unprintable(f"Error: {message}")
    if sys.stderr.isatty():
        require("tqdm", "cli").tqdm.write(line, sys.stderr)
    else:
        click.echo(line, err=True)


def print_text(text: str) -> None:
    try:
        click.echo(text)
    except BrokenPipeError:
        raise  # The reader has closed the pipe, and Click exits without a message.
    except OSError:
        with abort_on_error("standard output"):
            raise


def print_json(document: dict[str, Any]) -> None:
    print_text(json.dumps(_replace_non_finite(document), indent=2, default=lambda array: array.tolist()))


def _replace_non_finite(value: Any) -> Any:
    """Recursively replace NaN and infinity, which JSON cannot represent, with None."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
