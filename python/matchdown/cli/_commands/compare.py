"""`matchdown compare`."""

from pathlib import Path

import click

from ..._api.compare import MAIN_METHODS, METHODS
from ..._extras import require
from .. import _output
from .._batch.comparison_job import ComparisonJob
from .._batch.loader import InputLoader
from .._batch.search import is_store_input
from .._batch.writer import OutputWriter
from .._options.files import LoadSettings, ReadSettings
from .._options.groups import (
    OptionGroup,
    add_option_groups,
    declare_count,
    declare_option,
    declare_switch,
    list_parameter_names,
    reject_options,
)
from .._options.param_types import EXISTING_PATH, NumberListCommand, parse_local_path
from .._options.resolution import SpatialResolution
from .._options.solver import SolverSettings
from .._output.comparison_summary import format_comparison
from .._output.csv_table import CsvTable, declare_table_option
from .._output.errors import abort_on_error
from .._output.report_path import check_report_path
from .stores import NOT_FOR_STORES, compare_store_levels

EXAMPLES = """\b
Examples:
  matchdown compare masks --factor 8
  matchdown compare masks --factor 8 --regions labels --report report.html
  matchdown compare stack.tif --factor 2 8 8 --method strided
  matchdown compare lesions --spacing 3 --table regions.csv
"""


class CompareSettings(OptionGroup):
    """The methods to compare on files, and the files to write."""

    methods: tuple[str, ...] = declare_option(
        "--method",
        type=click.Choice(list(METHODS)),
        multiple=True,
        metavar="NAME",
        help=f"Compare only this with {', '.join(MAIN_METHODS)}. Repeatable. One of {', '.join(METHODS)}.",
    )
    report_path: Path | None = declare_option(
        "--report",
        type=parse_local_path,
        metavar="FILE",
        help="Write an HTML page with images of each method's target, and of where MatchDown loses most.",
    )
    table_path: Path | None = declare_table_option()
    worst_count: int = declare_count("--worst", "Files whose losses the report shows.", default=5)
    overwrite: bool = declare_switch(
        "--overwrite", "Replace the files of --report and --table if they exist."
    )


@click.command(cls=NumberListCommand, epilog=EXAMPLES)
@click.argument("input_name", metavar="IN")
@add_option_groups(
    resolution=SpatialResolution,
    compare_settings=CompareSettings,
    solver_settings=SolverSettings,
    load_settings=LoadSettings,
    read_settings=ReadSettings,
)
def compare(
    input_name: str,
    resolution: SpatialResolution,
    compare_settings: CompareSettings,
    solver_settings: SolverSettings,
    load_settings: LoadSettings,
    read_settings: ReadSettings,
) -> None:
    """Show what each method would lose of your labels."""
    if is_store_input(input_name):
        reject_options(
            *list_parameter_names(SpatialResolution, CompareSettings, LoadSettings), reason=NOT_FOR_STORES
        )
        compare_store_levels(input_name, solver_settings, read_settings)
        return
    input_path = EXISTING_PATH(parse_local_path(input_name))
    resolution.validate()
    methods = _select_methods(resolution, compare_settings.methods)
    loader = InputLoader(input_path, solver_settings, load_settings, read_settings)
    job = ComparisonJob(loader, resolution, methods)
    overwrite = compare_settings.overwrite
    if report_path := compare_settings.report_path:
        html_report = require(f"{_output.__name__}.html_report", "cli")
        # The report is not a label file, so it may be replaced even inside the input directory.
        writer = OutputWriter(job.input_paths, overwrite)
        check_report_path(report_path, (".html", ".htm"), writer, overwrite=overwrite)
    table_path = compare_settings.table_path
    table = CsvTable(table_path, job.input_paths, overwrite=overwrite) if table_path else None

    job.run(table)
    lines = format_comparison(job) + (table.write() if table else [])
    if report_path and job.records:
        with abort_on_error(report_path):
            page = html_report.render_page(input_path, job, compare_settings.worst_count)
            writer.write_files({report_path: page.encode()})
        lines += ["", f"Wrote {report_path}."]
    loader.batch.print_results(job.build_document(), lines)


def _select_methods(resolution: SpatialResolution, requested_methods: tuple[str, ...]) -> list[str]:
    """Return `MAIN_METHODS`, followed by the other baselines to compare."""
    if resolution.is_physical and not set(requested_methods) <= set(MAIN_METHODS):
        raise click.UsageError(
            f"With --spacing or --like, --method must be one of {', '.join(MAIN_METHODS)}: "
            "the other baselines need --factor or --shape."
        )
    other_methods = requested_methods or (() if resolution.is_physical else METHODS)
    return list(dict.fromkeys([*MAIN_METHODS, *other_methods]))
