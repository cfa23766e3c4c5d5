"""The declaration of every count that reports, totals, JSON records and tables contain.

To add a count, add one entry to `COUNTS`, with the function that computes it from a report. The JSON
records and their sums (`records.py`), and the headline and the tables (`tables.py`), iterate over `COUNTS`.
`Totals` computes and adds those counts that it has a documented field for.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import measures

type CellFormatter = Callable[[Mapping[str, Any]], str]


class Column(NamedTuple):
    """A column of the method table or of the level table."""

    rank: int
    """The sort key of the column within its table."""
    heading: str
    """It may contain line breaks."""
    format_cell: CellFormatter | None = None
    """Formats a cell from the counts of its row. By default, the cell is the count itself."""


@dataclass(frozen=True)
class Count:
    """One quantity of a report, and where it appears."""

    name: str
    """The attribute name and the JSON key."""
    compute: Callable[[Any], Any] | None = None
    """Computes the value from a report. By default, the value is the report's attribute `name`."""
    compute_for_totals: Callable[[Any], Any] | None = None
    """Replaces `compute` in `Totals`, which treats each map of a report as a separate image."""
    add: Callable[[Any, Any], Any] = operator.add
    """Combines the values of two reports."""
    in_chunked_report: bool = False
    """Whether a `ChunkedReport` has the count. Otherwise, the record of such a report contains None.
    Only the reports of a store have the foreground areas, which are None for other chunked arrays."""
    in_record: bool = True
    """Whether the JSON record of each target contains the count. Costly counts are only in `Totals`."""
    compare_with_majority: bool = False
    """Whether a record also contains the value for majority pooling."""
    headline: str | None = None
    """The count's phrase in the first line of a `repr`: a format string for `format_headline`."""
    heading: str | None = None
    """The heading of the count's row in the summary table. Rows are in the order of `COUNTS`."""
    hide_if_zero: bool = False
    """Whether the summary table omits the row if the count is 0 at every level."""
    denominator: str | None = None
    """The name of the count that the summary table divides by, to show a percentage."""
    method_columns: tuple[Column, ...] = ()
    """The count's columns in the table that compares methods."""
    level_columns: tuple[Column, ...] = ()
    """The count's columns in the table of the levels of an existing pyramid."""

    def get_value(self, report: Any) -> Any:
        """Return the count for `report`. This computes only the lazy fields that the count depends on."""
        return self.compute(report) if self.compute else getattr(report, self.name)

    def get_totals_value(self, report: Any) -> Any:
        """Return the contribution of `report` to `Totals`."""
        return (self.compute_for_totals or self.get_value)(report)


def format_percent(numerator: int, denominator: int, digits: int) -> str:
    return f"{100 * numerator / denominator:.{digits}f}" if denominator else "-"


def _make_percent_formatter(numerator_name: str, denominator_name: str, digits: int) -> CellFormatter:
    return lambda row: format_percent(row[numerator_name], row[denominator_name], digits)


def _make_foreground_formatter(target_name: str) -> CellFormatter:
    return lambda row: format_percent(row[target_name], row["n_object_pixels"], 1)


def _format_reconstructed(row: Mapping[str, Any]) -> str:
    return f"{row['n_reconstructed']:,} of {row['n_reachable']:,}"


def _format_multiple_of_bound(row: Mapping[str, Any]) -> str:
    return f"{row['n_lost'] / row['lower_bound']:.1f}" if row["lower_bound"] else "-"


COUNTS: dict[str, Count] = {
    count.name: count
    for count in [
        Count(
            "preserve",
            add=measures.merge_objectives,
            in_chunked_report=True,
            heading="objective (--preserve)",
            hide_if_zero=True,
            level_columns=(Column(8, "matchdown:\nobjective", operator.itemgetter("preserve")),),
        ),
        Count("n_regions", in_chunked_report=True, heading="regions", level_columns=(Column(1, "regions"),)),
        Count(
            "n_kept",
            lambda report: report.n_regions - report.n_lost,
            in_chunked_report=True,
            compare_with_majority=True,
            headline="{value} of {counts.n_regions} regions kept",
            heading="regions kept",
        ),
        Count(
            "n_lost",
            in_chunked_report=True,
            compare_with_majority=True,
            headline="{value} lost (lower bound {counts.lower_bound}{bound_note})",
            heading="regions lost",
            method_columns=(
                Column(1, "regions\nlost"),
                Column(2, "lost\n%", _make_percent_formatter("n_lost", "n_regions", 2)),
                Column(11, "lost /\nbound", _format_multiple_of_bound),
            ),
            level_columns=(
                Column(3, "regions\nlost"),
                Column(6, "matchdown:\nlost", lambda row: f"{row['n_lost_by_matchdown']:,}"),
            ),
        ),
        Count(
            "lower_bound",
            in_chunked_report=True,
            heading="lower bound",
            level_columns=(Column(2, "lower\nbound"),),
        ),
        Count(
            "n_given_up",
            in_chunked_report=True,
            heading="given up for area or --max-changed",
            hide_if_zero=True,
        ),
        Count(
            "n_outside",
            lambda report: getattr(report, "n_outside", 0),  # Only a ResampleReport has this attribute.
            in_chunked_report=True,
            heading="outside the field of view",
            hide_if_zero=True,
        ),
        Count(
            "n_merged",
            compare_with_majority=True,
            headline="{value} merged",
            heading="merged with a neighbour",
            method_columns=(Column(4, "regions\nmerged"),),
        ),
        Count(
            "n_fragments",
            compare_with_majority=True,
            headline="{value} fragments",
            heading="fragments",
            method_columns=(Column(5, "fragments"),),
        ),
        Count(
            "n_lost_labels",
            lambda report: len(measures.find_lost_labels(report)),
            compute_for_totals=measures.count_lost_labels_per_map,
            in_chunked_report=True,
            compare_with_majority=True,
            heading="labels lost outright",
            method_columns=(Column(3, "labels\nlost"),),
            level_columns=(Column(4, "labels\nlost"),),
        ),
        Count("n_specks", in_chunked_report=True, heading="specks passed over"),
        Count(
            "n_changed",
            in_chunked_report=True,
            heading="target pixels changed from majority",
            method_columns=(Column(15, "target pixels\nchanged"),),
        ),
        Count(
            "area_difference",
            measures.sum_area_differences,
            compare_with_majority=True,
            heading="areas off by",
            denominator="n_object_pixels",
            method_columns=(
                Column(6, "area\nerror %", _make_percent_formatter("area_difference", "n_object_pixels", 1)),
            ),
        ),
        Count(
            "n_object_pixels", lambda report: measures.get_foreground_areas(report)[0], in_chunked_report=True
        ),
        Count(
            "n_target_object_pixels",
            lambda report: measures.get_foreground_areas(report)[1],
            in_chunked_report=True,
            compare_with_majority=True,
            heading="foreground area, of the source's",
            denominator="n_object_pixels",
            method_columns=(
                Column(7, "foreground\n%", _make_foreground_formatter("n_target_object_pixels")),
            ),
            level_columns=(
                Column(5, "foreground\n%", _make_foreground_formatter("n_target_object_pixels")),
                Column(
                    7,
                    "matchdown:\nforeground %",
                    _make_foreground_formatter("n_target_object_pixels_by_matchdown"),
                ),
            ),
        ),
        Count(
            "n_large_lost",
            measures.count_large_lost_regions,
            in_record=False,
            method_columns=(Column(12, "large\nlost"),),
        ),
        Count("n_reachable", measures.count_reachable_regions, in_record=False),
        Count(
            "n_reconstructed",
            measures.count_reconstructed_regions,
            in_record=False,
            method_columns=(Column(13, "reconstructed\nof reachable", _format_reconstructed),),
        ),
        Count(
            "n_spurious",
            lambda report: len(report.spurious_adjacencies),
            in_record=False,
            method_columns=(Column(14, "spurious\nadjacencies"),),
        ),
        Count("n_pixels", measures.count_pixels, in_record=False),
        Count(
            "n_agreeing",
            lambda report: round(report.agreement * measures.count_pixels(report)),
            in_record=False,
            method_columns=(Column(8, "agreement\n%", _make_percent_formatter("n_agreeing", "n_pixels", 2)),),
        ),
        Count(
            "n_cells", lambda report: report.lost_by_map.size * math.prod(report.grid.shape), in_record=False
        ),
        Count("loss_by_area", measures.compute_area_bins, add=measures.add_area_bins, in_record=False),
    ]
}

# The columns of the method table from this rank on are details, which form a second table.
FIRST_DETAIL_RANK = 10
# The key of a count for majority pooling is the count's name with this suffix.
MAJORITY_SUFFIX = "_by_majority"
