"""The sum of the reports of a dataset."""

import math
from dataclasses import dataclass, fields
from typing import Literal

from ..errors import OptionTypeError
from .counts import COUNTS
from .measures import AreaBin, count_pixels
from .report import Report
from .tables import format_headline


@dataclass(frozen=True, repr=False, kw_only=True)
class Totals:
    """The sum of any number of reports, without references to them. It is immutable, and pickles.

    Examples
    --------
    >>> import matchdown as md
    >>> reports = [md.audit([1, 1, 1, 2], [1, 1]), md.audit([1, 1, 2, 3], [1, 2])]
    >>> totals = sum(map(md.Totals.of, reports))
    >>> totals
    Totals: 3 of 5 regions kept, 2 lost (lower bound 1), 0 merged, 0 fragments
      2 labels lost, areas off by 50.0%, 2 of 2 reachable regions reconstructed
    >>> totals.multiple_of_bound, totals.agreement
    (2.0, 0.75)
    >>> totals.loss_by_area[0]
    AreaBin(area=1, n_regions=3, n_lost=2)
    """

    n_regions: int = 0
    """Regions in the sources."""
    n_lost: int = 0
    """Regions that the targets do not keep."""
    lower_bound: int = 0
    """Regions that all targets on these grids must lose."""
    n_given_up: int = 0
    """Lost regions that were given up to stay within `max_changed`, or to preserve areas."""
    n_specks: int = 0
    """Pieces too small to be regions."""
    n_merged: int = 0
    """Regions that are kept, but are indistinguishable from a neighbour with the same label."""
    n_fragments: int = 0
    """Connected pieces of the targets beyond one for each object."""
    n_large_lost: int = 0
    """Lost regions of a cell or more: those with at least the pixels of their grid's largest cell."""
    n_lost_labels: int = 0
    """Labels that are in a map and nowhere in its target."""
    n_reachable: int = 0
    """Regions that some union of cells covers with an IoU above 0.5."""
    n_reconstructed: int = 0
    """Regions that their own cells cover with an IoU above 0.5. All of them are reachable."""
    n_spurious: int = 0
    """Pairs of regions that touch in the targets and not in the sources."""
    n_pixels: int = 0
    """Pixels in the sources."""
    n_agreeing: int = 0
    """Pixels that have the label of their cell."""
    n_object_pixels: int = 0
    """Pixels that are neither background nor ignored."""
    n_target_object_pixels: int = 0
    """Source pixels under the cells that are neither background nor ignored."""
    area_difference: int = 0
    """The sum of the absolute changes in the area of each label of each map, in pixels."""
    n_cells: int = 0
    """Cells in the targets."""
    n_changed: int = 0
    """Cells that differ from majority pooling."""
    loss_by_area: tuple[AreaBin, ...] = ()
    """The `area`, `n_regions` and `n_lost` of the regions of 1, 2 to 3, 4 to 7 pixels, and so on."""

    @classmethod
    def of(cls, report: Report) -> Totals:
        """Return the totals of one report.

        This computes its costly fields. For the counts alone, add up `n_lost` and `n_regions`.

        Parameters
        ----------
        report
            From `solve`, `audit` or `compare`.

        Returns
        -------
        Its totals, which add to those of other reports.

        Examples
        --------
        >>> import matchdown as md
        >>> sum(md.Totals.of(md.solve(labels, 2)) for labels in ([1, 2], [3, 3])).n_lost
        1
        """
        if not isinstance(report, Report):
            raise OptionTypeError(
                f"report must come from solve or audit, got {type(report).__name__}", option="report"
            )
        if not count_pixels(report):
            return cls()
        return cls(**{field.name: COUNTS[field.name].get_totals_value(report) for field in fields(cls)})

    @property
    def agreement(self) -> float:
        """The fraction of all source pixels that have the label of their cell. NaN if there are none."""
        return self.n_agreeing / self.n_pixels if self.n_pixels else math.nan

    @property
    def area_error(self) -> float:
        """`area_difference` over `n_object_pixels`. 0 if `n_object_pixels` is 0."""
        return self.area_difference / (self.n_object_pixels or 1)

    @property
    def multiple_of_bound(self) -> float:
        """`n_lost` over `lower_bound`. If that is 0, it is 1 when nothing is lost, and else infinite."""
        if self.lower_bound:
            return self.n_lost / self.lower_bound
        return math.inf if self.n_lost else 1.0

    def __add__(self, other: Totals) -> Totals:
        if not isinstance(other, Totals):
            return NotImplemented
        sums = {name: COUNTS[name].add(value, getattr(other, name)) for name, value in vars(self).items()}
        return Totals(**sums)

    def __radd__(self, other: Literal[0]) -> Totals:
        """Support `sum`, whose default `start` is 0."""
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return (
            f"Totals: {format_headline(self)}\n"
            f"  {self.n_lost_labels} labels lost, areas off by {self.area_error:.1%}, "
            f"{self.n_reconstructed} of {self.n_reachable} reachable regions reconstructed"
        )
