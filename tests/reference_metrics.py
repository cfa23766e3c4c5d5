"""Reference implementations of the metrics, on masks and by exhaustive matching, and random test inputs."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

import generate


def generate_label_pair(seed, shape=None, labels=6):
    """Return `(truth, pred)`. `pred` is shifted, relabeled and corrupted, and ids may be non-consecutive."""
    rng = np.random.default_rng(seed)
    shape = shape or [(14,), (7, 9), (9, 8), (3, 5, 6)][seed % 4]
    box_count = 3 * labels
    truth = generate.make_blocky_map(rng, shape, labels, box_count)
    noise = generate.make_blocky_map(rng, shape, labels, box_count)
    pred = np.roll(truth, rng.integers(0, 2, len(shape)), range(len(shape)))
    pred = np.where(generate.make_blocky_map(rng, shape, 4, box_count) == 1, noise, pred)
    pred = np.concatenate([[0], 1 + rng.permutation(labels)])[pred]
    return (truth * 1000, pred * 7) if rng.random() < 0.5 else (truth, pred)


def split_into_masks(labels):
    return {label: labels == label for label in np.unique(labels).tolist() if label}


def compute_overlaps(truth, pred):
    """Return `(intersection, union)` for each overlapping `(true_id, pred_id)`."""
    return {
        (true_id, pred_id): (int((true_mask & pred_mask).sum()), int((true_mask | pred_mask).sum()))
        for true_id, true_mask in split_into_masks(truth).items()
        for pred_id, pred_mask in split_into_masks(pred).items()
        if (true_mask & pred_mask).any()
    }


def iter_matchings(edges):
    if not edges:
        yield []
        return
    first_edge, *other_edges = edges
    yield from iter_matchings(other_edges)
    disjoint_edges = [edge for edge in other_edges if edge[0] != first_edge[0] and edge[1] != first_edge[1]]
    for matching in iter_matchings(disjoint_edges):
        yield [first_edge, *matching]


def find_optimal_matching(weights):
    """Return the size and the total weight of the maximum-cardinality matching of maximum weight."""
    return max((len(edges), sum(weights[edge] for edge in edges)) for edges in iter_matchings(list(weights)))


def find_candidates(truth, pred, threshold, strict):
    """Return the exact IoU of each `(true_id, pred_id)` that satisfies `threshold`."""
    ious = {pair: Fraction(*areas) for pair, areas in compute_overlaps(truth, pred).items()}
    min_iou = Fraction(threshold)
    return {pair: iou for pair, iou in ious.items() if iou > min_iou or (iou == min_iou and not strict)}


def compute_ratio(numerator, denominator):
    return numerator / denominator if denominator else math.nan


def compute_sparse_jaccard(truth, pred):
    max_ious = dict.fromkeys(split_into_masks(truth), 0)
    for (true_id, _), (intersection, union) in compute_overlaps(truth, pred).items():
        max_ious[true_id] = max(max_ious[true_id], intersection / union)
    return compute_ratio(sum(max_ious.values()), len(max_ious))


def compute_seg(truth, pred):
    ious = [
        intersection / union
        for (true_id, _), (intersection, union) in compute_overlaps(truth, pred).items()
        if intersection > (truth == true_id).sum() / 2
    ]
    return compute_ratio(sum(ious), len(split_into_masks(truth)))


def compute_aji(truth, pred):
    overlaps = compute_overlaps(truth, pred)
    unmatched_masks = split_into_masks(pred)
    total_intersection = total_union = 0
    for label, mask in split_into_masks(truth).items():
        candidates = [
            (Fraction(intersection, union), intersection, -pred_id, union)
            for (true_id, pred_id), (intersection, union) in overlaps.items()
            if true_id == label
        ]
        _, intersection, negated_id, union = max(candidates, default=(0, 0, 0, mask.sum()))
        total_intersection += intersection
        total_union += union
        unmatched_masks.pop(-negated_id, None)
    return compute_ratio(
        total_intersection, total_union + sum(mask.sum() for mask in unmatched_masks.values())
    )


def compute_mma(truth, pred):
    overlaps = compute_overlaps(truth, pred)
    max_intersection = max(
        sum(overlaps[edge][0] for edge in edges) for edges in iter_matchings(list(overlaps))
    )
    return compute_ratio(max_intersection, ((truth != 0) | (pred != 0)).sum())


def compute_panoptic_counts(truth, pred, true_categories, pred_categories, crowd):
    """Return `[tp, fp, fn, iou_sum]` for each category."""
    counts = defaultdict(lambda: [0, 0, 0, 0.0])
    matched_pred_ids = set()
    for true_id, true_mask in split_into_masks(truth).items():
        if true_id in crowd:
            continue
        category = true_categories[true_id]
        counts[category][2] += 1
        for pred_id, pred_mask in split_into_masks(pred).items():
            iou = (true_mask & pred_mask).sum() / ((true_mask | pred_mask) & (truth != 0)).sum()
            if pred_categories[pred_id] == category and iou > 0.5:
                counts[category] = np.add(counts[category], [1, 0, -1, iou]).tolist()
                matched_pred_ids.add(pred_id)
    for pred_id, pred_mask in split_into_masks(pred).items():
        category = pred_categories[pred_id]
        crowd_ids = [true_id for true_id in crowd if true_categories[true_id] == category]
        is_void_or_crowd = np.isin(truth, [0, *crowd_ids])
        if pred_id not in matched_pred_ids and is_void_or_crowd[pred_mask].mean() <= 0.5:
            counts[category][1] += 1
    return dict(counts)


def generate_categories(seed, truth, pred):
    """Return `(true_categories, pred_categories, crowd)`. Overlapping segments usually share a category."""
    rng = np.random.default_rng(seed)
    true_categories = {true_id: int(rng.integers(1, 4)) for true_id in split_into_masks(truth)}
    pred_categories = {pred_id: int(rng.integers(1, 4)) for pred_id in split_into_masks(pred)}
    for (true_id, pred_id), _ in sorted(compute_overlaps(truth, pred).items(), key=lambda item: item[1][0]):
        if rng.random() < 0.8:
            pred_categories[pred_id] = true_categories[true_id]
    return true_categories, pred_categories, [true_id for true_id in true_categories if rng.random() < 0.25]


def compute_e_measure(mask, pred_mask):
    if not mask.any() or mask.all():
        return (mask == pred_mask).mean()
    true_bias = mask - mask.mean()
    pred_bias = pred_mask - pred_mask.mean()
    return ((1 + 2 * true_bias * pred_bias / (true_bias**2 + pred_bias**2)) ** 2 / 4).mean()


def compute_s_measure(mask, pred, alpha=0.5):
    if not mask.any() or mask.all():
        return 1 - abs(mask - pred).mean()

    def score_object(values):
        return 2 * values.mean() / (values.mean() ** 2 + 1 + (values.std(ddof=1) if len(values) > 1 else 0))

    object_score = mask.mean() * score_object(pred[mask]) + (1 - mask.mean()) * score_object(1 - pred[~mask])
    region_score = 0
    split_row, split_column = np.floor(np.argwhere(mask).mean(0) + 0.5).astype(int) + 1
    for rows in (slice(split_row), slice(split_row, None)):
        for columns in (slice(split_column), slice(split_column, None)):
            true_block = mask[rows, columns]
            pred_block = pred[rows, columns]
            if true_block.size and np.ptp(pred_block) == 0 and true_block.var() == 0:
                region_score += true_block.size
            elif true_block.size:
                pred_mean = pred_block.mean()
                true_mean = true_block.mean()
                covariance = ((pred_block - pred_mean) * (true_block - true_mean)).mean()
                denominator = (pred_mean**2 + true_mean**2) * (pred_block.var() + true_block.var())
                region_score += true_block.size * 4 * pred_mean * true_mean * covariance / denominator
    return max(0, alpha * object_score + (1 - alpha) * region_score / mask.size)


def generate_foreground_pair(seed, shape=(19, 23)):
    """Return a mask, and a grayscale prediction of it that is quantized to multiples of 1/255."""
    truth, pred = generate_label_pair(seed, shape, labels=3)
    probabilities = np.random.default_rng(seed).normal(0.1 + 0.7 * (pred != 0), 0.2).clip(0, 1)
    return truth != 0, np.round(probabilities * 255) / 255
