"""A naive count of the merged regions and fragments of a `reference.Problem`."""

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment


def find_components(mask, connectivity):
    structure = ndimage.generate_binary_structure(mask.ndim, connectivity)
    ids, count = ndimage.label(mask, structure)
    return [ids == piece for piece in range(1, count + 1)]


def count_blobs(problem, target, options):
    """Return `n_merged` and `n_fragments`. `options` are those of the problem."""
    target = np.asarray(target)
    connectivity = problem.connectivity
    labels = set(target.ravel().tolist()) - problem.background
    blobs = [blob for label in labels for blob in find_components(target == label, connectivity)]
    objects = [piece for mask in problem.masks for piece in find_components(mask, connectivity)]
    agreement_mask = target.ravel()[problem.cell_of] == problem.labels
    overlaps = [
        [blob.flat[problem.cell_of[piece & agreement_mask]].any() for blob in blobs] for piece in objects
    ]
    overlaps = np.array(overlaps, bool).reshape(len(objects), len(blobs))
    matched_count = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    merged = (
        0 if options.get("regions") == "labels" else len(objects) - matched_count - problem.count_lost(target)
    )
    return max(merged, 0), len(blobs) - matched_count
