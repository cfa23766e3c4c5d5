"""A file's affine and spacing, through `replace` and from one format to another."""

import pickle
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import matchdown as md
from matchdown.io import LabelFile

ROTATED = np.array([[0, -2, 0, 90], [1.2, 0, -2.4, -120], [0.9, 0, 3.2, 40], [0, 0, 0, 1]])
WITH_ANY_AFFINE = ["a.nii.gz", "a.hdr", "a.mgz", "a.nrrd", "a.seg.nrrd", "a.nhdr", "a.mha", "a.mhd"]


def round_trip(path, file):
    md.io.write(path, file, overwrite=True)
    return md.io.read(path)


def test_spacing_and_affine_stay_consistent(ids):
    file = pickle.loads(pickle.dumps(LabelFile(ids((2, 4, 5, 6)), (1, 2, 3), affine=ROTATED)))
    assert (file.spacing, file.is_placed) == (pytest.approx((1, 1.5, 2, 4)), True)
    assert_allclose(replace(file, spacing=(1, 3, 2, 1)).affine, ROTATED @ np.diag([2, 1, 0.25, 1]))
    assert replace(file, affine=np.eye(4)).spacing == (1, 1, 1, 1)
    assert replace(file, affine=None).spacing is replace(file, spacing=None).affine is None
    assert_array_equal(replace(file, labels=file.labels + 1).affine, ROTATED)
    assert not LabelFile(ids(), spacing=(1, 2)).is_placed


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"spacing": (1, 2)}, "each axis"),
        ({"spacing": (1, 0, 2)}, "above 0"),
        ({"affine": np.eye(3)}, "4x4"),
        ({"affine": np.diag([1, 0, 1, 1])}, "invertible"),
        ({"affine": ROTATED, "spacing": (1, 1, 1)}, "disagrees"),
    ],
)
def test_invalid_geometry_is_rejected(ids, geometry, cause):
    with pytest.raises(ValueError, match=cause):
        LabelFile(ids((4, 5, 6)), **geometry)


def test_affine_lists_spatial_columns_first(tmp_path, ids):
    nibabel.Nifti1Image(ids((4, 6, 8)), ROTATED).to_filename(tmp_path / "a.nii")
    file = md.io.read(tmp_path / "a.nii", axes=(2, 0))
    assert_allclose(file.affine, ROTATED[:, [0, 2, 1, 3]], atol=1e-6)
    assert round_trip(tmp_path / "b.nii", file.with_target(ids((2, 6, 2)))).spacing == pytest.approx(
        (3, 2, 16)
    )


@pytest.mark.parametrize("first", WITH_ANY_AFFINE)
@pytest.mark.parametrize("second", ["b.nii", "b.mgh", "b.nrrd", "b.mha"])
def test_target_keeps_position_across_formats(tmp_path, ids, first, second):
    labels = ids((7, 9, 11))
    source = round_trip(tmp_path / first, LabelFile(labels, axis_names="XYZ", affine=ROTATED))
    target = source.with_target(md.downsample(source.labels, 3), 3)
    written = round_trip(tmp_path / second, target).transposed("XYZ")
    assert_array_equal(written.labels, target.transposed("XYZ").labels)
    assert_allclose(written.affine, ROTATED @ md.solve(labels, 3).grid.affine, atol=1e-4)


@pytest.mark.parametrize("name", WITH_ANY_AFFINE)
@pytest.mark.parametrize("spacing", [None, (1, 2, 3)])
def test_with_affine_round_trips_any_grid(tmp_path, ids, name, spacing):
    source = round_trip(tmp_path / name, LabelFile(ids((7, 9, 11)), spacing=spacing))
    written = round_trip(tmp_path / name, source.with_affine(ids((3, 4, 5)), ROTATED))
    assert_array_equal(written.labels, ids((3, 4, 5)))
    assert_allclose(written.affine, ROTATED, atol=1e-4)


@pytest.mark.parametrize("name", [*WITH_ANY_AFFINE, "a.tif", "a.ome.tif", "a.png"])
@pytest.mark.parametrize("had_spacing", [False, True])
def test_replaced_spacing_is_written(tmp_path, ids, name, had_spacing):
    labels = ids((9, 11) if name == "a.png" else (7, 9, 11))
    source = round_trip(
        tmp_path / name, LabelFile(labels, spacing=(1,) * labels.ndim if had_spacing else None)
    )
    spacing = (0.5, 0.25, 4)[: labels.ndim]
    assert round_trip(tmp_path / name, replace(source, spacing=spacing)).spacing == pytest.approx(spacing)


def test_nifti_without_forms_gets_none_from_new_spacing(tmp_path, ids):
    nibabel.Nifti1Image(ids((4, 5, 6)), None).to_filename(path := tmp_path / "a.nii")
    written = round_trip(path, replace(md.io.read(path), spacing=(1, 2, 3)))
    assert (written.spacing, written.is_placed) == ((1, 2, 3), False)


@pytest.fixture
def imagej(tmp_path, ids):
    metadata = {"axes": "TZYX", "spacing": 1.5, "unit": "um", "xorigin": 16, "yorigin": -3, "zorigin": 2}
    tifffile.imwrite(
        tmp_path / "a.tif", ids((2, 6, 8, 10)), imagej=True, resolution=(4, 5), metadata=metadata
    )
    return md.io.read(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["b.nii.gz", "b.nrrd", "b.mha", "b.ome.tif"])
def test_tiff_round_trips_through_other_formats(tmp_path, imagej, name):
    other = round_trip(tmp_path / name, imagej)
    if name == "b.nii.gz":
        assert_array_equal(nibabel.load(tmp_path / name).dataobj, imagej.labels.T)
        assert nibabel.load(tmp_path / name).header.get_zooms()[:3] == pytest.approx((25e-5, 2e-4, 15e-4))
    back = round_trip(tmp_path / "c.tif", other)
    assert (back.axis_names, back.axes) == ("TZYX", (1, 2, 3))
    assert_array_equal(back.labels, imagej.labels)
    assert_allclose(back.affine, imagej.affine, atol=1e-8)


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif"])
def test_tiff_accepts_axis_aligned_grid_and_rejects_rotated_grid(tmp_path, ids, imagej, name):
    source = round_trip(tmp_path / name, imagej)
    target = source.with_target(ids((2, 3, 3, 3)), (2, 3, 4))
    assert_allclose(round_trip(tmp_path / name, target).affine, target.affine, atol=1e-9)
    affine = source.affine @ [[2, 0, 0, 1], [0, 0.5, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]]
    assert_allclose(
        round_trip(tmp_path / name, source.with_affine(ids((2, 3, 4, 5)), affine)).affine, affine, atol=1e-9
    )
    with pytest.raises(ValueError, match="rotated"):
        md.io.write(tmp_path / "c.tif", source.with_affine(source.labels, ROTATED))


@pytest.mark.parametrize("name", ["b.nii", "b.nrrd", "b.mha"])
def test_time_axis_is_not_written_as_z(tmp_path, ids, name):
    file = round_trip(tmp_path / name, LabelFile(ids((5, 8, 10)), (1, 2), "TYX")).transposed("TZYX")
    assert (file.axis_names, file.axes) == ("TZYX", (1, 2, 3))
    assert_array_equal(file.labels[:, 0], ids((5, 8, 10)))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_raster_image_shares_corner_with_targets(tmp_path, ids, name):
    source = round_trip(tmp_path / name, LabelFile(ids((8, 12)), spacing=(0.5, 0.25)))
    target = source.with_target(ids((4, 3)))
    assert_allclose(round_trip(tmp_path / name, target).affine, target.affine, atol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.tif", "a.ome.tif"])
def test_with_target_accepts_upsampled_axes(tmp_path, ids, name):
    source = round_trip(tmp_path / name, LabelFile(ids((4, 6, 8)), affine=np.diag([1, 2, 3, 1])))
    target = source.with_target(md.resize(source.labels, (8, 3, 12)), shape=(8, 3, 12))
    cells = [[0.5, 0, 0, -0.25], [0, 2, 0, 0.5], [0, 0, 2 / 3, -1 / 6], [0, 0, 0, 1]]
    assert_allclose(round_trip(tmp_path / name, target).affine, source.affine @ cells, atol=1e-6)
