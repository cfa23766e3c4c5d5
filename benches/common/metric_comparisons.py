"""Each metric and its peers, as calls on one pair of maps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage, optimize, spatial

from benches.common import peer_metrics
from matchdown import metrics

CLASS_COUNT = 19
THRESHOLDS = [step / 20 for step in range(10, 20)]


class LabelPair(NamedTuple):
    name: str
    truth: np.ndarray
    pred: np.ndarray
    categories: tuple[dict, dict]


class Comparison(NamedTuple):
    call: Callable
    peer_calls: dict[str, Callable]
    min_speedup: float = 2  # Required, relative to the fastest peer.
    is_same_result: bool = True


def make_label_pair(name, truth):
    """Pair `truth` with a shifted prediction that misses 1 in 20 objects and merges as many."""
    object_count = int(truth.max())
    rng = np.random.default_rng(1)
    error_kind = rng.integers(20, size=object_count + 1)
    source = np.arange(object_count + 1)
    source[1:] = np.select([error_kind == 0, error_kind == 1], [0, source - 1], source)[1:]
    kept_ids = np.unique(source)
    renumbered = np.concatenate([[0], 1 + rng.permutation(len(kept_ids) - 1)])
    pred = np.roll(renumbered[np.searchsorted(kept_ids, source)][truth], (1, 2), (-2, -1))
    categories = (
        {label: label % CLASS_COUNT for label in range(1, object_count + 1)},
        dict(zip(renumbered[1:].tolist(), (kept_ids[1:] % CLASS_COUNT).tolist(), strict=True)),
    )
    return LabelPair(name, truth.astype(np.int32), pred.astype(np.int32), categories)


def prepare_confusion_matrix(pair, directory):
    masks = [(labels != 0).astype(np.uint8) for labels in (pair.truth, pair.pred)]
    return Comparison(
        lambda: metrics.confusion_matrix(*masks),
        {"hotcoco": lambda: peer_metrics.evaluate_hotcoco_semantic(*masks, 2).confusion()},
    )


def prepare_mean_iou(pair, directory):
    classes = []
    for labels, categories in zip((pair.truth, pair.pred), pair.categories, strict=True):
        classes.append(np.uint8([0, *(categories[label] for label in sorted(categories))])[labels])
    return Comparison(
        lambda: metrics.mean_iou(*classes, ignore=255),
        {"hotcoco": lambda: peer_metrics.evaluate_hotcoco_semantic(*classes, CLASS_COUNT).results()["mIoU"]},
    )


def prepare_match_objects(pair, directory):
    return Comparison(
        lambda: metrics.match_objects(pair.truth, pair.pred).tp,
        {
            "StarDist": lambda: peer_metrics.stardist_matching(pair.truth, pair.pred, 0.5).tp,
            "Cellpose": lambda: peer_metrics.cellpose.average_precision(pair.truth, pair.pred, 0.5)[1][0],
        },
    )


def prepare_match_curve(pair, directory):
    return Comparison(
        lambda: metrics.match_curve(pair.truth, pair.pred).tp,
        {
            "StarDist": lambda: [
                stats.tp for stats in peer_metrics.stardist_matching(pair.truth, pair.pred, THRESHOLDS)
            ],
            "Cellpose": lambda: peer_metrics.cellpose.average_precision(pair.truth, pair.pred, THRESHOLDS)[1],
        },
        min_speedup=100,
    )


def prepare_sparse_jaccard(pair, directory):
    return Comparison(
        lambda: metrics.sparse_jaccard(pair.truth, pair.pred),
        {
            "segmentation game": lambda: peer_metrics.segmentation_game.jaccard_index_sparse(
                pair.truth, pair.pred
            )
        },
    )


def prepare_seg_from_tiffs(pair, directory):
    paths = peer_metrics.write_tiffs(directory, pair.truth, pair.pred)
    return Comparison(
        lambda: metrics.seg(*map(tifffile.imread, paths)),
        {"py-ctcmetrics": lambda: peer_metrics.compute_ctc_seg([paths])},
    )


def get_aji_peer_calls(pair):
    """No peer implements AJI or MMA. Cellpose's function is named after AJI, and approximates MMA."""
    return {"Cellpose": lambda: peer_metrics.cellpose.aggregated_jaccard_index([pair.truth], [pair.pred])}


def prepare_aji(pair, directory):
    return Comparison(
        lambda: metrics.aji(pair.truth, pair.pred), get_aji_peer_calls(pair), is_same_result=False
    )


def prepare_mma(pair, directory):
    return Comparison(
        lambda: metrics.mma(pair.truth, pair.pred), get_aji_peer_calls(pair), is_same_result=False
    )


def prepare_match_centroids(pair, directory):
    def match_with_scipy():
        centers = [
            ndimage.center_of_mass(ids != 0, ids, np.arange(1, ids.max() + 1))
            for ids in (pair.truth, pair.pred)
        ]
        distances = spatial.distance.cdist(*centers)
        costs = np.where(distances < 50, distances, 1e9)
        return np.count_nonzero(costs[optimize.linear_sum_assignment(costs)] < 50)

    return Comparison(
        lambda: metrics.match_centroids(pair.truth, pair.pred, 50).tp, {"SciPy": match_with_scipy}
    )


def prepare_pq_in_memory(pair, directory):
    """hotcoco takes run-length masks. Encoding them is not timed."""
    datasets = [
        peer_metrics.hotcoco.COCO(
            peer_metrics.make_hotcoco_index(
                peer_metrics.make_rle_annotations(*side), pair.truth.shape, CLASS_COUNT
            )
        )
        for side in zip((pair.truth, pair.pred), pair.categories, strict=True)
    ]
    return Comparison(
        lambda: metrics.panoptic_quality(pair.truth, pair.pred, *pair.categories).pq,
        {
            "hotcoco": lambda: peer_metrics.compute_hotcoco_pq(
                peer_metrics.hotcoco.panoptic.PanopticEval(*datasets)
            )
        },
    )


def prepare_pq_from_pngs(pair, directory):
    """No speedup is required, because decoding the PNGs with Pillow dominates the time."""
    paths = directory / "truth.png", directory / "pred.png"
    entries = list(
        map(peer_metrics.write_panoptic, paths, (pair.truth, pair.pred), pair.categories, strict=True)
    )
    indexes = [peer_metrics.make_hotcoco_index([entry], pair.truth.shape, CLASS_COUNT) for entry in entries]
    categories = {category: {"isthing": 1} for category in range(CLASS_COUNT)}

    def run_matchdown():
        images = [Image.open(path).tobytes("raw", "RGBX") for path in paths]
        ids = [np.frombuffer(image, "<u4") & 0xFFFFFF for image in images]
        return metrics.panoptic_quality(*ids, *pair.categories).pq

    def run_hotcoco():
        return peer_metrics.compute_hotcoco_pq(
            peer_metrics.hotcoco.panoptic.PanopticEval(*indexes, gt_folder=directory, pred_folder=directory)
        )

    def run_panopticapi():
        return peer_metrics.compute_panopticapi_stats(directory, [entries], categories).pq_average(
            categories, None
        )[0]["pq"]

    return Comparison(run_matchdown, {"hotcoco": run_hotcoco, "panopticapi": run_panopticapi}, min_speedup=0)


def make_soft_pair(pair):
    return pair.truth != 0, ndimage.uniform_filter((pair.pred != 0).astype(float), 5).clip(0, 1)


def prepare_e_measure(pair, directory):
    mask, pred = make_soft_pair(pair)

    def run_peer():
        result = peer_metrics.compute_sod_metric("Emeasure", [(mask, pred)])
        return result["adp"], result["curve"].max()

    return Comparison(
        lambda: [metrics.e_measure(mask, pred, grey=mode, minus_one=True) for mode in ("adaptive", "max")],
        {"PySODMetrics": run_peer},
    )


def prepare_s_measure(pair, directory):
    masks = make_soft_pair(pair)
    return Comparison(
        lambda: metrics.s_measure(*masks),
        {"PySODMetrics": lambda: peer_metrics.compute_sod_metric("Smeasure", [masks])},
    )


def prepare_weighted_f(pair, directory):
    masks = make_soft_pair(pair)
    return Comparison(
        lambda: metrics.weighted_f(*masks),
        {"PySODMetrics": lambda: peer_metrics.compute_sod_metric("WeightedFmeasure", [masks])},
        min_speedup=1,
    )


COMPARISONS = [
    prepare_confusion_matrix,
    prepare_mean_iou,
    prepare_match_objects,
    prepare_match_curve,
    prepare_sparse_jaccard,
    prepare_seg_from_tiffs,
    prepare_aji,
    prepare_mma,
    prepare_match_centroids,
]
COMPARISONS_2D = [
    prepare_pq_in_memory,
    prepare_pq_from_pngs,
    prepare_e_measure,
    prepare_s_measure,
    prepare_weighted_f,
]
