"""Labels that span an axis."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import generate
import matchdown as md
from matchdown._api.compare import METHODS

IDS = generate.make_blocky_map(np.random.default_rng(0), (21, 26), 6)
# In the order of their codes, in which the last channel is the most significant.
COLORS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 9, 0], [7, 9, 0], [0, 0, 1], [128, 64, 128]])


def test_downsample_creates_no_new_color():
    image = np.uint8([[[9, 1, 1], [1, 9, 1]]])
    assert md.downsample(image, (1, 2), channel_axis=-1).tolist() == [[[9, 1, 1]]]
    for keywords in (
        {"factor": (1, 2), "axes": (0, 1)},
        {"factor": (1, 2, 1)},
        {"factor": (1, 2)},
        {"shape": (1, 1, 3)},
    ):
        with pytest.raises(ValueError, match=r"colour image.*channel_axis=-1.*axes=\(0, 1, 2\)"):
            md.downsample(image, **keywords)
    assert md.downsample(image, (1, 2, 1), axes=(0, 1, 2)).shape == (1, 1, 3)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "f8", "u8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_colors_match_ids(axis, order, dtype):
    def to_colors(ids):
        return np.asarray(np.moveaxis(COLORS[ids], -1, axis), dtype, order)

    for ties in ("even", "lowest"):
        target = md.downsample(to_colors(IDS), (2, 3), channel_axis=axis, ties=ties)
        assert_array_equal(target, to_colors(md.downsample(IDS, (2, 3), ties=ties)), strict=True)


@pytest.mark.parametrize("classes", [1, 3, 8, 9, 150])
@pytest.mark.parametrize("dtype", [bool, "f4"])
def test_one_hot_classes_match_class_indices(classes, dtype):
    def to_one_hot(ids):
        return (ids[:, None] == np.arange(1, classes + 1)[:, None, None]).astype(dtype)

    batch = np.random.default_rng(0).integers(0, classes + 1, (2, 20, 30))
    target = md.downsample(to_one_hot(batch), (2, 2), channel_axis=1, ties="lowest")
    assert_array_equal(target, to_one_hot(md.downsample(batch, (2, 2), ties="lowest")), strict=True)


@pytest.mark.parametrize("channel_count", [3, 12])
@pytest.mark.parametrize("axis", [0, 1])
def test_bool_channels_treat_nonzero_bytes_as_true(channel_count, axis):
    masks = np.random.default_rng(0).choice(np.uint8([0, 0, 0, 1, 2, 255]), (channel_count, 200))
    masks = np.moveaxis(masks, 0, axis).copy()
    targets = [md.downsample(variant, 4, channel_axis=axis) for variant in (masks.view(bool), masks > 0)]
    assert targets[0].tobytes() == targets[1].tobytes()


def test_codes_preserve_order_of_int64_channels():
    palette = np.random.default_rng(0).integers(-(2**63), 2**63, (400, 12))
    palette = palette[np.lexsort(palette.T)]
    ids = np.random.default_rng(1).integers(0, 400, 3000)
    options = {"background": None, "ties": "lowest"}
    assert_array_equal(
        md.downsample(palette[ids], 4, channel_axis=1, **options), palette[md.downsample(ids, 4, **options)]
    )


@pytest.mark.parametrize(
    ("color_options", "ids"),
    [
        ({"background": (128, 64, 128)}, {"background": 5}),
        ({"background": [(0, 0, 0), (7, 9, 0), (1, 2, 300)]}, {"background": (0, 3)}),
        ({"background": None, "ignore": 0}, {"background": None, "ignore": 0}),
        ({"ignore": COLORS[1:3]}, {"ignore": (1, 2)}),
        ({"priority": {(0, 0, 1): 2, (5, 5, 5): 3}}, {"priority": {4: 2}}),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_label_options_accept_colors(color_options, ids, order):
    target = md.downsample(np.asarray(COLORS[IDS], order=order), 7, channel_axis=-1, **color_options)
    assert_array_equal(target, COLORS[md.downsample(IDS, 7, **ids)])


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (9, 14), (2, 5, 6)])
@pytest.mark.parametrize("channel_count", [3, 4])
def test_packed_colors_match_general_encoding(shape, channel_count):
    image = np.random.default_rng(0).choice(np.uint8([0, 1, 255]), (*shape, channel_count))
    options = {"channel_axis": -1, "ties": "lowest", "background": 255}
    expected = md.downsample(image.astype(np.int16), (2, 2), **options).astype(np.uint8)
    assert_array_equal(md.downsample(image, (2, 2), **options), expected, strict=True)


@pytest.mark.parametrize("order", "CF")
def test_compare_and_audit_accept_colors(order):
    image = np.asarray(COLORS[IDS], order=order)
    reports, expected = md.compare(image, 9, channel_axis=-1), md.compare(IDS, 9)
    assert len(expected["majority"].lost_labels)
    for name, method in METHODS.items():
        assert_array_equal(method(image, 9, channel_axis=-1), COLORS[method(IDS, 9)])
        audited = md.audit(image, reports[name].target, 9, channel_axis=-1)
        # An audit does not know which regions a method gave up, so it is compared with another audit.
        expected_audit = md.audit(IDS, expected[name].target, 9)
        assert md.Totals.of(reports[name]) == md.Totals.of(expected[name])
        assert md.Totals.of(pickle.loads(pickle.dumps(audited))) == md.Totals.of(expected_audit)
        for report in (reports[name], pickle.loads(pickle.dumps(audited))):
            assert_array_equal(report.target, COLORS[expected[name].target])
            assert_array_equal(report.lost_labels, COLORS[expected[name].lost_labels])
            assert_array_equal(report.regions["label"], COLORS[expected[name].regions["label"]])


def test_other_entry_points_accept_colors():
    image = COLORS[IDS]
    assert_array_equal(md.label_regions(image, channel_axis=-1), md.label_regions(IDS))
    assert_array_equal(md.resize(image, (5, 40), channel_axis=-1), COLORS[md.resize(IDS, (5, 40))])
    assert_array_equal(
        md.upsample(image, (41, 52, 3), 2, channel_axis=-1), COLORS[md.upsample(IDS, (41, 52), 2)]
    )
    fractions = md.baselines.soft_labels(image, 4, channel_axis=-1, classes=COLORS)
    assert_array_equal(fractions, md.baselines.soft_labels(IDS, 4, classes=range(6)))


def test_audit_detects_color_absent_from_source():
    report = md.audit(np.uint8([[[9, 1, 1], [1, 9, 1]]]), [[[1, 1, 1]]], channel_axis=-1)
    assert (report.n_lost, report.agreement) == (2, 0)


def test_channel_axis_handles_empty_arrays():
    assert md.solve(np.zeros((0, 4, 3), "u1"), 2, channel_axis=-1).target.shape == (0, 2, 3)
    with pytest.raises(ValueError, match="an axis with channels"):
        md.downsample(np.zeros((4, 0)), 2, channel_axis=-1)
