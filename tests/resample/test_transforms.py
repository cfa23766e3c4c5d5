"""`resample` with a transform, against SimpleITK."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import matchdown as md
from matchdown._resample import sample_nearest
from matchdown.errors import (
    InvalidFileError,
    InvalidLabelsError,
    InvalidOptionError,
    OptionTypeError,
    SourceNotFoundError,
)

LPS = np.diag([-1, -1, 1, 1])
TRANSFORM_KINDS = ["translation", "affine", "bspline", "field", "composite"]


def make_image(ndim):
    """Return an oblique, anisotropic image with a ball of label 1, and single voxels of labels 2 to 4."""
    shape = (44, 40, 36)[:ndim]
    labels = np.uint8(np.linalg.norm(np.indices(shape).T - [18, 22, 17][:ndim], axis=-1) < 8)
    for label, index in enumerate([(14, 10, 28), (22, 30, 29), (25, 11, 11)], 2):
        labels[index[-ndim:]] = label
    image = sitk.GetImageFromArray(labels)
    image.SetSpacing((0.9, 1.0, 1.2)[:ndim])
    rotation = (
        sitk.Euler2DTransform((0, 0), 0.3) if ndim == 2 else sitk.Euler3DTransform((0, 0, 0), 0.1, 0.2, 0.3)
    )
    image.SetDirection(rotation.GetMatrix())
    image.SetOrigin(np.negative(image.TransformIndexToPhysicalPoint((22, 20, 18)[:ndim])))
    return image


def make_reference(ndim):
    reference = sitk.Image((26, 24, 22)[:ndim], sitk.sitkUInt8)
    reference.SetSpacing((2.1, 2.3, 2.5)[:ndim])
    reference.SetOrigin((-26.0,) * ndim)
    return reference


def make_transform(kind, ndim):
    random = np.random.default_rng(0)
    if kind == "translation":
        return sitk.TranslationTransform(ndim, (3.1, -4.2, 2.3)[:ndim])
    if kind == "affine":
        matrix = np.eye(ndim) + random.normal(0, 0.1, (ndim, ndim))
        return sitk.AffineTransform(matrix.ravel(), (3, -4, 2)[:ndim], (5, 1, -2)[:ndim])
    if kind == "composite":
        return sitk.CompositeTransform([make_transform("affine", ndim), make_transform("field", ndim)])
    reference = make_reference(ndim)
    spline = sitk.BSplineTransformInitializer(reference, [2] * ndim)
    spline.SetParameters(random.normal(2, 6, spline.GetNumberOfParameters()))
    if kind == "bspline":
        return spline
    geometry = reference.GetSize(), reference.GetOrigin(), reference.GetSpacing()
    return sitk.DisplacementFieldTransform(
        sitk.TransformToDisplacementField(spline, sitk.sitkVectorFloat64, *geometry)
    )


@pytest.mark.parametrize("preserve", ["regions", "area"])
@pytest.mark.parametrize("kind", TRANSFORM_KINDS)
@pytest.mark.parametrize("ndim", [2, 3])
def test_positions_are_within_half_a_cell_of_simpleitk(ndim, kind, preserve):
    image, like, transform = make_image(ndim), make_reference(ndim), make_transform(kind, ndim)
    report = md.solve_resample(image, like=like, transform=transform, preserve=preserve)
    target = sitk.GetArrayFromImage(report.image)
    expected = sitk.GetArrayFromImage(sitk.Resample(image, like, transform, sitk.sitkLabelLinear))
    np.testing.assert_allclose(
        ndimage.center_of_mass(target == 1), ndimage.center_of_mass(expected == 1), atol=0.25
    )
    assert (report.image.GetOrigin(), report.image.GetSpacing()) == (like.GetOrigin(), like.GetSpacing())
    assert (report.n_regions, report.lower_bound) == (4, 0)
    if preserve == "regions":
        for label in 2, 3, 4:
            # The cell, mapped to the source on a dense lattice, overlaps the voxel.
            (cell,) = np.argwhere(report.target == label)
            indices = cell + np.indices((9,) * ndim).reshape(ndim, -1).T / 8 - 0.5
            points = [
                transform.TransformPoint(like.TransformContinuousIndexToPhysicalPoint(i)) for i in indices
            ]
            assert label in {image[image.TransformPhysicalPointToIndex(point)] for point in points}


@pytest.mark.parametrize("kind", TRANSFORM_KINDS)
@pytest.mark.parametrize("ndim", [2, 3])
def test_nearest_sampling_equals_simpleitk(ndim, kind):
    image, like, transform = make_image(ndim), make_reference(ndim), make_transform(kind, ndim)
    expected = sitk.GetArrayFromImage(sitk.Resample(image, like, transform, sitk.sitkNearestNeighbor))
    np.testing.assert_array_equal(sample_nearest(image, like=like, transform=transform).T, expected)


@pytest.mark.parametrize("grid", [{}, {"spacing": 2.5}])
def test_ras_matrix_on_nibabel_image_equals_simpleitk_transform(grid, tmp_path):
    image, transform = make_image(3), make_transform("affine", 3)
    sitk.WriteImage(image, tmp_path / "image.nii")
    linear = np.reshape(transform.GetMatrix(), (3, 3))
    matrix = LPS @ nibabel.affines.from_matvec(linear, transform.TransformPoint((0, 0, 0))) @ LPS
    target = md.resample(nibabel.load(tmp_path / "image.nii"), transform=matrix, **grid)
    expected = md.resample(sitk.ReadImage(tmp_path / "image.nii"), transform=transform, **grid)
    np.testing.assert_array_equal(target.dataobj, sitk.GetArrayFromImage(expected).T)
    assert np.unique(target.dataobj).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "name", ["a.tfm", "a.txt", "0GenericAffine.mat", "a.h5", "1Warp.nii.gz", "a.mha", "a.nrrd"]
)
@pytest.mark.parametrize("ndim", [2, 3])
def test_transform_file_round_trips(ndim, name, tmp_path):
    path = tmp_path / name
    if path.suffix in (".gz", ".mha", ".nrrd"):
        transform = make_transform("field", ndim)
        sitk.WriteImage(sitk.Cast(transform.GetDisplacementField(), sitk.sitkVectorFloat32), path)
    else:
        transform = make_transform("composite" if path.suffix == ".h5" else "affine", ndim)
        transform.WriteTransform(str(path))
    point = (3.0, -5.0, 7.0)[:ndim]
    np.testing.assert_allclose(
        md.read_transform(path).TransformPoint(point), transform.TransformPoint(point), atol=1e-5
    )


@pytest.mark.parametrize("name", ["a.tfm", "flirt.mat", "a.h5", "a.nii.gz"])
def test_file_in_another_format_raises(name, tmp_path):
    np.savetxt(tmp_path / name, np.eye(4))
    with pytest.raises(InvalidFileError, match="neither a transform nor"):
        md.read_transform(tmp_path / name)


def test_scalar_image_or_missing_file_raises(tmp_path):
    with pytest.raises(SourceNotFoundError):
        md.read_transform(tmp_path / "a.nii")
    sitk.WriteImage(make_image(3), tmp_path / "a.nii")
    with pytest.raises(InvalidFileError, match="not a displacement field"):
        md.read_transform(tmp_path / "a.nii")


@pytest.mark.parametrize("function", [md.resample, md.solve_resample])
@pytest.mark.parametrize("kind", [None, "affine", "field"])
def test_grid_without_overlap_raises(kind, function):
    like = make_reference(3)
    like.SetOrigin((500, 0, 0))
    with pytest.raises(InvalidLabelsError, match="does not overlap"):
        function(make_image(3), like=like, transform=kind and make_transform(kind, 3))


def test_grid_that_overlaps_only_background_is_accepted():
    like = sitk.Image((2, 2, 2), sitk.sitkUInt8)
    like.SetOrigin(make_image(3).GetOrigin())
    assert md.solve_resample(make_image(3), like=like).n_outside == 4


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        (np.eye(3), InvalidOptionError, "4x4"),
        (np.zeros((4, 4)), InvalidOptionError, "invertible"),
        (sitk.TranslationTransform(2), InvalidOptionError, "transform is 2D"),
        ("affine.tfm", OptionTypeError, "read_transform"),
    ],
    ids=["3x3", "singular", "2D", "path"],
)
def test_invalid_transform_raises(transform, error, message):
    with pytest.raises(error, match=message):
        md.resample(make_image(3), transform=transform)
