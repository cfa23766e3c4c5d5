"""The --spacing, --like and --transform options, and the limits of their outputs."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from numpy.testing import assert_array_equal

import matchdown as md


@pytest.fixture
def atlas():
    rng = np.random.default_rng(0)
    labels = (rng.integers(1, 30, (12, 14, 10)) * (rng.random((12, 14, 10)) < 0.05)).astype("u1")
    nibabel.Nifti1Image(labels, nibabel.affines.from_matvec(np.diag([-1, 1, 2]), (9, -4, 3))).to_filename(
        "a.nii"
    )
    return nibabel.load("a.nii")


def assert_same_image(name, expected):
    image = nibabel.load(name)
    assert_array_equal(image.dataobj, expected.dataobj)
    assert image.affine == pytest.approx(expected.affine, abs=1e-4)


@pytest.mark.parametrize(
    ("spacing_text", "spacing"),
    [
        ("2.4", 2.4),
        ("3 .5 4", (3, 0.5, 4)),
        ("3x0.5x4", (3, 0.5, 4)),
        ("2400um", 2.4),
        ("3mm 500um 0.4cm", (3, 0.5, 4)),
        (".3x.05x.4cm", (3, 0.5, 4)),
    ],
)
def test_spacing_option_matches_solve_resample(run_cli, atlas, spacing_text, spacing):
    report = md.solve_resample(atlas, spacing=spacing)
    result = run_cli(f"downsample --spacing {spacing_text} a.nii b.nii --json").json
    assert_same_image("b.nii", report.image)
    assert (result["n_lost"], result["n_merged"]) == (report.n_lost, report.n_merged)


def test_like_option_accepts_intensity_time_series(run_cli, atlas):
    rotated_affine = nibabel.affines.from_matvec(2.5 * nibabel.eulerangles.euler2mat(0.3), (0, -4, 3))
    bold = nibabel.Nifti1Image(np.random.default_rng(0).random((4, 4, 5, 2), "f4"), rotated_affine)
    bold.to_filename("bold.nii")
    report = md.solve_resample(atlas, like=bold)
    lines = run_cli("downsample a.nii b.nii --like bold.nii").stdout.splitlines()
    assert_same_image("b.nii", report.image)
    assert f"outside the field of view {report.n_outside}" in [" ".join(line.split()) for line in lines]
    assert "is an input" in run_cli("downsample a.nii bold.nii --like bold.nii --overwrite", 1).stderr


def test_joint_masks_support_spacing(run_cli, atlas):
    Path("in").mkdir()
    codes = np.asarray(atlas.dataobj) % 3
    for code in (1, 2):
        nibabel.Nifti1Image((codes == code).astype("u1"), atlas.affine).to_filename(f"in/{code}.nii")
    run_cli("downsample in out --spacing 2.4 --joint")
    combined_target = md.resample(nibabel.Nifti1Image(codes, atlas.affine), spacing=2.4)
    assert_same_image(
        "out/2.nii",
        nibabel.Nifti1Image((combined_target.get_fdata() == 2).astype("u1"), combined_target.affine),
    )


@pytest.mark.parametrize(
    ("command_line", "exit_code", "message"),
    [
        ("a.nii b.nii --spacing 2,4", 2, "such as 2.4"),
        ("a.nii b.nii --spacing 0", 2, "positive"),
        ("a.nii b.nii --spacing 2 --factor 2", 2, "one of"),
        ("a.nii b.nii --spacing 2 --method strided", 2, "cannot be used"),
        ("a.nii b.nii --spacing 2 2", 1, "each of 3 axes"),
        ("a.nii b.nii --spacing 2mm 2 2", 2, "only the last"),
        ("a.nii b.nii --spacing 2parsec", 2, "250m"),
        ("a.nii b.nii --transform a.nii --factor 2", 2, "pass --like or --spacing"),
        ("a.nii b.nii --transform a.nii --method strided", 2, "cannot be used"),
        ("a.nii b.nii --transform a.npy", 1, "a.npy: "),
        ("a.npy b.npy --spacing 2um", 1, "how large its pixels are"),
        ("a.npy b.npy --spacing 2", 1, "how large its pixels are"),
    ],
)
def test_spacing_option_rejects_invalid_arguments(
    run_cli, save_labels, atlas, command_line, exit_code, message
):
    save_labels("a.npy")
    assert message in run_cli(f"downsample {command_line}", exit_code).stderr


def test_spacing_of_micrometer_file_requires_unit(run_cli, save_labels):
    labels = save_labels("a.npy", shape=(16, 24))
    tifffile.imwrite("a.tif", labels, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    assert "2um" in run_cli("downsample a.tif b.tif --spacing 2", 1).stderr
    run_cli("downsample a.tif b.tif --spacing 2um")
    assert_array_equal(tifffile.imread("b.tif"), md.downsample(labels, 4))


@pytest.mark.parametrize(
    ("flags", "description"),
    [
        ("--shape 100000 100000 1000", "shape 100000x100000x1000 and 9,313.2 GiB"),
        ("--spacing 1um", "shape 12000x14000x20000 and 3,129.2 GiB"),
        ("--shape 20 20 20 --max-pixels 2000", "exceeds --max-pixels 2000"),
    ],
)
@pytest.mark.usefixtures("atlas")
def test_oversized_output_is_rejected_before_allocation(run_cli, flags, description):
    stderr = run_cli(f"downsample a.nii b.nii {flags}", 1).stderr
    assert stderr.startswith(f"Error: {flags.split()[0]} ")
    assert description in stderr
    assert not Path("b.nii").exists()


@pytest.mark.parametrize(
    "command_line",
    ["downsample a.nii b.tif --factor 2", "pyramid a.nii b.ome.tif --factors 2x2x1", "pyramid a.nii b.zarr"],
)
@pytest.mark.usefixtures("atlas")
def test_summary_names_dropped_orientation(run_cli, command_line):
    assert "The output format cannot hold the orientation" in run_cli(command_line).stdout


@pytest.mark.usefixtures("atlas")
def test_json_lists_dropped_metadata(run_cli):
    for name, expected in [("b.nrrd", []), ("b.npy", ["orientation", "position", "spacing"])]:
        result = run_cli(f"downsample a.nii {name} --factor 2 --json").json
        assert result["files"][0]["dropped_metadata"] == expected


@pytest.mark.parametrize("transform_name", ["t.mat", "t.tfm", "t.nii.gz"])
@pytest.mark.parametrize("grid_flags", ["", "--like a.nii", "--spacing 1 1 2"])
@pytest.mark.usefixtures("atlas")
def test_transform_option_matches_simpleitk(run_cli, transform_name, grid_flags):
    image = sitk.ReadImage("a.nii")
    transform = sitk.AffineTransform(np.eye(3).ravel(), (2, -1, 2))
    if transform_name == "t.nii.gz":
        field_filter = sitk.TransformToDisplacementFieldFilter()
        field_filter.SetReferenceImage(image)
        sitk.WriteImage(field_filter.Execute(transform), transform_name)
    else:
        sitk.WriteTransform(transform, transform_name)
    result = run_cli(f"downsample a.nii b.nii --transform {transform_name} {grid_flags} --json").json
    expected = sitk.Resample(image, image, transform, sitk.sitkNearestNeighbor)
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage("b.nii")), sitk.GetArrayFromImage(expected))
    assert result["transform"] == transform_name


def save_reference(name, spacing, origin=(9, -4, 3)):
    """Write an intensity image with cubic voxels of `spacing`, by default over the atlas."""
    Path(name).parent.mkdir(exist_ok=True)
    affine = nibabel.affines.from_matvec(spacing * np.diag([-1, 1, 1]), origin)
    nibabel.Nifti1Image(np.random.default_rng(0).random((4, 5, 6), "f4"), affine).to_filename(name)
    return nibabel.load(name)


@pytest.mark.parametrize(
    ("label_name", "image_name", "flags"),
    [
        ("in/case{}.nii", "images/case{}.nii.gz", ""),
        ("in/case{}_seg.nii", "images/case{}_t1.nii", ""),
        ("in/case_{}.nii", "images/case_{}_0000.nii", ""),
        ("in/case{}_seg.nii", "in/case{}_t1.nii", "--glob '*_seg.nii'"),
    ],
)
def test_like_directory_pairs_files_by_name(run_cli, atlas, label_name, image_name, flags):
    references = {spacing: save_reference(image_name.format(spacing), spacing) for spacing in (2, 3, 4)}
    Path("in").mkdir(exist_ok=True)
    for spacing in (2, 3):
        atlas.to_filename(label_name.format(spacing))
    run_cli(f"downsample in out --like {Path(image_name).parent} {flags}")
    for spacing in (2, 3):
        output_path = Path("out", Path(label_name.format(spacing)).name)
        assert_same_image(output_path, md.resample(atlas, like=references[spacing]))


def test_like_directory_fails_unpaired_and_ambiguous_files(run_cli, atlas):
    Path("in").mkdir()
    for name in "abc":
        atlas.to_filename(f"in/{name}.nii")
    for name in ("a.nii", "b.nii", "b.nii.gz"):
        save_reference(f"images/{name}", 3)
    result = run_cli("downsample in out --like images --json", 1).json
    assert [Path(failure["file"]).name for failure in result["failed"]] == ["b.nii", "c.nii"]
    assert "exactly one image in --like images" in result["failed"][0]["error"]
    assert [path.name for path in Path("out").iterdir()] == ["a.nii"]
    assert "is an input" in run_cli("downsample in images --like images --overwrite", 1).stderr


@pytest.mark.usefixtures("atlas")
def test_like_without_overlap_is_rejected(run_cli):
    save_reference("far.nii", 2, origin=(900, 0, 0))
    assert "overlap" in run_cli("downsample a.nii b.nii --like far.nii", 1).stderr
    assert not Path("b.nii").exists()
