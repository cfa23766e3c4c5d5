"""Running a task for each of many files, where a failed file does not stop the others.

Threads suffice, because the codecs and the core release the GIL.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Condition
from typing import Any

from ..._core import get_default_thread_count
from ...io._datasets.file_errors import FileError, wrap_file_errors
from ...io._datasets.reader import DatasetReader, RgbEncodingCheck
from ...io._read_options import ReadOptions, TooManyPixelsError
from .._options.files import ReadSettings
from .._output.errors import escape_unprintable, render_message
from .._output.text import print_error, print_json, print_text, show_progress, wrap_lines
from .search import SKIP_REASONS, format_skip_counts

# Files with more pixels are deferred and processed one at a time, which bounds peak memory.
MAX_CONCURRENT_FILE_PIXELS = 1 << 26
MAX_DEFAULT_WORKERS = 16
# How long an interrupted run waits for the writes that are in progress.
SHUTDOWN_TIMEOUT_SECONDS = 0.5
POLL_INTERVAL_SECONDS = 0.1


class WriteBarrier:
    """A context manager around each write. `close` waits for active writes, and cancels later ones."""

    def __init__(self) -> None:
        self._condition = Condition()
        self._active_count = 0
        self._is_closed = False

    def __enter__(self) -> None:
        with self._condition:
            if self._is_closed:
                raise CancelledError
            self._active_count += 1

    def __exit__(self, *exc_info: object) -> None:
        with self._condition:
            self._active_count -= 1
            self._condition.notify_all()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.wait_for(lambda: not self._active_count, SHUTDOWN_TIMEOUT_SECONDS)


class Batch:
    """Runs the tasks of one command, and records the files that were skipped or failed."""

    def __init__(
        self,
        read_settings: ReadSettings,
        *,
        force_rgb_ids: bool = False,
        threshold: float | None = None,
        check_rgb_encoding: bool = True,
    ) -> None:
        """`force_rgb_ids` implies `--rgb-ids`. Set `check_rgb_encoding` if results depend on id values."""
        read_options = ReadOptions(
            axes=read_settings.axes,
            key=read_settings.key,
            rgb_ids=read_settings.rgb_ids or force_rgb_ids,
            grey_ids=read_settings.grey_ids,
            max_pixels=read_settings.max_pixels,
            threshold=threshold,
        )
        rgb_check = RgbEncodingCheck() if check_rgb_encoding else None
        self.reader = DatasetReader(read_options, read_settings.jobs, rgb_check)
        """The reader of a task that runs alone, with all threads."""
        self.as_json = read_settings.as_json
        self.write_barrier = WriteBarrier()
        self.skip_counts = Counter[str]()
        self.failures: list[dict[str, str]] = []

    def run_tasks[Item, Result](
        self,
        items: Sequence[Item],
        task: Callable[[Item, DatasetReader], Result],
        on_result: Callable[[Item, Result], None],
    ) -> None:
        """Run `task` for each item on a worker thread, and call `on_result` on the calling thread."""
        max_pixels = min(self.reader.options.max_pixels, MAX_CONCURRENT_FILE_PIXELS)
        concurrent_reader = replace(self.reader.with_options(max_pixels=max_pixels), threads=1)
        worker_count = min(
            self.reader.threads or min(get_default_thread_count(), MAX_DEFAULT_WORKERS), len(items)
        )
        with show_progress(len(items)) as advance_progress:

            def handle_result(item: Item, result: Result | FileError) -> None:
                if isinstance(result, FileError):
                    self.record_failure(result)
                else:
                    on_result(item, result)
                advance_progress()

            serial_items = [] if worker_count > 1 else list(items)
            if worker_count > 1:
                with self._open_pool(worker_count) as pool:
                    futures = [pool.submit(_run_task, task, item, concurrent_reader) for item in items]
                    for item, result in zip(items, map(_wait_for_result, futures), strict=True):
                        if isinstance(result, _PixelLimitError):
                            serial_items.append(item)
                        else:
                            handle_result(item, result)
            with self._open_pool(1) as pool:
                for item in serial_items:
                    handle_result(item, _wait_for_result(pool.submit(_run_task, task, item, self.reader)))

    @contextmanager
    def _open_pool(self, worker_count: int) -> Iterator[ThreadPoolExecutor]:
        """Even serial tasks run in a pool, so that the main thread can handle Ctrl-C immediately."""
        pool = ThreadPoolExecutor(worker_count)
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            self.write_barrier.close()
            raise
        pool.shutdown()

    def record_failure(self, error: FileError) -> None:
        reason = render_message(error.reason)
        self.failures.append({"file": error.path, "error": reason})
        print_error(f"{error.path}: {reason}")

    def format_notes(self) -> list[str]:
        """Return the lines that count the skipped and the failed files."""
        failure_note = f"Failed: {len(self.failures):,}." if self.failures else ""
        return [note for note in (format_skip_counts(self.skip_counts), failure_note) if note]

    def print_results(self, document: dict[str, Any], lines: list[str]) -> None:
        """Print `document` with `--json`, and `lines` otherwise. Exit with status 1 if any file failed."""
        if self.as_json:
            skipped = {reason: self.skip_counts[reason] for reason in SKIP_REASONS}
            print_json(document | {"skipped": skipped, "failed": self.failures})
        else:
            print_text("\n".join(map(escape_unprintable, wrap_lines(lines + self.format_notes()))))
        if self.failures:
            sys.exit(1)


class _PixelLimitError(FileError):
    """A file exceeds the reader's `max_pixels`. A concurrent task that fails with it is retried serially."""


def _run_task[Item, Result](
    task: Callable[[Item, DatasetReader], Result], item: Item, reader: DatasetReader
) -> Result | FileError:
    try:
        with wrap_file_errors(item):
            return task(item, reader)
    except FileError as error:
        error_type = _PixelLimitError if isinstance(error.__cause__, TooManyPixelsError) else FileError
        # Return a new error, because the traceback of `error` keeps the file's arrays alive.
        return error_type(error.path, error.reason)


def _wait_for_result[Result](future: Future[Result]) -> Result:
    """Poll `future`, because on Windows Ctrl-C does not interrupt a blocking wait."""
    while True:
        with suppress(TimeoutError):
            return future.result(POLL_INTERVAL_SECONDS)
