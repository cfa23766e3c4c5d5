"""Error messages as one line, in which the library's keyword arguments are rendered as flags."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import click

from ..._messages import Argument, Message
from ...io._datasets.file_errors import FileError, wrap_file_errors

# The library's arguments whose command-line parameter has a different name.
PARAMETER_ALIASES = {"threads": "jobs", "destination": "output_name"}


@contextmanager
def abort_on_error(path: object) -> Iterator[None]:
    """End the command with a one-line error if processing `path`, which the whole run needs, fails."""
    try:
        with wrap_file_errors(path):
            yield
    except FileError as error:
        message = f"{error.path}: {render_message(error.reason)}"
        raise click.ClickException(escape_unprintable(message)) from error


def render_message(message: str) -> str:
    """Render the `Argument`s of a `Message` for the current command: `axes=(0, 1)` becomes `--axes 0 1`."""
    return Message(message).render(_format_argument)


def escape_unprintable(text: str) -> str:
    """Escape unprintable characters, such as terminal control codes, which file names may contain."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _format_argument(argument: Argument) -> str:
    """Return `argument` in command-line syntax, or in Python syntax if the command has no equivalent."""
    context = click.get_current_context(silent=True)
    params = {param.name: param for param in context.command.params} if context else {}
    param = params.get(PARAMETER_ALIASES.get(argument.name, argument.name))
    if param is None:
        return str(argument)
    if isinstance(param, click.Argument):
        return param.human_readable_name
    flag = param.opts[-1]
    match argument.value:
        case False:
            return param.secondary_opts[-1] if param.secondary_opts else str(argument)
        case value if value is True or value is ...:
            return flag
        case None:
            return f"{flag} none"
        case tuple() | list() as values:
            return " ".join([flag, *map(str, values)])
        case value:
            return f"{flag} {shlex.quote(str(value))}"
