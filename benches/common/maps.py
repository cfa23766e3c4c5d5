"""Benchmark inputs: seeded synthetic label maps, or real ones from a data directory."""

import json
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import tifffile
from PIL import Image
from scipy.ndimage import distance_transform_edt, zoom

KINDS = ("nuclei", "scene", "frame", "embryo", "neurons")
# The maps that are compared with tinybrain. Enlarged frames and the sparse embryo would flatter the mean.
PEER_KINDS = ("nuclei", "scene", "vessels", "head", "neurons", "short rows")


class Case(NamedTuple):
    labels: np.ndarray
    background: tuple = (0,)


def make_voronoi(shape, seed_count, seed):
    """Return the id of each pixel's nearest seed, from 1, and the distance to it."""
    rng = np.random.default_rng(seed)
    ids = np.zeros(shape, np.uint32)
    ids.flat[rng.choice(ids.size, seed_count, replace=False)] = np.arange(1, seed_count + 1)
    distance, nearest = distance_transform_edt(ids == 0, return_indices=True)
    return ids[tuple(nearest)], distance


def make_blobs(shape, object_count, radius, seed=0):
    """Return round objects on background 0, of which some touch and a few are tiny."""
    ids, distance = make_voronoi(shape, object_count, seed)
    radii = radius * np.random.default_rng(seed).beta(3, 1, object_count + 1)
    return np.where(distance <= radii[ids], ids, 0).astype(np.uint16)


def make_mosaic(shape, segment_count, specks=0, seed=0):
    """Return segments with irregular borders that fill the map, plus `specks` small boxes of their labels."""
    rng = np.random.default_rng(seed)
    ids, _ = make_voronoi(shape, segment_count, seed)
    warped = []
    for axis, coordinates in enumerate(np.ogrid[tuple(map(slice, shape))]):
        coarse = rng.normal(0, 3, [n // 12 + 2 for n in shape]).astype(np.float32)
        shift = zoom(coarse, np.divide(shape, coarse.shape), order=1).astype(np.int32)
        warped.append(np.clip(coordinates + shift, 0, shape[axis] - 1))
    ids = ids[tuple(warped)]
    for _ in range(specks):
        corner = rng.integers(0, shape)
        ids[tuple(map(slice, corner, corner + rng.integers(1, 5, len(shape)), strict=True))] = rng.integers(
            segment_count + 1
        )
    return ids


def tile_mirrored(tile, repeats):
    """Return `repeats` mirrored copies of `tile` along each axis, each with distinct ids."""
    for axis in range(tile.ndim):
        max_id = tile.max()
        copies = [np.flip(tile, axis) if copy % 2 else tile for copy in range(repeats)]
        tile = np.concatenate(
            [np.where(ids, ids + max_id * copy_index, 0) for copy_index, ids in enumerate(copies)], axis
        )
    return tile


def make_noise(side, label_count):
    return np.random.default_rng(0).integers(label_count, size=(side, side), dtype=np.uint32)


def make_shifted_squares(side):
    """Return 8x8 squares, offset from the grid by 4 pixels so that all matching costs are equal."""
    coordinates = (np.arange(side) + 4) // 8
    ids = np.arange(1, (coordinates[-1] + 1) ** 2 + 1, dtype=np.uint32)
    return ids.reshape(coordinates[-1] + 1, -1)[np.ix_(coordinates, coordinates)]


# Each entry maps a side length to (labels, factor), where most regions compete for cells.
WORST_CASES = {
    "a region a cell": lambda side: (make_voronoi((side, side), side**2 // 64, 0)[0], 8),
    "shifted squares": lambda side: (make_shifted_squares(side), 8),
    "noise of 3 labels": lambda side: (make_noise(side, 3), 2),
    "noise of 1,000 labels": lambda side: (make_noise(side, 1000), 8),
}


def make_vessels():
    ids = make_mosaic((960, 960), 60)
    return ((ids != np.roll(ids, 2, 0)) | (ids != np.roll(ids, 2, 1))).astype(np.uint8)


def load(kind, data_directory: Path | None):
    if kind == "short rows":
        return [Case(np.asfortranarray(load("neurons", data_directory)[0].labels[:96]))]
    return read_cases(kind, data_directory) if data_directory else generate_cases(kind)


def generate_cases(kind):
    generators = {
        "nuclei": lambda: make_blobs((520, 696), 120, 16),
        "scene": lambda: make_mosaic((480, 640), 20, specks=20),
        "frame": lambda: make_mosaic((1024, 2048), 30, specks=100).astype(np.uint16),
        "vessels": make_vessels,
        "head": lambda: np.asfortranarray(make_mosaic((160, 224, 224), 40), np.uint8),
        "embryo": lambda: make_blobs((96, 256, 256), 40, 10),
        "neurons": lambda: np.asfortranarray(tile_mirrored(make_mosaic((128, 128, 128), 100, specks=50), 2)),
    }
    return [Case(generators[kind]())]


def crop_to_foreground(labels):
    return labels[tuple(slice(indices.min(), indices.max() + 1) for indices in np.nonzero(labels))].copy()


def read_nuclei(directory):
    """Return the 16-bit PNG label maps in `directory`."""
    return [Case(np.array(Image.open(path)).astype(np.uint16)) for path in sorted(directory.glob("*.png"))]


def read_panoptic(index_path):
    """Return the maps of a COCO panoptic index, with void and crowds as background."""
    cases = []
    for entry in json.loads(index_path.read_bytes())["annotations"]:
        rgb = np.array(Image.open(index_path.with_suffix("") / entry["file_name"]), np.uint32)
        crowds = [segment["id"] for segment in entry["segments_info"] if segment["iscrowd"]]
        cases.append(Case(rgb @ np.array([1, 1 << 8, 1 << 16], np.uint32), (0, *crowds)))
    return cases


def read_cases(kind, data_directory: Path):
    """Return a sample of real maps. `docs/performance.md` describes the layout of `data_directory`."""
    if kind == "nuclei":
        return read_nuclei(data_directory / "bbbc039/labels")[3::20]
    if kind == "vessels":
        images = map(Image.open, sorted((data_directory / "vessels").glob("*.png"))[1::2])
        return [Case(np.array(image.convert("1"), np.uint8)) for image in images]
    if kind == "head":
        labels = np.asanyarray(nibabel.load(data_directory / "nifti/head_float32.nii.gz").dataobj)
        labels = crop_to_foreground(labels)
        return [Case(np.unique(labels, return_inverse=True)[1].astype(np.uint8, order="F"))]
    if kind == "embryo":
        return [Case(tifffile.imread(data_directory / "platynereis/truth.tif").astype(np.uint16))]
    if kind == "neurons":
        return [Case(np.load(data_directory / "connectomics/pinky40_256.npz")["labels"])]
    scenes = read_panoptic(data_directory / "coco/panoptic_val2017.json")[3::10]
    if kind == "scene":
        return scenes
    dense_ids = (np.unique(labels, return_inverse=True)[1].reshape(labels.shape) for labels, _ in scenes[:4])
    return [
        Case(zoom(ids.astype(np.uint16), np.divide((1024, 2048), ids.shape), order=0)) for ids in dense_ids
    ]
