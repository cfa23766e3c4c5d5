"""Segmentation metrics in 2D and 3D.

The arguments are `(truth, pred)`: arrays of the same shape, with any dtype and layout that `downsample`
accepts. A metric interprets ids either as classes, whose values must be equal in both maps, or as objects,
whose values are arbitrary. An object is the set of all pixels with one non-zero id, connected or not. Ids may
be non-consecutive and use all 64 bits, and the background may be absent. Most functions have two options:

- `empty` is the value of 0/0. The default is NaN, which is excluded from means over a dataset.
- `threads` is the maximum number of threads. None uses the available cores if the input is large enough.

`weighted_f` and `foreground_scores` require SciPy, from the `metrics` extra.
"""

from ._centroids import CentroidMatches, match_centroids
from ._classes import ClassMeans, ClassScores, class_iou, class_scores, mean_iou
from ._counts import CountScores, count_scores
from ._datasets import Dataset, evaluate_dataset, pool
from ._evaluate import Scores, evaluate
from ._foreground import ForegroundScores, e_measure, foreground_scores, s_measure, weighted_f
from ._instances import aji, mma, seg, sparse_jaccard
from ._objects import Detection, MatchCurve, Matches, match_curve, match_objects
from ._panoptic import PanopticQuality, Quality, panoptic_quality
from ._partitions import PartitionErrors, VariationOfInformation, adapted_rand_error, variation_of_information
from ._pixels import PixelScores, confusion_matrix, dice, foreground_dice, foreground_iou, iou, pixel_scores
from ._surfaces import SurfaceScores, hd95, surface_dice, surface_scores

__all__ = [
    "CentroidMatches",
    "ClassMeans",
    "ClassScores",
    "CountScores",
    "Dataset",
    "Detection",
    "ForegroundScores",
    "MatchCurve",
    "Matches",
    "PanopticQuality",
    "PartitionErrors",
    "PixelScores",
    "Quality",
    "Scores",
    "SurfaceScores",
    "VariationOfInformation",
    "adapted_rand_error",
    "aji",
    "class_iou",
    "class_scores",
    "confusion_matrix",
    "count_scores",
    "dice",
    "e_measure",
    "evaluate",
    "evaluate_dataset",
    "foreground_dice",
    "foreground_iou",
    "foreground_scores",
    "hd95",
    "iou",
    "match_centroids",
    "match_curve",
    "match_objects",
    "mean_iou",
    "mma",
    "panoptic_quality",
    "pixel_scores",
    "pool",
    "s_measure",
    "seg",
    "sparse_jaccard",
    "surface_dice",
    "surface_scores",
    "variation_of_information",
    "weighted_f",
]
