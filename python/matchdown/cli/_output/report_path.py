"""Validation of the paths of `--report` and `--table`, before any input is processed."""

from pathlib import Path

from ...errors import InvalidOptionError, OutputExistsError
from .._batch.writer import OutputWriter
from .errors import abort_on_error


def check_report_path(
    path: Path, suffixes: tuple[str, ...], writer: OutputWriter, *, overwrite: bool
) -> None:
    """Abort the command unless `path` has one of `suffixes`, and `writer` may write it."""
    with abort_on_error(path):
        if path.suffix.lower() not in suffixes:
            raise InvalidOptionError(f"the name must end in {suffixes[0]}", path=path)
        if writer.check_exists(path) and not overwrite:
            raise OutputExistsError("exists: pass --overwrite to replace it", path=path)
