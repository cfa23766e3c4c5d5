"""An ImageNet ResNet-18 with a feature pyramid, and its training."""

from typing import NamedTuple, override

import timm
import torch
from torch import nn
from torch.nn.functional import interpolate

STRIDES = (2, 4, 8, 16, 32)
FEATURE_CHANNELS = 128
LOG_INTERVAL = 100


class Schedule(NamedTuple):
    iterations: int
    warm_up: int
    batch: int
    crop: int


# `iterations` and `warm_up` come from the paper. It does not specify the batch or crop size.
SCHEDULES = {"paper": Schedule(8000, 500, 8, 512), "reduced": Schedule(500, 50, 4, 192)}


class Network(nn.Module):
    def __init__(self, stride, channels, bfloat16):
        super().__init__()
        self.bfloat16 = bfloat16
        levels = tuple(range(STRIDES.index(stride), len(STRIDES)))
        self.backbone = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, in_chans=1, features_only=True, out_indices=levels
        )
        self.laterals = nn.ModuleList(
            nn.Conv2d(n, FEATURE_CHANNELS, 1) for n in self.backbone.feature_info.channels()
        )
        self.smooth = nn.Sequential(
            nn.Conv2d(FEATURE_CHANNELS, FEATURE_CHANNELS, 3, padding=1, bias=False),
            nn.BatchNorm2d(FEATURE_CHANNELS),
            nn.ReLU(),
        )
        self.head = nn.Conv2d(FEATURE_CHANNELS, channels, 1)

    @override
    def forward(self, images):
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.bfloat16):
            levels = self.backbone(images[:, None].contiguous(memory_format=torch.channels_last))
            *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
            for level in reversed(finer):
                merged = level + interpolate(merged, scale_factor=2)[..., : level.shape[2], : level.shape[3]]
            features = self.smooth(merged)
        return self.head(features.float())


def fit(network, head, batches, schedule, device):
    """Train on `batches`. Every `LOG_INTERVAL` iterations, yield the iteration and the mean loss."""
    optimizer = torch.optim.AdamW(network.parameters(), lr=5e-4, weight_decay=1e-4, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: min(1, (step + 1) / schedule.warm_up) * (1 - step / schedule.iterations) ** 0.9,
    )
    network.train()
    losses = []
    for iteration, (images, truth) in enumerate(batches, 1):
        loss = head.compute_loss(network(images.to(device)), truth._make(part.to(device) for part in truth))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.detach())
        if iteration % LOG_INTERVAL == 0:
            yield iteration, torch.stack(losses[-LOG_INTERVAL:]).mean().item()


@torch.inference_mode()
def predict(network, head, image, device):
    network.eval()
    return head.activate(network(torch.from_numpy(image)[None].to(device)))[0].contiguous().cpu().numpy()
