import numpy as np
import pytest

import generate
import matchdown as md
import reference
import reference_heads
import reference_owners
from benches.common import maps
from matchdown.targets import decode_stars, star_targets

LABELS = generate.make_blocky_map(np.random.default_rng(0), (21, 30), 9)
TARGET = md.downsample(LABELS, 4)
STARS = star_targets(LABELS, TARGET, 4)


def assert_stars_equal(stars, expected):
    for field, expected_field in zip(stars, expected, strict=True):
        np.testing.assert_array_equal(field, expected_field, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_star_targets_encode_owner_of_each_cell(seed):
    rng = np.random.default_rng(seed)
    labels = generate.make_blocky_map(rng, tuple(rng.integers(1, 20, 2)), rng.choice([3, 30]))
    grid = generate.make_grid_keywords(rng, labels.shape)
    n_rays = int(rng.choice([5, 8, 32]))
    options = generate.make_options(rng, 2)
    options = {name: options[name] for name in ("background", "regions", "connectivity") if name in options}
    target = [md.downsample, md.baselines.strided, md.baselines.majority][seed % 3](labels, **grid)
    problem = reference.Problem(labels, **grid, **options)
    owners = reference_owners.find_owners(
        problem, target, md.audit(labels, target, **grid, **options).regions["cell"]
    )

    stars = star_targets(np.asarray(labels, order="CF"[seed % 2]), target, n_rays=n_rays, **grid, **options)
    np.testing.assert_array_equal(stars.assigned, owners >= 0)
    np.testing.assert_array_equal(stars.probability, owners >= 0)
    assert not stars.offsets[:, owners < 0].any()
    assert not stars.distances[:, owners < 0].any()
    cell_centers = reference_heads.compute_cell_centers(labels.shape, target.shape, **grid)
    for owner in np.unique(owners[owners >= 0]):
        center = reference_heads.find_center_pixel(problem.masks[owner])
        cells = owners == owner
        assert abs(stars.offsets[:, cells].T + cell_centers[cells] - center).max() < 1e-4
        assert (
            abs(stars.distances[:, cells].T - reference_heads.cast_rays(labels, center, n_rays)).max() < 1e-4
        )


def test_star_targets_encode_full_contour_of_rescued_object():
    labels = np.zeros((8, 8), int)
    labels[4:7, 4:7] = 1
    stars = star_targets(labels, md.downsample(labels, 8), n_rays=4)
    assert stars.offsets.ravel().tolist() == [1.5, 1.5]
    assert stars.distances.ravel().tolist() == [1.5] * 4


def test_ring_center_is_a_ring_pixel():
    labels = np.pad(np.zeros((3, 3), int), 1, constant_values=1)
    assert star_targets(labels, [[1]]).offsets.ravel().tolist() == [-2, 0]


def test_cell_without_pixel_of_its_label_is_unassigned():
    stars = star_targets([[3, 3, 0, 0]], [[3, 3]])
    assert stars.probability.tolist() == [[1, 1]]
    assert stars.assigned.tolist() == [[True, False]]
    assert decode_stars(*stars[:3], (1, 4)).tolist() == [[1, 1, 0, 0]]


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: ids.astype("u1"),
        lambda ids: ids.astype(">i2"),
        lambda ids: ids.astype("f2"),
        lambda ids: np.where(ids, ids, -0.0),
        lambda ids: np.where(ids, ids - 100, 0),
        lambda ids: ids.astype("u8") << np.uint64(60),
        lambda ids: ids[::-1, ::-1].copy()[::-1, ::-1],
        np.asfortranarray,
        np.ndarray.tolist,
    ],
)
def test_star_targets_are_independent_of_dtype_ids_and_layout(convert):
    assert_stars_equal(star_targets(convert(LABELS), convert(TARGET), 4), STARS)


def test_star_targets_accept_different_target_dtype():
    assert_stars_equal(star_targets(LABELS.astype("u1"), TARGET.astype("f4"), 4), STARS)


def test_star_round_trip_splits_mask_into_components():
    mask = np.zeros((8, 16), bool)
    mask[1:4, 2:5] = mask[5:8, 6:13] = True
    actual = decode_stars(*star_targets(mask, md.downsample(mask, 4))[:3], mask.shape)
    np.testing.assert_array_equal(actual, md.label_regions(mask))


@pytest.mark.parametrize("source_shape", [(0, 8), (8, 0), (8, 8)])
def test_star_round_trip_accepts_maps_without_objects(source_shape):
    labels = np.zeros(source_shape, int)
    stars = star_targets(labels, md.downsample(labels, 4), 4)
    assert stars.distances.shape == (32, source_shape[0] // 4, source_shape[1] // 4)
    np.testing.assert_array_equal(decode_stars(*stars[:3], source_shape, 4), labels)


@pytest.mark.parametrize("seed", range(40))
def test_decode_stars_equals_reference(seed):
    rng = np.random.default_rng(seed)
    source_shape = tuple(rng.integers(1, 90, 2).tolist())
    grid = {"factor": 9} if seed % 2 else {"shape": tuple(-(-length // 11) for length in source_shape)}
    cells = md.downsample(np.zeros(source_shape), **grid).shape
    sizes = rng.choice([0.4, 4, 15, 60], cells, p=[0.2, 0.4, 0.35, 0.05])
    distances = sizes * rng.uniform(-0.2 if seed % 3 else 0.7, 1, (rng.choice([3, 8, 32]), *cells))
    prediction = (rng.random(cells), rng.normal(0, 6, (2, *cells)), distances, source_shape)
    options = grid | {"threshold": 0.3, "max_iou": rng.choice([0, 0.1, 0.4, 1])}
    np.testing.assert_array_equal(
        decode_stars(*prediction, **options), reference_heads.decode_stars(*prediction, **options)
    )


@pytest.mark.parametrize("factor", [2, 8, 16])
def test_star_round_trip_returns_all_retained_objects(factor):
    labels = maps.make_blobs((150, 203), 40, 12)
    target = md.downsample(labels, factor)
    actual = decode_stars(*star_targets(labels, target, factor)[:3], labels.shape, factor)
    retained_masks = [labels == label for label in np.unique(target)[1:]]
    assert actual.max() == len(retained_masks) > 30
    for mask in retained_masks:
        decoded_mask = actual == np.bincount(actual[mask]).argmax()
        assert (mask & decoded_mask).sum() / (mask | decoded_mask).sum() > 0.75


def test_decode_stars_prefers_smaller_polygon_on_tie():
    actual = decode_stars([[1, 1]], np.zeros((2, 1, 2)), np.full((8, 1, 2), [20, 1.2]), (5, 10))
    assert np.bincount(actual.ravel()).tolist() == [0, 5, 45]


def test_decode_stars_clips_polygons_to_source_shape():
    offsets = np.array([[[0, 3e38]], [[0, -3e38]]])
    assert (decode_stars([[1, 1]], offsets, np.full((8, 1, 2), [3e38, 5]), (5, 10)) == 1).all()


def test_decode_stars_ignores_values_below_threshold():
    offsets, distances = (np.where(STARS.assigned, field, np.nan) for field in STARS[1:3])
    np.testing.assert_array_equal(
        decode_stars(STARS.assigned, offsets, distances, LABELS.shape, 4),
        decode_stars(*STARS[:3], LABELS.shape, 4),
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"labels": LABELS[None]}, "labels must be one 2D map"),
        ({"labels": LABELS + 0.5}, "whole numbers"),
        ({"target": TARGET[1:]}, r"target has shape \(5, 8\)"),
        ({"target": np.where(TARGET, 77, 0)}, "target contains the label 77"),
        ({"labels": LABELS.astype("u1"), "target": TARGET + 256}, "labels, uint8, cannot represent"),
        ({"factor": None}, "pass the factor or shape"),
        ({"n_rays": 2}, "n_rays must be between 3 and 4096, not 2"),
        ({"labels": np.ones((1, 2**20 + 1), bool), "target": [[1]], "factor": None}, "limit is 1048576"),
    ],
)
def test_star_targets_reject_invalid_maps(overrides, message):
    with pytest.raises(ValueError, match=message):
        star_targets(**{"labels": LABELS, "target": TARGET, "factor": 4} | overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"probability": STARS.probability * 8 - 4}, "from -4 to 4: apply a sigmoid to logits"),
        ({"probability": STARS.probability * np.nan}, "from nan to nan"),
        ({"probability": STARS.probability[None]}, "probability must be one 2D map"),
        ({"offsets": np.moveaxis(STARS.offsets, 0, -1)}, "channels first"),
        ({"offsets": STARS.offsets * np.nan}, "offsets must be finite"),
        ({"distances": np.moveaxis(STARS.distances, 0, -1)}, r"not shape \(6, 8, 32\)"),
        ({"distances": np.full(STARS.distances.shape, 1e300)}, r"distances must be finite.* 1e\+300"),
        ({"source_shape": (1, 21, 30)}, r"source_shape must be \(rows, columns\)"),
        ({"factor": 2}, "this grid"),
        ({"threshold": 50}, "threshold must lie between 0 and 1, not 50"),
        ({"max_iou": -1}, "max_iou must lie between 0 and 1, not -1"),
    ],
)
def test_decode_stars_rejects_invalid_predictions(overrides, message):
    arguments = dict(zip(STARS._fields[:3], STARS, strict=False)) | {"source_shape": (21, 30), "factor": 4}
    with pytest.raises(ValueError, match=message):
        decode_stars(**arguments | overrides)
