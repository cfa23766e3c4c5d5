"""Run time on label maps as users pass them, on one thread."""

from collections.abc import Iterable
from functools import partial

import numpy as np

import matchdown as md
from benches.common.measure import measure_best_times

from .data import Sample
from .methods import downsample

ROUNDS = 5


def measure_seconds(samples: Iterable[Sample], factor: int) -> dict[str, float]:
    """Return each method's minimum time in seconds, averaged over `samples`. Methods are interleaved."""
    times = []
    for sample in samples:
        calls = _make_calls(sample, factor)
        times.append(
            dict(zip(calls, measure_best_times(*calls.values(), rounds=ROUNDS, budget=np.inf), strict=True))
        )
    return {name: np.mean([best[name] for best in times]) for name in times[0]}


def _make_calls(sample: Sample, factor: int) -> dict[str, partial]:
    def bind_sample(function, **options):
        return partial(function, sample.labels, factor, **options)

    bind_with_background = partial(bind_sample, background=sample.background, threads=1)
    bind_without_background = partial(bind_with_background, downsample, background=None)
    return {
        **{
            name: bind_sample(getattr(md.baselines, name))
            for name in ("strided", "cell_center", "nearest_exact", "bilinear_argmax", "max_pool")
        },
        **{
            name: bind_with_background(getattr(md.baselines, name))
            for name in ("majority", "dilated", "smallest_region", "greedy_rescue", "maximal_rescue")
        },
        "MatchDown": bind_without_background(large_first=False),
        "MatchDown-P": bind_without_background(priority=dict.fromkeys(sample.background, -1)),
        "background=0": bind_with_background(downsample),
        "repair=True": bind_with_background(downsample, repair=True),
    }
