"""Star targets and their decoding, by matchdown and by StarDist."""

import numpy as np
import stardist
from stardist.utils import _edt_prob_edt, _edt_prob_scipy

import matchdown as md


def make_ground_truth_stars(labels, factor):
    return md.targets.star_targets(labels, md.downsample(labels, factor, threads=1))


def make_stardist_targets(labels, factor, compute_probability):
    """Make the two calls that `StarDistData2D` makes per patch. It uses the edt package if installed."""
    return compute_probability(labels[::factor, ::factor]), stardist.star_dist(
        labels, 32, grid=(factor, factor)
    )


def decode_with_stardist(stars, shape, factor):
    probability, offsets, distances, assigned = stars
    centers = np.argwhere(assigned) * factor + (factor - 1) / 2 + offsets[:, assigned].T
    points, _, rays, _ = stardist.nms.non_maximum_suppression_sparse(
        distances[:, assigned].T, probability[assigned], centers, nms_thresh=0.4
    )
    return stardist.polygons_to_label(rays, points, shape)


BUILDERS = {
    "star_targets": lambda labels, target, _: md.targets.star_targets(labels, target),
    "downsample and star_targets": lambda labels, _, factor: make_ground_truth_stars(labels, factor),
    "stardist": lambda labels, _, factor: make_stardist_targets(labels, factor, _edt_prob_scipy),
    "stardist with edt": lambda labels, _, factor: make_stardist_targets(labels, factor, _edt_prob_edt),
}
