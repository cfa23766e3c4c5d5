"""The options of `downsample`, which every other entry point shares.

To add an option, declare it in `Options`, and repeat its annotation in `OptionKeywords` for type checkers.
Validation, signatures, the binding's arguments, the command-line flag and the restrictions of each entry
point follow from the declaration:

    OPTION_SPECS                                        the declarations by name, in signature order
    get_option_names(Trait.DEFINES_REGIONS)             the names of the options with a trait
    options.get_values(Trait.RECORDED)                  their values
    options.get_non_defaults(Trait.NEEDS_WHOLE_MAP)     the values to reject
    options.with_defaults(Trait.SOLVER_ONLY)            a copy in which they are reset
    get_entry_point_defaults("stores")                  the defaults that differ from those of `downsample`
"""

# ruff: noqa: RUF009  # `_declare` returns a dataclass field.

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, SupportsIndex, TypedDict, Unpack, cast, get_args

from .._messages import Argument
from .._typing import IntOrSequence, Shape
from ..errors import InvalidOptionError, OptionTypeError
from .declaration import CliFlag, EntryPoint, OptionSpec, Trait, make_choice_parser, make_optional
from .validation import (
    parse_bool,
    parse_fraction,
    parse_int,
    parse_int_tuple,
    parse_labels,
    parse_priorities,
    parse_thread_count,
)

type Background = SupportsIndex | Iterable[IntOrSequence] | None
type Priority = Mapping[Any, float] | None
type Preserve = Literal["regions", "area", "auto"]
type Regions = Literal["components", "labels"]
type Ties = Literal["even", "lowest"]

# A larger `min_area` has the same effect, and might overflow the core's u64.
MAX_MIN_AREA = 1 << 63


class OptionKeywords(TypedDict, total=False):
    """The annotations of `Options`' declarations, for type checkers."""

    axes: IntOrSequence | None
    channel_axis: int | None
    background: Background
    ignore: Background
    priority: Priority
    large_first: bool
    regions: Regions
    connectivity: int | None
    min_area: int | None
    kappa: float
    ties: Ties
    max_changed: float | None
    intact: bool
    repair: bool
    threads: int | None
    preserve: Preserve


def _declare(spec: OptionSpec) -> Any:
    return field(metadata={"spec": spec})


@dataclass(frozen=True, init=False, eq=False)
class Options:
    """The parsed options of one call. They share no mutable state with the caller's arguments."""

    axes: Shape | None = _declare(
        OptionSpec(annotation=IntOrSequence | None, default=None, parse=make_optional(parse_int_tuple))
    )
    channel_axis: int | None = _declare(
        OptionSpec(
            annotation=int | None,
            default=None,
            parse=make_optional(parse_int),
            traits=Trait.RECORDED | Trait.NEEDS_WHOLE_MAP | Trait.DEFINES_REGIONS,
            cli=CliFlag(
                "int",
                "The axis whose channels form one label, as for one-hot classes and nested regions.",
                metavar="N",
            ),
        )
    )
    background: tuple[Any, ...] = _declare(
        OptionSpec(
            annotation=Background,
            default=0,
            parse=parse_labels,
            traits=Trait.CORE | Trait.RECORDED | Trait.DEFINES_REGIONS | Trait.CONTAINS_LABELS,
            cli=CliFlag(
                "labels",
                "Labels that form no regions: numbers, colours such as '#804080', or 'none'.",
                default_text="0",
                metavar="LABEL...",
            ),
        )
    )
    ignore: tuple[Any, ...] = _declare(
        OptionSpec(
            annotation=Background,
            default=None,
            parse=parse_labels,
            traits=Trait.CORE | Trait.RECORDED | Trait.CONTAINS_LABELS,
            cli=CliFlag(
                "labels",
                "Labels that do not vote, such as void. A file's nodata is always included.",
                metavar="LABEL...",
            ),
        )
    )
    # The core receives ranks that are derived from the priorities.
    priority: dict[Any, float] | None = _declare(
        OptionSpec(
            annotation=Priority,
            default=None,
            parse=make_optional(parse_priorities),
            traits=Trait.RECORDED | Trait.CONTAINS_LABELS,
            cli=CliFlag(
                "priorities",
                "Keep labels of higher priority first. The others have 0. Repeatable.",
                metavar="LABEL=N",
            ),
        )
    )
    large_first: bool = _declare(
        OptionSpec(
            annotation=bool,
            default=True,
            parse=parse_bool,
            traits=Trait.CORE | Trait.RECORDED,
            cli=CliFlag(
                "toggle",
                "Keep large regions, then each label's largest piece, before the rest.",
                default_text="on",
            ),
        )
    )
    regions: Regions = _declare(
        OptionSpec(
            annotation=Regions,
            default="components",
            parse=make_choice_parser(get_args(Regions.__value__)),
            traits=Trait.CORE | Trait.RECORDED | Trait.DEFINES_REGIONS,
            cli=CliFlag(
                "choice",
                "What to keep: each connected piece of a label, or each label where an id is an object.",
                default_text="components",
                choices=get_args(Regions.__value__),
            ),
        )
    )
    connectivity: int | None = _declare(
        OptionSpec(
            annotation=int | None,
            default=None,
            parse=make_optional(parse_int),
            traits=Trait.CORE | Trait.RECORDED | Trait.DEFINES_REGIONS,
            cli=CliFlag(
                "int",
                "1 connects pixels by faces; 2 and 3 by edges and corners too.",
                default_text="corners",
                metavar="N",
                minimum=1,
                maximum=3,
            ),
        )
    )
    min_area: int | None = _declare(
        OptionSpec(
            annotation=int | None,
            default=None,
            parse=make_optional(lambda value, name: min(parse_int(value, name, 0), MAX_MIN_AREA)),
            traits=Trait.CORE | Trait.RECORDED | Trait.DEFINES_REGIONS,
            cli=CliFlag(
                "int",
                "Smaller pieces are specks, which are never rescued. With 1 there are no specks.",
                default_text="up to 9 pixels, by the size of a cell and of the label's largest piece",
                metavar="N",
                minimum=0,
            ),
        )
    )
    kappa: float = _declare(
        OptionSpec(
            annotation=float,
            default=0.0,
            parse=parse_fraction,
            traits=Trait.CORE | Trait.RECORDED | Trait.CONFLICTS_WITH_AREA,
            cli=CliFlag(
                "fraction",
                "The minimum fraction of a cell that a label must cover to replace the majority.",
                metavar="SHARE",
            ),
        )
    )
    ties: Ties = _declare(
        OptionSpec(
            annotation=Ties,
            default="even",
            parse=make_choice_parser(get_args(Ties.__value__)),
            traits=Trait.CORE | Trait.RECORDED,
            cli=CliFlag(
                "choice",
                "The tie-break within a cell: unbiased between labels, or the lowest label.",
                default_text="even",
                choices=get_args(Ties.__value__),
            ),
        )
    )
    max_changed: float | None = _declare(
        OptionSpec(
            annotation=float | None,
            default=None,
            parse=make_optional(parse_fraction),
            traits=Trait.CORE | Trait.RECORDED | Trait.SOLVER_ONLY | Trait.CONFLICTS_WITH_AREA,
            cli=CliFlag(
                "fraction",
                "The maximum fraction of cells that may differ from majority pooling, so that a coarse "
                "level is not all objects.",
                default_text="no limit",
                metavar="SHARE",
            ),
        )
    )
    intact: bool = _declare(
        OptionSpec(
            annotation=bool,
            default=False,
            parse=parse_bool,
            traits=Trait.CORE | Trait.RECORDED | Trait.NEEDS_WHOLE_MAP | Trait.SOLVER_ONLY,
            cli=CliFlag("switch", "Keep objects from merging and from breaking into fragments."),
        )
    )
    repair: bool = _declare(
        OptionSpec(
            annotation=bool,
            default=False,
            parse=parse_bool,
            traits=Trait.CORE | Trait.RECORDED | Trait.NEEDS_WHOLE_MAP | Trait.SOLVER_ONLY,
            cli=CliFlag("switch", "Separate regions that touch only in the target."),
        )
    )
    # Adapters run in a framework's worker processes, which already occupy the cores.
    threads: int | None = _declare(
        OptionSpec(
            annotation=int | None,
            default=None,
            parse=parse_thread_count,
            entry_point_defaults={"adapters": 1},
        )
    )
    preserve: Preserve = _declare(
        OptionSpec(
            annotation=Preserve,
            default="regions",
            parse=make_choice_parser(get_args(Preserve.__value__)),
            traits=Trait.CORE | Trait.RECORDED | Trait.SOLVER_ONLY,
            entry_point_defaults={"stores": "auto"},
            cli=CliFlag(
                "choice",
                "The objective: keep the most regions, keep every area to within one target pixel, or keep "
                "the regions unless that distorts the map.",
                default_text="regions, or auto in a multiscale file or store",
                choices=get_args(Preserve.__value__),
            ),
        )
    )

    def __init__(self, **keywords: Unpack[OptionKeywords]) -> None:
        values = _PARSED_DEFAULTS.copy()
        for name, value in keywords.items():
            try:
                spec = OPTION_SPECS[name]
            except KeyError:
                message = f"{name!r} is not one of the options: {', '.join(OPTION_SPECS)}"
                raise OptionTypeError(message, option=name) from None
            values[name] = spec.parse(value, name)
        object.__setattr__(self, "__dict__", values)
        if self.preserve == "area":
            self._check_area_options()

    def _check_area_options(self) -> None:
        for name, value in self.get_non_defaults(Trait.CONFLICTS_WITH_AREA).items():
            raise InvalidOptionError(
                t"{Argument(name, value)} cannot be combined with {Argument('preserve', 'area')}, because no "
                t"target might then have the source's areas",
                option=name,
            )

    # Every call hashes and compares its options in the plan cache, and the generated methods are slower.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def _asdict(self) -> dict[str, Any]:
        return dict(vars(self))

    def _replace(self, **parsed_values: Any) -> Self:
        """Return a copy with `parsed_values`, which are not validated."""
        options = copy.copy(self)
        vars(options).update(parsed_values)
        return options

    def get_values(self, trait: Trait) -> dict[str, Any]:
        """Return the values of the options that have `trait`."""
        return {name: getattr(self, name) for name in get_option_names(trait)}

    def get_non_defaults(self, trait: Trait) -> dict[str, Any]:
        """Return the values of the options that have `trait` and differ from their defaults."""
        return {
            name: value for name, value in self.get_values(trait).items() if value != _PARSED_DEFAULTS[name]
        }

    def with_defaults(self, trait: Trait) -> Self:
        """Return a copy in which the options that have `trait` are reset to their defaults."""
        return self._replace(**{name: _PARSED_DEFAULTS[name] for name in get_option_names(trait)})


OPTION_SPECS: dict[str, OptionSpec] = {option.name: option.metadata["spec"] for option in fields(Options)}

_PARSED_DEFAULTS = {name: spec.parse(spec.default, name) for name, spec in OPTION_SPECS.items()}
_NAMES_BY_TRAIT = {
    trait: tuple(name for name, spec in OPTION_SPECS.items() if trait in spec.traits) for trait in Trait
}


def get_option_names(trait: Trait) -> tuple[str, ...]:
    """Return the names of the options that have `trait`, in signature order."""
    return _NAMES_BY_TRAIT[trait]


def get_entry_point_defaults(entry_point: EntryPoint) -> OptionKeywords:
    """Return the defaults of `entry_point` that differ from those of `downsample`."""
    defaults = {
        name: spec.entry_point_defaults[entry_point]
        for name, spec in OPTION_SPECS.items()
        if entry_point in spec.entry_point_defaults
    }
    return cast(OptionKeywords, defaults)


def expand_keywords_in_signature[Function: Callable[..., Any]](
    keywords: type, **defaults: Any
) -> Callable[[Function], Function]:
    """Replace `**options` in a signature by the keys of the TypedDict `keywords`, for `help`."""
    option_parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=defaults.get(name, OPTION_SPECS[name].default),
            annotation=OPTION_SPECS[name].annotation,
        )
        for name in keywords.__annotations__
    ]

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        function.__signature__ = signature.replace(parameters=parameters + option_parameters)  # type: ignore[attr-defined]
        return function

    return decorate


def expand_options_in_signature[Function: Callable[..., Any]](function: Function) -> Function:
    return expand_keywords_in_signature(OptionKeywords)(function)
