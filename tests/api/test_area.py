from collections import Counter
from fractions import Fraction

import dask.array
import numpy as np
import pytest

import generate
import matchdown as md
import reference
from matchdown.errors import InvalidOptionError


def make_area_problem(seed):
    labels, keywords = generate.make_problem(seed)
    keywords.pop("kappa", None)
    return labels, keywords


def compute_label_quotas(problem):
    quotas = Counter()
    for votes in problem.votes:
        voters = {label: count for label, count in votes.items() if label not in problem.ignore}
        for label, count in voters.items():
            quotas[label] += Fraction(count, sum(voters.values()))
    return quotas


@pytest.mark.parametrize("seed", range(100))
def test_label_areas_are_within_one_cell_of_their_quotas(seed):
    labels, keywords = make_area_problem(seed)
    problem = reference.Problem(labels, **keywords)
    target = md.downsample(labels, preserve="area", **keywords).ravel().tolist()
    assert all(label in votes for label, votes in zip(target, problem.votes, strict=True))
    for label, quota in compute_label_quotas(problem).items():
        assert abs(target.count(label) - quota) < 1


@pytest.mark.parametrize("seed", range(40))
def test_area_report_matches_audit_and_region_lower_bound(seed):
    labels, keywords = make_area_problem(seed)
    report = md.solve(labels, preserve="area", **keywords)
    assert report.preserve == "area"
    assert np.array_equal(report.target, md.downsample(labels, preserve="area", **keywords))
    assert report.n_lost == md.audit(labels, report.target, **keywords).n_lost
    assert report.lower_bound == md.solve(labels, **keywords).n_lost == report.n_lost - report.n_given_up


@pytest.mark.parametrize("preserve", ["area", "auto"])
@pytest.mark.parametrize("seed", range(20))
def test_target_is_independent_of_layout_threads_and_chunks(seed, preserve):
    labels, keywords = make_area_problem(seed)
    expected = md.downsample(labels, preserve=preserve, threads=1, **keywords)
    chunked = dask.array.from_array(labels, chunks=[max(length // 3, 1) for length in labels.shape])
    for source in (np.asfortranarray(labels), chunked):
        target = md.downsample(source, preserve=preserve, threads=3, **keywords)
        assert np.array_equal(np.asarray(target), expected)


def make_road():
    road = np.zeros((64, 512), np.uint8)
    road[25:28] = 1
    return road


def test_narrow_road_keeps_its_area_in_evenly_spaced_cells():
    assert md.downsample(make_road(), 8).sum() == 1
    _, columns = np.nonzero(md.downsample(make_road(), 8, preserve="area"))
    assert len(columns) == 24
    assert set(np.diff(columns).tolist()) == {2, 3}


def test_other_entry_points_give_the_same_area_target():
    road = make_road()
    expected = md.downsample(road, 8, preserve="area")
    assert np.array_equal(md.pyramid(road, [2, 8], preserve="area")[1], expected)
    assert np.array_equal(md.resize(road, (8, 64), preserve="area"), expected)
    batch = md.downsample(np.stack([road, 2 * road]), (8, 8), preserve="area")
    assert np.array_equal(batch, [expected, 2 * expected])
    colors = md.downsample(road[..., None] * np.uint8([9, 0, 5]), 8, channel_axis=-1, preserve="area")
    assert np.array_equal(colors, expected[..., None] * [9, 0, 5])


def make_dots(dot_count):
    """Return 100 cells of 4 pixels: 50 of one region, and `dot_count` with a region of one pixel."""
    labels = np.zeros((100, 4), int)
    labels[:50] = 1
    labels[50 : 50 + dot_count, 1] = 2 + np.arange(dot_count)
    return labels.ravel()


@pytest.mark.parametrize(
    ("labels", "options", "objective"),
    [
        (make_dots(5), {}, "regions"),
        (make_dots(6), {}, "area"),
        (make_dots(6), {"kappa": 0.1}, "regions"),
        (make_dots(6), {"max_changed": 0.5}, "regions"),
        (make_road()[:, :64] * (np.arange(64) == 25)[:, None], {}, "area"),
    ],
    ids=["5% changed", "6% changed", "kappa", "max_changed", "eroded foreground"],
)
def test_auto_selects_objective(labels, options, objective):
    report = md.solve(labels, 4, preserve="auto", **options)
    assert report.preserve == objective
    assert np.array_equal(report.target, md.downsample(labels, 4, preserve=objective, **options))


def test_auto_decides_for_each_map_of_a_batch():
    report = md.solve(np.stack([make_dots(5), make_dots(6)]), (4,), preserve="auto")
    assert report.preserve == "auto"
    assert report.lost_by_map.tolist() == [0, 4]


@pytest.mark.parametrize("option", ["kappa", "max_changed"])
def test_area_rejects_options_that_restrict_cells(option):
    with pytest.raises(InvalidOptionError, match=f"{option}=0.5 cannot be combined with preserve="):
        md.downsample([1, 2], 2, preserve="area", **{option: 0.5})
