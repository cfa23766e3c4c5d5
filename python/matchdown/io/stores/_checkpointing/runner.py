"""Runs indexed tasks on threads or on a cluster, and stores the result of each.

A task is finished once its result is stored, so a run that was killed resumes by running the other tasks.
Tasks are created as workers need them, which bounds the client's memory.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import batched, islice
from typing import Any

from ...._chunked.cancellation import CancellationToken
from ...._core import get_default_thread_count
from ...._extras import require
from ....errors import InvalidOptionError
from .._storage.lock import PLAN_KEY, RunLock
from .._storage.store_path import MISSING, StorePath, parse_store_path
from .results import ResultPart, find_finished_tasks, write_result

type TaskFunction = Callable[..., Sequence[ResultPart]]

# A task spends part of its time waiting for the threads of the store.
DEFAULT_THREAD_COUNT = 2 * get_default_thread_count()
# Sending a task to a cluster costs about as much as a block does, so up to this many are sent together.
MAX_BATCH_SIZE = 16
# The total `task_bytes` of the local tasks that run concurrently.
MAX_CONCURRENT_TASK_BYTES = get_default_thread_count() * (256 << 20)


@dataclass(frozen=True)
class TaskRunner:
    lock: RunLock
    executor: Executor
    threads: int
    shows_progress: bool
    is_resumed: bool
    token: CancellationToken = field(default_factory=CancellationToken)
    finished: dict[str, set[int]] = field(default_factory=dict)  # task indices, by phase

    def run(
        self,
        phase: str,
        task_indices: Sequence[int],
        task: TaskFunction,
        *,
        get_argument: Callable[[int], Any] | None = None,
        task_bytes: int = 1,
        title: str | None = None,
        output_directory: StorePath | None = None,
    ) -> None:
        """Run `task(index)`, or `task(index, get_argument(index))`, for each index without a stored result.

        A task that writes to `output_directory` returns `encode_keys`, and is repeated if a key is missing.
        """
        if phase not in self.finished:
            self.finished[phase] = (
                find_finished_tasks(self.lock, phase, output_directory) if self.is_resumed else set()
            )
        finished = self.finished[phase]
        pending = [index for index in task_indices if index not in finished]
        is_local = isinstance(self.executor, ThreadPoolExecutor)
        batch_size = 1 if is_local else min(max(len(pending) // (8 * self.threads), 1), MAX_BATCH_SIZE)
        # A cluster's workers have memory of their own.
        max_tasks_in_memory = (
            max(MAX_CONCURRENT_TASK_BYTES // max(task_bytes, 1), 1) if is_local else sys.maxsize
        )
        max_running = min(max_tasks_in_memory, 4 * self.threads)
        batches = batched(pending, batch_size, strict=False)
        running: dict[Future[None], Sequence[int]] = {}
        with require("tqdm", "zarr").tqdm(
            desc=title or phase,
            total=len(task_indices),
            initial=len(task_indices) - len(pending),
            unit="task",
            disable=None if self.shows_progress and pending else True,
        ) as progress_bar:
            try:
                while True:
                    for batch in islice(batches, max_running - len(running)):
                        calls = [
                            (index, get_argument(index)) if get_argument else (index,) for index in batch
                        ]
                        future = self.executor.submit(_run_batch, self.lock, phase, task, calls, self.token)
                        running[future] = batch
                    if not running:
                        return
                    # On Windows only a wait with a timeout receives Ctrl-C.
                    for future in wait(running, 0.5, FIRST_COMPLETED).done:
                        future.result()
                        finished.update(running[future])
                        progress_bar.update(len(running.pop(future)))
            except BaseException:
                self.token.cancel()
                for future in running:
                    future.cancel()
                raise

    def print_status(self, line: str) -> None:
        if self.shows_progress:
            print(line, file=sys.stderr)


def _run_batch(
    lock: RunLock, phase: str, task: TaskFunction, calls: Sequence[tuple[Any, ...]], token: CancellationToken
) -> None:
    with token.activate():
        for index, *arguments in calls:
            if token.is_set:
                return
            write_result(lock, phase, index, task(index, *arguments))


@contextmanager
def open_runner(
    lock: RunLock,
    source: StorePath | None,
    *,
    scheduler: str | None,
    threads: int | None,
    progress: bool,
    is_resumed: bool,
) -> Iterator[TaskRunner]:
    """Yield a runner on local threads, or on the cluster at `scheduler`."""
    if scheduler is None:
        # The pool waits for its tasks, so none writes after a failure has been cleaned up.
        with ThreadPoolExecutor(threads or DEFAULT_THREAD_COUNT) as pool:
            yield TaskRunner(lock, pool, threads or DEFAULT_THREAD_COUNT, progress, is_resumed)
        return
    with require("distributed", "zarr").Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(1)
        # A worker without access to a directory would read every chunk as the fill value.
        for directory in (lock.work_directory, source):
            if directory and directory.local and directory.local.exists():
                for worker, exists in client.run(os.path.exists, str(directory)).items():
                    if not exists:
                        raise InvalidOptionError(
                            f"workers must share {directory}, but {worker} cannot access it",
                            path=directory,
                            option="scheduler",
                        )
        # A cluster may grow during the run.
        threads = max(sum(client.nthreads().values()), 64)
        yield TaskRunner(lock, client.get_executor(pure=False), threads, progress, is_resumed)


def open_scratch_runner(
    directory: str, *, threads: int | None, progress: bool
) -> AbstractContextManager[TaskRunner]:
    """Return a local runner that keeps its results in a temporary `directory`, outside any store."""
    work_directory = parse_store_path(directory)
    (generation,) = work_directory.read_generations([PLAN_KEY])
    lock = RunLock.acquire(work_directory, {"run_id": "scratch"}, generation)
    return open_runner(
        lock, None, scheduler=None, threads=threads, progress=progress, is_resumed=generation != MISSING
    )
