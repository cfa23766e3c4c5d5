"""`matchdown pyramid`."""

import sys
from pathlib import Path

import click

from ..._arrays.spatial_axes import SpatialAxes
from ...io import LabelFile
from ...io._formats import FORMATS, TIFF, detect_format, get_suffix
from ...io.stores._names import is_store, is_store_name
from .._batch.destinations import Destination, check_output_format, is_file_name
from .._batch.downsample_job import DownsampleJob
from .._batch.loader import InputLoader
from .._batch.search import is_store_input
from .._options.files import LoadSettings, ReadSettings, WriteSettings
from .._options.groups import add_option_groups, list_parameter_names, reject_options
from .._options.param_types import EXISTING_PATH, FactorListType, NumberListCommand, parse_local_path
from .._options.resolution import Resolution, make_level_spec
from .._options.solver import SolverSettings
from .._options.table import TableSettings
from .._output.errors import abort_on_error
from .stores import NOT_FOR_STORES, StoreSettings, write_store_pyramids

EXAMPLES = """\b
Examples:
  matchdown pyramid masks levels --factors 2 4 8
  matchdown pyramid stack.tif levels --factors 1x2x2 2x4x4
  matchdown pyramid slide.tif slide.ome.tif --regions labels
  matchdown pyramid image.zarr/labels/cells cells.zarr --regions labels
"""


@click.command(cls=NumberListCommand, epilog=EXAMPLES)
@click.argument("input_name", metavar="IN")
@click.argument("output_name", metavar="OUT", required=False)
@click.option(
    "--factors",
    type=FactorListType(),
    metavar="N...",
    help="A factor for each level, such as 2 4 8, or one for each axis of each, such as 1x2x2 2x4x4.",
)
@add_option_groups(
    store_settings=StoreSettings,
    write_settings=WriteSettings,
    table_settings=TableSettings,
    solver_settings=SolverSettings,
    load_settings=LoadSettings,
    read_settings=ReadSettings,
)
def pyramid(
    input_name: str,
    output_name: str | None,
    factors: list[tuple[int, ...]] | None,
    store_settings: StoreSettings,
    write_settings: WriteSettings,
    table_settings: TableSettings,
    solver_settings: SolverSettings,
    load_settings: LoadSettings,
    read_settings: ReadSettings,
) -> None:
    """Downsample label files to several levels, each from the source.

    Each level is written to a subdirectory of OUT that is named after its factor. If OUT ends in .tif or
    .zarr, it is one pyramidal TIFF or one OME-Zarr label image, with the source as its first level.
    Its default objective is --preserve auto, and without --factors its levels halve down to about one tile.

    IN may also be an OME-Zarr label image, or a Zarr or HDF5 array, of any size. OUT is then a label image,
    and without --factors its levels are those of the parent image.
    """
    levels = [Resolution.from_factor(factor) for factor in factors or ()]
    # An HDF5 file is streamed as a store, unless OUT is a TIFF, which is encoded in memory.
    is_tiff_output = FORMATS.get(get_suffix(output_name or "")) is TIFF
    if is_store_input(input_name) if is_tiff_output else is_store(input_name):
        reject_options(*list_parameter_names(LoadSettings, TableSettings), reason=NOT_FOR_STORES)
        write_store_pyramids(
            input_name, output_name, levels, store_settings, write_settings, solver_settings, read_settings
        )
        return
    input_path = EXISTING_PATH(parse_local_path(input_name))
    reject_options(*list_parameter_names(StoreSettings), reason="needs a Zarr store as IN")
    if output_name is None:
        raise click.UsageError("Missing argument 'OUT'.")
    if is_store_name(output_name) and not get_suffix(output_name):
        file = _load_single_map(input_path, levels, solver_settings, load_settings, read_settings)
        write_store_pyramids(
            input_name,
            output_name,
            levels,
            store_settings,
            write_settings,
            solver_settings,
            read_settings,
            file=file,
        )
        return
    output_path = parse_local_path(output_name)
    is_single_file = is_file_name(output_name)
    if levels or not is_single_file:
        _check_factors(levels)
    if is_single_file:
        check_output_format(output_path, write_settings.extension)
        reject_options("coco", "joint", reason="cannot be used with a file as OUT")
        if detect_format(output_path) is not TIFF:
            raise click.UsageError(
                f"{output_path.name} cannot hold levels: OUT must be a directory, .ome.tif or .ome.zarr."
            )
    job = DownsampleJob(
        input_path,
        Destination(output_path, is_single_file),
        levels,
        write_settings,
        solver_settings,
        load_settings,
        read_settings,
        table_path=table_settings.table_path,
        is_pyramid=True,
    )
    result = job.run()
    job.batch.print_results(result.run_record | {"levels": result.level_records}, result.lines)


def _check_factors(levels: list[Resolution]) -> None:
    """Validate `--factors` against an unbounded shape, before any file is read."""
    if not levels:
        raise click.UsageError("Pass --factors, such as --factors 2 4 8.")
    ndim = max(len(level.factor or ()) for level in levels)
    try:
        SpatialAxes((sys.maxsize,) * ndim, None).make_pyramid_grids(
            [level.keywords["factor"] for level in levels], None
        )
    except ValueError:
        raise click.UsageError(
            "Each of --factors must be coarser than the previous one, and be one number or one for each of "
            f"up to three axes, got {' '.join(level.value_text for level in levels)}."
        ) from None


def _load_single_map(
    input_path: Path,
    levels: list[Resolution],
    solver_settings: SolverSettings,
    load_settings: LoadSettings,
    read_settings: ReadSettings,
) -> LabelFile:
    """Return the only map under `input_path`, as the source of a store. Slices are read on demand."""
    reject_options("coco", "joint", "table_path", reason=NOT_FOR_STORES)
    loader = InputLoader(input_path, solver_settings, load_settings, read_settings, outputs_ids=True)
    if len(loader.items) > 1:
        advice = "name one of them" + ("" if load_settings.stack else ", or pass --stack if they are slices")
        raise click.UsageError(
            f"A store holds one map, but {input_path} has {len(loader.items):,}: {advice}."
        )
    (item,) = loader.items
    with abort_on_error(item):
        return loader.load_item(item, loader.batch.reader, make_level_spec(levels), lazy=True).file
