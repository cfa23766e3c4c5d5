"""Records, sums and tables follow from the declarations in `COUNTS`."""

import dataclasses

import dask.array as da
import numpy as np
import pytest

import matchdown as md
from matchdown._report import (
    COUNTS,
    ReportData,
    make_level_record,
    make_level_table,
    make_record,
    make_summary_table,
    make_totals_record,
    sum_records,
)
from matchdown._report.counts import Count
from matchdown.io.stores import LevelLosses

LABELS = np.random.default_rng(0).integers(0, 30, (8, 10))


def test_every_count_is_in_records_or_totals():
    totals_names = {field.name for field in dataclasses.fields(md.Totals)}
    assert totals_names | {name for name, count in COUNTS.items() if count.in_record} == set(COUNTS)
    assert {name for name, count in COUNTS.items() if count.method_columns} <= totals_names


def test_chunked_record_matches_in_memory_record_where_declared():
    expected = make_record(md.solve(LABELS, 2))
    report = md.solve(da.from_array(LABELS, chunks=4), 2)
    assert make_record(report)["n_target_object_pixels"] is None
    foreground_areas = expected["n_object_pixels"], expected["n_target_object_pixels"]
    record = make_record(dataclasses.replace(report, _foreground_areas=foreground_areas))
    for name, count in COUNTS.items():
        if count.in_record:
            assert record[name] == (expected[name] if count.in_chunked_report else None), name
    assert ["fragments", "not counted"] in make_summary_table({"2": sum_records([expected, record])})


def test_new_declaration_reaches_record_sum_and_summary_table(monkeypatch):
    count = Count(
        "n_maps", lambda report: report.lost_by_map.size, heading="maps", compare_with_majority=True
    )
    monkeypatch.setitem(COUNTS, count.name, count)
    reports = md.compare(LABELS, 2, axes=1, methods=["matchdown", "majority"])
    record = make_record(reports["matchdown"], reports["majority"])
    assert record["n_maps"] == record["n_maps_by_majority"] == 8
    assert make_summary_table({"2": sum_records([record, record])})[-1] == ["maps", "16", "16"]


@pytest.mark.parametrize("attribute_name", ["audits", "_make_map_region_table"])
def test_record_skips_costly_fields(monkeypatch, attribute_name):
    monkeypatch.delattr(ReportData, attribute_name)
    reports = md.compare(LABELS, 2, methods=["matchdown", "majority"])
    record = make_record(reports["matchdown"], reports["majority"])
    assert record["n_lost"] < record["n_lost_by_majority"]


def test_lost_labels_count_per_report_in_records_and_per_map_in_totals():
    report = md.audit([[1, 2], [2, 1]], [[1], [2]], axes=1)
    assert make_record(report)["n_lost_labels"] == 0
    assert make_totals_record(md.Totals.of(report))["n_lost_labels"] == 2


def test_level_table_orders_columns_by_rank():
    level = LevelLosses("1", (4, 5), 1200, 30, np.array([7.0, 9.0]), 4, 5, "area", 200, 100, 201)
    assert list(zip(*make_level_table([make_level_record(level)]), strict=True)) == [
        ("regions", "1,200"),
        ("lower\nbound", "4"),
        ("regions\nlost", "30"),
        ("labels\nlost", "2"),
        ("foreground\n%", "50.0"),
        ("matchdown:\nlost", "5"),
        ("matchdown:\nforeground %", "100.5"),
        ("matchdown:\nobjective", "area"),
    ]
