"""`matchdown downsample`."""

from pathlib import Path

import click

from .._batch.destinations import Destination, check_output_format, is_file_name
from .._batch.downsample_job import DownsampleJob
from .._batch.search import is_store_input
from .._options.files import LoadSettings, ReadSettings, WriteSettings
from .._options.groups import add_option_groups, reject_options
from .._options.param_types import EXISTING_PATH, NumberListCommand, parse_local_path
from .._options.resolution import SpatialResolution
from .._options.solver import SolverSettings
from .._options.table import TableSettings

EXAMPLES = """\b
Examples:
  matchdown downsample mask.png small.png --factor 8
  matchdown downsample cells targets --factor 8 --glob '*_cp_masks.png' --regions labels
  matchdown downsample stack.tif small.tif --factor 1 4 4
  matchdown downsample organs.nii.gz small.nii.gz --shape 64 64 32
  matchdown downsample atlas.nii.gz coarse.nii.gz --spacing 2.4
  matchdown downsample atlas.nii.gz on_bold.nii.gz --like bold.nii.gz
  matchdown downsample atlas.nii.gz moved.nii.gz --like t1.nii.gz --transform affine.mat
  matchdown downsample landcover.tif coarse.tif --spacing 250m
  matchdown downsample vessels targets --factor 4 --intact
  matchdown downsample val val8 --factor 8 --coco val.json
"""


@click.command(cls=NumberListCommand, epilog=EXAMPLES)
@click.argument("input_path", metavar="IN", type=EXISTING_PATH)
@click.argument("output_name", metavar="OUT")
@add_option_groups(
    resolution=SpatialResolution,
    write_settings=WriteSettings,
    table_settings=TableSettings,
    solver_settings=SolverSettings,
    load_settings=LoadSettings,
    read_settings=ReadSettings,
)
def downsample(
    input_path: Path,
    output_name: str,
    resolution: SpatialResolution,
    write_settings: WriteSettings,
    table_settings: TableSettings,
    solver_settings: SolverSettings,
    load_settings: LoadSettings,
    read_settings: ReadSettings,
) -> None:
    """Downsample a label file, or a directory tree of them.

    If IN is a directory, OUT must be a directory too. Run a command again to finish it after an
    interruption: outputs that are up to date are not rewritten. With --shape, --spacing or --like an axis
    may also be upsampled.
    """
    resolution.validate()
    output_path = parse_local_path(output_name)
    is_file = is_file_name(output_name, accept_any_extension=not input_path.is_dir())
    if is_store_input(input_path):
        raise click.ClickException(f"{input_path} is a store, which only `matchdown pyramid` downsamples.")
    if is_file and input_path.is_dir() and not load_settings.stack:
        raise click.UsageError(f"{output_name} names a file, but OUT must be a directory if IN is one.")
    if is_file:
        check_output_format(output_path, write_settings.extension)
    if write_settings.method != "matchdown":
        reject_options(
            "spacing", "like", "transform", reason=f"cannot be used with --method {write_settings.method}"
        )
    job = DownsampleJob(
        input_path,
        Destination(output_path, is_file),
        [resolution],
        write_settings,
        solver_settings,
        load_settings,
        read_settings,
        table_path=table_settings.table_path,
        is_pyramid=False,
    )
    result = job.run()
    job.batch.print_results(result.run_record | result.level_records[0], result.lines)
