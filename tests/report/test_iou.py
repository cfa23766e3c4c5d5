"""A report's IoU columns against their definitions."""

from itertools import product

import numpy as np
import pytest

import matchdown as md


def iter_small_cases(case_count=150):
    """Yield maps of region ids with 1 to 3 axes, in either order, on grids of at most 12 cells."""
    rng = np.random.default_rng(0)
    for index in range(case_count):
        target_shape = np.array([(11,), (3, 4), (2, 3, 2)][index % 3])
        factor = rng.integers(1, 5, len(target_shape))
        source_shape = target_shape * factor - rng.integers(0, factor)
        labels = rng.choice(5, source_shape, p=rng.dirichlet(np.full(5, 0.7)))
        if index % 4 == 0:  # Sorting creates large regions, which fill whole cells.
            labels = np.sort(labels, axis=None).reshape(source_shape)
        grid = {"factor": factor} if rng.random() < 0.6 else {"shape": target_shape}
        ids = md.label_regions(labels) if rng.random() < 0.5 else labels
        yield np.asfortranarray(ids) if index % 2 else ids, grid


def test_iou_bound_equals_maximum_over_cell_unions():
    bounds = []
    for ids, grid in iter_small_cases():
        report = md.solve(ids, **grid, regions="labels")
        cell_count = report.target.size
        cell_indices = md.upsample(
            np.arange(cell_count).reshape(report.target.shape), ids.shape, **grid
        ).ravel()
        unions = np.array(list(product((0, 1), repeat=cell_count)))
        for label, bound in zip(report.regions["label"], report.regions["iou_bound"], strict=True):
            mask = ids.ravel() == label
            inside, outside = (
                unions @ np.bincount(cell_indices[part], minlength=cell_count) for part in (mask, ~mask)
            )
            assert bound == (inside / (mask.sum() + outside)).max()
            bounds.append(bound)
    assert np.histogram(bounds, 4, (0, 1))[0].min() > 20


@pytest.mark.parametrize("method", [md.downsample, md.baselines.strided, md.baselines.max_pool])
def test_iou_matches_upsampled_target(method):
    for ids, grid in iter_small_cases(60):
        target = method(ids, **grid)
        table = md.audit(ids, target, **grid, regions="labels").regions
        upsampled = md.upsample(target, ids.shape, **grid)
        pairs = [(ids == label, upsampled == label) for label in table["label"]]
        assert table["iou"].tolist() == [(mask & cover).sum() / (mask | cover).sum() for mask, cover in pairs]
        assert (table["iou"] <= table["iou_bound"]).all()


def test_iou_separates_regions_with_same_label():
    table = md.audit([1, 1, 1, 0, 0, 1, 0, 0], [1, 0, 1, 0]).regions
    assert table["iou"].tolist() == [2 / 3, 1 / 2]
    assert table["iou_bound"].tolist() == [3 / 4, 1 / 2]


def test_majority_keeps_reachable_regions_with_unique_ids():
    reachable_count = 0
    for ids, grid in iter_small_cases():
        table = md.audit(ids, md.baselines.majority(ids, **grid), **grid, regions="labels").regions
        assert table["kept"][table["iou_bound"] > 0.5].all()
        reachable_count += (table["iou_bound"] > 0.5).sum()
    assert reachable_count > 100
