"""The --table option of `downsample` and `pyramid`."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

import matchdown as md


def read_rows(name):
    with Path(name).open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_downsample_table_locates_each_region(run_cli, save_labels):
    labels = np.zeros((4, 8), np.uint8)
    labels[:2, :2] = 5
    labels[3, 3] = 7
    save_labels("in/a.png", labels)
    save_labels("in/b.png", labels[::-1, ::-1])
    assert "Wrote 4 rows to t.csv" in run_cli("downsample in out --factor 4 --table t.csv").stdout
    columns = ("file", "label", "centroid_0", "centroid_1", "area", "kept")
    assert [[row[name] for name in columns] for row in read_rows("t.csv")] == [
        [str(Path("in/a.png")), "5", "0.5", "0.5", "4", "True"],
        [str(Path("in/a.png")), "7", "3.0", "3.0", "1", "False"],
        [str(Path("in/b.png")), "5", "2.5", "6.5", "4", "True"],
        [str(Path("in/b.png")), "7", "0.0", "4.0", "1", "False"],
    ]


@pytest.mark.parametrize("output_name", ["levels", "b.ome.tif"])
def test_pyramid_table_matches_counts_of_each_level(run_cli, save_labels, output_name):
    save_labels("a.tif")
    result = run_cli(f"pyramid a.tif {output_name} --factors 2 8 --table t.csv --json").json
    for level in result["levels"]:
        kept_flags = [row["kept"] for row in read_rows("t.csv") if row["level"] == str(level["factor"])]
        assert (len(kept_flags), kept_flags.count("False")) == (level["n_regions"], level["n_lost"])


def test_table_supports_physical_grid(run_cli, save_labels):
    md.io.write("a.nii", md.io.LabelFile(save_labels("a.npy", shape=(9, 8, 7)), spacing=(1, 1, 2)))
    result = run_cli("downsample a.nii b.nii --spacing 3.3 --table t.csv --json").json
    kept_flags = [row["kept"] for row in read_rows("t.csv")]
    assert (len(kept_flags), kept_flags.count("False")) == (result["n_regions"], result["n_lost"])


def test_existing_table_requires_overwrite(run_cli, save_labels):
    save_labels("a.png")
    Path("t.csv").write_text("old")
    assert "--overwrite" in run_cli("downsample a.png b.png --factor 2 --table t.csv", 1).stderr
    assert not Path("b.png").exists()
    run_cli("downsample a.png b.png --factor 2 --table t.csv --overwrite")
    assert read_rows("t.csv")[0]["file"] == "a.png"


def test_table_never_replaces_input(run_cli, save_labels):
    labels = save_labels("a.png")
    os.link("a.png", "t.csv")
    assert "is an input" in run_cli("downsample a.png b.png --factor 2 --table t.csv --overwrite", 1).stderr
    assert (md.io.read("a.png").labels == labels).all()


@pytest.mark.parametrize(
    ("command_line", "exit_code", "message"),
    [
        ("downsample a.png b.png --factor 2 --table t.txt", 1, ".csv"),
        ("downsample a.png b.png --factor 2 --table t.csv --resume", 2, "--resume"),
        ("pyramid a.png b.zarr --table t.csv", 2, "--table cannot be used with a store"),
    ],
)
def test_table_option_rejects_invalid_arguments(run_cli, save_labels, command_line, exit_code, message):
    save_labels("a.png")
    assert message in run_cli(command_line, exit_code).stderr
    assert [path.name for path in Path().iterdir()] == ["a.png"]
