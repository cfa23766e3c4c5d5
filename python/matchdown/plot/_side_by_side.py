"""A source beside its targets, with the regions that each loses outlined."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .._api.compare import compare
from .._arrays.array_types import parse_array_options
from .._arrays.prepared import PreparedInput
from .._arrays.spatial_axes import get_size_keyword
from .._options.levels import parse_level
from .._options.schema import OptionKeywords, expand_options_in_signature
from .._options.validation import parse_int
from .._report import Report
from .._typing import Array, IntOrSequence
from ..errors import InvalidLabelsError, InvalidOptionError
from ._view import select_view

METHOD_TITLES = {
    "nearest_exact": "Nearest-exact",
    "majority": "Majority pooling",
    "matchdown": "MatchDown",
    "matchdown_area": "MatchDown, area",
}
BACKGROUND_COLOR = (24, 26, 33)
OUTLINE_COLOR = "#ff2d3d"
RESIZED_OUTLINE_COLOR = "white"
PANEL_INCHES = 3.0


@expand_options_in_signature
def side_by_side(
    labels: ArrayLike,
    factor: IntOrSequence | None = None,
    *,
    shape: IntOrSequence | None = None,
    methods: Sequence[str] = ("majority", "matchdown"),
    window: int = 96,
    figure: Figure | None = None,
    **options: Unpack[OptionKeywords],
) -> Figure:
    """Draw a label map beside its targets, and outline in red the regions that each one loses.

    For a volume, a stack or a large map, it shows the slice and window where the first method loses the
    most regions. The counts in the titles are always of the whole array.

    Parameters
    ----------
    labels, factor, shape
        As for `matchdown.downsample`.
    methods
        A panel for each: "matchdown", "matchdown_area", or the name of a function of `matchdown.baselines`.
    window
        The maximum number of cells to show along an axis.
    figure
        An empty figure to size and draw on. By default a new one from pyplot.
    **options
        Those of `matchdown.downsample`.

    Returns
    -------
    The figure.

    Raises
    ------
    InvalidLabelsError
        If `labels` is empty.
    InvalidOptionError
        If `methods` is empty or contains an unknown name, or if `window` is less than 1.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from matchdown.plot import side_by_side
    >>> figure = side_by_side([[1, 1, 1, 1], [1, 2, 1, 1]], 2, figure=Figure())
    >>> [ax.get_title().splitlines()[0] for ax in figure.axes]
    ['Source: 2 regions', 'Majority pooling: 1 lost', 'MatchDown: 0 lost']
    """
    source = PreparedInput(labels, parse_array_options(labels, options), parse_level(factor, shape))
    window = parse_int(window, "window", 1)
    if not source.labels.size:
        raise InvalidLabelsError(
            f"labels must not be empty, got shape {source.labels.shape}", option="labels"
        )
    if isinstance(methods, str) or not methods:
        raise InvalidOptionError(
            f"methods must list one or more names, such as ['majority'], not {methods!r}", option="methods"
        )
    report_by_method = compare(
        source.labels, methods=methods, **get_size_keyword(source.grids[0]), **source.get_option_keywords()
    )
    if figure is None:
        # Imported lazily, because pyplot selects a backend.
        from matplotlib import pyplot

        figure = pyplot.figure()
    draw_reports(figure, source, report_by_method, methods[0], window)
    return figure


def draw_reports(
    figure: Figure,
    source: PreparedInput,
    report_by_method: Mapping[str, Report],
    focus_method: str,
    window: int,
    *,
    outline_resized: bool = False,
) -> None:
    """Draw `source` beside each target, in the window where `focus_method` loses most."""
    reports = list(report_by_method.values())
    view = select_view(source, reports, report_by_method[focus_method], window)
    height, width = view.source.shape
    panel_count = 1 + len(reports)
    figure.set_size_inches(PANEL_INCHES * panel_count, PANEL_INCHES * np.clip(height / width, 0.2, 1.4) + 1)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(1, panel_count, sharex=True, sharey=True)

    images = (view.source, *view.targets)
    label_ids = np.unique(np.concatenate([np.unique(image) for image in images]))
    colors = _make_colors(label_ids, {*source.options.background, *source.options.ignore})
    for ax, image in zip(axes, images, strict=True):
        ax.imshow(colors[label_ids.searchsorted(image)], interpolation="nearest")
        ax.set_axis_off()
    axes[0].set_title(f"Source: {reports[0].n_regions:,} regions\n{view.index_text}".rstrip())
    for index, (method, report) in enumerate(report_by_method.items()):
        ax = axes[1 + index]
        counts_text = f"{report.n_lost:,} lost\n{report.n_merged:,} merged, {report.n_fragments:,} fragments"
        ax.set_title(
            f"{METHOD_TITLES.get(method, method)}: {counts_text}\nareas off by {report.area_error:.1%}"
        )
        if outline_resized:
            _draw_outlines(ax, view.resized_regions[index], RESIZED_OUTLINE_COLOR, 0.7)
        _draw_outlines(ax, view.lost_regions[index], OUTLINE_COLOR, 1.5)


def _draw_outlines(ax: Axes, region_ids: Array, color: str, width: float) -> None:
    segments = list(_find_boundary_segments(region_ids))
    ax.add_collection(
        LineCollection(segments, colors=color, linewidths=width, capstyle="projecting"), autolim=False
    )


def _make_colors(label_ids: Array, background: set[int]) -> Array:
    """Return an RGB color per label. Consecutive hues differ widely, and red is reserved for outlines."""
    ranks = np.arange(len(label_ids))
    hue = 0.1 + 0.68 * (ranks * 0.618034 % 1)
    saturation = 0.3 + 0.35 * (ranks * 0.414214 % 1)
    value = 0.95 - 0.1 * (ranks % 3)
    colors: Array = (255 * hsv_to_rgb(np.stack([hue, saturation, value], -1))).astype("u1")
    colors[[label in background for label in label_ids.tolist()]] = BACKGROUND_COLOR
    return colors


def _find_boundary_segments(region_ids: Array) -> Array:
    """Return the pixel edges between different ids, with 0 outside the image, as pairs of (x, y) points."""
    padded = np.pad(region_ids, 1)
    vertical = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])[:, None] + [[0, 0], [1, 0]]
    horizontal = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])[:, None] + [[0, 0], [0, 1]]
    return np.concatenate([vertical, horizontal])[..., ::-1] - 0.5
