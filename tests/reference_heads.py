"""Reference implementations of star-convex encoding and non-maximum suppression."""

from fractions import Fraction

import numpy as np
from skimage.measure import points_in_poly


def compute_ray_directions(n_rays):
    angles = np.arange(n_rays) * 2 * np.pi / n_rays
    return np.stack([np.sin(angles), np.cos(angles)], axis=1)


def compute_cell_centers(source_shape, target_shape, factor=None, shape=None):
    """Return the (row, column) center of each cell in source pixels, on the last axis."""
    if factor is None:
        scale = np.divide(source_shape, target_shape)
    else:
        scale = np.where(np.equal(source_shape, 1), 1, factor)
    return (np.moveaxis(np.indices(target_shape), 0, -1) + 0.5) * scale - 0.5


def find_center_pixel(mask):
    """Return the pixel of `mask` that is nearest to its centroid."""
    pixels = np.argwhere(mask).tolist()
    centroid = [Fraction(sum(coordinates), len(pixels)) for coordinates in zip(*pixels, strict=True)]
    return min(pixels, key=lambda pixel: (pixel[0] - centroid[0]) ** 2 + (pixel[1] - centroid[1]) ** 2)


def cast_rays(labels, origin, n_rays):
    """Return the distance from `origin` to the boundary of its label along each ray."""

    def has_origin_label(point):
        row, column = map(round, point)
        is_in_bounds = 0 <= row < labels.shape[0] and 0 <= column < labels.shape[1]
        return is_in_bounds and labels[row, column] == labels[tuple(origin)]

    lengths = []
    for direction in compute_ray_directions(n_rays):
        step_count = 1
        while has_origin_label(origin + step_count * direction):
            step_count += 1
        lengths.append(step_count - 1 + 0.5 / abs(direction).max())
    return lengths


def render_polygon(center, lengths, source_shape):
    pixels = np.indices(source_shape).reshape(2, -1).T
    mask = points_in_poly(pixels, center + lengths.clip(0)[:, None] * compute_ray_directions(len(lengths)))
    if not mask.any() and lengths.max() > 0:
        mask = (pixels == center.round()).all(axis=1)
    return mask.reshape(source_shape)


def decode_stars(probability, offsets, distances, source_shape, threshold, max_iou, **grid):
    centers = compute_cell_centers(source_shape, probability.shape, **grid) + np.moveaxis(offsets, 0, -1)
    labels = np.zeros(source_shape, int)
    retained_masks = []
    for cell in sorted(np.ndindex(probability.shape), key=lambda cell: -probability[cell]):
        mask = render_polygon(centers[cell], distances[:, *cell], source_shape)
        if probability[cell] <= threshold or not mask.any():
            continue
        if all((mask & other).sum() / (mask | other).sum() <= max_iou for other in retained_masks):
            retained_masks.append(mask)
            labels[mask & (labels == 0)] = labels.max() + 1
    return labels
