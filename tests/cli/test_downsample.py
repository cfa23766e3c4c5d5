import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import matchdown as md
from matchdown.cli._batch import runner


def read_labels(path):
    return md.io.read(path).labels


@pytest.mark.parametrize("jobs", [1, 3])
def test_downsample_processes_tree_of_mixed_formats(run_cli, save_labels, read_tree, jobs):
    names = ["a b.PNG", "deep/er/\u00e9.tif", "c.nii.gz", "d.npy", "deep/e.npz"]
    sources = {name: save_labels(f"in/{name}") for name in names}
    for name in (".DS_Store", "._a.png", "notes.txt", "photo.jpg"):
        Path("in", name).write_text("?")
    result = run_cli(f"downsample in out --factor 4 --json --jobs {jobs}").json
    assert read_tree("out").keys() == sources.keys()
    reports = {name: md.solve(labels, 4) for name, labels in sources.items()}
    for name, report in reports.items():
        assert_array_equal(read_labels(f"out/{name}"), report.target)
    for key in ("n_regions", "n_lost", "lower_bound", "n_changed"):
        assert result[key] == sum(getattr(report, key) for report in reports.values())
    majority_reports = [
        md.audit(labels, md.baselines.majority(labels, 4, background=0), 4) for labels in sources.values()
    ]
    assert (
        result["n_lost_by_majority"] == sum(report.n_lost for report in majority_reports) > result["n_lost"]
    )
    assert result["skipped"] == {"hidden": 2, "other_type": 2, "unmatched": 0, "parts": 0, "targets": 0}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--factor 2 4", {"factor": (2, 4)}),
        ("--factor=2 4", {"factor": (2, 4)}),
        ("--factor 2x4 --background none", {"factor": (2, 4), "background": None}),
        ("--factor 2, 4 --axes -1 0", {"factor": (4, 2)}),
        ("--shape 5,3 --background 0 7 --background -1", {"shape": (5, 3), "background": (0, 7)}),
        ("--factor 6 --regions labels --kappa 0.05", {"factor": 6, "regions": "labels", "kappa": 0.05}),
        ("--factor 6 --min-area 2 --connectivity 2", {"factor": 6, "min_area": 2, "connectivity": 2}),
        (
            "--factor 6 --priority 9=2,12=1 --priority 3=-1 --no-large-first",
            {"factor": 6, "priority": {9: 2, 12: 1, 3: -1}, "large_first": False},
        ),
        ("--factor 2 --ties lowest", {"factor": 2, "ties": "lowest"}),
        ("--factor 4 --ignore 0 9", {"factor": 4, "ignore": (0, 9)}),
        ("--factor 4 --max-changed 0.1", {"factor": 4, "max_changed": 0.1}),
        ("--factor 3 --intact", {"factor": 3, "intact": True}),
        ("--factor 3 --background 0,7,9", {"factor": 3, "background": (0, 7, 9)}),
        ("--factor 3 --repair", {"factor": 3, "repair": True}),
    ],
)
def test_downsample_passes_flags_to_library(run_cli, save_labels, flags, options):
    report = md.solve(save_labels("a.npy"), **options)
    result = run_cli(f"downsample {flags} a.npy b.npy --json").json
    assert_array_equal(np.load("b.npy"), report.target)
    assert result["files"][0]["lost_labels"] == report.lost_labels.tolist()


def test_downsample_applies_method_and_format(run_cli, save_labels):
    labels = save_labels("in/a.npy")
    result = run_cli("downsample in out --factor 4 --method strided --format png --json").json
    assert_array_equal(Image.open("out/a.png"), labels[::4, ::4])
    assert result["n_lost"] == md.audit(labels, labels[::4, ::4], 4).n_lost


def test_downsample_prints_spatial_axes(run_cli):
    tifffile.imwrite("a.tif", np.ones((2, 6, 8, 8), "u1"), imagej=True, metadata={"axes": "TZYX"})
    assert (
        "Z, Y, X of T, Z, Y, X, as tifffile reads them"
        in run_cli("downsample a.tif out --factor 3 4 4").stdout
    )
    assert tifffile.imread("out/a.tif").shape == (2, 2, 2, 2)


@pytest.mark.parametrize(
    ("glob", "expected"), [("*_cp_masks.png", ["a_cp_masks.png", "s/b_CP_masks.PNG"]), ("s/c*", ["s/c.png"])]
)
def test_glob_filters_inputs(run_cli, save_labels, read_tree, glob, expected):
    for name in ("a.png", "a_cp_masks.png", "s/b_CP_masks.PNG", "s/c.png"):
        save_labels(f"in/{name}")
    assert (
        f"{4 - len(expected)} not matching" in run_cli(f"downsample in out --factor 2 --glob '{glob}'").stdout
    )
    assert sorted(read_tree("out")) == expected
    assert "no label files that match x" in run_cli("downsample in out --factor 2 --glob x", 1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names")
def test_downsample_reports_each_invalid_file_and_continues(run_cli, save_labels, read_tree):
    save_labels("in/good.png")
    save_labels("in/a probability.tif", [[0.25, 1]])
    save_labels("in/big.npy", [[70000]])
    Path("in/cut\n.png").write_bytes(Path("in/good.png").read_bytes()[:70])
    Path("in/dangling.png").symlink_to("nowhere")
    Image.new("L", (8, 8)).save("in/photo.png", "JPEG")
    save_labels("in/same_stem.npy")
    save_labels("in/same_stem.tif")
    result = run_cli("downsample in out --factor 2 --format png", 1)
    reasons = [
        "whole numbers",
        "do not fit",
        "truncated",
        "No such file",
        "JPEG",
        "another input",
        "another input",
    ]
    names = [
        "a probability.tif",
        "big.npy",
        r"cut\n.png",
        "dangling.png",
        "photo.png",
        "same_stem.npy",
        "same_stem.tif",
    ]
    for error_line, name, reason in zip(result.stderr.splitlines(), names, reasons, strict=True):
        assert error_line.startswith(f"Error: in/{name}: ")
        assert reason in error_line
    assert list(read_tree("out")) == ["good.png"]
    assert "Failed: 7." in result.stdout


@pytest.mark.parametrize(
    ("command_line", "exit_code", "message"),
    [
        ("a.jpg b.png --factor 2", 1, "a.jpg: is a JPEG"),
        ("a.png b.jpg --factor 2", 1, "b.jpg: is a JPEG"),
        ("a.png b.xyz --factor 2", 1, "b.xyz: has none of the extensions"),
        (". a.jpg/ --factor 2", 1, "a.jpg: is a file"),
        ("a.png b.png --factor 2 --method strided --repair", 2, "--repair would change nothing"),
        ("a.png b.png --factor 2 --method majority --kappa 0.5 --intact", 2, "--kappa and --intact would"),
        ("a.png b.png --factor 2 --priority none=1", 2, "LABEL=NUMBER"),
        ("a.png b.png --factor 2 --stack", 2, "requires a directory"),
        (". out --factor 2 --joint --background 1", 2, "--background cannot"),
        ("a.png a.jpg/b.png --factor 2", 1, "a.jpg/b.png: "),
        ("a.png b.png --factor 2 2 2", 1, "one entry for each of the 2 spatial axes"),
        ("a.png b.png --factor 2 --axes 5", 1, "axes must lie between"),
        ("a.png b.png --factor 2 --max-pixels 100", 1, "declares 396 pixels"),
        ("a.png b.png", 2, "one of --factor"),
        ("a.png b.png --factor 0", 2, "1 or more"),
        ("a.png b.png --factor 0.5", 2, "integers"),
        ("a.png b.png --factor 2 --priority 3", 2, "LABEL=NUMBER"),
        ("a.png b.png --factor 2 --format tif", 2, "not the format of b.png"),
        ("a.png b.png --factor 2 --resume --overwrite", 2, "not both"),
    ],
)
def test_downsample_rejects_invalid_arguments(
    run_cli, save_labels, read_tree, command_line, exit_code, message
):
    Image.fromarray(save_labels("a.png")).save("a.jpg")
    before = read_tree(".")
    assert message in run_cli(f"downsample {command_line}", exit_code).stderr
    assert read_tree(".") == before


def test_batch_processes_large_files_serially(run_cli, save_labels, read_tree, monkeypatch):
    monkeypatch.setattr(runner, "MAX_CONCURRENT_FILE_PIXELS", 400)
    save_labels("in/a.png", shape=(30, 30))
    save_labels("in/b.png")
    result = run_cli("downsample in out --factor 2 --jobs 2 --json").json
    assert [record["target_shape"] for record in result["files"]] == [[15, 15], [9, 11]]


@pytest.mark.parametrize("shape", [(36, 5), (40, 50)])
def test_shape_option_upsamples(run_cli, save_labels, shape):
    labels = save_labels("a.npy")
    md.io.write("a.nii", md.io.LabelFile(labels, affine=np.diag([2.0, 3, 1, 1])))
    (record,) = run_cli(f"downsample a.nii b.nii --shape {shape[0]} {shape[1]} --json").json["files"]
    target = nibabel.load("b.nii")
    assert_array_equal(target.dataobj, md.resize(labels, shape))
    assert record["target_shape"] == list(shape)
    assert record["n_lost"] == md.solve(labels, shape=np.minimum(shape, labels.shape)).n_lost
    # The world coordinates of the two opposite corners are unchanged.
    corners = nibabel.affines.apply_affine(target.affine, [(-0.5, -0.5, 0), (*np.subtract(shape, 0.5), 0)])
    assert corners == pytest.approx(np.array([(-1, -1.5, 0), (35, 64.5, 0)]), abs=1e-4)


def test_pyramid_writes_single_tiff(run_cli, save_labels):
    labels = save_labels("a.tif", shape=(40, 48))
    run_cli("pyramid a.tif b.ome.tif --factors 2 4")
    with tifffile.TiffFile("b.ome.tif") as tiff:
        expected_levels = [labels, *md.pyramid(labels, [2, 4], preserve="auto")]
        for level, expected in zip(tiff.series[0].levels, expected_levels, strict=True):
            assert_array_equal(level.asarray(), expected)
    assert "cannot hold levels" in run_cli("pyramid a.tif b.png --factors 2", 2).stderr
    assert "2 targets need a directory" in run_cli("pyramid . c.tif --factors 2", 2).stderr
    assert "never replaced" in run_cli("pyramid a.tif a.tif --factors 2 --overwrite", 1).stderr


def test_pyramid_computes_each_level_from_source(run_cli, save_labels):
    labels = save_labels("in/s/a.tif", shape=(8, 18, 22))
    result = run_cli("pyramid in out --factors 1x2x2 2 4 --json").json
    for name, factor, level in zip(["1x2x2", "2", "4"], [(1, 2, 2), 2, 4], result["levels"], strict=True):
        report = md.solve(labels, factor)
        assert_array_equal(tifffile.imread(f"out/{name}/s/a.tif"), report.target)
        assert level["n_lost"] == report.n_lost


@pytest.mark.parametrize(
    ("flags", "message"),
    [("", "Pass --factors"), ("--factors 4 2", "coarser"), ("--factors 2,4", "ambiguous")],
)
def test_pyramid_rejects_invalid_factors(run_cli, save_labels, flags, message):
    save_labels("a.png")
    assert message in run_cli(f"pyramid a.png out {flags}", 2).stderr


def test_search_skips_targets_inside_input_directory(run_cli, save_labels, read_tree):
    save_labels("in/a.png")
    run_cli("downsample in in/f2 --factor 2")
    result = run_cli("downsample in in/f4 --factor 4 --json").json
    assert (result["n_written"], result["skipped"]["targets"]) == (1, 1)
    assert run_cli("downsample in/f2 again --factor 2 --json").json["n_written"] == 1
    assert list(read_tree("again")) == ["a.png"]


def test_batch_rejects_mixed_gray_and_color_rgb(run_cli):
    Path("in").mkdir()
    pixels = np.full((2, 4, 3), 255, np.uint8)
    Image.fromarray(pixels).save("in/a.png")
    pixels[0, 0] = 255, 0, 0
    Image.fromarray(pixels).save("in/b.png")
    run_cli("downsample in same --factor 2")
    for command in ("downsample in out --factor 2 --format npy", "score in/a.png in/b.png"):
        assert "--rgb-ids" in run_cli(command, 1).stderr
    assert len(list(Path("out").iterdir())) == 1
    assert run_cli("score in/a.png in/b.png --rgb-ids --json").json["pooled"]["mean_iou"] == 7 / 16
