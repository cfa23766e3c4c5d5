"""The reports of other targets on the grid of a report, which may be a grid of samples."""

import numpy as np

from .._typing import Array
from .report import Report


def audit_majority_on_grid(report: Report) -> Report:
    """Return the report of majority pooling on the grid of `report`, whose target the solver computed."""
    data = report._data.with_majority_target()
    return Report(data.restore_target(), data, optimal=False)


def audit_target_on_grid(report: Report, target: Array) -> Report:
    """Return the report of `target`, which has the shape of `report.target` and only the source's labels."""
    codes = target
    if palette := report._data.palette:
        pixels = np.moveaxis(target, palette.axis, -1)
        labels, indices = np.unique(pixels.reshape(-1, pixels.shape[-1]), axis=0, return_inverse=True)
        label_codes = [palette.encode_labels((tuple(map(int, label)),), "target")[0] for label in labels]
        codes = np.array(label_codes)[indices].reshape(pixels.shape[:-1])
    return Report(target, report._data.with_target_bits(report._data.layout.flatten(codes)), optimal=False)
