"""The plot of the loss rate against region area."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from .._report import Totals

MARKERS = "osD^vP<>Xph*d"


def loss_by_area(totals: Mapping[str, Totals], ax: Axes | None = None) -> Axes:
    """Draw the fraction of regions lost against their area, with a line for each named method.

    Each point represents the regions whose area is from its x value up to twice that.

    Parameters
    ----------
    totals
        The `Totals` of each method, by method name.
    ax
        The axes to draw on. By default, those of a new headless figure: save it with `ax.figure.savefig`.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import matchdown as md
    >>> ax = loss_by_area({"majority": md.Totals.of(md.audit([1, 1, 1, 2], [1, 1]))})
    >>> ax.lines[0].get_xydata().tolist()
    [[1.0, 100.0], [2.0, 0.0]]
    """
    if ax is None:
        ax = Figure(figsize=(7.5, 4), layout="constrained").subplots()
    lines = []
    for index, (method, method_totals) in enumerate(totals.items()):
        area_bins = [area_bin for area_bin in method_totals.loss_by_area if area_bin.n_regions]
        is_highlighted = method == "matchdown"
        lines += ax.plot(
            [area_bin.area for area_bin in area_bins],
            [100 * area_bin.n_lost / area_bin.n_regions for area_bin in area_bins],
            marker=MARKERS[index % len(MARKERS)],
            markersize=4,
            color="black" if is_highlighted else None,
            linewidth=2.2 if is_highlighted else 1.2,
            label=method,
        )
    ax.set(xlabel="region area (pixels)", ylabel="regions lost (%)", ylim=(-3, 103))
    ax.grid(alpha=0.25)
    if any(method_totals.n_regions for method_totals in totals.values()):
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    # Set the labels afterwards: `legend` omits those that start with "_", and parses "$" as mathtext.
    legend = ax.legend(lines, [""] * len(lines), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text, method in zip(legend.get_texts(), totals, strict=True):
        text.set(text=method, parse_math=False)
    return ax
