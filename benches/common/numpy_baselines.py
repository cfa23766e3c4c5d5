"""Reference implementations of `matchdown.baselines`, under the same names, in NumPy and scikit-image.

`factor` must divide the shape of `labels`, and the background is 0.
"""

from functools import reduce
from itertools import product

import numpy as np
from skimage.measure import label as connected_components


def _sample_at_offset(labels, factor, offset):
    return labels[(slice(offset, None, factor),) * labels.ndim].copy("K")


def strided(labels, factor):
    return _sample_at_offset(labels, factor, 0)


# At an integer factor, `nearest` and `strided` sample the same pixels.
nearest = strided


def cell_center(labels, factor):
    return _sample_at_offset(labels, factor, (factor - 1) // 2)


def nearest_exact(labels, factor):
    return _sample_at_offset(labels, factor, factor // 2)


def bilinear_argmax(labels, factor):
    center_offsets = {(factor - 1) // 2, factor // 2}
    corners = product([slice(offset, None, factor) for offset in center_offsets], repeat=labels.ndim)
    votes = np.stack([labels[corner] for corner in corners])
    scores = sum((votes == vote).view(np.uint8) for vote in votes)
    return np.where(scores == scores.max(0), votes, votes.max(0)).min(0)


def _pool(combine, array, factor):
    """Combine slices along each axis, from the slowest: several times faster than reducing a reshape."""
    for axis in np.argsort(array.strides)[::-1]:
        leading_slices = (slice(None),) * axis
        array = reduce(combine, [array[*leading_slices, offset::factor] for offset in range(factor)])
    return array


def max_pool(labels, factor):
    return _pool(np.maximum, labels, factor)


def soft_labels(labels, factor, classes):
    counts = [_pool(np.add, (labels == label).astype(np.uint16), factor) for label in classes]
    return np.stack(counts) / np.float32(factor**labels.ndim)


def _count_cell_pixels(ids, factor):
    """Return the cell index, id and pixel count of each (cell, id) pair, sorted by cell and then id."""
    blocks = ids.reshape([length for n in ids.shape for length in (n // factor, factor)])
    blocks = blocks.transpose(*range(0, blocks.ndim, 2), *range(1, blocks.ndim, 2))
    rows = np.sort(blocks.reshape(-1, factor**ids.ndim))
    starts = np.ones(rows.shape, bool)
    starts[:, 1:] = rows[:, 1:] != rows[:, :-1]
    run_starts = np.flatnonzero(starts)
    return run_starts // rows.shape[1], rows.ravel()[run_starts], np.diff(run_starts, append=rows.size)


def _find_best_entries(cell, score):
    """Return the first entry with the highest score in each cell."""
    run_starts = np.flatnonzero(np.diff(cell, prepend=-1))
    best = np.flatnonzero(score == np.maximum.reduceat(score, run_starts)[cell])
    return best[np.diff(cell[best], prepend=-1) > 0]


def _pool_by_score(labels, factor, score):
    cell, label, pixel_counts = _count_cell_pixels(labels, factor)
    return label[_find_best_entries(cell, score(label, pixel_counts))].reshape(
        [n // factor for n in labels.shape]
    )


def majority(labels, factor):
    return _pool_by_score(labels, factor, lambda label, pixel_counts: pixel_counts)


def _pool_majority_preferring_objects(labels, factor):
    return _pool_by_score(labels, factor, lambda label, pixel_counts: 2 * pixel_counts + (label != 0))


def dilated(labels, factor):
    return _pool_by_score(labels, factor, lambda label, pixel_counts: pixel_counts * (label != 0))


def _compute_regions(labels, factor):
    """Return the per-cell pixel counts of the regions, and each region's label and rank by (area, label)."""
    ids = connected_components(labels, connectivity=1)
    label = np.zeros(ids.max() + 1, labels.dtype)
    label[ids] = labels
    rank = np.argsort(np.lexsort((label, np.bincount(ids.ravel()))))
    return *_count_cell_pixels(ids, factor), label, rank


def smallest_region(labels, factor):
    cell, region, pixel_counts, label, rank = _compute_regions(labels, factor)
    score = (len(rank) - rank[region]) * ((region > 0) & (4 * pixel_counts >= factor**labels.ndim))
    best = _find_best_entries(cell, score)
    target = _pool_majority_preferring_objects(labels, factor)
    return np.where(score[best], label[region[best]], target.ravel()).reshape(target.shape)


def greedy_rescue(labels, factor, max_attempts=1):
    """Pieces of one label that share a cell may be rescued differently than in `md.baselines`."""
    cell, region, pixel_counts, label, rank = _compute_regions(labels, factor)
    target = _pool_majority_preferring_objects(labels, factor)
    owners = region[_find_best_entries(cell, pixel_counts * (label[region] == target.ravel()[cell]))]
    owned_counts = np.bincount(owners, minlength=len(label))
    owned_counts[0] = len(owners) + 1
    lost = np.flatnonzero(owned_counts[region] == 0)
    lost = lost[np.lexsort((-pixel_counts[lost], rank[region[lost]]))]
    for entries in np.split(lost, np.flatnonzero(np.diff(region[lost])) + 1):
        for entry in entries[:max_attempts]:
            if owned_counts[owner := owners[cell[entry]]] > 1:
                owned_counts[owner] -= 1
                owners[cell[entry]] = region[entry]
                target.flat[cell[entry]] = label[region[entry]]
                break
    return target


def maximal_rescue(labels, factor):
    return greedy_rescue(labels, factor, max_attempts=None)
