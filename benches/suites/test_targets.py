"""Time training targets and their decoding against StarDist. Set OMP_NUM_THREADS=1 for one thread."""

from itertools import cycle

import numpy as np
import pytest
from skimage.segmentation import relabel_sequential

import matchdown as md
from benches.common.maps import read_nuclei
from benches.common.peer_targets import BUILDERS, decode_with_stardist, make_ground_truth_stars

SIZES = {"crop": (256, 256), "image": (512, 688), "slide": (2048, 2064)}


def make_maps(load_cases, size):
    """Return eight crops, or one larger map. Ids have no gaps, as StarDist's time grows with the highest."""
    sources = [case.labels[:512, :688].astype(np.int32) for case in load_cases("nuclei")]
    height, width = SIZES[size]
    tiles = [np.where(ids, ids + 1000 * index, 0) for index, ids in zip(range(12), cycle(sources))]
    if size == "crop":
        corners = np.random.default_rng(0).integers(0, (256, 432), (8, 2))
        maps = [tile[y : y + height, x : x + width] for tile, (y, x) in zip(tiles, corners, strict=False)]
    else:
        maps = [np.block([tiles[index : index + 3] for index in range(0, 12, 3)])[:height, :width]]
    return [relabel_sequential(ids)[0].astype(np.uint16) for ids in maps]


@pytest.mark.parametrize("implementation", BUILDERS)
@pytest.mark.parametrize("factor", [2, 4, 8, 16])
@pytest.mark.parametrize("size", SIZES)
def test_star_targets_speed(benchmark, load_cases, size, factor, implementation):
    jobs = [(labels, md.downsample(labels, factor), factor) for labels in make_maps(load_cases, size)]
    benchmark.group = f"star targets, {len(jobs)} x {size}, f={factor}"
    probabilities = benchmark(lambda: [BUILDERS[implementation](*job)[0] for job in jobs])
    assert np.mean(np.greater(probabilities, 0)) == pytest.approx(
        np.mean([job[0] > 0 for job in jobs]), abs=0.05
    )


@pytest.mark.parametrize("implementation", ["matchdown", "stardist"])
@pytest.mark.parametrize("factor", [2, 8])
@pytest.mark.parametrize("size", SIZES)
def test_decode_stars_speed(benchmark, load_cases, size, factor, implementation):
    labels = make_maps(load_cases, size)[0]
    benchmark.group = f"decode stars, {size}, f={factor}"
    stars = make_ground_truth_stars(labels, factor)
    if implementation == "matchdown":
        result = benchmark(md.targets.decode_stars, *stars[:3], labels.shape)
    else:
        result = benchmark(decode_with_stardist, stars, labels.shape, factor)
    assert md.metrics.match_objects(labels, result).recall > 0.9


@pytest.mark.parametrize("factor", [8, 16])
def test_ground_truth_stars_decode_to_kept_nuclei(request, load_cases, factor):
    data_directory = request.config.getoption("--data")
    matched_count = kept_count = 0
    for labels, _ in (
        read_nuclei(data_directory / "bbbc039/labels") if data_directory else load_cases("nuclei")
    ):
        target = md.downsample(labels, factor)
        stars = md.targets.star_targets(labels, target, factor)
        decoded = md.targets.decode_stars(*stars[:3], labels.shape, factor)
        matches = md.metrics.match_objects(labels * np.isin(labels, target), decoded, 0.5, strict=True)
        matched_count += matches.tp
        kept_count += matches.n_true
    print(f"f={factor}: {matched_count} of {kept_count} kept nuclei")
    assert matched_count >= 0.98 * kept_count


@pytest.mark.parametrize("step", ["targets", "decode"])
@pytest.mark.parametrize("kind", ["nuclei", "embryo", "neurons"])
def test_affinity_speed(benchmark, load_cases, kind, step):
    target = md.downsample(load_cases(kind)[0].labels, 4)
    benchmark.group = f"affinities, {kind}, f=4"
    if step == "targets":
        result = benchmark(md.targets.affinity_targets, target).foreground
    else:
        result = benchmark(md.targets.decode_affinities, *md.targets.affinity_targets(target)[:2])
    np.testing.assert_array_equal(result > 0, target > 0)
