"""The option group of `matchdown score`."""

import re
from pathlib import Path
from typing import Any

import click

from ...io._datasets.colors import Color
from ...io._datasets.score_options import UPSAMPLE_TO_FIT, ScoreOptions
from .._output.csv_table import declare_table_option
from .groups import OptionGroup, declare_option, declare_switch, list_parameter_names, reject_options
from .param_types import EXISTING_FILE, IntTupleType, SpacingType
from .solver import declare_solver_option

SECTION_NAMES = ("classes", "surfaces", "objects", "neurons", "foreground")
# The sections that each option affects. Passing the option without any of them is a usage error.
SECTIONS_BY_OPTION = {
    "spacing": ["surfaces"],
    "tolerance": ["surfaces"],
    "groups": ["classes", "surfaces"],
    "iou_threshold": ["objects"],
    "strict": ["objects"],
    "table_path": ["objects"],
    "regions": ["objects", "neurons"],
    "connectivity": ["objects", "neurons"],
}


def _parse_groups(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    groups = {}
    for value in values:
        name, _, labels = value.partition("=")
        # A numeric `name` would be indistinguishable from a class id in the tables.
        if not labels or not name.strip() or re.fullmatch(r"[-\d\s]+", name) or name in groups:
            raise click.BadParameter(f"expected a new name and its labels, such as TC=1,4, got {value!r}")
        groups[name] = IntTupleType().convert(labels, param, ctx)
    return groups


def _parse_upsample(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
    return value if value in (None, UPSAMPLE_TO_FIT) else IntTupleType(minimum=1).convert(value, param, ctx)


class ScoreSettings(OptionGroup):
    """The sections to compute, and the parameters of their metrics."""

    classes: bool = declare_switch(
        "--classes", "Treat ids as classes: Dice and IoU of each, and the confusion matrix."
    )
    objects: bool = declare_switch("--objects", "Treat ids as objects: F1, PQ, SEG, AJI and others.")
    surfaces: bool = declare_switch(
        "--surfaces",
        "HD95, surface Dice and volumes of each class. With --objects and without --classes, "
        "HD95 and surface Dice of matched objects.",
    )
    neurons: bool = declare_switch("--neurons", "Variation of information and adapted Rand error.")
    foreground: bool = declare_switch("--foreground", "Treat all nonzero labels as one.")
    ignore: tuple[int | Color, ...] | None = declare_solver_option(
        "ignore",
        "Exclude pixels with these true labels from all metrics. The truth's nodata is always excluded.",
    )
    groups: dict[str, tuple[int, ...]] = declare_option(
        "--group",
        multiple=True,
        callback=_parse_groups,
        metavar="NAME=LABELS",
        help="Also score these classes as one, such as TC=1,4. Repeatable.",
    )
    iou_threshold: float = declare_option(
        "--threshold",
        type=click.FloatRange(0, 1),
        metavar="IOU",
        default=0.5,
        help="The minimum IoU at which objects match.  [default: 0.5]",
    )
    strict: bool = declare_switch("--strict", "Require an IoU strictly above the threshold.")
    regions: str | None = declare_option(
        "--regions",
        type=click.Choice(["labels", "components"]),
        help="What an object is: an id, or each connected piece of one.  "
        "[default: components in binary masks, else labels]",
    )
    connectivity: int | None = declare_solver_option("connectivity")
    spacing: tuple[float, ...] | None = declare_option(
        "--spacing",
        type=SpacingType(),
        metavar="MM...",
        help="The size of a pixel for --surfaces, such as 0.8 0.8 2.5.  [default: the file's]",
    )
    tolerance: float | None = declare_option(
        "--tolerance",
        type=click.FloatRange(0),
        metavar="MM",
        help="The distance within which surfaces agree.  [default: a pixel's longest side]",
    )
    truth_threshold: float | None = declare_option(
        "--truth-threshold",
        type=float,
        metavar="VALUE",
        help="Read each truth as one mask, of the pixels with at least this value.",
    )
    pred_threshold: float | None = declare_option(
        "--pred-threshold",
        type=float,
        metavar="VALUE",
        help="The same for predictions, such as probabilities.",
    )
    upsample: str | tuple[int, ...] | None = declare_option(
        "--upsample",
        callback=_parse_upsample,
        metavar="fit|FACTOR",
        help="Upsample smaller predictions: to the truth's shape, or by their downsampling factor.",
    )
    transpose: bool | None = declare_option(
        "--transpose/--no-transpose",
        default=None,
        help="Match axes by name, as ZYX in TIFF with XYZ in NIfTI.  [default: inferred from the shapes]",
    )
    coco: tuple[Path, Path] | None = declare_option(
        "--coco",
        type=EXISTING_FILE,
        nargs=2,
        metavar="TRUTH_JSON PRED_JSON",
        help="Report COCO's panoptic quality, by the categories and crowds of these indexes.",
    )

    table_path: Path | None = declare_table_option(
        "Write a CSV file with a row for each object: its match, its IoU and its position."
    )
    overwrite: bool = declare_switch("--overwrite", "Replace the file of --table if it exists.")

    @property
    def requested_sections(self) -> tuple[str, ...]:
        """The sections whose flags are on the command line."""
        return tuple([name for name in SECTION_NAMES if getattr(self, name)])

    @property
    def sections(self) -> tuple[str, ...]:
        """The sections to compute. By default, the slow "surfaces" requires `spacing` or `tolerance`."""
        include_surfaces = self.spacing is not None or self.tolerance is not None
        default_sections = tuple([name for name in SECTION_NAMES if name != "surfaces" or include_surfaces])
        return self.requested_sections or default_sections

    @property
    def _matches_surfaces(self) -> bool:
        """Whether surfaces are paired by object matching, because no section compares the ids' values."""
        return self.objects and self.surfaces and not self.classes

    def validate(self) -> None:
        """Reject options that would have no effect."""
        if self.coco:
            unused_names = set(list_parameter_names(ScoreSettings)) - {"coco", "upsample", "transpose"}
            reject_options(*unused_names, reason="cannot be used with --coco, which has its own rules")
        for name, sections in SECTIONS_BY_OPTION.items():
            if set(sections).isdisjoint(self.sections):
                reject_options(name, reason=f"needs --{' or --'.join(sections)}")
        if self._matches_surfaces:
            reject_options("groups", reason="needs --classes, because --objects does not compare ids")
        if not self.table_path:
            reject_options("overwrite", reason="needs --table")
        if self.regions == "labels":
            reject_options(
                "connectivity", reason="cannot be used with --regions labels, which finds no components"
            )

    def to_options(self) -> ScoreOptions:
        sections = self.sections
        if self._matches_surfaces:
            sections = (*[name for name in sections if name != "surfaces"], "object_surfaces")
        return ScoreOptions(
            sections=sections,
            list_objects=self.table_path is not None,
            ignore=self.ignore or (),
            groups=self.groups,
            iou_threshold=self.iou_threshold,
            strict=self.strict,
            regions=self.regions,
            connectivity=self.connectivity,
            spacing=self.spacing,
            tolerance=self.tolerance,
            truth_threshold=self.truth_threshold,
            pred_threshold=self.pred_threshold,
            upsample=self.upsample,
            transpose=self.transpose,
        )
