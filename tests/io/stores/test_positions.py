"""The world coordinates and the shapes of written levels."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorstore as ts
import tifffile
import zarr
from PIL import Image

from matchdown.errors import InvalidFileError
from matchdown.io.stores import write_pyramid
from ome_stores import open_levels, read_ome_attributes, read_transformations, write_group, write_image

LABELS = np.ones((16, 16), "u1")
AXES = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]


def make_steps(scale, translation):
    return [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]


def write_calibrated_image(directory, level_steps, shared_steps=None, **ome_attributes):
    multiscale = {"axes": AXES, "datasets": [{"path": "0", "coordinateTransformations": level_steps}]}
    if shared_steps:
        multiscale["coordinateTransformations"] = shared_steps
    write_group(directory, "0.5", multiscales=[multiscale], **ome_attributes).create_array("0", data=LABELS)
    return directory


def read_world_geometry(directory):
    """Return the scale and the translation of the first level, after the multiscale's own transformations."""
    (multiscale,) = read_ome_attributes(directory)["multiscales"]
    entries = multiscale["datasets"][0]["coordinateTransformations"]
    scale = np.ones(2)
    translation = np.zeros(2)
    for entry in [*entries, *multiscale.get("coordinateTransformations", ())]:
        for step in entry.get("transformations", [entry]):
            scale = scale * step.get("scale", 1)
            translation = translation * step.get("scale", 1) + step.get("translation", 0)
    return pytest.approx([*scale, *translation])


@pytest.fixture(params=["in each level", "shared"])
def image(request, tmp_path):
    """An image with pixels of 0.25 micrometers, the first of which is at (500, 700)."""
    if request.param == "shared":
        steps = make_steps([2, 2], [8, 8]), make_steps([0.125, 0.125], [499, 699])
    else:
        steps = make_steps([0.25, 0.25], [500, 700]), None
    return write_calibrated_image(tmp_path / "image.zarr", *steps)


@pytest.mark.parametrize(
    ("length", "arguments", "expected"),
    [
        (16, {}, [0.25, 0.25, 500, 700]),
        (8, {}, [0.5, 0.5, 500.125, 700.125]),
        (16, {"spacing": (0.25, 0.25), "unit": "micrometer"}, [0.25, 0.25, 500, 700]),
        (8, {"spacing": (250, 250), "unit": "nanometer"}, [0.25, 0.25, 500, 700]),
        (16, {"spacing": (0.5, 0.5)}, [0.5, 0.5, 500.125, 700.125]),
        (8, {"spacing": (0.25, 0.25), "offset": (501, 702)}, [0.25, 0.25, 501, 702]),
    ],
)
def test_array_in_image_has_world_geometry(image, length, arguments, expected):
    write_pyramid(LABELS[:length, :length], image / "labels/cells", [2], **arguments)
    assert read_world_geometry(image / "labels/cells") == expected
    assert read_ome_attributes(image / "labels/cells")["multiscales"][0]["axes"] == AXES


@pytest.mark.parametrize(
    ("name", "length", "expected"),
    [
        ("calibrated.tif", 16, [0.25, 0.25, 500, 700]),
        ("calibrated.tif", 8, [0.25, 0.25, 500, 700]),
        ("72dpi.png", 16, [0.25, 0.25, 500, 700]),
        ("72dpi.png", 8, [0.5, 0.5, 500.125, 700.125]),
    ],
)
def test_file_in_image_has_its_position(tmp_path, image, name, length, expected):
    labels = LABELS[:length, :length]
    tifffile.imwrite(
        tmp_path / "calibrated.tif", labels, imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    Image.fromarray(labels).save(tmp_path / "72dpi.png", dpi=(72, 72))
    arguments = ["pyramid", tmp_path / name, image / "labels/cells", "--factors", "2"]
    subprocess.run([sys.executable, "-m", "matchdown", *arguments], check=True)
    assert read_world_geometry(image / "labels/cells") == expected


def test_precomputed_copy_applies_shared_transformation(tmp_path):
    steps = make_steps([1, 1], [0, 0]), make_steps([2, 0.25], [16, 1])
    source = write_calibrated_image(tmp_path / "cells.zarr", *steps, **{"image-label": {}})
    write_pyramid(source, tmp_path / "out.precomputed")
    scales = json.loads((tmp_path / "out.precomputed/info").read_text())["scales"]
    assert [scale["resolution"] for scale in scales] == [[250, 2000, 1], [500, 2000, 1]]
    assert [scale["voxel_offset"] for scale in scales] == [[4, 8, 0], [2, 8, 0]]


def test_shared_transformation_is_converted_to_and_from_version_06(tmp_path):
    system = {"name": "stage"}
    step = {"type": "scale", "scale": [1, 1], "input": {"path": "0"}, "output": {"name": "pixels"}}
    link = {"type": "identity", "input": {"name": "pixels"}, "output": system | {"path": "labels/cells"}}
    multiscale = {
        "coordinateSystems": [{"name": "pixels", "axes": AXES}],
        "datasets": [{"path": "0", "coordinateTransformations": [step]}],
        "coordinateTransformations": [link],
    }
    attributes = {"ome": {"version": "0.6", "multiscales": [multiscale]}}
    zarr.create_group(tmp_path / "new.zarr", attributes=attributes).create_array("0", data=LABELS)
    steps = make_steps([1, 1], [0, 0]), make_steps([2, 2], [3, 4])
    source = write_calibrated_image(tmp_path / "source.zarr", *steps, **{"image-label": {}})
    labels = tmp_path / "new.zarr/labels/cells"
    write_pyramid(source, labels, [2])

    (written,) = read_ome_attributes(labels)["multiscales"]
    (shared,) = written["coordinateTransformations"]
    assert [{"name": entry["name"]} for entry in written["coordinateSystems"]] == [system, shared["input"]]
    assert shared["output"] == system
    assert all(
        level["coordinateTransformations"][0]["output"] == shared["input"] for level in written["datasets"]
    )
    assert read_world_geometry(labels) == [2, 2, 3, 4]

    old_image = write_calibrated_image(tmp_path / "old.zarr", steps[0])
    write_pyramid(labels, old_image / "labels/cells", [2])
    assert read_world_geometry(old_image / "labels/cells") == [2, 2, 3, 4]


def write_n5(directory, **metadata):
    spec = {"driver": "n5", "kvstore": f"file://{directory}/", "metadata": metadata}
    ts.open(spec, create=True, dtype="uint32", shape=(8, 8, 8)).result().write(1).result()
    return directory


def test_n5_downsampling_factors_scale_the_resolution(tmp_path):
    resolution = {"unit": "nm", "dimensions": [4, 4, 40]}
    source = write_n5(tmp_path / "in.n5/s2", pixelResolution=resolution, downsamplingFactors=[4, 4, 1])
    write_pyramid(source, tmp_path / "out", [2])
    assert read_transformations(tmp_path / "out", "scale") == [[40, 16, 16], [80, 32, 32]]
    assert read_transformations(tmp_path / "out", "translation") == [[0, 6, 6], [20, 14, 14]]


@pytest.mark.parametrize("factors", [[4, 4], [4, 0, 1], "2", [1, 1, "2"]])
def test_invalid_n5_downsampling_factors_are_rejected(tmp_path, factors):
    with pytest.raises(InvalidFileError, match="must be 3 positive numbers"):
        write_pyramid(write_n5(tmp_path / "in.n5/s1", downsamplingFactors=factors), tmp_path / "out")


@pytest.mark.parametrize(
    ("image_shapes", "image_scales", "expected"),
    [
        ([(270, 330), (135, 165), (67, 82)], [(1, 1), (2, 2), (4, 4)], [(135, 165), (67, 82), (33, 41)]),
        ([(270, 330), (135, 165), (68, 83)], [(1, 1), (2, 2), (4, 4)], [(135, 165), (68, 83), (34, 42)]),
        ([(16, 64), (16, 32), (8, 16)], [(1, 1), (1, 2), (2, 4)], [(16, 32), (8, 16), (4, 8)]),
        ([(16, 64), (8, 32), (4, 16)], [(1, 1), (2, 2), (4, 4)], [(4, 16), (2, 8), (1, 4)]),
    ],
)
def test_labels_at_coarser_level_get_shapes_of_image(tmp_path, image_shapes, image_scales, expected):
    levels = [
        (np.zeros(shape, "u1"), {"scale": scale})
        for shape, scale in zip(image_shapes, image_scales, strict=True)
    ]
    image = write_image(tmp_path / "image.zarr", "0.5", "yx", levels)
    write_pyramid(np.ones(expected[0], "u1"), image / "labels/cells")
    assert [level.shape for level in open_levels(image / "labels/cells")] == expected
