"""Images keep their type and position, and invalid ones are rejected."""

import pickle

import nibabel
import numpy as np
import pytest

import matchdown as md
from matchdown.io import LabelFile

AFFINE = np.array([[0, -0.9, 0, 40], [0.8, 0, 0.3, -7], [-0.24, 0, 1, 3], [0, 0, 0, 1]])


@pytest.fixture
def image():
    labels = np.zeros((30, 24, 20), np.int16)
    labels[4:20, 6:18, 3:12], labels[25, 2, 17] = 1, 2
    image = nibabel.Nifti1Image(labels, AFFINE)
    image.set_sform(AFFINE, "mni")
    image.set_qform(AFFINE, "scanner")
    return image


def compute_centroid(image, label):
    return nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() == label).mean(axis=0))


@pytest.mark.parametrize("spacing", [0.5, 2.4, (2, 0.6, 3)])
def test_saved_nifti_keeps_position_and_form_codes(image, spacing, tmp_path):
    nibabel.save(md.resample(image, spacing=spacing), tmp_path / "target.nii")
    target = nibabel.load(tmp_path / "target.nii")
    np.testing.assert_allclose(target.header.get_zooms(), np.broadcast_to(spacing, 3), rtol=1e-6)
    np.testing.assert_allclose(target.get_qform(), target.get_sform(), atol=1e-4)
    assert (target.header["sform_code"], target.header["qform_code"], target.get_data_dtype()) == (4, 1, "i2")
    for label in 1, 2:
        assert np.linalg.norm(compute_centroid(target, label) - compute_centroid(image, label)) < np.max(
            spacing
        )


def test_stale_qform_is_replaced(image):
    image.header.set_qform(np.diag([1, 1, -1, 1]), "aligned")
    header = md.resample(image, spacing=2.4).header
    np.testing.assert_allclose(header.get_qform(), header.get_sform(), atol=1e-4)


def test_label_file_and_nibabel_image_give_equal_targets(image, tmp_path):
    nibabel.save(image, tmp_path / "source.nii")
    like = nibabel.Nifti1Image(
        np.zeros((14, 14, 14, 5)), nibabel.affines.from_matvec(2.5 * np.eye(3), [14, -9, -6])
    )
    expected = md.resample(image, like=like)
    assert (expected.shape, expected.affine.tolist()) == ((14, 14, 14), like.affine.tolist())
    md.io.write(tmp_path / "target.nii", md.resample(md.io.read(tmp_path / "source.nii"), like=like))
    target = nibabel.load(tmp_path / "target.nii")
    np.testing.assert_array_equal(target.dataobj, expected.dataobj)
    np.testing.assert_allclose(target.affine, like.affine, atol=1e-4)


def test_like_follows_source_axis_order(image):
    file = LabelFile(np.asarray(image.dataobj).T, axis_names="ZYX", affine=AFFINE[:, [2, 1, 0, 3]])
    like = md.resample(image, spacing=(2.5, 1.5, 3.5))
    target = md.resample(file, like=like)
    assert target.labels.shape == like.shape[::-1]
    np.testing.assert_allclose(target.affine, like.affine[:, [2, 1, 0, 3]])


def test_spacing_is_in_millimeters_for_any_header_unit(image):
    in_microns = nibabel.Nifti1Image(image.dataobj, np.diag([1000, 1000, 1000, 1]) @ AFFINE)
    in_microns.header.set_xyzt_units("micron")
    target = md.resample(in_microns, spacing=2.4)
    np.testing.assert_array_equal(target.dataobj, md.resample(image, spacing=2.4).dataobj)
    np.testing.assert_allclose(target.header.get_zooms(), 2400, rtol=1e-6)


def test_float_ids_with_integer_header_are_saved_exactly(image, tmp_path):
    floats = nibabel.Nifti1Image(image.get_fdata(), image.affine, image.header)
    nibabel.save(md.resample(floats, spacing=2.4), tmp_path / "target.nii")
    assert np.unique(nibabel.load(tmp_path / "target.nii").get_fdata()).tolist() == [0, 1, 2]


def test_other_nibabel_types_are_preserved(image):
    target = md.resample(nibabel.MGHImage(image.dataobj, AFFINE), spacing=2.4)
    assert type(target) is nibabel.MGHImage
    np.testing.assert_array_equal(target.dataobj, md.resample(image, spacing=2.4).dataobj)


def test_report_lists_outside_regions_after_pickling(image):
    report = pickle.loads(pickle.dumps(md.solve_resample(image, like=image.slicer[:22:2, ::2, ::2])))
    assert (report.n_regions, report.n_lost, report.n_outside, len(report.lost_labels)) == (1, 0, 1, 0)
    outside = {name: column.tolist() for name, column in report.outside.items()}
    first_pixel = np.ravel_multi_index((25, 2, 17), image.shape)
    assert outside == {"map": [0], "label": [2], "area": [1], "first_pixel": [first_pixel]}
    assert "1 regions outside" in repr(report)
    np.testing.assert_array_equal(report.image.dataobj, report.target)
    assert md.Totals.of(report).n_regions == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "not neither"),
        ({"spacing": 2, "like": LabelFile(np.ones(3))}, ValueError, "not both"),
        ({"spacing": 0}, ValueError, "positive"),
        ({"spacing": (2, 2)}, ValueError, "each of 3 axes"),
        ({"spacing": float("nan")}, ValueError, "positive"),
        ({"spacing": [2, None, 2]}, TypeError, "a number"),
        ({"spacing": 1e-4}, ValueError, "too many"),
        ({"spacing": 1e-300}, ValueError, "too many"),
        ({"spacing": 1e300}, ValueError, "too many|within"),
        ({"spacing": 2, "axes": (0, 1)}, ValueError, "axes cannot be given"),
        ({"like": np.ones((3, 3, 3))}, TypeError, "like must be a nibabel"),
        ({"like": LabelFile(np.ones((3, 3, 3)))}, ValueError, "grid is unknown"),
        ({"like": LabelFile(np.ones((3, 3, 3)), spacing=(1, 1, 1))}, ValueError, "no position in space"),
        ({"like": LabelFile(np.ones((3, 3)), affine=np.eye(4))}, ValueError, "as many spatial axes"),
        ({"like": nibabel.Nifti1Image(np.ones((3, 3, 3)), None)}, ValueError, "no affine"),
        (
            {"like": nibabel.spatialimages.SpatialImage(np.ones((3, 3, 3)), np.ones((4, 4)))},
            ValueError,
            "invertible",
        ),
    ],
)
def test_invalid_arguments_are_rejected(image, arguments, error, message):
    with pytest.raises(error, match=message):
        md.resample(image, **arguments)


def test_slices_in_non_parallel_planes_are_rejected():
    axial, coronal = (
        LabelFile(np.ones((4, 4)), affine=np.eye(4)[:, order]) for order in ([0, 1, 2, 3], [0, 2, 1, 3])
    )
    with pytest.raises(ValueError, match="parallel planes"):
        md.resample(axial, like=coronal)


@pytest.mark.parametrize("spacing", [2, 2.4])
def test_rgb_image_is_rejected_on_any_grid(spacing):
    colors = np.uint8([[9, 1, 1], [1, 9, 1], [1, 1, 9]])
    rgb_image = LabelFile(
        colors[np.random.default_rng(0).integers(0, 3, (12, 12))], affine=np.eye(4), axes=(0, 1)
    )
    with pytest.raises(ValueError, match="channel_axis=-1"):
        md.resample(rgb_image, spacing=spacing)
    assert (md.resample(rgb_image, spacing=spacing, channel_axis=-1).labels.sum(axis=-1) == 11).all()


@pytest.mark.parametrize("search", ["intact", "repair"])
def test_local_search_respects_max_changed(search):
    labels = np.random.default_rng(0).choice(np.uint8([0, 1, 2]), (24, 24, 24), p=[0.8, 0.1, 0.1])
    image = nibabel.Nifti1Image(labels, np.eye(4))
    majority = md.solve_resample(image, spacing=1.7, max_changed=0).target
    target = md.solve_resample(image, spacing=1.7, connectivity=1, max_changed=0.02, **{search: True}).target
    assert 0 < (target != majority).sum() <= np.ceil(0.02 * target.size)


def test_non_binding_max_changed_has_no_effect():
    labels = np.random.default_rng(0).choice(np.uint8([0, 1, 2]), (24, 24, 24), p=[0.8, 0.1, 0.1])
    image = nibabel.Nifti1Image(labels, np.eye(4))
    free, bounded = (md.solve_resample(image, spacing=1.7, max_changed=share).target for share in (None, 1))
    np.testing.assert_array_equal(bounded, free)
