"""The examples of the pages that import third-party packages."""

from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

import snippets


@pytest.fixture(autouse=True)
def isolate_frameworks(monkeypatch, tmp_path):
    """Disable update checks and analytics, and restore the attributes that ultralytics replaces."""
    for name in "NO_ALBUMENTATIONS_UPDATE", "YOLO_OFFLINE", "HF_HUB_OFFLINE":
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setattr(Image, "open", Image.open)
    from ultralytics.data.dataset import YOLODataset

    monkeypatch.setattr(YOLODataset, "format_class", YOLODataset.format_class)
    # MONAI 1.6 decorates a class with `torch.jit.interface`, which PyTorch 2.16 has dropped.
    with mock.patch.object(torch.jit, "interface", lambda cls: cls, create=True):
        yield


@pytest.mark.parametrize("page", snippets.INTEROP_PAGES, ids=lambda page: page.name)
def test_interop_examples_run(page):
    assert "md" in snippets.run_python_blocks(page)


@pytest.mark.parametrize("training", [False, True])
def test_ultralytics_example_keeps_small_instance(tmp_path, training):
    from ultralytics.cfg import get_cfg
    from ultralytics.data.dataset import YOLODataset

    for directory in "images", "labels":
        (tmp_path / directory).mkdir()
    Image.new("RGB", (64, 64)).save(tmp_path / "images/0.png")
    # The second square lies between the pixels that ultralytics samples at a `mask_ratio` of 8.
    squares = [np.array([a, a, b, a, b, b, a, b]) / 64 for a, b in [(24, 56), (5.2, 9.8)]]
    np.savetxt(tmp_path / "labels/0.txt", [[0, *square] for square in squares], "%g")
    augmentations = dict.fromkeys(["mosaic", "scale", "translate", "fliplr"], 0.0)

    def count_instances():
        dataset = YOLODataset(
            img_path=str(tmp_path / "images"),
            imgsz=64,
            augment=training,
            hyp=get_cfg(overrides={"mask_ratio": 8, **augmentations}),
            data={"names": {0: "object"}, "channels": 3},
            task="segment",
        )
        sample = dataset[0]
        masks = sample["masks"]
        assert (len(sample["cls"]), masks.shape) == (2, (1 if training else 2, 8, 8))
        return sum(len(mask[mask > 0].unique()) for mask in masks)

    assert count_instances() == 1
    snippets.run_python_blocks(snippets.ROOT / "docs/migrating.md")
    assert count_instances() == 2
