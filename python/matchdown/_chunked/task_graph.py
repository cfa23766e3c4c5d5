"""The task graph that solves a chunked array, independent of any executor.

    summarize   one block -> its summaries, and its majority cells on every level
    merge-N     up to `FAN_IN` consecutive summaries -> one summary
    solve       the last `FAN_IN` or fewer summaries -> the solutions on one level

Each task has a flat index within its phase, and depends only on tasks of the previous phase. Tasks are
created on demand, so the size of a `TaskGraph` does not grow with their number.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from .._typing import Array, Shape
from .blocks import Box, ReductionStep, Tiling, unravel_block_index
from .cancellation import CancellationToken
from .report import LevelResult
from .tasks import Job, MapSolution, Summaries, SummarizedBlock


class Task[Result](NamedTuple):
    """A task that reduces the summaries of the previous phase."""

    function: Callable[[Iterable[Summaries]], Result]
    input_indices: list[int]


class Phase[Result](NamedTuple):
    """A set of independent tasks."""

    name: str
    task_count: int
    create_task: Callable[[int], Task[Result]]


class TaskGraph:
    """The tasks that solve every level of `tiling`.

    `audit_readers` is empty, or has for each level a function that reads a box of an existing target.
    Those targets are then evaluated as additional levels, after the solved ones.
    """

    def __init__(
        self,
        job: Job,
        tiling: Tiling,
        token: CancellationToken,
        audit_readers: Sequence[Callable[[Box], Array]] = (),
    ) -> None:
        self.job = job
        self.tiling = tiling
        self.token = token
        self.audit_readers = audit_readers
        # Each solve task does the last merge for its own level, so no process holds all levels of a map.
        *self._merge_steps, self._last_step = _plan_reduction(tiling.block_grid.counts, job.space.axes)
        # The tree has one root for each block along the non-spatial axes.
        self.root_count = math.prod(self._last_step.output_counts)
        self._levels = [
            (group_index, index + is_audited * len(group), level.grid)
            for is_audited in range(2 if audit_readers else 1)
            for group_index, group in enumerate(tiling.groups)
            for index, level in enumerate(group)
        ]

    @property
    def merge_phases(self) -> list[Phase[Summaries]]:
        return [
            Phase(f"merge-{depth}", math.prod(step.output_counts), partial(self._create_merge_task, step))
            for depth, step in enumerate(self._merge_steps, 1)
        ]

    @property
    def solve_phase(self) -> Phase[list[MapSolution]]:
        return Phase("solve", len(self._levels) * self.root_count, self._create_solve_task)

    def create_summarize_task(self, task_index: int) -> Callable[[Box, Any], SummarizedBlock]:
        """Return a function of a box and its pixels. The box must contain the block on every level."""
        index = unravel_block_index(task_index, self.tiling.block_grid.counts)
        audited_cells = [
            read_box(level.cells.get_box(index))
            for read_box, level in zip(self.audit_readers, self.tiling.levels, strict=False)
        ]
        return partial(self.job.summarize_block, self.tiling.get_extents(index), audited_cells, self.token)

    def collect_results(
        self, get_solutions: Callable[[range], Iterable[list[MapSolution]]]
    ) -> list[LevelResult]:
        """Return the result of each level. `get_solutions` maps solve tasks' indices to their results."""
        results = []
        for level_index, (_, _, grid) in enumerate(self._levels):
            task_indices = range(level_index * self.root_count, (level_index + 1) * self.root_count)
            results.append(
                LevelResult(self.job, grid, list(chain.from_iterable(get_solutions(task_indices))))
            )
        return results

    def _create_merge_task(self, step: ReductionStep, task_index: int) -> Task[Summaries]:
        return Task(partial(self.job.merge_summaries, step.axis, self.token), step.get_inputs(task_index))

    def _create_solve_task(self, task_index: int) -> Task[list[MapSolution]]:
        level_index, root_index = divmod(task_index, self.root_count)
        group_index, index_in_group, grid = self._levels[level_index]
        step = self._last_step
        box = self.tiling.block_grid.get_box(unravel_block_index(root_index, step.output_counts))
        function = partial(
            self.job.solve_level, box, group_index, index_in_group, grid, step.axis, self.token
        )
        return Task(function, step.get_inputs(root_index))


def _plan_reduction(block_counts: Shape, axes: Shape) -> list[ReductionStep]:
    """Return at least one step, and as many as reduce `block_counts` to 1 along each of `axes`."""
    steps: list[ReductionStep] = []
    counts = block_counts
    while not steps or any(counts[axis] > 1 for axis in axes):
        # Merging along the axis with the most blocks first keeps the block faces small.
        steps.append(ReductionStep(max(reversed(axes), key=counts.__getitem__), counts))
        counts = steps[-1].output_counts
    return steps
