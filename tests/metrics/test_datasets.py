import pickle
import weakref
from functools import partial

import numpy as np
import pytest

import reference_metrics as reference
from matchdown import metrics

PAIRS = [reference.generate_label_pair(seed, (8, 9)) for seed in range(6)] + [(np.zeros((8, 9), int),) * 2]


def concatenate_maps(maps, id_offset):
    return np.hstack([np.where(labels, labels + id_offset * index, 0) for index, labels in enumerate(maps)])


@pytest.mark.parametrize(
    "score",
    [
        metrics.evaluate,
        lambda truth, pred: metrics.pixel_scores(truth != 0, pred != 0),
        metrics.match_objects,
        metrics.match_curve,
        metrics.panoptic_quality,
    ],
)
def test_pooled_scores_equal_concatenated_image(score):
    results = [pickle.loads(pickle.dumps(score(*pair))) for pair in PAIRS]
    expected = score(*[concatenate_maps(maps, 10**6) for maps in zip(*PAIRS, strict=True)]).as_dict()
    if score is metrics.evaluate:
        maps = np.swapaxes(PAIRS, 0, 1)
        expected |= metrics.class_scores(*maps).as_dict()
        # The partition metrics treat each image's background as a separate segment.
        truth, pred = (stack + 10**6 * np.arange(1, len(PAIRS) + 1)[:, None, None] for stack in maps)
        expected["vi_splits"], expected["vi_merges"] = metrics.variation_of_information(truth, pred)
        expected["adapted_rand_error"] = metrics.adapted_rand_error(truth * (maps[0] != 0), pred)
    assert metrics.pool(results).pooled.as_dict() == pytest.approx(expected)


def test_dataset_mean_skips_and_counts_nan():
    dataset = metrics.evaluate_dataset(PAIRS, 0.3, thresholds=iter([0.1, 0.55]), strict=True)
    images = [metrics.evaluate(*pair, 0.3, thresholds=[0.1, 0.55], strict=True) for pair in PAIRS]
    for name, mean in dataset.mean.as_dict().items():
        values = [getattr(image, name) for image in images]
        assert (mean, dataset.skipped[name]) == pytest.approx((np.nanmean(values), np.isnan(values).sum()))
    assert (dataset.skipped["f1"], dataset.skipped["foreground_accuracy"]) == (1, 0)
    assert dataset.mean.curve.thresholds.tolist() == [0.1, 0.55]
    assert dataset.mean.curve.f1 == pytest.approx(np.nanmean([image.curve.f1 for image in images], 0))
    counts = [
        [len(reference.split_into_masks(labels)) for labels in maps] for maps in zip(*PAIRS, strict=True)
    ]
    assert dataset.counts == metrics.count_scores(*counts)


def test_dataset_uses_empty_instead_of_nan():
    assert np.isnan(metrics.evaluate_dataset(PAIRS[-1:]).mean.f1)
    dataset = metrics.evaluate_dataset(PAIRS[-1:], empty=1)
    assert (dataset.mean.f1, dataset.pooled.f1, dataset.pooled.pq, dataset.skipped["f1"]) == (1, 1, 1, 0)


def test_pool_sums_centroid_counts():
    match = partial(metrics.match_centroids, radius=2)
    dataset = metrics.pool([match([1, 0, 0, 2], [0, 1, 0, 0]), match([1], [1])])
    assert (dataset.pooled.recall, dataset.mean.recall, dataset.counts.signed_error) == (2 / 3, 0.75, -0.5)


def test_evaluate_dataset_retains_no_maps():
    weak_references = []

    def copy_and_track(labels):
        weak_references.append(weakref.ref(copy := labels.copy()))
        return copy

    def iter_pairs():
        for truth, pred in PAIRS:
            assert all(weak_reference() is None for weak_reference in weak_references)
            yield copy_and_track(truth), copy_and_track(pred)

    assert len(metrics.evaluate_dataset(iter_pairs()).images) == len(PAIRS)


def test_evaluate_dataset_error_includes_pair_index():
    with pytest.raises(ValueError, match=r"same shape.*\n.*pair 1 "):
        metrics.evaluate_dataset([([1], [1]), ([1], [1, 2])])
    with pytest.raises(TypeError, match="zip"):
        metrics.evaluate_dataset((np.ones((2, 5)), np.ones((2, 5))))


def test_pool_rejects_incompatible_results():
    pair = PAIRS[0]
    with pytest.raises(ValueError, match="at least one image"):
        metrics.evaluate_dataset([])
    with pytest.raises(TypeError, match="got float"):
        metrics.pool([metrics.aji(*pair)])
    with pytest.raises(TypeError, match="Scores and Matches"):
        metrics.pool([metrics.evaluate(*pair), metrics.match_objects(*pair)])
    with pytest.raises(TypeError, match="Quality cannot be pooled"):
        metrics.pool(metrics.panoptic_quality(*pair).categories.values())
    with pytest.raises(ValueError, match="mean over images cannot be pooled"):
        metrics.pool([metrics.evaluate_dataset([pair]).mean])
    with pytest.raises(ValueError, match="same threshold and"):
        metrics.pool([metrics.evaluate(*pair), metrics.evaluate(*pair, 0.3)])
    with pytest.raises(ValueError, match="same thresholds"):
        metrics.pool([metrics.match_curve(*pair), metrics.match_curve(*pair, [0.3])])
