"""Time each metric against its peers, which must return the same result. Add `-s` to print the ratios.

The peers are listed in `tests/interop/requirements/metrics*.txt`. `min_speedup` applies to the large pair.
"""

import sys

import numpy as np
import pytest
import tifffile

from benches.common import maps
from benches.common.measure import measure_best_times, measure_extra_bytes, time_call
from matchdown import metrics

comparisons = pytest.importorskip(
    "benches.common.metric_comparisons", reason="needs the peers of `make interop`"
)
peers = comparisons.peer_metrics

PAIRS = {
    "large": ((2048, 2048), 5000, 14),
    "small": ((256, 256), 80, 14),
    "volume": ((96, 256, 256), 500, 12),
}


@pytest.fixture(scope="module", params=PAIRS)
def pair(request):
    return comparisons.make_label_pair(request.param, maps.make_blobs(*PAIRS[request.param]))


def measure_best_time(call):
    """Return the result of `call()`, and its minimum duration in seconds."""
    first_seconds, result = time_call(call)
    return result, min(first_seconds, *measure_best_times(call, rounds=50, budget=0.5 - first_seconds))


def run_benchmark(benchmark, call):
    result, seconds = measure_best_time(call)
    benchmark.pedantic(call, rounds=max(3, min(int(0.2 / seconds), 50)))
    return result, seconds


@pytest.fixture(scope="module", autouse=True)
def _compile_peers():
    peers.stardist_matching(*[np.eye(3, dtype=np.int32)] * 2)


@pytest.mark.parametrize("prepare", comparisons.COMPARISONS + comparisons.COMPARISONS_2D)
def test_metric_speed_against_peers(benchmark, pair, prepare, tmp_path):
    if pair.truth.ndim == 3 and prepare in comparisons.COMPARISONS_2D:
        pytest.skip("the peers take only 2D maps")
    comparison = prepare(pair, tmp_path)
    result, seconds = run_benchmark(benchmark, comparison.call)
    _, read_seconds = measure_best_time(lambda: (pair.truth.max(), pair.pred.max()))
    times = {}
    for name, call in comparison.peer_calls.items():
        with peers.limit_memory():
            peer_result, times[name] = measure_best_time(call)
        if comparison.is_same_result:
            np.testing.assert_allclose(result, peer_result, rtol=1e-6, err_msg=name)
        else:
            assert 0 < result < 1
    benchmark.extra_info.update(times, reading=read_seconds)
    ratios = ", ".join(
        f"{name} {1e3 * peer_seconds:.2f} ms ({peer_seconds / seconds:.1f}x)"
        for name, peer_seconds in times.items()
    )
    print(
        f"\n{pair.name} {prepare.__name__}: {1e3 * seconds:.2f} ms; {ratios}; "
        f"reading {1e3 * read_seconds:.2f} ms"
    )
    if pair.name == "large":
        assert min(times.values()) >= comparison.min_speedup * seconds


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_evaluate_speed_and_memory(benchmark, pair, tmp_path):
    scores, seconds = run_benchmark(benchmark, lambda: metrics.evaluate(pair.truth, pair.pred))
    assert scores.n_true == PAIRS[pair.name][1]
    np.save(tmp_path / "pair.npy", [pair.truth, pair.pred])
    setup = f"evaluate, pair = md.metrics.evaluate, np.load({str(tmp_path / 'pair.npy')!r})"
    extra_megabytes = measure_extra_bytes(setup, "evaluate(*pair)") / 1e6
    benchmark.extra_info["extra_megabytes"] = extra_megabytes
    print(f"\n{pair.name} evaluate: {1e3 * seconds:.2f} ms, {extra_megabytes:.1f} MB extra")
    assert extra_megabytes < 50


def test_evaluate_on_platynereis(benchmark, request):
    if not (data_directory := request.config.getoption("--data")):
        pytest.skip("needs --data")
    truth, pred = (
        tifffile.imread(data_directory / f"platynereis/{name}.tif") for name in ("truth", "prediction")
    )
    scores, seconds = run_benchmark(benchmark, lambda: metrics.evaluate(truth, pred))
    print(f"\nPlatynereis {truth.shape} {truth.dtype} evaluate: {1e3 * seconds:.2f} ms, {scores}")
    assert metrics.confusion_matrix(truth, pred).tolist() == [[6619570, 18165], [19882, 92591]]
    assert (scores.n_true, scores.n_pred, scores.tp) == (36, 33, 23)
    assert (scores.foreground_iou, scores.foreground_dice) == pytest.approx((0.709, 0.830), abs=5e-4)
    assert [scores.sparse_jaccard, scores.pq, scores.seg, scores.aji, scores.mma] == pytest.approx(
        [0.554828, 0.449647, 0.521587, 0.683535, 0.697523], abs=5e-7
    )
