"""Finding the label files under a path."""

import os
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from ...errors import SourceNotFoundError, UnsupportedFileError
from ...io._datasets.reader import SourceFile
from ...io._formats import FORMATS, find_primary_file, get_suffix, is_raw_data
from ...io.stores._names import is_store
from .manifest import MANIFEST_NAME, RunManifest

# The JSON key and the text for each reason to skip a file.
SKIP_REASONS = {
    "hidden": "hidden",
    "other_type": "of other types",
    "unmatched": "not matching",
    "parts": "read with another file",
    "targets": "holding earlier targets",
}


class FileSearch:
    """The file `root`, or the label files under the directory `root`, sorted by name.

    Symbolic links are followed, unless they lead to an ancestor or to one of `excluded_directories`.
    JPEG files are included only if `allow_lossy`.
    """

    def __init__(
        self,
        root: Path,
        globs: Sequence[str] = (),
        excluded_directories: Sequence[Path] = (),
        *,
        allow_lossy: bool = False,
    ) -> None:
        self.sources: list[SourceFile] = []
        self.label_paths: list[Path] = []
        """The paths of all label files, including those that do not match `globs`."""
        self.skip_counts = Counter[str]()
        """The number of skipped files for each key of `SKIP_REASONS`."""
        self._visited_directories: set[Path] = set()
        self._root = root
        self._globs = globs
        self._allow_lossy = allow_lossy
        self._patterns = [_normalize_name(glob).removeprefix("./").removeprefix("**/") for glob in globs]
        if is_store_input(root):
            raise UnsupportedFileError(
                "is a store, which only `matchdown pyramid` and `matchdown compare` read", path=root
            )
        if root.is_dir():
            real_root = resolve_links(root)
            excluded = frozenset(map(resolve_links, excluded_directories)) - {real_root, *real_root.parents}
            self._scan_directory(root, "", excluded)
            self._drop_secondary_files()
        else:
            self.sources = [SourceFile(root, PurePosixPath(root.name))]
            self.label_paths = [root]

    def check_not_empty(self) -> None:
        if not self.sources:
            criterion = f"match {' or '.join(self._globs)}" if self._globs else f"end in {', '.join(FORMATS)}"
            message = f"has no label files that {criterion}. {format_skip_counts(self.skip_counts)}"
            raise SourceNotFoundError(message.strip(), path=self._root)

    def contains_path(self, path: Path) -> bool:
        """Return whether `path` is inside a directory that the search visited, after resolving links."""
        path = resolve_links(path)
        return not self._visited_directories.isdisjoint([path, *path.parents])

    def _drop_secondary_files(self) -> None:
        """Keep only the first file of a multi-file OME-TIFF, since each file decodes to the whole image."""
        paths = {os.path.normpath(source.path) for source in self.sources}
        primary_sources = [
            source
            for source in self.sources
            if (primary_path := find_primary_file(source.path)) == source.path
            or os.path.normpath(primary_path) not in paths
        ]
        self.skip_counts["parts"] += len(self.sources) - len(primary_sources)
        self.sources = primary_sources

    def _scan_directory(self, directory: Path, prefix: str, excluded: frozenset[Path]) -> None:
        self._visited_directories.add(resolve_links(directory))
        excluded |= {resolve_links(directory)}
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            relative_path = prefix + entry.name
            try:
                if entry.name.startswith("."):
                    self.skip_counts["hidden"] += entry.name != MANIFEST_NAME
                elif entry.is_dir():
                    self._visit_subdirectory(Path(entry), relative_path, excluded)
                else:
                    self._add_entry(relative_path)
            except OSError:
                # A symlink loop or an unlistable directory. Add it, so that reading it reports the error.
                self._add_entry(relative_path, is_directory=not entry.is_symlink())

    def _visit_subdirectory(self, directory: Path, relative_path: str, excluded: frozenset[Path]) -> None:
        if resolve_links(directory) in excluded:
            return
        if is_store(directory):
            self.skip_counts["other_type"] += 1
        elif (manifest := RunManifest.read(directory)) and manifest.is_excluded:
            self._visited_directories.add(resolve_links(directory))
            self.skip_counts["targets"] += 1
        else:
            self._scan_directory(directory, f"{relative_path}/", excluded)

    def _add_entry(self, relative_path: str, *, is_directory: bool = False) -> None:
        basename = relative_path.rpartition("/")[2]
        path = self._root / relative_path
        if not (is_directory or get_suffix(basename, self._allow_lossy)) or is_raw_data(path):
            self.skip_counts["other_type"] += 1
            return
        self.label_paths.append(path)
        matches = (
            fnmatchcase(_normalize_name(relative_path if "/" in pattern else basename), pattern)
            for pattern in self._patterns
        )
        if is_directory or not self._patterns or any(matches):
            self.sources.append(SourceFile(path, PurePosixPath(relative_path)))
        else:
            self.skip_counts["unmatched"] += 1


def is_store_input(path: str | Path) -> bool:
    """Return whether `path` is a store that is not also a label file, as an HDF5 file is."""
    return is_store(path) and not (get_suffix(os.fspath(path)) and Path(path).is_file())


def format_skip_counts(skip_counts: Counter[str]) -> str:
    """Return a sentence with the nonzero `skip_counts`, or an empty string if there are none."""
    phrases = [
        f"{skip_counts[reason]:,} {text}" for reason, text in SKIP_REASONS.items() if skip_counts[reason]
    ]
    return f"Skipped: {', '.join(phrases)}." if phrases else ""


def resolve_links(path: Path) -> Path:
    """Return the real path of `path`. Unlike `Path.resolve`, this never raises for a symlink loop."""
    return Path(os.path.realpath(path))


def _normalize_name(name: str) -> str:
    """Apply Unicode NFC normalization and case folding."""
    return normalize("NFC", name).casefold()
