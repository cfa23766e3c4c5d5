"""The adapters for torchvision and albumentations, compared with the original transforms."""

import doctest
import os
import pickle
import subprocess
import sys

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Disables the update check that runs on import.

import albumentations
import cv2
import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import matchdown as md
from matchdown.adapters import albumentations as albumentations_adapters
from matchdown.adapters import torchvision as torchvision_adapters

TORCHVISION_CASES = [
    ("Resize", {"size": (24, 200)}),
    ("Resize", {"size": 20, "max_size": 25}),
    ("Resize", {"size": None, "max_size": 31}),
    ("RandomResizedCrop", {"size": 64, "scale": (0.5, 1)}),
    ("ScaleJitter", {"target_size": (100, 100), "scale_range": (0.2, 2)}),
    ("RandomResize", {"min_size": 20, "max_size": 120}),
    ("RandomShortestSize", {"min_size": [21, 30, 150], "max_size": 160}),
]
ALBUMENTATIONS_CASES = [
    ("Resize", {"height": 24, "width": 200}),
    ("RandomResizedCrop", {"size": (64, 64), "scale": (0.5, 1)}),
    ("LongestMaxSize", {"max_size": [25, 31]}),
    ("SmallestMaxSize", {"max_size": 21}),
    ("RandomScale", {"scale_limit": (-0.8, 0.3), "p": 1}),
]
# Arguments with which each adapter shrinks a 96x128 mask by a factor of 8, or rotates it.
TORCHVISION_FIXED_CASES = {
    "Resize": {"size": 12},
    "RandomResize": {"min_size": 12, "max_size": 13},
    "RandomResizedCrop": {"size": (12, 16), "scale": (1, 1), "ratio": (4 / 3, 4 / 3)},
    "RandomShortestSize": {"min_size": 12},
    "ScaleJitter": {"target_size": (16, 12), "scale_range": (1, 1)},
    "RandomAffine": {"degrees": (10, 10), "scale": (1 / 8, 1 / 8)},
    "RandomRotation": {"degrees": (10, 10)},
}
ALBUMENTATIONS_FIXED_CASES = {
    "Resize": {"height": 12, "width": 16},
    "RandomResizedCrop": {"size": (12, 16), "scale": (1, 1), "ratio": (4 / 3, 4 / 3)},
    "RandomScale": {"scale_limit": (-7 / 8, -7 / 8)},
    "LongestMaxSize": {"max_size": 16},
    "SmallestMaxSize": {"max_size": 12},
    "Affine": {"rotate": 10, "scale": 1 / 8},
    "Rotate": {"limit": (10, 10)},
}


@pytest.fixture(scope="module")
def labels():
    """An off-center disk, and a row of one-pixel objects."""
    y, x = np.ogrid[:96, :131]
    labels = ((y - 45) ** 2 + (x - 55) ** 2 < 28**2).astype(np.uint8)
    labels[80, 31:101:14] = range(2, 7)
    return labels


def make_rgb_image(labels):
    return np.repeat(np.uint8(255) * (labels == 1)[..., None], 3, axis=-1)


def compute_centroid(weights):
    return np.tensordot(np.indices(weights.shape), weights / weights.sum())


def assert_aligned(image, mask):
    assert np.abs(compute_centroid(image.astype(float)) - compute_centroid(mask == 1)).max() < 0.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "arguments"), TORCHVISION_CASES)
def test_torchvision_changes_only_mask(labels, name, arguments, seed):
    sample = {
        "image": v2.functional.to_image(make_rgb_image(labels)),
        "mask": tv_tensors.Mask(labels),
        "boxes": tv_tensors.BoundingBoxes([[27, 17, 83, 73]], format="XYXY", canvas_size=labels.shape),
    }
    results = []
    for module in v2, torchvision_adapters:
        pipeline = v2.Compose([getattr(module, name)(**arguments), v2.RandomHorizontalFlip(1)])
        torch.manual_seed(seed)
        results.append(pickle.loads(pickle.dumps(pipeline))(sample))
    original, adapted = results
    assert torch.equal(adapted["image"], original["image"])
    assert torch.equal(adapted["boxes"], original["boxes"])
    mask = adapted["mask"]
    assert (type(mask), mask.shape, mask.dtype) == (tv_tensors.Mask, original["mask"].shape, torch.uint8)
    assert_aligned(adapted["image"][0].numpy(), mask.numpy())
    if name != "RandomResizedCrop":
        assert mask.unique().tolist() == list(range(7))


@pytest.mark.parametrize("count", [0, 1, 6])
def test_torchvision_keeps_every_mask_of_stack(labels, count):
    stack = tv_tensors.Mask(labels == np.arange(1, count + 1)[:, None, None])
    target = torchvision_adapters.Resize((12, 16))(stack)
    assert (target.shape, target.dtype) == ((count, 12, 16), torch.bool)
    assert target.flatten(1).any(1).all()


def test_torchvision_validates_options_and_rejects_scripting(labels):
    transform = torchvision_adapters.Resize((12, 16), matchdown_options={"min_area": 2})
    assert transform(tv_tensors.Mask(labels)).unique().tolist() == [0, 1]
    with pytest.raises(RuntimeError, match="cannot be JIT scripted"):
        transform.__prepare_scriptable__()
    with pytest.raises(ValueError, match="kappa"):
        torchvision_adapters.Resize(8, matchdown_options={"kappa": 2})
    with pytest.raises(ValueError, match="axes"):
        torchvision_adapters.Resize(8, matchdown_options={"axes": (0, 1)})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "arguments"), ALBUMENTATIONS_CASES)
def test_albumentations_changes_only_mask(labels, name, arguments, seed):
    results = []
    for module in albumentations, albumentations_adapters:
        steps = [getattr(module, name)(**arguments), albumentations.HorizontalFlip(p=1)]
        pipeline = pickle.loads(pickle.dumps(albumentations.Compose(steps)))
        pipeline.set_random_seed(seed)
        results.append(pipeline(image=make_rgb_image(labels), mask=labels))
    original, adapted = results
    np.testing.assert_array_equal(adapted["image"], original["image"])
    assert (adapted["mask"].shape, adapted["mask"].dtype) == (original["mask"].shape, np.uint8)
    assert_aligned(adapted["image"][..., 0], adapted["mask"])
    if name != "RandomResizedCrop":
        assert np.unique(adapted["mask"]).tolist() == list(range(7))


def test_albumentations_joins_channels_but_not_stacks(labels):
    transform = albumentations_adapters.Resize(12, 16)
    stack = np.stack([labels, labels[::-1]])
    expected = md.resize(stack, (12, 16))
    colors = np.random.default_rng(0).integers(1, 255, (7, 3), np.uint8)
    colors[0] = 0
    result = transform(
        image=make_rgb_image(labels), mask=colors[labels], masks=stack, mask3d=stack, masks3d=stack[None]
    )
    assert np.unique(result["mask"].reshape(-1, 3), axis=0).tolist() == sorted(colors.tolist())
    for target in result["masks"], result["mask3d"], result["masks3d"][0]:
        np.testing.assert_array_equal(target, expected)
    assert transform(image=make_rgb_image(labels), mask=labels[..., None])["mask"].shape == (12, 16, 1)


def test_albumentations_serializes_options(labels):
    pipeline = albumentations.Compose(
        [albumentations_adapters.Resize(12, 16, matchdown_options={"background": [0, 2]})]
    )
    loaded = albumentations.from_dict(albumentations.to_dict(pipeline))
    assert np.unique(loaded(image=make_rgb_image(labels), mask=labels)["mask"]).tolist() == [0, 1, 3, 4, 5, 6]


def make_road():
    """Return a mask with a road of 3x64 pixels, which majority pooling by a factor of 8 erases."""
    road = np.zeros((96, 128), np.uint8)
    road[42:45, 32:96] = 1
    return road


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [({"background": 255}, 0.8, 1.2), ({"background": None, "ignore": 255}, 0, 0.05)],
)
def test_void_outline_survives_only_as_background(options, low, high):
    radii = np.hypot(*np.ogrid[-100:156, -120:136])
    mask = tv_tensors.Mask(np.uint8([1, 255, 0])[np.digitize(radii, [80, 85])])
    target = torchvision_adapters.Resize(32, matchdown_options=options)(mask)
    assert low <= (target == 255).sum() * 8**2 / (mask == 255).sum() <= high


def make_depth_map():
    depth = np.random.default_rng(0).random((96, 128), np.float32)
    depth[0, 0] = np.nan
    return depth


@pytest.mark.parametrize("name", torchvision_adapters.__all__)
def test_torchvision_preserves_area(name):
    arguments = TORCHVISION_FIXED_CASES[name] | {"matchdown_options": {"preserve": "area"}}
    target = getattr(torchvision_adapters, name)(**arguments)(tv_tensors.Mask(make_road()))
    assert abs(target.sum().item() - (192 if name == "RandomRotation" else 3)) <= 1


@pytest.mark.parametrize("name", albumentations_adapters.__all__)
def test_albumentations_preserves_area(name):
    arguments = ALBUMENTATIONS_FIXED_CASES[name] | {"p": 1, "matchdown_options": {"preserve": "area"}}
    road = make_road()
    target = getattr(albumentations_adapters, name)(**arguments)(image=make_rgb_image(road), mask=road)[
        "mask"
    ]
    assert abs(int(target.sum()) - (192 if name == "Rotate" else 3)) <= 1


@pytest.mark.parametrize("name", torchvision_adapters.__all__)
def test_torchvision_depth_map_equals_original(name):
    expected, target = (
        getattr(module, name)(**TORCHVISION_FIXED_CASES[name])(tv_tensors.Mask(make_depth_map()))
        for module in (v2, torchvision_adapters)
    )
    np.testing.assert_array_equal(target.numpy(), expected.numpy())


@pytest.mark.parametrize("name", albumentations_adapters.__all__)
def test_albumentations_depth_map_equals_original(name):
    road, depth = make_road(), make_depth_map()
    sample = {"image": make_rgb_image(road), "mask": np.float32(road), "depth": depth, "masks": depth[None]}
    expected, result = (
        albumentations.Compose(
            [getattr(module, name)(**ALBUMENTATIONS_FIXED_CASES[name], p=1)],
            additional_targets={"depth": "mask"},
        )(**sample)
        for module in (albumentations, albumentations_adapters)
    )
    np.testing.assert_array_equal(result["depth"], expected["depth"])
    np.testing.assert_array_equal(result["masks"], expected["masks"])
    assert result["mask"].any()


def test_albumentations_interpolated_float_mask_equals_original(labels):
    expected, target = (
        module.Resize(20, 30, mask_interpolation=cv2.INTER_AREA)(image=labels, mask=np.float32(labels))[
            "mask"
        ]
        for module in (albumentations, albumentations_adapters)
    )
    np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize("module", [torchvision_adapters, albumentations_adapters])
def test_adapter_doctests_pass(module):
    failed, attempted = doctest.testmod(module)
    assert failed == 0 < attempted


def test_frameworks_are_imported_lazily():
    frameworks = {"albumentations", "monai", "nibabel", "SimpleITK", "torch", "torchio", "torchvision"}
    script = f"import sys, matchdown.adapters; assert not {frameworks} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_narrow_mask_stack_is_not_detected_as_rgb():
    masks = tv_tensors.Mask(torch.ones((2, 9, 3), dtype=torch.uint8))
    assert torchvision_adapters.Resize((4, 6))(masks).shape == (2, 4, 6)
