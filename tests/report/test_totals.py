"""`Totals`, the sum of reports."""

import math
import pickle

import numpy as np
import pytest

import matchdown as md


def make_audits():
    """Return audits of maps of several sizes, each with its source and factor."""
    rng = np.random.default_rng(0)
    audits = []
    for factor, source_shape in [(2, (9, 14)), (3, (20, 17)), (2, (4, 5, 6)), (5, (40,))]:
        labels = rng.choice(4, source_shape, p=[0.2, 0.6, 0.1, 0.1])
        report = md.audit(labels, md.baselines.strided(labels, factor), factor)
        audits.append((report, labels, factor))
    return audits


def test_totals_fields_equal_sums_over_maps():
    expected_by_map = []
    for report, labels, factor in make_audits():
        table = report.regions
        majority = md.baselines.majority(labels, factor, background=0, ties="even")
        upsampled = md.upsample(report.target, labels.shape, factor)
        expected_by_map.append(
            {
                "n_regions": md.label_regions(labels).max(),
                "n_lost": (~table["kept"]).sum(),
                "lower_bound": md.solve(labels, factor).n_lost,
                "n_large_lost": (~table["kept"] & (table["area"] >= factor**labels.ndim)).sum(),
                **{
                    name: getattr(report, name)
                    for name in ("n_given_up", "n_specks", "n_merged", "n_fragments")
                },
                "n_lost_labels": len(set(labels.flat) - set(report.target.flat) - {0}),
                "n_object_pixels": np.count_nonzero(labels),
                "n_target_object_pixels": np.count_nonzero(upsampled),
                "area_difference": sum(
                    abs((upsampled == label).sum() - (labels == label).sum()) for label in (1, 2, 3)
                ),
                "n_reachable": (table["iou_bound"] > 0.5).sum(),
                "n_reconstructed": (table["iou"] > 0.5).sum(),
                "n_spurious": len(report.spurious_adjacencies),
                "n_pixels": labels.size,
                "n_agreeing": (upsampled == labels).sum(),
                "n_cells": majority.size,
                "n_changed": (report.target != majority).sum(),
            }
        )
    totals = sum(md.Totals.of(report) for report, _, _ in make_audits())
    for name in vars(totals).keys() - {"loss_by_area"}:
        assert type(getattr(totals, name)) is int
        assert getattr(totals, name) == sum(counts[name] for counts in expected_by_map), name
    assert totals.agreement == totals.n_agreeing / totals.n_pixels
    assert totals.multiple_of_bound == totals.n_lost / totals.lower_bound


def test_loss_by_area_bins_regions_by_power_of_two():
    tables = [report.regions for report, _, _ in make_audits()]
    area, kept = (np.concatenate([table[name] for table in tables]) for name in ("area", "kept"))
    bins = sum(md.Totals.of(report) for report, _, _ in make_audits()).loss_by_area
    assert [area_bin.area for area_bin in bins] == [2**power for power in range(int(area.max()).bit_length())]
    for min_area, n_regions, n_lost in bins:
        is_in_bin = (min_area <= area) & (area < 2 * min_area)
        assert (n_regions, n_lost) == (is_in_bin.sum(), (is_in_bin & ~kept).sum())


def test_n_large_lost_includes_area_equal_to_largest_cell():
    labels = [0, 0, 1, 1, 1, 0, 2, 2]
    assert md.Totals.of(md.audit(labels, [0, 0, 0], 3)).n_large_lost == 1
    assert md.Totals.of(md.audit(labels, [0, 0, 0], shape=3)).n_large_lost == 1
    assert md.Totals.of(md.audit(labels, [0, 0, 0, 0])).n_large_lost == 2


def test_stack_totals_equal_sum_of_maps_in_any_order():
    stack = np.random.default_rng(1).integers(0, 4, (7, 3, 9))
    map_totals = [md.Totals.of(md.solve(stack[:, index], 3)) for index in range(3)]
    assert (
        md.Totals.of(md.solve(stack, 3, axes=(0, 2))) == sum(map_totals) == sum(map_totals[::-1], md.Totals())
    )


def test_reports_and_totals_pickle():
    report, _, _ = make_audits()[1]
    totals = md.Totals.of(pickle.loads(pickle.dumps(report)))
    assert pickle.loads(pickle.dumps(totals)) == md.Totals.of(report)


def test_totals_are_zero_without_regions():
    assert md.Totals.of(md.solve(np.zeros((0, 4), int), 2)) == md.Totals()
    assert math.isnan(md.Totals().agreement)
    assert md.Totals.of(md.solve([0, 0, 0], 2)) == md.Totals(n_pixels=3, n_agreeing=3, n_cells=2)


def test_multiple_of_bound_with_zero_bound():
    assert md.Totals.of(md.solve([1, 1, 1, 2], 2)).multiple_of_bound == 1
    assert md.Totals.of(md.audit([1, 1, 1, 2], [1, 1])).multiple_of_bound == math.inf


def test_totals_reject_other_types():
    report = md.solve([1, 2], 2)
    with pytest.raises(TypeError, match="report must come from solve or audit, got list"):
        md.Totals.of([report])
    for other in (report, 1):
        with pytest.raises(TypeError):
            md.Totals() + other
        with pytest.raises(TypeError):
            other + md.Totals()
