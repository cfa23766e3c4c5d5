"""The results for a chunked array equal those for the same values in memory."""

import pickle
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import matchdown as md
from matchdown._chunked import blocks

DTYPES = ["u1", "i1", "u2", ">i4", "u8", "i8", "f2", "f4", "f8", "?"]


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def generate_labels(rng, shape):
    """Return patches of random size with noise, so that regions cross chunks and compete for cells."""
    label_count = rng.choice([2, 4, 12, 100])
    coarse = rng.integers(label_count, size=shape)
    labels = coarse[np.ix_(*[np.arange(n) // rng.integers(1, 6) for n in shape])]
    noise = rng.random(shape) < rng.choice([0, 0.03, 0.3])
    return np.where(noise, rng.integers(label_count, size=shape), labels)


def generate_chunks(rng, shape, max_boundaries=3):
    """Return irregular Dask chunks, some of which may be empty."""
    boundaries = [np.sort(rng.integers(n + 1, size=rng.integers(max_boundaries + 1))) for n in shape]
    return tuple(
        tuple(np.diff([0, *offsets, n]).tolist()) for offsets, n in zip(boundaries, shape, strict=True)
    )


def generate_case(seed):
    rng = np.random.default_rng(seed)
    ndim = rng.choice([1, 2, 2, 3, 3])
    map_shape = rng.integers(1, [60, 30, 14][ndim - 1], ndim).tolist()
    shape = map_shape
    axes = None
    if rng.random() < 0.25:
        shape = [*map_shape, *rng.integers(1, 4, rng.integers(1, 3)).tolist()]
        order = rng.permutation(len(shape))
        shape = [shape[axis] for axis in order]
        axes = order.argsort()[:ndim].tolist()
    dtype = np.dtype(rng.choice(DTYPES))
    labels = (generate_labels(rng, shape) - (dtype.kind in "if")).astype(dtype, order=rng.choice(["C", "F"]))
    if rng.random() < 0.7:
        grid = {"factor": rng.integers(1, rng.choice([6, 6, 14]), ndim).tolist()}
    else:
        grid = {"shape": [rng.integers(1, n + 1) for n in map_shape]}
    options = {
        "background": [0, None, (0, 1)][rng.integers(3)],
        "priority": [None, {2: 1, 1: -1}][rng.integers(2)],
        "large_first": rng.random() < 0.7,
        "regions": "labels" if rng.random() < 0.25 else "components",
        "connectivity": [None, rng.integers(1, ndim + 1)][rng.integers(2)],
        "min_area": [None, None, 1, 2, 6][rng.integers(5)],
        "ties": rng.choice(["even", "even", "lowest"]).item(),
        "ignore": [None, None, 1][rng.integers(3)],
        "max_changed": [None, None, 0.02, 0.2][rng.integers(4)],
        "kappa": rng.choice([0, 0, 0.25]),
    }
    options["preserve"] = ["regions", "regions", "auto", "area"][rng.integers(4)]
    if options["preserve"] == "area":
        options |= {"max_changed": None, "kappa": 0}
    return rng, labels, {**grid, "axes": axes, **options}


def select_rows(table, selection, names):
    return list(zip(*(table[name][selection].tolist() for name in names), strict=True))


def assert_reports_equal(actual_report, expected_report):
    np.testing.assert_array_equal(actual_report.target.compute(), expected_report.target)
    assert actual_report.target.dtype == expected_report.target.dtype
    for name in ("n_regions", "n_lost", "lower_bound", "n_changed", "n_specks", "n_given_up", "grid"):
        assert getattr(actual_report, name) == getattr(expected_report, name), name
    np.testing.assert_array_equal(actual_report.lost_labels, expected_report.lost_labels)
    names = ["map", "label", "area", "first_pixel", "tier"]
    for actual, expected in zip(actual_report.conflicts, expected_report.conflicts, strict=True):
        assert select_rows(actual_report.conflict_regions, actual.regions, names) == select_rows(
            expected_report.regions, expected.regions, names
        )
        np.testing.assert_array_equal(actual.cells, expected.cells)
    # Pieces of one label and tier are interchangeable, so only their number is fixed.
    if not expected_report.n_given_up:
        actual, expected = (
            Counter(select_rows(table, ~table["kept"], ["map", "label", "tier"]))
            for table in (actual_report.conflict_regions, expected_report.regions)
        )
        assert actual == expected


@pytest.mark.parametrize("seed", range(150))
def test_dask_report_matches_in_memory_for_random_chunks_and_options(seed):
    rng, labels, options = generate_case(seed)
    chunks = generate_chunks(rng, labels.shape, max_boundaries=[9, 6, 3, 1, 1][labels.ndim - 1])
    assert_reports_equal(md.solve(da.from_array(labels, chunks), **options), md.solve(labels, **options))


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_zarr_report_matches_in_memory_in_either_order(seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200)
    rng, labels, options = generate_case(seed)
    chunks = [rng.integers(n // 2, n + 1).item() or 1 for n in labels.shape]
    store = zarr.create_array({}, data=labels, chunks=chunks, zarr_format=2, order="CF"[seed % 2])
    assert_reports_equal(md.solve(store, **options), md.solve(labels, **options))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("levels", [{"factors": [2, 3, 4, 8]}, {"shapes": [(16, 20), (7, 9), (2, 2)]}])
def test_dask_pyramid_matches_in_memory(seed, levels):
    rng = np.random.default_rng(seed)
    labels = generate_labels(rng, (33, 40))
    chunks = generate_chunks(rng, labels.shape) if seed % 2 else 8 + 2 * seed
    targets = dask.compute(*md.pyramid(da.from_array(labels, chunks), **levels))
    for actual, expected in zip(targets, md.pyramid(labels, **levels), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_dask_report_matches_in_memory_for_one_pixel_chunks():
    labels = generate_labels(np.random.default_rng(0), (7, 9))
    assert_reports_equal(md.solve(da.from_array(labels, 1), 2), md.solve(labels, 2))


def test_tiers_use_largest_piece_from_another_block():
    # The speck of 1 would outrank the 2 beside it, were it the largest piece of its label.
    labels = np.array([1, 2, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0])
    assert md.downsample(da.from_array(labels, 4), 4).compute().tolist() == [2, 0, 1, 0]


def test_label_speck_status_uses_area_of_all_blocks():
    labels = np.array([1, 1, 1, 1, 0, 0, 0, 1, 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 2])
    report = md.solve(da.from_array(labels, 4), 4, regions="labels", min_area=2)
    assert report.target.compute().tolist() == [1, 0, 2, 0, 0]
    assert (report.n_regions, report.n_specks, report.lost_labels.tolist()) == (2, 1, [3])


def test_dask_target_preserves_extreme_ids_and_negative_zero():
    labels = generate_labels(np.random.default_rng(1), (12, 12))
    for values in (2**64 - 1 - labels.astype(np.uint64), labels + -(2**63), -labels.astype(float)):
        target = md.downsample(da.from_array(values, 5), 3).compute()
        assert target.tobytes() == md.downsample(values, 3).tobytes()


@pytest.mark.parametrize(("shape", "axes"), [((0, 6), None), ((0, 6, 6), (1, 2))])
def test_dask_report_matches_in_memory_for_empty_array(shape, axes):
    labels = np.zeros(shape, np.uint16)
    assert_reports_equal(md.solve(da.from_array(labels, 3), 2, axes=axes), md.solve(labels, 2, axes=axes))


def test_report_pickles_and_is_immutable():
    labels = generate_labels(np.random.default_rng(2), (12, 12))
    report = pickle.loads(pickle.dumps(md.solve(da.from_array(labels, 5), 3)))
    assert_reports_equal(report, md.solve(labels, 3))
    with pytest.raises(AttributeError):
        report.n_lost = 0
    assert not report.conflict_regions["label"].flags.writeable


def test_dask_report_matches_in_memory_on_cluster():
    labels = generate_labels(np.random.default_rng(3), (30, 30, 30))
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster),
    ):
        actual_report = md.solve(da.from_array(labels, 11), 4, connectivity=2)
        assert_reports_equal(actual_report, md.solve(labels, 4, connectivity=2))
        assert any(state.name == "solve" for state in cluster.scheduler.task_prefixes.values())
