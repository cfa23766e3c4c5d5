import itertools

import numpy as np
import pytest
from scipy import ndimage

import generate
import matchdown as md
import reference
import reference_blobs


def count_components(mask, connectivity=None):
    return len(reference_blobs.find_components(np.asarray(mask) != 0, connectivity or np.ndim(mask)))


def get_blob_counts(report):
    return report.n_merged, report.n_fragments


@pytest.mark.parametrize("seed", range(120))
def test_audit_blob_counts_match_reference(seed):
    labels, keywords = generate.make_problem(seed)
    problem, exact = reference.Problem(labels, **keywords), md.downsample(labels, **keywords)
    for target in (exact, np.roll(exact, 1)):
        source = np.asfortranarray(labels) if seed % 2 else labels
        assert get_blob_counts(md.audit(source, target, **keywords)) == reference_blobs.count_blobs(
            problem, target, keywords
        )


def test_audit_allows_source_piece_count_with_regions_labels():
    labels = [1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 0, 1]
    assert get_blob_counts(md.audit(labels, [1, 0, 1, 1, 1, 1], regions="labels")) == (0, 0)
    assert get_blob_counts(md.audit(labels, [1, 0, 1, 0, 1, 0], regions="labels")) == (0, 1)
    assert get_blob_counts(md.audit(labels, [1, 0, 1, 1, 1, 1])) == (1, 0)


def make_tube(width):
    angles = np.linspace(0, 5 * np.pi, 3000)
    corners = np.stack([60 + 40 * np.cos(angles), 60 + 40 * np.sin(angles), 8 + 6.5 * angles]).astype(int)
    mask = np.zeros((120, 120, 120), np.uint8)
    for offset in itertools.product(range(width), repeat=3):
        mask[tuple(corners + np.reshape(offset, (3, 1)))] = 1
    return mask


def make_crack():
    x = np.arange(256)
    mask = np.zeros((128, 256), np.uint8)
    for row in (0, 1):
        mask[(60 + 14 * np.sin(x / 17) + 3 * np.sin(x / 31)).astype(int) + row, x] = 1
    return mask


def make_rods():
    mask = np.zeros((30, 48), np.uint8)
    for rod in range(6):
        mask[3:27, 3 + 7 * rod : 9 + 7 * rod] = 1
    return mask


def make_outlined_areas():
    mask = np.ones((64, 128), np.uint8)
    mask[30] = mask[:, [29, 62, 97]] = 0
    return mask


@pytest.mark.parametrize(
    ("labels", "keywords", "object_count"),
    [
        (make_tube(2), {"shape": (48, 48, 30)}, 1),
        (make_tube(3), {"shape": (48, 48, 30)}, 1),
        (make_tube(4), {"shape": (48, 48, 30)}, 1),
        (make_crack(), {"factor": 4}, 1),
        (make_rods(), {"factor": 3}, 6),
        (make_outlined_areas(), {"factor": 4, "connectivity": 1}, 8),
    ],
    ids=["tube of 2", "tube of 3", "tube of 4", "crack", "rods", "areas"],
)
@pytest.mark.parametrize("repair", [False, True])
def test_intact_preserves_object_count(labels, keywords, object_count, repair):
    connectivity = keywords.get("connectivity")
    assert (
        count_components(labels, connectivity)
        == object_count
        != count_components(md.downsample(labels, **keywords), connectivity)
    )
    report = md.solve(labels, intact=True, repair=repair, **keywords)
    assert count_components(report.target, connectivity) == object_count
    assert (report.n_lost, *get_blob_counts(report)) == (0, 0, 0)


def test_intact_keeps_connected_target_unchanged():
    default_target = md.downsample(make_tube(6), shape=(48, 48, 30))
    assert count_components(default_target) == 1
    assert np.array_equal(md.downsample(make_tube(6), shape=(48, 48, 30), intact=True), default_target)


@pytest.mark.parametrize("regions", ["components", "labels"])
def test_intact_connects_fragments_without_erasing(regions):
    default_target, intact = (
        md.downsample(make_crack(), 4, regions=regions, intact=flag) for flag in (False, True)
    )
    assert count_components(intact) == 1
    assert (intact >= default_target).all()


def make_dumbbell(neck=0):
    """Return two squares, joined through two cells: by one pixel in four above, and by two below."""
    labels = np.full((8, 12), neck, np.uint8)
    labels[:, :4] = labels[:, 8:] = labels[1] = labels[5] = labels[6, 4:7] = 1
    return labels


def test_intact_chooses_minimum_cost_path():
    assert md.downsample(make_dumbbell(), 4).tolist() == [[1, 0, 1], [1, 0, 1]]
    assert md.downsample(make_dumbbell(), 4, intact=True).tolist() == [[1, 0, 1], [1, 1, 1]]


def test_intact_respects_kappa_and_max_changed():
    for limit in ({"kappa": 0.5}, {"max_changed": 0}):
        assert md.solve(make_dumbbell(), 4, intact=True, **limit).n_fragments == 1
    assert md.solve(make_dumbbell(), 4, intact=True, kappa=0.4, max_changed=0.1).n_fragments == 0


def test_intact_erases_unreachable_fragment():
    labels = np.zeros((4, 16), np.uint8)
    labels[:, :8] = labels[1] = labels[:, 14:] = 1
    assert md.downsample(labels, 4).tolist() == [[1, 1, 0, 1]]
    assert md.downsample(labels, 4, kappa=0.3, intact=True).tolist() == [[1, 1, 0, 0]]


def test_intact_erases_blob_of_specks():
    labels = [1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 0]
    assert get_blob_counts(md.solve(labels, 3, min_area=3)) == (0, 1)
    assert md.downsample(labels, 3, min_area=3, intact=True).tolist() == [1, 1, 0, 0]


def test_intact_does_not_open_ignored_gap():
    labels = np.array([1, 1, 1, 1, 1, 9, 1, 1, 1, 1, 1, 1])
    assert md.downsample(labels, 3, background=9, intact=True).tolist() == [1, 9, 1, 1]
    assert md.downsample(labels, 3, ignore=9, intact=True).tolist() == [1, 1, 1, 1]


def test_intact_separates_regions_without_background():
    labels = ndimage.binary_dilation(make_crack()).astype(np.uint8)[:, :64]
    target = md.downsample(labels, 8, background=None, connectivity=1, intact=True)
    assert (count_components(target == 1, 1), count_components(target == 0, 1)) == (1, 2)


def test_intact_connects_long_line():
    labels = np.zeros((4, 40_000), np.uint8)
    labels[1] = labels[:, np.arange(40_000) % 16 < 4] = 1
    assert md.downsample(labels, 4, intact=True)[0, :-3].all()


def test_intact_approximates_exhaustive_search():
    removable_count = removed_count = 0
    for seed in range(60):
        labels = (np.random.default_rng(seed).random((6, 9)) < 0.3).astype(np.uint8)
        targets = (
            np.reshape(flat, (2, 3)) for flat in itertools.product(*reference.Problem(labels, 3).votes)
        )
        reports = (md.audit(labels, target, large_first=False) for target in targets)
        minimum = min(
            sum(get_blob_counts(report)) for report in reports if report.n_lost == report.lower_bound
        )
        before, after = (
            sum(get_blob_counts(md.solve(labels, 3, large_first=False, intact=flag)))
            for flag in (False, True)
        )
        assert after >= minimum
        removable_count, removed_count = removable_count + before - minimum, removed_count + before - after
    assert removed_count >= 0.9 * removable_count > 10
