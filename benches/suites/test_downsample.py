"""Time `downsample` against majority pooling, and against one pass over the array."""

import numpy as np
import pytest

import matchdown as md
from benches.common import maps
from benches.common.peers import make_downsample_calls


@pytest.mark.parametrize("implementation", make_downsample_calls(maps.Case(np.zeros((2, 2), np.uint8)), 2))
@pytest.mark.parametrize("factor", [2, 8])
@pytest.mark.parametrize("kind", maps.KINDS)
def test_downsample_speed(benchmark, load_cases, kind, factor, implementation):
    labels, background = case = load_cases(kind)[0]
    benchmark.group = f"downsample, {kind}, f={factor}"
    result = benchmark(make_downsample_calls(case, factor)[implementation])
    if implementation in ("downsample", "one thread", "labels", "labels, one thread"):
        regions = "labels" if implementation.startswith("labels") else "components"
        report = md.audit(labels, result, factor, background=background, regions=regions)
        assert report.n_lost == report.lower_bound
    else:
        assert np.isin(result, labels).all()
