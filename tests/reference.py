"""A naive reference implementation of the optimization problem that the core solves."""

import itertools
from collections import Counter

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment


def compute_cell_indices(source_shape, factor=None, shape=None):
    """Return the flat index of each pixel's cell, and the target's shape."""
    if shape is None:
        factors = np.broadcast_to(factor, len(source_shape))
        axis_indices = [np.arange(n) // f for n, f in zip(source_shape, factors, strict=True)]
    else:
        axis_indices = [
            (2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(source_shape, shape, strict=True)
        ]
    shape = tuple(int(cells[-1]) + 1 for cells in axis_indices)
    return np.ravel_multi_index(np.ix_(*axis_indices), shape), shape


class Problem:
    """One map with the options of `downsample`. Regions are ordered by label and first pixel."""

    def __init__(
        self,
        labels,
        factor=None,
        *,
        shape=None,
        background=0,
        ignore=None,
        priority=None,
        large_first=True,
        regions="components",
        connectivity=None,
        min_area=None,
        kappa=0.0,
        ties="even",
    ):
        self.labels = labels = np.asarray(labels)
        self.ignore = set() if ignore is None else set(np.ravel(ignore).tolist())
        self.background = self.ignore | (set() if background is None else set(np.ravel(background).tolist()))
        self.connectivity = connectivity or labels.ndim
        self.cell_of, self.shape = compute_cell_indices(labels.shape, factor, shape)
        self.votes = [Counter() for _ in range(np.prod(self.shape))]
        for cell, label in zip(self.cell_of.flat, labels.ravel().tolist(), strict=True):
            self.votes[cell][label] += 1
        self.largest_cell = max(votes.total() for votes in self.votes)
        self.majority = [self._compute_majority(cell, ties) for cell in range(len(self.votes))]
        pieces = list(self._iter_pieces(regions, min_area))
        self.masks = [mask for mask, is_speck in pieces if not is_speck]
        self.n_specks = len(pieces) - len(self.masks)
        self.label_of = [labels[mask][0].item() for mask in self.masks]
        self.cells_of = [
            [cell for cell in np.unique(self.cell_of[mask]).tolist() if self._is_eligible(label, cell, kappa)]
            for mask, label in zip(self.masks, self.label_of, strict=True)
        ]
        self.tiers = self._compute_tiers(priority or {}, large_first)

    def _compute_majority(self, cell, ties):
        votes = self.votes[cell]
        pixels = np.nonzero(self.cell_of == cell)
        index = np.unravel_index(cell, self.shape)
        corner = tuple(
            axis_indices.max() if i % 2 else axis_indices.min()
            for axis_indices, i in zip(pixels, index, strict=True)
        )
        preferred_label = self.labels[corner].item() if ties == "even" else None
        return min(
            votes,
            key=lambda label: (
                label in self.ignore,
                -votes[label],
                label != preferred_label,
                label in self.background,
                label,
            ),
        )

    def _iter_pieces(self, regions, min_area):
        """Yield each piece's mask, and whether it is a speck."""
        structure = ndimage.generate_binary_structure(self.labels.ndim, self.connectivity)
        for label in sorted(set(self.labels.ravel().tolist()) - self.background):
            mask = self.labels == label
            pieces, count = (mask, 1) if regions == "labels" else ndimage.label(mask, structure)
            masks = [pieces == piece for piece in range(1, count + 1)]
            limit = min(self.largest_cell, max(mask.sum() for mask in masks), 144)
            for mask in masks:
                yield mask, 16 * mask.sum() <= limit if min_area is None else mask.sum() < min_area

    def _is_eligible(self, label, cell, kappa):
        vote_count = sum(count for other, count in self.votes[cell].items() if other not in self.ignore)
        return label == self.majority[cell] or self.votes[cell][label] >= kappa * vote_count

    def _compute_tiers(self, priority, large_first):
        areas = [mask.sum() for mask in self.masks]
        keys = []
        for region, label in enumerate(self.label_of):
            pieces = [other for other, other_label in enumerate(self.label_of) if other_label == label]
            kind = (
                0
                if areas[region] >= self.largest_cell
                else 1 + (region != max(pieces, key=areas.__getitem__))
            )
            keys.append((-priority.get(label, 0), kind if large_first else 0))
        return [sorted(set(keys)).index(key) for key in keys]

    def count_kept(self, target=None):
        """Return for each tier the maximum number of regions that `target` keeps, or that any target can."""
        flat = None if target is None else np.ravel(target).tolist()
        region_by_cell = {}
        counts = [0] * len(set(self.tiers))

        def augment(region, visited_cells):
            for cell in self.cells_of[region]:
                if cell not in visited_cells and (flat is None or flat[cell] == self.label_of[region]):
                    visited_cells.add(cell)
                    if cell not in region_by_cell or augment(region_by_cell[cell], visited_cells):
                        region_by_cell[cell] = region
                        return True
            return False

        for region in np.argsort(self.tiers, kind="stable"):
            counts[self.tiers[region]] += augment(region, set())
        return counts

    def count_lost(self, target=None):
        return len(self.masks) - sum(self.count_kept(target))

    def score(self, target):
        """Return the objective values of `target`, which the optimum maximizes lexicographically."""
        flat = np.ravel(target).tolist()
        agreeing_pixel_count = sum(votes[label] for votes, label in zip(self.votes, flat, strict=True))
        changed_cell_count = sum(
            label != majority for label, majority in zip(flat, self.majority, strict=True)
        )
        return self.count_kept(target), agreeing_pixel_count, -changed_cell_count

    def solve_by_enumeration(self):
        return max(
            map(self.score, itertools.product(*[set(votes) - self.ignore or votes for votes in self.votes]))
        )

    def solve_by_assignment(self):
        """Solve one dense assignment, whose weights rank tiers above pixels above changed cells."""
        pixel_weight = len(self.votes) + 1
        tier_weights = {}
        step = pixel_weight * (self.labels.size + 1)
        for tier in sorted(set(self.tiers), reverse=True):
            tier_weights[tier] = step
            step *= self.tiers.count(tier) + 1
        assert step < 2**52, "the weights must be exact as floats"
        gain = np.zeros((len(self.masks), len(self.votes)))
        for region, label in enumerate(self.label_of):
            for cell in self.cells_of[region]:
                votes = self.votes[cell]
                majority = self.majority[cell]
                cost = pixel_weight * (votes[majority] - votes[label]) + (label != majority)
                gain[region, cell] = tier_weights[self.tiers[region]] - cost
        target = list(self.majority)
        for region, cell in zip(*linear_sum_assignment(gain, maximize=True), strict=True):
            if gain[region, cell]:
                target[cell] = self.label_of[region]
        return self.score(target)
