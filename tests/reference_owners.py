"""A naive computation of the cell owners and adjacencies of a `reference.Problem`."""

import numpy as np
from scipy import ndimage


def count_overlaps(problem):
    """Return the pixels of each region (a row) in each cell (a column)."""
    rows = [np.bincount(problem.cell_of[mask], minlength=len(problem.votes)) for mask in problem.masks]
    return np.array(rows, int).reshape(len(rows), len(problem.votes))


def find_largest_regions(problem, target):
    """Return for each cell the first of the largest regions in it that have its label, or -1."""
    pixels = count_overlaps(problem) * np.equal.outer(problem.label_of, np.ravel(target))
    return np.vstack([np.zeros(len(problem.votes)), pixels]).argmax(axis=0) - 1


def find_owners(problem, target, matched):
    """Return the owner of each cell or -1, given the cell of each region or -1."""
    flat = find_largest_regions(problem, target)
    flat[matched[matched >= 0]] = np.flatnonzero(matched >= 0)
    return flat.reshape(problem.shape)


def compute_region_ids(problem):
    """Return the region of each pixel, or -1."""
    ids = np.full(problem.labels.shape, -1)
    for region, mask in enumerate(problem.masks):
        ids[mask] = region
    return ids


def find_adjacent_pairs(ids, connectivity=1):
    """Return the pairs of ids other than -1 that touch, the lower first."""
    padded = np.pad(ids, 1, constant_values=-1)
    pairs = set()
    for offset in np.argwhere(ndimage.generate_binary_structure(ids.ndim, connectivity)):
        neighbors = padded[tuple(map(slice, offset, offset + ids.shape, strict=True))]
        is_pair = (ids >= 0) & (ids < neighbors)
        pairs.update(zip(ids[is_pair].tolist(), neighbors[is_pair].tolist(), strict=True))
    return pairs
