"""A file's nodata labels, in `apply_nodata` and in `resample`."""

import numpy as np
import pytest

import matchdown as md
from matchdown.io import LabelFile
from matchdown.io._nodata import apply_nodata


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, {"background": (), "ignore": (255,)}),
        ({"ignore": 7, "background": 0}, {"background": 0, "ignore": (7, 255)}),
        ({"ignore": [255], "kappa": 0.5}, {"background": (), "ignore": (255,), "kappa": 0.5}),
        (
            {"ignore": (1, 2), "channel_axis": 0},
            {"background": (), "ignore": ((1, 2), (255, 255)), "channel_axis": 0},
        ),
    ],
)
def test_apply_nodata_extends_ignore_and_is_idempotent(keywords, expected):
    file = LabelFile(np.zeros((2, 4, 4), np.uint8), nodata=(255,))
    assert apply_nodata(file, keywords) == apply_nodata(file, expected) == expected


def test_apply_nodata_keeps_keywords_without_nodata():
    assert apply_nodata(LabelFile(np.zeros(2)), {"ignore": 7}) == {"ignore": 7}


@pytest.mark.parametrize("spacing", [3, 2.5])
def test_resample_ignores_nodata_and_keeps_label_zero(spacing):
    labels = np.ones((12, 12), np.uint8)
    labels[:, 7:] = 255
    labels[1, 1] = 0
    file = LabelFile(labels, spacing=(1, 1), nodata=(255,))
    expected = md.resample(LabelFile(labels, spacing=(1, 1)), spacing=spacing, ignore=255, background=None)
    assert expected.labels[0, 0] == 0
    np.testing.assert_array_equal(md.resample(file, spacing=spacing).labels, expected.labels)
    np.testing.assert_array_equal(md.solve_resample(file, spacing=spacing).target, expected.labels)
    assert md.resample(file, spacing=spacing, background=0).labels[0, 0] == 1
