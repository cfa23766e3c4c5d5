import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import ndimage

import reference_metrics as reference
from matchdown import metrics

SQUARE = np.pad(np.ones((2, 2), bool), 1)
MEASURES = [metrics.e_measure, metrics.s_measure, metrics.weighted_f]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.float32, ">f8"])
def test_foreground_measures_equal_known_values(dtype):
    pred = np.roll(SQUARE, 1, 0).astype(dtype)
    for truth in (SQUARE, SQUARE * np.uint8(255), SQUARE.astype(dtype)):
        assert [measure(truth, pred) for measure in MEASURES] == approx([0.76, 0.625706, 0.734592], abs=1e-6)
    assert [measure(pred, pred) for measure in MEASURES] == [1, 1, 1]


@pytest.mark.parametrize("seed", range(9))
def test_e_measure_equals_reference(seed):
    mask, pred = reference.generate_foreground_pair(seed, [(50,), (19, 23), (5, 6, 7)][seed % 3])
    mask = [mask, mask & False, mask | True][seed // 3]
    curve = [reference.compute_e_measure(mask, np.floor(255 * pred) >= k) for k in range(256)]
    adaptive = reference.compute_e_measure(mask, pred >= min(2 * pred.mean(), 1))
    assert metrics.e_measure(mask, pred > 0.5) == approx(reference.compute_e_measure(mask, pred > 0.5))
    for layout in (pred, np.asfortranarray(pred)):
        actual = [metrics.e_measure(mask, layout, grey=grey) for grey in ("adaptive", "mean", "max")]
        assert actual == approx([adaptive, np.mean(curve), np.max(curve)])


def test_e_measure_applies_minus_one_and_grey():
    assert metrics.e_measure(SQUARE, SQUARE, minus_one=True) == 16 / 15
    assert metrics.e_measure(SQUARE, SQUARE, grey="mean") == 1
    empty_mask = np.zeros((4, 4))
    assert (
        metrics.e_measure(empty_mask, empty_mask),
        metrics.e_measure(empty_mask, empty_mask, grey="adaptive"),
    ) == (
        1,
        0,
    )


@pytest.mark.parametrize("seed", range(40))
def test_s_measure_equals_reference(seed):
    mask, pred = reference.generate_foreground_pair(seed, [(19, 23), (3, 4), (1, 9), (2, 2)][seed % 4])
    for pred_variant in (pred, pred > 0.5, np.where(mask, 0.7, 0.3), np.asfortranarray(pred, np.float32)):
        score = metrics.s_measure(mask, pred_variant, alpha=0.4)
        assert type(score) is float
        assert score == approx(reference.compute_s_measure(mask, pred_variant.astype(float), 0.4), abs=1e-12)


def test_s_measure_rounds_half_to_even():
    mask = np.array([[1, 1, 0, 0]], bool)
    pred = np.array([[0.9, 0.5, 0.1, 0.3]])
    assert metrics.s_measure(mask, pred, alpha=0) == 0
    # With rounding="even", the split is after pixel 0. In the other block, the means are 0.3 and 1/3.
    expected = 1 / 4 + 3 / 4 * 4 * 0.1 * 0.2 / (0.09 + 1 / 9) / (0.08 + 2 / 3)
    assert metrics.s_measure(mask, pred, alpha=0, rounding="even") == approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_weighted_f_equals_reference(seed):
    mask, pred = reference.generate_foreground_pair(seed)
    error = abs(pred - mask)
    distance, nearest_indices = ndimage.distance_transform_edt(~mask, return_indices=True)
    kernel = np.exp(-np.square(np.mgrid[-3:4, -3:4]).sum(0) / 50)
    blurred = ndimage.convolve(error[tuple(nearest_indices)], kernel / kernel.sum(), mode="constant")
    tp = (1 - np.minimum(error, blurred))[mask].sum()
    recall = tp / mask.sum()
    precision = tp / (tp + (error * (2 - 0.5 ** (distance / 5)))[~mask].sum())
    assert metrics.weighted_f(mask, pred, beta=2) == approx(5 * precision * recall / (4 * precision + recall))


def test_weighted_f_handles_empty_masks():
    empty_mask = np.zeros((9, 9), bool)
    interior_pixel = np.pad([[True]], 4)
    corner_pixel = np.pad([[True]], (0, 8))
    assert metrics.weighted_f(empty_mask, empty_mask) == 0
    assert metrics.weighted_f(interior_pixel, empty_mask) == approx(0, abs=1e-14)
    assert metrics.weighted_f(corner_pixel, empty_mask) > 0.5


def test_pool_averages_e_curves_before_maximum():
    pairs = [(SQUARE, np.where(SQUARE, 0.2, 0.1)), (SQUARE, np.where(SQUARE, 0.9, 0.8))]
    dataset = metrics.pool(metrics.foreground_scores(*pair) for pair in pairs)
    assert [image.max_e for image in dataset.images] == [1, 1]
    assert dataset.mean.max_e == dataset.pooled.max_e == (1 + 0.25) / 2
    for name, measure in (("s_measure", metrics.s_measure), ("weighted_f", metrics.weighted_f)):
        assert getattr(dataset.mean, name) == approx(np.mean([measure(*pair) for pair in pairs]))
    assert dataset.mean.mean_e == approx(np.mean([metrics.e_measure(*pair, grey="mean") for pair in pairs]))
