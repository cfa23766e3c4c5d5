"""The page of `matchdown compare --report`. It has no scripts and no external resources."""

import base64
import heapq
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import click
import jinja2
import numpy as np
from matplotlib.figure import Figure

from ..._api.compare import MAIN_METHODS
from ..._arrays.prepared import PreparedInput
from ..._core import __version__
from ..._options.schema import Options
from ..._report import Report, format_percent, make_method_table
from ...plot import loss_by_area
from ...plot._side_by_side import draw_reports
from .._batch.comparison_job import ComparisonJob
from .._batch.loader import InputItem, InputLoader, LoadedMap
from .._options.solver import SOLVER_FLAGS
from .comparison_summary import format_advice, format_grid_notes, format_headline
from .csv_table import make_region_rows
from .errors import escape_unprintable
from .geometry import format_area_change
from .summary import build_detail_sections

DPI = 130
# A panel shows about this many source pixels along an axis, within these limits on its cell count.
WINDOW_PIXEL_COUNT = 160
WINDOW_CELL_LIMITS = (8, 40)
MAX_REGIONS_PER_FIGURE = 5
OBJECTIVE_METHODS = ("matchdown", "matchdown_area")


class MapFigure(NamedTuple):
    name: str
    image: str
    """A base64-encoded PNG."""
    region_table: list[list[str]]
    """A row of headings, and a row for each region that MatchDown loses or resizes most."""


def render_page(input_path: Path, job: ComparisonJob, worst_count: int) -> str:
    """Return the HTML of a finished `job`, with a figure for each of its `worst_count` worst items."""
    batch = job.loader.batch
    loss_figure = Figure(figsize=(10, 3.8), layout="constrained")
    loss_by_area({method: job.totals[method] for method in MAIN_METHODS}, loss_figure.subplots())
    records = [job.records[item] | {"input": item.relative_path} for item in sorted(job.records)]
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize_value,
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    method_table = make_method_table(job.totals)
    split_index = 1 + len(MAIN_METHODS)
    return template.render(
        name=input_path.resolve().name,
        resolution=job.resolution,
        headline=format_headline(job),
        advice=format_advice(job),
        options=_format_options(job.loader),
        notes=[*format_grid_notes(job), *batch.format_notes()],
        opening_figure=_render_opening_figure(job),
        main_table=method_table[:split_index],
        baseline_table=[method_table[0], *method_table[split_index:]],
        detail_table=make_method_table(job.totals, details=True),
        file_table=_make_file_table(job),
        loss_figures=[_render_loss_figure(job, item) for item in _select_worst_items(job, worst_count)],
        details=build_detail_sections(str(job.resolution), records, include_majority=False),
        loss_by_area_image=_encode_png(loss_figure),
        failures=batch.failures,
        version=__version__,
    )


def _finalize_value(value: object) -> object:
    """Escape unprintable characters, except in the HTML that a macro of the template returns."""
    return value if hasattr(value, "__html__") else escape_unprintable(str(value))


def _select_worst_items(job: ComparisonJob, count: int) -> list[InputItem]:
    """Return up to `count` items in which MatchDown loses the most regions, and then the most area."""
    losses = {
        item: (totals["matchdown"].n_lost, totals["matchdown"].area_error)
        for item, totals in sorted(job.totals_by_item.items())
    }
    return heapq.nlargest(count, [item for item in losses if any(losses[item])], key=losses.__getitem__)


def _render_opening_figure(job: ComparisonJob) -> MapFigure | None:
    """Draw the main methods on the item where they differ most in their losses."""
    items = [item for item in sorted(job.records) if job.totals_by_item[item]["matchdown"].n_pixels]
    if not items:
        return None
    item = max(
        items, key=lambda item: np.ptp([job.totals_by_item[item][name].n_lost for name in MAIN_METHODS])
    )
    source, reports = job.compute_reports(item, job.loader.batch.reader)
    focus = max(reports, key=lambda method: reports[method].n_lost)
    return MapFigure(str(item.relative_path), _render_panels(source, reports, focus), [])


def _render_loss_figure(job: ComparisonJob, item: InputItem) -> MapFigure:
    source, reports = job.compute_reports(item, job.loader.batch.reader, OBJECTIVE_METHODS)
    reports = {method: reports[method] for method in OBJECTIVE_METHODS}
    return MapFigure(
        str(item.relative_path),
        _render_panels(source, reports, "matchdown", outline_resized=True),
        _make_region_table(job, item, source, reports["matchdown"]),
    )


def _render_panels(
    source: LoadedMap, reports: dict[str, Report], focus: str, *, outline_resized: bool = False
) -> str:
    figure = Figure()
    prepared = PreparedInput(source.file.labels, Options(**source.options))
    window = int(np.clip(WINDOW_PIXEL_COUNT // max(reports[focus].grid.widths), *WINDOW_CELL_LIMITS))
    draw_reports(figure, prepared, reports, focus, window, outline_resized=outline_resized)
    return _encode_png(figure)


def _make_region_table(
    job: ComparisonJob, item: InputItem, source: LoadedMap, report: Report
) -> list[list[str]]:
    """List the largest lost regions of `report`, followed by those whose area changes by the most pixels."""
    regions = report.regions
    rows = make_region_rows(source, report)
    changes = abs(regions["target_area"] - regions["area"])
    has_several_maps = report.lost_by_map.size > 1
    table = [["label id", "centroid (source pixel index)", "area before and after", "status"]]
    for index in np.lexsort([-changes, regions["kept"]])[:MAX_REGIONS_PER_FIGURE]:
        if not changes[index]:
            continue
        centroid = [rows[f"centroid_{axis}"][index] for axis in range(len(report.grid.shape))]
        map_text = f"map {regions['map'][index]}: " if has_several_maps else ""
        table.append(
            [
                str(rows["label"][index]),
                map_text + ", ".join([f"{coordinate:.0f}" for coordinate in centroid]),
                format_area_change(job.records[item], regions["area"][index], regions["target_area"][index]),
                "kept" if regions["kept"][index] else "lost",
            ]
        )
    return table


def _make_file_table(job: ComparisonJob) -> list[list[str]]:
    """Return a row of headings, and a row for every item, ordered by MatchDown's losses."""
    table = [
        ["file", "regions", *[f"lost by {method}" for method in MAIN_METHODS], "matchdown's area error %"]
    ]
    for item in sorted(job.records, key=lambda item: (-job.records[item]["n_lost"], item)):
        totals_by_method = job.totals_by_item[item]
        totals = totals_by_method["matchdown"]
        counts = [totals.n_regions, *[totals_by_method[method].n_lost for method in MAIN_METHODS]]
        area_error = format_percent(totals.area_difference, totals.n_object_pixels, 1)
        table.append([str(item.relative_path), *[f"{count:,}" for count in counts], area_error])
    return table


def _format_options(loader: InputLoader) -> str:
    """Return the solver and load options that the user passed, in command-line syntax."""
    values = loader.solver_settings.values | vars(loader.load_settings)
    tokens = []
    for param in click.get_current_context().command.params:
        name = param.name or ""
        value = values.get(name)
        if value is None:
            continue
        if isinstance(value, bool):
            tokens += param.opts if value else param.secondary_opts
        elif name in SOLVER_FLAGS and SOLVER_FLAGS[name].kind == "priorities":
            tokens += [f"{param.opts[-1]} {label}={priority:g}" for label, priority in value]
        elif isinstance(value, tuple):
            tokens += [*param.opts, *map(str, value or ["none"])]
        else:
            tokens += [*param.opts, str(value)]
    return " ".join(tokens)


def _encode_png(figure: Figure) -> str:
    """Return `figure` as a base64-encoded PNG."""
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=DPI, bbox_inches="tight", metadata={"Software": None})
    return base64.b64encode(stream.getvalue()).decode()
