"""Handling of ids, dtypes, memory layouts, empty maps and invalid input."""

import sys
from collections import Counter

import numpy as np
import pytest

import reference_metrics as reference
from matchdown import errors, metrics
from matchdown.metrics._overlap import compute_overlap

COUNT_FIELDS = ("n_true", "n_pred", "tp", "fp", "fn")
ERROR_FIELDS = ("vi_splits", "vi_merges", "adapted_rand_error")


def compute_all_metrics(truth, pred):
    return {
        "scores": metrics.evaluate(truth, pred).as_dict(),
        "classes": metrics.class_scores(truth, pred, ignore=[5, -2], groups={"g": [1, -1]}).dice,
        "surfaces": vars(metrics.surface_scores(truth, pred, spacing=(0.3, 0.7, 1.1)[: np.ndim(truth)])),
        "confusion": metrics.confusion_matrix(truth, pred),
        "pairs": metrics.match_objects(truth, pred, 0).pairs.tolist(),
        "centroids": metrics.match_centroids(truth, pred, 4).pairs.tolist(),
    }


@pytest.mark.parametrize(
    "ids",
    [
        np.uint16([0, 3, 40_000]),
        np.uint64([0, 2**63 + 1, 2**63 + 2, 2**64 - 1]),
        np.uint64([2**64 - 2, 2**64 - 1]),
        np.int64([-(2**63), -1, 2**63 - 1]),
        np.uint8([7]),
        np.float64([-2, 1e300]),
    ],
)
@pytest.mark.parametrize("shape", [(9, 11), (4, 5, 6)])
def test_identical_maps_have_perfect_scores(ids, shape):
    labels = np.random.default_rng(0).choice(ids, shape)
    objects = ids[ids != 0].tolist()
    scores = metrics.evaluate(labels, labels).as_dict()
    assert [scores.pop(name) for name in COUNT_FIELDS] == [len(objects)] * 3 + [0, 0]
    assert [scores.pop(name) for name in ERROR_FIELDS] == [0] * 3
    assert set(scores.values()) == {1}
    assert metrics.surface_scores(labels, labels).hd95 == dict.fromkeys(map(int, objects), 0)
    assert metrics.match_objects(labels, labels, 1).pairs.tolist() == [[label] * 2 for label in objects]
    assert metrics.match_centroids(labels, labels, 0.1).f1 == 1
    categories = {int(label): index % 2 for index, label in enumerate(objects)}
    assert metrics.panoptic_quality(labels, labels, categories, categories).pq == 1


def make_unaligned(labels):
    return np.frombuffer(b"\0" + labels.tobytes(), labels.dtype, offset=1).reshape(labels.shape)


CONVERSIONS = {
    **{
        dtype: lambda labels, dtype=dtype: labels.astype(dtype)
        for dtype in ("i1", "u2", ">i4", "u8", "f2", "f4", ">f8", "g")
    },
    "fortran": np.asfortranarray,
    "permuted": lambda labels: labels.swapaxes(0, 1).copy().swapaxes(0, 1),
    "reversed": lambda labels: labels[::-1].copy()[::-1],
    "sliced": lambda labels: labels.repeat(2, -1)[..., ::2],
    "unaligned and read-only": make_unaligned,
    "negative zero": lambda labels: np.where(labels, labels, np.resize([0.0, -0.0], labels.shape)),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_scores_are_independent_of_dtype_and_layout(convert):
    min_label = 0 if np.asarray(convert(np.eye(2, dtype=int))).dtype.kind == "u" else -3
    truth, pred = np.random.default_rng(0).integers(min_label, 40, (2, 4, 5, 6))
    expected = compute_all_metrics(truth, pred)
    for pair in ((convert(truth), pred), (truth, convert(pred)), (convert(truth), convert(pred))):
        np.testing.assert_equal(compute_all_metrics(*pair), expected)


def test_nonzero_bool_bytes_count_as_true():
    truth, pred = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (2, 9, 9))
    noncanonical = (truth.view(bool), pred.view(bool))
    canonical = (truth != 0, pred != 0)
    np.testing.assert_equal(compute_all_metrics(*noncanonical), compute_all_metrics(*canonical))
    assert metrics.foreground_scores(*noncanonical) == metrics.foreground_scores(*canonical)
    assert metrics.foreground_scores(noncanonical[0], pred / 255) == metrics.foreground_scores(
        canonical[0], pred / 255
    )


@pytest.mark.parametrize("dtypes", [("u1", "u1"), ("u2", "u8"), ("u4", "u1"), ("u8", "u4")])
def test_overlap_table_counts_all_pixels_at_any_length(dtypes):
    rng = np.random.default_rng(0)
    for length in [*range(132), 65535, 65536, 65537]:
        truth, pred = (
            rng.integers(0, 99, length).repeat(rng.integers(1, 4, length))[:length].astype(dtype)
            for dtype in dtypes
        )
        table = compute_overlap(truth, pred, None)
        pairs = zip(
            *[marginal.ids[marginal.label_indices].tolist() for marginal in (table.truth, table.pred)],
            strict=True,
        )
        expected = Counter(zip(truth.tolist(), pred.tolist(), strict=True))
        assert list(zip(pairs, table.intersections.tolist(), strict=True)) == sorted(expected.items())
        confusion = np.bincount(2 * (truth != 0) + (pred != 0), minlength=4)
        np.testing.assert_array_equal(metrics.confusion_matrix(truth, pred).ravel(), confusion)


def test_scores_are_independent_of_thread_count():
    pair = reference.generate_label_pair(0, (900, 1000), labels=200)
    for score in (metrics.evaluate, metrics.foreground_dice, metrics.surface_scores):
        assert len({repr(score(*pair, threads=threads)) for threads in (1, 2, 5)}) == 1
    assert metrics.evaluate(*pair, threads=1) == metrics.evaluate(*pair, threads=5)


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (4, 0)])
def test_two_empty_maps_score_nan_or_empty(shape):
    empty_map = np.zeros(shape, int)
    for options, expected in (({}, np.nan), ({"empty": 1}, 1)):
        scores = metrics.evaluate(empty_map, empty_map, **options).as_dict()
        assert [scores.pop(name) for name in COUNT_FIELDS] == [0] * 5
        if empty_map.size:
            perfect_fields = (
                "foreground_accuracy",
                "overall_accuracy",
                "mean_class_accuracy",
                "mean_iou",
                "mean_dice",
            )
            assert [scores.pop(name) for name in (*perfect_fields, *ERROR_FIELDS[:2])] == [1] * 5 + [0] * 2
        np.testing.assert_equal(metrics.hd95(empty_map, empty_map, **options), expected)
        np.testing.assert_equal(metrics.surface_scores(empty_map, empty_map, **options).mean_hd95, expected)
        np.testing.assert_array_equal(list(scores.values()), expected)
        np.testing.assert_equal(metrics.match_centroids(empty_map, empty_map, 1, **options).f1, expected)
        np.testing.assert_equal(
            metrics.panoptic_quality(empty_map, empty_map, {}, {}, **options).sq, expected
        )
    np.testing.assert_equal(
        metrics.foreground_scores(empty_map, empty_map).s_measure, 1 if empty_map.size else np.nan
    )


def test_one_empty_map_scores_zero():
    for pair, nan_fields in (
        (([0, 1], [0, 0]), ["precision"]),
        (([0, 0], [0, 1]), ["recall", "seg", "sparse_jaccard"]),
    ):
        scores = metrics.evaluate(*pair).as_dict()
        assert {
            scores[name]
            for name in ("foreground_iou", "foreground_dice", "f1", "accuracy", "pq", "sq", "mma", "aji")
        } == {0}
        assert np.isnan([scores[name] for name in nan_fields]).all()
        assert metrics.match_centroids(*pair, 5).f1 == 0


LABELS = np.eye(3, dtype=int)
METRIC_FUNCTIONS = {
    name: getattr(metrics, name)
    for name in metrics.__all__
    if name.islower() and name not in ("pool", "evaluate_dataset", "count_scores")
} | {"match_centroids": lambda truth, pred: metrics.match_centroids(truth, pred, 2)}


@pytest.mark.parametrize("metric", METRIC_FUNCTIONS.values(), ids=METRIC_FUNCTIONS)
def test_invalid_map_error_names_argument(metric):
    with pytest.raises(errors.InvalidLabelsError, match=r"same shape, not \(3, 3\) and \(1, 3\)"):
        metric(LABELS, LABELS[:1])
    for value in (np.nan, np.inf, 1.5):
        with pytest.raises(ValueError, match=r"^truth "):
            metric(np.where(LABELS, value, 0), LABELS)
        with pytest.raises(ValueError, match=r"^pred "):
            metric(LABELS, np.where(LABELS, value, 0))
    with pytest.raises(TypeError, match="pred is a masked array"):
        metric(LABELS, np.ma.array(LABELS))
    with pytest.raises(TypeError, match="truth must hold"):
        metric(LABELS.astype(str), LABELS)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("match_objects", {"threshold": 50}, "threshold must lie between 0 and 1, not 50"),
        ("match_objects", {"threshold": np.nan}, "threshold must lie"),
        ("match_objects", {"threshold": [0.5]}, "threshold must be a number"),
        ("match_objects", {"strict": "no"}, "strict must be True or False"),
        ("match_curve", {"thresholds": 0.5}, "thresholds must list"),
        ("match_curve", {"thresholds": []}, "thresholds must list"),
        ("iou", {"empty": None}, "empty must be a number"),
        ("iou", {"threads": 0}, "threads must be 1 or more"),
        ("mean_iou", {"ignore": 0.5}, "ignore must be a whole number"),
        ("class_scores", {"groups": [1, 4]}, "groups must map names to labels"),
        ("class_scores", {"groups": {3: [1, 4]}}, "groups must map names to labels"),
        ("class_scores", {"groups": {"TC": "1,4"}}, "group 'TC' must be a whole number"),
        ("surface_scores", {"spacing": (1, 0)}, "spacing must be finite and above 0"),
        ("surface_scores", {"spacing": (1, 1, 1)}, "each of the 2 axes"),
        ("surface_dice", {"tolerance": -1}, "tolerance must be finite and 0 or more"),
        ("hd95", {"truth": np.ones((2,) * 4), "pred": np.ones((2,) * 4)}, "1 to 3 axes"),
        ("match_centroids", {"radius": 0}, "radius must be finite and above 0"),
        ("match_centroids", {"radius": 1, "spacing": (1, 1, 1)}, "each of the 2 axes"),
        ("match_centroids", {"radius": 1, "centers": "median"}, "centers must be 'mean' or 'box'"),
        ("panoptic_quality", {"true_categories": {1: 1}}, "pred_categories must map"),
        ("panoptic_quality", {"true_categories": {2: 1}, "pred_categories": {}}, "no category for segment 1"),
        ("panoptic_quality", {"crowd": [1]}, "require true_categories"),
        ("panoptic_quality", {"things": {1: False}}, "things must list"),
        ("count_scores", {}, "one count for each image"),
        ("count_scores", {"truth": [1], "pred": [-1]}, "pred must contain finite, non-negative counts"),
        ("e_measure", {"pred": LABELS / 2}, "pass grey="),
        ("e_measure", {"pred": LABELS * 255}, "pred / 255"),
        ("e_measure", {"truth": LABELS * [1, 2, 3]}, "truth != 0"),
        ("e_measure", {"truth": -LABELS}, "truth must be a mask"),
        ("s_measure", {"truth": [1], "pred": [1]}, "defined for 2D"),
        ("s_measure", {"alpha": 2}, "alpha must lie"),
        ("weighted_f", {"beta": 0}, "beta must be"),
    ],
)
def test_invalid_option_error_names_option(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message) as raised:
        getattr(metrics, name)(**({"truth": LABELS, "pred": LABELS} | options))
    assert isinstance(raised.value, errors.MatchdownError)
    assert raised.value.option in {*options, "truth", "pred", "pred_categories"}


def test_only_weighted_f_requires_scipy(monkeypatch):
    for name in ("scipy", "scipy.ndimage", "scipy.spatial"):
        monkeypatch.setitem(sys.modules, name, None)
    assert metrics.evaluate(LABELS, LABELS).mma == metrics.s_measure(LABELS, LABELS) == 1
    with pytest.raises(ModuleNotFoundError, match=r"\.\[metrics\]"):
        metrics.weighted_f(LABELS, LABELS)
