"""Writing the pyramids of one or many label images."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any

from ...._chunked.report import ChunkedReport
from .._formats.ome_zarr.consolidated import ConsolidatedGroup
from .._formats.zarr_common.ancestors import use_ancestor_cache
from .._image import MultiscaleImage
from .._storage.store_path import StorePath
from .pyramid_run import PyramidRun
from .start import RunArguments, start_run

# Each batch rewrites the consolidated metadata of all images, so a bounded batch count keeps the time linear.
MAX_BATCH_COUNT = 8

type RunOutcome = list[ChunkedReport] | Exception


def run_batches(
    sources: Sequence[Callable[[], MultiscaleImage]], arguments: RunArguments
) -> Iterator[RunOutcome]:
    """Yield the reports of each source, or its error: one failure does not stop the others."""
    ancestors: dict[Any, Any] = {}
    for batch in batched(sources, -(-len(sources) // MAX_BATCH_COUNT), strict=False):
        with use_ancestor_cache(ancestors):
            outcomes = _Batch(len(batch)).write(batch, arguments)
        yield from outcomes


class _Batch:
    """Runs that advance in lockstep, and share the updates of consolidated metadata."""

    def __init__(self, size: int) -> None:
        self._outcomes: list[RunOutcome] = [[] for _ in range(size)]
        self._active: dict[int, PyramidRun] = {}

    def write(
        self, sources: Sequence[Callable[[], MultiscaleImage]], arguments: RunArguments
    ) -> list[RunOutcome]:
        for index, open_image in enumerate(sources):
            try:
                run = start_run(open_image(), arguments)
            except Exception as error:
                self._outcomes[index] = error
                continue
            if run:
                self._active[index] = run
                self._run_step(index, PyramidRun.publish_staged_levels)
        self._refresh_consolidated_metadata(list(self._active))
        for index in list(self._active):
            self._run_step(index, PyramidRun.publish_final_levels)
        self._refresh_consolidated_metadata([index for index, run in self._active.items() if run.plan.moves])
        for index in list(self._active):
            self._run_step(index, PyramidRun.finalize)
        for index, run in self._active.items():
            self._outcomes[index] = run.get_reports()
        return self._outcomes

    def _run_step(self, index: int, step: Callable[[PyramidRun], None]) -> None:
        run = self._active[index]
        try:
            with run.handle_failure():
                step(run)
        except Exception as error:
            self._outcomes[index] = error
            del self._active[index]

    def _refresh_consolidated_metadata(self, indices: list[int]) -> None:
        members = defaultdict[ConsolidatedGroup, list[int]](list)
        for index in indices:
            for group in self._active[index].writer.find_consolidated_groups():
                members[group].append(index)
        for group, group_indices in members.items():
            runs = {index: self._active[index] for index in group_indices if index in self._active}
            images: dict[StorePath, list[str]] = {
                run.writer.directory: [*run.plan.old, *run.plan.abandoned, *run.plan.staged]
                for run in runs.values()
            }
            if not runs:
                continue
            try:
                with next(iter(runs.values())).handle_failure():
                    group.refresh(images)
            except Exception as error:
                for index in runs:
                    self._outcomes[index] = error
                    del self._active[index]
