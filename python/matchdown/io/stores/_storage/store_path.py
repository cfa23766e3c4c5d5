"""A directory on this machine, in a bucket, on a web server or in a ZIP file.

Only "not found" means that a key is absent: `translate_errors` turns every other failure into an `OSError`.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import Any, Self, override
from urllib.parse import quote, unquote
from urllib.request import url2pathname
from zipfile import BadZipFile, ZipFile

import tensorstore as ts

from ...._chunked.cancellation import wait_for_request
from ...._chunked.reader import get_error_cause
from ....errors import AccessDeniedError, InvalidFileError, InvalidOptionError, StorageError
from .._formats import find_format_by_prefix
from .kvstore import open_kvstore
from .urls import URL_PATTERN, ZIP_SUFFIXES, PathOrUrl, split_at_file

type Json = dict[str, Any]
# The version of a key, for conditional writes. A missing key has one too.
type Generation = bytes

MISSING: Generation = b"\x02"
# Concurrent requests hide the latency of a bucket.
MAX_CONCURRENT_REQUESTS = 64
MAX_UPDATE_ATTEMPTS = 100
# Files that file managers create, and the temporary files of TensorStore's interrupted writes.
_SYSTEM_FILE = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|.*\.__lock")


@dataclass(frozen=True)
class StorePath:
    path: PurePosixPath
    root: str = ""  # such as "s3://bucket", or empty on this machine
    endpoint: str | None = None  # of S3. It is sent to workers, whose environment may differ.

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def local(self) -> Path | None:
        return None if self.root else Path(self.path)

    @property
    def is_writable(self) -> bool:
        """Whether the storage supports writing, and so also listing."""
        return not self.root.startswith("http")

    @property
    def has_unique_generations(self) -> bool:
        """Whether a conditional write distinguishes writers. S3 compares content hashes, non-atomically."""
        return not self.root.startswith("s3:")

    @property
    def parents(self) -> list[Self]:
        return [replace(self, path=path) for path in self.path.parents]

    @property
    def kvstore(self) -> ts.KvStore:
        return self._open_kvstore(durable=True)

    def __truediv__(self, path: str) -> Self:
        return replace(self, path=self.path / path)

    def __str__(self) -> str:
        """Return the name that `parse_store_path` reads back."""
        path = str(self.path)
        return self.root + (quote(path) if self.root.startswith("http") else path)

    def resolve(self) -> Self:
        """Return the path with its symbolic links followed."""
        return replace(self, path=PurePosixPath(self.local.resolve().as_posix())) if self.local else self

    def contains(self, other: StorePath) -> bool:
        return self.root == other.root and other.path.is_relative_to(self.path)

    def overlaps(self, other: StorePath) -> bool:
        return self.contains(other) or other.contains(self)

    def get_relative_path(self, descendant: StorePath) -> str:
        return str(descendant.path.relative_to(self.path))

    def join_descendant(self, path: str) -> Self:
        """Append a `path` from metadata. A run may replace that directory, so it must be a descendant."""
        parts = PurePosixPath(path).parts
        if not parts or parts[0].startswith("/") or ".." in parts:
            raise InvalidFileError(f"the path {path!r} is not inside {self}", path=self)
        return self / path

    def get_zarr_arguments(self) -> Json:
        """Return the arguments with which zarr-python opens the directory."""
        return {"store": str(self)}

    def read(self, key: str) -> bytes | None:
        return next(self.read_many([key]))

    def read_many(self, keys: Iterable[str]) -> Iterator[bytes | None]:
        """Yield the content of each key, or None if it is missing."""
        for result in self._run_requests("read", self.kvstore.read, keys):
            yield result.value if result.state == "value" else None

    def read_json(self, key: str) -> Json | None:
        content = self.read(key)
        return None if content is None else self._parse_json(key, content)

    def read_versioned_json(self, key: str) -> tuple[Json | None, Generation]:
        (result,) = self._run_requests("read", self.kvstore.read, [key])
        document = self._parse_json(key, result.value) if result.state == "value" else None
        return document, result.stamp.generation

    def read_generations(self, keys: Iterable[str]) -> list[Generation]:
        kvstore = self.kvstore
        results = self._run_requests("read", lambda key: kvstore.read(key, byte_range=slice(0, 0)), keys)
        return [result.stamp.generation for result in results]

    def write_if_equal(
        self, writes: Iterable[tuple[str, bytes | Json | None, Generation]], *, durable: bool = True
    ) -> list[Generation | None]:
        """Write each (key, content, generation), if the key still has that generation. None deletes it.

        Return the new generations, with None where the condition failed. There is no unconditional write.
        """
        kvstore = self._open_kvstore(durable=durable)

        def start_write(write: tuple[str, bytes | Json | None, Generation]) -> Any:
            key, content, generation = write
            encoded = json.dumps(content, indent=2).encode() if isinstance(content, dict) else content
            return kvstore.write(key, encoded, if_equal=generation)

        return [stamp.generation or None for stamp in self._run_requests("write", start_write, writes)]

    def update_json(self, key: str, update: Callable[[Json | None], Json | None]) -> None:
        """Replace a JSON file by compare-and-swap, unless `update` returns None."""
        for _ in range(MAX_UPDATE_ATTEMPTS):
            old, generation = self.read_versioned_json(key)
            new = update(old)
            if new is None or self.write_if_equal([(key, new, generation)])[0]:
                return
        raise StorageError(
            f"cannot write {self / key}: other writers changed it {MAX_UPDATE_ATTEMPTS} times",
            path=self / key,
        )

    def list_keys(self, *, follow_symlinks: bool = False) -> list[str]:
        """Return the keys at any depth, sorted. A symbolic link is a key, unless it is followed."""
        if not self.local:
            (keys,) = self._run_requests("list", ts.KvStore.list, [self.kvstore])
            # S3 consoles create an empty key for each directory.
            return sorted(key.decode() for key in keys if key and not key.endswith(b"/"))
        keys = []
        for directory, _, names in self.local.walk(
            on_error=_raise_unless_missing, follow_symlinks=follow_symlinks
        ):
            prefix = "".join(f"{part}/" for part in directory.relative_to(self.local).parts)
            keys += [prefix + name for name in names]
        return sorted(keys)

    def sync_directories(self, ancestor: StorePath) -> None:
        """Flush the directories here and up to `ancestor`: a durable write flushes only its own directory."""
        if not self.local or os.name != "posix":
            return
        directories = [directory for directory, _, _ in self.local.walk(on_error=_raise_unless_missing)]
        directories += [Path(parent.path) for parent in self.parents if ancestor.contains(parent)]
        for directory in filter(Path.exists, directories):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def is_empty(self, *, excluding: str | None = None) -> bool:
        """Return whether there are only system files here, apart from the subdirectory `excluding`."""
        if self.local and not self.local.is_dir():
            return not os.path.lexists(self.local)
        return all(key.partition("/")[0] == excluding or is_system_file(key) for key in self.list_keys())

    @contextmanager
    def translate_errors(self, operation: str) -> Iterator[None]:
        """TensorStore raises `ValueError` for a full disk or a denied request."""
        try:
            yield
        except ValueError as error:
            cause = get_error_cause(error)
            is_denied = cause.startswith(("PERMISSION_DENIED", "UNAUTHENTICATED"))
            error_type = AccessDeniedError if is_denied else StorageError
            raise error_type(f"cannot {operation} {self}: {cause}", path=self) from error

    def _open_kvstore(self, *, durable: bool) -> ts.KvStore:
        if not self.root:
            return open_kvstore("", None, durable=durable) + (str(self.path).rstrip("/") + "/")
        # Unlike a file system, a server does not resolve "..".
        prefix = "".join(f"{part}/" for part in PurePosixPath(posixpath.normpath(self.path)).parts[1:])
        return open_kvstore(self.root, self.endpoint, durable=True) + prefix

    def _run_requests[T](
        self, operation: str, start: Callable[[T], Any], items: Iterable[T]
    ) -> Iterator[Any]:
        for batch in batched(items, MAX_CONCURRENT_REQUESTS, strict=False):
            with self.translate_errors(operation):
                futures = list(map(start, batch))
                # Wait for every request even after a failure, so that none writes during the cleanup.
                results = []
                errors = []
                for future in futures:
                    try:
                        results.append(wait_for_request(future, self))
                    except ValueError as error:
                        errors.append(error)
                if errors:
                    raise errors[0]
            yield from results

    def _parse_json(self, key: str, content: bytes) -> Json:
        try:
            document = json.loads(content)
        except ValueError as error:
            raise InvalidFileError(f"{self / key} is not JSON: {error}", path=self / key) from error
        if not isinstance(document, dict):
            raise InvalidFileError(f"{self / key} does not contain a JSON object", path=self / key)
        return document


@dataclass(frozen=True)
class ZipPath(StorePath):
    """A directory in a ZIP file. Zarr appends duplicate entries to these, which TensorStore rejects."""

    archive: Callable[[], ZipFile] = field(default=ZipFile, compare=False)  # type: ignore[assignment]

    @property
    @override
    def is_writable(self) -> bool:
        return False

    @override
    def read_many(self, keys: Iterable[str]) -> Iterator[bytes | None]:
        for key in keys:
            try:
                yield self.archive().read(str(self.path / key)[1:])
            except KeyError:
                yield None
            except BadZipFile as error:
                raise StorageError(f"cannot read {self.root}: {error}", path=self.root) from error

    @override
    def get_zarr_arguments(self) -> Json:
        from zarr.storage import ZipStore

        return {"store": ZipStore(self.root, mode="r"), "path": str(self.path)[1:]}


class _Archive:
    """A ZIP file that each process opens once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = ZipFile(path)
        except BadZipFile as error:
            raise StorageError(f"cannot read {path}: {error}", path=path) from error

    def __call__(self) -> ZipFile:
        return self._file

    def __reduce__(self) -> tuple[Any, ...]:
        return _Archive, (self._path,)


def is_system_file(key: str) -> bool:
    """Return whether a key is a file manager's metadata or a temporary file, and so holds no user data."""
    return bool(_SYSTEM_FILE.fullmatch(key.rpartition("/")[2]))


def parse_store_path(name: PathOrUrl) -> StorePath:
    """Return the directory that a path or URL names. It need not exist."""
    text = os.fspath(name)
    if prefixed_format := find_format_by_prefix(name):
        text = text.removeprefix(prefixed_format.url_prefix)
    if text.startswith("file://"):
        # CloudVolume also writes relative paths after "file://".
        text = (
            url2pathname(text[5:])
            if text.startswith(("file:///", "file://localhost/"))
            else unquote(text[7:])
        )
    elif url := URL_PATTERN.match(text):
        scheme = url[1].lower()
        host, _, path = url[2].partition("/")
        if scheme not in ("s3", "gs", "http", "https"):
            raise InvalidOptionError(
                f"{name} is not a path, or a URL with the scheme s3, gs, http, https or file", path=name
            )
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        # The URLs of s3 and gs hold the literal key, as in those services' own tools.
        path = unquote(path) if scheme.startswith("http") else path
        return StorePath(PurePosixPath("/", path), f"{scheme}://{host}", endpoint if scheme == "s3" else None)
    absolute = Path(os.path.normpath(Path(text).absolute()) if ".." not in text else Path(text).resolve())
    if zip_location := split_at_file(absolute, ZIP_SUFFIXES):
        return _open_zip_path(*zip_location)
    return StorePath(PurePosixPath(absolute.as_posix()))


def _open_zip_path(file: Path, inner_path: str) -> ZipPath:
    archive = _Archive(file)
    # Zipping a store's directory, rather than its content, prefixes every entry with that directory.
    top_level_names = {name.partition("/")[0] for name in archive().namelist()} - {"__MACOSX"}
    store_names = {"zarr.json", ".zarray", inner_path.partition("/")[0]}
    has_prefix = len(top_level_names) == 1 and top_level_names.isdisjoint(store_names)
    prefix = top_level_names.pop() if has_prefix else ""
    return ZipPath(PurePosixPath("/", prefix, inner_path), str(file), archive=archive)


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
