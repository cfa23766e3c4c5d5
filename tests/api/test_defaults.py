"""The behavior of the default options."""

import numpy as np
import pytest
from scipy import ndimage

import generate
import matchdown as md

PAPER_OPTIONS = {"connectivity": 1, "min_area": 1, "ties": "lowest"}


def make_disc(radius, size=64):
    rows, columns = np.ogrid[:size, :size]
    return ((rows - 30.3) ** 2 + (columns - 33.6) ** 2 < radius**2).astype("u1")


def test_even_ties_favor_no_label():
    labels = [1, 1, 1, 2, 2, 2, 2, 1, 1, 1, 1, 2, 2, 2, 2, 1]
    assert np.bincount(md.downsample(labels, 2)).tolist() == [0, 4, 4]
    assert np.bincount(md.downsample(labels, 2, **PAPER_OPTIONS)).tolist() == [0, 6, 2]


def test_even_ties_do_not_favor_foreground():
    lesions = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 300)), 3) > 0.1
    assert md.solve(lesions, (1, 2)).area_error < 0.01
    assert md.solve(lesions, (1, 2), **PAPER_OPTIONS).area_error > 0.05


def test_default_min_area_skips_stray_pixels():
    clean = make_disc(20)
    noisy = make_disc(20)
    noisy[[1, 2, 60], [1, 61, 3]] = 1
    report = md.solve(noisy, 8)
    np.testing.assert_array_equal(report.target, md.downsample(clean, 8))
    assert (report.n_regions, report.n_specks) == (1, 3)
    assert "3 specks passed over" in repr(report)
    assert md.solve(noisy, 8, min_area=1).n_changed == 3


def test_default_min_area_keeps_single_pixel_mask():
    dots = np.zeros((64, 64), bool)
    dots[::16, ::16] = True
    assert md.downsample(dots, 8).sum() == 16


def test_default_connectivity_includes_corners():
    vessel = np.eye(16, dtype="u1")
    assert md.solve(vessel, 4).n_regions == md.label_regions(vessel).max() == 1
    assert (
        md.solve(vessel, 4, **PAPER_OPTIONS).n_regions == md.label_regions(vessel, connectivity=1).max() == 16
    )


def test_ignored_labels_do_not_vote():
    labels = [255, 255, 255, 0, 255, 255, 255, 255, 255, 1, 0, 0, 1, 1, 1, 1]
    assert md.downsample(labels, 4, ignore=255, regions="labels").tolist() == [0, 255, 0, 1]


@pytest.mark.parametrize("options", [{}, {"repair": True}, {"intact": True}])
def test_max_changed_counts_given_up_regions_separately(options):
    labels = np.zeros((40, 40), int)
    labels[::4, ::4] = np.arange(1, 101).reshape(10, 10)
    report = md.solve(labels, 4, max_changed=0.05, **options)
    assert (report.n_changed, report.n_given_up, report.n_lost, report.lower_bound) == (5, 95, 95, 0)
    assert "95 regions given up" in repr(report)
    assert md.audit(labels, report.target, max_changed=0.05).n_given_up == 0


def test_report_repr_shows_merged_and_fragments_without_losses():
    assert "0 lost (lower bound 0), 1 merged, 0 fragments" in repr(md.solve([1, 1, 0, 1, 1, 1], 3))
    assert "0 merged, 1 fragments" in repr(md.Totals.of(md.audit([1] * 6, [1, 0, 1])))


@pytest.mark.parametrize("seed", range(20))
def test_solve_pyramid_reports_match_solve(seed):
    labels, options = generate.make_problem(seed, pixels=2000)
    options = {name: value for name, value in options.items() if name not in ("factor", "shape")}
    batch = np.stack([labels, np.flip(labels)])
    options["axes"] = range(1, labels.ndim + 1)
    for factor, report in zip([2, 4, 9], md.solve_pyramid(batch, [2, 4, 9], **options), strict=True):
        expected = md.solve(batch, factor, **options)
        np.testing.assert_equal([report.target, report.regions], [expected.target, expected.regions])
        assert md.Totals.of(report) == md.Totals.of(expected)


def test_max_changed_reuses_redundant_change():
    labels = [3, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0]
    report = md.solve(labels, 8, max_changed=0.3)
    assert (report.target.tolist(), report.n_lost, report.n_changed) == ([1, 0, 1], 1, 1)
