"""Object metrics compared with exhaustive search and with known values."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.optimize import linear_sum_assignment

import reference_metrics as reference
from matchdown import metrics

SEEDS = range(60)


def test_object_metrics_equal_known_values():
    pair = [0, 1, 1], [0, 1, 0]
    assert (metrics.match_objects(*pair).tp, metrics.match_objects(*pair, strict=True).tp) == (1, 0)
    assert (metrics.seg(*pair), metrics.mma(*pair)) == (0, 1 / 2)

    pair = [0, 1, 1, 1, 1], [0, 1, 1, 2, 2]
    assert metrics.match_objects(*pair).accuracy == 1 / 2
    assert (metrics.aji(*pair), metrics.mma(*pair)) == (1 / 3, 1 / 2)

    pair = [0, 1, 1, 1, 1, 1, 2, 2], [0, 2, 2, 1, 1, 1, 1, 1]
    assert metrics.match_objects(*pair, 0.3).pairs.tolist() == [[1, 2], [2, 1]]
    assert (metrics.mma(*pair), metrics.aji(*pair), metrics.seg(*pair)) == approx((4 / 7, 5 / 14, 29 / 70))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_match_objects_maximizes_pairs_then_iou(seed, strict):
    truth, pred = reference.generate_label_pair(seed)
    thresholds = ["0", "0.1", "0.25", "0.5", "0.6", "1"]
    curve = metrics.match_curve(truth, pred, map(float, thresholds), strict=strict)
    for index, threshold in enumerate(thresholds):
        candidates = reference.find_candidates(truth, pred, threshold, strict)
        tp, total_iou = reference.find_optimal_matching(candidates)
        actual = metrics.match_objects(truth, pred, float(threshold), strict=strict)
        assert (actual.tp, actual.fn, actual.fp) == (
            tp,
            len(reference.split_into_masks(truth)) - tp,
            len(reference.split_into_masks(pred)) - tp,
        )
        assert actual.iou.sum() == approx(float(total_iou))
        assert actual.iou.tolist() == [
            float(candidates[true_id, pred_id]) for true_id, pred_id in actual.pairs.tolist()
        ]
        assert len(set(actual.pairs[:, 0])) == len(set(actual.pairs[:, 1])) == tp
        for name in ("tp", "fp", "fn", "precision", "recall", "f1", "accuracy"):
            np.testing.assert_equal(getattr(curve, name)[index], getattr(actual, name))


@pytest.mark.parametrize("name", ["sparse_jaccard", "seg", "aji", "mma"])
def test_threshold_free_metrics_equal_reference(name):
    for seed in SEEDS:
        pair = reference.generate_label_pair(seed)
        score = getattr(metrics, name)(*pair)
        assert type(score) is float
        assert score == approx(getattr(reference, f"compute_{name}")(*pair), nan_ok=True), seed


@pytest.mark.parametrize("seed", range(5))
def test_large_matchings_equal_dense_solver(seed):
    truth, pred = np.random.default_rng(seed).integers(1, [[150], [120]], (2, 700))
    intersections = np.zeros((150, 120))
    np.add.at(intersections, (truth, pred), 1)
    assert metrics.mma(truth, pred) == intersections[linear_sum_assignment(-intersections)].sum() / 700

    iou = intersections / (intersections.sum(0) + intersections.sum(1)[:, None] - intersections).clip(1)
    weights = (iou >= 0.125) * (1000 + iou)
    actual = metrics.match_objects(truth, pred, 0.125)
    assert 1000 * actual.tp + actual.iou.sum() == approx(
        weights[linear_sum_assignment(-weights)].sum(), abs=1e-8
    )


@pytest.mark.parametrize("threshold", [0.6, 0.6000000000000001, np.float32(0.6), 0.5999999999999999])
def test_thresholds_are_compared_exactly(threshold):
    truth = np.ones(100, int)
    pred = np.arange(100) < 60
    assert metrics.match_objects(truth, pred, threshold).tp == 1
    assert metrics.match_objects(truth, pred, threshold, strict=True).tp == 0


def test_iou_between_adjacent_thresholds_passes_only_lower():
    for strict in (False, True):
        curve = metrics.match_curve([1, 1, 1], [1, 1, 0], [0.666666666, 0.666666667], strict=strict)
        assert curve.tp.tolist() == [1, 0]


def test_aji_breaks_ties_by_intersection_then_id():
    # Both predictions have an IoU of 1/3.
    assert metrics.aji([1, 1, 1, 0, 0, 0], [1, 2, 2, 2, 2, 2]) == 2 / 7
    # True object 1 has two tied predictions. True object 2 selects prediction 5 in both cases.
    truth = [1, 1, 2, 0]
    assert metrics.aji(truth, [5, 4, 5, 4]) == 2 / 5
    assert metrics.aji(truth, [5, 6, 5, 6]) == 2 / 7


@pytest.mark.parametrize("seed", range(12))
def test_evaluate_equals_individual_metrics(seed):
    pair = reference.generate_label_pair(seed)
    options = {"strict": seed % 2 == 0}
    pixels = metrics.pixel_scores(*[labels != 0 for labels in pair])
    quality = metrics.panoptic_quality(*pair)
    expected = {
        **metrics.match_objects(*pair, 0.3, **options).as_dict(),
        "mean_accuracy": np.mean(
            [metrics.match_objects(*pair, percent / 100, **options).accuracy for percent in range(50, 100, 5)]
        ),
        **{
            name: getattr(metrics, name)(*pair)
            for name in (
                "sparse_jaccard",
                "seg",
                "aji",
                "mma",
                "foreground_iou",
                "foreground_dice",
                "adapted_rand_error",
            )
        },
        **metrics.class_scores(*pair).as_dict(),
        **{f"vi_{name}": bits for name, bits in metrics.variation_of_information(*pair)._asdict().items()},
        **{name: getattr(quality, name) for name in ("pq", "sq", "rq")},
        **{f"foreground_{name}": getattr(pixels, name) for name in ("precision", "recall", "accuracy")},
    }
    scores = metrics.evaluate(*pair, 0.3, **options)
    assert scores.as_dict() == approx(expected, nan_ok=True)
    assert scores.class_iou == metrics.class_iou(*pair)


def test_evaluate_excludes_ignored_pixels():
    truth, pred = np.array([[1, 1, 9, 9, 2, 2, 0, 0], [1, 1, 1, 3, 2, 9, 9, 0]])
    scores = metrics.evaluate(truth, pred, ignore=9).as_dict()
    is_included = truth != 9
    expected = metrics.evaluate(truth[is_included], np.where(pred == 9, 0, pred)[is_included]).as_dict()
    # The class and partition metrics distinguish a predicted 9 from background.
    expected |= metrics.class_scores(truth, pred, ignore=9).as_dict()
    expected["vi_splits"], expected["vi_merges"] = metrics.variation_of_information(
        truth[is_included], pred[is_included]
    )
    assert scores == expected
    assert scores["mean_iou"] == (1 / 2 + 1 + 1 / 2) / 3
