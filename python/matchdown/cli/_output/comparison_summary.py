"""The text of `matchdown compare`, parts of which the HTML page shares."""

from ..._api.compare import MAIN_METHODS
from ..._report import make_method_table
from .._batch.comparison_job import ComparisonJob
from .geometry import format_geometry
from .summary import build_detail_sections, format_axis_descriptions, format_sections
from .text import format_count, format_table


def format_comparison(job: ComparisonJob) -> list[str]:
    lines = [format_headline(job), *format_grid_notes(job)]
    if not job.records:
        return lines
    table_lines = format_table(make_method_table(job.totals))
    split_index = len(table_lines) - len(job.totals) + len(MAIN_METHODS)
    lines += ["", *table_lines[:split_index]]
    if baseline_lines := table_lines[split_index:]:
        lines += ["", "Other baselines:", *baseline_lines]
    lines += ["", *format_table(make_method_table(job.totals, details=True)), "", format_advice(job)]
    records = [job.records[item] for item in sorted(job.records)]
    return lines + format_sections(build_detail_sections(str(job.resolution), records))


def format_headline(job: ComparisonJob) -> str:
    totals = job.totals["matchdown"]
    specks = f" and {format_count(totals.n_specks, 'speck')}" if totals.n_specks else ""
    cause = "--preserve area" if job.loader.solver_settings.values["max_changed"] is None else "--max-changed"
    given_up = f" {cause} gives up {totals.n_given_up:,} more." if totals.n_given_up else ""
    return (
        f"{job.loader.format_item_count(len(job.records))}, "
        f"{format_count(totals.n_regions, 'region')}{specks}. "
        f"At {job.resolution}, any method loses at least {totals.lower_bound:,} (the lower bound).{given_up}"
    )


def format_grid_notes(job: ComparisonJob) -> list[str]:
    """Return the lines that describe the axes, the shapes, the spacings and the field of view."""
    records = list(job.records.values())
    lines = [*format_axis_descriptions(records), *format_geometry(records)]
    if outside_count := sum([record["n_outside"] for record in records]):
        lines.append(f"Outside the field of view, and not counted: {format_count(outside_count, 'region')}.")
    return lines


def format_advice(job: ComparisonJob) -> str:
    objective = job.loader.solver_settings.values["preserve"] or "regions"
    return (
        f"matchdown uses --preserve {objective}. matchdown_area uses --preserve area, "
        "which keeps the area of each region within one target pixel."
    )
