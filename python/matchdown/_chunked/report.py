"""What the target of a chunked array keeps of its source."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays.labels import from_bits
from .._options.schema import Preserve
from .._report import Conflict, format_headline, freeze_arrays
from .._report.report import get_objective
from .._spatial.grid import Grid
from .._typing import Array, Shape
from .patch import Patch
from .tasks import Job, MapSolution


class LevelResult:
    """The outcomes of all maps on one grid."""

    def __init__(self, job: Job, grid: Grid, outcomes: Sequence[MapSolution]) -> None:
        self.job = job
        self.grid = grid
        self.outcomes = sorted(outcomes, key=lambda outcome: outcome.position)

    def concatenate_column(self, name: str) -> Array:
        return np.concatenate([np.empty(0, np.int64), *(outcome.columns[name] for outcome in self.outcomes)])

    def sum_column(self, name: str) -> int:
        return int(self.concatenate_column(name).sum())

    def decode_labels(self, name: str) -> Array:
        """Return the column `name`, which holds the bits of labels, in the dtype of the source."""
        labels = from_bits((outcome.columns[name] for outcome in self.outcomes), self.job.core_dtype)
        return labels.astype(self.job.dtype.newbyteorder("="))

    def get_map_indices(self, name: str) -> Array:
        """Return the index of the map of each entry in the column `name`."""
        entry_counts = [len(outcome.columns[name]) for outcome in self.outcomes]
        return np.arange(len(self.outcomes)).repeat(entry_counts)

    def make_patch(self) -> Patch:
        """Return the cells that differ from majority pooling, with their labels."""
        space = self.job.space
        other_axes = self.job.other_axes
        map_indices = self.get_map_indices("patch_cell")
        cells = np.empty((len(space.shape), len(map_indices)), np.int64)
        cells[list(space.axes)] = np.unravel_index(self.concatenate_column("patch_cell"), self.grid.shape)
        if other_axes:
            cells[other_axes] = np.unravel_index(map_indices, [space.shape[axis] for axis in other_axes])
        return Patch(cells, self.decode_labels("patch_label"))


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedReport:
    """What `solve` returns for a Dask or Zarr array: the fields of a `Report` that need no second read.

    Merged regions and fragments would need a second read, so they are not counted.

    Examples
    --------
    >>> import dask.array as da
    >>> import matchdown as md
    >>> report = md.solve(da.from_array([1, 1, 2, 3], chunks=3), 2)
    >>> report.n_regions, report.n_lost
    (3, 1)
    >>> report.conflict_regions["label"], report.conflict_regions["kept"]
    (array([2, 3]), array([False,  True]))
    """

    _is_chunked: ClassVar[Literal[True]] = True
    _target: Any  # The array, or a function that creates it.
    _result: LevelResult
    # The foreground pixels of the source, and those under the target's foreground. Only stores count them.
    _foreground_areas: tuple[int, int] | None = None

    @cached_property
    def target(self) -> Any:
        """The coarse map, as a lazy Dask array."""
        return self._target() if callable(self._target) else self._target

    @property
    def _shape(self) -> Shape:
        return self._result.job.space.with_map_shape(self.grid.shape)

    @cached_property
    def n_regions(self) -> int:
        """Regions in the source."""
        return self._result.sum_column("n_regions")

    @property
    def grid(self) -> Grid:
        """The cells of each map, and where they lie in the source."""
        return self._result.grid

    @property
    def preserve(self) -> Preserve:
        """The objective that made the target. It is "auto" only if the maps differ in it."""
        return get_objective(self._result.concatenate_column("preserves_area").tolist())

    @cached_property
    def n_specks(self) -> int:
        """Pieces that are too small to be regions."""
        return self._result.sum_column("n_specks")

    @property
    def n_lost(self) -> int:
        """Regions that the target does not keep: `lower_bound` and `n_given_up`."""
        return self.lower_bound + self.n_given_up

    @cached_property
    def n_given_up(self) -> int:
        """Regions that a target could keep, and this one gives up for `max_changed` or to preserve areas."""
        return self._result.sum_column("n_given_up")

    @cached_property
    def lower_bound(self) -> int:
        """Regions that every target on this grid must lose."""
        return self._result.sum_column("n_rows") - self._result.sum_column("n_cells")

    @cached_property
    def n_changed(self) -> int:
        """Cells that differ from majority pooling."""
        return len(self._result.concatenate_column("patch_cell"))

    @cached_property
    def lost_labels(self) -> Array:
        """The labels, other than background, that are in the source and nowhere in the target. Sorted."""
        lost_in_any_map = self._result.decode_labels("lost_label")
        target_labels = self._result.decode_labels("target_label")
        return freeze_arrays(np.setdiff1d(lost_in_any_map, target_labels))

    @property
    def conflict_regions(self) -> dict[str, Array]:
        """The rows of `Report.regions` that are in a conflict, without IoU. `conflicts` refers to these."""
        return dict(self._conflict_table[0])

    @cached_property
    def conflicts(self) -> tuple[Conflict, ...]:
        """The proof of `lower_bound`, which is the sum of their region counts minus their cell counts."""
        get_column = self._result.concatenate_column
        rows = np.split(self._conflict_table[1], get_column("n_rows").cumsum())[:-1]
        cells = np.split(get_column("conflict_cell"), get_column("n_cells").cumsum())[:-1]
        return freeze_arrays(tuple(map(Conflict, map(np.sort, rows), cells, strict=True)))

    @cached_property
    def _conflict_table(self) -> tuple[dict[str, Array], Array]:
        """The sorted table of `conflict_regions`, and the row index in it of each region of each conflict."""
        result = self._result
        cells = result.concatenate_column("cell")
        table = {"map": result.get_map_indices("label"), "label": result.decode_labels("label")}
        table |= {name: result.concatenate_column(name) for name in ("area", "first_pixel", "tier")}
        table |= {"kept": cells >= 0, "cell": cells}
        order = np.lexsort([table["first_pixel"], table["label"], table["map"]])
        return freeze_arrays({name: column[order] for name, column in table.items()}), order.argsort()

    def __repr__(self) -> str:
        bound_note = f", {self.n_given_up} given up" if self.n_given_up else ""
        headline = format_headline(self, is_chunked=True, bound_note=bound_note)
        return (
            f"ChunkedReport: target {self._shape}, {headline}, {self.n_changed} cells changed; "
            "merged regions and fragments were not counted"
        )
