"""Antialiased masks and probabilities are refused, and labels that resemble them are not."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.segmentation import slic

import matchdown as md


@pytest.fixture(scope="module")
def field():
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 400)), 6)
    return smooth / smooth.std()


@pytest.fixture(scope="module")
def mask(field):
    return Image.fromarray((field > 0.8).astype("u1") * 255)


def generate_probabilities(field, noise=0):
    levels = 255 / (1 + np.exp(-2 * field)) + np.random.default_rng(0).normal(0, noise, field.shape)
    return levels.clip(0, 255).astype("u1")


SOFT = {
    "box": lambda mask, _: mask.reduce(2),
    "bilinear": lambda mask, _: mask.resize((311, 222), Image.BILINEAR),
    "lanczos": lambda mask, _: mask.resize((311, 222), Image.LANCZOS),
    "enlarged": lambda mask, _: mask.resize((1600, 1200), Image.BICUBIC),
    "one small object": lambda *_: Image.fromarray(
        np.pad(ndimage.uniform_filter(np.pad(np.full((9, 9), 255, "u1"), 3)), 700)
    ),
    "as RGB": lambda mask, _: mask.reduce(3).convert("RGB"),
    "probabilities": lambda _, field: Image.fromarray(generate_probabilities(field)),
    "noisy probabilities": lambda _, field: Image.fromarray(generate_probabilities(field, 5)),
}


@pytest.mark.parametrize("kind", SOFT)
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_soft_maps_need_a_threshold(tmp_path, downsample_file, mask, field, kind, name):
    image = SOFT[kind](mask, field)
    image.save(path := tmp_path / name)
    grey = np.array(image.convert("L"))
    with pytest.raises(ValueError, match="threshold=128 or grey_ids=True"):
        md.io.read(path)
    assert_array_equal(Image.open(downsample_file(path, 1, threshold=128)[0]), (grey >= 128) * 255)
    assert_array_equal(md.io.read(path, grey_ids=True).labels, grey)


@pytest.mark.parametrize("resampling", list(Image.Resampling))
@pytest.mark.parametrize("length", [56, 256, 374, 666])
@pytest.mark.parametrize("color", [255, (255, 255, 255), (255, 252, 250), (128, 0, 0)])
def test_resized_ellipse_needs_threshold_if_blended(tmp_path, resampling, length, color):
    image = Image.new("L" if color == 255 else "RGB", (512, 512))
    ImageDraw.Draw(image).ellipse((100, 130, 400, 370), fill=color)
    image = image.resize((length, length), resampling)
    image.save(path := tmp_path / "a.png")
    if len(image.getcolors(length**2)) == 2:
        assert len(np.unique(md.io.read(path).labels)) == 2
    else:
        with pytest.raises(ValueError, match="threshold="):
            md.io.read(path)


def test_soft_mask_with_gray_palette_needs_threshold(tmp_path, mask):
    mask.reduce(2).save(tmp_path / "a.gif")
    with pytest.raises(ValueError, match="threshold=128"):
        md.io.read(tmp_path / "a.gif")
    assert_array_equal(
        md.io.read(tmp_path / "a.gif", threshold=128).labels, (np.array(mask.reduce(2)) >= 128) * 255
    )


def test_blended_classes_need_threshold(tmp_path, field):
    classes = np.uint8([0, 200, 60, 130])[np.digitize(field, [-1, 0, 1])]
    Image.fromarray(classes).resize((311, 222), Image.BILINEAR).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="threshold=128"):
        md.io.read(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.npy"])
@pytest.mark.parametrize(("scale", "threshold", "high"), [(1, 128, 255), (1 / 255, 0.5, 1)])
def test_probability_volumes_need_threshold(tmp_path, field, name, scale, threshold, high):
    volume = np.stack([generate_probabilities(field - z / 4) for z in range(5)]) * scale
    md.io.write(tmp_path / name, md.io.LabelFile(volume))
    with pytest.raises(ValueError, match=f"threshold={threshold}"):
        md.io.read(tmp_path / name)
    assert_array_equal(md.io.read(tmp_path / name, threshold=threshold).labels, (volume >= threshold) * high)


@pytest.mark.parametrize("in_alpha", [False, True])
def test_soft_mask_in_color_or_alpha_needs_threshold(tmp_path, mask, in_alpha):
    grey = np.array(mask.resize((311, 222), Image.BILINEAR))
    Image.fromarray(np.dstack([0 * grey] * (3 if in_alpha else 2) + [grey])).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="threshold=128"):
        md.io.read(tmp_path / "a.png")
    assert_array_equal(md.io.read(tmp_path / "a.png", threshold=128).labels, (grey >= 128) * 255)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_jpeg_requires_threshold(tmp_path, downsample_file, mask, mode, name):
    mask.convert(mode).save(path := tmp_path / name, compression="jpeg", quality=90)
    with pytest.raises(ValueError, match="threshold=128"):
        md.io.read(path)
    assert_array_equal(tifffile.imread(downsample_file(path, 1, name="b.tif", threshold=128)[0]), mask)
    with pytest.raises(ValueError, match="is a JPEG"):
        downsample_file(path, 1, name="b.jpg", threshold=128)


def generate_outlined_labels(field):
    classes = (ndimage.label(field > 0.8)[0] * 7 % 21).astype("u1")
    return np.where(ndimage.morphological_gradient(classes, 2) > 0, 255, classes)


def generate_speckled_labels(field):
    rng = np.random.default_rng(0)
    specks = rng.integers(6, 200, field.shape)
    return np.where(rng.random(field.shape) < 0.02, specks, np.digitize(field, [-1, -0.5, 0, 0.5, 1]))


LABELS = {
    "instances": lambda field: ndimage.label(field > 0.5)[0],
    "superpixels in raster order": lambda field: slic(field, 240, channel_axis=None),
    "nested classes spread over 8 bits": lambda field: np.digitize(field, [0, 0.5, 1]) * 85,
    "classes outlined with 255": generate_outlined_labels,
    "a trimap": lambda field: np.select([field > 0.9, field > 0.75], [255, 128]),
    "ordered layers": lambda field: (np.arange(300)[:, None] + 4 * field).clip(0) // 8,
    "scribbles in 255": lambda field: np.where(
        np.arange(400) % 9, 255, np.digitize(field, [-1, 0, 1, 2]) * 60
    ),
    "noise": lambda field: np.random.default_rng(0).integers(0, 256, field.shape),
    "classes with specks of any id": generate_speckled_labels,
    "a count": lambda _: np.arange(256).reshape(16, 16),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("factor", [1, 4, 16])
def test_label_maps_are_not_detected_as_soft(tmp_path, field, kind, factor):
    labels = md.downsample(LABELS[kind](field).astype("u1"), factor)
    Image.fromarray(labels).save(tmp_path / "a.png")
    assert_array_equal(md.io.read(tmp_path / "a.png").labels, labels)


@pytest.mark.parametrize("threshold", ["128", np.nan])
def test_threshold_must_be_numeric(threshold):
    with pytest.raises(ValueError, match="threshold must be a number"):
        md.io.read("a.png", threshold=threshold)


def test_one_bit_white_is_thresholded_as_255(tmp_path, mask):
    mask.convert("1").save(tmp_path / "a.png")
    assert_array_equal(md.io.read(tmp_path / "a.png", threshold=128).labels, mask)
