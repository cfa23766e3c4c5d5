"""Maps whose objects are thin or lie close together, and small crops of any maps."""

from itertools import islice
from pathlib import Path

import nibabel
import numpy as np

from benches.common import maps
from benches.common.maps import Case

KINDS = ("vessels", "binary nuclei", "scene", "lesions", "organs", "neurons")


def load(kind, data_directory: Path | None):
    """Return real maps from `data_directory`, or synthetic maps of the same `kind` if it is None."""
    if kind == "binary nuclei":
        return [Case((labels > 0).astype(np.uint8)) for labels, _ in maps.load("nuclei", data_directory)]
    if kind == "neurons":
        return [Case(np.ascontiguousarray(maps.load(kind, data_directory)[0].labels[:160, :160, :128]))]
    if kind in {"scene", "vessels"}:
        return maps.load(kind, data_directory)
    if data_directory is None:
        return [Case(generate_labels(kind))]
    path = {"lesions": "lesions/ms_patient01.nii.gz", "organs": "nifti/ct_organs.nii.gz"}[kind]
    labels = np.asanyarray(nibabel.load(data_directory / path).dataobj).astype(np.uint16)
    return [Case(maps.crop_to_foreground(labels))]


def generate_labels(kind):
    if kind == "lesions":
        return (maps.make_blobs((120, 140, 110), 250, 5) > 0).astype(np.uint8)
    return maps.make_mosaic((100, 76, 30), 40)


def sample_crops(cases, side, predicate, max_count):
    """Return up to `max_count` seeded random crops of at most `side` pixels that satisfy `predicate`."""
    rng = np.random.default_rng(0)

    def sample_crop():
        labels, background = cases[rng.integers(len(cases))]
        corner = rng.integers(0, np.maximum(np.array(labels.shape) - side, 0) + 1)
        return Case(labels[tuple(map(slice, corner, corner + side, strict=True))], background)

    return list(islice(filter(predicate, (sample_crop() for _ in range(20_000))), max_count))
