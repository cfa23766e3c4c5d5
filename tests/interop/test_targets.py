"""Training targets compared with StarDist's, and their use with PyTorch tensors."""

import numpy as np
import pytest
import torch
from stardist import polygons_to_label, star_dist
from torch.utils.data import default_collate

import generate
import matchdown as md
import reference_heads
from benches.common import maps

NUCLEI = maps.make_blobs((128, 160), 30, 14)
BOXES = generate.make_blocky_map(np.random.default_rng(0), (90, 101), 200, boxes=150)


def get_star_centers(stars, source_shape, factor):
    cell_centers = reference_heads.compute_cell_centers(source_shape, stars.assigned.shape, factor)
    return (cell_centers[stars.assigned] + stars.offsets[:, stars.assigned].T).astype(int)


@pytest.mark.parametrize("n_rays", [3, 12, 32, 64, 96])
@pytest.mark.parametrize("factor", [2, 8])
@pytest.mark.parametrize("labels", [NUCLEI, BOXES], ids=["nuclei", "boxes"])
def test_ray_distances_equal_stardist(labels, factor, n_rays):
    stars = md.targets.star_targets(labels, md.downsample(labels, factor), factor, n_rays=n_rays)
    expected = star_dist(labels, n_rays)[*get_star_centers(stars, labels.shape, factor).T]
    assert len(expected) > 50
    np.testing.assert_allclose(stars.distances[:, stars.assigned].T, expected, rtol=1e-6)


def test_decoded_polygons_equal_stardist():
    stars = md.targets.star_targets(NUCLEI, md.downsample(NUCLEI, 8))
    actual = md.targets.decode_stars(*stars[:3], NUCLEI.shape)
    rays = stars.distances[:, stars.assigned].T
    centers = get_star_centers(stars, NUCLEI.shape, 8)
    expected = polygons_to_label(rays, centers, NUCLEI.shape)
    np.testing.assert_array_equal(actual > 0, expected > 0)


def test_rescued_object_has_rays_unlike_stardist():
    labels = np.zeros((8, 8), np.uint16)
    labels[4:7, 4:7] = 1
    assert not star_dist(labels, grid=(8, 8)).any()
    assert md.targets.star_targets(labels, md.downsample(labels, 8)).distances.all()


def test_targets_collate_and_decoders_accept_tensors():
    labels = torch.from_numpy(NUCLEI.astype(np.int64))
    target = md.downsample(labels, 8)
    stars = md.targets.star_targets(labels, target)
    affinities = md.targets.affinity_targets(target)
    star_batch, affinity_batch = default_collate([(stars, affinities)] * 3)
    assert star_batch.distances.shape == (3, 32, 16, 20)
    np.testing.assert_array_equal(
        md.targets.decode_stars(*(field[0].requires_grad_() for field in star_batch[:3]), labels.shape),
        md.targets.decode_stars(*stars[:3], labels.shape),
    )
    np.testing.assert_array_equal(
        md.targets.decode_affinities(*(field[0].bfloat16() for field in affinity_batch[:2])),
        md.targets.decode_affinities(*affinities[:2]),
    )
