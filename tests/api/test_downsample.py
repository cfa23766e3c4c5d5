import numpy as np
import pytest

import generate
import matchdown as md
from reference import Problem, compute_cell_indices


@pytest.mark.parametrize("seed", range(150))
def test_downsample_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    shape, factor = [((11,), 2), ((4, 5), 2), ((5, 6), 3), ((2, 4, 3), 2), ((3, 6), (2, 3))][seed % 5]
    labels, options = rng.integers(0, 4, shape), generate.make_options(rng, len(shape))
    problem = Problem(labels, factor, **options)
    assert problem.score(md.downsample(labels, factor, **options)) == problem.solve_by_enumeration()


@pytest.mark.parametrize("seed", range(300))
def test_solve_matches_assignment_solver(seed):
    labels, options = generate.make_problem(seed)
    problem, report = Problem(labels, **options), md.solve(labels, **options)
    np.testing.assert_array_equal(md.downsample(labels, **options), report.target)
    assert problem.score(report.target) == problem.solve_by_assignment()
    assert report.n_regions == len(problem.masks)
    assert report.n_lost == report.lower_bound == problem.count_lost() == problem.count_lost(report.target)


@pytest.mark.parametrize("seed", range(60))
def test_max_changed_reports_actual_losses(seed):
    labels, options = generate.make_problem(seed)
    report = md.solve(labels, **options, max_changed=[0.02, 0.1, 0.3][seed % 3])
    assert report.lower_bound + report.n_given_up == Problem(labels, **options).count_lost(report.target)


@pytest.mark.parametrize("seed", range(24))
def test_downsample_is_optimal_on_simd_paths(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(8, 20)), int(rng.integers(130, 300)))
    labels = generate.make_blocky_map(rng, shape, 30, boxes=150).astype(["u1", "u2", "u4", "u8"][seed % 4])
    factor = [2, 4, 8][seed % 3]
    problem = Problem(labels, factor)
    assert problem.score(md.downsample(labels, factor)) == problem.solve_by_assignment()


@pytest.mark.parametrize("seed", range(24))
def test_solve_is_optimal_with_large_cells(seed):
    rng = np.random.default_rng(seed)
    shape, factor = [((100, 170), (32, 33)), ((25, 40, 50), 11), ((9000,), 1100)][seed % 3]
    labels, options = (
        generate.make_blocky_map(rng, shape, 30, boxes=25),
        generate.make_options(rng, len(shape)),
    )
    problem, report = Problem(labels, factor, **options), md.solve(labels, factor, **options)
    assert problem.score(report.target) == problem.solve_by_assignment()
    assert report.n_lost == report.lower_bound == problem.count_lost()
    np.testing.assert_array_equal(md.downsample(np.asfortranarray(labels), factor, **options), report.target)


@pytest.mark.parametrize("seed", range(100))
def test_majority_follows_tie_break(seed):
    labels, options = generate.make_problem(seed)
    option_names = ("factor", "shape", "background", "ignore")
    options = {"background": None} | {name: value for name, value in options.items() if name in option_names}
    lowest, even = (Problem(labels, **options, ties=ties).majority for ties in ("lowest", "even"))
    assert md.baselines.majority(labels, **options).ravel().tolist() == lowest
    assert md.baselines.majority(labels, **options, ties="even").ravel().tolist() == even


@pytest.mark.parametrize("seed", range(50))
def test_solve_keeps_cell_sized_regions(seed):
    rng = np.random.default_rng(seed)
    table = md.solve(rng.integers(0, 3, (30, 31)), 3, background=None).regions
    assert not table["kept"].all()
    assert table["kept"][table["area"] >= 9].all()


def test_downsample_follows_long_augmenting_path():
    # Label k has two pixels of cell k - 1 and one of cell k, and only the last cell is free.
    labels = np.array([1, *np.repeat(np.arange(2, 500), 3), 0, 0])
    np.testing.assert_array_equal(md.downsample(labels, 3), np.arange(1, 500))


def test_large_first_prefers_largest_piece():
    labels = [1, 1, 1, 1, 0, 1, 1, 2]
    assert md.downsample(labels, 4).tolist() == [1, 2]
    assert md.downsample(labels, 4, large_first=False).tolist() == [1, 1]


def test_priority_resolves_conflict():
    assert md.downsample([1, 1, 1, 2], 4).tolist() == [1]
    assert md.downsample([1, 1, 1, 2], 4, priority={2: 0.5}).tolist() == [2]


@pytest.mark.parametrize("seed", range(40))
def test_pyramid_levels_match_downsample(seed):
    labels, options = generate.make_problem(seed, pixels=5000)
    options = {name: value for name, value in options.items() if name not in ("factor", "shape")}
    factors = [2, (3, *[2] * (labels.ndim - 1)), 4, 8, 16]
    for factor, level in zip(factors, md.pyramid(labels, factors, **options), strict=True):
        np.testing.assert_array_equal(level, md.downsample(labels, factor, **options))
    shapes = [tuple(n * 2 // 3 for n in labels.shape), tuple(n // 3 for n in labels.shape)]
    for shape, level in zip(shapes, md.pyramid(labels, shapes=shapes, **options), strict=True):
        np.testing.assert_array_equal(level, md.downsample(labels, shape=shape, **options))


@pytest.mark.parametrize("seed", range(120))
def test_pooling_of_long_tied_runs_matches_fortran_order(seed):
    """Long runs enable vote reuse between levels and row skipping. In Fortran order the runs are short."""
    rng = np.random.default_rng(seed)
    rows = [(rng.integers(20, 70),), tuple(rng.integers(3, 20, 2))][seed % 2]
    dtype = [np.uint8, np.int16, np.uint32, np.int64][seed // 2 % 4]
    labels = rng.integers(0, 3, (*rows, 3)).astype(dtype).repeat(rng.integers(300, 500, 3), axis=-1)
    options = [{}, {}, {"ties": "lowest"}, {"ignore": 1}, {"regions": "labels"}][seed % 5]
    for factor, level in zip([2, 4, 8, 16], md.pyramid(labels, [2, 4, 8, 16], **options), strict=True):
        expected = md.downsample(np.asfortranarray(labels), factor, **options)
        np.testing.assert_array_equal(level, expected)
        np.testing.assert_array_equal(md.downsample(labels, factor, **options), expected)


@pytest.mark.parametrize("seed", range(40))
def test_label_regions_numbers_by_label_and_first_pixel(seed):
    labels, options = generate.make_problem(seed)
    options = {
        name: value for name, value in options.items() if name in ("background", "ignore", "connectivity")
    }
    expected = np.zeros(labels.shape, int)
    for number, mask in enumerate(Problem(labels, 1, **options).masks, 1):
        expected[mask] = number
    np.testing.assert_array_equal(md.label_regions(labels, **options), expected)
    np.testing.assert_array_equal(md.label_regions(np.asfortranarray(labels), **options), expected)


@pytest.mark.parametrize("seed", range(40))
def test_upsample_maps_pixels_to_cells(seed):
    labels, _ = generate.make_problem(seed)
    grid = generate.make_grid_keywords(np.random.default_rng(seed), labels.shape)
    cell_of, shape = compute_cell_indices(labels.shape, **grid)
    cells = np.arange(np.prod(shape)).reshape(shape)
    np.testing.assert_array_equal(md.upsample(cells, labels.shape, **grid), cell_of)
