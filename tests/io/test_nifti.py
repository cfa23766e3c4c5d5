import gzip

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine
from numpy.testing import assert_allclose, assert_array_equal

import matchdown as md

QFORM = np.array([[0, -2, 0, 90], [1.5, 0, 0, -120], [0, 0, -3, 40], [0, 0, 0, 1]])
SFORM = np.array([[0.1, -2, 0, 7], [1.5, 0, 0.2, 8], [0, 0, -3, 9], [0, 0, 0, 1]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mask.nii.gz"


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("codes", [(1, 4), (1, 0), (0, 2), (0, 0)])
@pytest.mark.parametrize("grid", [{"factor": (2, 4, 3)}, {"shape": (7, 3, 3)}])
def test_cell_is_centered_on_its_voxels(path, ids, downsample_file, kind, codes, grid):
    image = kind(ids((14, 12, 9) if "shape" in grid else (13, 10, 8)), None)
    image.header.set_qform(QFORM, codes[0])
    image.header.set_sform(SFORM, codes[1])
    image.to_filename(path)
    source, target = nibabel.load(path).header, nibabel.load(downsample_file(path, **grid)[0]).header
    assert type(target) is kind.header_class
    voxels = np.argwhere(np.ones((2, 4, 3))) + np.array([2, 4, 3])
    for form in ["get_best_affine"] + ["get_qform"] * bool(codes[0]):
        centre = apply_affine(getattr(source, form)(), voxels).mean(axis=0)
        assert_allclose(apply_affine(getattr(target, form)(), [1, 1, 1]), centre, atol=1e-4)
    assert (target["qform_code"], target["sform_code"]) == (codes if any(codes) else (2, 2))
    assert_allclose(target.get_zooms(), (3, 8, 9))


@pytest.mark.parametrize("dtype", ["u1", ">i2", "i8", "f4"])
@pytest.mark.parametrize("shape", [(9, 10), (9, 10, 1), (9, 10, 11, 2)])
def test_values_dtype_and_header_are_preserved(path, ids, downsample_file, dtype, shape):
    labels = ids(shape, dtype)
    header = nibabel.Nifti1Header(endianness=">" if ">" in dtype else "<")
    header.set_intent("label")
    header.set_xyzt_units("micron", "sec")
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"1 spleen"))
    nibabel.Nifti1Image(labels, SFORM, header, dtype=dtype).to_filename(path)
    image = nibabel.load(downsample_file(path, 4)[0])
    assert_array_equal(
        np.asanyarray(image.dataobj), md.downsample(labels, 4, axes=(0, 1, 2)[: len(shape)]), strict=True
    )
    assert (image.header.get_intent()[0], image.header.get_xyzt_units()) == ("label", ("micron", "sec"))
    assert image.header.extensions[0].get_content() == b"1 spleen"


def test_scaled_values_are_written_unscaled(path, ids, downsample_file):
    image = nibabel.Nifti1Image(ids((6, 6, 6)), QFORM)
    image.header.set_slope_inter(1000, 0)
    image.to_filename(path)
    assert_array_equal(
        nibabel.load(downsample_file(path, 2)[0]).dataobj, md.downsample(ids((6, 6, 6), int) * 1000, 2)
    )


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_spacing_is_preserved_across_formats(path, ids, downsample_file, name):
    nibabel.Nifti1Image(ids((8, 10, 12)), QFORM).to_filename(path)
    tiff, _ = downsample_file(path, 2, name=name)
    assert md.io.read(tiff).spacing == pytest.approx((6, 4, 3))
    assert nibabel.load(downsample_file(tiff, 2, name="b.nii")[0]).header.get_zooms() == pytest.approx(
        (6, 8, 12)
    )


def test_float_ids_with_integer_header_are_recovered(path, ids):
    labels = ids((6, 6, 6), "f4")
    nibabel.Nifti1Image(labels, QFORM, dtype="i2").to_filename(path)
    assert (nibabel.load(path).get_fdata() != labels).any()
    assert_array_equal(md.io.read(path).labels, labels)
    nibabel.Nifti1Image(labels / 200, QFORM, dtype="u1").to_filename(path)
    with pytest.raises(ValueError, match="fractions"):
        md.io.read(path)


@pytest.mark.parametrize("highest", [30, 116, 170, 254])
def test_atlas_saved_from_get_fdata_keeps_ids(path, ids, highest):
    atlas = nibabel.Nifti1Image(ids((12, 12, 12), highest=highest), QFORM)
    nibabel.Nifti1Image(atlas.get_fdata(), atlas.affine, atlas.header).to_filename(path)
    assert_array_equal(md.io.read(path).labels, np.asarray(atlas.dataobj), strict=True)


@pytest.mark.parametrize("values", [np.arange(1000.0), np.arange(200) / 2, np.linspace(0, 230, 999)])
def test_lossy_scaling_is_rejected(path, values):
    nibabel.Nifti1Image(values.reshape(-1, 1, 1), QFORM, dtype="u1").to_filename(path)
    with pytest.raises(ValueError, match="fractions"):
        md.io.read(path)


def test_sheared_qform_is_disabled(path, ids):
    image = nibabel.Nifti1Image(ids((6, 6, 6)), None)
    image.header.set_qform(QFORM, 1)
    image.to_filename(path)
    md.io.write(path, md.io.read(path).with_affine(ids((4, 5, 6)), SFORM), overwrite=True)
    image = nibabel.load(path)
    assert_allclose(image.affine, SFORM, atol=1e-5)
    assert (image.header["qform_code"], image.header["sform_code"]) == (0, 1)


@pytest.mark.parametrize("kind", [nibabel.AnalyzeImage, nibabel.Spm2AnalyzeImage, nibabel.Nifti1Pair])
@pytest.mark.parametrize("factor", [1, (2, 4, 3)])
@pytest.mark.parametrize("name", ["b.hdr", "b.nii"])
def test_analyze_and_pairs_keep_position(tmp_path, ids, downsample_file, kind, factor, name):
    kind(ids((13, 10, 8), "i2"), QFORM).to_filename(path := tmp_path / "a.hdr")
    out, target = downsample_file(path, factor, name=name)
    grid = md.solve(ids((13, 10, 8)), factor).grid
    assert_array_equal(nibabel.load(out).dataobj, target)
    assert_allclose(nibabel.load(out).affine, nibabel.load(path).affine @ grid.affine, atol=1e-4)
    if name == "b.hdr":
        assert_array_equal(nibabel.AnalyzeImage.from_filename(out).dataobj, target)


def test_legacy_analyze_header_is_readable(tmp_path, ids, downsample_file):
    labels, header = ids((6, 8, 10, 1), ">i2"), nibabel.Spm2AnalyzeHeader(endianness=">")
    image = nibabel.Spm2AnalyzeImage(labels, None, header, dtype=">i2")
    image.header.set_slope_inter(2)
    image.to_filename(path := tmp_path / "a.hdr")
    path.with_suffix(".img.gz").write_bytes(gzip.compress(path.with_suffix(".img").read_bytes()))
    path.with_suffix(".img").unlink()
    assert_array_equal(
        nibabel.load(downsample_file(path, 2)[0]).dataobj, md.downsample(2 * labels, 2, axes=(0, 1, 2))
    )


@pytest.mark.parametrize("name", ["a.mgz", "a.mgh"])
@pytest.mark.parametrize("dtype", ["u1", "i4", "f4"])
def test_mgh_keeps_position(tmp_path, ids, downsample_file, name, dtype):
    labels = ids((13, 10, 8), dtype)
    image = nibabel.MGHImage(labels, SFORM)
    image.header["tr"] = 2300
    image.to_filename(tmp_path / name)
    image, report = nibabel.load(downsample_file(tmp_path / name, (2, 4, 3))[0]), md.solve(labels, (2, 4, 3))
    assert_array_equal(image.dataobj, report.target)
    assert_allclose(image.affine, SFORM @ report.grid.affine, atol=1e-4)
    assert (image.header["tr"], image.get_data_dtype().name) == (2300, labels.dtype.name)


def test_mgh_casts_wide_dtypes_only_if_ids_fit(tmp_path):
    md.io.write(tmp_path / "a.mgz", md.io.LabelFile(np.full((2, 2, 2), 70000, "u8")))
    assert nibabel.load(tmp_path / "a.mgz").get_fdata().max() == 70000
    with pytest.raises(ValueError, match="do not fit"):
        md.io.write(tmp_path / "b.mgz", md.io.LabelFile(np.full((2, 2, 2), 2**40 + 1)))
