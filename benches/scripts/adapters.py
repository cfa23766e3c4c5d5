"""The framework adapters, compared with the code that they replace. `make interop` installs the peers.

python -m benches.scripts.adapters [TABLE ...] [--data DATA]
"""

import argparse
import os
from functools import partial
from itertools import product
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Disables the update check that runs on import.

import albumentations
import cv2
import nibabel
import numpy as np
import torch
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape
from torchvision import tv_tensors
from torchvision.transforms import v2

import matchdown as md
from benches.common import maps
from benches.common.measure import measure_best_times, print_table, time_call
from benches.scripts.any_grid import compute_mean_dice
from matchdown.adapters import albumentations as albumentations_adapters
from matchdown.adapters import torchvision as torchvision_adapters

# Each case has the limit of its time, relative to the original transform.
TORCHVISION_CASES = [
    *[("Resize", {"size": (side, side)}, 1.1) for side in (128, 384, 800)],
    *[("RandomResizedCrop", {"size": side}, 1.1) for side in (224, 512)],
    ("ScaleJitter", {"target_size": (1024, 1024)}, 1.1),
    ("RandomResize", {"min_size": 256, "max_size": 640}, 1.25),
    ("RandomShortestSize", {"min_size": range(480, 801, 32), "max_size": 1333}, 1.25),
    ("RandomShortestSize", {"min_size": [128, 192, 256]}, 1.25),
    ("RandomAffine", {"degrees": 30, "translate": (0.1, 0.1), "scale": (0.5, 1.5), "shear": 10}, 1.25),
    ("RandomAffine", {"degrees": 30, "scale": (0.125, 0.25)}, 1.25),
    ("RandomRotation", {"degrees": 180}, 1.25),
]
ALBUMENTATIONS_CASES = [
    ("Resize", {"height": 384, "width": 384}),
    ("RandomResizedCrop", {"size": (512, 512)}),
    ("RandomScale", {"scale_limit": 0.5}),
    ("Affine", {"scale": (0.5, 1.5), "rotate": (-30, 30), "keep_ratio": True}),
    ("Rotate", {"limit": 180}),
]
VOLUMES = ("nifti/ct_organs", "nifti/head_float32", "lesions/ms_patient01")


def load_scenes(options):
    """Return COCO's panoptic maps with their segments numbered from 1, or synthetic ones."""
    if options.data:
        label_maps = [case.labels for case in maps.read_panoptic(options.data / "coco/panoptic_val2017.json")]
    else:
        label_maps = [maps.make_mosaic((480, 640), 20, specks=20, seed=seed) for seed in range(4)]
    return [np.searchsorted(np.union1d(0, ids), ids).astype(np.uint8) for ids in label_maps]


def load_pairs(options):
    """Return pairs of a random RGB image and a mask."""
    rng = np.random.default_rng(0)
    return [(rng.integers(0, 256, (*ids.shape, 3), np.uint8), ids) for ids in load_scenes(options)[::3]]


def run_torchvision(transform, samples):
    torch.manual_seed(0)
    return [transform(*sample)[1].shape for sample in samples]


def run_albumentations(transform, pairs, make_target=np.asarray):
    transform.set_random_seed(0)
    return [make_target(transform(image=rgb, mask=ids)["mask"]).shape for rgb, ids in pairs]


def compare_times(original_call, adapter_call):
    """Return the milliseconds per sample of both calls, and their ratio."""
    shapes = original_call()
    assert adapter_call() == shapes
    original, adapter = measure_best_times(original_call, adapter_call, budget=2)
    return 1e3 * original / len(shapes), 1e3 * adapter / len(shapes), adapter / original


def iter_torchvision_rows(options):
    pairs = load_pairs(options)
    for dtype in torch.uint8, torch.int64:
        samples = [(v2.functional.to_image(rgb), tv_tensors.Mask(ids, dtype=dtype)) for rgb, ids in pairs]
        for name, arguments, max_ratio in TORCHVISION_CASES:
            transforms = [getattr(module, name)(**arguments) for module in (v2, torchvision_adapters)]
            *times, ratio = compare_times(
                *[partial(run_torchvision, transform, samples) for transform in transforms]
            )
            yield f"{name} {arguments}", dtype, *times, ratio, "yes" if ratio <= max_ratio else "NO"


def iter_albumentations_rows(options):
    pairs = load_pairs(options)
    for name, arguments in ALBUMENTATIONS_CASES:
        transforms = [
            getattr(module, name)(**arguments, p=1) for module in (albumentations, albumentations_adapters)
        ]
        yield (
            f"{name} {arguments}",
            *compare_times(*[partial(run_albumentations, transform, pairs) for transform in transforms]),
        )


def make_pipeline(module, normalize):
    steps = [module.RandomResizedCrop((512, 512)), albumentations.HorizontalFlip()]
    return albumentations.Compose([*steps, albumentations.Normalize()] if normalize else steps)


def make_sliced_targets(mask, strides):
    return [np.ascontiguousarray(mask[::stride, ::stride]) for stride in strides][-1]


def make_matchdown_targets(mask, strides):
    return md.pyramid(mask, strides, threads=1)[-1]


def iter_pipeline_rows(options):
    """Time a pipeline that crops, flips, optionally normalizes, and makes a target for each stride."""
    pairs = load_pairs(options)
    for normalize, strides in product([False, True], [[8], [4, 8, 16, 32]]):
        calls = [
            partial(
                run_albumentations,
                make_pipeline(module, normalize),
                pairs,
                partial(make_targets, strides=strides),
            )
            for module, make_targets in [
                (albumentations, make_sliced_targets),
                (albumentations_adapters, make_matchdown_targets),
            ]
        ]
        *times, ratio = compare_times(*calls)
        yield strides, normalize, *times, 1 / ratio


def iter_upsampling_rows(options):
    """Sample each volume's center at a third of its resolution, and resample it back with `order=1`."""
    for name in VOLUMES if options.data else ():
        volume = np.asarray(nibabel.load(options.data / f"{name}.nii.gz").dataobj).astype(np.int16)
        sizes = [min(length // 3 * 3, 96) for length in volume.shape]
        crop = [
            slice((length - size) // 2, (length + size) // 2)
            for length, size in zip(volume.shape, sizes, strict=True)
        ]
        labels = volume[*crop]
        arguments = labels[None, 1::3, 1::3, 1::3], labels.shape, (3, 3, 3), (1, 1, 1)
        row = [name]
        for function in resample_data_or_seg_to_shape, md.adapters.resample_seg_to_shape:
            seconds, target = time_call(partial(function, *arguments, is_seg=True, order=1))
            row += [1e3 * seconds, f"{compute_mean_dice(labels, target[0]):.2f}"]
        yield row


def iter_stack_rows(options):
    stacks = [ids == np.arange(1, ids.max() + 1)[:, None, None] for ids in load_scenes(options)]
    for factor in 4, 8, 16:
        targets = [(stack[:, ::factor, ::factor], md.downsample(stack, (factor, factor))) for stack in stacks]
        empty_counts = np.sum(
            [[(~masks.any(axis=(1, 2))).sum() for masks in pair] for pair in targets], axis=0
        )
        yield factor, sum(map(len, stacks)), *empty_counts


TABLES = {
    "torchvision": (iter_torchvision_rows, "transform, mask, stock ms, our ms, ratio, within limit"),
    "albumentations": (iter_albumentations_rows, "transform, stock ms, our ms, ratio"),
    "pipelines": (iter_pipeline_rows, "strides, normalized, stock ms, our ms, relative throughput"),
    "upsampling": (iter_upsampling_rows, "volume, nnU-Net ms, its Dice, our ms, our Dice"),
    "stacks": (iter_stack_rows, "factor, masks, emptied by nearest, emptied by us"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES], metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--data", type=Path, help="the directory of real maps")
    options = parser.parse_args()
    torch.set_num_threads(1)  # As in a loader's workers.
    cv2.setNumThreads(1)
    for name in options.tables or TABLES:
        iter_rows, headings = TABLES[name]
        print_table(name, headings.split(", "), iter_rows(options))


if __name__ == "__main__":
    main()
