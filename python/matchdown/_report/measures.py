"""The functions that compute the counts of `counts.py` from the public fields of a report."""

import math
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._typing import Array

if TYPE_CHECKING:
    from .._chunked.report import ChunkedReport
    from .report import Report

# A region is reconstructed if its IoU exceeds this threshold, and reachable if its IoU bound does.
IOU_THRESHOLD = 0.5


class AreaBin(NamedTuple):
    """The regions with at least `area` pixels, and fewer than twice that."""

    area: int
    n_regions: int
    n_lost: int


def find_lost_labels(report: Report | ChunkedReport) -> Array:
    """Return `report.lost_labels`. For a single map, `areas` gives them without a pass over the target."""
    if report._is_chunked or report.lost_by_map.size != 1:
        return report.lost_labels
    areas = report.areas
    lost_labels: Array = areas["label"][areas["target_area"] == 0]
    return lost_labels


def count_lost_labels_per_map(report: Report) -> int:
    """Return the number of (map, label) pairs whose label is absent from that map's target."""
    return int((report.areas["target_area"] == 0).sum())


def count_pixels(report: Report) -> int:
    return report.lost_by_map.size * math.prod(report.grid.source)


def count_object_pixels(report: Report) -> int:
    return int(report.areas["area"].sum())


def get_foreground_areas(report: Report | ChunkedReport) -> tuple[int | None, int | None]:
    """Return the source pixels that are neither background nor ignored, and those under such cells."""
    if report._is_chunked:
        return report._foreground_areas or (None, None)
    return count_object_pixels(report), int(report.areas["target_area"].sum())


def merge_objectives(left: str, right: str) -> str:
    """Return the value of `preserve` that describes two targets."""
    return left if left == right else "auto"


def sum_area_differences(report: Report) -> int:
    areas = report.areas
    return int(abs(areas["target_area"] - areas["area"]).sum())


def count_large_lost_regions(report: Report) -> int:
    regions = report.regions
    return int((regions["area"][~regions["kept"]] >= report.grid.largest_cell).sum())


def count_reachable_regions(report: Report) -> int:
    return int((report.regions["iou_bound"] > IOU_THRESHOLD).sum())


def count_reconstructed_regions(report: Report) -> int:
    return int((report.regions["iou"] > IOU_THRESHOLD).sum())


def compute_area_bins(report: Report) -> tuple[AreaBin, ...]:
    """Return the histogram of regions and lost regions over floor(log2(area))."""
    regions = report.regions
    bin_indices = np.frexp(regions["area"])[1] - 1
    region_counts = np.bincount(bin_indices).tolist()
    lost_counts = np.bincount(bin_indices[~regions["kept"]]).tolist()
    return tuple(
        AreaBin(1 << index, region_count, lost_count)
        for index, (region_count, lost_count) in enumerate(
            zip_longest(region_counts, lost_counts, fillvalue=0)
        )
    )


def add_area_bins(left_bins: tuple[AreaBin, ...], right_bins: tuple[AreaBin, ...]) -> tuple[AreaBin, ...]:
    return tuple(
        AreaBin(max(left.area, right.area), left.n_regions + right.n_regions, left.n_lost + right.n_lost)
        for left, right in zip_longest(left_bins, right_bins, fillvalue=AreaBin(0, 0, 0))
    )
