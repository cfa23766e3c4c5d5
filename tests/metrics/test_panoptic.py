import numpy as np
import pytest

import reference_metrics as reference
from matchdown import metrics


@pytest.mark.parametrize("seed", range(60))
def test_category_quality_equals_reference(seed):
    truth, pred = reference.generate_label_pair(seed)
    *categories, crowd = reference.generate_categories(seed, truth, pred)
    expected = reference.compute_panoptic_counts(truth, pred, *categories, crowd)
    result = metrics.panoptic_quality(truth, pred, *categories, crowd=crowd, things=[1, 2])
    assert result.categories.keys() == expected.keys()
    for name, quality in result.categories.items():
        assert [quality.tp, quality.fp, quality.fn, quality.iou_sum] == pytest.approx(expected[name])
        assert quality.pq == pytest.approx(quality.sq * quality.rq)
    for mean, names in ((result, {1, 2, 3}), (result.things, {1, 2}), (result.stuff, {3})):
        pq_values = [
            iou / (tp + fp / 2 + fn / 2) for name, (tp, fp, fn, iou) in expected.items() if name in names
        ]
        assert mean.pq == pytest.approx(reference.compute_ratio(sum(pq_values), len(pq_values)), nan_ok=True)
        assert mean.n_categories == len(pq_values)


@pytest.mark.parametrize("seed", range(20))
def test_instance_pq_equals_strict_matching(seed):
    pair = reference.generate_label_pair(seed)
    result = metrics.panoptic_quality(*pair)
    matches = metrics.match_objects(*pair, strict=True)
    sq = matches.iou.mean() if matches.tp else 0
    assert (result.pq, result.sq, result.rq) == pytest.approx((sq * matches.f1, sq, matches.f1))


def test_predicted_void_counts_toward_union():
    assert metrics.panoptic_quality([1, 1, 1, 1], [1, 1, 1, 0], {1: 1}, {1: 1}).pq == 0.75


def test_crowds_of_same_category_suppress_false_positive():
    truth = [1, 2, 3]
    pred = [4, 4, 4]
    categories = {1: "a", 2: "a", 3: "b", 4: "a"}
    assert metrics.panoptic_quality(truth, pred, categories, categories, crowd=[1, 2]).fp == 0
    assert metrics.panoptic_quality(truth, pred, categories, categories, crowd=[1, 3]).fp == 1


def test_pool_sums_categories_before_mean():
    names = {1: "cat", 2: "cat", 3: "sky"}
    pairs = [([1, 2, 3], [1, 2, 3]), ([1, 1, 1], [0, 0, 0]), ([0, 0, 0], [0, 0, 0])]
    dataset = metrics.pool(metrics.panoptic_quality(*pair, names, names, things=["cat"]) for pair in pairs)
    assert (dataset.pooled.pq, dataset.pooled.things.pq, dataset.pooled.stuff.pq) == (0.9, 0.8, 1)
    assert (dataset.mean.pq, dataset.mean.categories["sky"].pq, dataset.skipped["pq"]) == (0.5, 1, 1)
    assert np.isnan(dataset.images[2].pq)
