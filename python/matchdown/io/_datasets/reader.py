"""Reading the files of one dataset with common options and a consistent encoding of RGB ids."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..._messages import Argument
from ...errors import UnsupportedFileError
from .._file import LabelFile
from .._formats import decode
from .._read_options import ReadOptions
from .file_errors import wrap_file_errors


class SourceFile(NamedTuple):
    path: Path
    relative_path: PurePosixPath
    """The path relative to the dataset's root directory."""

    def __str__(self) -> str:
        return str(self.path)


class RgbEncodingCheck:
    """Rejects a mix of all-gray and colored RGB files, which decode one color to different ids."""

    def __init__(self) -> None:
        # A dict, because `setdefault` records the first file atomically across threads.
        self._state: dict[str, tuple[Path, bool]] = {}

    def check_file(self, path: Path, file: LabelFile) -> None:
        if not (file.rgb and file.labels.any()):
            return
        is_gray = file.rgb == "grey"
        first_path, first_is_gray = self._state.setdefault("first_file", (path, is_gray))
        if is_gray != first_is_gray:
            raise UnsupportedFileError(
                t"is {'all grey' if is_gray else 'in colour'}, unlike {first_path}, so one colour would be "
                t"decoded to two ids: pass {Argument('rgb_ids', True)}",
                path=path,
                option="rgb_ids",
            )


@dataclass(frozen=True)
class DatasetReader:
    """The read options and the thread limit of one task."""

    options: ReadOptions
    threads: int | None = None
    rgb_check: RgbEncodingCheck | None = None
    """Shared by all tasks of a run. None if the result does not depend on the values of ids."""

    def with_options(self, **changes: Any) -> DatasetReader:
        return replace(self, options=self.options._replace(**changes))

    def read(self, path: Path) -> LabelFile:
        with wrap_file_errors(path):
            file = decode(path, self.options)
            if self.rgb_check:
                self.rgb_check.check_file(path, file)
            return file
