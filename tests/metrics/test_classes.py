"""Class metrics compared with scikit-learn, and split and merge errors compared with scikit-image."""

import pickle

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from skimage import metrics as skimage
from sklearn import metrics as sklearn

import reference_metrics as reference
from matchdown import errors, metrics


def generate_class_pair(seed, shape=(9, 11)):
    return np.random.default_rng(seed).integers(0, np.reshape([7, 9], (2, 1, 1)), (2, *shape), np.uint8)


def test_evaluate_penalizes_swapped_classes():
    scores = metrics.evaluate([0, 1, 2], [0, 2, 1])
    assert (scores.overall_accuracy, scores.mean_dice_without_background) == (1 / 3, 0)
    assert not {"iou", "dice", "pixel_accuracy", "pixel_precision", "pixel_recall"} & set(dir(scores))
    classes, objects = repr(scores).split("Ids as objects (their values do not matter)")
    assert "Ids as classes" in classes
    assert "overall_accuracy=0.3333" in classes
    assert all(f" {name}=" in classes + objects for name in scores.as_dict())


@pytest.mark.parametrize("ignore", [(), (0,), (2, 8, 255)])
@pytest.mark.parametrize("seed", range(3))
def test_class_scores_equal_sklearn(seed, ignore):
    truth, pred = generate_class_pair(seed)
    scores = metrics.class_scores(truth, pred, ignore=iter(ignore))
    assert scores.as_dict().items() <= metrics.evaluate(truth, pred, ignore=ignore).as_dict().items()
    truth, pred = (labels[~np.isin(truth, ignore)] for labels in (truth, pred))
    labels = sorted({*truth.tolist(), *pred.tolist()} - {*ignore})
    assert scores.labels == labels
    np.testing.assert_array_equal(scores.confusion, sklearn.confusion_matrix(truth, pred, labels=labels))
    for name, sklearn_score in {"dice": sklearn.f1_score, "iou": sklearn.jaccard_score}.items():
        class_values = sklearn_score(truth, pred, labels=labels, average=None)
        assert list(getattr(scores, name).values()) == approx(class_values)
        assert getattr(scores, f"mean_{name}") == approx(class_values.mean())
        assert getattr(scores, f"mean_{name}_without_background") == approx(
            class_values[np.nonzero(labels)].mean()
        )
    recall = sklearn.recall_score(truth, pred, labels=labels, average=None, zero_division=np.nan)
    np.testing.assert_allclose(list(scores.recall.values()), recall)
    assert scores.mean_class_accuracy == approx(np.nanmean(recall))
    assert scores.overall_accuracy == approx(sklearn.accuracy_score(truth, pred))
    assert scores.pred_pixels == {label: (pred == label).sum() for label in labels}


def test_class_group_is_scored_as_one_mask():
    truth, pred = generate_class_pair(0)
    groups = {"TC": [1, 4], "many": range(3, 300), "absent": [-1, 2**70]}
    scores = metrics.class_scores(truth, pred, groups=groups, ignore=2)
    for name in ("TC", "many"):
        masks = [np.isin(labels[truth != 2], groups[name]) for labels in (truth, pred)]
        assert (scores.dice[name], scores.iou[name]) == (metrics.dice(*masks), metrics.iou(*masks))
    assert np.isnan(scores.dice["absent"])
    assert scores.as_dict() == metrics.class_scores(truth, pred, ignore=2).as_dict()


def test_pooled_class_scores_equal_concatenated_image():
    pairs = [generate_class_pair(seed, (2, 2)) for seed in range(5)]
    options = {"groups": {"TC": [1, 4]}, "ignore": 3}
    images = [pickle.loads(pickle.dumps(metrics.class_scores(*pair, **options))) for pair in pairs]
    dataset = metrics.pool(images)
    concatenated = metrics.class_scores(*np.concatenate(pairs, 1), **options)
    assert (dataset.pooled.as_dict(), dataset.pooled.dice) == (concatenated.as_dict(), concatenated.dice)
    np.testing.assert_array_equal(dataset.pooled.confusion, concatenated.confusion)
    assert dataset.mean.dice[0] == approx(np.mean([image.dice[0] for image in images if 0 in image.dice]))
    with pytest.raises(AttributeError, match="pooled"):
        _ = dataset.mean.confusion
    with pytest.raises(ValueError, match="same groups"):
        metrics.pool([images[0], metrics.class_scores(*pairs[0])])


def test_confusion_matrix_rejects_too_many_classes():
    ids = np.arange(20_000)
    with pytest.raises(errors.SizeLimitError, match="up to 16384 classes, not 20000"):
        _ = metrics.class_scores(ids, ids).confusion


@pytest.mark.parametrize("ignore", [(), (0,), (0, 2)])
@pytest.mark.parametrize("seed", range(4))
def test_partition_errors_equal_skimage(seed, ignore):
    pair = reference.generate_label_pair(seed, (20, 30))
    expected = skimage.variation_of_information(*pair, ignore_labels=ignore)
    assert metrics.variation_of_information(*pair, ignore=ignore) == approx(expected)
    error, _, _ = skimage.adapted_rand_error(*pair, ignore_labels=ignore)
    assert metrics.adapted_rand_error(*pair, ignore=ignore) == approx(error)
    scores = metrics.evaluate(*pair, ignore=ignore)
    assert (scores.vi_splits, scores.vi_merges) == approx(expected)
    assert scores.adapted_rand_error == metrics.adapted_rand_error(*pair, ignore=(0, *ignore))


def test_partition_defaults_and_order_equal_skimage():
    pair = reference.generate_label_pair(0, (20, 30))
    assert metrics.variation_of_information(*pair) == approx(skimage.variation_of_information(*pair))
    assert metrics.adapted_rand_error(*pair) == approx(skimage.adapted_rand_error(*pair)[0])
    assert metrics.variation_of_information([1, 1, 2, 2], [5, 5, 5, 5])._asdict() == {
        "splits": 0,
        "merges": 1,
    }
