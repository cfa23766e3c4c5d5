import math

import numpy as np
import pytest
from scipy import ndimage

import reference_metrics as reference
from matchdown import metrics
from matchdown._core import metrics as core


@pytest.mark.parametrize("seed", range(60))
def test_match_centroids_maximizes_pairs_then_minimizes_distance(seed):
    truth, pred = reference.generate_label_pair(seed)
    spacing = [0.5, 1, 2][: truth.ndim]
    radius = 0.71 + seed % 3
    true_centers, pred_centers = (
        {
            label: np.argwhere(mask).mean(0) * spacing
            for label, mask in reference.split_into_masks(labels).items()
        }
        for labels in (truth, pred)
    )
    distances = {
        (true_id, pred_id): math.dist(true_center, pred_center)
        for true_id, true_center in true_centers.items()
        for pred_id, pred_center in pred_centers.items()
    }
    tp, total_weight = reference.find_optimal_matching(
        {pair: -distance for pair, distance in distances.items() if distance < radius}
    )
    actual = metrics.match_centroids(np.asfortranarray(truth), pred, radius, spacing=spacing)
    assert (actual.tp, actual.fn, actual.fp) == (tp, len(true_centers) - tp, len(pred_centers) - tp)
    assert actual.distances.sum() == pytest.approx(-total_weight)
    assert actual.distances.tolist() == pytest.approx(
        [distances[true_id, pred_id] for true_id, pred_id in actual.pairs.tolist()]
    )


@pytest.mark.parametrize("seed", range(20))
def test_greedy_box_matching_equals_published_procedure(seed):
    shape = (9, 70) if seed % 2 else (4, 6, 7)
    truth, pred = np.random.default_rng(seed).integers(-8, 3, (2, *shape)).clip(0)
    true_centers, pred_centers = (
        [
            [extent.start + (extent.stop - extent.start) // 2 for extent in box]
            for box in ndimage.find_objects(ndimage.label(labels)[0])
        ]
        for labels in (truth, pred)
    )
    unmatched_centers = dict(enumerate(true_centers, 1))
    pairs = []
    for pred_id, center in enumerate(pred_centers, 1):
        distance, true_id = min(
            ((math.dist(center, true_center), true_id) for true_id, true_center in unmatched_centers.items()),
            default=(9, None),
        )
        if distance < 3:
            pairs.append([true_id, pred_id])
            del unmatched_centers[true_id]
    actual = metrics.match_centroids(
        truth, np.asfortranarray(pred), 3, components=True, centers="box", greedy=True
    )
    assert actual.pairs.tolist() == sorted(pairs)
    assert (actual.n_true, actual.n_pred) == (len(true_centers), len(pred_centers))


def test_match_centroids_excludes_distance_equal_to_radius():
    assert [metrics.match_centroids([1, 0, 0], [0, 0, 1], radius).tp for radius in (2, 2.001)] == [0, 1]


@pytest.mark.parametrize("radius", [1e-300, 1, 2.5, 7, 1e300])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_near_pairs_returns_all_pairs_within_radius(ndim, radius):
    truth, pred = np.random.default_rng(ndim).integers(0, 24, (2, 300, 3)) / 2 * (np.arange(3) < ndim)
    distances = np.linalg.norm(truth[:, None] - pred, axis=2)
    expected = [*np.nonzero(distances < radius), distances[distances < radius]]
    np.testing.assert_array_equal(core.find_near_pairs(truth.ravel(), pred.ravel(), radius), expected)
