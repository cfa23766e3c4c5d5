"""The plan of a run: every path that it will write or delete, recorded before it does either."""

from enum import StrEnum, auto
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from uuid import uuid4

from ...._chunked.shifted_grid import ShiftedGrid
from ...._spatial.grid import Grid
from ...._typing import Shape
from ....errors import InvalidFileError, OutputExistsError, UnsupportedFileError
from .._formats.protocol import STAGED_PATH_PATTERN, PyramidWriter
from .._storage.lock import PLAN_KEY
from .._storage.store_path import Generation, Json, StorePath

# Within the destination. It holds the plan and the result of each task until the run is complete.
WORK_DIRECTORY = ".matchdown-work"
# Increment this whenever the format of the plan or of a task result changes.
WORK_VERSION = 4
# The name on disk of the phase that rechunks the source.
RECHUNK_PHASE = "recut"


class Stage(StrEnum):
    WRITING = auto()  # Nothing is published.
    DISCARDED = auto()  # The run has failed, and is deleting its files.
    WRITTEN = auto()  # The staged levels are complete and durable, and may be published.
    REPLACED = auto()  # The staged levels are published, and the old ones are deleted.
    MOVED = auto()  # The levels are also at their final paths, which may be published.
    COMPLETE = auto()  # The final paths are published. Only the cleanup remains.


class Plan(NamedTuple):
    """The content of `plan.json`, whose keys are the field names. A resumed run loads it from that file."""

    request: Json  # everything that the result depends on
    grids: list[Grid]
    block: Shape  # the shape of the blocks in which the source is read
    paths: list[str]  # the final paths of the levels, from the first
    staged: list[str]  # where each is written, which differs if its final path is occupied
    old: list[str]  # the published levels that this run replaces
    abandoned: list[str]  # the levels of unfinished runs that this run has taken over
    run_id: str
    stage: Stage
    owner: str | None = None  # the token of the process that holds the lock, or None once that has stopped

    @property
    def written_paths(self) -> list[str]:
        """The staged paths without the source, which is the first level of a run in place."""
        return self.staged[1:] if self.request["in_place"] else self.staged

    @property
    def moves(self) -> dict[str, str]:
        return {staged: path for staged, path in zip(self.staged, self.paths, strict=True) if staged != path}

    def is_consistent_with(self, published: list[str]) -> bool:
        """Return whether the run can have left these levels published."""
        initial = [*self.old, *self.paths[: int(self.request["in_place"])]]
        candidates = {
            Stage.WRITING: [initial],
            Stage.WRITTEN: [initial, self.staged],
            Stage.REPLACED: [self.staged],
            Stage.MOVED: [self.staged, self.paths],
        }
        return set(published) in map(set, candidates[self.stage])

    def get_owned_paths(self) -> list[str]:
        """Return the paths at which the run may have left files, for a run that takes over."""
        match self.stage:
            case Stage.WRITING | Stage.DISCARDED:
                return [*self.written_paths, *self.abandoned]
            case Stage.WRITTEN:
                return [*self.written_paths, *self.abandoned, *self.old]
            case _:
                return [*self.written_paths, *self.moves.values()]

    def get_contested_paths(self, directory: StorePath) -> list[str]:
        """Return the paths at which a late request of this run could still change a successor's files."""
        return [] if self.owner is None or directory.has_unique_generations else self.get_owned_paths()

    def with_paths_avoided(self, contested: list[str]) -> Plan:
        """Return the plan in which levels stay at their staged paths if their final ones are `contested`."""
        paths = [
            staged if any(_is_overlapping(path, other) for other in contested) else path
            for staged, path in zip(self.staged, self.paths, strict=True)
        ]
        return self._replace(paths=paths)


def read_plan(work_directory: StorePath) -> tuple[Plan | None, Generation]:
    """Return the plan of an unfinished run, if there is one, and the generation of its file."""
    document, generation = work_directory.read_versioned_json(PLAN_KEY)
    if document is None:
        return None, generation
    try:
        if document["request"]["version"][0] == 2:
            document |= _convert_version_2(work_directory)
        plan = Plan(*(document[name] for name in Plan._fields))
        grids = list(map(_parse_grid, document["grids"]))
        return plan._replace(grids=grids, block=tuple(plan.block), stage=Stage(plan.stage)), generation
    except (LookupError, TypeError, ValueError) as error:
        message = f"{work_directory} is corrupt, or from another version of matchdown: delete it"
        raise InvalidFileError(message, path=work_directory) from error


def _parse_grid(fields: list[Any]) -> Grid:
    grid_type = Grid if len(fields) == len(Grid._fields) else ShiftedGrid
    return grid_type(*(entries and tuple(entries) for entries in fields))


def _convert_version_2(work_directory: StorePath) -> Json:
    """Return the fields that version 2 lacks. It recorded its stage in empty files."""
    stages = [stage for stage in (Stage.WRITTEN, Stage.REPLACED) if work_directory.read(stage) is not None]
    return {
        "abandoned": [],
        "run_id": "",
        "owner": "unknown",
        "stage": stages[-1] if stages else Stage.WRITING,
    }


def create_plan(
    request: Json,
    writer: PyramidWriter,
    grids: list[Grid],
    block_shape: Shape,
    published: list[str],
    previous: Plan | None,
) -> Plan:
    """Plan to replace the `published` levels and the files of the `previous`, unfinished run."""
    paths = writer.get_level_paths(grids)
    run_id = uuid4().hex[:8]
    source_paths = paths[:1] if request["in_place"] else []
    old = [path for path in published if path not in source_paths]
    abandoned = sorted(set(previous.get_owned_paths() if previous else ()) - set(published))
    occupied = [*old, *abandoned]
    for path in [*occupied, *paths[len(source_paths) :]]:
        _check_level_directory(writer.directory, path, source_paths)
    occupied_directories = [writer.directory / path for path in occupied]
    blocked = [
        path
        for path in paths[len(source_paths) :]
        if not _contains_only(writer.directory / path, occupied_directories)
    ]
    # An earlier run may have left a user's files at a usual path, and its level at a staged one.
    if blocked and not any(map(STAGED_PATH_PATTERN.fullmatch, published)):
        raise OutputExistsError(
            f"{writer.directory / blocked[0]} is needed for a new level, but it exists and the "
            "metadata does not list it as a level: move or delete it",
            path=writer.directory / blocked[0],
        )
    staged = [
        f"{index}-{run_id}" if any(_is_overlapping(path, other) for other in (*occupied, *blocked)) else path
        for index, path in enumerate(paths)
    ]
    plan = Plan(request, grids, block_shape, paths, staged, old, abandoned, run_id, Stage.WRITING)
    return plan.with_paths_avoided(
        [*blocked, *(previous.get_contested_paths(writer.directory) if previous else ())]
    )


def _check_level_directory(root: StorePath, path: str, source_paths: list[str]) -> None:
    """Reject a level that could not be written or deleted without changing other data."""
    directory = root.join_descendant(path)
    if any(directory.resolve().overlaps(root.join_descendant(first).resolve()) for first in source_paths):
        raise UnsupportedFileError(
            f"the level {path!r} shares a directory with the first, so it cannot be replaced", path=directory
        )
    if not root.resolve().contains(directory.parents[0].resolve()):
        raise UnsupportedFileError(
            f"the level {path!r} is behind a symbolic link that leaves {root}: remove the link",
            path=directory,
        )


def _contains_only(directory: StorePath, levels: list[StorePath]) -> bool:
    """Return whether `directory` is empty, or is a group around `levels`, such as "1" around "1/image"."""
    return any(map(directory.contains, levels)) or directory.is_empty()


def _is_overlapping(path: str, other: str) -> bool:
    return PurePosixPath(path).is_relative_to(other) or PurePosixPath(other).is_relative_to(path)
