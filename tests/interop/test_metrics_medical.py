"""Classes, surfaces and lesions against torchmetrics, MONAI, surface-distance and panoptica.

The real pairs are derived from images that scikit-image bundles. `benches/suites/test_metrics_medical.py`
makes the same comparisons on real volumes.
"""

import numpy as np
import pytest
import torch
from pytest import approx  # noqa: PT013
from scipy import ndimage
from skimage import data
from torchmetrics.functional import classification

import matchdown as md
from benches.common import maps
from benches.common import peer_scores as peers
from matchdown import metrics

CLASS_COUNT = 4


def make_threshold_pair(image):
    """Return two maps of the intensity classes of `image`, smoothed with sigma 1.5 and 3."""
    blurred = [ndimage.gaussian_filter(image.astype(float), sigma) for sigma in (1.5, 3)]
    return [
        np.digitize(smoothed, np.quantile(blurred[0], [0.5, 0.7, 0.9])).astype(np.uint8)
        for smoothed in blurred
    ]


def make_shifted_blobs():
    truth = maps.make_blobs((30, 40, 50), 12, 7)
    return [np.where(ids, ids % 3 + 1, 0).astype(np.uint8) for ids in (truth, np.roll(truth, (1, 2), (0, 2)))]


@pytest.fixture(scope="module", params=["coins", "volume"])
def case(request):
    if request.param == "coins":
        return *make_threshold_pair(data.coins()), (0.5, 0.75)
    return *make_shifted_blobs(), (2.5, 1.0, 0.75)


@pytest.mark.parametrize("ignore", [None, 255])
def test_class_scores_equal_torchmetrics(case, ignore):
    truth, pred, _ = case
    if ignore:
        truth = np.where(np.roll(truth, 5, -1) == 2, ignore, truth)
    actual = metrics.class_scores(truth, pred, ignore=ignore)
    pair = [torch.from_numpy(labels).long()[None] for labels in (pred, truth)]

    def compute_expected(name, average):
        return getattr(classification, f"multiclass_{name}")(
            *pair, CLASS_COUNT, average=average, ignore_index=ignore
        )

    np.testing.assert_array_equal(
        actual.confusion, peers.compute_torchmetrics_confusion(*pair[::-1], CLASS_COUNT, ignore)
    )
    for field, name in {"dice": "f1_score", "iou": "jaccard_index", "recall": "accuracy"}.items():
        assert list(getattr(actual, field).values()) == approx(compute_expected(name, "none").tolist())
    assert actual.mean_iou == approx(float(compute_expected("jaccard_index", "macro")))
    assert actual.mean_class_accuracy == approx(float(compute_expected("accuracy", "macro")))
    assert actual.overall_accuracy == approx(float(compute_expected("accuracy", "micro")))


def test_dice_equals_monai_and_torchmetrics(case):
    actual = metrics.class_scores(*case[:2])
    tensors = [torch.from_numpy(labels).long() for labels in case[:2]]
    for expected in (
        peers.compute_monai_dice(*tensors, CLASS_COUNT),
        peers.compute_torchmetrics_dice(*tensors, CLASS_COUNT),
    ):
        assert list(actual.dice.values()) == approx(expected.tolist())
        assert actual.mean_dice_without_background == approx(float(expected[1:].mean()))


def test_class_scores_for_class_absent_from_truth():
    truth = torch.tensor([[0, 0, 1, 1]])
    pred = torch.tensor([[0, 0, 1, 2]])
    actual = metrics.class_scores(truth, pred)
    assert actual.dice[2] == 0
    assert peers.monai.compute_dice(pred[None], truth[None], num_classes=3)[0, 2].isnan()
    assert actual.mean_class_accuracy == 1.5 / 2
    assert classification.multiclass_accuracy(pred, truth, 3, average="macro") == 1.5 / 3


def test_surface_scores_equal_monai(case):
    truth, pred, spacing = case
    actual = metrics.surface_scores(truth, pred, spacing=spacing, tolerance=1.5)
    one_hot_pair = [peers.encode_one_hot(labels, CLASS_COUNT) for labels in (truth, pred)]
    assert list(actual.hd95.values()) == approx(peers.compute_monai_hd95(*one_hot_pair, spacing), rel=1e-4)
    assert list(actual.surface_dice.values()) == approx(
        peers.compute_monai_surface_dice(*one_hot_pair, spacing, 1.5)
    )


def test_surface_scores_for_missed_class_equal_monai():
    truth = np.eye(4, dtype=np.uint8)
    pred = np.zeros((4, 4), np.uint8)
    one_hot_pair = [peers.encode_one_hot(labels, 2) for labels in (truth, pred)]
    assert metrics.hd95(truth, pred) == peers.compute_monai_hd95(*one_hot_pair, (1, 1))[0] == np.inf
    assert (
        metrics.surface_dice(truth, pred, 1)
        == peers.compute_monai_surface_dice(*one_hot_pair, (1, 1), 1)[0]
        == 0
    )


def test_panoptica_pools_both_directed_distances(case):
    masks = [labels == 2 for labels in case[:2]]
    spacing = case[2]
    directed_distances = peers.compute_panoptica_distances(*masks, spacing)
    assert metrics.hd95(*masks, spacing=spacing) == approx(
        max(np.percentile(distances, 95) for distances in directed_distances)
    )
    assert metrics.surface_dice(*masks, 1.5, spacing=spacing) == approx(
        (np.hstack(directed_distances) <= 1.5).mean()
    )
    expected = peers.panoptica.Metric.HD95(*masks, voxelspacing=spacing)
    assert expected == approx(np.percentile(np.hstack(directed_distances), 95))


def test_hd95_is_within_one_pixel_of_surface_distance(case):
    masks = [labels == 3 for labels in case[:2]]
    spacing = case[2]
    hd95, dice = peers.compute_deepmind_surfaces(*masks, spacing, 1.5)
    assert metrics.hd95(*masks, spacing=spacing) == approx(hd95, abs=np.linalg.norm(spacing))
    # The surface Dice of surface-distance equals MONAI's with use_subvoxels=True.
    one_hot_pair = [peers.encode_one_hot(mask, 2) for mask in masks]
    assert dice == approx(
        peers.compute_monai_surface_dice(*one_hot_pair, spacing, 1.5, use_subvoxels=True)[0], rel=1e-4
    )


def test_lesion_scores_equal_panoptica(case):
    masks = [(labels == 3).astype(np.uint8) for labels in case[:2]]
    # panoptica uses full connectivity in 3D, and face connectivity in 2D.
    pieces = [md.label_regions(mask, connectivity=3 if mask.ndim == 3 else 1) for mask in masks]
    actual = metrics.evaluate(*pieces)
    expected = peers.evaluate_panoptica_lesions(*masks)
    assert (actual.tp, actual.fp, actual.fn) == (expected.tp, expected.fp, expected.fn)
    assert actual.tp > 0
    assert (actual.pq, actual.sq, actual.foreground_dice) == approx(
        (expected.pq, expected.sq, expected.global_bin_dsc)
    )


@pytest.mark.parametrize("metric", [metrics.hd95, metrics.dice, metrics.evaluate, metrics.surface_scores])
def test_batch_tensor_is_rejected(metric):
    batch = torch.ones((2, 5, 6), dtype=torch.uint8)
    for pair in ((batch, batch.numpy()), (batch.numpy(), batch)):
        with pytest.raises(md.errors.InvalidLabelsError, match="may be a batch or one volume"):
            metric(*pair)


def test_single_image_tensor_is_scored_in_2d():
    truth = torch.zeros((1, 12, 12), dtype=torch.uint8)
    truth[:, 2:5, 2:5] = 1
    pred = truth.roll(4, -1)
    assert metrics.hd95(truth, pred) == metrics.hd95(truth[0].numpy(), pred[0].numpy()) == 4
