"""The deep supervision adapter, in nnU-Net's own trainer and pipeline."""

import numpy as np
import pytest
import torch
from batchgeneratorsv2.transforms.utils import deep_supervision_downsampling as batchgenerators
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from torch.utils.data import DataLoader, Dataset

from matchdown.adapters import DeepSupervisionMixin, DownsampleSegForDSTransform

PATCH_SHAPE = (8, 32, 32)
CLASSES = {"background": 0, "organ": 1, "lesion": 2}
REGIONS = {"background": 0, "organ": [1, 2], "lesion": 2}


class Trainer(DeepSupervisionMixin, nnUNetTrainer):
    pass


@pytest.fixture
def make_trainer(monkeypatch, tmp_path):
    monkeypatch.setenv("nnUNet_results", str(tmp_path))
    monkeypatch.setenv("nnUNet_compile", "false")

    def create_trainer(labels, trainer_class=Trainer):
        strides = [[1, 1, 1], [1, 2, 2], [2, 2, 2], [2, 2, 2], [1, 2, 2]]
        configuration = {"architecture": {"arch_kwargs": {"strides": strides}}, "batch_dice": True}
        plans = {"dataset_name": "Test", "plans_name": "plans", "continue_training": False}
        plans["configurations"] = {"3d": {**configuration, "data_identifier": "data"}}
        return trainer_class(
            plans, "3d", 0, {"labels": labels, "regions_class_order": [1, 2]}, torch.device("cpu")
        )

    return create_trainer


class PatchDataset(Dataset):
    """Patches with an organ, a one-voxel lesion, padding, and a slab and a voxel of any `ignore_label`."""

    def __init__(self, transform, ignore_label):
        self.transform = transform
        self.ignore_label = ignore_label

    def __len__(self):
        return 4

    def __getitem__(self, index):
        segmentation = torch.zeros((1, *PATCH_SHAPE), dtype=torch.int16)
        segmentation[..., 16:, :16] = 1
        segmentation[..., :2] = -1
        segmentation[0, 0, 2 * index, 8] = 2
        if self.ignore_label:
            segmentation[..., 24:] = segmentation[0, 0, 8, 16] = self.ignore_label
        return self.transform(image=torch.rand((1, *PATCH_SHAPE)), segmentation=segmentation)


def load_batches(transform, ignore_label):
    patches = PatchDataset(transform, ignore_label)
    loader = DataLoader(patches, 2, num_workers=2, multiprocessing_context="fork", timeout=120)
    return [batch["segmentation"] for batch in loader]


def get_validation_transforms(trainer):
    labels = trainer.label_manager
    regions = labels.foreground_regions if labels.has_regions else None
    scales = trainer._get_deep_supervision_scales()
    return trainer.get_validation_transforms(scales, regions=regions, ignore_label=labels.ignore_label)


@pytest.mark.parametrize("ignore_label", [None, 3])
@pytest.mark.parametrize("labels", [CLASSES, REGIONS], ids=["classes", "regions"])
def test_forked_workers_change_only_lesion_cells(make_trainer, labels, ignore_label):
    dataset = {**labels, "ignore": ignore_label} if ignore_label else labels
    trainer = make_trainer(dataset)
    # kappa=0 keeps the one-voxel lesion. The organ's edge bisects a cell, and ties="lowest" resolves that tie
    # as nnU-Net's sampling does.
    trainer.matchdown_options = {"kappa": 0, "ties": "lowest"}
    actual = load_batches(get_validation_transforms(trainer), ignore_label)
    expected = load_batches(get_validation_transforms(make_trainer(dataset, nnUNetTrainer)), ignore_label)
    for levels, peer_levels in zip(actual, expected, strict=True):
        assert [(tensor.shape, tensor.dtype) for tensor in levels] == [
            (tensor.shape, tensor.dtype) for tensor in peer_levels
        ]
        assert torch.equal(levels[0], peer_levels[0])
        for level, peer_level in zip(levels[1:], peer_levels[1:], strict=True):
            lesion = level[:, 1] if labels is REGIONS else level[:, 0] == 2
            assert lesion.flatten(1).sum(1).tolist() == [1, 1]
            assert torch.equal((level != peer_level).any(1), lesion)
            if labels is REGIONS:
                assert level[:, 0][lesion].all()
        outputs = [
            torch.zeros((2, trainer.label_manager.num_segmentation_heads, *tensor.shape[2:]))
            for tensor in levels
        ]
        assert trainer._build_loss()(outputs, levels).isfinite()


def test_training_pipeline_ends_with_adapter(make_trainer):
    trainer = make_trainer({**CLASSES, "ignore": 3})
    trainer.matchdown_options = {"min_area": 2}
    scales = trainer._get_deep_supervision_scales()
    pipeline = trainer.get_training_transforms(
        PATCH_SHAPE, (-0.5, 0.5), scales, (0, 1, 2), False, ignore_label=3
    )
    assert repr(pipeline.transforms[-1]).endswith("ignore_label=3, threads=1, kappa=0.125, min_area=2)")
    for levels in load_batches(pipeline, 3):
        assert [level.shape[2:] for level in levels] == [PATCH_SHAPE, (8, 16, 16), (4, 8, 8), (2, 4, 4)]


def test_pipeline_is_unchanged_without_deep_supervision(make_trainer):
    trainer = make_trainer(CLASSES)
    trainer.enable_deep_supervision = False
    assert PatchDataset(get_validation_transforms(trainer), None)[0]["segmentation"].shape == (
        1,
        *PATCH_SHAPE,
    )


def test_mixin_rejects_other_last_transform(make_trainer):
    with pytest.raises(TypeError, match="last transform must be DownsampleSegForDSTransform"):
        make_trainer(CLASSES).get_validation_transforms(None)


@pytest.mark.parametrize("shape", [(2, 10, 14), (1, 7, 21, 18)])
def test_level_shapes_match_batchgeneratorsv2(shape):
    segmentation = torch.ones(shape, dtype=torch.int16)
    scales = [1, 0.5, 0.25, 1 / 3, [1, *[0.75] * (len(shape) - 2)]]
    actual = DownsampleSegForDSTransform(scales, ignore_label=None)(segmentation=segmentation)
    torch.testing.assert_close(
        actual, batchgenerators.DownsampleSegForDSTransform(scales)(segmentation=segmentation)
    )
    assert actual["segmentation"][0] is segmentation


def test_cells_supervised_by_nnunet_are_not_ignored():
    scribbles = torch.from_numpy(np.random.default_rng(0).choice(3, (1, *PATCH_SHAPE), p=[0.05, 0.01, 0.94]))
    (actual,) = DownsampleSegForDSTransform([0.25], ignore_label=2)(segmentation=scribbles)["segmentation"]
    (expected,) = batchgenerators.DownsampleSegForDSTransform([0.25])(segmentation=scribbles)["segmentation"]
    assert (actual[expected != 2] != 2).all()
    assert 0 in actual
