"""The variants of `matchdown pyramid` and `matchdown compare` for stores."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import click

from ..._report import Record, make_level_record, make_level_table, make_record, sum_records
from ...io import LabelFile, stores
from ...io._datasets.file_errors import FileError, wrap_file_errors
from ...io._formats import list_dropped_metadata
from .._batch.destinations import format_dropped_metadata
from .._batch.runner import Batch
from .._batch.search import is_store_input
from .._options.files import ReadSettings, WriteSettings
from .._options.groups import OptionGroup, declare_option, declare_switch, reject_options
from .._options.resolution import Resolution
from .._options.solver import SolverSettings
from .._output.errors import abort_on_error, render_message
from .._output.summary import format_summary
from .._output.text import format_count, format_dimensions, format_table

NOT_FOR_STORES = "cannot be used with a store"
FILE_ONLY_PARAMETERS = ("globs", "key", "rgb_ids", "grey_ids", "max_pixels")


class StoreSettings(OptionGroup):
    """The options of `pyramid` that require a store as IN."""

    in_place: bool = declare_switch(
        "--in-place",
        "For a store: add or replace its coarser levels, or those of each label image in it. No OUT.",
    )
    scheduler: str | None = declare_option(
        "--scheduler", metavar="ADDRESS", help="For a store: the Dask cluster to run on."
    )


def write_store_pyramids(
    input_name: str,
    output_name: str | None,
    levels: list[Resolution],
    store_settings: StoreSettings,
    write_settings: WriteSettings,
    solver_settings: SolverSettings,
    read_settings: ReadSettings,
    *,
    file: LabelFile | None = None,
) -> None:
    """Write the pyramids of the store `input_name`, or of `file` if that was read from `input_name`."""
    rejected_names = set() if file else set(FILE_ONLY_PARAMETERS)
    if not file and read_settings.key and not is_store_input(input_name):
        # An HDF5 file, whose dataset a store's path names.
        input_name = f"{input_name}/{read_settings.key.lstrip('/')}"
        rejected_names.remove("key")
    reject_options("extension", *rejected_names, reason=NOT_FOR_STORES)
    if write_settings.method != "matchdown":
        reject_options("method", reason=NOT_FOR_STORES)
    if store_settings.in_place == (output_name is not None):
        raise click.UsageError("Pass either OUT or --in-place.")
    with abort_on_error(input_name):
        keywords = _make_keywords(solver_settings, read_settings, file)
    keywords["spatial"] = {}
    sources: dict[str, Any]
    if file:
        sources = {str(output_name): file.labels}
        keywords |= _make_spatial_keywords(file)
    else:
        image_names = _find_label_images(input_name) if store_settings.in_place else [input_name]
        sources = {name: name for name in image_names}
    with abort_on_error(input_name):
        results = stores.write_pyramids(
            list(sources.values()),
            output_name,
            [level.keywords["factor"] for level in levels] or None,
            in_place=store_settings.in_place,
            scheduler=store_settings.scheduler,
            overwrite=write_settings.overwrite,
            resume=write_settings.resume,
            **keywords,
        )
    batch = Batch(read_settings)
    records_by_level: dict[str, list[Record]] = {}
    dropped_metadata = list_dropped_metadata(file, None) if file else ()
    lines = []
    for name in sources:
        with _handle_image_errors(name, batch, image_count=len(sources)), _handle_termination():
            reports = next(results)
            if isinstance(reports, Exception):
                raise reports
            destination = output_name or name
            for report in reports:
                record: Record = {"input": name, "output": destination, "axes": "as the store names them"}
                record |= {"source_shape": report.grid.source, "dropped_metadata": dropped_metadata}
                level_name = f"shape {format_dimensions(report._shape)}"
                records_by_level.setdefault(level_name, []).append(record | make_record(report))
            written = ("the source and " if output_name else "") + format_count(len(reports), "coarser level")
            lines.append(f"Wrote {written} to {destination}." if reports else f"{destination} was complete.")
    lines += format_dropped_metadata(list(chain.from_iterable(records_by_level.values())))
    sums_by_level = {level_name: sum_records(records) for level_name, records in records_by_level.items()}
    document = {"method": "matchdown", "levels": list(sums_by_level.values())}
    batch.print_results(document, lines + format_summary(sums_by_level))


def compare_store_levels(
    input_name: str, solver_settings: SolverSettings, read_settings: ReadSettings
) -> None:
    """Print what the existing levels of each label image in the store `input_name` lose."""
    reject_options(*FILE_ONLY_PARAMETERS, reason=NOT_FOR_STORES)
    image_names = _find_label_images(input_name)
    batch = Batch(read_settings)
    image_records = []
    lines = []
    for name in image_names:
        with _handle_image_errors(name, batch, image_count=len(image_names)):
            levels = stores.compare(name, **_make_keywords(solver_settings, read_settings))
            level_records = list(map(make_level_record, levels))
            image_records.append({"input": name, "levels": level_records})
            lines += (
                [name, *_format_level_table(level_records)] if levels else [f"{name} has no coarser level."]
            )
            lines.append("")
    batch.print_results({"images": image_records}, [*lines, "Merged regions and fragments were not counted."])


def _format_level_table(level_records: list[Record]) -> list[str]:
    name_rows = [["level", "shape"]]
    name_rows += [[record["path"], format_dimensions(record["shape"])] for record in level_records]
    count_rows = make_level_table(level_records)
    return format_table([names + counts for names, counts in zip(name_rows, count_rows, strict=True)])


def _find_label_images(store_name: str) -> list[str]:
    with abort_on_error(store_name):
        return stores.find_labels(store_name) or [store_name]


def _make_keywords(
    solver_settings: SolverSettings, read_settings: ReadSettings, file: LabelFile | None = None
) -> dict[str, Any]:
    keywords = solver_settings.to_keywords(file)
    return keywords | {"axes": read_settings.axes, "threads": read_settings.jobs, "progress": True}


def _make_spatial_keywords(file: LabelFile) -> dict[str, Any]:
    """Return the axes, spacing and origin of `file`, as arguments of `write_pyramids`."""
    axes = file.axes or tuple(range(file.labels.ndim))
    spatial: dict[str, Any] = {"axis_names": file.axis_names or None, "is_file": True}
    if file.spacing:
        metadata = file._spatial.to_array_aligned()
        indices = list(metadata.spatial_axes)
        spatial["spacing"] = metadata.scale[indices].tolist()
        spatial["unit"] = metadata.axes[indices[0]].unit
        if metadata.has_position:
            spatial["offset"] = metadata.translation[indices].tolist()
    return {"axes": axes, "spatial": spatial}


@contextmanager
def _handle_image_errors(name: str, batch: Batch, *, image_count: int) -> Iterator[None]:
    """Record a failure of image `name` in `batch`, or abort the command if `image_count` is 1."""
    try:
        with abort_on_error(name) if image_count == 1 else wrap_file_errors(name):
            yield
    except FileError as error:
        batch.record_failure(error)


@contextmanager
def _handle_termination() -> Iterator[None]:
    """Unwind on SIGTERM, which job schedulers send before SIGKILL, in the same way as on Ctrl-C."""

    def raise_system_exit(signal_number: int, frame: object) -> None:
        raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handler = signal.signal(signal.SIGTERM, raise_system_exit) if is_main_thread else None
    try:
        yield
    except BaseException as error:
        # The library's notes state whether the run can be resumed.
        for note in getattr(error, "__notes__", ()):
            print(render_message(note), file=sys.stderr)
        raise
    finally:
        if is_main_thread:
            signal.signal(signal.SIGTERM, previous_handler)
