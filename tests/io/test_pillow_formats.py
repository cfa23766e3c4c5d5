"""GIF and BMP, and the transparency and EXIF orientation of the formats that Pillow reads."""

import struct
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageOps

import matchdown as md

ORIENTATION = ExifTags.Base.Orientation


def make_palette_image(labels):
    image = Image.fromarray(labels)
    # Duplicate and unused colors, which an optimizing encoder would renumber.
    image.putpalette([level for index in range(256) for level in (index // 2, 9, 255 - index // 2)])
    return image


@pytest.mark.parametrize("name", ["a.gif", "a.bmp"])
@pytest.mark.parametrize("make_image", [Image.fromarray, make_palette_image])
def test_indices_and_palette_are_kept(tmp_path, ids, downsample_file, name, make_image):
    image = make_image(labels := ids())
    image.save(tmp_path / name, optimize=False)
    assert_array_equal(md.io.read(tmp_path / name).labels, labels, strict=True)
    path, target = downsample_file(tmp_path / name, 2)
    with Image.open(path) as written:
        assert_array_equal(written, target)
        assert_array_equal(written.convert("RGB"), make_image(target).convert("RGB"))


@pytest.mark.parametrize("name", ["b.bmp", "b.png"])
def test_rgb_bmp_keeps_colors_and_resolution(tmp_path, ids, downsample_file, name):
    colors = np.uint8([[0, 0, 255], [255, 0, 0], [255, 255, 0], [0, 0, 0]])
    Image.fromarray(colors[ids((21, 30), highest=3)]).save(tmp_path / "a.bmp", dpi=(254, 127))
    path, target = downsample_file(tmp_path / "a.bmp", 3, name=name)
    with Image.open(path) as written:
        assert_array_equal(np.array(written) @ [1, 256, 65536], target)
        assert_allclose(written.info["dpi"], (254 / 3, 127 / 3), rtol=1e-3)


@pytest.mark.parametrize(("levels", "bit_depth"), [((0, 255), 8), ((0, 255), 4), (range(16), 4)])
def test_bmp_with_short_gray_palette_gives_indices(tmp_path, levels, bit_depth):
    labels = np.arange(32, dtype="u1").reshape(2, 16) % len(levels)
    rows = labels[::-1] if bit_depth == 8 else labels[::-1, ::2] << 4 | labels[::-1, 1::2]
    palette = b"".join(bytes([level] * 3 + [0]) for level in levels)
    offset = 54 + len(palette)
    header = struct.pack("<2sIII", b"BM", offset + rows.size, 0, offset)
    header += struct.pack("<IiiHHIIiiII", 40, 16, 2, 1, bit_depth, 0, rows.size, 0, 0, len(levels), 0)
    (tmp_path / "a.bmp").write_bytes(header + palette + rows.tobytes())
    file = md.io.read(tmp_path / "a.bmp")
    assert_array_equal(file.labels, labels, strict=True)
    assert file.palette.tolist() == [[level] * 3 for level in levels]


def test_animated_gif_is_refused(tmp_path, ids):
    Image.fromarray(ids()).save(tmp_path / "a.gif", append_images=[Image.fromarray(ids()[::-1])])
    with pytest.raises(ValueError, match="animation of 2 frames"):
        md.io.read(tmp_path / "a.gif")


@pytest.mark.parametrize("name", ["a.gif", "a.bmp"])
def test_ids_above_255_are_refused(tmp_path, name):
    with pytest.raises(ValueError, match="holds 0 to 255"):
        md.io.write(tmp_path / name, md.io.LabelFile(np.uint16([[256]])))


@pytest.mark.parametrize(
    ("source_name", "name", "transparency", "expected"),
    [
        ("a.png", "b.png", bytes([0, 128]), [0, 128, 255]),
        ("a.png", "b.gif", 1, [255, 0, 255]),
        ("a.gif", "b.png", 1, [255, 0, 255]),
    ],
)
def test_palette_alpha_is_kept(tmp_path, downsample_file, source_name, name, transparency, expected):
    image = make_palette_image(np.uint8([[0, 0, 1, 1, 2, 2]] * 2))
    image.save(tmp_path / source_name, transparency=transparency, optimize=False)
    with Image.open(downsample_file(tmp_path / source_name, 2, name=name)[0]) as written:
        assert np.array(written.convert("RGBA"))[0, :, 3].tolist() == expected


@pytest.mark.parametrize("source_name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("orientation", [2, 3, 6, 8])
def test_exif_orientation_is_kept(tmp_path, downsample_file, source_name, orientation):
    labels = np.zeros((16, 24), "u1")
    labels[:8, :8] = 255
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    Image.fromarray(labels).save(tmp_path / source_name, exif=exif)
    with Image.open(downsample_file(tmp_path / source_name, 2, name="b.png", threshold=128)[0]) as written:
        source = Image.fromarray(labels)
        source.info["exif"] = exif.tobytes()
        assert_array_equal(
            ImageOps.exif_transpose(written), np.array(ImageOps.exif_transpose(source))[::2, ::2]
        )
    with tifffile.TiffFile(
        downsample_file(tmp_path / source_name, 2, name="b.tif", threshold=128)[0]
    ) as tiff:
        assert tiff.pages[0].tags[ORIENTATION].value == orientation


def test_16_bit_rgb_png_keeps_spacing(tmp_path, ids):
    pixels = np.dstack([ids(dtype="u2", highest=60000)] * 3)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    md.io.write(tmp_path / "b.png", replace(md.io.read(tmp_path / "a.png"), spacing=(0.1, 0.2)))
    assert_array_equal(imagecodecs.imread(tmp_path / "b.png"), pixels)
    with Image.open(tmp_path / "b.png") as written:
        assert_allclose(written.info["dpi"], (127, 254))
