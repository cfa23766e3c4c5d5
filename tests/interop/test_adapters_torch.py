"""PyTorch tensors as inputs and outputs."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

import matchdown as md

LABELS = np.random.default_rng(0).choice([0, 0, 0, 1, 2, 8], (3, 12, 10))
DTYPES = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 float8_e5m2"


@pytest.mark.parametrize("name", DTYPES.split())
def test_target_keeps_tensor_dtype(name):
    tensor = torch.from_numpy(LABELS).to(getattr(torch, name))
    values = tensor.long().numpy()
    targets = [md.downsample(tensor, 2, axes=(0, 1, 2)), *md.pyramid(tensor, [3, 4], axes=(0, 1, 2))]
    for target, factor in zip(targets, (2, 3, 4), strict=True):
        assert (type(target), target.dtype, target.device) == (torch.Tensor, tensor.dtype, tensor.device)
        assert_array_equal(target.long(), md.downsample(values, factor))


@pytest.mark.parametrize(
    "view",
    [
        lambda tensor: tensor.permute(2, 1, 0),
        lambda tensor: tensor[:, 1::2],
        lambda tensor: tensor[:1].expand(4, -1, -1),
        lambda tensor: tensor[:0],
        lambda tensor: tensor + 2**60,
        lambda tensor: torch.nn.Parameter(tensor.float()) * 1,
    ],
    ids=["permuted", "sliced", "expanded", "empty", "large ids", "with a gradient"],
)
def test_tensor_views_match_numpy_target(view):
    tensor = view(torch.from_numpy(LABELS))
    target = md.downsample(tensor, 2, axes=(1, 2))
    assert not target.requires_grad
    assert_array_equal(target.numpy(), md.downsample(tensor.detach().numpy(), 2, axes=(1, 2)), strict=True)


def test_cpu_tensor_is_not_copied():
    tensor = torch.zeros((1024, 1024), dtype=torch.int64)
    tracemalloc.start()  # tracemalloc tracks NumPy's allocations, and the profiler tracks PyTorch's.
    try:
        target = md.downsample(tensor, 8)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * target.nbytes
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        md.downsample(tensor, 8)
    assert not any(event.cpu_memory_usage for event in profile.function_events)


def test_target_keeps_tensor_device():
    class MetaDeviceTensor(torch.Tensor):
        """A CPU tensor that reports "meta", the only other device available on every machine."""

        device = torch.device("meta")

    assert md.downsample(torch.from_numpy(LABELS).as_subclass(MetaDeviceTensor), (2, 2)).is_meta


def test_shape_and_options_accept_tensors():
    tensor = torch.from_numpy(LABELS)
    target = md.downsample(
        tensor, shape=tensor[:, :4, :5].shape, axes=torch.arange(3), background=torch.tensor([0, 8])
    )
    assert_array_equal(target, md.downsample(LABELS, torch.tensor([1, 3, 2]), background=(0, 8)))


@pytest.mark.parametrize(
    "call",
    [
        lambda labels: md.downsample(labels, (2, 2)),
        lambda labels: md.downsample(labels, 2, channel_axis=0),
        lambda labels: md.pyramid(labels, [(2, 2)])[0],
        lambda labels: md.solve(labels, (2, 2)).target,
        lambda labels: md.audit(labels, labels[:, ::3, ::2], axes=(1, 2)).target,
        lambda labels: md.compare(labels, (2, 2))["dilated"].target,
        lambda labels: md.upsample(labels, (3, 24, 20)),
        lambda labels: md.resize(labels, (5, 20)),
        lambda labels: md.label_regions(labels, axes=(1, 2)),
        lambda labels: md.baselines.majority(labels, (2, 2)),
        lambda labels: md.baselines.strided(labels, (2, 2)),
    ],
)
@pytest.mark.parametrize("kind", [torch.from_numpy, tv_tensors.Mask])
def test_entry_points_preserve_tensor_type(call, kind):
    result = call(kind(LABELS))
    assert (type(result), result.dtype) == (type(kind(LABELS)), torch.int64)
    assert_array_equal(result, call(LABELS))


def test_downsampled_mask_flips_with_image():
    mask = md.downsample(tv_tensors.Mask(LABELS[0]), 2)
    _, flipped = v2.RandomHorizontalFlip(1)(tv_tensors.Image(torch.rand(3, 6, 5)), mask)
    assert torch.equal(flipped, mask.flip(-1))


def test_report_totals_ignore_target_mutation():
    report = md.solve(torch.from_numpy(LABELS[0]), 2)
    report.target.zero_()
    assert md.Totals.of(report) == md.Totals.of(md.solve(LABELS[0], 2))


@pytest.mark.parametrize("factor", [8, (1, 8, 8)])
@pytest.mark.parametrize("call", [md.downsample, md.solve, md.baselines.majority, md.baselines.strided])
def test_3d_tensor_without_axes_is_rejected(call, factor):
    with pytest.raises(ValueError, match=r"axes=\(1, 2\) for images, or axes=\(0, 1, 2\) for volumes"):
        call(torch.zeros(8, 64, 64), factor)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_baselines_equal_pytorch(mode):
    method = getattr(md.baselines, mode.replace("-", "_"))
    for source_length in range(1, 70):
        labels = torch.arange(source_length * (source_length + 9.0)).reshape(
            1, 1, source_length, source_length + 9
        )
        for target_length in range(1, source_length + 1):
            expected = torch.nn.functional.interpolate(labels, (target_length, target_length + 3), mode=mode)
            assert torch.equal(method(labels, shape=(target_length, target_length + 3)), expected)


def downsample_batch(samples):
    return md.downsample(torch.stack(samples), 4, axes=(1, 2), threads=2)


def test_forked_workers_use_threads_after_parent():
    samples = list(torch.from_numpy(np.kron(np.tile(LABELS, (2, 16, 16)), np.ones((5, 5), np.uint8))).byte())
    expected = downsample_batch(samples)
    loader = DataLoader(
        samples, 3, num_workers=2, collate_fn=downsample_batch, multiprocessing_context="fork", timeout=120
    )
    assert torch.equal(torch.cat(list(loader)), expected)
