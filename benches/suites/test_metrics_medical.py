"""Time the class, surface, lesion and neuron metrics against their peers. Add `-s` to see the ratios.

With `--data` the truths are real maps. Each prediction is its truth after a round trip through a coarser
grid, moved by a voxel. On the large pairs, each score must take at most half the time of its fastest peer.
"""

from functools import cache

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage
from skimage import metrics as skimage

import matchdown as md
from benches.common import maps
from benches.common.measure import measure_best_times, time_call
from matchdown import metrics
from matchdown.cli._app import app

peers = pytest.importorskip("benches.common.peer_scores", reason="needs the peers of `make interop`")

SPACING = (1.0, 1.0, 1.5)
TOLERANCE = 1.5
REAL_PATHS = {
    "head": "nifti/head_float32.nii.gz",
    "lesions": "lesions/ms_patient01.nii.gz",
    "neurons": "connectomics/pinky40_256.npz",
}
GENERATORS = {
    "head": lambda: maps.make_blobs((160, 192, 160), 32, 24),
    "lesions": lambda: maps.make_blobs((160, 192, 160), 250, 3) != 0,
    "neurons": lambda: maps.make_mosaic((128, 256, 256), 400),
}
STRIDES = {"large": 1, "medium": 2, "small": 4}


@cache
def load_pair(kind, size, data_directory):
    labels = md.io.read(data_directory / REAL_PATHS[kind]).labels if data_directory else GENERATORS[kind]()
    labels = labels[(slice(None, None, STRIDES[size]),) * 3]
    ids = np.union1d(np.unique(labels), 0)
    truth = np.searchsorted(ids, labels).astype(np.min_scalar_type(len(ids)), order="C")
    coarse = md.downsample(truth, 2, regions="labels")
    return truth, np.roll(md.upsample(coarse, truth.shape, 2), 1, 0), len(ids)


@pytest.fixture(params=STRIDES)
def compare_speed(request, benchmark):
    """A function that times a matchdown call and its peers on one thread, and returns their results."""
    peers.torch.set_num_threads(1)

    def run(matchdown_call, **peer_calls):
        timed_results = {
            name: time_call(call) for name, call in {"matchdown": matchdown_call, **peer_calls}.items()
        }
        times = {
            name: min(first_seconds, *measure_best_times(call, budget=0.5 - first_seconds))
            for (name, (first_seconds, _)), call in zip(
                timed_results.items(), (matchdown_call, *peer_calls.values()), strict=True
            )
        }
        benchmark.pedantic(matchdown_call, rounds=3)
        benchmark.extra_info.update(times)
        seconds = times.pop("matchdown")
        ratios = ", ".join(
            f"{name} {1e3 * peer_seconds:.1f} ms ({peer_seconds / seconds:.1f}x)"
            for name, peer_seconds in times.items()
        )
        print(f"\n{request.node.name}: {1e3 * seconds:.2f} ms; {ratios}")
        if request.param == "large":
            assert min(times.values()) >= 2 * seconds
        return [result for _, result in timed_results.values()]

    run.load_pair = lambda kind: load_pair(kind, request.param, request.config.getoption("--data"))
    return run


def test_class_scores_speed(compare_speed):
    """The Dice functions of MONAI and torchmetrics read the maps once a class, and are far slower."""
    truth, pred, class_count = compare_speed.load_pair("head")
    int64_tensors = [peers.torch.from_numpy(labels).long() for labels in (truth, pred)]
    actual, confusion = compare_speed(
        lambda: metrics.class_scores(truth, pred, threads=1),
        torchmetrics=lambda: peers.compute_torchmetrics_confusion(*int64_tensors, class_count),
    )
    np.testing.assert_array_equal(actual.confusion, confusion)


@pytest.mark.parametrize("kind", ["head", "lesions"])
def test_surface_scores_speed(compare_speed, kind):
    """The peers receive each class cropped to its bounding box, their fastest case. Cropping is untimed."""
    truth, pred, class_count = compare_speed.load_pair(kind)
    masks = []
    for label in range(1, class_count):
        true = truth == label
        predicted = pred == label
        (box,) = ndimage.find_objects((true | predicted).view(np.uint8))
        masks.append([np.pad(mask[box], 1) for mask in (true, predicted)])
    one_hot_pairs = [[peers.encode_one_hot(mask, 2) for mask in pair] for pair in masks]
    actual, hd95, dice, deepmind, directed_distances = compare_speed(
        lambda: metrics.surface_scores(truth, pred, spacing=SPACING, tolerance=TOLERANCE, threads=1),
        monai_hd95=lambda: [peers.compute_monai_hd95(*pair, SPACING)[0] for pair in one_hot_pairs],
        monai_dice=lambda: [
            peers.compute_monai_surface_dice(*pair, SPACING, TOLERANCE)[0] for pair in one_hot_pairs
        ],
        surface_distance=lambda: [
            peers.compute_deepmind_surfaces(*pair, SPACING, TOLERANCE) for pair in masks
        ],
        panoptica=lambda: [peers.compute_panoptica_distances(*pair, SPACING) for pair in masks],
    )
    scores = np.transpose([list(actual.hd95.values()), list(actual.surface_dice.values())])
    np.testing.assert_allclose(scores, np.transpose([hd95, dice]), rtol=1e-4)
    joined = [
        (np.percentile(np.hstack(pair), 95), np.mean([(distances <= TOLERANCE).mean() for distances in pair]))
        for pair in directed_distances
    ]
    for name, peer_result in {"surface-distance": deepmind, "panoptica": joined}.items():
        differences = peer_result - scores
        print(
            f"{name} - matchdown (HD95, Dice): "
            f"min {differences.min(0)}, mean {differences.mean(0)}, max {differences.max(0)}"
        )


def test_lesion_scores_speed(compare_speed):
    truth, pred, _ = compare_speed.load_pair("lesions")
    actual, peer_result = compare_speed(
        lambda: metrics.evaluate(md.label_regions(truth), md.label_regions(pred), threads=1),
        panoptica=lambda: peers.evaluate_panoptica_lesions(truth, pred),
    )
    assert (actual.n_true, actual.n_pred) == (
        peer_result.tp + peer_result.fn,
        peer_result.tp + peer_result.fp,
    )
    assert actual.foreground_dice == pytest.approx(peer_result.global_bin_dsc)
    assert actual.tp == peer_result.tp


@pytest.mark.parametrize("name", ["variation_of_information", "adapted_rand_error"])
def test_neuron_scores_speed(compare_speed, name):
    pair = compare_speed.load_pair("neurons")[:2]
    actual, peer_result = compare_speed(
        lambda: getattr(metrics, name)(*pair, threads=1), skimage=lambda: getattr(skimage, name)(*pair)
    )
    np.testing.assert_allclose(
        actual, peer_result[0] if name == "adapted_rand_error" else peer_result, rtol=1e-9
    )


@pytest.mark.parametrize("size", STRIDES)
@pytest.mark.parametrize("kind", REAL_PATHS)
def test_score_command_speed(benchmark, request, tmp_path, kind, size):
    paths = [str(tmp_path / name) for name in ("truth.nii.gz", "pred.nii.gz")]
    for path, labels in zip(paths, load_pair(kind, size, request.config.getoption("--data")), strict=False):
        nibabel.Nifti1Image(labels, np.diag([*SPACING, 1])).to_filename(path)

    def run_score(*options):
        assert CliRunner().invoke(app, ["score", *paths, "--jobs", "1", *options]).exit_code == 0

    benchmark.pedantic(run_score, rounds=3)
    times = measure_best_times(
        lambda: list(map(md.io.read, paths)), run_score, lambda: run_score("--surfaces"), rounds=3
    )
    print(
        "\n{} {}: reading {:.1f} ms, score {:.1f} ms, --surfaces {:.1f} ms".format(
            kind, size, *np.multiply(times, 1e3)
        )
    )
