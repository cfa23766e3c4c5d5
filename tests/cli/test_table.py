"""The CSV files of `--table`."""

import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio
import SimpleITK
from scipy import ndimage

import matchdown as md


def read_rows(path="t.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def get_floats(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("command", ["compare a.npy", "downsample a.npy b.npy"])
def test_region_rows_match_report_and_scipy(run_cli, save_labels, command, order):
    labels = np.random.default_rng(0).choice([0, -2, 5], (2, 9, 14), p=[0.7, 0.15, 0.15]).astype("i2", order)
    save_labels("a.npy", labels)
    run_cli(f"{command} --factor 4 4 --table t.csv")
    report = md.solve(labels, (4, 4))
    regions = report.regions
    rows = read_rows()
    for name in ("map", "label", "area", "target_area", "kept"):
        assert [row[name] for row in rows] == list(map(str, regions[name].tolist()))
    piece_ids = md.label_regions(labels, axes=(1, 2))
    expected = [
        ndimage.center_of_mass(piece_ids[index] == piece_ids[index].flat[first_pixel])
        for index, first_pixel in zip(regions["map"], regions["first_pixel"], strict=True)
    ]
    np.testing.assert_allclose(get_floats(rows, "centroid_0", "centroid_1"), expected, atol=0.0051)
    assert {row["centroid_2"] + row["x"] + row["unit"] for row in rows} == {""}
    assert report.conflicts
    for index, conflict in enumerate(report.conflicts):
        assert [number for number, row in enumerate(rows) if row["conflict"] == str(index)] == sorted(
            conflict.regions
        )


@pytest.mark.parametrize("grid", ["--factor 2", "--spacing 5"])
def test_region_rows_have_world_positions_and_volumes(run_cli, grid):
    labels = np.zeros((12, 12, 12), "u1")
    labels[2:4, 4:8, 6:8] = 3
    affine = np.array([[-2.0, 0, 0, 50], [0, 0, 3, -20], [0, 1, 0, 7], [0, 0, 0, 1]])
    md.io.write("a.nii", md.io.LabelFile(labels, affine=affine))
    run_cli(f"compare a.nii {grid} --table t.csv")
    (row,) = read_rows()
    assert get_floats([row], "x", "y", "z", "physical_area").tolist() == [[45, -0.5, 12.5, 96]]
    assert (row["unit"], row["kept"]) == ("millimeter", "True")
    assert float(row["physical_target_area"]) == 6 * int(row["target_area"]) > 0


def test_compare_rows_include_other_methods(run_cli, save_labels):
    labels = save_labels("a.npy")
    run_cli("compare a.npy --factor 4 --table t.csv")
    rows = read_rows()
    for method, report in md.compare(
        labels, 4, methods=["nearest_exact", "majority", "matchdown_area"]
    ).items():
        assert [row[f"kept_by_{method}"] for row in rows] == list(map(str, report.regions["kept"].tolist()))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("=1+1.npy", "./=1+1.npy"), ("@a.npy", "./@a.npy"), ("é, b.npy", "é, b.npy"), ("007.npy", "./007.npy")],
)
def test_file_name_stays_text(run_cli, save_labels, name, expected):
    save_labels(name)
    run_cli(["compare", name, "--factor", "4", "--table", "t.csv"])
    assert {row["file"] for row in read_rows()} == {expected}


def test_joint_mask_name_stays_text(run_cli, save_labels):
    save_labels("in/=cmd.png", np.eye(4, dtype="u1"))
    run_cli("compare in --joint --factor 2 --table t.csv")
    assert [(row["file"], row["label"]) for row in read_rows()] == [("./in", "'=cmd")]


@pytest.mark.parametrize("command", ["compare a.npy --factor 2", "score a.npy a.npy"])
def test_existing_table_requires_overwrite(run_cli, save_labels, command):
    save_labels("a.npy")
    Path("t.csv").write_text("mine")
    assert "--overwrite" in run_cli(f"{command} --table t.csv", 1).stderr
    assert ".csv" in run_cli(f"{command} --table a.npy --overwrite", 1).stderr
    assert Path("t.csv").read_text() == "mine"
    run_cli(f"{command} --table t.csv --overwrite")
    assert read_rows()


def test_score_rows_list_matches_and_unmatched_objects(run_cli, save_labels):
    save_labels("truth.npy", np.uint8([[1, 1, 1, 1, 0, 2, 0, 0, 9]]))
    save_labels("pred.npy", np.uint8([[7, 7, 7, 0, 0, 0, 0, 1, 4]]))
    run_cli("score truth.npy pred.npy --ignore 9 --table t.csv")
    names = ("true_id", "pred_id", "iou", "true_area", "pred_area", "centroid_1")
    assert [[row[name] for name in names] for row in read_rows()] == [
        ["1", "7", "0.75", "4", "3", "1.5"],
        ["2", "", "", "1", "", "5.0"],
        ["", "1", "", "", "1", "7.0"],
    ]


def test_object_surfaces_follow_matches_instead_of_ids(run_cli, save_labels):
    truth = np.zeros((20, 120), "u1")
    truth[4:12, 4:12], truth[4:14, 100:110], truth[16:18, 50:52] = 1, 2, 3
    pred = np.zeros_like(truth)
    pred[5:13, 4:12], pred[4:14, 102:112] = 2, 1
    for name, labels in {
        "truth/a": truth,
        "pred/a": pred,
        "truth/b": truth == 1,
        "pred/b": truth == 1,
    }.items():
        save_labels(f"{name}.npy", labels.astype("u1"))
    document = run_cli("score truth pred --objects --surfaces --spacing 2 --table t.csv --json").json
    distances = [md.metrics.hd95(truth == label, pred == 3 - label, spacing=2) for label in (1, 2)]
    assert distances == [2, 4]
    assert [row["hd95"] for row in read_rows()] == ["2.0", "4.0", "", "0.0"]
    assert (document["pooled"]["n_matched"], document["pooled"]["mean_hd95"]) == (3, 2)
    assert document["mean"]["mean_hd95"] == 1.5
    assert "matched pairs" in run_cli("score truth pred --objects --surfaces").stdout
    assert "--classes" in run_cli("score truth pred --objects --surfaces --group a=1,2", 2).stderr


def test_raster_rows_use_the_unit_of_the_crs(run_cli):
    labels = np.zeros((8, 8), "u1")
    labels[2:4, 4:8] = 1
    transform = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)
    with rasterio.open("a.tif", "w", "GTiff", 8, 8, 1, "EPSG:32633", transform, "uint8") as dataset:
        dataset.write(labels, 1)
    assert "spacing 30x30 to 60x60 m." in run_cli("compare a.tif --factor 2 --table t.csv").stdout
    (row,) = [row for row in read_rows() if row["label"] == "1"]
    assert get_floats([row], "x", "y", "physical_area").tolist() == [[500_180, 3_999_910, 7200]]
    assert row["unit"] == "meter"


def test_transformed_rows_locate_regions_in_the_source(run_cli):
    labels = np.zeros((24, 20, 16), "u1")
    pixels = np.random.default_rng(0).choice(labels.size, 40, replace=False)
    labels.flat[pixels] = 1 + np.arange(40)
    md.io.write("a.nii", md.io.LabelFile(labels, affine=np.eye(4)))
    md.io.write("reference.nii", md.io.LabelFile(labels[:8, :8, :6], affine=np.diag([2.5, 2.5, 2.5, 1])))
    SimpleITK.Euler3DTransform((-10, -10, 8), 0, 0, 0.5, (1, -2, 0.3)).WriteTransform("rigid.tfm")
    output = run_cli("compare a.nii --like reference.nii --transform rigid.tfm --table t.csv").stdout
    rows = read_rows()
    assert f"not counted: {40 - len(rows)} regions" in output
    assert 10 < len(rows) < 40
    expected = [np.argwhere(labels == int(row["label"]))[0].tolist() for row in rows]
    assert get_floats(rows, "centroid_0", "centroid_1", "centroid_2").tolist() == expected
