import copy
import gc
import math
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import generate
import matchdown as md
import reference
import reference_blobs
import reference_owners
from matchdown._report import ReportData

SCALAR_FIELDS = (
    "n_regions",
    "n_lost",
    "lower_bound",
    "n_changed",
    "agreement",
    "n_specks",
    "n_merged",
    "n_fragments",
)
ARRAY_FIELDS = (
    "target",
    "lost_labels",
    "regions",
    "conflicts",
    "spurious_adjacencies",
    "areas",
    "lost_by_map",
)


def get_fields(report):
    return {name: getattr(report, name) for name in SCALAR_FIELDS + ARRAY_FIELDS}


def get_arrays(report):
    tables = [report.target, report.lost_labels, report.spurious_adjacencies, *report.regions.values()]
    return tables + [array for conflict in report.conflicts for array in conflict]


def make_random_target(problem, seed):
    """Return a target of labels that occur in their cells, with a few that do not."""
    rng = np.random.default_rng(seed)
    flat = [rng.choice(list(votes)) if rng.random() < 0.9 else rng.integers(-1, 7) for votes in problem.votes]
    return np.reshape(flat, problem.shape)


def check_counts(report, problem):
    _, agreeing_count, unchanged = problem.score(report.target)
    assert (report.n_regions, report.n_specks, report.n_given_up) == (len(problem.masks), problem.n_specks, 0)
    assert (report.n_lost, report.lower_bound) == (problem.count_lost(report.target), problem.count_lost())
    assert (report.agreement, report.n_changed) == (agreeing_count / problem.labels.size, -unchanged)
    absent_labels = set(problem.labels.flat) - problem.background - set(report.target.flat)
    assert report.lost_labels.tolist() == sorted(absent_labels)
    object_labels = sorted(set(problem.labels.flat) - problem.background)
    upsampled = report.target.flat[problem.cell_of]
    areas = [
        (0, label, (problem.labels == label).sum(), (upsampled == label).sum()) for label in object_labels
    ]
    assert list(zip(*report.areas.values(), strict=True)) == areas
    area_difference = sum(abs(area - target_area) for *_, area, target_area in areas)
    assert report.area_error == area_difference / max(sum(area for *_, area, _ in areas), 1)


def check_table(report, problem):
    table = report.regions
    tiers = np.array(problem.tiers, int)
    assert table["label"].tolist() == problem.label_of
    assert table["area"].tolist() == [mask.sum() for mask in problem.masks]
    assert table["first_pixel"].tolist() == [mask.argmax() for mask in problem.masks]
    assert np.unique(table["tier"], return_inverse=True)[1].tolist() == problem.tiers
    assert np.array_equal(table["kept"], table["cell"] >= 0)
    kept = np.flatnonzero(table["kept"])
    assert len(set(table["cell"][kept])) == len(kept)
    assert all(table["cell"][region] in problem.cells_of[region] for region in kept)
    assert np.array_equal(report.target.flat[table["cell"][kept]], table["label"][kept])
    assert np.bincount(tiers[kept], minlength=len(set(tiers))).tolist() == problem.count_kept(report.target)


def check_owners(report, problem, connectivity):
    owners = reference_owners.find_owners(problem, report.target, report.regions["cell"])
    covers = [owners.flat[problem.cell_of] == region for region in range(report.n_regions)]
    iou = [
        (mask & cover).sum() / (mask | cover).sum() for mask, cover in zip(problem.masks, covers, strict=True)
    ]
    assert report.regions["iou"].tolist() == pytest.approx(iou)
    assert (report.regions["iou"] <= report.regions["iou_bound"] + 1e-12).all()
    source_adjacencies = reference_owners.find_adjacent_pairs(
        reference_owners.compute_region_ids(problem), connectivity
    )
    spurious = sorted(reference_owners.find_adjacent_pairs(owners, connectivity) - source_adjacencies)
    assert report.spurious_adjacencies.shape == (len(spurious), 2)
    assert list(map(tuple, report.spurious_adjacencies.tolist())) == spurious


def check_certificate(report, problem):
    for regions, cells in report.conflicts:
        assert len(regions) > len(cells)
        assert cells.tolist() == sorted({cell for region in regions for cell in problem.cells_of[region]})
    for side in zip(*report.conflicts, strict=True):
        assert len(set(np.concatenate(side))) == sum(map(len, side))
    assert sum(len(regions) - len(cells) for regions, cells in report.conflicts) == report.lower_bound


@pytest.mark.parametrize("seed", range(150))
def test_report_matches_reference(seed):
    labels, keywords = generate.make_problem(seed, pixels=300)
    problem = reference.Problem(labels, **keywords)
    for report in (
        md.solve(labels, **keywords),
        md.audit(labels, make_random_target(problem, seed), **keywords),
    ):
        check_counts(report, problem)
        assert (report.n_merged, report.n_fragments) == reference_blobs.count_blobs(
            problem, report.target, keywords
        )
        check_table(report, problem)
        check_owners(report, problem, problem.connectivity)
        check_certificate(report, problem)


@pytest.mark.parametrize("seed", range(40))
def test_audit_matching_minimizes_pixels_taken_from_larger_pieces(seed):
    labels = np.random.default_rng(seed).integers(0, 3, (9, 9))
    problem = reference.Problem(labels, 3, large_first=False)
    target = make_random_target(problem, seed)
    pixels = reference_owners.count_overlaps(problem) * np.equal.outer(problem.label_of, target.ravel())
    gain = np.where(pixels, labels.size - (pixels.max(axis=0) - pixels), 0)
    cells = md.audit(labels, target, large_first=False).regions["cell"]
    max_gain = gain[linear_sum_assignment(gain, maximize=True)].sum()
    assert gain[cells >= 0, cells[cells >= 0]].sum() == max_gain


@pytest.mark.parametrize("seed", range(60))
def test_conflicts_contain_exactly_the_losable_regions(seed):
    labels, keywords = generate.make_problem(seed, pixels=80)
    problem = reference.Problem(labels, **keywords)
    report = md.solve(labels, **keywords)
    losable_regions = []
    for region, cells in enumerate(problem.cells_of):
        problem.cells_of[region] = []
        if problem.count_lost() == report.lower_bound:
            losable_regions.append(region)
        problem.cells_of[region] = cells
    assert sorted(region for conflict in report.conflicts for region in conflict.regions) == losable_regions


@pytest.mark.parametrize("seed", range(40))
def test_solve_and_audit_agree_across_layouts(seed):
    labels, keywords = generate.make_problem(seed)
    expected = get_fields(md.solve(labels, **keywords))
    for equivalent_labels in (np.asfortranarray(labels, np.int8), labels.astype(">f4")):
        np.testing.assert_equal(get_fields(md.solve(equivalent_labels, **keywords)), expected)
        np.testing.assert_equal(
            get_fields(md.audit(equivalent_labels, expected["target"], **keywords)), expected
        )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(2, 3), (0, 2), (3, 1)])
def test_batch_report_concatenates_map_reports(axes, order):
    labels = np.random.default_rng(0).integers(0, 6, (4, 5, 6, 7)).copy(order)
    batch_report = md.solve(labels, 2, axes=axes)
    maps = np.moveaxis(labels, sorted(axes), (2, 3))
    map_reports = [md.solve(label_map, 2) for row in maps for label_map in row]
    row_offsets = np.cumsum([0] + [map_report.n_regions for map_report in map_reports[:-1]])
    for name in ("n_regions", "n_lost", "lower_bound", "n_changed", "n_merged", "n_fragments"):
        assert getattr(batch_report, name) == sum(getattr(map_report, name) for map_report in map_reports)
    assert (
        batch_report.lost_by_map.tolist()
        == np.reshape([map_report.n_lost for map_report in map_reports], maps.shape[:2]).tolist()
    )
    assert batch_report.agreement == pytest.approx(
        np.mean([map_report.agreement for map_report in map_reports])
    )
    tables = [
        pd.DataFrame(map_report.regions).assign(map=index) for index, map_report in enumerate(map_reports)
    ]
    pd.testing.assert_frame_equal(pd.DataFrame(batch_report.regions), pd.concat(tables, ignore_index=True))
    reports_with_offsets = list(zip(map_reports, row_offsets, strict=True))
    pairs = np.concatenate(
        [map_report.spurious_adjacencies + offset for map_report, offset in reports_with_offsets]
    )
    conflicts = [
        (rows + offset, cells)
        for map_report, offset in reports_with_offsets
        for rows, cells in map_report.conflicts
    ]
    assert len(pairs)
    assert conflicts
    np.testing.assert_equal(batch_report.spurious_adjacencies, pairs)
    np.testing.assert_equal(batch_report.conflicts, conflicts)
    np.testing.assert_equal(
        get_fields(md.audit(labels, batch_report.target, 2, axes=axes)), get_fields(batch_report)
    )


@pytest.mark.parametrize(("shape", "axes"), [((0,), None), ((4, 0), None), ((0, 4, 4), (1, 2))])
def test_report_is_empty_for_empty_array(shape, axes):
    report = md.solve(np.zeros(shape, np.uint16), 2, axes=axes)
    assert (report.n_regions, report.n_lost, report.lower_bound, report.n_changed) == (0, 0, 0, 0)
    assert math.isnan(report.agreement)
    assert not any(array.size for array in get_arrays(report))
    assert report.spurious_adjacencies.shape == (0, 2)
    assert report.regions["label"].dtype == np.uint16


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float16, ">i2"])
def test_report_preserves_label_values_and_order(dtype):
    limits = np.finfo(dtype) if dtype is np.float16 else np.iinfo(dtype)
    low = limits.min or 1
    high = limits.max
    report = md.audit(np.array([high, 5, low, 0], dtype), np.array([5], dtype))
    assert report.regions["label"].tolist() == [low, 5, high]
    assert report.lost_labels.tolist() == [low, high]


@pytest.fixture
def labels():
    return np.random.default_rng(1).integers(0, 9, (8, 10))


@pytest.mark.parametrize(
    "clone", [lambda report: pickle.loads(pickle.dumps(report)), copy.copy, copy.deepcopy]
)
def test_report_copy_is_equal_and_immutable(labels, clone):
    for report in (md.solve(labels, 2), md.audit(labels, labels[::2, ::2])):
        report_copy = clone(clone(report))
        np.testing.assert_equal(get_fields(report_copy), get_fields(report))
        assert repr(report_copy) == repr(report)
        assert not any(array.flags.writeable for array in get_arrays(report_copy))


def test_report_is_immutable(labels):
    report = md.solve(labels, 2)
    for name in (*SCALAR_FIELDS, *ARRAY_FIELDS, "note"):
        with pytest.raises(AttributeError, match=f"immutable, so {name}"):
            setattr(report, name, 0)
        with pytest.raises(AttributeError, match="immutable"):
            delattr(report, name)
    assert not any(array.flags.writeable for array in get_arrays(report))
    report.regions.clear()
    assert len(report.regions["label"]) == report.n_regions


@pytest.mark.parametrize("factor", [1, 2])
def test_report_keeps_no_reference_to_inputs(labels, factor):
    source = labels.copy()
    target = labels[::factor, ::factor].copy()
    expected = [get_fields(md.solve(source, factor)), get_fields(md.audit(source, target))]
    reports = [md.solve(source, factor), md.audit(source, target)]
    source[...] = target[...] = 3
    weak_references = [weakref.ref(source), weakref.ref(target)]
    del source, target
    gc.collect()
    assert [array() for array in weak_references] == [None, None]
    np.testing.assert_equal(list(map(get_fields, reports)), expected)


def test_solve_repr_skips_audit(labels, monkeypatch):
    expected = repr(md.audit(labels, md.downsample(labels, 2)))
    monkeypatch.delattr(ReportData, "audits")
    assert repr(md.solve(labels, 2)) == expected


def test_lazy_fields_compute_concurrently_across_reports(labels, monkeypatch):
    barrier = threading.Barrier(2, timeout=30)
    count_blobs = ReportData.count_blobs

    def count_blobs_after_barrier(*arguments):
        barrier.wait()
        return count_blobs(*arguments)

    monkeypatch.setattr(ReportData, "count_blobs", count_blobs_after_barrier)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: md.solve(labels, 2).n_merged, range(2))
    assert first == second


def test_audit_rejects_ambiguous_grid():
    with pytest.raises(ValueError, match=r"factor.*shape"):
        md.audit(np.ones(7, int), np.ones(4, int))
    assert md.audit([1, 1, 1, 1, 1, 1, 2], [1, 1, 1, 2], 2).agreement == 1


@pytest.mark.parametrize("order", "CF")
def test_region_target_areas_sum_to_label_areas(order):
    labels = np.random.default_rng(0).choice(4, (2, 21, 18), p=[0.7, 0.1, 0.1, 0.1]).astype("u1", order)
    for report in md.compare(
        labels, (4, 4), min_area=1, methods=["strided", "matchdown", "matchdown_area"]
    ).values():
        regions = report.regions
        sums = np.bincount(3 * regions["map"] + regions["label"] - 1, regions["target_area"])
        assert sums.tolist() == report.areas["target_area"].tolist()
        assert ((regions["target_area"] > 0) == regions["kept"]).all()
