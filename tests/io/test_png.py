import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import matchdown as md
from matchdown.io._formats import pillow


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mask.png"


def make_png_declaring(width, height, body, depth=1):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, 0, 0, 0, 0), b"IDAT" + body, b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("dtype", "highest", "mode"), [("?", 2, "1"), ("u1", 255, "L"), ("u2", 65535, "I;16")]
)
def test_grayscale_keeps_bit_depth(path, ids, downsample_file, dtype, highest, mode):
    labels = ids(dtype=dtype, highest=highest)
    Image.fromarray(labels).save(path)
    image = Image.open(downsample_file(path, 4)[0])
    assert image.mode == mode
    assert_array_equal(image, md.downsample(labels, 4))


@pytest.mark.parametrize("n_colours", [3, 256])
def test_palette_and_transparency_are_preserved(path, ids, downsample_file, n_colours):
    labels, palette = ids(highest=n_colours - 1), [(7 * n) % 256 for n in range(3 * n_colours)]
    image = Image.fromarray(labels)
    image.putpalette(palette)
    image.save(path, transparency=0)
    image = Image.open(downsample_file(path, 2)[0])
    assert (image.getpalette(), image.info["transparency"]) == (palette, 0)
    assert_array_equal(image, md.downsample(labels, 2))


def test_index_beyond_palette_is_preserved(path):
    image = Image.new("P", (2, 1))
    image.putpalette([1, 2, 3])
    image.save(path)
    md.io.write(path, md.io.read(path).with_target([[0, 255]]), overwrite=True)
    assert_array_equal(Image.open(path), [[0, 255]])


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(("n_colours", "alpha"), [(3, False), (3, True), (1, True)])
def test_gray_with_several_samples_round_trips(path, ids, downsample_file, dtype, n_colours, alpha):
    def stored(labels):
        return np.dstack([labels] * n_colours + [(labels % 2 * 255).astype(dtype)] * alpha)

    labels = ids(dtype=dtype, highest=np.iinfo(dtype).max)
    path.write_bytes(imagecodecs.png_encode(stored(labels)))
    assert_array_equal(md.io.read(path).labels, labels)
    assert_array_equal(
        imagecodecs.png_decode(downsample_file(path, 4)[0].read_bytes()), stored(md.downsample(labels, 4))
    )


def test_colors_are_read_as_ids(path, ids, downsample_file):
    labels = ids(dtype="<u4", highest=2**24 - 1)
    Image.fromarray(labels[..., None].view("u1")[..., :3]).save(path)
    assert_array_equal(
        np.array(Image.open(downsample_file(path, 4)[0])) @ [1, 256, 65536], md.downsample(labels, 4)
    )


def test_rgb_ids_overrides_grey_and_photograph(path):
    Image.new("RGB", (1, 1), (1, 1, 1)).save(path)
    assert md.io.read(path, rgb_ids=True).labels.item() == 0x010101
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40, 3), "u1")).save(path)
    with pytest.raises(ValueError, match="photograph"):
        md.io.read(path)
    assert md.io.read(path, rgb_ids=True).labels.shape == (40, 40)


def test_resolution_is_scaled_per_axis(path, ids, downsample_file):
    Image.fromarray(ids()).save(path, dpi=(1200, 600))
    assert Image.open(downsample_file(path, (2, 8))[0]).info["dpi"] == pytest.approx((150, 300), abs=0.02)


def test_mask_in_alpha_alone_is_rejected(path):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], "u1")).save(path)
    with pytest.raises(ValueError, match="alpha"):
        md.io.read(path)


def test_animation_is_rejected(path):
    Image.new("L", (2, 2)).save(path, save_all=True, append_images=[Image.new("L", (2, 2), 1)])
    with pytest.raises(ValueError, match="2 frames"):
        md.io.read(path)


@pytest.mark.parametrize("mode", ["1", "P", "I;16", "RGB"])
def test_strip_conversion_equals_whole_image(path, ids, monkeypatch, mode):
    Image.fromarray(ids()).convert(mode).save(path)
    whole = md.io.read(path).labels
    monkeypatch.setattr(pillow, "STRIP_PIXELS", 4 * 30)
    assert_array_equal(md.io.read(path).labels, whole, strict=True)


def test_pillow_pixel_limit_does_not_apply(path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    path.write_bytes(make_png_declaring(80, 50, zlib.compress(bytes(11 * 50))))
    assert md.io.read(path).labels.shape == (50, 80)


@pytest.mark.parametrize(("side", "cause"), [(10**6, "limit is 40,000,000,000"), (150_000, "truncated")])
def test_oversized_header_is_rejected(path, side, cause):
    path.write_bytes(make_png_declaring(side, side, zlib.compress(bytes(100))))
    with pytest.raises(ValueError, match=cause):
        md.io.read(path)


@pytest.mark.parametrize("labels", [[[-1]], [[65536]], [[0.5]], [[np.nan]], np.array([[-1]], "i1"), [[[1]]]])
def test_unrepresentable_labels_are_rejected(path, labels):
    with pytest.raises(ValueError, match=r"mask\.png: .*PNG"):
        md.io.write(path, md.io.LabelFile(np.array(labels)))
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(("depth", "row"), [(2, [0b00011011]), (4, [0x01, 0x23])])
def test_low_bit_depth_gives_stored_ids(path, downsample_file, depth, row):
    path.write_bytes(make_png_declaring(4, 1, zlib.compress(bytes([0, *row])), depth))
    assert_array_equal(md.io.read(path).labels, [[0, 1, 2, 3]])
    assert_array_equal(Image.open(downsample_file(path, 1)[0]), [[0, 1, 2, 3]])


@pytest.mark.parametrize("palette", [[0, 0, 0, 128, 64, 128, 7, 8, 9], [0, 0, 0, 9, 9, 9, 70, 70, 70]])
def test_palette_colors_equal_rgb_image(path, ids, downsample_file, palette):
    image = Image.fromarray(ids(highest=2))
    image.putpalette(palette)
    image.save(path)
    image.convert("RGB").save(rgb := path.with_name("rgb.png"))
    expected = np.array(image.convert("RGB")) @ [1, 256, 65536]
    for each in (
        path,
        rgb,
        tiff := downsample_file(path, 1, name="a.tif")[0],
        downsample_file(tiff, 1, name="b.png")[0],
    ):
        assert_array_equal(md.io.read(each).colours(), expected)
    assert md.io.LabelFile(ids()).colours() is None


def test_stale_world_file_blocks_overwrite(tmp_path):
    path, old = tmp_path / "a.png", np.ones((4, 4), "u1")
    md.io.write(path, md.io.LabelFile(old))
    path.with_suffix(".pgw").write_text("1\n0\n0\n-1\n100\n200\n")
    with pytest.raises(ValueError, match=r"a\.pgw would georeference the new a\.png"):
        md.io.write(path, md.io.LabelFile(old[:2, :2]), overwrite=True)
    md.io.write(path, md.io.read(path).with_target(old[:2, :2]), overwrite=True)
    assert path.with_suffix(".pgw").read_text().split()[::3] == ["2.0", "-2.0"]
