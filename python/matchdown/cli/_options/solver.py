"""The flags of the solver, which are generated from the library's option schema."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, assert_never, override

import click

from ..._options.declaration import CliFlag
from ..._options.schema import OPTION_SPECS
from ...io import LabelFile
from ...io._datasets.colors import Color, resolve_label_ids
from ...io._nodata import apply_nodata
from .groups import OptionDeclaration, OptionGroup
from .param_types import LabelTupleType

# The schema lists `channel_axis` first. It is rarely used, so `--help` lists it last.
SOLVER_FLAGS: dict[str, CliFlag] = {
    name: spec.cli
    for name, spec in sorted(OPTION_SPECS.items(), key=lambda entry: entry[0] == "channel_axis")
    if spec.cli
}


def make_option_declaration(name: str, cli_flag: CliFlag) -> OptionDeclaration:
    """Convert a schema flag to a Click option, whose value is None unless the user passes it."""
    stem = name.replace("_", "-")
    flag = f"--{stem}"
    attributes: dict[str, Any]
    match cli_flag.kind:
        case "labels":
            attributes = {"type": LabelTupleType(), "multiple": True, "callback": _concatenate_labels}
        case "priorities":
            attributes = {"multiple": True, "callback": _parse_priorities}
        case "choice":
            attributes = {"type": click.Choice(cli_flag.choices)}
        case "int":
            is_bounded = cli_flag.minimum is not None or cli_flag.maximum is not None
            attributes = {"type": click.IntRange(cli_flag.minimum, cli_flag.maximum) if is_bounded else int}
        case "fraction":
            attributes = {"type": click.FloatRange(0, 1)}
        case "switch":
            attributes = {"is_flag": True, "default": None}
        case "toggle":
            flag = f"--{stem}/--no-{stem}"
            attributes = {"default": None}
        case _:
            assert_never(cli_flag.kind)
    default_suffix = f"  [default: {cli_flag.default_text}]" if cli_flag.default_text else ""
    return OptionDeclaration(
        (flag,), attributes | {"metavar": cli_flag.metavar, "help": cli_flag.help + default_suffix}
    )


def declare_solver_option(name: str, help: str | None = None) -> Any:
    """Declare a field of another group that has the syntax of solver option `name`."""
    cli_flag = SOLVER_FLAGS[name]
    return make_option_declaration(name, replace(cli_flag, help=help or cli_flag.help)).to_field()


class SolverSettings(OptionGroup):
    """The options of `matchdown.downsample`."""

    values: dict[str, Any]
    """The parsed value of each of `SOLVER_FLAGS`. None selects the library's default."""

    @classmethod
    @override
    def get_declarations(cls) -> dict[str, OptionDeclaration]:
        return {name: make_option_declaration(name, cli_flag) for name, cli_flag in SOLVER_FLAGS.items()}

    @classmethod
    @override
    def from_values(cls, values: dict[str, Any]) -> Self:
        return cls(values=values)

    @property
    def channel_axis(self) -> int | None:
        axis: int | None = self.values["channel_axis"]
        return axis

    @property
    def depends_on_id_values(self) -> bool:
        """Whether an option names a nonzero id, so that the result depends on how colors map to ids."""
        return any(label.may_be_ids if isinstance(label, Color) else label for label in self._iter_labels())

    def to_keywords(self, file: LabelFile | None = None) -> dict[str, Any]:
        """Return the library's keywords for `file`, or for a store: colors become ids, and nodata applies."""
        has_channels = self.channel_axis is not None
        keywords = {name: value for name, value in self.values.items() if value is not None}
        for name, value in keywords.items():
            if SOLVER_FLAGS[name].kind == "labels":
                keywords[name] = resolve_label_ids(value, file, has_channels=has_channels)
            elif SOLVER_FLAGS[name].kind == "priorities":
                priority_by_id = {
                    label_id: priority
                    for label, priority in value
                    for label_id in resolve_label_ids([label], file, has_channels=has_channels)
                }
                keywords[name] = priority_by_id or None
        return apply_nodata(file, keywords) if file else keywords

    def _iter_labels(self) -> Iterator[int | Color]:
        for name, value in self.values.items():
            if SOLVER_FLAGS[name].kind == "labels":
                yield from value or ()
            elif SOLVER_FLAGS[name].kind == "priorities":
                yield from dict(value or ())


def _concatenate_labels(
    ctx: click.Context, param: click.Parameter, values: tuple[tuple[int | Color, ...], ...]
) -> tuple[int | Color, ...] | None:
    return sum(values, ()) if values else None


def _parse_priorities(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> tuple[tuple[int | Color, float], ...] | None:
    priorities = []
    try:
        for assignment in ",".join(values).split(",") if values else ():
            label_text, _, priority_text = assignment.partition("=")
            (label,) = LabelTupleType().convert(label_text, param, ctx)
            priorities.append((label, float(priority_text)))
    except ValueError, click.BadParameter:
        raise click.BadParameter(f"expected LABEL=NUMBER, such as 3=1, got {' '.join(values)!r}") from None
    return tuple(priorities) or None
