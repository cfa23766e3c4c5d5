"""Time each adapter against the function that it replaces. `make interop` installs the peers."""

import numpy as np
import pytest

import matchdown as md
from matchdown import adapters

SCALES = [1, 0.5, 0.25, 0.125, 0.0625]


def count_ids(labels):
    return np.count_nonzero(np.unique(labels))


@pytest.mark.parametrize("method", ["matchdown", "tinybrain"])
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("factor", [(2, 2, 1), (2, 2, 2)], ids=["2x2x1", "2x2x2"])
@pytest.mark.parametrize("kind", ["embryo", "neurons"])
def test_downsample_segmentation_speed(benchmark, load_cases, kind, factor, sparse, method):
    module = adapters if method == "matchdown" else pytest.importorskip("tinybrain")
    labels = np.asfortranarray(load_cases(kind)[0].labels)
    benchmark.group = f"downsample_segmentation, {kind}, {factor}, sparse={sparse}"
    levels = benchmark(module.downsample_segmentation, labels, factor, sparse=sparse, num_mips=4)
    assert levels[-1].shape == tuple(np.ceil(labels.shape / np.power(factor, 4)))
    benchmark.extra_info["lost"] = int(count_ids(labels) - count_ids(levels[-1]))


@pytest.mark.parametrize("method", ["matchdown", "windowed_mode"])
@pytest.mark.parametrize("kind", ["nuclei", "embryo"])
def test_multiscale_speed(benchmark, load_cases, kind, method):
    peer = pytest.importorskip("xarray_multiscale")
    reducer = adapters.windowed_matchdown if method == "matchdown" else peer.windowed_mode
    labels = load_cases(kind)[0].labels
    benchmark.group = f"multiscale, {kind}"
    # windowed_mode needs gigabytes for the windows of unchained levels.
    levels = benchmark(peer.multiscale, labels, reducer, 2, chained=method != "matchdown")
    assert levels[3].shape == tuple(n // 8 for n in labels.shape)
    benchmark.extra_info["lost"] = int(count_ids(labels) - count_ids(levels[4]))


@pytest.mark.parametrize("method", ["matchdown", "batchgeneratorsv2"])
@pytest.mark.parametrize("targets", ["labels", "ignore", "regions"])
@pytest.mark.parametrize("kind", ["nuclei", "embryo", "neurons"])
def test_deep_supervision_speed(benchmark, load_cases, kind, targets, method):
    torch = pytest.importorskip("torch")
    peer = pytest.importorskip("batchgeneratorsv2.transforms.utils.deep_supervision_downsampling")
    torch.set_num_threads(1)  # As in nnU-Net's workers.
    ids = load_cases(kind)[0].labels
    patch = ids[:512, :512] if ids.ndim == 2 else np.ascontiguousarray(ids[:80, 48:208, 48:208])
    classes = np.where(patch, patch % 3 + 1, 0).astype(np.int16)
    if targets == "ignore":
        classes[: len(classes) // 2] = 4
    channels = np.stack([classes >= 1, classes >= 2, classes >= 3]) if targets == "regions" else classes[None]
    if method == "matchdown":
        transform = adapters.DownsampleSegForDSTransform(
            SCALES, ignore_label=4 if targets == "ignore" else None
        )
    else:
        transform = peer.DownsampleSegForDSTransform(SCALES)
    benchmark.group = f"DownsampleSegForDSTransform, {kind}, {targets}"
    levels = benchmark(transform, segmentation=torch.from_numpy(channels))["segmentation"]
    assert [level.shape[1] for level in levels] == [len(classes) * scale for scale in SCALES]
    if targets == "labels":
        # The adapter's default kappa is 1/8.
        report = md.audit(classes, levels[2][0], kappa=1 / 8)
        assert method != "matchdown" or report.n_lost == report.lower_bound
        benchmark.extra_info["lost"] = f"{report.n_lost} of {report.n_regions}"
