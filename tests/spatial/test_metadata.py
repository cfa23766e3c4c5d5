"""`SpatialMetadata`, and the tables of units and axis names."""

import numpy as np
import pytest

from matchdown._spatial.axis_names import get_axis_type, is_non_spatial
from matchdown._spatial.grid import Grid
from matchdown._spatial.metadata import Axis, SpatialMetadata
from matchdown._spatial.units import normalize_unit


def test_array_aligned_downsampling_is_exact_and_keeps_units():
    axes = [Axis("t", unit="second"), Axis("y", "space", "nanometer"), Axis("x", "space", "micrometer")]
    source = SpatialMetadata.from_scale_and_translation(axes, [0.7, 0.1, -0.3], [5, 1.1, 2.2])
    target = source.downsample(Grid((9, 8), (3, 2), (3, 4)))
    assert target.scale.tolist() == [0.7, 0.1 * 3, -0.3 * 4]
    assert target.translation.tolist() == [5, 1.1 + 0.1, 2.2 - 0.3 * 1.5]
    assert target.axes == tuple(axes)
    assert target.spatial_axes == (1, 2)


def test_axis_json_round_trips_unknown_keys():
    fields = {"name": "c", "type": "channel", "discrete": True}
    assert Axis.from_json(fields).to_json() == fields


def test_ras_metadata_converts_to_lps_origin_in_micrometers():
    affine = np.array([[-0.002, 0, 0, -1], [0, -0.003, 0, 2], [0, 0, 1, 0], [0, 0, 0, 1]])
    aligned = SpatialMetadata.from_ras_affine(affine, 3, (0, 1)).to_array_aligned()
    assert aligned.scale.tolist() == [2, 3, 1]
    assert aligned.translation.tolist() == [1000, -2000, 0]
    assert [axis.unit for axis in aligned.axes] == ["micrometer", "micrometer", None]


@pytest.mark.parametrize(
    ("unit", "expected"), [("um", "micrometer"), ("nanometers", "nanometer"), ("px", "px")]
)
def test_normalize_unit_returns_ome_name_or_input(unit, expected):
    assert normalize_unit(unit) == expected


def test_axis_names_are_case_insensitive():
    assert is_non_spatial("Frame")
    assert get_axis_type("ROW") == "space"
    assert not is_non_spatial("latitude")
