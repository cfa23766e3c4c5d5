"""Measure the overhead of channels and of reports over the basic call, at three sizes."""

import numpy as np
import pytest

import matchdown as md

KINDS = ["scene", "frame", "neurons"]


def get_class_map(load_cases, kind, class_count):
    labels = load_cases(kind)[0].labels
    return (np.unique(labels, return_inverse=True)[1].reshape(labels.shape) % class_count).astype(np.uint8)


ENCODINGS = {
    "ids": (40, None, lambda ids: ids),
    "colors": (40, -1, lambda ids: np.stack([ids, ids * 3, ids * 5], -1)),
    "3 nested masks": (4, 0, lambda ids: np.stack([ids > level for level in range(3)])),
    "20 one-hot masks": (21, 0, lambda ids: np.stack([ids == label for label in range(1, 21)])),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_channel_encoding_speed(benchmark, load_cases, kind, encoding):
    class_count, axis, encode = ENCODINGS[encoding]
    ids = get_class_map(load_cases, kind, class_count)
    benchmark.group = f"channels, {kind}"
    target = benchmark(md.downsample, encode(ids), 4, channel_axis=axis, threads=1)
    np.testing.assert_array_equal(target, encode(md.downsample(ids, 4)))


CALLS = {
    "pyramid": lambda labels: md.pyramid(labels, [2, 4, 8], threads=1)[1],
    "solve_pyramid": lambda labels: md.solve_pyramid(labels, [2, 4, 8], threads=1)[1].target,
    "solve": lambda labels: md.solve(labels, 4, threads=1).target,
    "printed report": lambda labels: repr(report := md.solve(labels, 4, threads=1)) and report.target,
    "compare": lambda labels: md.compare(labels, 4, threads=1)["matchdown"].target,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", KINDS)
def test_report_speed(benchmark, load_cases, kind, call):
    labels = load_cases(kind)[0].labels
    benchmark.group = f"reports, {kind}"
    np.testing.assert_array_equal(benchmark(CALLS[call], labels), md.downsample(labels, 4))
