"""Each baseline against a reference implementation that follows its definition pixel by pixel."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import ndimage

import matchdown as md


class ReferenceBaselines:
    """The method `compute_<baseline>` returns that baseline's label for one cell."""

    def __init__(self, labels, factor=None, shape=None, background=0, **options):
        self.labels = labels
        self.factor = factor
        self.background = np.atleast_1d(background).tolist()
        self.shape = shape or tuple(-(-n // f) for n, f in zip(labels.shape, factor, strict=True))
        self.pixels = defaultdict(list)
        for pixel in np.ndindex(labels.shape):
            self.pixels[tuple(self.get_cell_index(axis, i) for axis, i in enumerate(pixel))].append(pixel)
        self.regions = list(self.find_regions(**options))

    def get_cell_index(self, axis, i):
        if self.factor:
            return i // self.factor[axis]
        return (2 * i + 1) * self.shape[axis] // (2 * self.labels.shape[axis])

    def find_regions(self, regions="components", connectivity=1, min_area=1):
        structure = ndimage.generate_binary_structure(self.labels.ndim, connectivity)
        for label in sorted(set(self.labels.flat) - set(self.background)):
            mask = self.labels == label
            ids, count = (mask, 1) if regions == "labels" else ndimage.label(mask, structure)
            for number in range(1, count + 1):
                if (ids == number).sum() >= min_area:
                    yield label, set(map(tuple, np.argwhere(ids == number)))

    def map_cells(self, compute_cell_value):
        return np.array([compute_cell_value(cell) for cell in np.ndindex(self.shape)]).reshape(self.shape)

    def count_labels(self, cell):
        return Counter(self.labels[pixel] for pixel in self.pixels[cell])

    def compute_strided(self, cell):
        return self.labels[self.pixels[cell][0]]

    def compute_cell_center(self, cell):
        first = self.pixels[cell][0]
        last = self.pixels[cell][-1]
        return self.labels[tuple(a + (b - a) // 2 for a, b in zip(first, last, strict=True))]

    def compute_nearest_exact(self, cell):
        lengths = self.labels.shape
        if self.factor:
            pixel = [min(c * f + f // 2, n - 1) for c, f, n in zip(cell, self.factor, lengths, strict=True)]
        else:
            pixel = self.compute_pytorch_index(np.add(cell, 0.5))
        return self.labels[tuple(pixel)]

    def compute_nearest(self, cell):
        return (
            self.compute_strided(cell)
            if self.factor
            else self.labels[tuple(self.compute_pytorch_index(cell))]
        )

    def compute_pytorch_index(self, position):
        return (np.float32(position) * (np.float32(self.labels.shape) / np.float32(self.shape))).astype(int)

    def compute_bilinear_argmax(self, cell):
        if self.factor:
            ends = zip(self.pixels[cell][0], self.pixels[cell][-1], strict=True)
            center = [Fraction(a + b, 2) for a, b in ends]
        else:
            sizes = zip(cell, self.shape, self.labels.shape, strict=True)
            center = [Fraction((2 * c + 1) * n - m, 2 * m) for c, m, n in sizes]
        scores = Counter()
        for pixel in product(*[{math.floor(x), math.ceil(x)} for x in center]):
            scores[self.labels[pixel]] += math.prod(
                1 - abs(i - x) for i, x in zip(pixel, center, strict=True)
            )
        return min(scores, key=lambda label: (-scores[label], label))

    def compute_majority(self, cell):
        counts = self.count_labels(cell)
        return min(counts, key=lambda label: (-counts[label], label in self.background, label))

    def compute_max_pool(self, cell):
        return max(self.count_labels(cell))

    def compute_dilated(self, cell):
        counts = self.count_labels(cell)
        return min(counts, key=lambda label: (label in self.background, -counts[label], label))

    def compute_smallest_region(self, cell):
        pixels = set(self.pixels[cell])
        candidates = [
            (len(region_pixels), label)
            for label, region_pixels in self.regions
            if 4 * len(region_pixels & pixels) >= len(pixels)
        ]
        return min(candidates)[1] if candidates else self.compute_majority(cell)

    def compute_rescue_target(self, region_cells, max_attempts):
        """`region_cells` is each region's cell in the majority target, whose matching is not unique."""
        target = self.map_cells(self.compute_majority)
        cells = list(np.ndindex(self.shape))
        coverage = [
            [len(region_pixels & set(self.pixels[cell])) for cell in cells]
            for _, region_pixels in self.regions
        ]
        owners = {}
        for index, label in enumerate(target.flat):
            pieces = [r for r, region in enumerate(self.regions) if region[0] == label and coverage[r][index]]
            owners[index] = min(pieces, key=lambda r: -coverage[r][index], default=None)
        owners.update({cell: region for region, cell in enumerate(region_cells) if cell >= 0})
        for region in sorted(np.flatnonzero(region_cells < 0), key=lambda r: len(self.regions[r][1])):
            for cell in sorted(np.flatnonzero(coverage[region]), key=lambda c: -coverage[region][c])[
                :max_attempts
            ]:
                if owners[cell] is None or list(owners.values()).count(owners[cell]) > 1:
                    owners[cell] = region
                    target.flat[cell] = self.regions[region][0]
                    break
        return target


def iter_random_cases(case_count=120):
    """Yield small maps of 1 to 3 axes, in either order, each with a grid and options."""
    rng = np.random.default_rng(0)
    for index in range(case_count):
        ndim = index % 3 + 1
        lengths = rng.integers(1, (30, 13, 7)[ndim - 1], ndim)
        labels = rng.choice([-2, 0, 1, 3, 7], lengths, p=rng.dirichlet(np.ones(5)))
        if rng.random() < 0.5:
            grid = {"factor": tuple(rng.integers(1, 7, ndim).tolist())}
        else:
            grid = {"shape": tuple(rng.integers(1, lengths + 1).tolist())}
        options = {
            "background": [0, None, (0, 7)][rng.integers(3)],
            "regions": "labels" if rng.random() < 0.3 else "components",
            "connectivity": rng.integers(1, ndim + 1),
            "min_area": rng.choice([1, 1, 3]),
        }
        yield np.asfortranarray(labels) if index % 2 else labels, grid, options


@pytest.mark.parametrize(
    ("name", "option_names"),
    [
        ("strided", []),
        ("cell_center", []),
        ("nearest", []),
        ("nearest_exact", []),
        ("bilinear_argmax", []),
        ("max_pool", []),
        ("majority", ["background"]),
        ("dilated", ["background"]),
        ("smallest_region", ["background", "regions", "connectivity", "min_area"]),
    ],
)
def test_per_cell_baseline_matches_reference(name, option_names):
    for labels, grid, options in iter_random_cases():
        reference = ReferenceBaselines(labels, **grid, **options)
        target = getattr(md.baselines, name)(labels, **grid, **{key: options[key] for key in option_names})
        np.testing.assert_array_equal(
            target, reference.map_cells(getattr(reference, f"compute_{name}")), strict=True
        )


@pytest.mark.parametrize(("name", "max_attempts"), [("greedy_rescue", 1), ("maximal_rescue", None)])
def test_rescue_baseline_matches_reference(name, max_attempts):
    rescued_count = 0
    for labels, grid, options in iter_random_cases():
        reference = ReferenceBaselines(labels, **grid, **options)
        options["ties"] = "lowest"
        majority_report = md.audit(labels, reference.map_cells(reference.compute_majority), **grid, **options)
        target = getattr(md.baselines, name)(labels, **grid, **options)
        np.testing.assert_array_equal(
            target,
            reference.compute_rescue_target(majority_report.regions["cell"], max_attempts),
            strict=True,
        )
        rescue_report = md.audit(labels, target, **grid, **options)
        assert rescue_report.n_lost <= majority_report.n_lost - rescue_report.n_changed
        rescued_count += rescue_report.n_changed
    assert rescued_count > 50


def test_soft_labels_match_reference():
    classes = [3, -2, 0, 99]
    for labels, grid, _ in iter_random_cases():
        reference = ReferenceBaselines(labels, **grid)
        counts = reference.map_cells(lambda cell, reference=reference: reference.count_labels(cell))
        fractions = [[cell[label] / cell.total() for cell in counts.flat] for label in classes]
        expected = np.array(fractions, np.float32).reshape(-1, *reference.shape)
        actual = md.baselines.soft_labels(labels, **grid, classes=classes)
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_nearest_exact_clamps_to_last_pixel():
    sampled_labels = [md.baselines.nearest_exact(range(5), factor).item() for factor in (5, 6, 7, 8, 100)]
    assert sampled_labels == [2, 3, 3, 4, 4]


@pytest.mark.parametrize("name", ["strided", "cell_center", "nearest_exact", "bilinear_argmax"])
def test_scalar_factor_equals_per_axis_factor(name):
    method = getattr(md.baselines, name)
    for (labels, _, _), factor in product(iter_random_cases(30), (1, 2, 3, 4, 9)):
        expected = method(labels, [factor] * labels.ndim)
        np.testing.assert_array_equal(method(labels, factor), expected, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "grid", [{"factor": 1}, {"factor": (2, 5)}, {"factor": 40}, {"shape": (100, 70)}, {"shape": (4, 3)}]
)
def test_max_pool_matches_scipy_on_large_map(grid, order):
    labels = np.asarray(np.random.default_rng(2).integers(-9999, 9999, (301, 323)), ">i2", order)
    target = md.baselines.max_pool(labels, **grid)
    cells = np.arange(target.size).reshape(target.shape)
    expected = ndimage.maximum(labels, md.upsample(cells, labels.shape, **grid), cells.ravel())
    np.testing.assert_array_equal(target.ravel(), expected)
    assert target.dtype == labels.dtype
    assert not np.shares_memory(target, labels)


def test_interpolating_baselines_match_scipy_zoom():
    labels = np.random.default_rng(1).integers(0, 4, (23, 31))
    zoom = {"zoom": (7 / 23, 9 / 31), "grid_mode": True, "mode": "nearest"}
    nearest = ndimage.zoom(labels, order=0, **zoom)
    np.testing.assert_array_equal(md.baselines.nearest_exact(labels, shape=(7, 9)), nearest)
    indicators = [ndimage.zoom(1.0 * (labels == label), order=1, **zoom) for label in range(4)]
    linear = np.round(indicators, 9).argmax(0)
    np.testing.assert_array_equal(md.baselines.bilinear_argmax(labels, shape=(7, 9)), linear)
