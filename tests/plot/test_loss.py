"""The plot of the loss rate against region area."""

import io

from matplotlib.figure import Figure

import matchdown as md
from matchdown.plot._loss import loss_by_area

LABELS = [1, 1, 1, 1, 1, 2, 0, 3]


def test_loss_by_area_skips_empty_bins():
    targets = {"some": [1, 1, 2, 0], "none": [0, 0, 0, 0]}
    ax = Figure().subplots()
    assert (
        loss_by_area({name: md.Totals.of(md.audit(LABELS, target)) for name, target in targets.items()}, ax)
        is ax
    )
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 50], [4, 0]], [[1, 100], [4, 100]]]


def test_loss_by_area_shows_method_names_verbatim():
    names = ["_mine", r"$\nonsense$"]
    ax = loss_by_area(dict.fromkeys(names, md.Totals.of(md.solve(LABELS, 2))))
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


def test_loss_by_area_accepts_map_without_regions():
    ax = loss_by_area({"majority": md.Totals.of(md.solve([0, 0], 2))})
    ax.figure.savefig(io.BytesIO())
    assert ax.lines[0].get_xydata().size == 0
