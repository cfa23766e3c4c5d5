"""`preserve="area"` in the adapters that import no framework."""

from types import SimpleNamespace

import numpy as np
import pytest

from matchdown import adapters
from matchdown.errors import InvalidOptionError


@pytest.fixture
def road():
    """A road with the area of 24 cells at a factor of 8, of which majority pooling keeps none."""
    road = np.zeros((64, 512), np.int16)
    road[10:13] = 1
    return road


@pytest.mark.parametrize("preserve", ["area", "auto"])
@pytest.mark.parametrize("ignore_label", [None, 2])
@pytest.mark.parametrize("dtype", [np.int16, bool])
def test_deep_supervision_preserves_area(road, dtype, ignore_label, preserve):
    channels = [road, np.zeros_like(road)] if dtype is bool else [road]
    transform = adapters.DownsampleSegForDSTransform(
        [1, 1 / 8, 1 / 16], ignore_label=ignore_label, preserve=preserve
    )
    levels = transform(segmentation=np.array(channels, dtype))["segmentation"]
    assert [level.sum() for level in levels] == [1536, 24, 6]


def test_deep_supervision_rejects_explicit_kappa_with_area():
    with pytest.raises(InvalidOptionError, match="kappa"):
        adapters.DownsampleSegForDSTransform([0.5], ignore_label=None, preserve="area", kappa=0.125)


def test_trainer_mixin_preserves_area(road):
    class Trainer:
        enable_deep_supervision = True
        label_manager = SimpleNamespace(ignore_label=None)

        def get_training_transforms(self):
            return SimpleNamespace(transforms=[SimpleNamespace(ds_scales=[1 / 8])])

    class AreaTrainer(adapters.DeepSupervisionMixin, Trainer):
        matchdown_options = {"preserve": "area"}  # noqa: RUF012 (never mutated)

    [transform] = AreaTrainer().get_training_transforms().transforms
    assert transform(segmentation=road[None])["segmentation"][0].sum() == 24


def test_nnunet_resampler_preserves_area(road):
    target = adapters.resample_seg_to_shape(road[None, None], (1, 8, 64), preserve="area")
    assert target.sum() == 24


def test_nnunet_upsampling_preserves_area():
    seg = np.zeros((1, 4, 4, 4), np.int16)
    seg[0, 1, 1, 1] = 1
    assert adapters.resample_seg_to_shape(seg, (12, 12, 12), preserve="area").sum() == 27


def test_tinybrain_adapter_preserves_area(road):
    levels = adapters.downsample_segmentation(road, (2, 2), num_mips=4, preserve="area")
    assert [level.sum() for level in levels] == [384, 96, 24, 6]


def test_multiscale_reducer_preserves_area(road):
    assert adapters.windowed_matchdown(road, (8, 8), preserve="area").sum() == 24
