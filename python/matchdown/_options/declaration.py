"""The types with which `schema` declares an option."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any, Literal

from .validation import parse_choice

# The entry points whose defaults may differ from those of `downsample`.
type EntryPoint = Literal["stores", "adapters"]


class Trait(Flag):
    """A property of an option. Entry points derive their restrictions from traits, never from names."""

    NONE = 0
    CORE = auto()
    """`_core.Rules` receives the value."""
    RECORDED = auto()
    """It affects the result, so a store run records it, and resumes only with an equal value."""
    NEEDS_WHOLE_MAP = auto()
    """Chunked arrays and stores reject a value other than the default."""
    SOLVER_ONLY = auto()
    """It only controls how a target is computed, so `audit` resets it to the default."""
    DEFINES_REGIONS = auto()
    """It determines the regions that a report counts, so it has an effect with every baseline."""
    CONFLICTS_WITH_AREA = auto()
    """`preserve="area"` rejects a value other than the default."""
    CONTAINS_LABELS = auto()
    """The value is a tuple of labels, or a dict whose keys are labels."""


@dataclass(frozen=True)
class CliFlag:
    """The command-line flag of an option, whose name is that of the option with hyphens."""

    kind: Literal["labels", "priorities", "choice", "int", "fraction", "switch", "toggle"]
    """A "switch" is `--name`, and a "toggle" is `--name/--no-name`."""
    help: str
    default_text: str | None = None
    """The text that the help appends as `[default: ...]`."""
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    minimum: int | None = None
    maximum: int | None = None


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """The declaration of one option."""

    annotation: Any
    """The type that a caller may pass."""
    default: Any
    """The default as signatures show it, before `parse`."""
    parse: Callable[[Any, str], Any]
    """Validates and normalizes a value, given the option's name."""
    traits: Trait = Trait.NONE
    entry_point_defaults: Mapping[EntryPoint, Any] = field(default_factory=dict)
    cli: CliFlag | None = None
    """None if the command line sets the option in another way."""


def make_choice_parser(choices: tuple[str, ...]) -> Callable[[Any, str], Any]:
    def parse(value: Any, name: str) -> Any:
        return value if type(value) is str and value in choices else parse_choice(value, name, *choices)

    return parse


def make_optional(parse: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    """Return a parser that accepts None, and delegates other values to `parse`."""
    return lambda value, name: None if value is None else parse(value, name)
