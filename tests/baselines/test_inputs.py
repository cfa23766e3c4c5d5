"""Every baseline follows the input rules of `downsample`."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matchdown as md
from matchdown.baselines._prepare import REGION_OPTION_NAMES, RegionKeywords

LABELS = np.random.default_rng(0).choice(6, (11, 14), p=[0.5, 0.3, 0.05, 0.05, 0.05, 0.05])
GRIDS = [{"factor": 3}, {"factor": (2, 4)}, {"factor": 1}, {"shape": (4, 9)}]


@pytest.fixture(params=md.baselines.__all__)
def method(request):
    function = getattr(md.baselines, request.param)
    return partial(function, classes=range(6)) if is_soft_labels(function) else function


def is_soft_labels(method):
    return getattr(method, "func", method) is md.baselines.soft_labels


def make_unaligned_copy(labels):
    return np.frombuffer(b"\0" + labels.tobytes(), labels.dtype, offset=1).reshape(labels.shape)


@pytest.mark.parametrize("grid", GRIDS)
def test_baseline_ignores_dtype_and_layout(method, grid):
    expected = method(LABELS, **grid)
    variants = [LABELS.astype(dtype) for dtype in ("u1", "i2", ">u2", "u8", "f2", "f4", ">f8", np.longdouble)]
    variants += [
        np.asfortranarray(LABELS),
        LABELS[::-1, ::-1].copy()[::-1, ::-1],
        make_unaligned_copy(LABELS),
    ]
    variants += [LABELS.repeat(2, 1)[:, ::2], np.where(LABELS, LABELS, -0.0)]
    for labels in variants:
        labels.flags.writeable = False
        target = method(labels, **grid)
        assert_array_equal(target, expected)
        assert target.dtype == (np.float32 if is_soft_labels(method) else labels.dtype)
        assert not np.signbit(target).any()
        assert target.flags.writeable
        assert not np.shares_memory(target, labels)


def test_baseline_treats_nonzero_bool_bytes_as_true(method):
    target = method((LABELS * 51).astype(np.uint8).view(bool), 3)
    assert target.tobytes() == method(LABELS > 0, 3).tobytes()
    assert_array_equal(target, method(np.minimum(LABELS, 1), 3))


def test_baseline_preserves_uint64_ids(method):
    ids = np.array([0, 1, 2**53 + 1, 2**63, 2**64 - 2, 2**64 - 1], np.uint64)
    if is_soft_labels(method):
        assert_array_equal(method(ids[LABELS], 3, classes=ids), method(LABELS, 3))
    else:
        assert_array_equal(method(ids[LABELS], 3), ids[method(LABELS, 3)], strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("grid", [{"factor": (4, 2)}, {"shape": (5, 3)}])
def test_baseline_processes_batch_maps_independently(method, order, grid):
    stack = np.asarray(np.random.default_rng(1).integers(0, 6, (2, 7, 3, 9)), order=order)
    target = method(stack, axes=(-1, 1), **grid)
    for i, j in np.ndindex(2, 3):
        expected = method(stack[i, :, j], **{name: entries[::-1] for name, entries in grid.items()})
        assert_array_equal(target[..., i, :, j, :], expected)


@pytest.mark.parametrize(
    ("source", "arguments", "expected"),
    [
        ((0,), {"factor": 2}, (0,)),
        ((5, 0), {"factor": 2}, (3, 0)),
        ((0, 5), {"shape": (0, 2)}, (0, 2)),
        ((0, 4, 5), {"factor": 2, "axes": (1, 2)}, (0, 2, 3)),
    ],
)
def test_baseline_accepts_empty_arrays(method, source, arguments, expected):
    target = method(np.zeros(source, np.uint16), **arguments)
    assert target.shape == ((6, *expected) if is_soft_labels(method) else expected)


def test_baseline_accepts_all_background(method):
    target = method(np.zeros((4, 4), int), 2)
    assert_array_equal(target[0] - 1 if is_soft_labels(method) else target, np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("labels", "arguments"),
    [
        ([1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 1.0, 1.0], {"factor": 8}),
        ([1.0, np.nan], {"factor": 2}),
        (np.ma.array([1, 2]), {"factor": 2}),
        (["a"], {"factor": 1}),
        (np.zeros((4, 4, 3), np.uint8), {"factor": 2}),
        (np.zeros((2, 2, 2, 2)), {"factor": 2}),
        ([1, 2], {}),
        ([1, 2], {"factor": 0}),
        ([1, 2], {"factor": 1.5}),
        ([1, 2], {"shape": 3}),
        ([1, 2], {"factor": 2, "shape": 1}),
    ],
)
def test_baseline_raises_same_errors_as_downsample(method, labels, arguments):
    with pytest.raises((TypeError, ValueError)) as expected:
        md.downsample(labels, **arguments)
    with pytest.raises(expected.type) as raised:
        method(labels, **arguments)
    assert str(raised.value) == str(expected.value)


def test_baseline_rejects_unsupported_option(method):
    with pytest.raises(TypeError, match="kappa"):
        method(LABELS, 2, kappa=0.5)


def test_region_keywords_annotate_every_region_option():
    assert tuple(RegionKeywords.__annotations__) == REGION_OPTION_NAMES


def test_soft_labels_validates_classes():
    labels = np.array([255, 0], np.uint8)
    assert md.baselines.soft_labels(labels, 2, classes=[-1, 255, 256]).tolist() == [[0], [0.5], [0]]
    assert md.baselines.soft_labels(labels, 2, classes=[]).shape == (0, 1)
    with pytest.raises(TypeError, match=r"classes must list the labels, such as range\(3\), not 2"):
        md.baselines.soft_labels(labels, 2, classes=2)
    with pytest.raises(ValueError, match="each label once"):
        md.baselines.soft_labels(labels, 2, classes=[1, 1])
