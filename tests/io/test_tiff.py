import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import matchdown as md
from matchdown.io._formats import find_primary_file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mask.tif"


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "u8", "f4"])
def test_three_slice_target_is_not_written_as_rgb(path, ids, downsample_file, dtype, compression):
    labels = ids((12, 15, 16), dtype)
    tifffile.imwrite(path, labels, compression=compression)
    target = tifffile.imread(out := downsample_file(path, 4)[0])
    assert target.dtype.name == labels.dtype.name
    assert_array_equal(target, md.downsample(labels, 4, axes=(0, 1, 2)))
    assert md.io.read(out).axis_names == "ZYX"


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize(("names", "axes"), [("TYX", (1, 2)), ("CYX", (1, 2)), ("TZCYX", (1, 3, 4))])
def test_time_and_channels_are_not_reduced(path, ids, downsample_file, kind, names, axes):
    labels = ids((3, 6, 2, 9, 10) if len(names) > 3 else (3, 9, 10), "u2")
    tifffile.imwrite(path, labels, photometric="minisblack", metadata={"axes": names}, **kind)
    with tifffile.TiffFile(downsample_file(path, 2)[0]) as tiff:
        assert (tiff.series[0].axes, tiff.is_imagej, tiff.is_ome) == (names, "imagej" in kind, "ome" in kind)
        assert_array_equal(tiff.asarray(), md.downsample(labels, 2, axes=axes))


def test_imagej_calibration_is_scaled(path, ids, downsample_file):
    metadata = {"axes": "ZYX", "spacing": 1.5, "unit": "um", "xorigin": 16, "finterval": 2}
    tifffile.imwrite(path, ids((8, 16, 32)), imagej=True, resolution=(4, 5), metadata=metadata)
    out, _ = downsample_file(path, (2, 4, 8))
    with tifffile.TiffFile(out) as tiff:
        assert tiff.pages[0].resolution == (0.5, 1.25)
        assert (
            tiff.imagej_metadata.items()
            >= {"spacing": 3, "unit": "um", "xorigin": 2, "zorigin": -0.25}.items()
        )
    assert md.io.read(out).spacing == pytest.approx((0.003, 0.0008, 0.002))


def test_ome_sizes_channels_and_positions_are_updated(path, ids, downsample_file):
    planes = [
        {"PositionX": 10, "PositionXUnit": "mm", "PositionZ": 2 * z, "PositionZUnit": "\u00b5m"}
        for _ in range(2)
        for z in range(4)
    ]
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    metadata = {"axes": "CZYX", "Name": "a <b> & \u00e9", "Channel": {"Name": ["x", "y"]}, "Plane": planes}
    tifffile.imwrite(path, ids((2, 4, 16, 16)), ome=True, photometric="minisblack", metadata=metadata | sizes)
    out, _ = downsample_file(path, (2, 4, 8))
    image = tifffile.xml2dict(tifffile.tiffcomment(out))["OME"]["Image"]
    pixels = image["Pixels"]
    assert image["Name"] == metadata["Name"]
    assert [pixels[key] for key in sizes] == [4000, "nm", 2, 4]
    assert [channel["Name"] for channel in pixels["Channel"]] == ["x", "y"]
    assert [plane["PositionZ"] for plane in pixels["Plane"]] == pytest.approx([1, 5, 1, 5])
    assert pixels["Plane"][0]["PositionX"] == pytest.approx(10 + 3.5 * 500e-6)
    content = out.read_bytes()
    assert downsample_file(path, (2, 4, 8))[0].read_bytes() == content


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I"])
def test_pillow_tiffs_are_readable(path, ids, downsample_file, mode):
    Image.fromarray(ids()).convert(mode).save(path, compression="tiff_lzw", dpi=(300, 300))
    source, (out, target) = Image.open(path), downsample_file(path, 3)
    image = Image.open(out)
    assert (image.mode, image.getpalette(), image.info["dpi"]) == (mode, source.getpalette(), (100, 100))
    assert_array_equal(image.getchannel(0) if len(mode) > 1 else image, target)


def test_appended_pages_are_a_stack(path, ids):
    labels = ids((5, 8, 9))
    for plane in labels:
        tifffile.imwrite(path, plane, append=True)
    assert_array_equal(md.io.read(path).labels, labels)
    tifffile.imwrite(path, labels[0, :4], append=True)
    with pytest.raises(ValueError, match="6 separate images"):
        md.io.read(path)


@pytest.mark.parametrize(
    ("shape", "options", "axes"),
    [
        ((3, 8, 10), {"photometric": "rgb", "planarconfig": "separate"}, (0, 1, 2)),
        ((3, 8, 10), {"photometric": "rgb", "planarconfig": "separate"}, (1, 2)),
        ((8, 10, 4), {"photometric": "rgb"}, (0, 1, 2)),
        ((2, 6, 8, 10), {}, (1, 2, 3)),
        ((2, 6, 8, 10), {}, (-2, -1)),
    ],
)
def test_ambiguous_axes_must_be_named(path, ids, downsample_file, shape, options, axes):
    labels = ids(shape, "u4")
    tifffile.imwrite(path, labels, **options)
    with pytest.raises(ValueError, match="axes="):
        md.io.read(path)
    for factor in (2, 4):
        assert_array_equal(
            tifffile.imread(downsample_file(path, factor, axes=axes)[0]),
            md.downsample(labels, factor, axes=axes),
        )


def test_custom_description_is_accepted(path, ids, downsample_file):
    tifffile.imwrite(path, ids((6, 8, 10)), metadata={"axes": "tyx", "unit": ["um"] * 3, "spacing": "1"})
    assert tifffile.imread(downsample_file(path, 2)[0]).shape == (6, 4, 5)


@pytest.mark.parametrize(
    ("mode", "compression", "cause"), [("L", "jpeg", "JPEG compression"), ("CMYK", None, "colour space")]
)
def test_color_images_are_rejected(path, mode, compression, cause):
    Image.new(mode, (8, 8)).save(path, compression=compression)
    with pytest.raises(ValueError, match=cause):
        md.io.read(path)


@pytest.mark.parametrize("name", ["big.tif", "big.ome.tif"])
def test_ids_unsupported_by_imagej_and_ome_are_preserved(tmp_path, name):
    labels = np.full((2, 2, 2), 2**63 + 1, "u8")
    md.io.write(tmp_path / name, md.io.LabelFile(labels, spacing=(2, 1, 0.5)))
    assert_array_equal(tifffile.imread(tmp_path / name), labels, strict=True)
    assert md.io.read(tmp_path / name).spacing == pytest.approx((2, 1, 0.5))


@pytest.mark.parametrize("compression", ["jpegxl", "jpeg2000", "webp"])
def test_lossy_compression_is_rejected(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((16, 16, 3), "u1"), compression=compression)
    with pytest.raises(ValueError, match="can change ids"):
        md.io.read(tmp_path / "a.tif")


def test_missing_z_spacing_stays_unknown(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((5, 6, 7), "u1"), metadata=metadata)
    assert md.io.read(tmp_path / "a.ome.tif").spacing is None


@pytest.mark.parametrize("imagej", [False, True])
def test_ome_suffix_writes_ome_metadata(tmp_path, imagej):
    labels, metadata = np.ones((6, 8, 10), "u2"), {"axes": "ZYX", "unit": "um", "spacing": 3}
    tifffile.imwrite(tmp_path / "a.tif", labels, imagej=imagej, resolution=(2, 2), metadata=metadata)
    md.io.write(tmp_path / "b.ome.tif", md.io.read(tmp_path / "a.tif").with_target(labels[::2, ::2, ::2]))
    with tifffile.TiffFile(tmp_path / "b.ome.tif") as written:
        assert written.is_ome
    assert md.io.read(tmp_path / "b.ome.tif").spacing == pytest.approx((0.006, 0.001, 0.001))


def test_axes_without_names_get_no_spacing(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((6, 7), "u1"), metadata={"axes": "QQ"})
    assert md.io.read(tmp_path / "a.tif", axes=(0, 1)).spacing is None


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"metadata": {"unit": "um"}}])
def test_z_spacing_is_not_inferred_from_xy_unit(path, ids, downsample_file, options):
    tifffile.imwrite(path, ids((6, 8, 10)), resolution=(300, 300), **options)
    for name in ("b.tif", "b.ome.tif"):
        out, _ = downsample_file(path, 2, name=name)
        assert md.io.read(path).spacing is md.io.read(out).spacing is None
        with tifffile.TiffFile(out) as tiff:
            assert tiff.pages[0].resolution == (150, 150)
    assert "PhysicalSizeX" in tifffile.tiffcomment(out)


def make_ome_xml(files, images=1):
    """Return the XML of a stack with a slice in each file, and of others like it in files that are absent."""
    text = ""
    for image in range(images):
        links = "".join(
            f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
            f'<UUID FileName="{"x" * image}{name}">urn:uuid:{"x" * image}{name}</UUID></TiffData>'
            for z, name in enumerate(files)
        )
        text += (
            f'<Image ID="Image:{image}"><Pixels ID="Pixels:{image}" DimensionOrder="XYZCT" '
            f'Type="uint8" SizeX="10" '
            f'SizeY="8" SizeZ="{len(files)}" SizeC="1" SizeT="1" PhysicalSizeX="1" PhysicalSizeY="2" '
            f'PhysicalSizeZ="3"><Channel ID="Channel:{image}" SamplesPerPixel="1"/>{links}</Pixels></Image>'
        )
    return text


def wrap_ome_xml(xml, name):
    return (
        f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{name}">{xml}</OME>'
    )


@pytest.mark.parametrize("has_companion", [False, True])
@pytest.mark.parametrize("n_images", [1, 2])
@pytest.mark.parametrize("names", [["a.ome.tif"], ["a.ome.tif", "b.ome.tif"]])
def test_ome_file_set_is_one_image(tmp_path, ids, downsample_file, names, n_images, has_companion):
    labels, xml, paths = (
        ids((len(names), 8, 10)),
        make_ome_xml(names, n_images),
        [tmp_path / name for name in names],
    )
    if has_companion:
        (tmp_path / "a.companion.ome").write_text(wrap_ome_xml(xml, "all"))
        xml = '<BinaryOnly MetadataFile="a.companion.ome" UUID="urn:uuid:all"/>'
    for path, plane in zip(paths, labels, strict=True):
        tifffile.imwrite(path, plane, description=wrap_ome_xml(xml, path.name), metadata=None)
    for path in paths:
        file = md.io.read(path)
        assert_array_equal(file.labels, labels.squeeze())
        assert {path, *file.parts} == {each for each in tmp_path.iterdir() if each.is_file()}
        assert find_primary_file(path) == paths[0]
        assert md.io.read(downsample_file(path, 2)[0]).spacing[-2:] == pytest.approx((0.004, 0.002))
    if len(paths) > 1:
        paths[1].unlink()
        with pytest.raises(ValueError, match=r"needs b\.ome\.tif"):
            md.io.read(paths[0])


def test_renamed_ome_tiff_is_readable(tmp_path, ids):
    description = wrap_ome_xml(make_ome_xml(["old.ome.tif"]), "old.ome.tif")
    tifffile.imwrite(tmp_path / "new.ome.tif", ids((8, 10)), description=description, metadata=None)
    assert_array_equal(md.io.read(tmp_path / "new.ome.tif").labels, ids((8, 10)))


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
@pytest.mark.parametrize(("shape", "factors"), [((600, 70), [2, 8]), ((3, 21, 30), [(1, 2, 2), (1, 3, 5)])])
def test_pyramid_round_trips_in_one_file(path, ids, dtype, shape, factors):
    source = md.io.LabelFile(ids(shape, dtype), spacing=(0.5,) * len(shape))
    targets = md.pyramid(source.labels, factors)
    md.io.write_pyramid(
        path, source, [source.with_target(*pair) for pair in zip(targets, factors, strict=True)]
    )
    with tifffile.TiffFile(path) as tiff:
        assert (tiff.is_ome, tiff.pages[0].is_tiled) == (dtype != "u8", True)
        for index, target in enumerate(targets):
            assert_array_equal(
                [page.pages[index].asarray() for page in tiff.pages], target.reshape(-1, *target.shape[-2:])
            )
    assert_array_equal(md.io.read(path).labels, source.labels, strict=True)
    assert md.io.read(path).spacing == pytest.approx(source.spacing)


def test_unsupported_levels_are_rejected(path, ids):
    source = md.io.LabelFile(ids((4, 8, 8)))
    with pytest.raises(ValueError, match="only Y and X"):
        md.io.write_pyramid(path, source, [source.with_target(ids((2, 4, 4)))])
    with pytest.raises(ValueError, match="fine to coarse"):
        md.io.write_pyramid(path, source.with_target(ids((4, 4, 4))), [source])
    with pytest.raises(ValueError, match="several levels"):
        md.io.write_pyramid(path.with_suffix(".nii"), source, [])
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
def test_target_of_width_one_round_trips(path, ids, downsample_file, kind):
    tifffile.imwrite(path, ids((6, 16, 5)), metadata={"axes": "ZYX"}, **kind)
    out, target = downsample_file(path, (2, 2, 8))
    assert_array_equal(md.io.read(out).labels, target, strict=True)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_non_spatial_last_axis_is_handled(tmp_path, ids, name):
    md.io.write(tmp_path / name, md.io.LabelFile(ids((5, 6, 8, 2)), (0, 1, 2)))
    assert_array_equal(md.io.read(tmp_path / name, axes=(0, 1, 2)).labels, ids((5, 6, 8, 2)))
