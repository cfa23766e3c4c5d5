"""One run that owns its destination, from staging the levels to the cleanup.

A bucket cannot rename a directory, but any store replaces one file atomically. So levels are written at
paths that no metadata lists, and become visible with the metadata that lists them:

    1. `publish_staged_levels` writes the levels, at temporary paths if theirs are in use, and lists them;
    2. `publish_final_levels` deletes the old levels, copies the new ones to their names, and lists those;
    3. `clean_up` deletes the first copies and the work directory.

The caller refreshes consolidated metadata between the steps. A reader always finds one whole pyramid.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from ...._chunked.cancellation import CancellationToken
from ...._chunked.reader import Reader
from ...._chunked.report import ChunkedReport, LevelResult
from ...._chunked.tasks import Job
from ...._messages import Argument, Message
from ....errors import LockLostError
from .._checkpointing.executor import ForegroundAreas
from .._checkpointing.runner import TaskRunner, open_runner
from .._formats.output import OutputArray
from .._formats.protocol import PyramidWriter
from .._image import MultiscaleImage
from .._storage.lock import RunLock
from .._storage.store_path import Json
from .copying import copy_keys
from .deletion import delete_obsolete_levels, delete_work_directory, remove_empty_directory
from .plan import Plan, Stage
from .staging import stage_levels, to_dask_array

# How long the cleanup after a signal waits for a server that does not respond.
SIGNAL_CLEANUP_TIMEOUT_SECONDS = 0.5


@dataclass
class PyramidRun:
    source: MultiscaleImage
    reader: Reader
    job: Job
    writer: PyramidWriter
    settings: Json
    plan: Plan
    lock: RunLock
    scheduler: str | None
    progress: bool
    is_resumed: bool
    created_directory: bool
    _finished_tasks: dict[str, set[int]] = field(default_factory=dict)
    _results: list[tuple[LevelResult, ForegroundAreas]] = field(default_factory=list)

    def publish_staged_levels(self) -> None:
        with self._open_runner() as runner:
            self._finished_tasks = runner.finished
            # In a later stage, this only restores files that were deleted while the run was stopped.
            self._results = stage_levels(runner, self.plan, self.job, self.source, self.reader, self.writer)
            stage = Stage.WRITTEN if self.plan.stage is Stage.WRITING else self.plan.stage
            self._record_stage(stage, self.plan.written_paths)
        if self.plan.stage is Stage.WRITTEN:
            self.writer.publish(self.lock, self.plan.staged, self.plan.grids, self.settings)

    def publish_final_levels(self) -> None:
        directory = self.writer.directory
        moves = self.plan.moves
        if self.plan.stage is Stage.WRITTEN:
            delete_obsolete_levels(self.lock, self.writer, self.plan)
            self._record_stage(Stage.REPLACED, [*self.plan.old, *self.plan.abandoned])
        if not moves:
            return
        with self._open_runner() as runner:
            for index, (staged, path) in enumerate(moves.items()):
                keys = list(filter(self.writer.is_level_file, (directory / staged).list_keys()))
                copy_keys(runner, f"move-{index}", directory / staged, directory / path, keys)
        self._record_stage(Stage.MOVED, list(moves.values()))
        self.writer.publish(self.lock, self.plan.paths, self.plan.grids, self.settings)

    def finalize(self) -> None:
        self._record_stage(Stage.COMPLETE)
        finalize_complete_run(self.lock, self.writer, self.plan)

    def get_reports(self) -> list[ChunkedReport]:
        outputs = map(self.writer.describe_level, self.plan.paths[1:], self.plan.grids, strict=True)
        return [
            ChunkedReport(partial(_open_target, output, self.job), result, (areas.source, areas.target))
            for output, (result, areas) in zip(outputs, self._results, strict=True)
        ]

    @contextmanager
    def handle_failure(self) -> Iterator[None]:
        """Keep the finished tasks of a failed run, unless there are none or the error is permanent."""
        try:
            yield
        except LockLostError:
            raise
        except BaseException as error:
            is_permanent = isinstance(error, ValueError | TypeError)
            has_progress = any(self._finished_tasks.values()) and not is_permanent
            # The plan is the only record of published or abandoned levels that are yet to be deleted.
            is_plan_needed = self.is_resumed or self.plan.abandoned or self.plan.stage is not Stage.WRITING
            is_signal = not isinstance(error, Exception)
            token = CancellationToken(SIGNAL_CLEANUP_TIMEOUT_SECONDS if is_signal else math.inf)
            should_keep = has_progress or is_plan_needed
            # A failure of the cleanup must not hide the cause. The next run finishes the cleanup.
            with suppress(OSError, ValueError, *[KeyboardInterrupt] * is_signal), token.activate():
                if not should_keep:
                    self._discard()
                elif self.scheduler is None:  # The tasks on a cluster may still be running.
                    self.lock.renew(owner=None)
            if should_keep:
                error.add_note(
                    Message(t"The finished tasks are kept: pass {Argument('resume', True)} to continue.")
                )
            raise

    def _discard(self) -> None:
        """Delete what the run has written."""
        self._record_stage(Stage.DISCARDED)
        delete_obsolete_levels(self.lock, self.writer, self.plan)
        delete_work_directory(self.lock)
        if self.created_directory and self.writer.directory.local:
            remove_empty_directory(self.writer.directory.local)

    def _record_stage(self, stage: Stage, changed_paths: Sequence[str] = ()) -> None:
        """Record `stage` once `changed_paths` are durable. Publication and deletion follow a stage."""
        for path in changed_paths:
            (self.writer.directory / path).sync_directories(self.writer.directory)
        self.lock.renew(stage=stage)
        self.plan = self.plan._replace(stage=stage)

    def _open_runner(self) -> AbstractContextManager[TaskRunner]:
        return open_runner(
            self.lock,
            self.source.directory,
            scheduler=self.scheduler,
            threads=self.job.options.threads,
            progress=self.progress,
            is_resumed=self.is_resumed,
        )


def finalize_complete_run(lock: RunLock, writer: PyramidWriter, plan: Plan) -> None:
    delete_obsolete_levels(lock, writer, plan)
    delete_work_directory(lock)


def _open_target(output: OutputArray, job: Job) -> object:
    return to_dask_array(output.open_reader(), job)
