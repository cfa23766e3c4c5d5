"""Written stores against a validator and another reader and writer."""

import dask.array as da
import ngff_zarr
import numpy as np
import pytest
import xarray
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models import v04, v05

import matchdown as md
from matchdown.io.stores import write_pyramid
from ome_stores import STORE_DEFAULTS, generate_speckled_labels, write_image_with_labels, write_labels

LABELS = generate_speckled_labels((9, 33, 45))
MODELS = {"0.4": v04, "0.5": v05}
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
parametrize_version = pytest.mark.parametrize("version", MODELS)


def validate_store(directory, version, model="ImageLabel"):
    return getattr(MODELS[version], model).from_zarr(zarr.open_group(directory, mode="r"))


@parametrize_version
def test_written_store_validates_with_correct_transforms(tmp_path, version):
    transforms = {"scale": [2, 0.5, 0.5], "translation": [10, 20, 30]}
    source = write_labels(tmp_path / "in.zarr", LABELS, version, transforms=transforms, chunks=(8, 16, 16))
    write_pyramid(source, tmp_path / "out.zarr", [2, 4])
    validate_store(tmp_path / "out.zarr", version)
    images = ngff_zarr.from_ngff_zarr(tmp_path / "out.zarr").images
    for image, expected in zip(images, [LABELS, *md.pyramid(LABELS, [2, 4], **STORE_DEFAULTS)], strict=True):
        np.testing.assert_array_equal(image.data.compute(), expected)
    assert images[2].scale == {"z": 8, "y": 2, "x": 2}
    assert images[2].translation == {"z": 13, "y": 20.75, "x": 30.75}


@parametrize_version
def test_parent_image_validates(tmp_path, version):
    levels = [(LABELS.shape, (1, 1, 1)), ((9, 16, 22), (1, 2, 2))]
    cells = write_image_with_labels(tmp_path / "image.zarr", LABELS, version, levels)
    write_pyramid(write_labels(tmp_path / "in.zarr", LABELS, version), cells, overwrite=True)
    validate_store(cells, version)
    assert validate_store(tmp_path / "image.zarr", version, "Image").labels is not None


@pytest.mark.parametrize(("version", "zarr_format"), [("0.4", 2), ("0.5", 3)])
def test_plain_array_is_written_as_valid_store(tmp_path, version, zarr_format):
    zarr.create_array(tmp_path / "in.zarr", data=LABELS, zarr_format=zarr_format)
    write_pyramid(tmp_path / "in.zarr", tmp_path / "out.zarr", [2])
    validate_store(tmp_path / "out.zarr", version)
    ngff = [image.data for image in ngff_zarr.from_ngff_zarr(tmp_path / "out.zarr").images]
    for levels in (ngff, next(Reader(parse_url(tmp_path / "out.zarr"))()).data):
        for level, expected in zip(levels, [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)], strict=True):
            np.testing.assert_array_equal(level.compute(), expected)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_rebuilt_ngff_zarr_pyramid_keeps_grid(tmp_path, version, in_place):
    labels = LABELS[:8, :32, :44]
    image = ngff_zarr.to_ngff_image(
        labels, scale={"z": 2, "y": 0.5, "x": 0.5}, translation={"z": 1, "y": 2, "x": 3}
    )
    peer_multiscales = ngff_zarr.to_multiscales(
        image, [2, 4], method=ngff_zarr.Methods.DASK_IMAGE_MODE, chunks=16
    )
    source = tmp_path / "in.zarr"
    destination = tmp_path / ("in.zarr" if in_place else "out.zarr")
    ngff_zarr.to_ngff_zarr(source, peer_multiscales, version=version)
    # ngff-zarr does not mark its images as labels.
    write_pyramid(source, None if in_place else destination, in_place=in_place, overwrite=in_place)
    if version in MODELS:
        validate_store(destination, version)
    actual_images = ngff_zarr.from_ngff_zarr(destination).images
    for actual, expected in zip(actual_images, peer_multiscales.images, strict=True):
        assert (actual.data.shape, actual.scale) == (expected.data.shape, expected.scale)
        assert actual.translation == expected.translation
    np.testing.assert_array_equal(actual_images[2].data.compute(), md.downsample(labels, 4, **STORE_DEFAULTS))


def test_dask_backed_xarray_stays_lazy():
    target = md.downsample(xarray.DataArray(da.from_array(LABELS, 16), dims=list("tyx")), 2)
    assert isinstance(target.data, da.Array)
    np.testing.assert_array_equal(target.compute(), md.downsample(LABELS, 2, axes=(1, 2)))
