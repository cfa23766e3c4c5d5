import numpy as np
import pytest

import matchdown as md
import reference


def make_grid(source, factor=None, shape=None):
    return md.solve(np.zeros(source, "i2"), factor, shape=shape).grid


def test_single_partial_cell_has_center_of_full_cell():
    for depth in (3, 8, 9):
        grid = make_grid((depth, 32, 32), 8)
        assert (grid.scale, grid.offset) == ((8, 8, 8), (3.5, 3.5, 3.5))
        assert grid.largest_cell == min(depth, 8) * 64


def test_axis_of_length_one_keeps_scale_and_offset():
    grid = make_grid((32, 32, 1), 8)
    assert (grid.scale, grid.offset) == ((8, 8, 1), (3.5, 3.5, 0))


def test_star_offsets_are_independent_of_map_length():
    for rows in (5, 8):
        labels = np.zeros((rows, 8), int)
        labels[1:4, 1:4] = 1
        assert md.targets.star_targets(labels, [[1]], 8).offsets.ravel().tolist() == [-1.5, -1.5]


@pytest.mark.parametrize("cells", [{"factor": (3, 4)}, {"factor": 50}, {"shape": (4, 7)}])
def test_pixel_belongs_to_cell_with_nearest_center(cells):
    grid = make_grid((13, 23), **cells)
    nearest = [
        np.abs(np.arange(n)[:, None] + 1e-9 - grid.centers(a)).argmin(1) for a, n in enumerate(grid.source)
    ]
    cell_of, shape = reference.compute_cell_indices(grid.source, **cells)
    np.testing.assert_array_equal(np.ravel_multi_index(np.ix_(*nearest), shape), cell_of)
    np.testing.assert_array_equal(grid.cell_sizes().ravel(), np.bincount(cell_of.ravel()))
    last = [m - 1 for m in shape]
    np.testing.assert_allclose(grid.affine @ [*last, 1], [grid.centers(0)[-1], grid.centers(1)[-1], 1])
