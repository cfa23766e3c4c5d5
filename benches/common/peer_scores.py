"""Other packages' scores for classes, surfaces and neurons, each called as its users would.

Labels must range from 0 to `class_count - 1`. Surface metrics exclude class 0.
"""

import warnings
from unittest import mock

import numpy as np
import panoptica
import surface_distance
import torch
from torchmetrics.functional import classification, segmentation

# A MONAI network uses `torch.jit.interface`, which PyTorch has removed. The metrics do not use it.
with mock.patch.object(torch.jit, "interface", lambda cls: cls, create=True):
    from monai import metrics as monai

panoptica.disable_citation_reminder()


def encode_one_hot(labels, class_count):
    """Return `labels` as a one-hot tensor with batch size 1, which is MONAI's input format."""
    return torch.from_numpy(np.stack([labels == label for label in range(class_count)]))[None]


def compute_torchmetrics_confusion(truth, pred, class_count, ignore=None):
    return classification.multiclass_confusion_matrix(
        pred, truth, class_count, ignore_index=ignore, validate_args=False
    )


def compute_torchmetrics_dice(truth, pred, class_count):
    return segmentation.dice_score(
        pred[None], truth[None], class_count, average="none", input_format="index"
    )[0]


def compute_monai_dice(truth, pred, class_count):
    """Pass label maps to `compute_dice`, which is faster than passing one-hot tensors."""
    return monai.compute_dice(
        pred[None, None], truth[None, None], ignore_empty=False, num_classes=class_count
    )[0]


def compute_monai_hd95(truth, pred, spacing):
    """`truth` and `pred` are one-hot."""
    with warnings.catch_warnings(action="ignore"):
        return monai.compute_hausdorff_distance(pred, truth, percentile=95, spacing=list(spacing))[0].numpy()


def compute_monai_surface_dice(truth, pred, spacing, tolerance, **options):
    tolerances = [tolerance] * (truth.shape[1] - 1)
    with warnings.catch_warnings(action="ignore"):
        return monai.compute_surface_dice(pred, truth, tolerances, spacing=list(spacing), **options)[
            0
        ].numpy()


def compute_deepmind_surfaces(truth, pred, spacing, tolerance):
    """Return HD95 and surface Dice of two masks, by the package surface-distance."""
    with warnings.catch_warnings(action="ignore"):
        distances = surface_distance.compute_surface_distances(truth, pred, spacing)
    return (
        surface_distance.compute_robust_hausdorff(distances, 95),
        surface_distance.compute_surface_dice_at_tolerance(distances, tolerance),
    )


def compute_panoptica_distances(truth, pred, spacing):
    """Return the distances from each surface of two masks to the other."""
    return panoptica.metrics._surface_distances._surface_distance_pair(truth, pred, spacing)


def evaluate_panoptica_lesions(truth, pred):
    """Return panoptica's result for the connected components of two masks, matched at an IoU of 0.5."""
    evaluator = panoptica.Panoptica_Evaluator(
        expected_input=panoptica.InputType.SEMANTIC,
        instance_approximator=panoptica.ConnectedComponentsInstanceApproximator(),
        instance_matcher=panoptica.NaiveThresholdMatching(),
        instance_metrics=[panoptica.Metric.IOU],
        global_metrics=[panoptica.Metric.DSC],
    )
    return evaluator.evaluate(pred, truth, result_all=False, verbose=False)["ungrouped"]
