"""The headline and the tables that show the counts of `counts.py`. A table is a list of rows of strings."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .counts import COUNTS, FIRST_DETAIL_RANK, MAJORITY_SUFFIX, Column, Count, format_percent

if TYPE_CHECKING:
    from .totals import Totals

type Table = list[list[str]]


def format_headline(counts: Any, *, is_chunked: bool = False, bound_note: str = "") -> str:
    """Return the start of the `repr` of `counts`, a report or `Totals`. `bound_note` follows the bound."""
    return ", ".join(
        count.headline.format(value=count.get_value(counts), counts=counts, bound_note=bound_note)
        for count in COUNTS.values()
        if count.headline and (count.in_chunked_report or not is_chunked)
    )


def make_method_table(totals_by_method: Mapping[str, Totals], *, details: bool = False) -> Table:
    """Return a row of headings, and then a row for each method, with the main columns or the `details`."""
    columns = [
        (column, count)
        for count in COUNTS.values()
        for column in count.method_columns
        if (column.rank >= FIRST_DETAIL_RANK) == details
    ]
    rows = _make_table(columns, map(vars, totals_by_method.values()))
    return [[method, *row] for method, row in zip(["method", *totals_by_method], rows, strict=True)]


def make_level_table(level_records: Iterable[Mapping[str, Any]]) -> Table:
    """Return a row of headings, and then the counts of each record from `make_level_record`."""
    columns = [(column, count) for count in COUNTS.values() for column in count.level_columns]
    return _make_table(columns, level_records)


def make_summary_table(sums_by_level: Mapping[str, Mapping[str, Any]]) -> Table:
    """Return a row of headings, and then a row for each count, from the `sum_records` of each level.

    Each level has a column, and a second one for majority pooling if its sums contain those counts.
    """
    columns = []
    for level_name, sums in sums_by_level.items():
        columns.append((level_name, sums, ""))
        if "n_lost" + MAJORITY_SUFFIX in sums:
            columns.append(("majority", sums, MAJORITY_SUFFIX))
    rows = [["counts", *[heading for heading, _, _ in columns]]]
    for count in COUNTS.values():
        if count.heading is None:
            continue
        if count.hide_if_zero and not any(sums[count.name] for sums in sums_by_level.values()):
            continue
        cells = [_format_summary_cell(count, sums, suffix) for _, sums, suffix in columns]
        rows.append([count.heading, *cells])
    return rows


def _make_table(columns: list[tuple[Column, Count]], records: Iterable[Mapping[str, Any]]) -> Table:
    columns = sorted(columns, key=lambda pair: pair[0].rank)
    rows = [
        [
            column.format_cell(record) if column.format_cell else f"{record[count.name]:,}"
            for column, count in columns
        ]
        for record in records
    ]
    return [[column.heading for column, _ in columns], *rows]


def _format_summary_cell(count: Count, sums: Mapping[str, Any], key_suffix: str) -> str:
    key = count.name + key_suffix
    if key not in sums:
        return ""
    if sums[key] is None:
        return "not counted"
    if count.denominator:
        denominator = sums[count.denominator]
        return f"{format_percent(sums[key], denominator, 1)}%" if denominator else "-"
    return sums[key] if isinstance(sums[key], str) else f"{sums[key]:,}"
