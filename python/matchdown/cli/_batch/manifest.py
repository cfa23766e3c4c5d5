"""The run manifest: the hidden file `.matchdown-targets` in an output directory.

It has two purposes. Inside the input tree, it excludes the directory from later searches for sources. It
also records the settings of a run, so that `--resume` can skip existing outputs. Outside the input tree it
is deleted when the run completes, because programs that list a directory of targets expect no other files.

Version 1 was an empty file, which only excluded the directory. Version 2 was JSON that contained paths.
Version 3 contains a digest of each path instead, because the manifest is published with the dataset.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..._core import __version__
from ...io._atomic import write_atomically

MANIFEST_NAME = ".matchdown-targets"
MANIFEST_VERSION = 3
VERSION_2_PATH_SETTINGS = ("like", "coco")


class RunManifest(NamedTuple):
    is_excluded: bool = True
    """Whether a search for sources skips the directory."""
    settings: dict[str, Any] | None = None
    """The settings that produced every target in the directory, or None if they are unknown."""
    origin: list[str] | None = None
    """The digest of the input path, and the matchdown version of the run."""
    version: int = MANIFEST_VERSION
    """The format version of the file that was read. `write` always writes the current version."""

    @classmethod
    def from_run(
        cls, directory: Path, input_path: Path, settings: dict[str, Any], *, is_excluded: bool
    ) -> RunManifest:
        """Return the manifest of a run of this release that writes to `directory`."""
        settings = {
            name: _hash_path(value, directory) if isinstance(value, Path) else value
            for name, value in settings.items()
        }
        # Round-trip through JSON, so that the values compare equal to those of a stored manifest.
        stored_settings = json.loads(json.dumps(settings, default=str))
        return cls(is_excluded, stored_settings, [_hash_path(input_path, directory), __version__])

    @classmethod
    def read(cls, directory: Path) -> RunManifest | None:
        """Return None if there is no manifest. An invalid one excludes `directory` and has no settings."""
        try:
            document = json.loads((directory / MANIFEST_NAME).read_bytes())
            if document["version"] not in (2, MANIFEST_VERSION):
                return cls()
            settings = document["settings"]
            manifest = cls(
                document["hides"], settings and dict(settings), document["origin"], document["version"]
            )
            return manifest._hash_version_2_paths(directory) if manifest.version == 2 else manifest
        except FileNotFoundError, NotADirectoryError:
            return None
        except ValueError, KeyError, TypeError:
            return cls()

    def write(self, directory: Path, *, overwrite: bool) -> None:
        document = {
            "version": MANIFEST_VERSION,
            "hides": self.is_excluded,
            "settings": self.settings,
            "origin": self.origin,
        }
        write_atomically(
            directory / MANIFEST_NAME, json.dumps(document, indent=2).encode(), overwrite=overwrite
        )

    def find_changed_settings(self, other: RunManifest) -> list[str]:
        """Return the names of the settings that differ from those of `other`.

        A missing key equals None, the value of an omitted flag, so adding an option invalidates no manifest.
        """
        settings = self.settings or {}
        other_settings = other.settings or {}
        return [name for name in settings | other_settings if settings.get(name) != other_settings.get(name)]

    def _hash_version_2_paths(self, directory: Path) -> RunManifest:
        settings = self.settings and {
            name: _hash_path(Path(value), directory) if value and name in VERSION_2_PATH_SETTINGS else value
            for name, value in self.settings.items()
        }
        if not self.origin:
            return self._replace(settings=settings)
        input_name, release = self.origin
        return self._replace(settings=settings, origin=[_hash_path(Path(input_name), directory), release])


def _hash_path(path: Path, directory: Path) -> str:
    """Return the SHA-256 digest of `path` relative to `directory`, which is unchanged if both are moved."""
    name = os.path.realpath(path)
    with suppress(ValueError):  # On Windows, a path on another drive has no relative form.
        name = os.path.relpath(name, os.path.realpath(directory))
    return hashlib.sha256(os.fsencode(Path(name).as_posix())).hexdigest()
