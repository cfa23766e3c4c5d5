"""Compare the nnU-Net adapter with nnU-Net's sampling on a lesion mask. See docs/training.md."""

import argparse
from pathlib import Path

import numpy as np

import matchdown as md
from benches.common.measure import print_table

FACTORS = (2, 4, 8, 16)


def run_adapter(mask, **options):
    scales = [1 / factor for factor in FACTORS]
    transform = md.adapters.DownsampleSegForDSTransform(scales, ignore_label=None, **options)
    return [level[0] for level in transform(segmentation=mask[None])["segmentation"]]


def make_row(name, mask, levels):
    reports = [md.audit(mask, level, shape=level.shape, min_area=1) for level in levels]
    area_ratios = [level.mean() / mask.mean() for level in levels]
    return [
        name,
        *[
            f"{report.n_regions - report.n_lost} ({ratio:.2f}x)"
            for report, ratio in zip(reports, area_ratios, strict=True)
        ],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mask", type=Path, help="a label file, whose labels other than 0 are lesions")
    mask = (md.io.read(parser.parse_args().mask).labels > 0).astype(np.int16)
    adapter_levels = run_adapter(mask)
    methods = {
        "nnU-Net": [md.baselines.nearest_exact(mask, shape=level.shape) for level in adapter_levels],
        "adapter": adapter_levels,
        "adapter, `kappa=0`": run_adapter(mask, kappa=0),
    }
    print_table(
        f"Lesions kept of {md.label_regions(mask).max()}, and the class's share over the source's",
        ["", *[f"f={factor}" for factor in FACTORS]],
        (make_row(name, mask, levels) for name, levels in methods.items()),
    )


if __name__ == "__main__":
    main()
