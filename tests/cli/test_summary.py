"""The counts and details in the text summary and in the JSON records."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import matchdown as md


def test_summary_text_matches_expected(run_cli, save_labels):
    save_labels("a.png", np.array([[1, 1, 2, 3, 0, 0], [1, 4, 2, 2, 0, 5]], "u1"))
    assert run_cli("downsample a.png b.png --factor 2").stdout == (
        "Wrote the targets of 1 file to b.png.\n"
        "Axes: Y, X, as Pillow reads them.\n"
        "Shape 2x6 to 1x3.\n\n"
        "counts                               factor 2  majority\n"
        "objective (--preserve)                regions\n"
        "regions                                     5\n"
        "regions kept                                3         2\n"
        "regions lost                                2         3\n"
        "lower bound                                 2\n"
        "merged with a neighbour                     0         0\n"
        "fragments                                   0         0\n"
        "labels lost outright                        2         3\n"
        "specks passed over                          0\n"
        "target pixels changed from majority         1\n"
        "areas off by                            77.8%     55.6%\n"
        "foreground area, of the source's       133.3%     88.9%\n\n"
        "Labels lost outright at factor 2:\n"
        "  a.png: ids 3, 4\n\n"
        "Labels that majority pooling would lose at factor 2:\n"
        "  a.png: ids 3, 4, 5\n\n"
        "Labels whose area changed most at factor 2:\n"
        "  a.png, id 5: 1 to 4 source pixels (+300%)\n"
        "  a.png, id 1: 3 to 4 source pixels (+33%)\n"
        "  a.png, id 2: 3 to 4 source pixels (+33%)\n\n"
        "At factor 2, areas change by 78%: --preserve area keeps each within one target pixel.\n"
    )


def test_json_contains_matchdown_and_majority_counts(run_cli, save_labels):
    labels = np.random.default_rng(1).choice(3, (40, 44), p=[0.6, 0.3, 0.1]).astype("f4")
    labels[:8, :8], labels[20, 20] = 2, 7
    matchdown_report, majority_report = md.compare(
        save_labels("a.npy", labels), 4, methods=["matchdown", "majority"]
    ).values()
    downsample_output = run_cli("downsample a.npy b.npy --factor 4 --json").json
    compare_output = run_cli("compare a.npy --factor 4 --method majority --json").json
    for record in (downsample_output, downsample_output["files"][0], compare_output["files"][0]["matchdown"]):
        for key in ("n_lost", "n_merged", "n_fragments"):
            assert (record[key], record[f"{key}_by_majority"]) == (
                getattr(matchdown_report, key),
                getattr(majority_report, key),
            )
        assert record["n_specks"] == matchdown_report.n_specks > 0
        assert record["area_difference"] / record["n_object_pixels"] == matchdown_report.area_error
    (record,) = downsample_output["files"]
    assert record["areas"] == {name: column.tolist() for name, column in matchdown_report.areas.items()}
    assert (record["lost_labels"], record["lost_labels_by_majority"]) == ([], [7])
    assert matchdown_report.n_merged > 0


def test_summary_lists_losses_by_map(run_cli, save_labels):
    frames = np.ones((3, 2, 2), "u2")
    frames[1] = [[1, 2], [3, 4]]
    save_labels("a.npy", frames)
    assert run_cli("downsample a.npy b.npy --factor 2 2 --json").json["files"][0]["lost_by_map"] == [0, 3, 0]
    for command_line in ("downsample a.npy b.npy", "compare a.npy --report r.html"):
        assert "in 1 of 3 maps:\n  a.npy [1]: 3 regions\n" in run_cli(f"{command_line} --factor 2 2").stdout
    assert "<li>a.npy [1]: 3 regions</li>" in Path("r.html").read_text()


def test_summary_counts_given_up_regions_separately(run_cli, save_labels):
    report = md.solve(save_labels("a.npy"), 3, max_changed=0.1)
    lines = run_cli("downsample a.npy b.npy --factor 3 --max-changed 0.1").stdout.splitlines()
    assert f"given up for area or --max-changed {report.n_given_up}" in [
        " ".join(line.split()) for line in lines
    ]
    assert f"gives up {report.n_given_up} more" in " ".join(
        run_cli("compare a.npy --factor 3 --max-changed 0.1").stdout.split()
    )


def test_summary_names_area_objective_only_if_areas_change(run_cli, save_labels):
    save_labels("sparse.npy")
    save_labels("blocks.npy", np.eye(3, dtype="u1").repeat(4, 0).repeat(4, 1))
    command = "downsample sparse.npy out.npy --factor 4 --overwrite"
    assert "--preserve area keeps" in run_cli(command).stdout
    for other_command in (
        f"{command} --preserve area",
        f"{command} --method strided",
        command.replace("sparse", "blocks"),
    ):
        assert "--preserve area keeps" not in run_cli(other_command).stdout


@pytest.mark.parametrize("objective", ["regions", "area"])
def test_summary_and_json_name_objective(run_cli, save_labels, objective):
    report = md.solve(save_labels("a.npy"), 4, preserve=objective)
    command = f"downsample a.npy b.npy --factor 4 --preserve {objective}"
    document = run_cli(f"{command} --json").json
    assert document["preserve"] == document["files"][0]["preserve"] == objective
    assert document["n_target_object_pixels"] == report.grid.cell_sizes()[report.target != 0].sum()
    assert ["objective", "(--preserve)", objective] in [
        line.split() for line in run_cli(command).stdout.splitlines()
    ]


@pytest.mark.parametrize(
    ("step", "expected"), [(0.5, "0.5x0.5x1 to 1x1x2 mm"), (0.0005, "0.5x0.5x1 to 1x1x2 um")]
)
def test_summary_gives_spacings_and_physical_volumes(run_cli, step, expected):
    labels = np.zeros((4, 4, 6), "u1")
    labels[0, 0, 0] = 1
    md.io.write("a.nii", md.io.LabelFile(labels, affine=np.diag([step, step, 2 * step, 1])))
    for command in ("downsample a.nii b.nii", "compare a.nii"):
        output = run_cli(f"{command} --factor 2").stdout
        assert f"Shape 4x4x6 to 2x2x3, spacing {expected}." in output
        assert f"id 1: 0.25 to 2 {expected[-2:]}^3" in output


@pytest.mark.parametrize(
    "command",
    [
        "compare a.npy --factor 4",
        "pyramid a.npy out --factors 2 3 4 5 6 7 8",
        "score a.npy a.npy --classes --surfaces",
    ],
)
def test_summary_fits_100_columns(run_cli, save_labels, command):
    save_labels("a.npy", np.random.default_rng(0).integers(0, 11, (30, 30)).repeat(20, 0).repeat(30, 1))
    assert max(map(len, run_cli(command).stdout.splitlines())) <= 100


def test_store_summary_marks_uncounted_rows(run_cli, save_labels):
    zarr.create_array("a.zarr", data=save_labels("a.npy"))
    lines = [
        " ".join(line.split()) for line in run_cli("pyramid a.zarr b.zarr --factors 2").stdout.splitlines()
    ]
    assert {"merged with a neighbour not counted", "fragments not counted"} <= set(lines)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "options",
    [{}, {"intact": True}, {"max_changed": 0.02, "ignore": -3}, {"regions": "labels", "kappa": 0.2}],
)
def test_majority_column_matches_audit(order, options):
    labels = (
        np.random.default_rng(2)
        .choice([0, 1, -3, 7], (3, 21, 18), p=[0.5, 0.3, 0.1, 0.1])
        .astype("i2", order)
    )
    majority_report = md.compare(labels, (3, 4), methods=["matchdown", "majority"], **options)["majority"]
    majority_target = md.baselines.majority(
        labels, (3, 4), background=0, ties="even", ignore=options.get("ignore")
    )
    audit = md.audit(labels, majority_target, (3, 4), **options)
    assert_array_equal(majority_report.target, majority_target)
    assert_array_equal(majority_report.lost_by_map, audit.lost_by_map)
    assert (majority_report.n_changed, majority_report.n_merged, audit.n_changed) == (0, audit.n_merged, 0)
