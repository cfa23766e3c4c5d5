"""The metrics against the packages that they replace, on random pairs."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import reference_metrics as reference
from benches.common import peer_metrics as peers
from matchdown import metrics

PAIRS_2D = [
    tuple(map(peers.relabel_consecutive, reference.generate_label_pair(seed, (40, 50), labels=25)))
    for seed in range(15)
]
PAIRS_3D = [
    tuple(map(peers.relabel_consecutive, reference.generate_label_pair(seed, (9, 14, 16), labels=25)))
    for seed in range(10)
]
PAIRS = [tuple(np.pad(labels, 1) for labels in pair) for pair in PAIRS_2D + PAIRS_3D]
THRESHOLDS = [0.1, 0.3, 0.5, 0.6, 0.75, 0.9]
DETECTION_FIELDS = ("tp", "fp", "fn", "precision", "recall", "f1", "accuracy", "n_true", "n_pred")


@pytest.fixture(autouse=True)
def _limit_memory():
    with peers.limit_memory():
        yield


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_match_objects_equals_stardist(threshold):
    for pair in PAIRS:
        actual = metrics.match_objects(*pair, threshold)
        peer_result = peers.stardist_matching(*pair, threshold)
        assert actual.as_dict() == approx({name: getattr(peer_result, name) for name in DETECTION_FIELDS})
        if threshold > 0.5:
            assert actual.iou.sum() == approx(peer_result.mean_matched_score * peer_result.tp, abs=1e-5)


def test_panoptic_quality_equals_stardist():
    for pair in PAIRS:
        peer_result = peers.stardist_matching(*pair, 0.500001).panoptic_quality
        assert metrics.panoptic_quality(*pair).pq == approx(peer_result, abs=1e-5)


@pytest.mark.parametrize("by_image", [False, True])
def test_evaluate_dataset_equals_stardist(by_image):
    dataset = metrics.evaluate_dataset(PAIRS)
    actual = dataset.mean if by_image else dataset.pooled
    peer_result = peers.stardist_dataset(*zip(*PAIRS, strict=True), by_image=by_image, show_progress=False)
    for name in ("precision", "recall", "f1", "accuracy"):
        assert getattr(actual, name) == approx(getattr(peer_result, name))


def test_match_curve_equals_cellpose():
    for pair in PAIRS:
        curve = metrics.match_curve(*pair, THRESHOLDS)
        peer_result = peers.cellpose.average_precision(*pair, THRESHOLDS)
        np.testing.assert_allclose([curve.accuracy, curve.tp, curve.fp, curve.fn], peer_result, rtol=1e-6)


def test_jaccard_equals_segmentation_game():
    for pair in PAIRS:
        assert metrics.sparse_jaccard(*pair) == approx(peers.segmentation_game.jaccard_index_sparse(*pair))
        assert metrics.foreground_iou(*pair) == approx(peers.segmentation_game.jaccard_index_binary(*pair))


def test_seg_equals_ctc_metrics(tmp_path_factory):
    frames = [peers.write_tiffs(tmp_path_factory.mktemp("frame"), *pair) for pair in PAIRS]
    assert [metrics.seg(*pair) for pair in PAIRS] == approx(
        [peers.compute_ctc_seg([frame]) for frame in frames]
    )
    assert metrics.evaluate_dataset(PAIRS).pooled.seg == approx(peers.compute_ctc_seg(frames))


def test_panoptic_quality_equals_panopticapi(tmp_path):
    results = []
    annotations = []
    for seed, (truth, pred) in enumerate(PAIRS_2D):
        true_categories, pred_categories, crowd = reference.generate_categories(seed, truth, pred)
        # panopticapi stores only one crowd segment per category.
        crowd = {true_categories[segment]: segment for segment in crowd}.values()
        results.append(
            metrics.panoptic_quality(
                truth, pred, true_categories, pred_categories, crowd=crowd, things=[1, 2]
            )
        )
        annotations.append(
            (
                peers.write_panoptic(tmp_path / f"truth{seed}.png", truth, true_categories, crowd),
                peers.write_panoptic(tmp_path / f"pred{seed}.png", pred, pred_categories),
            )
        )
    categories = {category: {"isthing": int(category < 3)} for category in (1, 2, 3, 4)}
    actual = metrics.pool(results).pooled
    peer_result = peers.compute_panopticapi_stats(tmp_path, annotations, categories)
    for mean, is_thing in ((actual, None), (actual.things, True), (actual.stuff, False)):
        expected, _ = peer_result.pq_average(categories, is_thing)
        assert {"pq": mean.pq, "sq": mean.sq, "rq": mean.rq, "n": mean.n_categories} == approx(expected)
    for name, category_result in actual.categories.items():
        assert {
            "iou": category_result.iou_sum,
            "tp": category_result.tp,
            "fp": category_result.fp,
            "fn": category_result.fn,
        } == approx(vars(peer_result[name]))


def test_mean_iou_equals_hotcoco():
    for truth, pred in PAIRS_2D:
        truth = np.where(truth % 7 == 6, 255, truth % 7).astype(np.uint8)
        pred = (pred % 6).astype(np.uint8)
        peer_result = peers.evaluate_hotcoco_semantic(truth, pred, 6).results()["mIoU"]
        assert metrics.mean_iou(truth, pred, ignore=255) == approx(peer_result)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_foreground_scores_equal_pysodmetrics(dtype):
    pairs = [reference.generate_foreground_pair(seed) for seed in range(25)]
    pairs += [(pairs[0][0] & False, pairs[0][1]), (pairs[0][0] | True, pairs[0][1])]
    pairs = [(mask, pred.astype(dtype)) for mask, pred in pairs]
    dataset = metrics.pool(
        metrics.foreground_scores(*pair, minus_one=True, rounding="even") for pair in pairs
    )
    for actual, subset in [
        (dataset.mean, pairs),
        *zip(dataset.images, ([pair] for pair in pairs), strict=True),
    ]:
        e_measure = peers.compute_sod_metric("Emeasure", subset)
        assert (actual.adaptive_e, actual.max_e) == approx((e_measure["adp"], e_measure["curve"].max()))
        assert actual.e_curve == approx(e_measure["curve"][::-1])
        assert actual.s_measure == approx(peers.compute_sod_metric("Smeasure", subset), abs=1e-6)
        assert actual.weighted_f == approx(peers.compute_sod_metric("WeightedFmeasure", subset), abs=1e-6)
    for mask, pred in pairs:
        binary = [(mask, pred.round())]
        assert metrics.e_measure(*binary[0], minus_one=True) == approx(
            peers.compute_sod_metric("Emeasure", binary)["curve"][0]
        )
        assert metrics.weighted_f(*binary[0], beta=0.5) == approx(
            peers.compute_sod_metric("WeightedFmeasure", binary, beta=0.25), abs=1e-6
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_metrics_differ_from_peers_as_documented():
    disjoint_pair = np.array([[1, 0, 0]]), np.array([[0, 0, 1]])
    empty = np.zeros((2, 2), int)
    assert (peers.stardist_matching(*disjoint_pair, 0).tp, metrics.match_objects(*disjoint_pair, 0).tp) == (
        1,
        0,
    )
    assert peers.stardist_matching(empty, empty).f1 == metrics.match_objects(empty, empty, empty=0).f1

    half_overlap_pair = np.array([[0, 1, 1]]), np.array([[0, 1, 0]])
    assert (
        peers.stardist_matching(*half_overlap_pair).panoptic_quality,
        metrics.panoptic_quality(*half_overlap_pair).pq,
    ) == (0.5, 0)

    split_pair = np.array([[0, 1, 1, 1, 1]]), np.array([[0, 1, 1, 2, 2]])
    assert peers.cellpose.aggregated_jaccard_index(*[[labels] for labels in split_pair])[0] == metrics.mma(
        *split_pair
    )

    sparse_ids = np.array([[0, 1, 4]])
    assert peers.segmentation_game.jaccard_index_sparse(sparse_ids, sparse_ids * 2) < metrics.sparse_jaccard(
        sparse_ids, sparse_ids * 2
    )

    corner = np.pad([[True]], (3, 0))
    assert np.isnan(peers.compute_sod_metric("Smeasure", [(corner, corner * 1.0)]))
    assert metrics.s_measure(corner, corner) == 1
