"""`compare`, which runs several methods on one source."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown import _core, compare
from matchdown._api.compare import METHODS, get_method_options
from matchdown._report import make_method_table

LABELS = np.random.default_rng(0).choice(5, (23, 30), p=[0.55, 0.3, 0.05, 0.05, 0.05])


def compute_target(method, labels, factor=None, **options):
    return compare(labels, factor, methods=[method], **options)[method].target


def test_methods_include_every_label_baseline():
    assert set(METHODS) == {*md.baselines.__all__, "matchdown", "matchdown_area"} - {"soft_labels"}


def test_compare_forwards_supported_options():
    options = {"background": 1, "connectivity": 2, "kappa": 0.3, "ties": "lowest"}
    assert_array_equal(compute_target("matchdown", LABELS, 3, **options), md.downsample(LABELS, 3, **options))
    rescued = md.baselines.greedy_rescue(LABELS, 3, background=1, connectivity=2, min_area=None)
    assert_array_equal(compute_target("greedy_rescue", LABELS, 3, **options), rescued)
    assert_array_equal(compute_target("strided", LABELS, 3, **options), LABELS[::3, ::3])


def test_compare_majority_uses_shared_tie_break():
    assert compute_target("majority", [0, 4], 2, ties="lowest").tolist() == [4]
    assert compute_target("majority", [0, 4], 2, ties="lowest", background=None).tolist() == [0]


def test_compare_solves_once_per_objective(monkeypatch):
    calls = []
    solve = _core.solve_levels
    monkeypatch.setattr(_core, "solve_levels", lambda *arguments: calls.append(1) or solve(*arguments))
    assert len(compare(LABELS, 3)) == len(METHODS)
    assert len(calls) == 2


def test_method_options_follow_signature():
    assert get_method_options("strided") == {"axes", "channel_axis"}
    assert "repair" in get_method_options("matchdown")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "options",
    [
        {"factor": 3},
        {"shape": (5, 7), "background": None, "regions": "labels"},
        {"factor": 4, "axes": 1, "min_area": 2, "priority": {3: 1}},
        {"factor": (2, 5), "kappa": 0.2, "connectivity": 2, "threads": 1},
    ],
)
def test_compare_reports_equal_audits(options, order):
    labels = np.asarray(LABELS, order=order)
    reports = compare(labels, **options)
    assert list(reports) == list(METHODS)
    del reports["matchdown_area"]  # Like an audit, a baseline gives up no region.
    for method, report in reports.items():
        expected = md.audit(labels, compute_target(method, labels, **options), **options)
        assert_array_equal(report.target, expected.target, strict=True)
        np.testing.assert_equal(report.regions, expected.regions)
        assert md.Totals.of(report) == md.Totals.of(expected)
        assert report.n_lost >= reports["matchdown"].n_lost == report.lower_bound
    assert reports["majority"].n_changed == 0


@pytest.mark.parametrize("options", [{}, {"kappa": 0.3}, {"max_changed": 0.1}, {"preserve": "auto"}])
def test_area_method_equals_area_objective(options):
    report = compare(LABELS, 3, **options)["matchdown_area"]
    assert_array_equal(report.target, md.downsample(LABELS, 3, preserve="area"))
    assert report.preserve == "area"


def test_repair_applies_only_to_matchdown():
    reports = compare(LABELS, 3, methods=["matchdown", "majority"], repair=True)
    assert_array_equal(reports["matchdown"].target, md.downsample(LABELS, 3, repair=True))
    assert reports["majority"].n_changed == 0


def test_compare_rejects_unknown_names():
    with pytest.raises(ValueError, match=r"each of methods must be 'strided' or .*, not 'mode'"):
        compare(LABELS, 2, methods=["mode"])
    with pytest.raises(TypeError, match=r"methods must list names, such as \['strided'\]"):
        compare(LABELS, 2, methods="strided")
    with pytest.raises(TypeError, match="'kapa' is not one of the options"):
        compare(LABELS, 2, methods=["strided"], kapa=0.5)


def test_method_table_formats_totals():
    labels = [1, 1, 1, 2, 3, 3, 3, 4, 5, 6, 7, 7]
    totals = {
        name: md.Totals.of(report)
        for name, report in compare(labels, 2, methods=["strided", "matchdown"], ties="lowest").items()
    }
    tables = [
        make_method_table(totals | {"empty": md.Totals()}, details=details) for details in (False, True)
    ]
    headings, *rows = (main + detail for main, detail in zip(*tables, strict=True))
    headings = [heading.replace("\n", " ") for heading in headings]
    strided, matchdown, empty = (dict(zip(headings, row, strict=True)) for row in rows)
    assert strided == {
        "method": "strided",
        "regions lost": "3",
        "lost %": "42.86",
        "lost / bound": "3.0",
        "large lost": "0",
        "labels lost": "3",
        "regions merged": "0",
        "fragments": "0",
        "area error %": "50.0",
        "foreground %": "100.0",
        "reconstructed of reachable": "3 of 3",
        "spurious adjacencies": "3",
        "agreement %": "75.00",
        "target pixels changed": "0",
    }
    assert (matchdown["regions lost"], matchdown["lost / bound"], matchdown["target pixels changed"]) == (
        "1",
        "1.0",
        "2",
    )
    assert empty["lost %"] == empty["lost / bound"] == empty["agreement %"] == "-"
