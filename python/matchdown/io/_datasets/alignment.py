"""Aligning a prediction with its truth: axis order, label ids, shape and affine."""

from dataclasses import replace

import numpy as np

from ..._api.full_size import upsample
from ..._arrays.spatial_axes import SpatialAxes
from ..._messages import Argument
from ..._typing import Array
from ...errors import InvalidLabelsError
from .._file import LabelFile
from .palettes import convert_to_truth_ids
from .score_options import UPSAMPLE_TO_FIT, ScoreOptions

# In voxels. It is above the rounding error of file headers, and well below a half-voxel shift.
MAX_DISPLACEMENT = 0.1


def get_common_spatial_axes(truth: LabelFile, pred: LabelFile) -> tuple[int, ...]:
    """Return the shorter of the files' spatial axes, since only one file may mark an axis as non-spatial."""
    shape = truth.labels.shape
    declared_axes = [SpatialAxes(shape, file.axes).axes for file in (truth, pred) if file.axes]
    return min(declared_axes, key=len) if declared_axes else SpatialAxes(shape, None).axes


def match_axis_order(truth: LabelFile, pred: LabelFile, truth_name: str, transpose: bool | None) -> LabelFile:
    """Return `pred`, transposed to the axis order of `truth` if necessary.

    Format converters transpose the array and most scripts do not, so with `transpose=None` the order is
    inferred from the affines or the shapes.
    """
    truth_order = [name for name in truth.axis_names if name in "XYZ"]
    pred_order = [name for name in pred.axis_names if name in "XYZ"]
    if transpose is False or truth_order == pred_order or sorted(truth.axis_names) != sorted(pred.axis_names):
        return pred
    transposed = pred.transposed(truth.axis_names)
    if transpose or (truth.is_placed and pred.is_placed):
        return transposed
    candidates = [file for file in (pred, transposed) if file.labels.shape == truth.labels.shape]
    if len(candidates) != 1:
        raise InvalidLabelsError(
            t"has axes {pred.axis_names} and shape {pred.labels.shape}, but {truth_name} has "
            t"{truth.axis_names} and {truth.labels.shape}: pass {Argument('transpose', True)} to match axes "
            t"by name, or {Argument('transpose', False)} to match them by index",
            option="transpose",
        )
    return candidates[0]


def align_prediction(truth: LabelFile, pred: LabelFile, truth_name: str, options: ScoreOptions) -> LabelFile:
    """Return `pred`, which has the axis order of `truth`, with the ids and the shape of `truth`."""
    labels = convert_to_truth_ids(truth, pred)
    expected = truth
    spacing = pred.spacing
    if labels.shape != truth.labels.shape:
        _check_can_upsample(labels.shape, truth.labels.shape, truth_name, options)
        labels, expected = _upsample_prediction(truth, pred, labels, options)
        spacing = None  # `pred.spacing` is that of the smaller grid.
    if truth.is_placed and pred.is_placed:
        displacement = _compute_max_displacement(truth, expected, pred)
        if displacement > MAX_DISPLACEMENT:
            raise InvalidLabelsError(
                f"its affine is offset by up to {displacement:.3g} voxels from that of {truth_name}: "
                "resample it first, with `matchdown downsample --like`"
            )
    return LabelFile(labels, pred.axes, pred.axis_names, spacing)


def _check_can_upsample(
    pred_shape: tuple[int, ...], truth_shape: tuple[int, ...], truth_name: str, options: ScoreOptions
) -> None:
    mismatch = f"has shape {pred_shape}, but {truth_name} has {truth_shape}"
    if len(pred_shape) != len(truth_shape) or np.greater(pred_shape, truth_shape).any():
        raise InvalidLabelsError(mismatch)
    if options.upsample is None:
        raise InvalidLabelsError(
            t"{mismatch}: to upsample it, pass {Argument('upsample', UPSAMPLE_TO_FIT)}, or "
            t"{Argument('upsample', 'N')} if it was downsampled by a factor of N",
            option="upsample",
        )


def _upsample_prediction(
    truth: LabelFile, pred: LabelFile, labels: Array, options: ScoreOptions
) -> tuple[Array, LabelFile]:
    """Return the upsampled `labels`, and a file with the affine that `pred` is expected to have."""
    axes = get_common_spatial_axes(truth, pred)
    factor = options.upsample if isinstance(options.upsample, tuple) else None
    if factor and len(factor) == 1:
        factor *= len(axes)
    grid_shape = None if factor else [labels.shape[axis] for axis in axes]
    upsampled = upsample(labels, truth.labels.shape, factor, shape=grid_shape, axes=axes)
    return upsampled, replace(truth, axes=axes).with_target(pred.labels, factor, shape=grid_shape)


def _compute_max_displacement(truth: LabelFile, expected: LabelFile, pred: LabelFile) -> float:
    """Return the largest offset between a voxel of `pred` and of `expected`, in voxels along a truth axis."""
    assert truth.affine is not None and expected.affine is not None and pred.affine is not None  # noqa: PT018
    affine_error = np.linalg.pinv(truth.affine[:3, :3]) @ (pred.affine - expected.affine)[:3]
    last_indices = [pred.labels.shape[axis] - 1 for axis in get_common_spatial_axes(pred, pred)]
    edge_errors = affine_error[:, : len(last_indices)] * last_indices
    upper_bounds = affine_error[:, 3] + edge_errors.clip(min=0).sum(1)
    lower_bounds = affine_error[:, 3] + edge_errors.clip(max=0).sum(1)
    return float(np.abs([upper_bounds, lower_bounds]).max())
