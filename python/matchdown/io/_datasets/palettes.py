"""Reconciling the ids of a truth and a prediction that are stored with a palette or as RGB."""

import numpy as np

from ..._arrays.labels import find_run_starts, find_unique_values
from ..._messages import Argument
from ..._typing import Array
from ...errors import InvalidLabelsError
from .._file import LabelFile

# Added to a packed color that is missing from the truth's palette, so that it equals no palette index.
UNKNOWN_COLOR_OFFSET = 1 << 24
# A packed RGB value is gray if it is a multiple of this.
GRAY_STEP = 0x010101


def convert_to_truth_ids(truth: LabelFile, pred: LabelFile) -> Array:
    """Return `pred.labels` in the truth's ids, if an RGB file and a palette file have matching colors."""
    if (truth.palette is None) == (pred.palette is None) or not (truth.rgb or pred.rgb):
        return pred.labels
    if (colors := pred.colours()) is None:
        return pred.labels
    unique_colors = _find_unique_labels(colors)
    if truth.rgb == "grey":
        return pred.labels if (unique_colors % GRAY_STEP).any() else colors // GRAY_STEP
    truth_labels = _find_unique_labels(truth.labels)
    if truth.palette is None:
        return colors if np.isin(unique_colors, truth_labels).any() else pred.labels
    # For a color that the palette repeats, prefer an index that occurs in the truth, then the lowest index.
    index_by_color = _map_colors_to_indices(truth, np.arange(len(truth.palette)))
    index_by_color |= _map_colors_to_indices(truth, truth_labels)
    is_in_palette = [color in index_by_color for color in unique_colors.tolist()]
    # Gray RGB may be plain ids repeated in three channels, so convert it only if every color matches.
    if not (all(is_in_palette) if pred.rgb == "grey" else any(is_in_palette)):
        return pred.labels
    ids = [
        index_by_color.get(color, color and color + UNKNOWN_COLOR_OFFSET) for color in unique_colors.tolist()
    ]
    return np.array(ids, np.uint32)[np.searchsorted(unique_colors, colors)]


def check_palette_order(truth: LabelFile, pred: LabelFile, truth_name: str) -> None:
    """Reject two palettes that have the same colors at different indices, as PNG optimizers produce."""
    if truth.palette is None or pred.palette is None:
        return
    truth_indices = _map_colors_to_indices(truth, _find_unique_labels(truth.labels))
    pred_indices = _map_colors_to_indices(pred, _find_unique_labels(pred.labels))
    if len(pred_indices) <= 2:
        # For a binary mask, compare only which color has index 0.
        truth_indices = {color: min(index, 1) for color, index in truth_indices.items()}
        pred_indices = {color: min(index, 1) for color, index in pred_indices.items()}
    if truth_indices.keys() == pred_indices.keys() and truth_indices != pred_indices:
        raise InvalidLabelsError(
            t"has the colours of {truth_name} at different palette indices, so its classes are ambiguous: "
            t"save both with one palette or in RGB, or pass {Argument('objects', True)}"
        )


def _map_colors_to_indices(file: LabelFile, indices: Array) -> dict[int, int]:
    """Map each packed color of the sorted palette `indices` to the lowest index that has it."""
    colors = LabelFile(indices[::-1], palette=file.palette).colours()
    assert colors is not None
    return dict(zip(colors.tolist(), indices[::-1].tolist(), strict=True))


def _find_unique_labels(labels: Array) -> Array:
    """Return the sorted unique values of `labels`. Only the first pixel of each run is sorted."""
    flat_labels = labels.ravel("K")
    return find_unique_values(flat_labels[find_run_starts(flat_labels)])
