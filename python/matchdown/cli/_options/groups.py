"""Option groups: dataclasses whose fields are Click options, which a command receives as one argument."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self, dataclass_transform

import click
from click.core import ParameterSource


class OptionDeclaration(NamedTuple):
    """The arguments of `click.option`."""

    flags: tuple[str, ...]
    attributes: dict[str, Any]

    def to_field(self) -> Any:
        return dataclasses.field(metadata={"declaration": self})


def declare_option(*flags: str, **attributes: Any) -> Any:
    """Declare a field of an `OptionGroup`, with the arguments of `click.option`."""
    return OptionDeclaration(flags, attributes).to_field()


def declare_switch(flag: str, help: str) -> Any:
    return declare_option(flag, is_flag=True, default=False, help=help)


def declare_count(flag: str, help: str, *, default: int, minimum: int = 0) -> Any:
    help = f"{help}  [default: {default}]"
    return declare_option(flag, type=click.IntRange(minimum), metavar="N", default=default, help=help)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(declare_option,))
class OptionGroup:
    """Each subclass becomes a frozen, keyword-only dataclass."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def get_declarations(cls) -> dict[str, OptionDeclaration]:
        """Return the options by parameter name, in the order of `--help`."""
        dataclass_type: Any = cls
        return {field.name: field.metadata["declaration"] for field in dataclasses.fields(dataclass_type)}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        return cls(**values)


def add_option_groups(**groups: type[OptionGroup]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options of `groups` to a command, which receives each group as the argument of that name."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def call_with_groups(**arguments: Any) -> None:
            for keyword, group in groups.items():
                values = {name: arguments.pop(name) for name in group.get_declarations()}
                arguments[keyword] = group.from_values(values)
            command(**arguments)

        declarations = [entry for group in groups.values() for entry in group.get_declarations().items()]
        for name, declaration in reversed(declarations):
            click.option(*declaration.flags, name, **declaration.attributes)(call_with_groups)
        return call_with_groups

    return decorate


def list_parameter_names(*groups: type[OptionGroup]) -> list[str]:
    return [name for group in groups for name in group.get_declarations()]


def reject_options(*names: str, reason: str) -> None:
    """Raise a usage error, "<flags> <reason>.", if any of the parameters `names` is on the command line."""
    context = click.get_current_context()
    given_flags = [
        "/".join([param.opts[-1], *param.secondary_opts])
        for param in context.command.params
        if param.name in names and context.get_parameter_source(param.name) is ParameterSource.COMMANDLINE
    ]
    if given_flags:
        raise click.UsageError(f"{' and '.join(given_flags)} {reason}.")
