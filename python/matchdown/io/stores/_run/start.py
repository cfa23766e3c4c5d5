"""Starting or resuming a run: everything that is checked before it changes the destination."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .... import __version__
from ...._chunked.reader import Reader
from ...._chunked.tasks import Job
from ...._messages import Argument
from ...._options.declaration import Trait
from ...._options.schema import OptionKeywords, Options, get_entry_point_defaults
from ...._typing import IntOrSequence
from ....errors import InvalidLabelsError, OutputExistsError, ResumeError, UnsupportedFileError
from .._checkpointing.executor import choose_source_block_shape
from .._formats.protocol import PyramidWriter
from .._image import MultiscaleImage
from .._levels import choose_levels
from .._storage.lock import RunLock
from .._storage.store_path import MISSING, Json
from .._storage.urls import PathOrUrl
from .deletion import delete_work_files
from .destination import resolve_destination
from .fingerprint import ChecksumReader, compute_source_checksum, has_equal_pixels, is_listable
from .plan import WORK_DIRECTORY, WORK_VERSION, Plan, Stage, create_plan, read_plan
from .pyramid_run import PyramidRun, finalize_complete_run
from .replacement import check_source_covers_levels


class RunArguments(NamedTuple):
    """The arguments of `write_pyramid`. Without a `destination`, the run is in place."""

    destination: PathOrUrl | None
    factors: Sequence[IntOrSequence] | None
    keywords: OptionKeywords
    scheduler: str | None
    overwrite: bool
    resume: bool
    progress: bool


def create_job(source: MultiscaleImage, reader: Reader, keywords: OptionKeywords) -> Job:
    """Check the options, with the defaults for stores."""
    if not reader.size:
        raise InvalidLabelsError(
            f"the labels have no pixels: their shape is {reader.shape}", path=source.directory
        )
    return Job.from_reader(
        reader, source.space.axes, Options(**get_entry_point_defaults("stores") | keywords)
    )


def start_run(source: MultiscaleImage, arguments: RunArguments) -> PyramidRun | None:
    """Return a run that owns the destination, or None if the run to resume has already finished."""
    reader = source.levels[0].open()
    in_place = arguments.destination is None
    job = create_job(source, reader, arguments.keywords)
    store_format, directory = resolve_destination(source, reader, arguments.destination)
    writer = store_format.load_multiscale_driver().create_writer(source, reader, directory, in_place)
    grids = choose_levels(source, writer, store_format, arguments.factors, job.options.axes)
    description = _describe_source(source, reader, in_place)
    settings = _get_settings(job.options) | {
        "factors": None if arguments.factors is None else [grid.factors for grid in grids],
        "source_checksum": compute_source_checksum(source, description),
    }
    versions = {"format": store_format.name, "version": [WORK_VERSION, __version__]}
    request = _normalize_json(description | settings | versions)
    work_directory = writer.directory / WORK_DIRECTORY
    created_directory = bool(writer.directory.local and not writer.directory.local.exists())

    previous, generation = read_plan(work_directory)
    if previous and (format_name := previous.request.get("format")) not in (None, store_format.name):
        raise OutputExistsError(
            t"{directory} contains an unfinished run in the format {format_name}: "
            t"finish it with {Argument('resume', True)}, or choose another destination",
            path=directory,
        )
    if previous and previous.stage is Stage.COMPLETE:
        finalize_complete_run(
            RunLock.acquire(work_directory, previous._asdict(), generation), writer, previous
        )
        previous = None
        generation = MISSING
    is_resumed = bool(previous and arguments.resume and previous.stage is not Stage.DISCARDED)
    if previous and is_resumed:
        _check_same_run(previous, request, source, reader, writer)
        if not previous.is_consistent_with(writer.read_level_paths() or []):
            raise ResumeError(
                t"the levels of {directory} have changed since its unfinished run stopped: "
                t"pass {Argument('overwrite', True)} alone to restart",
                path=directory,
            )
        writer.check_replaceable()
        # The previous run's late writes equal this run's, but in stage WRITTEN it deletes the old levels.
        is_deleting = previous.stage is Stage.WRITTEN
        plan = previous.with_paths_avoided(
            previous.get_contested_paths(writer.directory) if is_deleting else []
        )
    elif arguments.resume and not previous and _is_complete(source, reader, writer, settings):
        return None
    else:
        published = writer.read_level_paths()
        _check_destination(writer, published, previous, in_place, arguments.overwrite)
        writer.check_replaceable()
        if in_place:
            _check_source_levels(source, job, arguments.overwrite)
        plan = create_plan(
            request, writer, grids, choose_source_block_shape(job, reader, grids), published or [], previous
        )

    lock = RunLock.acquire(
        work_directory, plan._asdict(), generation, [writer.directory / path for path in plan.moves]
    )
    run = PyramidRun(
        source,
        reader if is_listable(source) else ChecksumReader(reader, lock),
        job,
        writer,
        settings,
        plan,
        lock,
        arguments.scheduler,
        arguments.progress,
        is_resumed=is_resumed,
        created_directory=created_directory,
    )
    if not run.is_resumed:
        # Between planning and locking, a whole other run may have published levels at the staged paths.
        if writer.read_level_paths() != published:
            lock.release()
            raise OutputExistsError(f"another run has just changed the levels of {directory}", path=directory)
        with run.handle_failure():
            delete_work_files(lock)
    return run


def _describe_source(source: MultiscaleImage, reader: Reader, in_place: bool) -> Json:
    """Return everything besides the pixels and the options that the result depends on."""
    return {
        "source": None if in_place or not source.directory else str(source.directory.resolve()),
        "in_place": in_place,
        "shape": reader.shape,
        "dtype": reader.dtype.str,
        "axes": [axis.to_json() for axis in source.spatial.axes],
        "chunks": reader.chunks,
        "order": "F" if reader.is_fortran else "C",
        "spacing": source.world_spatial.scale.tolist(),
        "offset": source.world_spatial.translation.tolist(),
    }


def _get_settings(options: Options) -> Json:
    """Return the options that affect the result. Priorities are strings, because JSON has no infinity."""
    priority = {str(label): str(value) for label, value in (options.priority or {}).items()} or None
    return options.get_values(Trait.RECORDED) | {"priority": priority}


def _check_same_run(
    plan: Plan, request: Json, source: MultiscaleImage, reader: Reader, writer: PyramidWriter
) -> None:
    differences = [name for name, value in request.items() if plan.request.get(name) != value]
    if "version" in differences:
        differences = ["version of matchdown"]
    elif differences == ["source_checksum"]:
        differences = ["source's files"]
    elif not differences and not is_listable(source):
        reading_lock = RunLock(writer.directory / WORK_DIRECTORY, plan.run_id)
        if not ChecksumReader(reader, reading_lock).has_recorded_pixels():
            differences = ["source's pixels"]
    if names := " and ".join(name for name in differences if name != "source_checksum"):
        raise ResumeError(
            t"the unfinished run in {writer.directory} differs in its {names}, so it cannot be resumed: "
            t"repeat that run, or pass {Argument('overwrite', True)} alone to restart",
            path=writer.directory,
        )


def _is_complete(source: MultiscaleImage, reader: Reader, writer: PyramidWriter, settings: Json) -> bool:
    """Return whether the destination has the pyramid of this source with these settings."""
    if writer.read_settings() != _normalize_json(settings) or not (paths := writer.read_level_paths()):
        return False
    return is_listable(source) or has_equal_pixels(
        source, reader, writer.describe_level(paths[0], None).open_reader()
    )


def _check_destination(
    writer: PyramidWriter, published: list[str] | None, previous: Plan | None, in_place: bool, overwrite: bool
) -> None:
    if previous and previous.stage is Stage.DISCARDED and published is not None:
        previous = None  # A discarded run has not changed the published pyramid.
    if previous and previous.stage is not Stage.DISCARDED and not overwrite:
        raise OutputExistsError(
            t"{writer.directory} contains an unfinished run: "
            t"pass {Argument('resume', True)} to continue, or {Argument('overwrite', True)} to restart",
            path=writer.directory,
        )
    if previous and previous.request["in_place"] and not in_place:
        raise OutputExistsError(
            f"{writer.directory} contains an unfinished in-place run, so it is not overwritten",
            path=writer.directory,
        )
    if in_place or previous:
        return
    if published is None and not writer.directory.is_empty(excluding=WORK_DIRECTORY):
        raise OutputExistsError(
            f"{writer.directory} exists and is not a label image, so it is not overwritten",
            path=writer.directory,
        )
    if published is not None and not overwrite:
        raise OutputExistsError(
            t"{writer.directory} exists: choose another destination, or pass {Argument('overwrite', True)}",
            path=writer.directory,
        )


def _check_source_levels(source: MultiscaleImage, job: Job, overwrite: bool) -> None:
    """Raise instead of replacing levels that may not be coarser copies of the first level's labels."""
    if not (source.is_label_image or overwrite):
        raise UnsupportedFileError(
            t"{source.directory} is not marked as a label image, and may be an intensity image: "
            t"if it contains labels, pass {Argument('overwrite', True)}",
            path=source.directory,
        )
    first, *coarser_levels = source.levels
    for level in coarser_levels:
        if np.greater(level.shape, first.shape).any():
            raise UnsupportedFileError(
                f"level {level.path!r} has shape {level.shape}, which exceeds the first level's "
                f"{first.shape}, so it is not replaced",
                path=source.directory,
            )
    # An unmarked image always needs `overwrite`, so there it does not mean that objects were erased.
    check_source_covers_levels(source, job, allow_erased=overwrite and source.is_label_image)


def _normalize_json(document: Json) -> Any:
    return json.loads(json.dumps(document))
