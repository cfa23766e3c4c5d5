"""The interpolation of a mapping on a grid, against its exact values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from matchdown._spatial.lattice import evaluate_on_grid

MAPPINGS = {
    "smooth": lambda indices: 3 * indices + 1e-5 * indices[::-1] ** 2,
    "curved": lambda indices: indices + 9 * np.sin(indices[::-1] / 11),
    "wrapped": lambda indices: (indices + indices[::-1] / 7) % 150,
    "bounded": lambda indices: np.where(np.hypot(*indices - 100) < 90, indices, np.nan),
}


@pytest.mark.parametrize("name", MAPPINGS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (1, 4100), (64, 65), (301, 257)])
def test_interpolation_is_within_a_fiftieth_of_a_pixel(name, shape):
    expected = MAPPINGS[name](np.indices(shape, float))
    assert_allclose(evaluate_on_grid(MAPPINGS[name], shape), expected, rtol=0, atol=0.02)


def test_smooth_mapping_is_evaluated_at_few_points():
    point_counts = []

    def count_points(indices):
        point_counts.append(indices.shape[1])
        return MAPPINGS["smooth"](indices)

    evaluate_on_grid(count_points, (512, 512))
    assert sum(point_counts) < 512
