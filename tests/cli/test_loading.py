"""Converting label files to source maps: colors, nodata, thresholds, joint masks and stacks."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import matchdown as md

ROAD, SKY, CAR = (128, 64, 128), (70, 130, 180), (0, 0, 142)


@pytest.fixture
def _color_files():
    """Write a 2x4 map in three encodings. It is all SKY, except for one ROAD pixel in the first cell."""
    indices = np.uint8([[1, 1, 1, 1], [1, 0, 1, 1]])
    Image.fromarray(np.uint8([ROAD, SKY, CAR])[indices]).save("rgb.png")
    palette = Image.fromarray(indices)
    palette.putpalette([*ROAD, *SKY, *CAR])
    palette.save("palette.png")
    np.save("channels.npy", np.uint8([ROAD, SKY, CAR])[indices])


@pytest.mark.usefixtures("_color_files")
@pytest.mark.parametrize("source", ["rgb.png", "rgb.png --rgb-ids", "palette.png"])
@pytest.mark.parametrize(
    ("flags", "expected_first_color"),
    [
        ("--background none", ROAD),
        ("--background 128,64,128", SKY),
        ("--background 128, 64, 128", SKY),
        ("--background '#00008e' '#804080'", SKY),
        ("--background none --ignore '#804080'", SKY),
    ],
)
def test_label_options_accept_colors(run_cli, source, flags, expected_first_color):
    run_cli(f"downsample {source} out.png --factor 2 {flags}")
    assert_array_equal(Image.open("out.png").convert("RGB"), [[expected_first_color, SKY]])


@pytest.mark.usefixtures("_color_files")
def test_colors_apply_to_priority_and_channels(run_cli):
    run_cli("downsample rgb.png out.png --factor 4 --priority '#804080=1'")
    assert_array_equal(Image.open("out.png"), [[ROAD]])
    assert "--channel-axis -1" in run_cli("downsample channels.npy out.npy --factor 2", 1).stderr
    for flags, expected_first_color in [("", ROAD), ("--background '#804080'", SKY)]:
        run_cli(f"downsample channels.npy out.npy --factor 2 --channel-axis -1 --overwrite {flags}")
        assert_array_equal(np.load("out.npy"), [[expected_first_color, SKY]])


@pytest.mark.usefixtures("_color_files")
def test_label_options_reject_ambiguous_color(run_cli, save_labels):
    assert (
        "'#4682b4'" in run_cli("downsample palette.png out.png --factor 2 --background 70,130,180", 1).stderr
    )
    save_labels("ids.png")
    assert (
        "has no colours" in run_cli("downsample ids.png out.png --factor 2 --background '#804080'", 1).stderr
    )


def test_channel_axis_applies_to_file_with_named_axes(run_cli):
    masks = (np.random.default_rng(0).random((3, 12, 16)) < 0.2).astype("u1")
    tifffile.imwrite("a.tif", masks, imagej=True, metadata={"axes": "CYX"})
    assert "Axes: Y, X of C, Y, X" in run_cli("downsample a.tif b.tif --factor 4 --channel-axis 0").stdout
    assert_array_equal(tifffile.imread("b.tif"), md.downsample(masks, 4, channel_axis=0))


def test_factor_rejects_too_few_entries(run_cli, save_labels):
    save_labels("a.nii", shape=(8, 8, 8))
    assert "3 spatial axes" in run_cli("downsample a.nii b.nii --factor 2 2", 1).stderr


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 255), ("f4", -3.4e38), ("f4", np.nan)])
def test_nodata_is_ignored_and_zero_is_a_class(run_cli, dtype, nodata):
    labels = np.array([[nodata, nodata, 1, 1, 1, 1, nodata, nodata], [nodata, 2, 1, 0, 1, 1, nodata, nodata]])
    tifffile.imwrite("a.tif", labels.astype(dtype), extratags=[(42113, "s", 0, str(nodata), True)])
    assert run_cli("downsample a.tif b.tif --factor 2 --json").json["n_regions"] == 3
    assert_array_equal(tifffile.imread("b.tif"), np.array([[2, 0, 1, nodata]]).astype(dtype))


def test_antialiased_mask_requires_threshold(run_cli, read_tree):
    disc = np.hypot(*np.mgrid[-32:32, -32:32]) < 20
    blurred_mask = Image.fromarray(ndimage.gaussian_filter(disc * 255.0, 1.5).astype("u1"))
    Path("in").mkdir()
    blurred_mask.save("in/a.png")
    blurred_mask.save("in/b.jpg")
    assert "pass --threshold 128 or --grey-ids" in run_cli("downsample in out --factor 4", 1).stderr
    assert run_cli("downsample in out --factor 4 --threshold 128 --json").json["n_regions"] == 2
    assert sorted(read_tree("out")) == ["a.png", "b.png"]
    assert_array_equal(Image.open("out/a.png"), 255 * md.downsample(np.asarray(blurred_mask) >= 128, 4))
    assert run_cli("compare in --factor 4 --grey-ids --json").json["methods"]["matchdown"]["n_regions"] > 100


def test_multi_file_ome_tiff_is_one_input(run_cli, read_tree):
    Path("in").mkdir()
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" '
            'SizeX="4" SizeY="4" SizeZ="2" SizeC="1" SizeT="1">'
            '<Channel ID="Channel:0:0" SamplesPerPixel="1"/>'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"in/{z}.ome.tif", np.full((4, 4), z + 1, "u1"), description=xml, metadata=None)
    result = run_cli("downsample in out --factor 1 2 2 --json").json
    assert (result["n_regions"], result["skipped"]["parts"], list(read_tree("out"))) == (2, 1, ["0.ome.tif"])
    assert "is an input" in run_cli("downsample in/0.ome.tif in/1.ome.tif --factor 2 --overwrite", 1).stderr


@pytest.fixture
def organ_masks():
    """Nine overlapping masks, of which one is empty, written to each of two directories."""
    masks = np.random.default_rng(0).random((9, 12, 10, 8)) < 0.3
    masks[4] = False
    for case in "ab":
        Path("in", case).mkdir(parents=True)
        for index, mask in enumerate(masks):
            nibabel.Nifti1Image(mask * np.uint8(index + 1), np.eye(4)).to_filename(f"in/{case}/m{index}.nii")
    return masks


def test_joint_masks_match_channel_axis(run_cli, read_tree, organ_masks):
    result = run_cli("downsample in out --factor 2 --joint --json").json
    report = md.solve(organ_masks, 2, channel_axis=0)
    assert read_tree("out").keys() == read_tree("in").keys()
    for index, expected in enumerate(report.target):
        target = nibabel.load(f"out/b/m{index}.nii")
        assert_array_equal(target.dataobj, expected * (index + 1))
        assert target.header.get_zooms() == (2, 2, 2)
    names = ["+".join(f"m{index}" for index in np.flatnonzero(label)) for label in report.lost_labels]
    assert result["files"][0]["lost_labels"] == names != []


@pytest.mark.parametrize(
    ("labels", "shift", "reason"),
    [
        (np.arange(960).reshape(12, 10, 8), 0, "binary"),
        (np.ones((12, 10, 7)), 0, "shape"),
        (np.ones((12, 10, 8)), 1, "different affine"),
    ],
)
def test_joint_rejects_incompatible_masks(run_cli, read_tree, organ_masks, labels, shift, reason):
    nibabel.Nifti1Image(labels.astype("i2"), np.eye(4) + shift * np.eye(4, k=3)).to_filename("in/a/x.nii")
    (error_line,) = run_cli("downsample in out --factor 2 --joint", 1).stderr.splitlines()
    assert ("x.nii: " in error_line, reason in error_line) == (True, True)
    assert {Path(name).parent.name for name in read_tree("out")} == {"b"}


def test_stack_reads_slices_as_volume(run_cli, save_labels, read_tree):
    volume = np.stack([save_labels(f"in/v/z{index}.png") for index in range(12)])
    run_cli("downsample in/v one.tif --factor 3 --stack")
    run_cli("pyramid in levels --factors 3 --stack")
    for name in ("one.tif", "levels/3/v.tif"):
        assert_array_equal(tifffile.imread(name), md.downsample(volume, 3))
    assert "1 directory" in run_cli("compare in --factor 3 --stack --method majority").stdout
    Path("in/v/z5.png").unlink()
    assert "between z4.png and z6.png" in run_cli("downsample in/v two.tif --factor 3 --stack", 1).stderr


@pytest.mark.parametrize("source", ["v.tif", "slices --stack"])
def test_pyramid_writes_files_to_store(run_cli, save_labels, source):
    volume = save_labels("v.tif", np.stack([save_labels(f"slices/{index}.png") for index in range(6)]))
    run_cli(f"pyramid {source} b.ome.zarr --factors 2 --max-changed 1 --regions labels")
    store = zarr.open_group("b.ome.zarr")
    assert_array_equal(store["0"][:], volume)
    assert_array_equal(store["1"][:], md.downsample(volume, 2, regions="labels"))
    assert "--stack" in run_cli("pyramid slices c.ome.zarr", 2).stderr
