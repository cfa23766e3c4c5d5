"""Every kind of source and destination gives the same levels as an in-memory call."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import dask.array as da
import h5py
import numcodecs
import numpy as np
import pytest
import tensorstore as ts
import zarr

import matchdown as md
from matchdown._chunked import blocks
from matchdown.io.stores import compare, find_labels, is_store, write_pyramid
from ome_stores import (
    STORE_DEFAULTS,
    assert_levels,
    generate_speckled_labels,
    open_levels,
    read_ome_attributes,
    read_transformations,
    write_group,
    write_image_with_labels,
)

LABELS = generate_speckled_labels((9, 21, 26))
PYRAMID = [LABELS, *md.pyramid(LABELS, [2, 4], **STORE_DEFAULTS)]


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)


def open_precomputed(directory, scale=0, **create_options):
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{directory}/", "scale_index": scale}
    return ts.open(spec | create_options, create=bool(create_options)).result()[..., 0]


def write_precomputed(directory, labels):
    scale = {
        "size": labels.shape,
        "resolution": [4, 4, 40],
        "voxel_offset": [8, 16, 3],
        "chunk_size": [8, 8, 8],
    }
    multiscale_metadata = {"type": "segmentation", "data_type": labels.dtype.name, "num_channels": 1}
    open_precomputed(
        directory, scale_metadata=scale | {"encoding": "raw"}, multiscale_metadata=multiscale_metadata
    ).write(labels).result()
    return directory


@pytest.mark.parametrize(
    "wrap",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda labels: labels.astype(">u4"),
        lambda labels: da.from_array(labels, (1, -1, -1)),
        lambda labels: ts.array(labels).translate_by[5],
        lambda labels: zarr.create_array({}, data=labels, chunks=(4, 8, 8)),
    ],
)
def test_write_pyramid_accepts_array_types(tmp_path, wrap):
    write_pyramid(wrap(LABELS), tmp_path / "out", [2, 4], spacing=(4, 2, 2), offset=(1, 2, 3), unit="nm")
    assert [level[...].tolist() for level in open_levels(tmp_path / "out")] == [
        expected_level.tolist() for expected_level in PYRAMID
    ]
    assert read_transformations(tmp_path / "out", "translation")[:2] == [[1, 2, 3], [3, 3, 4]]
    assert read_ome_attributes(tmp_path / "out")["multiscales"][0]["axes"][0] == {
        "name": "z",
        "type": "space",
        "unit": "nanometer",
    }


def test_write_pyramid_reads_hdf5(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("volumes/ids", data=LABELS, chunks=(4, 8, 8)).attrs["resolution"] = [40, 4, 4]
    write_pyramid(tmp_path / "in.h5", tmp_path / "only", [2, 4])
    assert_levels(tmp_path / "only", PYRAMID)
    assert read_transformations(tmp_path / "only", "scale")[1] == [80, 8, 8]
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["raw"], file["ids"] = LABELS * 0, LABELS
    with pytest.raises(ValueError, match=r"pass one of .*two\.h5/ids"):
        write_pyramid(tmp_path / "two.h5", tmp_path / "out")
    write_pyramid(tmp_path / "two.h5/ids", tmp_path / "out", [2, 4])
    assert_levels(tmp_path / "out", PYRAMID)


def test_write_pyramid_reads_n5(tmp_path):
    metadata = {"pixelResolution": {"dimensions": [4, 5, 40], "unit": "nm"}, "blockSize": [8, 8, 4]}
    spec = {"driver": "n5", "kvstore": f"file://{tmp_path}/in.n5/s0/", "metadata": metadata}
    ts.open(spec, create=True, shape=LABELS.T.shape, dtype="uint32").result().write(LABELS.T).result()
    assert is_store(tmp_path / "in.n5/s0")
    write_pyramid(tmp_path / "in.n5/s0", tmp_path / "out", [2, 4])
    assert_levels(tmp_path / "out", PYRAMID)
    assert read_transformations(tmp_path / "out", "scale")[0] == [40, 5, 4]


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_precomputed_source_is_written_in_place_and_to_zarr(tmp_path, is_gzipped):
    source = write_precomputed(tmp_path / "in", labels := LABELS.T)
    for chunk in list((source / "4_4_40").iterdir()) * is_gzipped:
        chunk.with_suffix(".gz").write_bytes(gzip.compress(chunk.read_bytes()))
        chunk.unlink()
    factors = [(2, 2, 1), (4, 4, 1)]
    expected = md.pyramid(labels, factors, **STORE_DEFAULTS)
    write_pyramid(source, factors=[(2, 2, 1), (8, 8, 1)], in_place=True)
    write_pyramid(source, factors=factors, in_place=True)
    assert sorted(path.name for path in source.iterdir()) == ["16_16_40", "4_4_40", "8_8_40", "info"]
    # The new scales are compressed as the first is, and TensorStore reads only plain chunks.
    for chunk in [*source.glob("8_8_40/*"), *source.glob("16_16_40/*")] * is_gzipped:
        chunk.with_suffix("").write_bytes(gzip.decompress(chunk.read_bytes()))
        chunk.unlink()
    for mip, cells in enumerate(expected, 1):
        np.testing.assert_array_equal(open_precomputed(source, mip).read().result(), cells)
    assert open_precomputed(source, 2).origin == (2, 4, 3)
    write_pyramid(source, tmp_path / "out.zarr")
    assert_levels(tmp_path / "out.zarr", [LABELS, *(cells.T for cells in expected)])
    assert read_transformations(tmp_path / "out.zarr", "translation")[0] == [140, 66, 34]


@pytest.mark.parametrize("labels", [LABELS, LABELS[0].astype("i2"), LABELS[None]])
def test_array_is_written_as_precomputed(tmp_path, labels):
    axes = tuple(range(labels.ndim))[-3:]
    spatial_arguments = {"spacing": (0.04, 0.005, 0.004)[-len(axes) :], "unit": "um", "axes": axes}
    (report,) = write_pyramid(labels, f"precomputed://{tmp_path}/out", [2], **spatial_arguments)
    expected = md.downsample(labels, 2, axes=axes, **STORE_DEFAULTS)
    np.testing.assert_array_equal(report.target.compute(), expected)
    for mip, cells in enumerate([labels, expected]):
        np.testing.assert_array_equal(
            open_precomputed(tmp_path / "out", mip).read().result().squeeze(), cells.T.squeeze()
        )
    assert json.loads((tmp_path / "out/info").read_bytes())["scales"][1]["resolution"][:2] == [8, 10]


@pytest.mark.parametrize(("dtype", "stored"), [("?", "u1"), ("f4", "i8")])
def test_bools_and_whole_floats_become_integers(tmp_path, dtype, stored):
    zarr.create_array(tmp_path / "in", data=(labels := LABELS.astype(dtype)))
    write_pyramid(tmp_path / "in", tmp_path / "out", [2])
    expected = [labels, md.downsample(labels, 2, **STORE_DEFAULTS)]
    assert_levels(tmp_path / "out", [level.astype(stored) for level in expected])


def test_zarr_python_codec_is_read(tmp_path):
    zarr.create_array(tmp_path / "in", data=LABELS, zarr_format=2, compressors=numcodecs.LZMA())
    write_pyramid(tmp_path / "in", tmp_path / "out", [2, 4])
    assert_levels(tmp_path / "out", PYRAMID)


@pytest.mark.parametrize("has_prefix", [False, True])
def test_zipped_store_is_read_only(tmp_path, has_prefix):
    image = tmp_path / "parent/image.zarr"
    write_image_with_labels(image, LABELS, "0.5", [(LABELS.shape, (1, 1, 1)), ((5, 11, 13), (2, 2, 2))])
    archive = shutil.make_archive(tmp_path / "image.zarr", "zip", image.parent if has_prefix else image)
    (source,) = find_labels(archive)
    write_pyramid(source, tmp_path / "out")
    assert_levels(tmp_path / "out", [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)])
    with pytest.raises(ValueError, match="can only be read"):
        write_pyramid(source, in_place=True)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zip_with_duplicate_entries_is_read(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "in.zarr.zip", mode="w") as store:
        zarr.create_array(store, data=LABELS).attrs["voxel_size"] = [3, 2, 1]
    write_pyramid(tmp_path / "in.zarr.zip", tmp_path / "out", [2, 4])
    assert_levels(tmp_path / "out", PYRAMID)
    assert read_transformations(tmp_path / "out", "scale")[0] == [3, 2, 1]


@pytest.mark.parametrize("names", [["fov", "y", "x"], None])
def test_axes_option_selects_spatial_axes(tmp_path, names):
    zarr.create_array(tmp_path / "in", data=LABELS, dimension_names=names)
    if names:
        with pytest.raises(ValueError, match=r"'fov' is not known .* axes=\(1, 2\)"):
            write_pyramid(tmp_path / "in", tmp_path / "out")
    write_pyramid(tmp_path / "in", tmp_path / "out", [2], axes=(-2, -1))
    assert_levels(tmp_path / "out", [LABELS, md.downsample(LABELS, 2, axes=(1, 2), **STORE_DEFAULTS)])


def test_factors_follow_the_order_of_axes(tmp_path):
    (report,) = write_pyramid(LABELS, tmp_path / "out", [(4, 2)], axes=(2, 1))
    assert report.target.shape == md.downsample(LABELS, (4, 2), axes=(2, 1)).shape


def test_channel_axis_precedes_spatial_axes_in_output(tmp_path):
    zarr.create_array(tmp_path / "in", data=LABELS, dimension_names=list("yxc"))
    write_pyramid(tmp_path / "in", tmp_path / "out", [2])
    expected = [LABELS, md.downsample(LABELS, 2, axes=(0, 1), **STORE_DEFAULTS)]
    assert_levels(tmp_path / "out", [level.transpose(2, 0, 1) for level in expected])


def test_voxel_size_and_offset_are_kept(tmp_path):
    attributes = {"voxel_size": [40, 4, 4], "offset": [400, 8, 0], "units": ["nm"] * 3}
    zarr.create_array(tmp_path / "in", data=LABELS, attributes=attributes)
    write_pyramid(tmp_path / "in", tmp_path / "out", [(1, 2, 2)])
    assert read_transformations(tmp_path / "out", "scale") == [[40, 4, 4], [40, 8, 8]]
    assert read_transformations(tmp_path / "out", "translation") == [[400, 8, 0], [400, 10, 2]]


def test_find_labels_lists_bioformats2raw_series(tmp_path):
    write_group(tmp_path / "raw", "0.4", **{"bioformats2raw.layout": 3})
    label_images = [
        write_image_with_labels(tmp_path / "raw" / n, LABELS, "0.4", [(LABELS.shape, (1, 1, 1))])
        for n in "01"
    ]
    assert find_labels(tmp_path / "raw") == list(map(str, label_images))


@pytest.mark.parametrize("name", ["0.4.zarr", "0.5.zarr"])
def test_store_from_first_release_is_readable(tmp_path, name):
    with tarfile.open(Path(__file__).with_name("first_release.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    store = tmp_path / name
    labels, old = (level[...] for level in open_levels(store))
    assert compare(store)[0].n_lost == md.audit(labels, old, 2, regions="labels").n_lost
    write_pyramid(store, tmp_path / "copy")
    write_pyramid(store, in_place=True)
    for directory in (store, tmp_path / "copy"):
        assert_levels(directory, [labels, md.downsample(labels, 2, **STORE_DEFAULTS)])


def extract_second_release(directory):
    with tarfile.open(Path(__file__).with_name("second_release.tar.gz")) as archive:
        archive.extractall(directory, filter="data")


@pytest.mark.parametrize("name", ["0.4.zarr", "0.5.zarr"])
def test_ome_zarr_from_second_release_is_redone_in_place(tmp_path, name):
    extract_second_release(tmp_path)
    store = tmp_path / name
    labels, *old_levels = (level[...] for level in open_levels(store))
    expected = [md.audit(labels, old, factor).n_lost for old, factor in zip(old_levels, [2, 4], strict=True)]
    assert [level.n_lost for level in compare(store)] == expected
    write_pyramid(store, in_place=True)
    assert_levels(store, [labels, *md.pyramid(labels, [2, 4], **STORE_DEFAULTS)])
    assert read_transformations(store, "scale") == [[4, 2, 2], [8, 4, 4], [16, 8, 8]]


def test_precomputed_from_second_release_is_realigned_in_place(tmp_path):
    """That release started the cells at the first voxel, although 2 does not divide its `voxel_offset`."""
    extract_second_release(tmp_path)
    store = tmp_path / "volume.precomputed"
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{store}/"}
    old_losses = compare(store)
    assert [level.shape for level in old_losses] == [(10, 9, 3), (5, 5, 2)]
    assert old_losses[0].n_lost > old_losses[0].n_lost_by_matchdown
    reports = write_pyramid(store, in_place=True)
    expected = [level.n_lost_by_matchdown for level in old_losses]
    assert [report.n_lost for report in reports] == [level.n_lost for level in compare(store)] == expected
    first, *levels = (ts.open(spec | {"scale_index": mip}).result()[..., 0] for mip in range(3))
    np.testing.assert_array_equal(first.read().result(), generate_speckled_labels((20, 18, 6), 1))
    assert [level.domain for level in levels] == [
        ts.downsample(first, [f] * 3, "mode").domain for f in (2, 4)
    ]
