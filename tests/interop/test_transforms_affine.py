"""The affine adapters for torchvision and albumentations, compared with the original transforms."""

import os
import pickle

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Disables the update check that runs on import.

import albumentations
import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import maximum_filter, minimum_filter
from torchvision import tv_tensors
from torchvision.transforms import v2

import matchdown as md
from matchdown.adapters import albumentations as albumentations_adapters
from matchdown.adapters import torchvision as torchvision_adapters

SHAPE = (96, 131)
SMALL_LABELS = {2, 3, 4, 5}
BORDER_MODES = ["CONSTANT", "REPLICATE", "REFLECT", "REFLECT_101", "WRAP"]

TORCHVISION_CASES = [
    ("RandomAffine", {"degrees": 180, "translate": (0.1, 0.1), "scale": (0.3, 0.6), "shear": (-9, 9, -9, 9)}),
    ("RandomAffine", {"degrees": 20, "scale": (0.4, 1.3), "center": (50, 40), "fill": 255}),
    ("RandomAffine", {"degrees": 0, "scale": (0.5, 0.5), "fill": {tv_tensors.Mask: 9, "others": (1, 2, 3)}}),
    ("RandomRotation", {"degrees": 180, "fill": None}),
    ("RandomRotation", {"degrees": 180, "expand": True, "fill": 255}),
    ("RandomRotation", {"degrees": 20, "expand": True, "center": (50, 40), "fill": [7]}),
    ("RandomRotation", {"degrees": (90, 90), "expand": True}),
    ("RandomRotation", {"degrees": (90, 90), "fill": 255}),
]
ALBUMENTATIONS_CASES = [
    ("Affine", {"scale": (0.3, 0.6), "rotate": (-180, 180), "shear": (-9, 9), "translate_px": (-9, 9)}),
    ("Affine", {"scale": (0.4, 1.3), "rotate": (-40, 40), "fit_output": True}),
    ("Affine", {}),
    ("Rotate", {"limit": 180}),
    ("Rotate", {"limit": 30, "crop_border": True}),
]


@pytest.fixture(scope="module")
def blocks():
    """Rectangles with distinct labels, so that any displacement or reflection changes the result."""
    rows, columns = np.indices(SHAPE)
    return np.uint8(10 + rows // 24 * 5 + columns // 27)


@pytest.fixture(scope="module")
def labels():
    """An off-center disk, and one-pixel objects near the center."""
    rows, columns = np.indices(SHAPE)
    labels = np.uint8((rows - 35) ** 2 + (columns - 58) ** 2 < 15**2)
    labels[60, 48:80:10] = sorted(SMALL_LABELS)
    return labels


def make_image(labels):
    return np.repeat(np.uint8(255) * (labels == 1)[..., None], 3, axis=-1)


def run_torchvision(module, name, arguments, mask, seed):
    """Return the image, the mask, and the next random number."""
    transform = pickle.loads(pickle.dumps(getattr(module, name)(**arguments, interpolation="bilinear")))
    torch.manual_seed(seed)
    image, target = transform(v2.functional.to_image(make_image(mask)), tv_tensors.Mask(mask))
    assert type(target) is tv_tensors.Mask
    return image.permute(1, 2, 0).numpy(), target.numpy(), torch.rand(1).item()


def run_albumentations(module, name, arguments, mask, seed):
    """Return the image, the mask, and the next random number."""
    transform = pickle.loads(pickle.dumps(getattr(module, name)(**arguments, p=1)))
    transform.set_random_seed(seed)
    result = transform(image=make_image(mask), mask=mask)
    return result["image"], result["mask"], transform.py_random.random()


def compute_centroid(weights):
    return np.tensordot(np.indices(weights.shape), weights / weights.sum())


def assert_matches_original(run, modules, name, arguments, labels, blocks, seed):
    original, adapted = (run(module, name, arguments, labels, seed) for module in modules)
    np.testing.assert_array_equal(adapted[0], original[0])
    assert adapted[2] == original[2]
    assert (adapted[1].shape, adapted[1].dtype) == (original[1].shape, original[1].dtype)
    assert set(adapted[1].flat) >= SMALL_LABELS
    assert np.abs(compute_centroid(adapted[1] == 1) - compute_centroid(original[1] == 1)).max() < 0.5

    expected, actual = (run(module, name, arguments, blocks, seed)[1] for module in modules)
    is_interior = minimum_filter(expected, 3) == maximum_filter(expected, 3)
    is_interior[[0, -1]] = is_interior[:, [0, -1]] = False
    np.testing.assert_array_equal(actual[is_interior], expected[is_interior])
    # A displacement of half a cell would change about half of the cells along each boundary.
    assert (actual != expected).sum() < 0.1 * (~is_interior).sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "arguments"), TORCHVISION_CASES)
def test_torchvision_matches_original(labels, blocks, name, arguments, seed):
    modules = v2, torchvision_adapters
    assert_matches_original(run_torchvision, modules, name, arguments, labels, blocks, seed)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("border_mode", BORDER_MODES)
@pytest.mark.parametrize(("name", "arguments"), ALBUMENTATIONS_CASES)
def test_albumentations_matches_original(labels, blocks, name, arguments, border_mode, seed):
    arguments = arguments | {"border_mode": getattr(cv2, f"BORDER_{border_mode}"), "fill_mask": 255}
    modules = albumentations, albumentations_adapters
    assert_matches_original(run_albumentations, modules, name, arguments, labels, blocks, seed)


def test_original_transforms_lose_small_objects(labels):
    for run, module, (name, arguments) in [
        (run_torchvision, v2, TORCHVISION_CASES[0]),
        (run_albumentations, albumentations, ALBUMENTATIONS_CASES[0]),
    ]:
        assert not set(run(module, name, arguments, labels, 0)[1].flat) >= SMALL_LABELS


def test_albumentations_keeps_objects_in_border_copies(labels):
    arguments = {"scale": 1 / 3, "border_mode": cv2.BORDER_WRAP}
    target = run_albumentations(albumentations_adapters, "Affine", arguments, labels, 0)[1]
    assert [(target == label).sum() for label in SMALL_LABELS] == [9] * len(SMALL_LABELS)


@pytest.mark.parametrize("options", [{}, {"background": None}, {"channel_axis": 0}], ids=str)
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (torch.bool, 255),
        (torch.int64, -100),
        (torch.uint8, (7, 8)),
        (torch.float32, 3),
        (torch.float32, 0.5),
    ],
)
def test_torchvision_fill_equals_original(labels, dtype, fill, options):
    stack = tv_tensors.Mask(np.stack([labels, labels[::-1]]), dtype=dtype)
    arguments = {"degrees": (30, 30), "scale": (0.5, 0.5), "fill": fill}
    expected = v2.RandomAffine(**arguments)(stack)
    target = torchvision_adapters.RandomAffine(**arguments, matchdown_options=options)(stack)
    assert (target.shape, target.dtype) == (expected.shape, dtype)
    assert torch.equal(target[:, :9, :9], expected[:, :9, :9])


def test_torchvision_uses_fill_of_mask_subclass(labels):
    class InstanceMask(tv_tensors.Mask):
        pass

    transform = torchvision_adapters.RandomRotation((30, 30), fill={InstanceMask: 7, tv_tensors.Mask: 9})
    targets = transform(InstanceMask(labels), tv_tensors.Mask(labels))
    assert [target[0, 0].item() for target in targets] == [7, 9]


def test_torchvision_rejects_color_fill_for_mask(labels):
    with pytest.raises(md.errors.InvalidOptionError, match="pass a dict with a separate entry"):
        torchvision_adapters.RandomRotation((9, 9), fill=(1, 2, 3))(tv_tensors.Mask(labels))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_torchvision_affine_keeps_every_mask_of_stack(labels, count):
    stack = tv_tensors.Mask(labels == np.arange(1, count + 1)[:, None, None])
    target = torchvision_adapters.RandomAffine((30, 30), scale=(0.125, 0.125))(stack)
    assert (target.shape, target.dtype) == (stack.shape, torch.bool)
    assert target.flatten(1).any(1).all()


@pytest.mark.parametrize("channel_shape", [(), (1,), (3,)])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [(np.uint8, 300), (np.uint8, -1), (np.int16, -1), (np.uint8, (7, 8)), (np.float32, 3), (np.float32, 0.5)],
)
def test_albumentations_fill_equals_original(labels, dtype, fill, channel_shape):
    mask = np.multiply.outer(labels, np.ones(channel_shape)).astype(dtype)
    expected, target = (
        module.Affine(scale=0.5, rotate=30, fill_mask=fill, p=1)(image=make_image(labels), mask=mask)["mask"]
        for module in (albumentations, albumentations_adapters)
    )
    assert (target.shape, target.dtype) == (expected.shape, dtype)
    np.testing.assert_array_equal(target[:9, :9], expected[:9, :9])


def test_albumentations_replay_repeats_mask(labels):
    sample = {"image": make_image(labels), "mask": labels}
    transform = albumentations_adapters.Affine(
        scale=(0.2, 0.4), rotate=(-40, 40), p=1, matchdown_options={"background": [0, 2]}
    )
    result = albumentations.ReplayCompose([transform])(**sample)
    replayed = albumentations.ReplayCompose.replay(result["replay"], **sample)
    np.testing.assert_array_equal(replayed["mask"], result["mask"])


def test_albumentations_affine_transforms_stacks_independently(labels):
    transform = albumentations_adapters.Affine(scale=0.25, rotate=30, p=1)
    stack = np.stack([labels, labels[::-1]])
    result = transform(image=make_image(labels), mask=labels, masks=stack, mask3d=stack, masks3d=stack[None])
    for target in result["masks"], result["mask3d"], result["masks3d"][0]:
        np.testing.assert_array_equal(target[0], result["mask"])
        assert set(target[1].flat) >= SMALL_LABELS
