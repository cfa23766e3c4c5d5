import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown.adapters import DownsampleSegForDSTransform


def compute_targets(segmentation, scales, ignore_label=None, **options):
    transform = DownsampleSegForDSTransform(scales, ignore_label=ignore_label, **options)
    return pickle.loads(pickle.dumps(transform))(segmentation=segmentation)["segmentation"]


def make_class_map(shape, class_count, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.integers(1, class_count + 1, shape) * (rng.random(shape) < 0.2)).astype(np.int16)


def test_levels_equal_downsample_for_unsorted_scales():
    segmentation = make_class_map((2, 5, 14, 12), 3)
    scales = [0.5, 1, [0.4, 0.5, 0.25], np.array([0.5, 0.5, 0.5]), (0.2, 0.25, 0.25)]
    shapes = [(2, 7, 6), (5, 14, 12), (2, 7, 3), (2, 7, 6), (1, 4, 3)]
    levels = compute_targets(segmentation, scales, min_area=2)
    assert levels[1] is segmentation
    for level, shape in zip(levels, shapes, strict=True):
        expected = md.downsample(segmentation, shape=shape, axes=(1, 2, 3), min_area=2, kappa=1 / 8)
        assert_array_equal(level, expected, strict=True)


def test_transform_passes_other_entries_through():
    transform = DownsampleSegForDSTransform([0.5], ignore_label=None)
    image = object()
    assert transform(image=image, segmentation=make_class_map((1, 4), 1))["image"] is image
    assert transform(image=image, segmentation=None) == {"image": image, "segmentation": None}


def test_ignored_pixels_are_not_rescued_but_enclosed_objects_are():
    segmentation = np.array([[3, 0, 0, 0, 1, 3, 3, 3, 3, 3, 3, 3]])
    assert compute_targets(segmentation, [0.25], ignore_label=3)[0].tolist() == [[0, 1, 3]]
    assert compute_targets(segmentation, [0.25], ignore_label=3, background=None)[0].tolist() == [[0, 1, 3]]


def test_scribbles_stay_supervised():
    segmentation = np.full((1, 16, 16), 2)
    segmentation[0, 3] = 0
    segmentation[0, 8] = 1
    assert compute_targets(segmentation, [0.25], ignore_label=2)[0][0].tolist() == [
        [label] * 4 for label in (0, 2, 1, 2)
    ]


def test_sparse_annotation_keeps_foreground_fraction():
    rows, columns = np.ogrid[:64, :64]
    segmentation = np.full((1, 32, 64, 64), 2)
    segmentation[0, [1, 9, 18, 27]] = (rows - 30) ** 2 + (columns - 27) ** 2 < 13.5**2
    for level in compute_targets(segmentation, [1, 0.5, 0.25], ignore_label=2):
        assert level[level != 2].mean() == pytest.approx(0.14, abs=0.01)


def test_default_kappa_skips_small_overlaps():
    segmentation = np.zeros((1, 8, 16), int)
    segmentation[0, :2, :4] = segmentation[0, :2, 9:12] = 1
    assert compute_targets(segmentation, [1 / 8])[0].tolist() == [[[1, 0]]]
    assert compute_targets(segmentation, [1 / 8], kappa=0)[0].tolist() == [[[1, 1]]]


@pytest.mark.parametrize("ignore_label", [None, 4])
@pytest.mark.parametrize("seed", range(5))
def test_nested_region_channels_match_label_targets(ignore_label, seed):
    def to_region_channels(labels):
        masks = [np.isin(labels, region) for region in ([1, 2, 3], [2, 3], [3], [4])]
        return np.concatenate(masks if ignore_label else masks[:3])

    labels = make_class_map((1, 8, 16, 16), ignore_label or 3, seed)
    labels[:, :, :7] = ignore_label or 1
    levels = compute_targets(to_region_channels(labels), [0.5, 0.25], ignore_label)
    for level, expected in zip(levels, compute_targets(labels, [0.5, 0.25], ignore_label), strict=True):
        assert_array_equal(level, to_region_channels(expected), strict=True)


@pytest.mark.parametrize("n_channels", [1, 9, 130])
def test_cell_channels_equal_those_of_a_source_pixel(n_channels):
    masks = np.random.default_rng(0).random((n_channels, 400)) < 0.3
    (level,) = compute_targets(masks, [0.25])
    assert (masks.reshape(n_channels, 100, 4) == level[..., None]).all(0).any(1).all()


def test_channels_without_background_match_label_targets():
    labels = np.random.default_rng(0).integers(1, 42, (1, 400))
    (level,) = compute_targets(labels == np.arange(1, 42)[:, None], [0.25], ignore_label=41)
    assert_array_equal(
        level, compute_targets(labels, [0.25], ignore_label=41)[0] == np.arange(1, 42)[:, None]
    )


def test_transform_accepts_empty_channel():
    masks = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]], bool)
    assert compute_targets(masks, [0.25], ignore_label=3)[0].tolist() == [[False], [True], [False]]


def test_constructor_rejects_invalid_option():
    with pytest.raises(ValueError, match="kappa must lie between"):
        DownsampleSegForDSTransform([0.5], ignore_label=None, kappa=2)


def test_constructor_requires_ignore_label():
    with pytest.raises(TypeError, match="ignore_label"):
        DownsampleSegForDSTransform([1, 0.5])


@pytest.mark.parametrize(
    ("segmentation", "scale", "options", "message"),
    [
        (np.zeros((1, 4, 4), int), 2, {}, "ds_scales must be a fraction"),
        (np.zeros((1, 4, 4), int), [0.5] * 3, {}, "one for each axis"),
        (np.zeros((2, 1, 4, 4, 4), int), 0.5, {}, "must be one sample"),
        (np.zeros((2, 4, 4), bool), 0.5, {"priority": {1: 2}}, "priority cannot be used with bool"),
    ],
)
def test_transform_rejects_invalid_input(segmentation, scale, options, message):
    with pytest.raises(ValueError, match=message):
        compute_targets(segmentation, [scale], **options)


def test_adapters_import_no_framework():
    script = (
        "import sys, matchdown as md;"
        "md.adapters.DownsampleSegForDSTransform([0.5], ignore_label=2)(segmentation=[[0, 1]]);"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "matchdown.adapters" in imported
    assert not {"torch", "batchgeneratorsv2", "nnunetv2", "tinybrain", "xarray"} & set(imported)
