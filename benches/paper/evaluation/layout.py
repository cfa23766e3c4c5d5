"""The layout of each table: the measure, method and factor of every entry."""

from typing import NamedTuple

from .methods import KAPPA_METHODS, METHODS

FACTORS = (2, 4, 8, 16)
DETAIL_FACTOR = 8


class TableEntry(NamedTuple):
    measure: str
    method: str
    factor: int


class Table(NamedTuple):
    title: str
    rows: dict[str, dict[str, TableEntry]]  # by row, then column

    def list_entries(self) -> list[TableEntry]:
        return [entry for row in self.rows.values() for entry in row.values()]


def _make_factor_table(title: str, measure: str, methods, factors=FACTORS) -> Table:
    return Table(
        title,
        {name: {f"f={factor}": TableEntry(measure, name, factor) for factor in factors} for name in methods},
    )


def _make_measure_table(title: str, measures: list[str], methods) -> Table:
    rows = {
        name: {measure: TableEntry(measure, name, DETAIL_FACTOR) for measure in measures} for name in methods
    }
    return Table(f"{title}, f={DETAIL_FACTOR}", rows)


_PYRAMID_ROWS = {
    name: {
        f"{measure}, f={factor}": TableEntry(measure, name, factor)
        for measure in ("lost %", "agreement %")
        for factor in FACTORS[1:]
    }
    for name in ("majority", "majority, repeated", "background=0", "background=0, repeated")
}

TABLES = {
    "loss": _make_factor_table("Regions lost (%)", "lost %", METHODS),
    "detail": _make_measure_table(
        "What is lost, and what is reconstructed",
        ["lost", "x bound", "large lost per 1,000", "reconstructed %", "spurious", "agreement %"],
        [*METHODS, "repair=True"],
    ),
    "reach": Table(
        "What the grid allows any method",
        {
            measure: {f"f={factor}": TableEntry(measure, "MatchDown-P", factor) for factor in FACTORS}
            for measure in ("regions", "lower bound", "reachable %")
        },
    ),
    "pq": _make_factor_table("Reconstruction PQ", "PQ", METHODS),
    "labels": _make_factor_table(
        "Labels lost outright (%)",
        "labels lost %",
        ["majority", "greedy_rescue", "maximal_rescue", 'regions="labels"'],
        (8, 16, 24, 32),
    ),
    "kappa": _make_measure_table(
        "The kappa trade-off", ["lost %", "cells changed %", "agreement %", "PQ"], KAPPA_METHODS
    ),
    "pyramid": Table("Each level from the source, against repeated halving", _PYRAMID_ROWS),
}
