"""Pixel, class and count metrics compared with scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics as sklearn

import reference_metrics as reference
from matchdown import metrics


@pytest.mark.parametrize("seed", range(12))
def test_pixel_scores_equal_sklearn(seed):
    truth, pred = reference.generate_label_pair(seed, (23, 31), labels=3)
    flat_masks = truth.ravel() != 0, pred.ravel() != 0
    np.testing.assert_array_equal(
        metrics.confusion_matrix(truth, pred), sklearn.confusion_matrix(*flat_masks)
    )
    scores = metrics.pixel_scores(flat_masks[0] * 255, flat_masks[1])
    assert scores.iou == metrics.iou(*flat_masks) == pytest.approx(sklearn.jaccard_score(*flat_masks))
    assert (
        scores.dice == scores.f1 == metrics.dice(*flat_masks) == pytest.approx(sklearn.f1_score(*flat_masks))
    )
    assert (metrics.foreground_iou(truth, pred), metrics.foreground_dice(truth, pred)) == (
        scores.iou,
        scores.dice,
    )
    assert scores.precision == pytest.approx(sklearn.precision_score(*flat_masks))
    assert scores.recall == pytest.approx(sklearn.recall_score(*flat_masks))
    assert scores.accuracy == pytest.approx(sklearn.accuracy_score(*flat_masks))


@pytest.mark.parametrize(
    ("name", "alternatives"),
    [
        ("iou", "mean_iou.*foreground_iou"),
        ("dice", "class_scores.*foreground_dice"),
        ("pixel_scores", "class_scores.*truth != 0"),
        ("hd95", "surface_scores.*truth != 0"),
        ("surface_dice", "surface_scores.*truth != 0"),
    ],
)
def test_binary_metrics_reject_several_labels(name, alternatives):
    with pytest.raises(
        ValueError, match=f"{name} requires binary masks, but truth has several labels.*{alternatives}"
    ):
        getattr(metrics, name)([0, 1, 2], [0, 2, 1])
    with pytest.raises(ValueError, match="pred has several labels"):
        getattr(metrics, name)([1, 1], [1, 2])


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "u8"])
@pytest.mark.parametrize("first_index", [0, 70_000])
@pytest.mark.parametrize("second_index", [1, 63, 65_535, 65_536, 140_002])
def test_dice_detects_second_label_at_any_index(dtype, first_index, second_index):
    mask = np.zeros(140_003, dtype)
    mask[[first_index, second_index]] = 7
    assert metrics.dice(mask, mask != 0) == 1
    mask[second_index] = 3
    with pytest.raises(ValueError, match="several labels"):
        metrics.dice(mask, mask != 0)


def test_confusion_matrix_is_always_2_by_2():
    assert metrics.confusion_matrix([0, 0], [0, 0]).tolist() == [[2, 0], [0, 0]]
    assert metrics.confusion_matrix([1, 2], [3, 3]).tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize("ignore", [None, 0, 2, 255, -1, 2**70])
@pytest.mark.parametrize("seed", range(5))
def test_mean_iou_equals_sklearn(seed, ignore):
    truth, pred = np.random.default_rng(seed).integers(0, [[7], [9]], (2, 20), np.uint8)
    is_included = truth != ignore
    classes = sorted({*truth[is_included].tolist(), *pred[is_included].tolist()} - {ignore})
    expected = sklearn.jaccard_score(truth[is_included], pred[is_included], labels=classes, average=None)
    assert metrics.class_iou(truth, pred, ignore=ignore) == dict(zip(classes, expected, strict=True))
    assert metrics.mean_iou(truth, pred, ignore=ignore) == pytest.approx(expected.mean())


def test_class_ids_are_compared_by_value_across_dtypes():
    assert metrics.class_iou(np.int8([-1, 3]), np.uint8([255, 3])) == {-1: 0, 3: 1, 255: 0}
    large_id = 2**62
    truth = np.int64([large_id, large_id + 2, -1])
    pred = np.uint64([large_id + 1, large_id + 2, 2**64 - 1])
    assert metrics.class_iou(truth, pred) == {
        -1: 0,
        large_id: 0,
        large_id + 1: 0,
        large_id + 2: 1,
        2**64 - 1: 0,
    }
    assert metrics.match_objects(truth, pred).pairs.tolist() == [
        [-1, 2**64 - 1],
        [large_id, large_id + 1],
        [large_id + 2] * 2,
    ]


@pytest.mark.parametrize("seed", range(10))
def test_count_scores_equal_sklearn(seed):
    truth, pred = np.random.default_rng(seed).integers(1, 30, (2, 9))
    scores = metrics.count_scores(np.uint8(truth), np.uint8(pred))
    errors = pred - truth
    assert scores.r2 == pytest.approx(sklearn.r2_score(truth, pred))
    assert scores.count_error == pytest.approx(sklearn.mean_absolute_error(truth, pred))
    assert scores.median_error == sklearn.median_absolute_error(truth, pred)
    assert scores.absolute_percentage_error == pytest.approx(
        100 * sklearn.mean_absolute_percentage_error(truth, pred)
    )
    assert (scores.signed_error, scores.percentage_error) == pytest.approx(
        (errors.mean(), 100 * (errors / truth).mean())
    )


def test_count_scores_handle_constant_and_zero_counts():
    assert np.isnan(metrics.count_scores([3], [3]).r2)
    assert (metrics.count_scores([3, 3], [3, 3]).r2, metrics.count_scores([3, 3], [3, 4]).r2) == (1, 0)
    scores = metrics.count_scores([0, 0], [1, 0])
    assert (np.isnan(scores.percentage_error), scores.n_skipped, scores.count_error) == (True, 2, 0.5)
    assert metrics.count_scores([], [], empty=0).median_error == 0
