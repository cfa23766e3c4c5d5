"""`compare` counts the same losses as an in-memory audit."""

import numpy as np
import pytest

import matchdown as md
from matchdown._chunked import blocks
from matchdown.io.stores import compare
from ome_stores import generate_speckled_labels, write_image


@pytest.mark.parametrize("seed", range(12))
def test_compare_matches_in_memory_audit(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", 4000)
    labels = generate_speckled_labels([(45, 52), (9, 20, 23)][seed % 2], seed) % [7, 300, 3][seed % 3]
    options = {"regions": ["components", "labels"][seed % 4 == 3], "connectivity": 1 + seed // 6}
    stretched = tuple(n * 2 // 7 for n in labels.shape)
    grids = [{"factor": 2}, {"shape": stretched}, {"factor": 8}]
    method = [md.baselines.majority, md.baselines.nearest][seed // 2 % 2]
    targets = [method(labels, **grid) for grid in grids]
    scales = [[2] * labels.ndim, np.divide(labels.shape, stretched).tolist(), [8] * labels.ndim]
    stored = zip([labels, *targets], ({"scale": s} for s in [[1] * labels.ndim, *scales]), strict=True)
    layout = {"order": "CF"[seed % 5 % 2], "chunks": (4,) * labels.ndim}
    store = write_image(tmp_path / "in", "0.4", "zyx"[-labels.ndim :], list(stored), **layout)
    for losses, target, grid in zip(compare(store, **options), targets, grids, strict=True):
        audit = md.audit(labels, target, **grid, **options)
        assert (losses.n_regions, losses.n_lost, losses.lower_bound) == (
            audit.n_regions,
            audit.n_lost,
            audit.lower_bound,
        )
        exact = md.solve(labels, **grid, **options, preserve="auto")
        assert (losses.n_lost_by_matchdown, losses.preserve) == (exact.n_lost, exact.preserve)
        cell_sizes = exact.grid.cell_sizes()
        assert losses.n_object_pixels == np.count_nonzero(labels)
        assert losses.n_target_object_pixels == cell_sizes[target != 0].sum()
        assert losses.n_target_object_pixels_by_matchdown == cell_sizes[exact.target != 0].sum()
        assert set(audit.lost_labels) <= set(losses.lost_labels)


def test_compare_treats_cropped_cells_as_background(tmp_path):
    labels = np.zeros((4, 5), "u1")
    labels[:2, :2] = 1
    labels[:, 4] = 2
    stored = [(labels, {"scale": [1, 1]}), (labels[::2, :4:2], {"scale": [2, 2]})]
    (level,) = compare(write_image(tmp_path / "in", "0.5", "yx", stored))
    assert (level.path, level.n_lost, level.lower_bound, level.lost_labels.tolist()) == ("s1", 1, 0, [2])
