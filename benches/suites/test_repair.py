"""Repair against `downsample` for time, and against an integer program for quality.

Run with `-s` to see the counts.
"""

from collections import Counter

import numpy as np
import pytest

import matchdown as md
from benches.common import maps, thin_maps
from benches.common.repair_optimum import RepairProgram

# (factor, crop side in pixels) for each kind of map.
CROPS = {
    "nuclei": [(8, 96), (16, 192)],
    "scene": [(8, 96), (16, 192)],
    "embryo": [(4, 32), (8, 48)],
    "neurons": [(4, 24), (8, 32)],
}
CROPS_PER_FACTOR = 25


def count_spurious(report):
    return len(report.spurious_adjacencies)


def compare_with_optimum(crop, options):
    plain, repaired = (md.solve(crop, repair=repair, **options) for repair in (False, True))
    program = RepairProgram(crop, **options)
    lower_bound, target = program.minimize_spurious()
    agreeing_pixels = [round(report.agreement * crop.size) for report in (plain, repaired)]
    assert lower_bound <= count_spurious(repaired) <= count_spurious(plain)
    assert program.problem.count_kept(repaired.target) == program.problem.count_kept(target)
    return {
        "crops": 1,
        "bound attained": int(count_spurious(md.audit(crop, target, **options)) == lower_bound),
        "spurious": count_spurious(plain),
        "removable": count_spurious(plain) - lower_bound,
        "removed": count_spurious(plain) - count_spurious(repaired),
        "pixels lost": agreeing_pixels[0] - agreeing_pixels[1],
        "fewest possible": agreeing_pixels[0] - program.maximize_agreement(count_spurious(repaired)),
    }


@pytest.mark.parametrize("kappa", [0, 0.25])
@pytest.mark.parametrize("kind", CROPS)
def test_repair_is_near_integer_program_optimum(load_cases, kind, kappa):
    totals = Counter()
    for factor, side in CROPS[kind]:
        options = {"factor": factor, "kappa": kappa}

        def has_spurious(crop, options=options):
            return count_spurious(md.solve(crop.labels, background=crop.background, **options))

        for labels, background in thin_maps.sample_crops(
            load_cases(kind), side, has_spurious, CROPS_PER_FACTOR
        ):
            totals.update(compare_with_optimum(labels, options | {"background": background}))
    print(f"\n{kind}, kappa={kappa}:", dict(totals))
    assert totals["removed"] >= 0.9 * totals["removable"] > 0


def benchmark_repair(benchmark, cases, factor, repair):
    def run():
        return [
            md.downsample(labels, factor, background=background, repair=repair, threads=1)
            for labels, background in cases
        ]

    pairs = zip(cases, benchmark(run), strict=True)
    reports = [
        md.audit(labels, target, factor, background=background) for (labels, background), target in pairs
    ]
    assert all(report.n_lost == report.lower_bound for report in reports)
    agreement = np.mean([report.agreement for report in reports])
    print(f"\n{benchmark.name}: {sum(map(count_spurious, reports))} spurious, agreement {agreement:.2%}")


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("factor", [2, 8, 16])
@pytest.mark.parametrize("kind", ["nuclei", "scene", "embryo", "neurons"])
def test_repair_speed(benchmark, load_cases, kind, factor, repair):
    benchmark.group = f"repair, {kind}, f={factor}"
    benchmark_repair(benchmark, load_cases(kind), factor, repair)


@pytest.mark.benchmark(min_rounds=1)
@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("side", [128, 256, 512, 1024])
def test_repair_speed_on_noise(benchmark, side, repair):
    benchmark.group = "repair, noise, f=2"
    labels = np.random.default_rng(0).integers(0, 50, (side, side), np.uint16)
    benchmark_repair(benchmark, [maps.Case(labels)], 2, repair)
