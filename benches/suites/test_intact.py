"""`intact=True` against `downsample` for time, and against an integer program for quality.

Run with `-s` to print the measurements.
"""

from collections import Counter
from functools import cache, partial

import numpy as np
import pytest

import matchdown as md
from benches.common import maps, thin_maps
from benches.common.intact_optimum import IntactProgram
from benches.common.measure import measure_best_times

CROPS_PER_FACTOR = 20
CROP_CELLS_BY_NDIM = {2: 8, 3: 4}


@pytest.fixture(scope="session")
def load_thin_cases(request):
    return cache(partial(thin_maps.load, data_directory=request.config.getoption("--data")))


@pytest.fixture
def is_real(request):
    """Time limits apply only to real maps: the synthetic vessels are a mesh that fragments everywhere."""
    return request.config.getoption("--data") is not None


def count_violations(report):
    return report.n_merged + report.n_fragments


def compare_with_optimum(crop, factor):
    """Solve the integer program only if violations remain, because 0 is already optimal."""
    options = {"factor": factor, "background": crop.background}
    before, after = (
        count_violations(md.solve(crop.labels, intact=intact, **options)) for intact in (False, True)
    )
    lower_bound, target = (
        IntactProgram(crop.labels, **options).compute_lower_bound(after) if after else (0, None)
    )
    best_count = after if target is None else count_violations(md.audit(crop.labels, target, **options))
    assert lower_bound <= best_count <= after <= before
    return {
        "crops": 1,
        "solved": int(best_count == lower_bound),
        "removable": before - lower_bound,
        "removed": before - after,
    }


def test_intact_is_near_integer_program_optimum(load_thin_cases):
    totals = Counter()
    for kind in thin_maps.KINDS:
        cases = load_thin_cases(kind)
        counts = Counter()
        for factor in (4, 8):

            def has_violations(crop, factor=factor):
                return count_violations(md.solve(crop.labels, factor, background=crop.background))

            side = factor * CROP_CELLS_BY_NDIM[cases[0].labels.ndim]
            for crop in thin_maps.sample_crops(cases, side, has_violations, CROPS_PER_FACTOR):
                counts.update(compare_with_optimum(crop, factor))
        print(f"\n{kind}:", dict(counts))
        totals.update(counts)
    print("all:", dict(totals))
    assert totals["removed"] >= 0.9 * totals["removable"] > 0


def measure_seconds(cases, factor, *option_sets):
    def run(options):
        return [
            md.downsample(labels, factor, background=background, threads=1, **options)
            for labels, background in cases
        ]

    return measure_best_times(*(partial(run, options) for options in option_sets), budget=0.5)


@pytest.mark.parametrize("kind", thin_maps.KINDS)
def test_intact_speed_on_whole_maps(load_thin_cases, is_real, kind):
    cases = load_thin_cases(kind)
    option_sets = [{}, {"intact": True}, {"repair": True}, {"intact": True, "repair": True}]
    times = {factor: measure_seconds(cases, factor, *option_sets) for factor in (4, 8)}
    for factor, durations in times.items():
        for options, duration in zip(option_sets, durations, strict=True):
            reports = [
                md.solve(labels, factor, background=background, **options) for labels, background in cases
            ]
            counts = [
                (report.n_merged, report.n_fragments, len(report.spurious_adjacencies)) for report in reports
            ]
            print(
                f"\n{kind}, f={factor}, {'+'.join(options) or 'plain'}:",
                "{} merged, {} fragments, {} spurious,".format(*np.sum(counts, axis=0)),
                f"agreement {np.mean([report.agreement for report in reports]):.2%},",
                f"{1000 * duration:.1f} ms, {duration / durations[0]:.1f}x",
                end="",
            )
    assert times[4][1] <= 5 * times[4][0] or not is_real


@pytest.mark.parametrize("kind", ["vessels", "binary nuclei", "lesions"])
def test_intact_time_grows_linearly(load_thin_cases, is_real, kind):
    labels = load_thin_cases(kind)[0].labels
    small, large = (np.concatenate([labels, labels[::-1]] * pairs) for pairs in (1, 10))
    growth = np.divide(
        *measure_best_times(
            *(partial(md.downsample, source, 4, intact=True, threads=1) for source in (large, small))
        )
    )
    print(f"\n{kind}: {growth:.1f}x the time for ten times the size")
    assert growth <= 15 or not is_real


@pytest.mark.parametrize("label_count", [2, 5, 50])
def test_intact_time_is_bounded_on_noise(label_count):
    times = [
        measure_seconds([maps.Case(maps.make_noise(side, label_count))], 2, {}, {"intact": True})
        for side in (128, 512)
    ]
    (_, small), (plain, large) = times
    print(
        f"\n{label_count} labels: {1000 * large:.0f} ms, {large / plain:.0f}x, "
        f"growth {large / small:.0f}x for 16x"
    )
    assert large <= 2 * 16 * small
