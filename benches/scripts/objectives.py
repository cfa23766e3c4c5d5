"""Compare both objectives with nearest sampling and majority pooling. See docs/choosing.md."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import matchdown as md
from benches.common import maps, thin_maps
from benches.common.maps import Case
from benches.common.measure import measure_best_times, print_table

METHODS = ("nearest_exact", "majority", "matchdown", "matchdown_area")
TILED_KINDS = ("land cover", "nuclei", "neurons")


def load(kind, data_directory):
    if kind == "land cover":
        return [Case(md.io.read(data_directory / "landcover/nlcd2011.tif").labels, (255,))]
    return (maps if kind == "nuclei" else thin_maps).load(kind, data_directory)


def compute_mean_dice(case, target, factor):
    """Return the mean Dice of the source's labels, other than background, against the upsampled `target`."""
    upsampled = md.upsample(target, case.labels.shape, factor)
    dice = md.metrics.class_scores(case.labels, upsampled).dice
    return np.mean([value for label, value in dice.items() if label not in case.background])


def make_quality_rows(kind, factor, cases):
    reports = [md.compare(case.labels, factor, background=case.background) for case in cases]
    totals = [sum(md.Totals.of(report[method]) for report in reports) for method in METHODS]
    dice = [
        np.mean(
            [
                compute_mean_dice(case, report[method].target, factor)
                for case, report in zip(cases, reports, strict=True)
            ]
        )
        for method in METHODS
    ]
    name = f"{kind}, f={factor}"
    yield [name, f"Lost of {totals[0].n_regions:,}", *(f"{total.n_lost:,}" for total in totals)]
    yield ["", "Area error, %", *(f"{100 * total.area_error:.1f}" for total in totals)]
    yield ["", "Mean Dice", *(f"{100 * value:.1f}" for value in dice)]


def make_growth_row(name, small, large, factor, **options):
    """Return the time per pixel of `large` over that of `small`, and its time over the default's."""
    call = partial(md.downsample, factor=factor, threads=1, **options)
    small_time, large_time, default_time = measure_best_times(
        lambda: call(small, preserve="area"),
        lambda: call(large, preserve="area"),
        lambda: call(large),
        rounds=3,
    )
    return [name, factor, large.size / small.size, large_time / small_time, large_time / default_time]


def iter_growth_rows(data_directory):
    for kind in TILED_KINDS:
        labels, background = load(kind, data_directory)[0]
        repeats = (1,) * (labels.ndim - 2) + (2, 5)
        for factor in (4, 16):
            yield make_growth_row(kind, labels, np.tile(labels, repeats), factor, background=background)
    for name, make_case in maps.WORST_CASES.items():
        (small, factor), (large, _) = make_case(256), make_case(1024)
        yield make_growth_row(name, small, large, factor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory of docs/performance.md")
    data_directory = parser.parse_args().data
    jobs = {"lesions": 4, "vessels": 16, "land cover": 32, "nuclei": 16, "scene": 8}
    rows = (
        row
        for kind, factor in jobs.items()
        for row in make_quality_rows(kind, factor, load(kind, data_directory))
    )
    print_table("Objectives", ["Maps", "Measure", *METHODS], rows)
    headings = ["Maps", "Factor", "Pixels, large / small", "Time, large / small", "Time over the default's"]
    print_table('Growth of preserve="area"', headings, iter_growth_rows(data_directory))


if __name__ == "__main__":
    main()
