import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from matchdown.plot import side_by_side


def draw_panels(labels, factor=4, **options):
    return side_by_side(labels, factor, figure=Figure(), **options).axes


def get_outline_segments(ax):
    return {tuple(map(tuple, segment.tolist())) for segment in ax.collections[0].get_segments()}


def make_pixel_outline(row, column):
    left = column - 0.5
    right = column + 0.5
    top = row - 0.5
    bottom = row + 0.5
    vertical = {((x, top), (x, bottom)) for x in (left, right)}
    return vertical | {((left, y), (right, y)) for y in (top, bottom)}


def test_side_by_side_outlines_only_lost_regions():
    labels = np.zeros((8, 12), int)
    labels[:4, :4] = labels[6, 9] = 5
    source, majority, matchdown = draw_panels(labels, min_area=1)
    assert get_outline_segments(majority) == make_pixel_outline(6, 9)
    assert get_outline_segments(matchdown) == set()
    images = [ax.images[0].get_array() for ax in (source, majority, matchdown)]
    assert (images[2][4:, 8:] == images[0][6, 9]).all()
    assert (images[1][4:, 8:] == images[0][7, 0]).all()
    assert get_outline_segments(draw_panels(labels, regions="labels")[1]) == set()


def test_side_by_side_treats_nonzero_bool_bytes_as_true():
    mask = np.eye(8, dtype="u1")
    for actual, expected in zip(
        draw_panels((mask * 255).view(bool)), draw_panels(mask.view(bool)), strict=True
    ):
        assert (actual.images[0].get_array() == expected.images[0].get_array()).all()


def test_side_by_side_selects_slice_with_most_losses():
    labels = np.zeros((16, 16, 8), np.uint8)
    labels[1, 1, 0] = 1
    labels[5, 5, 6] = 2
    labels[9, 13, 6] = 3
    source, majority, _ = draw_panels(labels)
    assert source.get_title() == "Source: 3 regions\n[:, :, 6]"
    assert get_outline_segments(majority) == make_pixel_outline(5, 5) | make_pixel_outline(9, 13)


def test_side_by_side_selects_map_and_window_with_most_losses():
    labels = np.zeros((3, 100, 16), np.int16)
    labels[2, 97, 3] = -7
    source, majority, _ = draw_panels(labels, axes=(1, 2), window=4)
    assert source.get_title() == "Source: 1 regions\n[2, 84:100, :]"
    assert get_outline_segments(majority) == make_pixel_outline(13, 3)


@pytest.mark.parametrize("labels", [np.zeros(9, bool), np.ones((5, 6), "f4"), np.ones((2, 5, 6), "u8")])
def test_side_by_side_accepts_lossless_targets(labels):
    axes = draw_panels(labels, methods=["strided"])
    assert axes[1].get_title() == "strided: 0 lost\n0 merged, 0 fragments\nareas off by 0.0%"
    axes[0].figure.draw_without_rendering()


def test_side_by_side_without_losses_selects_largest_area_change():
    labels = np.zeros((100, 8), "u1")
    labels[:4, :4] = labels[97, 3] = 1
    source, _ = draw_panels(labels, methods=["matchdown"], window=4, min_area=1)
    assert source.get_title().endswith("[84:100, :]")


def test_side_by_side_uses_pyplot_by_default():
    pyplot.switch_backend("agg")
    figure = side_by_side([[1, 2]], shape=(1, 1))
    assert pyplot.gcf() is figure
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("labels", "options"), [(np.zeros((0, 4), int), {}), ([1], {"methods": "majority"}), ([1], {"window": 0})]
)
def test_side_by_side_rejects_invalid_arguments(labels, options):
    with pytest.raises(ValueError, match="must"):
        draw_panels(labels, **options)
