"""Medical files, as SimpleITK, nibabel and slicerio read them."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import matchdown as md

FACTOR = np.array([2, 4, 3])  # along X, Y and Z
LABELS = np.random.default_rng(0).integers(0, 9, (13, 10, 8)).astype("i2")
ROTATED_AFFINE = np.array([[0, -2, 0, 90], [1.2, 0, -2.4, -120], [0.9, 0, 3.2, 40], [0, 0, 0, 1]])


def downsample_file(path, output_path):
    source = md.io.read(path)
    factor = [FACTOR["XYZ".index(source.axis_names[axis])] for axis in source.axes]
    target = source.with_target(md.downsample(source.labels, factor, axes=source.axes), factor)
    md.io.write(output_path, target)
    return target


def assert_aligned_in_itk(path, output_path):
    target = downsample_file(path, output_path)
    source = sitk.ReadImage(path)
    written = sitk.ReadImage(output_path)
    n_axes = source.GetDimension()
    assert_array_equal(sitk.GetArrayFromImage(written), target.transposed("TZYXC").labels)
    for cell in np.vstack([np.zeros(n_axes), np.eye(n_axes)]):
        factor = np.append(FACTOR, 1)[:n_axes]
        assert_allclose(
            written.TransformContinuousIndexToPhysicalPoint(cell),
            source.TransformContinuousIndexToPhysicalPoint(cell * factor + (factor - 1) / 2),
            atol=1e-4,
        )


@pytest.mark.parametrize("source_name", ["a.nii.gz", "a.hdr", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
@pytest.mark.parametrize("target_name", ["b.nii", "b.hdr", "b.nrrd", "b.nhdr", "b.mha", "b.mhd"])
@pytest.mark.parametrize("n_axes", [2, 3])
def test_itk_written_file_stays_aligned(tmp_path, source_name, target_name, n_axes):
    image = sitk.GetImageFromArray(LABELS.T if n_axes == 3 else LABELS.T[0])
    image.SetSpacing((1.5, 2, 4)[:n_axes])
    image.SetOrigin((90, -120, 40)[:n_axes])
    image.SetDirection(
        (ROTATED_AFFINE[:3, :3] / [1.5, 2, 4]).ravel() if n_axes == 3 else (0.6, -0.8, 0.8, 0.6)
    )
    sitk.WriteImage(image, tmp_path / source_name, useCompression=source_name != "a.mhd")
    assert_aligned_in_itk(tmp_path / source_name, tmp_path / target_name)


@pytest.mark.parametrize("mirror", [(1, 1, -1), (-1, -1, 1)])
@pytest.mark.parametrize("shift", [0, 5])
def test_nifti_with_mirrored_qform_stays_aligned(tmp_path, mirror, shift):
    """The JHU white-matter atlas has such a header. ITK uses the sform only if both origins are equal."""
    sform = nibabel.affines.from_matvec(np.diag([1.5, 2, 4]), [-91, -126, -72])
    image = nibabel.Nifti1Image(LABELS, sform)
    image.header.set_qform(sform @ nibabel.affines.from_matvec(np.diag(mirror), [shift, 0, 0]), 2)
    image.to_filename(tmp_path / "a.nii")
    assert_aligned_in_itk(tmp_path / "a.nii", tmp_path / "b.nii")


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii"])
def test_time_series_stays_aligned(tmp_path, name):
    image = sitk.JoinSeries([sitk.GetImageFromArray(LABELS.T + t) for t in range(5)], 0, 2.5)
    sitk.WriteImage(image, tmp_path / name)
    assert_aligned_in_itk(tmp_path / name, tmp_path / "out" / name)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(nibabel.Nifti1Image, "a.nii"), (nibabel.AnalyzeImage, "a.hdr"), (nibabel.Spm2AnalyzeImage, "a.hdr")],
)
def test_file_without_affine_stays_aligned_in_itk_and_nibabel(tmp_path, kind, name):
    image = kind(LABELS, None)
    path = tmp_path / name
    output_path = tmp_path / "out" / name
    image.header.set_zooms((1.5, 2, 4))
    if kind is nibabel.Spm2AnalyzeImage:
        image.header["origin"][:3] = 3, 4, 5
    image.to_filename(path)
    assert_aligned_in_itk(path, output_path)
    grid = md.solve(LABELS, FACTOR).grid
    assert_allclose(nibabel.load(output_path).affine, nibabel.load(path).affine @ grid.affine)


@pytest.mark.parametrize(
    "header",
    [
        {},
        {"spacings": [1.5, 2, 4]},
        {"spacings": [1.5, 2, 4], "axis mins": [5, 6, 7], "centerings": ["cell"] * 3},
        {"spacings": [1.5, 2, 4], "axis mins": [5, 6, 7], "centerings": ["node"] * 3},
        *[
            {
                "space": space,
                "space directions": ROTATED_AFFINE[:3, :3].T,
                "space origin": ROTATED_AFFINE[:3, 3],
            }
            for space in ("right-anterior-superior", "left-anterior-superior", "LPS", "scanner-xyz")
        ],
    ],
)
@pytest.mark.parametrize("name", ["b.nrrd", "b.nii"])
def test_nrrd_geometry_fields_stay_aligned(tmp_path, header, name):
    nrrd.write(str(tmp_path / "a.nrrd"), LABELS, dict(header))
    assert_aligned_in_itk(tmp_path / "a.nrrd", tmp_path / name)


@pytest.mark.parametrize("name", ["b.nii", "b.nrrd", "b.mha"])
@pytest.mark.parametrize("labels", [LABELS.T, LABELS.T[0]])
def test_converted_tiff_stays_aligned(tmp_path, name, labels):
    tifffile.imwrite(tmp_path / "a.tif", labels, **{"resolution": (25.4, 12.7)} if labels.ndim == 2 else {})
    assert_aligned_in_itk(tmp_path / "a.tif", tmp_path / name)


def test_mgz_converts_to_itk_coordinates(tmp_path):
    nibabel.MGHImage(LABELS, ROTATED_AFFINE).to_filename(tmp_path / "a.mgz")
    downsample_file(tmp_path / "a.mgz", tmp_path / "b.mha")
    corner = ROTATED_AFFINE @ [*(FACTOR - 1) / 2, 1]
    assert_allclose(sitk.ReadImage(tmp_path / "b.mha").GetOrigin(), corner[:3] * [-1, -1, 1], atol=1e-4)


def test_multichannel_metaimage_requires_axes(tmp_path):
    image = sitk.GetImageFromArray(np.stack([LABELS.T] * 3, -1), isVector=True)
    image.SetMetaData("Reader", "model 7")
    sitk.WriteImage(image, tmp_path / "a.mha")
    with pytest.raises(ValueError, match=r"axes=\(0, 1, 2\)"):
        md.io.read(tmp_path / "a.mha")
    md.io.write(tmp_path / "b.mha", md.io.read(tmp_path / "a.mha", axes=(0, 1, 2)))
    written = sitk.ReadImage(tmp_path / "b.mha")
    assert (sitk.Hash(written), written.GetMetaData("Reader")) == (sitk.Hash(image), "model 7")


def test_slicerio_reads_each_segment(tmp_path):
    segments = [{"name": f"organ {n}", "labelValue": n, "color": [0.1 * n, 0.5, 1]} for n in range(1, 9)]
    segmentation = {"voxels": LABELS, "encoding": "gzip", "ijkToLPS": ROTATED_AFFINE, "segments": segments}
    slicerio.write_segmentation(str(tmp_path / "a.seg.nrrd"), segmentation)
    assert_aligned_in_itk(tmp_path / "a.seg.nrrd", tmp_path / "b.seg.nrrd")
    written = slicerio.read_segmentation(str(tmp_path / "b.seg.nrrd"))
    for source_segment, target_segment in zip(segments, written["segments"], strict=True):
        assert target_segment["name"] == source_segment["name"]
        assert target_segment["color"] == pytest.approx(source_segment["color"], abs=1e-5)
        voxels = np.argwhere(written["voxels"] == target_segment["labelValue"])
        assert (
            target_segment["extent"] == np.stack([voxels.min(axis=0), voxels.max(axis=0)], 1).ravel().tolist()
        )
