"""The option groups that define the target grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

import click

from ..._options.levels import NO_LEVELS, LevelSpec, parse_level, parse_levels
from .._output.text import format_dimensions
from .groups import OptionGroup, declare_option
from .param_types import EXISTING_FILE, EXISTING_PATH, IntTupleType, LengthListType


class Resolution(OptionGroup):
    """A grid that is defined by a factor or a shape. The field names are keys of the run manifest."""

    factor: tuple[int, ...] | None = declare_option(
        "--factor",
        type=IntTupleType(minimum=1),
        metavar="N...",
        help="Pixels per cell: one number, or one for each spatial axis, in the order of the array that "
        "Pillow, tifffile, nibabel or NumPy returns.",
    )
    shape: tuple[int, ...] | None = declare_option(
        "--shape",
        type=IntTupleType(minimum=1),
        metavar="N...",
        help="The target's size, instead of --factor.",
    )

    @staticmethod
    def from_factor(factor: tuple[int, ...]) -> Resolution:
        return Resolution(factor=factor, shape=None)

    def validate(self) -> None:
        self._check_one_given(list(vars(self)))

    @property
    def is_physical(self) -> bool:
        """Whether the grid is defined in physical space, so that `solve_resample` computes the target."""
        return not (self.factor or self.shape)

    def _check_one_given(self, names: list[str]) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            *flags, last_flag = (f"--{name}" for name in names)
            raise click.UsageError(f"Pass one of {', '.join(flags)} and {last_flag}, such as --factor 8.")

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments that select this grid, with paths and lengths as text."""
        name, value = self._get_given_option()
        is_scalar = name in ("factor", "spacing") and len(value) == 1
        return {name: value[0] if is_scalar else value}

    @property
    def value_text(self) -> str:
        """The value as text, such as "1x2x2". It also names the output directory of a pyramid level."""
        _, value = self._get_given_option()
        return value if isinstance(value, str) else format_dimensions(value)

    def _get_given_option(self) -> tuple[str, Any]:
        name, value = next((name, value) for name, value in vars(self).items() if value is not None)
        return name, str(value) if isinstance(value, Path) else value

    def __str__(self) -> str:
        name, _ = self._get_given_option()
        return f"{'the grid of' if name == 'like' else name} {self.value_text}"


class SpatialResolution(Resolution):
    """A grid that may also be defined by a spacing or by a reference image, with an optional transform."""

    spacing: tuple[float, ...] | tuple[str, ...] | None = declare_option(
        "--spacing",
        type=LengthListType(),
        metavar="LENGTH...",
        help="The size of a target pixel, instead of --factor: one length, such as 250m or 2um, or one for "
        "each spatial axis. A number without a unit requires a file that is in millimetres.",
    )
    like: Path | None = declare_option(
        "--like",
        type=EXISTING_PATH,
        metavar="PATH",
        help="An image whose grid, orientation and CRS to use, instead of --factor. With a directory, each "
        "label file uses the image of the same name.",
    )
    transform: Path | None = declare_option(
        "--transform",
        type=EXISTING_FILE,
        metavar="FILE",
        help="An ITK or ANTs affine or displacement field, from the target's points to the source's. "
        "Without --like or --spacing, the grid is the source's.",
    )

    @override
    def validate(self) -> None:
        if self.transform and not self.is_physical:
            raise click.UsageError(
                "--transform cannot be used with --factor or --shape: pass --like or --spacing."
            )
        if not self.transform or self.spacing or self.like:
            self._check_one_given([name for name in vars(self) if name != "transform"])

    @property
    @override
    def keywords(self) -> dict[str, Any]:
        return super().keywords | ({"transform": str(self.transform)} if self.transform else {})


def make_level_spec(levels: Sequence[Resolution]) -> LevelSpec:
    """Convert `levels` for the library. The result is `NO_LEVELS` unless they have factors or shapes."""
    if levels and levels[0].factor:
        return parse_levels([level.keywords["factor"] for level in levels], None)
    if levels and levels[0].shape:
        shapes = [level.keywords["shape"] for level in levels]
        return parse_levels(None, shapes) if len(shapes) > 1 else parse_level(None, shapes[0])
    return NO_LEVELS
