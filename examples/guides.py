"""Draw the figures of the guides in the docs, and the comparison of the objectives.

The street, the road map and the neurites are synthetic. The lesions and the nuclei are read from `--data`,
which has `lesions/ms_patient01.nii.gz` (Lesjak et al. 2018) and `bbbc038/labels` (Caicedo et al. 2019).
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy import ndimage

import matchdown as md

# In this order, `side_by_side` gives the classes natural colors.
BUILDING, SKY, GRASS, ROAD, PAINT, POLE, PERSON, SIGN, BIRD = range(9)


def draw_street():
    """Return a semantic map of a street, with objects that get smaller with distance."""
    image = Image.new("L", (512, 384), SKY)
    canvas = ImageDraw.Draw(image)
    canvas.rectangle([0, 190, 512, 384], GRASS)
    canvas.polygon([(256, 190), (90, 384), (422, 384)], ROAD)
    for left, top, right in [(0, 90, 70), (70, 130, 150), (380, 120, 440), (440, 60, 512)]:
        canvas.rectangle([left, top, right, 195], BUILDING)
    for scale in (0.17, 0.26, 0.4, 0.6, 0.9):
        ground_y = 190 + 194 * scale
        canvas.rectangle([256 - 5 * scale, ground_y - 35 * scale, 256 + 5 * scale, ground_y], PAINT)
        x = 256 + 215 * scale
        top = ground_y - 230 * scale
        canvas.rectangle([x - 7 * scale, top, x + 7 * scale, ground_y], POLE)
        canvas.circle((x, top), 17 * scale, SIGN)
        x = 256 - 230 * scale
        canvas.rounded_rectangle(
            [x - 13 * scale, ground_y - 85 * scale, x + 13 * scale, ground_y], 6 * scale, PERSON
        )
        canvas.circle((x, ground_y - 92 * scale), 10 * scale, PERSON)
    for x, y in np.random.default_rng(0).uniform((110, 20), (400, 110), (10, 2)):
        canvas.ellipse([x - 4, y - 2, x + 4, y + 2], BIRD)
    return np.asarray(image)


def draw_road_map():
    """Return a map of a lake, a winding river, a straight road and buildings, most narrower than a cell."""
    image = Image.new("L", (320, 320))
    canvas = ImageDraw.Draw(image)
    canvas.ellipse([190, 20, 300, 110], 1)
    canvas.line([(230 - 0.7 * y + 25 * np.sin(y / 22), y + 90) for y in range(0, 240, 3)], 1, 4)
    canvas.rectangle([0, 193, 320, 195], 2)
    for x, y in np.random.default_rng(0).uniform((10, 10), (140, 160), (40, 2)):
        canvas.rectangle([x, y, x + 3, y + 3], 3)
    return np.asarray(image)


def draw_neurites():
    """Return a cross-section of tissue with a few thick neurites and many thin ones."""
    rng = np.random.default_rng(0)
    shape = (288, 384)
    warp = 260 * ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 14, 14))
    coordinates = np.indices(shape) + warp
    labels = np.zeros(shape, np.uint16)
    min_distance = np.full(shape, np.inf)
    for label, radius in enumerate([22] * 10 + [4] * 300, 1):
        distance = np.hypot(*(coordinates - rng.uniform(0, shape)[:, None, None])) - radius
        labels[distance < min_distance] = label
        min_distance = np.minimum(min_distance, distance)
    return labels * (ndimage.minimum_filter(labels, 2) == ndimage.maximum_filter(labels, 2))


def save_comparison(path, labels, factor, **options):
    figure = md.plot.side_by_side(labels, factor, figure=Figure(), **options)
    figure.savefig(path, dpi=90)
    with Image.open(path) as image:
        quantized = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    quantized.save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="without it, only the synthetic figures are drawn")
    parser.add_argument("--out", type=Path, default="docs/images", help="the output directory")
    arguments = parser.parse_args()
    output_directory = arguments.out
    data_directory = arguments.data
    save_comparison(
        output_directory / "vision.png", draw_street(), 8, background=None, methods=["nearest", "matchdown"]
    )
    save_comparison(output_directory / "connectomics.png", draw_neurites(), 12, regions="labels")
    all_methods = ["nearest_exact", "majority", "matchdown", "matchdown_area"]
    save_comparison(output_directory / "objectives.png", draw_road_map(), 8, methods=all_methods)
    if data_directory:
        lesions = md.io.read(data_directory / "lesions/ms_patient01.nii.gz").labels
        methods = ["nearest_exact", "matchdown"]
        # Axial slices, with the front of the head at the top.
        save_comparison(
            output_directory / "medical.png", lesions.T[:, ::-1], 2, methods=methods, window=48, intact=True
        )
        nuclei = md.io.read(next(data_directory.glob("bbbc038/labels/0402a81e7526*"))).labels
        save_comparison(output_directory / "microscopy.png", nuclei, 8, regions="labels")


if __name__ == "__main__":
    main()
