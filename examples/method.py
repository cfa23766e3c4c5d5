"""Draw the worked example of the method, on a map of 3 by 4 cells."""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import matchdown as md

FACTOR = 4
COLORS = ListedColormap(["white", "#9ecae1", "#e6550d", "#31a354"])


def make_source():
    """Return a large region, a small one over two cells, and a small one within one of those cells."""
    labels = np.zeros((12, 16), int)
    labels[1:11, :7] = 1
    labels[4:6, 9:13] = 2
    labels[7, 9:11] = 3
    return labels


def plot_map(axes, labels, title):
    height, width = make_source().shape
    axes.imshow(labels, cmap=COLORS, vmin=0, vmax=3, extent=(0, width, height, 0))
    axes.set(title=title, xticks=range(0, width + 1, FACTOR), yticks=range(0, height + 1, FACTOR))
    axes.tick_params(length=0, labelleft=False, labelbottom=False)
    axes.grid(color="black")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default="docs/images/method.png", help="the figure's path")
    source = make_source()
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    source_axes, majority_axes, target_axes = figure.subplots(1, 3)
    plot_map(source_axes, source, "Source, with cells of 4x4 pixels")
    plot_map(majority_axes, md.baselines.majority(source, FACTOR), "Majority pooling")
    plot_map(target_axes, md.downsample(source, FACTOR), "matchdown")
    for axes, (name, x) in product(figure.axes, {"A": 8.2, "B": 15}.items()):
        axes.text(x, 6.9, name, fontweight="bold")
    figure.savefig(parser.parse_args().output, dpi=90)


if __name__ == "__main__":
    main()
