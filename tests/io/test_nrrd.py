import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

import matchdown as md

DIRECTIONS = np.array([[0, 1.5, 0], [-2, 0, 0], [0, 0, 3]])
ORIGIN = np.array([90.0, -120, 40])


@pytest.mark.parametrize(("space", "signs"), [("RAS", [1, 1, 1]), ("left-posterior-superior", [-1, -1, 1])])
@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_target_keeps_space_and_units(tmp_path, ids, downsample_file, space, signs, encoding, name):
    labels, path = ids((13, 10, 8), ">i2"), tmp_path / name
    header = {
        "space": space,
        "space directions": DIRECTIONS,
        "space origin": ORIGIN,
        "space units": ["um"] * 3,
    }
    nrrd.write(str(path), labels, header | {"encoding": encoding, "Modality": "a: b"})
    assert_allclose(md.io.read(path).affine[:3, 3], 1e-3 * ORIGIN * signs)
    target, written = nrrd.read(str(downsample_file(path, (2, 4, 3))[0]))
    assert_array_equal(target, md.downsample(labels, (2, 4, 3)))
    assert_allclose(written["space directions"], DIRECTIONS * [[2], [4], [3]])
    assert_allclose(written["space origin"], ORIGIN + [0.5, 1.5, 1] @ DIRECTIONS)
    assert (written["space"], written["space units"], written["Modality"]) == (space, ["um"] * 3, "a: b")


def test_segments_keep_their_names_and_layers_and_get_new_extents(tmp_path, downsample_file):
    labels = np.zeros((2, 16, 16, 8), "u1")
    labels[0, 4:12, 0:8, 4:8], labels[0, 15, 15, 0], labels[1, 8:16, 4:8, 4:8] = 1, 2, 1
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([[np.nan] * 3, DIRECTIONS]),
        "space origin": ORIGIN,
        "Segmentation_ReferenceImageExtentOffset": "5 6 7",
        "Segmentation_ConversionParameters": "a|1|b&Reference image geometry|1;2;|Its description&",
    }
    for index, (layer, label) in enumerate([(0, 1), (0, 2), (1, 1), (1, 2)]):
        keys = {"ID": index, "Name": "NAME", "Color": "1 0.5 0", "Layer": layer, "LabelValue": label}
        header |= {
            f"Segment{index}_{key}": value for key, value in (keys | {"Extent": "0 15 0 15 0 7"}).items()
        }
    nrrd.write(str(path := tmp_path / "a.seg.nrrd"), labels, header)
    name = "l\u00e9sion \u809d".encode()
    path.write_bytes(path.read_bytes().replace(b"NAME", name))

    out, _ = downsample_file(path, 4)
    target, written = nrrd.read(str(out))
    assert_array_equal(target, md.downsample(labels, 4, axes=(1, 2, 3)))
    assert out.read_bytes().count(b"_Name:=" + name + b"\n") == 4
    assert (written["Segment2_Color"], written["Segment2_Layer"]) == ("1 0.5 0", "1")
    extents = [written[f"Segment{index}_Extent"] for index in range(4)]
    assert extents == ["1 2 0 1 1 1", "3 3 3 3 0 0", "2 3 1 1 1 1", "0 -1 0 -1 0 -1"]
    assert written["Segmentation_ReferenceImageExtentOffset"] == "0 0 0"
    geometry = written["Segmentation_ConversionParameters"].split("|")[3].split(";")[:-1]
    assert_allclose(np.array(geometry, float), [*md.io.read(out).affine.ravel(), 0, 3, 0, 3, 0, 1])


def test_labels_from_other_formats_become_segments(tmp_path):
    file = md.io.LabelFile(np.uint8([[[0, 2, 2, 7]]]), palette=np.uint8([[0, 0, 0], [0, 0, 0], [255, 0, 51]]))
    md.io.write(tmp_path / "a.seg.nrrd", file)
    header = nrrd.read_header(str(tmp_path / "a.seg.nrrd"))
    assert [header[f"Segment{index}_LabelValue"] for index in (0, 1)] == ["2", "7"]
    assert (header["Segment0_Color"], header["Segment0_Extent"]) == ("1 0 0.2", "0 0 0 0 1 2")
    assert header["space"] == "left-posterior-superior"


@pytest.mark.parametrize(
    ("shape", "header"), [((3, 4, 5), {"kinds": ["RGB-color", "space", "space"]}), ((2, 3, 4, 5), {})]
)
def test_ambiguous_axes_must_be_named(tmp_path, ids, downsample_file, shape, header):
    nrrd.write(str(path := tmp_path / "a.nrrd"), ids(shape), header)
    with pytest.raises(ValueError, match="axes="):
        md.io.read(path)
    out, target = downsample_file(path, 2, axes=range(1, len(shape)))
    assert_array_equal(nrrd.read(str(out))[0], target)
    assert md.io.read(out, axes=range(1, len(shape))).spacing == (1, *[2] * (len(shape) - 1))


def test_keys_with_colons_are_kept(tmp_path, ids, downsample_file):
    image = sitk.GetImageFromArray(ids((4, 6, 8)))
    keys = {"vendor:a": "1", "vendor:b": "x:=y"}
    for key, value in keys.items():
        image[key] = value
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    written = sitk.ReadImage(downsample_file(tmp_path / "a.nrrd", 2)[0])
    assert {key: written[key] for key in keys} == keys


def test_content_with_pair_separator_is_a_field(tmp_path, ids, downsample_file):
    nrrd.write(str(tmp_path / "a.nrrd"), ids(), {"content": "a:=b"})
    assert b"\ncontent: a:=b\n" in downsample_file(tmp_path / "a.nrrd", 2)[0].read_bytes()


@pytest.mark.parametrize(("units", "cause"), [(["mm", "um"], "must share one"), (["cubit"] * 2, "'cubit'")])
def test_mixed_or_unknown_units_are_refused(tmp_path, ids, units, cause):
    nrrd.write(str(tmp_path / "a.nrrd"), ids(), {"spacings": [1, 2], "units": units})
    with pytest.raises(ValueError, match=cause):
        md.io.read(tmp_path / "a.nrrd")
