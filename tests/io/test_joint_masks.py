import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown.io._datasets.joint_masks import JointMasks


def combine_masks(files):
    joint_masks = JointMasks(files[0])
    for index, file in enumerate(files):
        joint_masks.add_mask(str(index), file)
    return joint_masks


@pytest.mark.parametrize(("mask_count", "density"), [(1, 0), (1, 1), (3, 0), (3, 1), (40, 0.02), (300, 0.3)])
def test_overlapping_masks_round_trip(mask_count, density):
    masks = (np.random.default_rng(0).random((mask_count, 20, 30)) < density) * np.uint8(255)
    joint_masks = combine_masks([md.io.LabelFile(mask) for mask in masks])
    codes = joint_masks.to_label_file().labels
    for index, mask in enumerate(masks):
        assert_array_equal(joint_masks.extract_mask(codes, index), mask, strict=True)
    for column in range(30):
        expected = "+".join(map(str, np.flatnonzero(masks[:, 0, column])))
        assert joint_masks.get_code_name(codes[0, column]) == expected


@pytest.mark.parametrize("spacings", [[(1, 1), (5, 5)], [None, (1, 1), (5, 5)]])
def test_different_spacings_are_refused(spacings):
    with pytest.raises(ValueError, match=r"has the spacing 5 x 5, and \d has 1 x 1"):
        combine_masks([md.io.LabelFile(np.ones((4, 4), "u1"), spacing=spacing) for spacing in spacings])


def test_rounded_or_absent_spacing_is_accepted():
    spacings = [(0.1, 0.1), np.float32([0.1, 0.1]), None]
    joint_masks = combine_masks(
        [md.io.LabelFile(np.ones((4, 4), "u1"), spacing=spacing) for spacing in spacings]
    )
    assert joint_masks.to_label_file().spacing == (0.1, 0.1)
