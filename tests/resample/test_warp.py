"""`warp` with matrices and coordinate fields, against SciPy and against the inverse mapping."""

import numpy as np
import pytest
from scipy import ndimage

import matchdown as md
from matchdown._resample._arrays import TargetGrid, compute_target
from matchdown.errors import InvalidLabelsError, InvalidOptionError, OptionTypeError, SizeLimitError
from reference_samples import count_unmatched, generate_case, get_sample_cells, sample_labels


def make_matrix(shape, source_shape, scale, seed):
    """Return a random rotation with `scale` pixels per cell, which aligns the centers of both shapes."""
    ndim = len(shape)
    matrix = np.eye(ndim + 1)
    matrix[:-1, :-1] = np.linalg.qr(np.random.default_rng(seed).normal(size=(ndim, ndim)))[0] * scale
    matrix[:-1, -1] = np.subtract(source_shape, 1) / 2 - matrix[:-1, :-1] @ np.subtract(shape, 1) / 2
    return matrix


def apply_matrix(matrix, shape):
    return np.tensordot(matrix[:-1], [*np.indices(shape), np.ones(shape)], 1)


def make_field(matrix, shape):
    """Return the coordinates of `matrix` after a smooth displacement of up to 0.8 cells."""
    cells = np.indices(shape) + 0.8 * np.sin(np.indices(shape)[::-1] / 2.5)
    return np.tensordot(matrix[:-1], [*cells, np.ones(shape)], 1)


def generate_field_case(seed):
    labels, matrix, shape = generate_case(seed, scales=(0.6, 2.5))
    shape = tuple([max(length, 2) for length in shape])
    return labels, make_field(matrix, shape)


def interpolate_field(field, positions):
    """Return `field` at fractional cell indices. An odd reflection extrapolates it linearly."""
    padded = np.pad(field, [(0, 0)] + [(1, 1)] * len(field), "reflect", reflect_type="odd")
    return np.array(
        [ndimage.map_coordinates(axis, positions + 1, order=1, mode="nearest") for axis in padded]
    )


def sample_nearest(labels, coordinates):
    return ndimage.map_coordinates(labels, coordinates + 1e-8, order=0, mode="grid-constant")


def sample_field(labels, field, sample_shape):
    """Return the label of every sample of a report's grid."""
    counts = np.divide(sample_shape, field.shape[1:]).reshape(-1, *[1] * len(field))
    return sample_nearest(labels, interpolate_field(field, (np.indices(sample_shape) + 0.5) / counts - 0.5))


def make_blocks(shape, block_length, seed=0):
    """Return blocks of 5 labels, with isolated pixels of other labels."""
    random = np.random.default_rng(seed)
    labels = md.resize(random.integers(0, 5, -(-np.array(shape) // block_length)), shape)
    labels.flat[random.choice(labels.size, 12, replace=False)] = np.arange(10, 22)
    return labels


@pytest.mark.parametrize("seed", range(90))
def test_field_lost_count_equals_lower_bound(seed):
    labels, field = generate_field_case(seed)
    report = md.solve_warp(labels, field, min_area=1, axes=range(labels.ndim))
    ids = sample_field(md.label_regions(labels), field, report.grid.source)
    cells = get_sample_cells(field.shape[1:], report.grid.factors)
    assert report.n_regions == np.count_nonzero(np.unique(ids))
    assert report.n_lost == report.lower_bound == count_unmatched(ids[ids > 0], cells[ids > 0])
    assert sum(len(regions) - len(cells) for regions, cells in report.conflicts) == report.n_lost


@pytest.mark.parametrize("seed", range(60))
def test_field_cell_containing_pixel_center_samples_that_pixel(seed):
    labels, field = generate_field_case(seed)
    shape = np.array(field.shape[1:])
    pixels = np.arange(1, labels.size + 1).reshape(labels.shape)
    grid = md.solve_warp(pixels, field).grid
    cells = get_sample_cells(grid.shape, grid.factors)
    edges = set(zip(sample_field(pixels, field, grid.source).flat, cells.flat, strict=True))

    # Newton's method, from the nearest cell center, finds the fractional cell index of each pixel.
    centers = np.indices(labels.shape).reshape(labels.ndim, -1)
    distances = np.linalg.norm(field.reshape(len(field), -1, 1) - centers[:, None], axis=0)
    positions = np.array(np.unravel_index(distances.argmin(axis=0), shape), float)
    for _ in range(10):
        mapped = interpolate_field(field, positions)
        steps = [
            interpolate_field(field, positions + 1e-6 * unit[:, None]) - mapped for unit in np.eye(len(field))
        ]
        positions += np.matvec(np.linalg.pinv(np.transpose(steps) / 1e-6), (centers - mapped).T).T
    indices = np.floor(positions + 0.5).astype(int)
    in_view = (np.abs(mapped - centers) < 1e-6).all(axis=0) & ((indices.T >= 0) & (shape > indices.T)).all(
        axis=1
    )
    assert edges >= set(
        zip(pixels.flat[in_view], np.ravel_multi_index(indices[:, in_view], shape), strict=True)
    )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("form", ["matrix", "field"])
@pytest.mark.parametrize(
    ("source_shape", "scale"), [((150, 170), 0.8), ((150, 170), 2.3), ((40, 50, 70), 2.6)]
)
def test_map_with_uniform_tiles_equals_sample_array(source_shape, scale, form, order):
    labels = np.asarray(make_blocks(source_shape, 37), order=order)
    shape = tuple([round(length / scale) for length in source_shape])
    matrix = make_matrix(shape, source_shape, scale, seed=1)
    transform = matrix if form == "matrix" else make_field(matrix, shape)
    # With any kappa, the central sample has no extra votes.
    options = {"regions": "labels", "kappa": 1e-9}
    report = md.solve_warp(labels, transform, shape, **options)
    if form == "matrix":
        samples = sample_labels(labels, matrix, shape)[0]
    else:
        samples = sample_field(labels, transform, report.grid.source)
    np.testing.assert_array_equal(report.target, md.downsample(samples, report.grid.factors, **options))


@pytest.mark.parametrize("preserve", ["regions", "area"])
@pytest.mark.parametrize("form", ["matrix", "field"])
@pytest.mark.parametrize("scale", [0.7, 1, 3.3])
@pytest.mark.parametrize("ndim", [2, 3])
def test_centroid_is_within_half_a_cell_of_scipy(ndim, scale, form, preserve):
    shape = (24,) * ndim
    source_shape = (round(30 * scale),) * ndim
    offsets = np.indices(source_shape).T / scale - [12, 17, 15][:ndim]
    labels = np.uint8(np.linalg.norm(offsets, axis=-1).T < 5)
    transform = make_matrix(shape, source_shape, scale, seed=ndim)
    if form == "matrix":
        expected = ndimage.affine_transform(labels, transform, output_shape=shape, output=float, order=1)
    else:
        transform = make_field(transform, shape)
        expected = ndimage.map_coordinates(labels, transform, output=float, order=1)
    target = md.warp(labels, transform, shape, preserve=preserve)
    np.testing.assert_allclose(ndimage.center_of_mass(target), ndimage.center_of_mass(expected), atol=0.25)
    assert target[expected > 0.99].all()
    assert not target[ndimage.maximum_filter(expected, 3) == 0].any()


@pytest.mark.parametrize("seed", range(12))
def test_nearest_sampling_equals_scipy(seed):
    labels, field = generate_field_case(seed)
    options = {"axes": tuple(range(labels.ndim))}
    target = compute_target(labels, TargetGrid(field, field.shape[1:]), options, nearest=True)
    np.testing.assert_array_equal(target, sample_nearest(labels, field))


@pytest.mark.parametrize("seed", range(30))
def test_field_target_is_independent_of_layout(seed):
    labels, field = generate_field_case(seed)
    options = {"axes": range(labels.ndim), "preserve": ["regions", "area"][seed % 2]}
    expected = md.warp(labels, field, **options)
    for other_field in np.asfortranarray(field), field.astype(">f8"), field[..., ::-1].copy()[..., ::-1]:
        np.testing.assert_array_equal(md.warp(np.asfortranarray(labels), other_field, **options), expected)


def test_field_target_is_independent_of_thread_count():
    labels = make_blocks((90, 90, 90), 4)
    field = make_field(make_matrix((30, 30, 30), labels.shape, 3, seed=0), (30, 30, 30))
    np.testing.assert_array_equal(md.warp(labels, field, threads=1), md.warp(labels, field, threads=2))


def test_area_under_field_is_within_one_cell_of_quota():
    labels = make_blocks((80, 80), 5)
    field = make_field(make_matrix((25, 25), labels.shape, 2.7, seed=0), (25, 25))
    report = md.solve_warp(labels, field, preserve="area")
    quotas = np.bincount(sample_field(labels, field, report.grid.source).ravel()) / report.grid.largest_cell
    assert np.abs(np.bincount(report.target.ravel(), minlength=len(quotas)) - quotas).max() < 1


@pytest.mark.parametrize("preserve", ["regions", "area"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("form", ["matrix", "field"])
def test_single_voxel_on_finer_axis_is_centered(form, order, preserve):
    labels = np.zeros((5, 5, 9), np.uint8, order)
    labels[2, 2, 4] = 1
    matrix = np.array([[1 / 6, 0, 0, -5 / 12], [0, 1, 0, 0], [0, 0, 3, 1], [0, 0, 0, 1]])
    transform = matrix if form == "matrix" else apply_matrix(matrix, (30, 5, 3))
    report = md.solve_warp(labels, transform, (30, 5, 3), preserve=preserve)
    # The voxel spans the cells 12 to 17, and a third of each.
    expected = [[14, 2, 1], [15, 2, 1]][: 2 if preserve == "area" else 1]
    assert np.argwhere(report.target).tolist() == expected
    assert (report.n_changed, report.n_lost) == (len(expected), 0)
    assert not report._data.with_majority_target().bits.any()


def test_wrapped_coordinates_are_not_interpolated_across_the_seam():
    labels = make_blocks((40, 60), 7)
    field = np.indices(labels.shape)
    field[1] = (field[1] + 25) % 60
    report = md.solve_warp(labels, field)
    np.testing.assert_array_equal(report.target, np.roll(labels, -25, axis=1))
    assert report.grid.factors == (1, 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1000, 1e300])
def test_invalid_coordinates_fill_only_their_cells(value):
    field = np.indices((20, 20)) * 2.5 + 2
    field[0, 5:9, 3] = field[1, 12] = value
    expected = np.ones((20, 20), int)
    expected[5:9, 3] = expected[12] = 7
    np.testing.assert_array_equal(md.warp(np.ones((60, 60), int), field, fill=7), expected)


@pytest.mark.parametrize("form", ["matrix", "field"])
def test_batches_channels_and_axis_order(form):
    stack = np.array([make_blocks((30, 40), 6, seed) for seed in range(3)])
    matrix = make_matrix((12, 17), (30, 40), 2.2, seed=0)
    transform = matrix if form == "matrix" else make_field(matrix, (12, 17))
    expected = np.array([md.warp(labels, transform, (12, 17), fill=30) for labels in stack])
    assert 30 in expected
    np.testing.assert_array_equal(md.warp(stack, transform, (12, 17), fill=30), expected)

    one_hot = np.eye(31, dtype=np.float32)
    fill = one_hot[30]
    target = md.warp(
        one_hot[stack], transform, (12, 17), fill=fill, channel_axis=-1, background=[tuple(one_hot[0])]
    )
    np.testing.assert_array_equal(target, one_hot[expected])

    swapped = matrix[np.ix_([1, 0, 2], [1, 0, 2])] if form == "matrix" else transform[::-1].mT
    np.testing.assert_array_equal(md.warp(stack, swapped, (17, 12), fill=30, axes=(2, 1)), expected)


def test_xarray_keeps_only_valid_coordinates():
    xarray = pytest.importorskip("xarray")
    coords = {"time": [7, 8], "y": np.arange(6) * 10.0, "x": np.arange(6) * 2.0}
    labels = xarray.DataArray(np.ones((2, 6, 6), int), coords, tuple(coords))
    scaled = md.warp(labels, [[2.5, 0, 1], [0, -1, 5]], (2, 3))
    assert (scaled.y.values.tolist(), scaled.x.values.tolist()) == ([10, 35], [10, 8, 6])
    sheared = md.warp(labels, [[1, 0.5, 0], [0, 1, 0]])
    assert (sheared.dims, list(sheared.coords)) == (labels.dims, ["time"])


def test_integer_factor_matrix_equals_downsample():
    labels = make_blocks((30, 40), 3)
    target = md.warp(labels, [[3, 0, 1], [0, 4, 1.5]], (10, 10))
    np.testing.assert_array_equal(target, md.downsample(labels, (3, 4)))


def test_grid_outside_the_source_is_filled():
    report = md.solve_warp(np.ones((4, 4), np.int8), [[1, 0, 50], [0, 1, 0]], fill=-3)
    assert (report.target == -3).all()
    assert (report.n_lost, report.n_outside) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"transform": np.eye(5)}, InvalidOptionError, "homogeneous matrix"),
        ({"transform": np.eye(4)}, InvalidOptionError, "transform is 3D"),
        ({"transform": np.diag([1, 0, 1])}, InvalidOptionError, "invertible"),
        ({"transform": np.diag([1, np.nan, 1])}, InvalidOptionError, "finite"),
        ({"transform": [[1, 0, 0], [0, 1, 0], [0.1, 0, 1]]}, InvalidOptionError, "last row"),
        ({"transform": np.zeros((5, 5, 2))}, InvalidOptionError, r"\(ndim, \*shape\)"),
        ({"transform": np.zeros((2, 5, 5)), "shape": (4, 4)}, InvalidOptionError, "fit shape"),
        ({"transform": np.zeros((2, 0, 5))}, InvalidOptionError, "must have cells"),
        ({"transform": "affine"}, OptionTypeError, "array of numbers"),
        ({"transform": [[1, 0], [1]]}, OptionTypeError, "different shapes"),
        ({"transform": np.indices((9, 9)) * 1e6}, SizeLimitError, "continuous"),
        ({"shape": (4, 4, 4)}, InvalidOptionError, "an entry for each"),
        ({"shape": (4, 0)}, InvalidOptionError, "1 or more"),
        ({"fill": 256}, InvalidOptionError, "must fit the dtype"),
        ({"fill": (1, 2)}, InvalidOptionError, "one label"),
        ({"labels": np.ones((0, 4))}, InvalidLabelsError, "must have pixels"),
        ({"labels": np.ones((9, 9, 3), np.uint8)}, InvalidLabelsError, "channel_axis"),
    ],
)
def test_invalid_argument_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        md.warp(**{"labels": np.ones((6, 6), np.uint8), "transform": np.eye(3)} | arguments)


def test_masked_coordinates_are_outside():
    coordinates = np.ma.masked_greater(np.indices((4, 6)), 3)
    target = md.warp(np.ones((4, 6), np.uint8), coordinates, fill=9)
    assert target.tolist() == [[1, 1, 1, 1, 9, 9]] * 4


def test_cells_far_from_source_do_not_count_toward_sample_limit():
    coordinates = (np.indices((200, 200)) - 100) * 201.0 + 100
    target = md.warp(np.ones((201, 201), np.uint8), coordinates)
    assert np.argwhere(target).tolist() == [[100, 100]]


def test_source_smaller_than_cell_is_kept():
    matrix = np.array([[41, 0, -30], [0, 41, -30], [0, 0, 1]])
    for transform in matrix, apply_matrix(matrix, (3, 3)):
        assert np.argwhere(md.warp(np.ones((4, 4), np.uint8), transform, (3, 3))).tolist() == [[1, 1]]
