"""Seeded random maps and options."""

import numpy as np


def make_blocky_map(rng, shape, labels=5, boxes=None):
    """Return a map of overlapping boxes with ids below `labels`, whose sizes decrease to single pixels."""
    ids = np.zeros(shape, np.int64)
    for index in range(boxes or rng.integers(1, 4 + ids.size // 8)):
        corner = rng.integers(0, shape)
        size = 1 + rng.integers(0, np.maximum(np.array(shape) // (1 + index // 3), 2))
        ids[tuple(map(slice, corner, corner + size, strict=True))] = rng.integers(labels)
    return ids


def make_options(rng, ndim):
    """Return options of `downsample`, each of which is present with probability 0.4."""
    choices = {
        "background": [None, 1, (0, 2)],
        "priority": [{0: -1}, {1: 2, 3: -1}],
        "large_first": [False],
        "regions": ["labels"],
        "connectivity": list(range(1, ndim + 1)),
        "min_area": [1, 2, 4],
        "kappa": [0.1, 0.25, 0.5, 1.0],
        "ties": ["lowest"],
        "ignore": [3, (0, 4)],
    }
    return {name: values[rng.integers(len(values))] for name, values in choices.items() if rng.random() < 0.4}


def make_grid_keywords(rng, shape, max_factor=5):
    """Return a `factor` or a `shape`, as keywords."""
    kind = rng.integers(4)
    if kind == 0:
        return {"shape": tuple(int(rng.integers(-(-n // max_factor), n + 1)) for n in shape)}
    if kind == 1:
        return {"factor": tuple(rng.integers(1, max_factor + 1, len(shape)).tolist())}
    return {"factor": int(rng.integers(2, max_factor + 1))}


def make_problem(seed, pixels=600):
    """Return a map of up to about `pixels` pixels, and keyword arguments of `downsample` for it."""
    rng = np.random.default_rng(seed)
    ndim = int(rng.choice([1, 2, 2, 3]))
    side = round(pixels ** (1 / ndim))
    shape = tuple(rng.integers(max(side // 3, 1), side + 1, ndim).tolist())
    labels = (
        rng.integers(0, 4, shape)
        if rng.random() < 0.2
        else make_blocky_map(rng, shape, rng.choice([3, 6, 40]))
    )
    return labels, make_grid_keywords(rng, shape) | make_options(rng, ndim)
