"""Deletion by allowlist. No other module deletes anything from a store.

A file is deleted only if the plan names its directory and the format defines its name.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ....errors import StorageError
from .._formats.protocol import PyramidWriter
from .._storage.lock import PLAN_KEY, RunLock
from .._storage.store_path import StorePath, is_system_file
from .plan import RECHUNK_PHASE, Plan, Stage

GROUP_KEYS = {2: (".zmetadata", ".zgroup", ".zattrs"), 3: ("zarr.json",)}
# The results of tasks, their intermediate files, and the stage markers of work version 2.
WORK_FILE_PATTERN = re.compile(
    rf"(read|solve|copy|(merge|write|move|checksums)-\w+|{RECHUNK_PHASE}(-\w+)?(\.zarr)?)/.*"
    r"|cleared|written|replaced|moved"
)


def delete_obsolete_levels(lock: RunLock, writer: PyramidWriter, plan: Plan) -> None:
    """Delete the levels that the stage of `plan` makes obsolete."""
    published = writer.read_level_paths() or []
    match plan.stage:
        case Stage.DISCARDED:
            obsolete = plan.written_paths
        case Stage.WRITTEN:
            obsolete = [*plan.old, *plan.abandoned]
        case Stage.COMPLETE:
            obsolete = list(plan.moves)
        case _:
            return
    source_paths = plan.paths[:1] if plan.request["in_place"] else []
    protected = [(writer.directory / path).resolve() for path in (*published, *source_paths)]
    directories = [writer.directory.join_descendant(path) for path in obsolete]
    is_published = any(
        directory.resolve().overlaps(other) for directory in directories for other in protected
    )
    lacks_replacements = plan.stage is Stage.WRITTEN and published != plan.staged
    if is_published or lacks_replacements:
        lock.check_ownership()
        raise StorageError(
            f"another process has changed the levels of {writer.directory}, so none was deleted",
            path=writer.directory,
        )
    for directory in directories:
        _delete_matching(lock, directory, writer.is_level_file)
        # ngff-zarr puts each level in a group of its own, which is deleted too unless it has other members.
        for group in directory.parents[: directory.parents.index(writer.directory)]:
            is_needed = any(
                group.contains(writer.directory / path) and group != writer.directory / path
                for path in plan.paths
            )
            if not is_needed and all(_is_group_file(key) or is_system_file(key) for key in group.list_keys()):
                _delete_matching(lock, group, _is_group_file)


def delete_replaced_group_metadata(lock: RunLock, directory: StorePath, zarr_format: int) -> None:
    """Delete a label image's metadata in the other Zarr format, once that of `zarr_format` is published."""
    keys = GROUP_KEYS[3 if zarr_format == 2 else 2]
    lock.delete_files(directory, [key for key in keys if directory.read(key) is not None])


def delete_work_files(lock: RunLock) -> None:
    """Delete everything but the plan from the work directory."""
    directory = lock.work_directory
    keys = [key for key in directory.list_keys() if WORK_FILE_PATTERN.fullmatch(key)]
    _delete_keys(lock, directory, keys)


def delete_work_directory(lock: RunLock) -> None:
    """Delete the plan last, so that a run that is killed during the cleanup can finish it."""
    delete_work_files(lock)
    directory = lock.work_directory
    keys = directory.list_keys() if directory.local else []
    _delete_keys(
        lock, directory, [key for key in keys if is_system_file(key) and not key.startswith(PLAN_KEY)]
    )
    lock.release()
    if directory.local:
        remove_empty_directory(directory.local)


def remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _is_group_file(key: str) -> bool:
    return any(key in keys for keys in GROUP_KEYS.values())


def _delete_matching(lock: RunLock, directory: StorePath, is_allowed: Callable[[str], bool]) -> None:
    """Delete the allowed files, and the system files if nothing else remains. A symlink is only unlinked."""
    if directory.local and directory.local.is_symlink():
        lock.renew()
        directory.local.unlink()
        return
    keys = directory.list_keys()
    if not all(is_allowed(key) or is_system_file(key) for key in keys):
        keys = list(filter(is_allowed, keys))
    _delete_keys(lock, directory, keys)
    if directory.local:
        remove_empty_directory(directory.local)


def _delete_keys(lock: RunLock, directory: StorePath, keys: list[str]) -> None:
    """Delete `keys`, and then the empty subdirectories."""
    if not (root := directory.local):
        lock.delete_files(directory, keys)
        return
    # TensorStore cannot address its own temporary files, or links to directories.
    special_keys = {key for key in keys if is_system_file(key) or (root / key).is_symlink()}
    lock.delete_files(directory, [key for key in keys if key not in special_keys])
    if special_keys:
        lock.renew()
    for key in special_keys:
        (root / key).unlink(missing_ok=True)
    for subdirectory, _, _ in root.walk(top_down=False):
        if subdirectory != root:
            remove_empty_directory(subdirectory)
