import tracemalloc

import numpy as np
import pytest

import generate
import matchdown as md

INTEGERS = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"]
LABEL_MAP = generate.make_blocky_map(np.random.default_rng(0), (23, 150), 9)


def make_unaligned(labels):
    memory = np.empty(labels.nbytes + 1, np.uint8)[1:].view(labels.dtype).reshape(labels.shape)
    memory[...] = labels
    return memory


def make_read_only(labels):
    labels = labels.copy()
    labels.flags.writeable = False
    return labels


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "sliced": lambda labels: np.repeat(labels, 2, axis=-1)[..., ::2],
    "reversed": lambda labels: np.flip(np.flip(labels).copy()),
    "rolled axes": lambda labels: np.moveaxis(np.moveaxis(labels, 0, -1).copy(), -1, 0),
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "big-endian": lambda labels: labels.astype(labels.dtype.newbyteorder(">")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [*INTEGERS, "f2", "f4", "f8", "longdouble"])
def test_target_is_independent_of_dtype_and_layout(dtype, layout):
    for seed in range(6):
        labels, options = generate.make_problem(seed, pixels=20_000)
        labels = labels - 2 * (np.dtype(dtype).kind != "u")
        variant = LAYOUTS[layout](labels.astype(dtype))
        target = md.downsample(variant, **options)
        assert target.dtype == variant.dtype
        np.testing.assert_array_equal(target, md.downsample(labels, **options))
        np.testing.assert_array_equal(variant, labels)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_ids_at_dtype_limits_are_preserved(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ids = np.array([low, low + 1, low + 2, low + 3, 5, high - 3, high - 2, high - 1, high], dtype)
    target = md.downsample(ids[LABEL_MAP], 2, background=high, priority={low: 1})
    np.testing.assert_array_equal(target, ids[md.downsample(LABEL_MAP, 2, background=8, priority={0: 1})])


def test_options_ignore_labels_outside_dtype_range():
    target = md.downsample(LABEL_MAP.astype("u1"), 4, background=[256, -255], priority={258: 1, 2**70: 1})
    np.testing.assert_array_equal(target, md.downsample(LABEL_MAP, 4, background=None))


def test_negative_zero_equals_zero():
    signs = np.random.default_rng(0).choice([-0.0, 0.0], LABEL_MAP.shape)
    np.testing.assert_array_equal(
        md.downsample(np.where(LABEL_MAP, LABEL_MAP, signs), 4), md.downsample(LABEL_MAP, 4)
    )


def test_bool_array_treats_nonzero_bytes_as_true():
    target = md.downsample((LABEL_MAP * 31).astype("u1").view(bool), 4)
    assert target.dtype == bool
    np.testing.assert_array_equal(target.view("u1"), md.downsample(np.sign(LABEL_MAP), 4))


def test_broadcast_array_is_accepted():
    labels = np.broadcast_to(LABEL_MAP[5], (9, 150))
    np.testing.assert_array_equal(md.downsample(labels, 4), md.downsample(labels.copy(), 4))


@pytest.mark.parametrize("order", "CF")
def test_contiguous_array_is_not_copied(order):
    labels = np.zeros((512, 512), "i4", order)
    tracemalloc.start()
    md.downsample(labels, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes / 10


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(-2, -1), (0, 1), (3, 1), (2,), (0, 3, 2)])
def test_batch_axes_hold_independent_maps(axes, order):
    labels = np.asarray(np.random.default_rng(0).integers(0, 4, (4, 5, 6, 7)), order=order)
    factor = (2, 3, 4)[: len(axes)]
    # Ties follow the array's own order of axes, whatever the order in `axes`.
    spatial, factors = zip(*sorted(zip([axis % 4 for axis in axes], factor, strict=True)), strict=True)
    last = range(-len(axes), 0)
    maps, targets = (
        np.moveaxis(x, spatial, last) for x in (labels, md.downsample(labels, factor, axes=axes))
    )
    for index in np.ndindex(maps.shape[: -len(axes)]):
        np.testing.assert_array_equal(targets[index], md.downsample(maps[index], factors))


def test_short_factor_or_shape_selects_last_axes():
    batch = np.random.default_rng(0).integers(0, 4, (2, 3, 8, 10))
    expected = md.downsample(batch, 2, axes=(2, 3))
    for target in (
        md.downsample(batch, (2, 2)),
        md.downsample(batch, shape=(4, 5)),
        md.pyramid(batch, [(2, 2), 4])[0],
        md.audit(batch, expected, (2, 2)).target,
        md.compare(batch, (2, 2))["matchdown"].target,
    ):
        np.testing.assert_array_equal(target, expected)
    assert md.upsample(expected, batch.shape, (2, 2)).shape == batch.shape
    assert md.downsample(batch[0], (2,)).shape == (3, 8, 5)


def test_video_keeps_moving_object_in_every_frame():
    video = np.zeros((30, 64, 64), "u1")
    for frame in range(30):
        video[frame, 9:11, frame : frame + 2] = 1
    assert md.downsample(video, (8, 8)).any(axis=(1, 2)).all()
    majority = md.compare(video, (8, 8), methods=["majority"])["majority"]
    assert majority.lost_by_map.tolist() == [1] * 30
    assert "losses in 30 of 30 maps" in repr(majority)


@pytest.mark.parametrize("call", [md.downsample, md.solve, md.baselines.strided, md.resize])
def test_image_with_affine_is_rejected(call):
    with pytest.raises(TypeError, match=r"a LabelFile has a position in space.*resample"):
        call(md.io.LabelFile(LABEL_MAP, spacing=(1, 1)), (2, 2))


@pytest.mark.parametrize(
    ("source", "axes", "expected"),
    [
        ((0,), None, (0,)),
        ((0, 9), None, (0, 5)),
        ((0, 4, 4), (1, 2), (0, 2, 2)),
        ((1, 1, 1), None, (1, 1, 1)),
    ],
)
def test_empty_and_single_pixel_arrays_are_accepted(source, axes, expected):
    labels = np.zeros(source, "i2")
    assert md.downsample(labels, 2, axes=axes).shape == expected
    assert md.solve(labels, 2, axes=axes).n_regions == 0


def test_factor_may_exceed_map_shape():
    assert md.downsample([[0, 7], [0, 0]], 10**30).tolist() == [[7]]


@pytest.mark.parametrize(
    ("labels", "options", "error", "message"),
    [
        ([0.5, 1], {}, ValueError, "whole numbers.*0.5"),
        ([np.nan, 1], {}, ValueError, "NaN"),
        ([np.inf, 1], {}, ValueError, "inf"),
        (["a"], {}, TypeError, "labels must hold"),
        ([1j], {}, TypeError, "complex"),
        (3, {}, ValueError, "at least one axis"),
        (np.ma.array([1, 2]), {}, TypeError, "masked"),
        (np.zeros((8, 8, 3), "u1"), {}, ValueError, r"colour image.*axes=\(0, 1, 2\)"),
        (np.zeros((2, 2, 2, 2)), {}, ValueError, "needs axes"),
        (LABEL_MAP, {"factor": 0}, ValueError, "factor must be 1 or more, not 0"),
        (LABEL_MAP, {"factor": 2.5}, ValueError, "factor.*2.5"),
        (LABEL_MAP, {"factor": "2"}, TypeError, "factor.*'2'"),
        (LABEL_MAP, {"factor": (2, 2, 2)}, ValueError, "factor must have one entry"),
        (LABEL_MAP, {"factor": None}, ValueError, "one of factor and shape"),
        (LABEL_MAP, {"shape": (2, 2)}, ValueError, "one of factor and shape"),
        (LABEL_MAP, {"factor": None, "shape": (24, 2)}, ValueError, "shape must lie between"),
        (LABEL_MAP, {"factor": None, "shape": (0, 2)}, ValueError, "shape must lie between"),
        (LABEL_MAP, {"axes": (0, 2)}, ValueError, "axes must lie between"),
        (LABEL_MAP, {"axes": (1, -1)}, ValueError, "different axes"),
        (LABEL_MAP, {"background": 0.5}, ValueError, "background"),
        (LABEL_MAP, {"priority": [1]}, TypeError, "priority"),
        (LABEL_MAP, {"priority": {1: np.nan}}, ValueError, "priority.*NaN"),
        (LABEL_MAP, {"regions": "blobs"}, ValueError, "regions.*'blobs'"),
        (LABEL_MAP, {"connectivity": 3}, ValueError, "between 1 and 2.*3"),
        (LABEL_MAP, {"min_area": -1}, ValueError, "min_area"),
        (LABEL_MAP, {"kappa": 1.5}, ValueError, "kappa.*1.5"),
        (LABEL_MAP, {"kappa": np.nan}, ValueError, "kappa"),
        (LABEL_MAP, {"large_first": "no"}, TypeError, "large_first"),
        (LABEL_MAP, {"large_first": 1}, TypeError, "large_first"),
        (LABEL_MAP, {"ties": "odd"}, ValueError, "ties must be 'even' or 'lowest', not 'odd'"),
        (LABEL_MAP, {"ignore": 0.5}, ValueError, "ignore"),
        (LABEL_MAP, {"max_changed": 2}, ValueError, "max_changed must lie between 0 and 1"),
        (LABEL_MAP, {"intact": None}, TypeError, "intact"),
        (LABEL_MAP, {"background": [(1, 2, 3)]}, ValueError, "background.*needs channel_axis"),
        (LABEL_MAP, {"channel_axis": 2}, ValueError, "channel_axis must name one"),
        (LABEL_MAP, {"channel_axis": 0, "axes": (0, 1)}, ValueError, "must not include channel_axis"),
        (
            LABEL_MAP,
            {"channel_axis": 0, "ignore": (1, 2)},
            ValueError,
            "ignore must have a value for each of 23",
        ),
        ([[0.5, 1]], {"channel_axis": 0}, ValueError, "whole numbers"),
        (LABEL_MAP, {"threads": 0}, ValueError, "threads"),
    ],
)
def test_invalid_input_error_names_cause(labels, options, error, message):
    md.downsample(LABEL_MAP, 2)  # A cached plan must not bypass validation.
    with pytest.raises(error, match=message) as raised:
        md.downsample(labels, **{"factor": 2} | options)
    assert isinstance(raised.value, md.errors.MatchdownError)


@pytest.mark.parametrize("factors", [[4, 2], [2, 2], [(2, 4), (4, 2)], [], 2])
def test_pyramid_rejects_non_coarsening_levels(factors):
    with pytest.raises(ValueError, match="factors"):
        md.pyramid(LABEL_MAP, factors)


def test_grid_inference_requires_divisible_shape():
    target = md.downsample(LABEL_MAP, 4)
    with pytest.raises(ValueError, match="does not divide"):
        md.upsample(target, LABEL_MAP.shape)
    with pytest.raises(ValueError, match="does not divide"):
        md.audit(LABEL_MAP, target)
    assert md.upsample(target, (12, 76)).shape == (12, 76)


def test_plan_cache_rereads_mutated_argument():
    class Factor:
        value = 2

        def __index__(self):
            return self.value

    labels, factor = np.arange(12), Factor()
    for factor.value in (2, 3):
        assert (
            md.downsample(labels, factor).size == md.downsample(labels, (factor,)).size == 12 // factor.value
        )


def test_list_with_rounded_ids_is_rejected():
    with pytest.raises(ValueError, match="would round"):
        md.downsample([2**63 + 1, 2**63 + 3, 0], 1)
    assert md.downsample([2.0**63, 0], 1).tolist() == [2**63, 0]


def test_plan_cache_preserves_dtype_metadata():
    for metadata in (None, {"enum": {"a": 1}}, None):
        labels = np.ones(6, np.dtype("i1", metadata=metadata) if metadata else "i1")
        assert (
            md.downsample(labels, 2).dtype.metadata == md.solve(labels, 2).target.dtype.metadata == metadata
        )


def test_upsample_errors_name_its_arguments():
    with pytest.raises(ValueError, match="target must be whole numbers"):
        md.upsample([0.5], (2,))
    with pytest.raises(ValueError, match="source_shape may have up to"):
        md.upsample([1], (2**64,))


def test_plan_cache_rejects_invalid_value_equal_to_cached():
    md.downsample(LABEL_MAP, (2, 2), background=(0, 7))
    for options in ({"factor": (2, 2 + 0j)}, {"background": (0, 7 + 0j)}):
        with pytest.raises(TypeError, match="whole number"):
            md.downsample(LABEL_MAP, **{"factor": (2, 2), "background": (0, 7)} | options)


@pytest.mark.parametrize("source", [(8, 12, 1), (8, 12, 3), (2, 8, 12, 1), (6, 8, 12, 4)])
@pytest.mark.parametrize("call", [md.downsample, md.resize, md.baselines.nearest])
def test_short_size_rejects_trailing_channels(call, source):
    labels = np.zeros(source, int)
    with pytest.raises(ValueError, match=r"channels last.*channel_axis=-1.*axes=\("):
        call(labels, (2, 2))
    assert call(labels, (2, 2), channel_axis=-1).shape[-1] == source[-1]
    assert call(labels, (2, 2), axes=(-2, -1)).shape[:-2] == source[:-2]


def test_audit_rejects_target_with_affine():
    with pytest.raises(TypeError, match=r"target is a LabelFile.*only its array"):
        md.audit(LABEL_MAP, md.io.LabelFile(LABEL_MAP, spacing=(1, 1)))
