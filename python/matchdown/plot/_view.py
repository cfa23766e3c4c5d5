"""Selection of the map, slice and window to plot: those with the most lost regions."""

import math
from typing import NamedTuple

import numpy as np

from .._arrays.labels import from_bits
from .._arrays.prepared import PreparedInput
from .._report import Report, ReportData
from .._spatial.grid import Grid
from .._typing import Array

# A region counts as resized if its area changes by more than this fraction.
MAX_UNMARKED_AREA_CHANGE = 0.5


class View(NamedTuple):
    """Two-dimensional images that all cover the same source pixels."""

    source: Array
    targets: list[Array]
    lost_regions: list[Array]  # For each target, a positive id for each lost region, and 0 elsewhere.
    resized_regions: list[Array]  # The same for the regions that are kept, but resized.
    index_text: str  # The index expression that selects `source`, or "" if it is the whole array.


def select_view(source: PreparedInput, reports: list[Report], focus_report: Report, window: int) -> View:
    """Return the view of at most `window` cells per axis in which `focus_report` loses the most regions.

    If it loses none, the view shows the region whose area changes by the most pixels.
    """
    data = focus_report._data
    grid = data.grid
    space = data.layout.space
    batch_axes = [axis for axis in range(len(space.shape)) if axis not in space.axes]
    focus_table = focus_report.regions
    is_focused = ~focus_table["kept"]
    if len(is_focused) and not is_focused.any():
        area_changes = abs(focus_table["target_area"] - focus_table["area"])
        is_focused[area_changes.argmax()] = area_changes.any()
    map_index = _find_mode(focus_table["map"][is_focused], default=0)
    position = np.unravel_index(map_index, [space.shape[axis] for axis in batch_axes]) if batch_axes else ()
    index_by_axis = dict(zip(batch_axes, map(int, position), strict=True))
    map_selection = tuple(index_by_axis.get(axis, slice(None)) for axis in range(len(space.shape)))

    # The id of a region is 1 plus its index among the rows of its map.
    region_map = data.solutions[map_index].map
    flat_ids = np.empty(math.prod(grid.source), np.uint32)
    region_map.write_ids(flat_ids)
    region_ids = flat_ids.reshape(grid.source, order="F" if data.layout.fortran else "C")
    is_in_map = focus_table["map"] == map_index
    spans = _select_pixel_spans(region_ids, 1 + np.flatnonzero(is_focused[is_in_map]), grid, window)

    pixels = np.ix_(*spans)
    cells = np.ix_(*[grid.starts(axis).searchsorted(span, "right") - 1 for axis, span in enumerate(spans)])
    slice_axis = _choose_slice_axis(grid)
    image_shape = (1, *[len(span) for axis, span in enumerate(spans) if axis != slice_axis])[-2:]
    visible_ids = region_ids[pixels].reshape(image_shape)

    is_sampled = type(data) is not ReportData
    if is_sampled:  # The grid counts samples, of which only the regions are stored.
        region_labels = from_bits(
            [region_map.get_pieces()[0][: region_map.n_regions]], data.layout.core_dtype
        )
        fill_label = np.array([*source.options.background, *source.options.ignore, 0][:1])
        source_image = np.concatenate([fill_label.astype(region_labels.dtype), region_labels])[visible_ids]
    else:
        source_image = source.get_validated_labels()[map_selection][pixels].reshape(image_shape)

    def mask_regions(row_mask: Array) -> Array:
        masked_ids: Array = visible_ids * np.append(False, row_mask[is_in_map])[visible_ids]
        return masked_ids

    tables = [report.regions for report in reports]
    targets = [data.layout.restore(report._data.bits, grid.shape) for report in reports]
    text_by_axis = {axis: str(index) for axis, index in index_by_axis.items()}
    for grid_axis, (axis, span) in enumerate(zip(space.axes, spans, strict=True)):
        if grid_axis == slice_axis:
            text_by_axis[axis] = str(span[0])
        elif len(span) < space.shape[axis]:
            text_by_axis[axis] = f"{span[0]}:{span[-1] + 1}"
    index_text = ", ".join(text_by_axis.get(axis, ":") for axis in range(len(space.shape)))
    return View(
        source=source_image,
        targets=[target[map_selection][cells].reshape(image_shape) for target in targets],
        lost_regions=[mask_regions(~table["kept"]) for table in tables],
        resized_regions=[mask_regions(_find_resized_regions(table)) for table in tables],
        index_text=f"[{index_text}]" if text_by_axis and not is_sampled else "",
    )


def _find_resized_regions(regions: dict[str, Array]) -> Array:
    changes = abs(regions["target_area"] - regions["area"])
    is_resized: Array = regions["kept"] & (changes > MAX_UNMARKED_AREA_CHANGE * regions["area"])
    return is_resized


def _choose_slice_axis(grid: Grid) -> int | None:
    """Return the shortest axis of a 3D grid, whose slices are largest, or None for fewer dimensions."""
    return int(np.argmin(grid.source)) if len(grid.source) == 3 else None


def _select_pixel_spans(region_ids: Array, lost_ids: Array, grid: Grid, window: int) -> list[Array]:
    """Return the indices of the pixels to show along each axis."""
    points = np.argwhere(np.isin(region_ids, lost_ids))
    point_regions = np.unique(region_ids[tuple(points.T)], return_inverse=True)[1]
    if (slice_axis := _choose_slice_axis(grid)) is not None:
        slice_count = grid.source[slice_axis]
        region_slice_keys = np.unique(point_regions * slice_count + points[:, slice_axis])
        slice_index = _find_mode(region_slice_keys % slice_count, default=slice_count // 2)
        is_in_slice = points[:, slice_axis] == slice_index
        point_regions = point_regions[is_in_slice]
        points = points[is_in_slice]
    points = points[np.unique(point_regions, return_index=True)[1]]

    center = np.array(grid.source) // 2
    if len(points):
        tile_shape = np.maximum(1, np.array(grid.source) * window // np.array(grid.shape) // 2)
        tile_indices = np.unique(points // tile_shape, axis=0, return_inverse=True)[1].ravel()
        center = points[tile_indices == _find_mode(tile_indices, default=0)].mean(axis=0)

    spans = []
    for axis, cell_count in enumerate(grid.shape):
        if axis == slice_axis:
            spans.append(np.array([slice_index]))
            continue
        starts = grid.starts(axis)
        width = min(window, cell_count)
        center_cell = starts.searchsorted(center[axis], "right") - 1
        first_cell = np.clip(center_cell - width // 2, 0, cell_count - width)
        spans.append(np.arange(starts[first_cell], starts[first_cell + width]))
    return spans


def _find_mode(values: Array, default: int) -> int:
    return int(np.bincount(values).argmax()) if len(values) else default
