"""Time each baseline against a NumPy implementation, on a tiny map, a typical one and two large ones."""

from functools import partial

import numpy as np
import pytest
import tensorstore

import matchdown as md
from benches.common import numpy_baselines

SIZES = {"tiny": ("nuclei", 64), "usual": ("nuclei", None), "large": ("frame", None), "3d": ("neurons", None)}


def get_labels(load_cases, size):
    """Return a contiguous map that every factor divides."""
    kind, limit = SIZES[size]
    labels = load_cases(kind)[0].labels
    return labels[tuple(slice(limit or n - n % 8) for n in labels.shape)].copy("K")


def make_calls(name, labels, factor):
    options = {"classes": np.unique(labels)[:20]} if name == "soft_labels" else {}
    modules = {"matchdown": md.baselines, "plain": numpy_baselines}
    return {
        implementation: partial(getattr(module, name), labels, factor, **options)
        for implementation, module in modules.items()
    }


@pytest.mark.parametrize("implementation", ["matchdown", "plain"])
@pytest.mark.parametrize("factor", [2, 8])
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", md.baselines.__all__)
def test_baseline_speed(benchmark, load_cases, name, size, factor, implementation):
    labels = get_labels(load_cases, size)
    benchmark.group = f"{name}, {size}, f={factor}"
    calls = make_calls(name, labels, factor)
    target = benchmark(calls.pop(implementation))
    (other_call,) = calls.values()
    if name.endswith("rescue"):
        lost = [md.audit(labels, rescued).n_lost for rescued in (target, other_call())]
        assert lost[0] == pytest.approx(lost[1], rel=0.02, abs=1)
    else:
        np.testing.assert_array_equal(target, other_call())


@pytest.mark.parametrize("factor", [2, 8])
@pytest.mark.parametrize("size", SIZES)
def test_tensorstore_mode_speed(benchmark, load_cases, size, factor):
    labels = get_labels(load_cases, size)
    benchmark.group = f"majority, {size}, f={factor}"
    view = tensorstore.downsample(tensorstore.array(labels), [factor] * labels.ndim, "mode")
    target = benchmark(lambda: view.read().result())
    np.testing.assert_array_equal(target, md.baselines.majority(labels, factor))
