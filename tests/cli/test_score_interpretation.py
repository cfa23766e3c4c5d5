"""How `score` interprets label ids, palettes, axis orders, affines and units."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import matchdown as md

CLASSES = np.uint8([[0, 1, 2, 3], [0, 1, 2, 3]])
PALETTE = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0], [128, 128, 0]])


def parse_sections(text):
    """Return the rows of each section in `text`, keyed by the heading without its parenthesis."""
    parts = text.replace("\n\n  ", "\n  ").split("\n\n")
    rows = {part.splitlines()[0].partition(" (")[0]: part.splitlines()[1:] for part in parts}
    return {heading: {row.split()[0]: row.split()[1:] for row in lines} for heading, lines in rows.items()}


def write_nifti(name, labels, spacing=(1, 1, 1), origin=(0, 0, 0)):
    affine = nibabel.affines.from_matvec(np.diag(spacing).astype(float), origin)
    nibabel.Nifti1Image(np.asarray(labels, np.uint8), affine).to_filename(name)


def write_palette_png(name, indices, palette=PALETTE):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(palette.tobytes())
    image.save(name)


def test_permuted_labels_lower_only_class_scores(run_cli, save_labels):
    save_labels("t.png", np.uint8([[0] * 38 + [1] * 20 + [2] * 20 + [3] * 22]))
    save_labels("p.png", np.uint8([[0] * 38 + [2] * 20 + [3] * 20 + [1] * 22]))
    default_sections = parse_sections(run_cli("score t.png p.png").stdout)
    assert default_sections["Ids as classes"]["overall_accuracy"] == ["0.3800"]
    assert (
        default_sections["Ids as objects"]["f1"]
        == default_sections["Foreground only"]["foreground_dice"]
        == ["1.0000"]
    )
    assert not {"pixel_accuracy", "iou", "dice"} & set().union(*default_sections.values())
    requested_sections = parse_sections(run_cli("score t.png p.png --classes").stdout)
    assert list(requested_sections)[1:] == ["Ids as classes"]
    assert requested_sections["Ids as classes"]["1"] == [
        "0",
        "0",
        "20",
        "0",
    ]  # Row 1 of the confusion matrix.
    assert "f1" not in run_cli("score t.png p.png --classes --json").json["pooled"]


def test_class_scores_detect_swapped_hemispheres(run_cli):
    atlas = np.tile(np.uint8([0, 1, 3, 5, 4, 2, 0])[:, None, None], (1, 3, 3))
    write_nifti("t.nii", atlas, (2, 1, 1))
    write_nifti("p.nii", atlas[::-1], (2, 1, 1))
    result = run_cli("score t.nii p.nii --classes --surfaces --group frontal=1,2 --tolerance 4 --json").json
    assert result["pooled"]["mean_dice_without_background"] == 0.2
    first_class, (frontal,) = result["classes"][1], result["groups"]
    assert [first_class[key] for key in ("label", "dice", "hd95", "surface_dice", "true_volume")] == [
        1,
        0,
        8,
        0,
        18,
    ]
    assert (frontal["name"], frontal["dice"], frontal["hd95"], result["unit"]) == ("frontal", 1, 0, "mm")
    assert result["confusion"]["matrix"][1] == [0, 0, 9, 0, 0, 0]
    assert result["files"][0]["classes"] == result["classes"]


def test_binary_mask_objects_are_components(run_cli):
    mask = np.zeros((64, 16, 2), bool)
    mask[::2, ::2, 0] = np.arange(256).reshape(32, 8) < 251
    write_nifti("t.nii", mask)
    write_nifti("p.nii", 255 * (mask & (np.arange(64) < 20)[:, None, None]))
    pooled = run_cli("score t.nii p.nii --json").json["pooled"]
    assert (pooled["n_true"], pooled["tp"], pooled["fp"]) == (251, 80, 0)
    assert pooled["mean_dice_without_background"] == pooled["foreground_dice"]
    assert "connected components" in run_cli("score t.nii p.nii").stdout
    assert run_cli("score t.nii p.nii --regions labels --json").json["pooled"]["n_true"] == 1


def test_connectivity_changes_component_count(run_cli, save_labels):
    save_labels("t.png", np.eye(3, dtype=np.uint8))
    counts = [
        run_cli(f"score t.png t.png {flag} --json").json["pooled"]["tp"] for flag in ("", "--connectivity 1")
    ]
    assert counts == [1, 3]


def test_binary_prediction_matches_instances_with_ignore(run_cli, save_labels):
    save_labels("t.png", np.uint8([[5, 0, 6, 6, 2, 1, 7]]))
    save_labels("p.png", np.uint8([[255, 0, 255, 255, 255, 0, 255]]))
    result = run_cli("score t.png p.png --objects --ignore 1 2 --json").json
    assert (result["pooled"]["tp"], result["pooled"]["f1"]) == (3, 1)
    assert result["components"] == {"truth": False, "pred": True}


def test_masks_with_different_labels_are_different_classes(run_cli, save_labels):
    save_labels("t.png", np.uint8([[0, 3]]))
    save_labels("p.png", np.uint8([[0, 7]]))
    assert run_cli("score t.png p.png --json").json["pooled"]["overall_accuracy"] == 0.5


@pytest.mark.parametrize("jobs", [1, 2])
def test_single_label_file_does_not_make_dataset_binary(run_cli, save_labels, jobs):
    for name, labels in {"t/a": [255, 0, 255], "p/a": [1, 0, 1], "t/b": [1, 255], "p/b": [1, 255]}.items():
        save_labels(f"{name}.png", np.uint8([labels]))
    pooled = run_cli(f"score t p --json -j {jobs}").json["pooled"]
    assert (pooled["n_true"], pooled["overall_accuracy"]) == (3, 0.6)


@pytest.mark.parametrize("palette", [PALETTE, np.uint8([[0] * 3, [80] * 3, [160] * 3, [240] * 3])])
@pytest.mark.parametrize("order", ["palette.png rgb.png", "rgb.png palette.png"])
def test_palette_image_matches_equivalent_rgb(run_cli, order, palette):
    write_palette_png("palette.png", CLASSES, palette)
    Image.fromarray(palette[CLASSES]).save("rgb.png")
    assert run_cli(f"score {order} --json").json["pooled"]["mean_iou"] == 1


def test_color_outside_palette_matches_no_index(run_cli):
    write_palette_png("t.png", [[1, 2]])
    Image.fromarray(np.uint8([[[128, 0, 0], [2, 0, 0]]])).save("p.png")
    assert run_cli("score t.png p.png --json").json["pooled"]["overall_accuracy"] == 0.5


def test_class_scores_reject_reordered_palette(run_cli):
    write_palette_png("t.png", CLASSES)
    write_palette_png("recoloured.png", CLASSES, PALETTE // 2)
    assert run_cli("score t.png recoloured.png --json").json["pooled"]["mean_iou"] == 1
    order = np.array([0, 2, 1, 3])
    write_palette_png("reordered.png", order[CLASSES], PALETTE[order])
    assert "ambiguous" in run_cli("score t.png reordered.png", 1).stderr
    run_cli("score t.png reordered.png --objects")


@pytest.mark.parametrize(
    ("spacing", "origin", "exit_code"),
    [(1.00001, 0.001, 0), (1, 0.5, 1), (1, -0.499, 1), (1, 0.25, 1), (-1, 0, 1), (1.1, 0, 1)],
)
def test_score_requires_matching_affines(run_cli, spacing, origin, exit_code):
    write_nifti("t.nii", np.ones((4, 4, 4)))
    write_nifti("p.nii", np.ones((4, 4, 4)), (spacing, 1, 1), (origin, 0, 0))
    assert ("affine" in run_cli("score t.nii p.nii", exit_code).stderr) == bool(exit_code)


def test_smaller_prediction_requires_upsample(run_cli, save_labels):
    prediction = save_labels("p.png", np.uint8([[1, 2, 3]]))
    save_labels("t.png", md.upsample(prediction, (4, 9), 4))
    assert "--upsample" in run_cli("score t.png p.png", 1).stderr
    lines = [
        f"score t.png p.png --upsample {upsample_value} --json" for upsample_value in ("4", "4x4", "fit")
    ]
    assert [run_cli(command_line).json["pooled"]["overall_accuracy"] for command_line in lines] == [
        1,
        1,
        6 / 9,
    ]
    run_cli("score t.png p.png --upsample 2", 1)


def test_upsampled_prediction_requires_matching_affine(run_cli):
    write_nifti("t.nii", np.ones((4, 4, 4)))
    write_nifti("p.nii", np.ones((2, 2, 2)), (2, 2, 2), (0.5, 0.5, 0.5))
    write_nifti("strided.nii", np.ones((2, 2, 2)), (2, 2, 2))
    assert (
        run_cli("score t.nii p.nii --upsample fit --surfaces --json").json["classes"][0]["pred_volume"] == 64
    )
    assert "0.5 voxels" in run_cli("score t.nii strided.nii --upsample 2", 1).stderr


def test_score_matches_tiff_and_nifti_axis_order(run_cli):
    labels = np.random.default_rng(0).integers(0, 3, (5, 6, 7), np.uint8)
    for name, array in {"box": labels, "cube": labels[:, :5, :5]}.items():
        write_nifti(f"{name}.nii", array)
        tifffile.imwrite(f"{name}.tif", array.T, imagej=True, metadata={"axes": "ZYX"})
    assert run_cli("score box.nii box.tif --json").json["pooled"]["mean_iou"] == 1
    assert "--transpose" in run_cli("score cube.nii cube.tif", 1).stderr
    assert run_cli("score cube.nii cube.tif --transpose --json").json["pooled"]["mean_iou"] == 1
    assert run_cli("score cube.nii cube.tif --no-transpose --json").json["pooled"]["mean_iou"] < 1


def test_surface_scores_report_unit(run_cli):
    for name, row in {"t.png": [1, 0, 0], "p.png": [0, 0, 1]}.items():
        Image.fromarray(np.uint8([row])).save(name, dpi=(72, 72))
    for flag, expected in {"": (2, "pixel"), "--spacing 1x0.25": (0.5, "mm")}.items():
        result = run_cli(f"score t.png p.png --surfaces {flag} --json").json
        assert (result["pooled"]["mean_hd95"], result["unit"]) == expected
    assert "In pixels" in run_cli("score t.png p.png --surfaces").stdout


def test_surface_scores_reject_mixed_units(run_cli, save_labels):
    save_labels("t/a.npy", np.ones((2, 2, 2), np.uint8))
    write_nifti("t/b.nii", np.ones((2, 2, 2)))
    assert f"{Path('t/a.npy')}: has no spacing" in run_cli("score t t --surfaces", 1).stderr


def test_group_of_three_labels_is_not_parsed_as_color(run_cli, save_labels):
    save_labels("t.png", np.uint8([[1, 2, 4]]))
    save_labels("p.png", np.uint8([[4, 1, 2]]))
    assert run_cli("score t.png p.png --group WT=1,2,4 --json").json["groups"][0]["dice"] == 1


def test_ignore_option_accepts_color(run_cli):
    write_palette_png("t.png", CLASSES)
    assert run_cli("score t.png t.png --ignore '#800000' --json").json["confusion"]["labels"] == [0, 2, 3]


def test_probability_error_suggests_pred_threshold(run_cli, save_labels):
    save_labels("t/a.png", np.uint8([[0, 1, 1]]))
    Path("p").mkdir()
    np.save("p/a.npy", [[0.2, 0.9, 0.6]])
    assert "--pred-threshold 0.5" in run_cli("score t p", 1).stderr
    assert run_cli("score t p --pred-threshold 0.5 --json").json["pooled"]["mean_dice"] == 1
    Image.fromarray(np.uint8([[0, 255, 255]])).save("t/a.jpg", quality=95)
    assert (
        run_cli("score t t --pred-threshold 128 --glob *.jpg --truth-threshold 128 --json").json["pooled"][
            "tp"
        ]
        == 1
    )


def test_neurons_option_reports_partition_errors(run_cli, save_labels):
    save_labels("t.npy", [[1, 1, 2, 2]])
    save_labels("p.npy", [[1, 2, 3, 4]])
    pooled = run_cli("score t.npy p.npy --neurons --json").json["pooled"]
    assert pooled == {"vi_splits": 1, "vi_merges": 0, "adapted_rand_error": 1}


def test_score_below_one_is_not_rounded_up(run_cli, save_labels):
    save_labels("t.npy", np.ones(10**5, np.uint8))
    save_labels("p.npy", np.arange(10**5) > 0)
    assert parse_sections(run_cli("score t.npy p.npy").stdout)["Ids as classes"]["overall_accuracy"] == [
        "0.9999"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group TC", "such as TC=1,4"),
        ("--group 3=1,4", "such as TC=1,4"),
        ("--group a=1 --group a=2", "a new name"),
        ("--objects --group TC=1,4", "needs --classes or --surfaces"),
        ("--classes --tolerance 2", "needs --surfaces"),
        ("--classes --threshold 0.7", "needs --objects"),
        ("--regions labels --connectivity 1", "finds no components"),
        ("--spacing 1x0", "--spacing"),
        ("--upsample yes", "--upsample"),
        ("--coco t.png t.png --classes", "cannot be used with --coco"),
    ],
)
def test_score_rejects_invalid_or_ineffective_options(run_cli, save_labels, options, message):
    save_labels("t.png")
    assert message in run_cli(f"score t.png t.png {options}", 2).stderr
