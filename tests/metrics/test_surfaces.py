"""HD95 and surface Dice compared with a reference that uses erosion and a distance transform."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import ndimage

import reference_metrics as reference
from matchdown import metrics
from matchdown.io import LabelFile


def compute_reference_metrics(truth, pred, spacing, tolerance):
    if not (truth.any() and pred.any()):
        return np.inf, 0
    true_surface, pred_surface = (mask & ~ndimage.binary_erosion(mask) for mask in (truth, pred))
    directed_distances = [
        ndimage.distance_transform_edt(~destination, spacing)[source]
        for source, destination in ((true_surface, pred_surface), (pred_surface, true_surface))
    ]
    return max(np.percentile(distances, 95) for distances in directed_distances), (
        np.concatenate(directed_distances) <= tolerance
    ).mean()


@pytest.mark.parametrize(
    "shape", [(200,), (9, 63), (9, 64), (9, 65), (40, 130), (150, 2), (2, 3, 129), (24, 25, 26), (70, 3, 2)]
)
@pytest.mark.parametrize("seed", range(3))
def test_surface_scores_equal_reference(shape, seed):
    truth, other_pred = reference.generate_label_pair(seed, shape, labels=4)
    truth, other_pred = (np.searchsorted(np.union1d(labels, 0), labels) for labels in (truth, other_pred))
    pred = [np.roll(truth, 1, -1), other_pred, np.random.default_rng(0).integers(0, 4, shape)][seed]
    spacing = np.random.default_rng(seed).uniform(0.3, 3, len(shape))
    scores = metrics.surface_scores(truth, pred, spacing=spacing, tolerance=2.2, groups={"g": [1, 3]})
    assert list(scores.hd95) == [*np.setdiff1d([truth, pred], 0).tolist(), "g"]
    for key in scores.hd95:
        masks = [np.isin(labels, [1, 3] if key == "g" else key) for labels in (truth, pred)]
        actual = scores.hd95[key], scores.surface_dice[key]
        assert actual == approx(compute_reference_metrics(*masks, spacing, 2.2))
        assert actual == (
            metrics.hd95(*masks, spacing=spacing),
            metrics.surface_dice(*masks, 2.2, spacing=spacing),
        )
        volumes = [mask.sum() * spacing.prod() for mask in masks]
        assert [scores.true_volume[key], scores.pred_volume[key]] == approx(volumes)


def test_missed_class_makes_mean_hd95_infinite():
    scores = metrics.surface_scores([1, 0, 2, 0], [0, 1, 0, 3])
    assert (scores.hd95, scores.surface_dice) == ({1: 1, 2: np.inf, 3: np.inf}, {1: 1, 2: 0, 3: 0})
    assert list(scores.as_dict().values()) == [np.inf, 1, 2, 1 / 3]
    assert (metrics.hd95([0, 1], [0, 0]), metrics.surface_dice([0, 0], [0, 1])) == (np.inf, 0)


def test_surface_scores_skip_singleton_axes():
    truth = np.pad(np.ones((20, 20), bool), 5)
    pair = truth, np.roll(truth, 3, 0)
    expected = compute_reference_metrics(*pair, (2, 1), 2)
    scores = metrics.surface_scores(*[mask[None, :, :, None] for mask in pair], spacing=(1, 2, 1, 5))
    assert (scores.hd95[1], scores.surface_dice[1], scores.true_volume[1]) == approx((*expected, 4000))
    assert metrics.hd95([[1]], [[1]]) == 0


def test_tolerance_defaults_to_one_pixel_and_allows_float32_spacing():
    assert metrics.surface_dice([1, 0], [0, 1], 0.8, spacing=np.float32(0.8)) == 1
    assert metrics.surface_dice([1, 0], [0, 1], 0.799, spacing=0.8) == 0
    assert metrics.surface_dice([1, 0, 0], [0, 0, 1], spacing=0.001) == 0
    assert metrics.surface_dice([1, 0], [0, 1], spacing=5) == 1


def test_ignored_pixels_are_background_in_both_maps():
    scores = metrics.surface_scores([1, 1, 9, 9, 0, 0], [1, 1, 1, 2, 0, 8], ignore=[8, 9])
    assert (scores.hd95, scores.pred_volume) == ({1: 0}, {1: 2})


def test_pool_averages_class_over_images_containing_it():
    pairs = [([1, 0, 0], [0, 0, 1]), ([1, 0, 2], [1, 0, 0]), ([2, 0, 0], [0, 2, 0]), ([0, 0, 0], [0, 0, 0])]
    dataset = metrics.pool(metrics.surface_scores(*pair, groups={"all": [1, 2]}) for pair in pairs)
    pooled = dataset.pooled
    assert (pooled.hd95[2], pooled.finite_hd95[2], pooled.surface_dice[2]) == (np.inf, 1, 0.5)
    assert (pooled.hd95[1], pooled.true_volume, pooled.n_infinite) == (1, {1: 2, 2: 2, "all": 4}, 1)
    assert (dataset.mean.mean_hd95, dataset.skipped["mean_hd95"]) == (np.inf, 1)


def test_hd95_rejects_single_channel_batch():
    batch = np.ones((2, 1, 5, 5), bool)
    with pytest.raises(ValueError, match="each map of a batch"):
        metrics.hd95(batch, batch)


def test_surface_scores_reject_label_file_with_spacing():
    image = LabelFile(np.eye(3, dtype=int), spacing=(2, 2))
    with pytest.raises(TypeError, match=r"truth is a LabelFile.*spacing"):
        metrics.surface_scores(image, image)
