"""Draw a vessel tree and densely packed cells as binary masks, under majority pooling and with `intact=True`.

Each blob has a distinct color, so a broken vessel has many and merged cells share one.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import draw, segmentation

import matchdown as md

SHAPE = (320, 480)
FACTOR = 6


def draw_vessel_tree(rng):
    """Return a tree of random-walk branches that get thinner and shorter at each bifurcation."""
    mask = np.zeros(SHAPE, np.uint8)

    def draw_branch(position, heading, radius, length):
        for _ in range(int(length)):
            heading += rng.normal(0, 0.035)
            position = position + np.array([np.sin(heading), np.cos(heading)])
            mask[draw.disk(position, radius * rng.uniform(0.85, 1.1), shape=SHAPE)] = 1
        if radius > 1.3:
            for side in (-1, 1):
                draw_branch(
                    position,
                    heading + side * rng.uniform(0.25, 0.6),
                    0.72 * radius,
                    rng.uniform(0.7, 0.9) * length,
                )

    draw_branch(np.array([SHAPE[0] / 2, 0]), 0, 6, 125)
    pieces = md.label_regions(mask)
    return (pieces == pieces[SHAPE[0] // 2, 1]).astype(np.uint8)


def draw_packed_cells(rng):
    """Return a mask of densely packed round cells, separated by thin gaps."""
    seeds = np.zeros(SHAPE, int)
    centers = np.empty((0, 2), int)
    for center in rng.integers(16, np.subtract(SHAPE, 16), (260, 2)):
        if (np.hypot(*(centers - center).T) > 34).all():
            centers = np.vstack([centers, center])
            seeds[tuple(center)] = len(centers)
    cells = segmentation.expand_labels(seeds, 21)
    return (ndimage.minimum_filter(cells, 3) == ndimage.maximum_filter(cells, 3)) & (cells > 0)


def plot_blobs(axes, source, mask, title):
    """Plot `mask`. Each object's largest blob has its color in `source`, and other blobs differ."""
    scale = FACTOR if mask.shape != SHAPE else 1
    blobs = md.label_regions(mask).repeat(scale, 0).repeat(scale, 1)[: SHAPE[0], : SHAPE[1]]
    objects = md.label_regions(source)
    sizes = np.bincount(blobs.ravel())
    palette = np.array([*colormaps["tab10"].colors, *colormaps["Dark2"].colors[:7]])
    colors = np.ones((len(sizes), 3))
    colored_objects = set()
    for blob in 1 + np.argsort(-sizes[1:], kind="stable"):
        main_object = np.bincount(objects[(blobs == blob) & (objects > 0)]).argmax() - 1
        index = (
            1 + blob % (len(palette) - 1) if main_object in colored_objects else main_object % len(palette)
        )
        colors[blob] = palette[index]
        colored_objects.add(main_object)
    blob_count = len(sizes) - 1
    axes.imshow(colors[blobs], interpolation="nearest")
    axes.set(title=f"{title}: {blob_count} object{'s' * (blob_count != 1)}", xticks=[], yticks=[])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="docs/images/intact.png", help="the figure's path")
    arguments = parser.parse_args()
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    for row, draw_mask in zip(figure.subplots(2, 3), (draw_vessel_tree, draw_packed_cells), strict=True):
        mask = draw_mask(np.random.default_rng(1)).astype(np.uint8)
        plot_blobs(row[0], mask, mask, "Source")
        plot_blobs(row[1], mask, md.baselines.majority(mask, FACTOR), f"Majority pooling by {FACTOR}")
        plot_blobs(row[2], mask, md.downsample(mask, FACTOR, intact=True), "matchdown, intact=True")
    figure.savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()
