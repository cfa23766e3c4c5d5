"""What a target keeps of its source."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, NoReturn

import numpy as np

from .._options.schema import Preserve
from .._spatial.grid import Grid
from .._typing import Array, Shape
from .data import BlobCounts, ReportData
from .measures import count_object_pixels, sum_area_differences
from .tables import format_headline


class Conflict(NamedTuple):
    """A set of regions that outnumber the cells that can keep them.

    No target can keep more of them than there are cells.

    Examples
    --------
    >>> import matchdown as md
    >>> (conflict,) = md.solve([1, 2, 3], 3).conflicts
    >>> len(conflict.regions) - len(conflict.cells)
    2
    """

    regions: Array
    """Rows of `Report.regions`."""
    cells: Array
    """Flat C-order indices within the target of their map."""


class Report:
    """A target and what it keeps, over all maps of the call. `solve`, `audit` and `compare` return one.

    It is immutable, and never refers to the caller's arrays. Costly fields are computed on first
    use; pickling computes them all.

    Examples
    --------
    >>> import matchdown as md
    >>> md.solve([[1, 1, 1, 1], [1, 2, 1, 1]], 2)
    Report: target (1, 2), 2 of 2 regions kept, 0 lost (lower bound 0), 0 merged, 0 fragments
      0 labels lost, 1 cells changed, areas off by 75.0%
    """

    target: Any
    """The coarse map, as the kind of array that the source is. A NumPy array is read-only."""
    n_regions: int
    """Regions in the source."""
    n_specks: int
    """Pieces too small to be regions, which are never rescued and never count as lost."""
    lower_bound: int
    """Regions that every target on this grid must lose."""
    grid: Grid
    """The cells, and where they lie in the source."""
    preserve: Preserve | None
    """The objective of the target: None for an audit, and "auto" only if the maps differ in it."""
    _is_chunked: ClassVar[Literal[False]] = False
    _gives_up_regions: bool
    _data: ReportData  # Excluded from the pickled state.

    def __init__(self, target: Any, data: ReportData, *, optimal: bool) -> None:
        """`optimal` means that `target` is the one that the solutions in `data` describe."""
        # On a small map, a call of `_set_fields` or a pass over `solutions` for each field is measurable.
        solutions = data.solutions
        region_count = speck_count = lower_bound = given_up_count = changed_count = 0
        for solution in solutions:
            region_map = solution.map
            region_count += region_map.n_regions
            speck_count += region_map.n_specks
            lower_bound += solution.lower_bound
            given_up_count += solution.n_given_up
            changed_count += solution.n_changed
        fields = vars(self)
        fields.update(
            target=freeze_arrays(target),
            grid=data.grid,
            preserve=get_objective([solution.preserves_area for solution in solutions]) if optimal else None,
            n_regions=region_count,
            n_specks=speck_count,
            lower_bound=lower_bound,
            _gives_up_regions=optimal and given_up_count > 0,
            _data=data,
        )
        if optimal or data.is_majority:
            fields["n_changed"] = changed_count if optimal else 0

    def _set_fields(self, **fields: Any) -> None:
        """Initialize `fields`, bypassing `__setattr__`, and make their arrays read-only."""
        vars(self).update(freeze_arrays(fields))

    @property
    def _shape(self) -> Shape:
        return tuple(self.target.shape)

    @property
    def n_lost(self) -> int:
        """Regions that the target does not keep."""
        return int(self.lost_by_map.sum())

    @property
    def n_given_up(self) -> int:
        """Those of `n_lost` that were given up to stay within `max_changed`, or to preserve areas."""
        return self.n_lost - self.lower_bound if self._gives_up_regions else 0

    @property
    def n_merged(self) -> int:
        """Kept regions that are indistinguishable in the target from a neighbour with the same label."""
        return self._blob_counts.merged_count

    @property
    def n_fragments(self) -> int:
        """Connected pieces of the target beyond one for each object, such as those of a broken vessel."""
        return self._blob_counts.fragment_count

    @cached_property
    def _blob_counts(self) -> BlobCounts:
        return self._data.count_blobs(self.lost_by_map)

    @cached_property
    def lost_by_map(self) -> Array:
        """`n_lost` for each map of a batch or time series, shaped as the axes that are not spatial."""
        data = self._data
        # The solver has counted the losses of its own target and of majority pooling's, so those need no
        # audit. The exception is a solve that gave up regions, because `repair` may restore some.
        if data.is_majority:
            lost_counts = [solution.n_lost_by_majority for solution in data.solutions]
        elif self.preserve and not self._gives_up_regions:
            lost_counts = [solution.lower_bound for solution in data.solutions]
        else:
            lost_counts = [int((audit.region_cells < 0).sum()) for audit in data.audits]
        return freeze_arrays(data.reshape_by_map(lost_counts))

    @cached_property
    def n_changed(self) -> int:
        """Cells that differ from majority pooling."""
        return sum(audit.changed_cell_count for audit in self._data.audits)

    @cached_property
    def agreement(self) -> float:
        """The fraction of source pixels that have the label of their cell. NaN if there are none."""
        pixel_count = math.prod(self._data.layout.space.shape)
        agreeing_count = sum(audit.agreeing_pixel_count for audit in self._data.audits)
        return agreeing_count / pixel_count if pixel_count else math.nan

    @property
    def areas(self) -> dict[str, Array]:
        """A table with a row for each label of each map, except background and ignored labels.

        - `map`: as in `regions`.
        - `label`: with `channel_axis`, a row of channels.
        - `area`: its pixels in the source, specks included.
        - `target_area`: the source pixels under its cells.
        """
        return dict(self._areas)

    @cached_property
    def _areas(self) -> dict[str, Array]:
        return freeze_arrays(self._data.make_area_table())

    @property
    def area_error(self) -> float:
        """The sum of the absolute changes in the labels' areas, over the sum of their areas, or 0."""
        return sum_area_differences(self) / (count_object_pixels(self) or 1)

    @cached_property
    def lost_labels(self) -> Array:
        """The labels, other than background, that are in the source and nowhere in the target. Sorted."""
        return freeze_arrays(self._data.find_lost_labels())

    @property
    def regions(self) -> dict[str, Array]:
        """A table with a row for each region, ordered by map, label and first pixel.

        - `map`: its index in the C order of the axes that are not spatial.
        - `label`, and `area` in source pixels.
        - `target_area`: the source pixels under the cells that it owns.
        - `first_pixel`: a flat C-order index within the map.
        - `tier`: lower tiers are kept first.
        - `kept`, and the `cell` that keeps it, as a flat index, or -1.
        - `iou`: with the cells that it owns.
        - `iou_bound`: its best IoU with any union of cells. Above 0.5 it is *reachable*.
        """
        return dict(self._regions)

    @cached_property
    def _regions(self) -> dict[str, Array]:
        return freeze_arrays(self._data.make_region_table())

    @cached_property
    def conflicts(self) -> tuple[Conflict, ...]:
        """The proof of `lower_bound`, which is the sum of their region counts minus their cell counts."""
        return freeze_arrays(tuple(map(Conflict._make, self._data.iter_conflicts())))

    @cached_property
    def spurious_adjacencies(self) -> Array:
        """The pairs of regions whose cells touch in the target and whose pixels do not touch in the source.

        An `(n, 2)` array of rows of `regions`, sorted, with the lower row first. A cell belongs to
        the region that it keeps, else to the largest region in it that has its label.

        Examples
        --------
        >>> import matchdown as md
        >>> md.solve([1, 1, 0, 2], 2).spurious_adjacencies
        array([[0, 1]])
        """
        return freeze_arrays(self._data.find_spurious_adjacencies())

    def __repr__(self) -> str:
        lost_by_map = self.lost_by_map
        details = f"{len(self.lost_labels)} labels lost, {self.n_changed} cells changed"
        details += f", areas off by {self.area_error:.1%}"
        if self.n_specks:
            details += f", {self.n_specks} specks passed over"
        if self.n_given_up:
            details += f", {self.n_given_up} regions given up"
        if lost_by_map.size > 1:
            details += f", losses in {np.count_nonzero(lost_by_map)} of {lost_by_map.size} maps"
        return f"Report: target {self._shape}, {format_headline(self)}\n  {details}"

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"a Report is immutable, so {name} cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        lazy_names = [name for name, field in vars(Report).items() if isinstance(field, cached_property)]
        return {name: getattr(self, name) for name in [*vars(self), *lazy_names] if name != "_data"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_fields(**state)


def get_objective(preserves_area: Sequence[bool]) -> Preserve:
    """Return the value of `preserve` that describes the maps of one report."""
    if not any(preserves_area):
        return "regions"
    return "area" if all(preserves_area) else "auto"


def freeze_arrays[T](value: T) -> T:
    """Return `value`, with every array in it made read-only."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    elif isinstance(value, (dict, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            freeze_arrays(item)
    return value
