"""Output paths: their validation, and the manifest of an output directory."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import click

from ..._report import Record
from ...errors import OutputExistsError, ResumeError
from ...io._formats import get_stem, get_suffix, get_writable_format
from ...io.stores._names import STORE_SUFFIXES
from .._output.errors import abort_on_error
from .._output.text import format_count
from .manifest import MANIFEST_NAME, MANIFEST_VERSION, RunManifest
from .search import FileSearch, resolve_links


class Destination(NamedTuple):
    """An output file, or a directory that receives one file for each source."""

    path: Path
    is_file: bool = False

    @property
    def coco_index_path(self) -> Path:
        """A sibling of `path` with the same stem and the extension .json."""
        path = self.path if self.path.name not in ("", "..") else self.path.resolve()
        return path.with_name(f"{get_stem(path.name) if self.is_file else path.name}.json")


def is_file_name(name: str, *, accept_any_extension: bool = False) -> bool:
    """Return whether OUT names a file or a store. A trailing slash always denotes a directory."""
    path = Path(name)
    if name.endswith(("/", os.sep)) or path.is_dir():
        return False
    if accept_any_extension:
        return bool(path.suffix)
    return bool(get_suffix(name, lossy=True)) or name.lower().endswith(STORE_SUFFIXES)


def check_output_format(path: Path, extension: str | None) -> None:
    """Reject a `path` whose extension is not writable, or differs from the `extension` of `--format`."""
    with abort_on_error(path):
        get_writable_format(path)
    if extension and get_suffix(path.name) != f".{extension}":
        raise click.UsageError(f"--format {extension} is not the format of {path.name}.")


def format_dropped_metadata(records: Sequence[Record]) -> list[str]:
    """Return a line for each combination of metadata that the outputs of `records` could not store."""
    names_by_input = {record["input"]: names for record in records if (names := record["dropped_metadata"])}
    return [
        f"The output format cannot hold the {', '.join(names)} of {format_count(count, 'input')}."
        for names, count in Counter(names_by_input.values()).items()
    ]


class OutputDirectory:
    """A directory of targets. The constructor rejects one that would replace or exclude any input."""

    def __init__(self, path: Path, input_path: Path, search: FileSearch, settings: dict[str, Any]) -> None:
        """`search` is that of `input_path`. `settings` has every option that affects the targets."""
        self.path = path
        self._lock = Lock()
        self._is_prepared = False
        self._is_resuming = False
        self._allow_lossy = settings["threshold"] is not None
        self._manifest = RunManifest(is_excluded=False)
        if input_path.is_dir():
            is_excluded = search.contains_path(path)
            self._manifest = RunManifest.from_run(path, input_path, settings, is_excluded=is_excluded)
        with abort_on_error(path):
            self._check_path(input_path)

    def can_resume(self) -> bool:
        """Return whether an identical run wrote every existing output. Abort if its settings differ."""
        with abort_on_error(self.path):
            existing = RunManifest.read(self.path)
            if not (existing and existing.settings and self._manifest.settings):
                return False
            if changed_names := self._manifest.find_changed_settings(existing):
                raise ResumeError(
                    f"was begun with other settings for {' and '.join(changed_names)} "
                    f"(see its {MANIFEST_NAME}), so it cannot be resumed: "
                    "pass --overwrite instead of --resume, or choose another output",
                    path=self.path,
                )
        self._is_resuming = existing.origin == self._manifest.origin
        return self._is_resuming

    def prepare_for_write(self) -> None:
        """Write the manifest on the first call, so that a run that writes no target creates no files."""
        with self._lock, abort_on_error(self.path):
            if not self._is_prepared:
                self._update_manifest(is_empty=not (self._manifest.settings and self._list_label_paths()))
                self._is_prepared = True

    def finish_run(self) -> None:
        """Delete the manifest, unless it must exclude the directory from later searches."""
        if not (self._is_prepared or self._is_resuming):
            return
        with abort_on_error(self.path):
            manifest = RunManifest.read(self.path)
            if manifest and not manifest.is_excluded:
                (self.path / MANIFEST_NAME).unlink(missing_ok=True)
            elif manifest and manifest.version != MANIFEST_VERSION:
                manifest.write(self.path, overwrite=True)

    def _check_path(self, input_path: Path) -> None:
        path = self.path
        if resolve_links(path) == resolve_links(input_path):
            raise OutputExistsError("is the input, which is never replaced: choose another output", path=path)
        if os.path.lexists(path) and not path.is_dir():
            raise OutputExistsError("is a file, but the outputs require a directory", path=path)
        existing = RunManifest.read(path)
        becomes_excluded = self._manifest.is_excluded and not (existing and existing.is_excluded)
        if becomes_excluded and (label_paths := self._list_label_paths()):
            raise OutputExistsError(
                f"contains inputs, such as {label_paths[0].name}, which are never replaced or excluded: "
                "choose a new directory",
                path=path,
            )

    def _update_manifest(self, *, is_empty: bool) -> None:
        """Store this run's settings only if they describe every target. `is_empty` means no label files."""
        current = self._manifest
        existing = RunManifest.read(self.path)
        if existing:
            is_consistent = existing.origin == current.origin and not current.find_changed_settings(existing)
        else:
            is_consistent = is_empty
        is_excluded = current.is_excluded or bool(existing and existing.is_excluded)
        manifest = RunManifest(is_excluded, current.settings if is_consistent else None, current.origin)
        if manifest != existing and (existing or manifest.is_excluded or manifest.settings):
            try:
                manifest.write(self.path, overwrite=bool(existing))
            except FileExistsError:
                self._update_manifest(is_empty=False)  # A concurrent run has just created the manifest.

    def _list_label_paths(self) -> list[Path]:
        return FileSearch(self.path, allow_lossy=self._allow_lossy).label_paths if self.path.is_dir() else []
