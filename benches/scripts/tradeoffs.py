"""Measure the trade-offs of keeping regions on a directory of instance maps. See docs/choosing.md."""

import argparse
from functools import partial
from pathlib import Path

import matchdown as md
from benches.common.maps import read_nuclei
from benches.common.measure import print_table

FACTORS = (2, 4, 8, 16)
MAJORITY = partial(md.baselines.majority, background=0, ties="even")
VARIANTS = {
    "`downsample`": md.downsample,
    "`min_area=1`": partial(md.downsample, min_area=1),
    "`kappa=0.1`": partial(md.downsample, kappa=0.1),
    "`kappa=0.25`": partial(md.downsample, kappa=0.25),
    "majority": MAJORITY,
}


def score_method(maps, method, factor):
    """Return the totals of a method's targets, and their PQ against the sources."""
    totals = md.Totals()
    qualities = []
    for labels in maps:
        target = method(labels, factor)
        totals += md.Totals.of(md.audit(labels, target, factor))
        qualities.append(md.metrics.panoptic_quality(labels, md.upsample(target, labels.shape, factor)))
    return totals, 100 * md.metrics.pool(qualities).pooled.pq


def make_factor_row(maps, factor):
    majority_totals, majority_pq = score_method(maps, MAJORITY, factor)
    totals, pq = score_method(maps, md.downsample, factor)
    return [
        factor,
        f"{totals.n_regions:,}",
        100 * totals.n_reachable / totals.n_regions,
        f"{majority_totals.n_lost:,} / {totals.n_lost:,}",
        f"{majority_totals.area_error:.1%} / {totals.area_error:.1%}",
        f"{majority_pq:.1f} / {pq:.1f}",
    ]


def make_variant_row(maps, name):
    totals, pq = score_method(maps, VARIANTS[name], 8)
    return [name, f"{totals.n_lost:,}", f"{totals.n_changed:,}", f"{totals.agreement:.2%}", pq]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="16-bit PNG maps with an id for each object")
    maps = [case.labels for case in read_nuclei(parser.parse_args().directory)]
    headings = ["Factor", "Regions", "Reachable %", "Lost", "Area error", "PQ"]
    print_table("Majority / downsample", headings, (make_factor_row(maps, factor) for factor in FACTORS))
    headings = ["", "Lost", "Cells changed", "Agreement", "PQ"]
    print_table("At factor 8", headings, (make_variant_row(maps, name) for name in VARIANTS))


if __name__ == "__main__":
    main()
