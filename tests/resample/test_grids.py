"""Targets on random affine grids, against plain NumPy sampling and SciPy's matching."""

import numpy as np
import pytest

import matchdown as md
from matchdown._resample._samples import round_affine
from matchdown.io import LabelFile
from reference_samples import count_unmatched, generate_case, get_sample_cells, sample_labels


def make_image(labels, to_source=None, axes=None):
    ndim = labels.ndim if axes is None else len(axes)
    affine = np.eye(4)
    if to_source is not None:
        affine[np.ix_([*range(ndim), 3], [*range(ndim), 3])] = to_source
    return LabelFile(labels, axes, affine=affine)


def solve_on_grid(labels, to_source, shape, **options):
    return md.solve_resample(
        make_image(labels), like=make_image(np.zeros(shape, np.uint8), to_source), **options
    )


@pytest.mark.parametrize("seed", range(150))
def test_lost_count_equals_lower_bound(seed):
    labels, to_source, shape = generate_case(seed)
    options = {"connectivity": 1 if seed % 2 else labels.ndim}
    ids = md.label_regions(labels, **options)
    report = md.solve_warp(labels, to_source, shape, min_area=1, **options)
    sampled_ids, factors = sample_labels(ids, to_source, shape)
    cells, is_region = get_sample_cells(shape, factors), sampled_ids > 0

    in_view = np.isin(np.arange(1, ids.max() + 1), sampled_ids)
    areas = np.bincount(ids.ravel())[1:]
    assert report.regions["area"].tolist() == areas[in_view].tolist()
    assert report.outside["area"].tolist() == areas[~in_view].tolist()
    assert report.outside["label"].tolist() == labels.flat[report.outside["first_pixel"]].tolist()
    assert report.n_lost == report.lower_bound == count_unmatched(sampled_ids[is_region], cells[is_region])
    assert sum(len(regions) - len(cells) for regions, cells in report.conflicts) == report.n_lost

    shows = is_region & (report.target.flat[cells] == sample_labels(labels, to_source, shape)[0])
    n_kept = len(np.unique(sampled_ids[shows])) - count_unmatched(sampled_ids[shows], cells[shows])
    assert n_kept == report.regions["kept"].sum() == report.n_regions - report.n_lost


@pytest.mark.parametrize("seed", range(150))
def test_cell_containing_pixel_center_samples_that_pixel(seed):
    labels, to_source, shape = generate_case(seed)
    pixels = np.arange(1, labels.size + 1).reshape(labels.shape)
    sampled_pixels, factors = sample_labels(pixels, to_source, shape)
    links = set(zip(sampled_pixels.flat, get_sample_cells(shape, factors).flat, strict=True))
    centres = np.vstack([np.indices(labels.shape).reshape(labels.ndim, -1), np.ones(labels.size)])
    cells = np.floor(np.linalg.solve(round_affine(to_source, shape), centres)[:-1] + 0.5).astype(int)
    in_view = ((cells.T >= 0) & (shape > cells.T)).all(axis=1)
    expected = zip(pixels.flat[in_view], np.ravel_multi_index(cells[:, in_view], shape), strict=True)
    assert links >= set(expected)


@pytest.mark.parametrize("seed", range(90))
def test_agreement_equals_that_of_sample_array(seed):
    labels, to_source, shape = generate_case(seed, scales=(1.2, 3.5))
    # With any kappa, the central sample has no extra votes.
    options = {"regions": "labels", "kappa": [1e-9, 1 / 8][seed % 2], "priority": {3: 1}}
    expected = md.solve(*sample_labels(labels, to_source, shape), axes=range(labels.ndim), **options)
    report = solve_on_grid(labels, to_source, shape, **options)
    for field in "n_regions", "n_lost", "n_changed", "agreement":
        assert getattr(report, field) == getattr(expected, field)


@pytest.mark.parametrize("seed", range(60))
def test_target_is_independent_of_layout_and_dtype(seed):
    labels, to_source, shape = generate_case(seed)
    options = [{}, {"repair": True}, {"intact": True}, {"max_changed": 0.02}][seed // 3 % 4]
    expected = solve_on_grid(labels, to_source, shape, **options).target
    for other in np.asfortranarray(labels), labels.astype(">i8"):
        like = make_image(np.zeros(shape, np.uint8), to_source)
        np.testing.assert_array_equal(md.resample(make_image(other), like=like, **options).labels, expected)


@pytest.mark.parametrize("seed", range(60))
def test_upsampling_equals_nearest_except_for_missed_regions(seed):
    labels, to_source, shape = generate_case(seed, scales=(0.3, 0.85))
    centres = np.tensordot(round_affine(to_source, shape), [*np.indices(shape), np.ones(shape)], 1)[:-1]
    picks = np.floor(centres + 0.5 + 1e-8).astype(int)
    inside = ((picks.T >= 0) & (labels.shape > picks.T)).all(axis=-1).T
    nearest = np.where(inside, labels.flat[np.ravel_multi_index(picks, labels.shape, mode="clip")], 0)
    report = solve_on_grid(labels, to_source, shape)
    assert np.count_nonzero(report.target != nearest) == report.n_changed
    seen = np.unique(md.label_regions(labels).flat[np.ravel_multi_index(picks[:, inside], labels.shape)])
    assert (report.n_changed + report.n_lost > 0) == (np.count_nonzero(seen) < report.n_regions)


def test_target_is_independent_of_thread_count():
    labels = md.resize(np.random.default_rng(0).integers(0, 900, (30, 30, 30)), (130, 130, 130))
    to_source = np.array([[5, 1, 0, 0], [-1, 5, 1, 9], [0, -1, 5, 20], [0, 0, 0, 1.0]])
    one, two = (solve_on_grid(labels, to_source, (26, 26, 26), threads=threads) for threads in (1, 2))
    assert one.n_lost > 0
    np.testing.assert_array_equal(one.target, two.target)


@pytest.mark.parametrize("factor", [(2, 2, 2), (1, 3, 4), (16, 1, 2)])
def test_integer_factor_equals_downsample(factor):
    labels = np.random.default_rng(0).integers(0, 9, (9, 10, 11))
    image = LabelFile(labels, affine=np.float32(np.diag([0.7, 1.1, 0.3, 1])))
    report = md.solve_resample(image, spacing=np.multiply((0.7, 1.1, 0.3), factor))
    np.testing.assert_array_equal(report.target, md.downsample(labels, factor))
    np.testing.assert_array_equal(md.resample(image, like=report.image).labels, report.target)
    assert (report.grid.factors, report.n_outside) == (factor, 0)


def test_upsampled_axis_has_no_stripes():
    labels = np.zeros((40, 40, 6), np.uint8)
    labels[8:32, 8:32, 1:5] = 1
    target = md.resample(LabelFile(labels, affine=np.diag([0.5, 0.5, 5, 1])), spacing=1.3).labels
    assert target.shape == (16, 16, 23)
    assert target[8, 8].tolist() == [0] * 4 + [1] * 15 + [0] * 4
    assert (target[:, :, 4:19] == target[:, :, 4:5]).all()


@pytest.mark.parametrize("offset", [0, 0.5])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_integer_factor_on_one_axis_causes_no_shift(factor, offset):
    """Nearest sampling is half a pixel off wherever the cells' centres lie between two pixels."""
    shifts, to_source = [], np.array([[factor, 0, offset], [0, 1.5, 0.25], [0, 0, 1]])
    for start, length in np.ndindex(2 * factor, 2 * factor):
        labels = np.zeros((60, 3), np.uint8)
        labels[10 + start : 30 + start + length] = 1
        cells = np.flatnonzero(solve_on_grid(labels, to_source, (60 // factor, 2)).target[:, 0])
        shifts.append(cells.mean() * factor + offset - np.flatnonzero(labels[:, 0]).mean())
    assert abs(np.mean(shifts)) < 1e-9


def test_partial_edge_cell_adds_no_background():
    assert (md.resample(make_image(np.full((10, 10), 7)), spacing=3.3).labels == np.full((4, 4), 7)).all()


@pytest.mark.parametrize(
    ("options", "fill"), [({}, 0), ({"background": 9}, 9), ({"background": None, "ignore": 8}, 8)]
)
def test_cells_outside_the_source_are_background(options, fill):
    target = solve_on_grid(np.full(6, 7), np.array([[2.5, -5], [0, 1]]), (7,), **options).target
    assert target.tolist() == [fill, fill, 7, 7, 7, fill, fill]


def test_cropped_object_does_not_grow():
    assert solve_on_grid(np.ones(9, int), np.array([[4, -5.5], [0, 1]]), (6,)).target.tolist() == [
        0,
        0,
        1,
        1,
        0,
        0,
    ]


def test_speck_threshold_uses_source_area():
    labels = np.zeros((30, 30), np.uint8)
    labels[:10, :10] = labels[20, 20] = labels[25, 5:7] = 1
    report = md.solve_resample(make_image(labels), spacing=2.4, min_area=2)
    assert (report.regions["area"].tolist(), report.n_specks) == ([100, 2], 1)
    assert abs(report.areas["area"][0] - 103) < 10


@pytest.mark.parametrize("order", ["C", "F"])
def test_non_spatial_axes_hold_independent_maps(order):
    stack = np.asarray(np.random.default_rng(0).integers(0, 5, (2, 9, 8, 3)), order=order)
    like = make_image(np.zeros((3, 2), np.uint8), np.array([[1.7, 0.4, 0], [-0.4, 1.7, 2], [0, 0, 1]]))
    report = md.solve_resample(make_image(stack, axes=(1, 2)), like=like)
    for index, (first, last) in enumerate(np.ndindex(2, 3)):
        alone = md.solve_resample(make_image(stack[first, :, :, last]), like=like)
        np.testing.assert_array_equal(report.target[first, :, :, last], alone.target)
        for table in "regions", "outside":
            columns = getattr(report, table)
            assert columns["area"][columns["map"] == index].tolist() == getattr(alone, table)["area"].tolist()


def test_channels_form_one_label():
    labels, to_source, shape = generate_case(7)
    labels = labels.astype(int) % 4 + 1
    one_hot = np.eye(5, dtype=np.float32)[labels][..., 1:]
    like = make_image(np.zeros(np.add(shape, 9), np.uint8), to_source)
    target = md.resample(make_image(one_hot, axes=(0, 1)), like=like, channel_axis=-1).labels
    expected = md.resample(make_image(labels), like=like).labels
    assert 0 in expected
    np.testing.assert_array_equal(target, np.eye(5)[expected][..., 1:])


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2"])
@pytest.mark.parametrize("option", ["background", "ignore"])
def test_background_color_absent_from_source_fills_outside_cells(option, dtype):
    labels, to_source, shape = generate_case(7)
    labels, colors = labels.astype(int) % 3, np.array([[0, 0, 0], [9, 0, 0], [0, 7, 1], [255] * 3], dtype)
    like, unset = make_image(np.zeros(np.add(shape, 9), np.uint8), to_source), {"background": None}
    rgb_image = make_image(colors[labels], axes=(0, 1))
    target = md.resample(rgb_image, like=like, channel_axis=-1, **unset | {option: 255}).labels
    expected = md.resample(make_image(labels), like=like, **unset | {option: 3}).labels
    assert 3 in expected
    np.testing.assert_array_equal(target, colors[expected])
