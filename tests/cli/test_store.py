import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from distributed import LocalCluster
from numpy.testing import assert_array_equal

import matchdown as md
from ome_stores import (
    STORE_DEFAULTS,
    assert_levels,
    generate_speckled_labels,
    read_directory_tree,
    write_plate,
)


@pytest.fixture
def labels():
    labels = np.random.default_rng(0).integers(0, 40, (12, 20), "u2")
    zarr.create_array("ids.zarr", data=labels, chunks=(8, 8))
    return labels


def test_store_pyramid_matches_solve(run_cli, labels):
    command_line = "pyramid ids.zarr out.zarr --factors 2 4 --regions labels --background 0 1"
    levels = run_cli(f"{command_line} --json").json["levels"]
    for level_index, factor in enumerate((2, 4), 1):
        report = md.solve(labels, factor, regions="labels", background=(0, 1), preserve="auto")
        assert_array_equal(zarr.open_array(f"out.zarr/{level_index}")[:], report.target)
        assert levels[level_index - 1]["files"][0]["lost_labels"] == report.lost_labels.tolist()
    assert "overwrite" in run_cli(command_line, 1).stderr
    assert "shape 6x10    shape 3x5" in run_cli(f"{command_line} --overwrite").stdout


def test_store_pyramid_runs_on_cluster(run_cli, labels):
    with LocalCluster(n_workers=1, processes=False, dashboard_address="127.0.0.1:0") as cluster:
        run_cli(f"pyramid ids.zarr out.zarr --factors 2 --scheduler {cluster.scheduler_address}")
    assert_array_equal(zarr.open_array("out.zarr/1")[:], md.downsample(labels, 2, preserve="auto"))


@pytest.mark.parametrize(
    ("command_line", "exit_code", "message"),
    [
        ("pyramid ids.zarr out --method strided", 2, "--method cannot"),
        ("pyramid ids.zarr out --glob x", 2, "--glob cannot"),
        ("pyramid ids.zarr out --repair", 1, "repair"),
        ("pyramid ids.zarr", 2, "either OUT or --in-place"),
        ("pyramid ids.zarr --in-place", 1, "--in-place requires a source in the format"),
        ("pyramid . out --factors 2 --scheduler x", 2, "needs a Zarr store"),
        ("downsample ids.zarr out --factor 2", 1, "only `matchdown pyramid`"),
        ("downsample ids.zarr out.zarr --factor 2", 1, "only `matchdown pyramid`"),
        ("pyramid ids.zarr out --background '#804080'", 1, "has no colours"),
        ("compare ids.zarr --ignore '#804080'", 1, "has no colours"),
        ("compare ids.zarr --grey-ids", 2, "--grey-ids cannot"),
    ],
)
def test_store_commands_reject_invalid_arguments(run_cli, labels, command_line, exit_code, message):
    assert message in run_cli(command_line, exit_code).stderr


@pytest.mark.parametrize("output_name", ["out.h5", "out.n5", "out.zarr.zip", "out.nii.gz"])
def test_output_directory_rejects_format_extension(run_cli, labels, save_labels, output_name):
    save_labels("masks/a.png")
    run_cli(f"pyramid ids.zarr {output_name}", 1)
    run_cli(
        f"pyramid masks/a.png {output_name} --factors 2", 2 if output_name.endswith((".gz", ".h5")) else 1
    )
    run_cli(f"downsample masks {output_name} --factor 2", 2)
    assert not Path(output_name).exists()


def test_store_pyramid_preserves_file_origin(run_cli):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2}
    plane = {"PositionX": [30] * 4, "PositionY": [-20] * 4, "PositionZ": [10, 12, 14, 16]}
    tifffile.imwrite(
        "a.ome.tif",
        np.ones((4, 8, 8), "u1"),
        photometric="minisblack",
        metadata={"axes": "ZYX", **sizes, "Plane": plane},
    )
    run_cli("downsample a.ome.tif a.nii --factor 1")
    for source in ("a.ome.tif", "a.nii"):
        run_cli(f"pyramid {source} {source}.zarr --factors 2")
        levels = zarr.open_group(f"{source}.zarr").attrs["ome"]["multiscales"][0]["datasets"]
        translations = [level["coordinateTransformations"][1]["translation"] for level in levels]
        np.testing.assert_allclose(translations, [[10, -20, 30], [11, -19.875, 30.25]], 1e-6)


def test_store_with_unknown_axis_requires_axes_option(run_cli):
    zarr.create_array("wells.zarr", data=np.ones((3, 8, 8), "u1"), dimension_names=["fov", "y", "x"])
    assert "such as --axes 1 2" in run_cli("pyramid wells.zarr out.zarr", 1).stderr
    run_cli("pyramid wells.zarr out.zarr --axes 1 2")
    assert zarr.open_array("out.zarr/1").shape == (3, 4, 4)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_in_place_processes_every_plate_image(run_cli, tmp_path, version):
    labels = generate_speckled_labels((32, 40))
    plate = write_plate(tmp_path / "plate.zarr", labels, version)
    assert " ".join(run_cli("compare plate.zarr").stdout.split()).count("has no coarser level") == 2
    run_cli("pyramid plate.zarr --in-place")
    for well in "12":
        assert_levels(
            plate / f"A/{well}/0/labels/cells", [labels, md.downsample(labels, 2, **STORE_DEFAULTS)]
        )
    before = read_directory_tree(plate)
    assert (
        " ".join(run_cli("pyramid plate.zarr --in-place --resume").stdout.split()).count("was complete") == 2
    )
    images = run_cli("compare plate.zarr --json").json["images"]
    assert [image["levels"][0]["n_lost"] for image in images] == [
        md.solve(labels, 2, **STORE_DEFAULTS).n_lost
    ] * 2
    assert read_directory_tree(plate) == before


def test_store_pyramid_needs_no_file_format_library(run_cli, labels):
    blocked_modules = [
        "matplotlib",
        "nibabel",
        "PIL",
        "tifffile",
        "imagecodecs",
        "jinja2",
        "scipy",
        "natsort",
        "nrrd",
    ]
    script = (
        f"import sys; sys.modules |= dict.fromkeys({blocked_modules}); from matchdown import cli; cli.main()"
    )
    subprocess.run([sys.executable, "-c", script, "pyramid", "ids.zarr", "out.zarr"], check=True)
    assert zarr.open_array("out.zarr/1").shape == (6, 10)
