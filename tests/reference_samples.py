"""Random affine grids, and their samples and matchings in plain NumPy and SciPy."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

import matchdown as md
from matchdown._resample._samples import plan_samples, round_affine


def generate_case(seed, scales=(0.6, 3.5)):
    """Return blocky labels with specks, and a grid that is rotated, sheared, flipped or parallel."""
    random, ndim = np.random.default_rng(seed), seed % 3 + 1
    source = random.integers(1, (40, 20, 11)[ndim - 1], ndim)
    labels = md.resize(random.integers(0, 6, -(-source // 3)), source)
    labels = np.where(random.random(source) < 0.1, random.integers(0, 30, source), labels)
    turn = np.linalg.qr(random.normal(size=(ndim, ndim)))[0]
    if seed % 4 == 0:
        turn = random.permutation(np.eye(ndim)) * random.choice([-1, 1], ndim)
    elif seed % 4 == 1:
        turn += random.normal(0, 0.05, turn.shape)
    sizes = random.uniform(*scales, ndim)
    shape = np.ceil(source.max() * random.uniform(0.3, 1.4, ndim) / sizes).astype(int)
    to_source = np.eye(ndim + 1)
    to_source[:-1, :-1] = turn * sizes
    to_source[:-1, -1] = (source - 1) / 2 - turn * sizes @ (shape - 1) / 2 + random.normal(0, 1, ndim)
    return labels.astype(["u1", "i2", "f4", "u8", "i4"][seed % 5]), to_source, tuple(shape.tolist())


def sample_labels(labels, to_source, shape):
    """Return the label of every sample, one at a time, and the samples to a cell."""
    samples = plan_samples(round_affine(to_source, shape), labels.shape, shape)
    index, picks, inside = np.indices(samples.shape), [], True
    for length, first, steps, (low, high) in samples.axes:
        pixel = np.floor(first + np.tensordot(steps, index, 1)).astype(int)
        inside &= (low | (pixel >= 0)) & (high | (pixel < length))
        picks.append(pixel.clip(0, length - 1))
    return np.where(inside, labels[tuple(picks)], 0), samples.grid.factors


def count_unmatched(rows, columns):
    """Return how many of the distinct `rows` a largest matching leaves out."""
    if not len(rows):
        return 0
    graph = csr_array((np.ones(len(rows)), (np.unique(rows, return_inverse=True)[1], columns)))
    return np.count_nonzero(maximum_bipartite_matching(graph, perm_type="column") < 0)


def get_sample_cells(shape, factors):
    return md.upsample(np.arange(np.prod(shape)).reshape(shape), np.multiply(shape, factors), factors)
