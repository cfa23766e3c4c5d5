"""Each head's targets, loss and decoding."""

from itertools import product

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as bce

import matchdown as md

THRESHOLDS = [tenths / 10 for tenths in range(1, 10)]


def compute_masked_mean(losses, mask):
    mask = mask.expand_as(losses)
    return (losses * mask).sum() / mask.sum().clamp(min=1)


class Head:
    channels: int
    settings: tuple[dict, ...]  # Candidate decoder settings for cross-validation.

    def __init__(self, factor):
        self.factor = factor


class AffinityHead(Head):
    channels = 1 + 4
    settings = tuple({"threshold": a, "affinity_threshold": b} for a, b in product(THRESHOLDS, THRESHOLDS))

    def encode(self, labels, target):
        return md.targets.affinity_targets(target)

    def compute_loss(self, output, truth):
        affinity_losses = bce(output[:, 1:], truth.affinities, reduction="none")
        return bce(output[:, 0], truth.foreground) + compute_masked_mean(affinity_losses, truth.valid)

    def activate(self, output):
        return output.sigmoid()

    def decode(self, prediction, shape, setting):
        cells = md.targets.decode_affinities(prediction[0], prediction[1:], **setting)
        return md.upsample(cells, shape, self.factor)


class StarConvexHead(Head):
    """The network predicts lengths in cell units, which keeps them near 1 at any stride."""

    channels = 1 + 2 + 32
    settings = tuple({"threshold": a, "max_iou": b} for a, b in product(THRESHOLDS, (0.3, 0.4, 0.5)))

    def encode(self, labels, target):
        return md.targets.star_targets(labels, target, self.factor, connectivity=1)

    def compute_loss(self, output, truth):
        def compute_l1_loss(cells, pixels):
            return compute_masked_mean((cells - pixels / self.factor).abs(), truth.assigned[:, None])

        length_loss = compute_l1_loss(output[:, 1:3], truth.offsets) + compute_l1_loss(
            output[:, 3:], truth.distances
        )
        return bce(output[:, 0], truth.probability) + 0.2 * length_loss

    def activate(self, output):
        return torch.cat([output[:, :1].sigmoid(), output[:, 1:] * self.factor], dim=1)

    def decode(self, prediction, shape, setting):
        (probability,), offsets, distances = np.split(prediction, [1, 3])
        return md.targets.decode_stars(probability, offsets, distances, shape, self.factor, **setting)


HEADS = {"affinity": AffinityHead, "star-convex": StarConvexHead}
