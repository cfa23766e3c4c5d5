"""Micrographs with their labels, the folds, and the crops that a network trains on."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch.utils.data import Dataset

import matchdown as md
from benches.paper.evaluation.methods import downsample

FOLD_COUNT = 3
TARGETS = {
    "majority": md.baselines.majority,
    "strided": md.baselines.strided,
    "MatchDown-P": partial(downsample, background=None, priority={0: -1}, threads=1),
}


class Sample(NamedTuple):
    name: str
    image: np.ndarray
    labels: np.ndarray


def read_samples(directory: Path) -> list[Sample]:
    """Pair each map in `labels/` with the same-named image in `images/`, standardized to mean 0, SD 1."""
    images = {path.stem: path for path in (directory / "images").glob("*")}
    samples = []
    for path in sorted((directory / "labels").glob("*.png")):
        if path.stem not in images:
            raise ValueError(f"{path} has no image of the same name in {directory / 'images'}")
        image = np.array(Image.open(images[path.stem]).convert("F"))
        labels = np.array(Image.open(path))
        if image.shape != labels.shape:
            raise ValueError(f"{path} must be a label map of shape {image.shape}, got {labels.shape}")
        samples.append(Sample(path.stem, (image - image.mean()) / (image.std() or 1), labels))
    if len(samples) < FOLD_COUNT:
        raise ValueError(
            f"{directory / 'labels'} must contain at least {FOLD_COUNT} PNG maps, got {len(samples)}"
        )
    return samples


def split_fold(samples: list[Sample], fold: int) -> tuple[list[Sample], list[Sample]]:
    """Return the samples to train on, and those held out."""
    folds = np.random.default_rng(0).permutation(len(samples)) % FOLD_COUNT
    pairs = list(zip(samples, folds, strict=True))
    return [sample for sample, sample_fold in pairs if sample_fold != fold], [
        sample for sample, sample_fold in pairs if sample_fold == fold
    ]


class CropDataset(Dataset):
    """Random crops with rotation, flip and intensity jitter, determined by `seed` and the index."""

    def __init__(self, samples, side, count, seed, encode):
        if undersized_names := [sample.name for sample in samples if min(sample.labels.shape) < side]:
            raise ValueError(f"{undersized_names[0]} is smaller than a crop of {side}x{side} pixels")
        self.samples = samples
        self.side = side
        self.count = count
        self.seed = seed
        self.encode = encode

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        rng = np.random.default_rng([self.seed, index])
        _, image, labels = self.samples[rng.integers(len(self.samples))]
        corner = rng.integers(0, np.subtract(labels.shape, self.side), endpoint=True)
        window = tuple(map(slice, corner, corner + self.side, strict=True))
        rotation_count = rng.integers(4)
        flip_step = rng.choice([1, -1])
        image, labels = (
            np.rot90(array[window], rotation_count)[::flip_step].copy() for array in (image, labels)
        )
        # Compute the target after augmentation, because every method depends on the grid's alignment.
        return image * rng.uniform(0.75, 1.25) + rng.uniform(-0.2, 0.2), self.encode(labels)
