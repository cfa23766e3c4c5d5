"""Written stores in SpatialData and CloudVolume, and their stores in matchdown."""

import numpy as np
import pytest
import spatialdata
import tensorstore as ts
from cloudvolume import CloudVolume

import matchdown as md
from matchdown.io.stores import find_labels, write_pyramid
from matchdown.io.stores._formats.precomputed import writer as precomputed_writer
from ome_stores import STORE_DEFAULTS, generate_speckled_labels, read_directory_tree

LABELS = generate_speckled_labels((9, 32, 44))


def test_spatialdata_reads_written_pyramids(tmp_path):
    labels = LABELS[0]
    root = tmp_path / "sample.zarr"
    transformations = spatialdata.transformations
    scale = {"global": transformations.Scale([2, 3], axes=("y", "x"))}
    cells = spatialdata.models.Labels2DModel.parse(labels, dims=("y", "x"), transformations=scale)
    spatialdata.SpatialData(labels={"cells": cells}).write(root)
    (source,) = find_labels(root)
    write_pyramid(source, root / "labels/copy", [2, 4], regions="labels")
    write_pyramid(source, factors=[2, 4], in_place=True, regions="labels")
    write_pyramid(labels, root / "labels/new", [2, 4], spacing=(2, 3), regions="labels")
    with pytest.raises(ValueError, match="belong in"):
        write_pyramid(labels, root / "images/new")
    elements = spatialdata.read_zarr(root).labels
    assert sorted(elements) == ["cells", "copy", "new"]
    for element in elements.values():
        for level_index, expected in enumerate(
            [labels, *md.pyramid(labels, [2, 4], regions="labels", **STORE_DEFAULTS)]
        ):
            np.testing.assert_array_equal(element[f"scale{level_index}"]["image"], expected)
        matrix = transformations.get_transformation(element).to_affine_matrix(("y", "x"), ("y", "x"))
        np.testing.assert_array_equal(matrix, np.diag([2, 3, 1]))


@pytest.mark.parametrize("encoding", ["raw", "compressed_segmentation"])
def test_cloudvolume_reads_written_pyramids(tmp_path, encoding):
    labels = LABELS.T.astype("u8")
    factors = [(2, 2, 1), (4, 4, 1)]
    labels[:16] = 0
    layout = {
        "resolution": (4, 4, 40),
        "voxel_offset": (8, 16, 3),
        "chunk_size": (8, 16, 8),
        "encoding": encoding,
    }
    CloudVolume.from_numpy(labels, f"file://{tmp_path}/source", layer_type="segmentation", **layout)
    write_pyramid(tmp_path / "source", tmp_path / "copy", factors, regions="labels")
    write_pyramid(tmp_path / "source", factors=factors, in_place=True, regions="labels")
    write_pyramid(
        labels, tmp_path / "new.precomputed", factors, axis_names="xyz", spacing=(4, 4, 40), regions="labels"
    )
    for name in ("source", "copy", "new.precomputed"):
        for mip, expected in enumerate(
            [labels, *md.pyramid(labels, factors, regions="labels", **STORE_DEFAULTS)]
        ):
            level = CloudVolume(f"file://{tmp_path}/{name}", mip=mip, progress=False)
            np.testing.assert_array_equal(level[:, :, :][..., 0], expected)
            assert level.resolution.tolist() == [4 << mip, 4 << mip, 40]


def test_cloudvolume_reads_scales_aligned_to_global_cells(tmp_path):
    layout = {"resolution": (4, 4, 40), "voxel_offset": (5, 3, 1), "chunk_size": (8, 8, 4)}
    CloudVolume.from_numpy(LABELS.T, tmp_path.as_uri(), layer_type="segmentation", **layout)
    factors = [(2, 2, 1), (4, 4, 2)]
    reports = write_pyramid(tmp_path, factors=factors, in_place=True)
    first = CloudVolume(tmp_path.as_uri(), progress=False)
    for mip, (factor, report) in enumerate(zip(factors, reports, strict=True), 1):
        level = CloudVolume(tmp_path.as_uri(), mip=mip, progress=False)
        np.testing.assert_array_equal(level.bounds.minpt, np.floor_divide(first.bounds.minpt, factor))
        np.testing.assert_array_equal(level.bounds.maxpt, np.ceil(np.divide(first.bounds.maxpt, factor)))
        np.testing.assert_array_equal(level[:, :, :][..., 0], report.target.compute())


def assert_cloudvolume_reads(directory, labels, factors):
    for mip, expected in enumerate(
        [labels, *md.pyramid(labels, factors, regions="labels", **STORE_DEFAULTS)]
    ):
        volume = CloudVolume(directory.as_uri(), mip=mip, progress=False)
        np.testing.assert_array_equal(volume[:, :, :][..., 0], expected)


def write_cloudvolume(directory, labels, **options):
    layout = {"resolution": (4, 4, 40), "voxel_offset": (8, 16, 3), "chunk_size": (8, 8, 4)}
    return CloudVolume.from_numpy(labels, directory.as_uri(), layer_type="segmentation", **layout, **options)


def test_cloudvolume_reads_gzipped_scales(tmp_path):
    labels = LABELS.T
    factors = [(2, 2, 1), (4, 4, 1)]
    write_cloudvolume(source := tmp_path / "source", labels, compress="gzip")
    write_pyramid(source, tmp_path / "copy", factors, regions="labels")
    write_pyramid(source, factors=factors, in_place=True, regions="labels")
    for directory in (source, tmp_path / "copy"):
        assert {path.suffix for path in directory.glob("*/*")} == {".gz"}
        assert_cloudvolume_reads(directory, labels, factors)


@pytest.mark.parametrize(("encoding", "compression"), [("raw", "raw"), ("compressed_segmentation", "gzip")])
def test_cloudvolume_reads_sharded_scales(tmp_path, monkeypatch, encoding, compression):
    monkeypatch.setattr(precomputed_writer, "MAX_SHARD_CHUNKS", 8)
    monkeypatch.setattr(precomputed_writer, "PRESHIFT_BITS", 1)
    labels = LABELS.T.astype("u8")
    factors = [(2, 2, 1), (8, 8, 4)]
    labels[:16] = 0
    sharding = {"@type": "neuroglancer_uint64_sharded_v1", "hash": "murmurhash3_x86_128"}
    sharding |= {"preshift_bits": 0, "minishard_bits": 2, "shard_bits": 1}
    sharding |= {"minishard_index_encoding": compression, "data_encoding": compression}
    scale = {"size": labels.shape, "resolution": [4, 4, 40], "voxel_offset": [8, 16, 4]}
    scale |= {"chunk_size": [8, 8, 4], "encoding": encoding, "sharding": sharding}
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{tmp_path}/source/"}
    spec |= {"multiscale_metadata": {"type": "segmentation", "data_type": "uint64", "num_channels": 1}}
    array = ts.open(spec | {"scale_metadata": scale, "store_data_equal_to_fill_value": True}, create=True)
    array.result()[..., 0].write(labels).result()
    write_pyramid(tmp_path / "source", tmp_path / "copy", factors, regions="labels")
    write_pyramid(tmp_path / "source", factors=factors, in_place=True, regions="labels")
    for directory in (tmp_path / "source", tmp_path / "copy"):
        assert {path.suffix for path in directory.glob("*/*")} == {".shard"}
        assert_cloudvolume_reads(directory, labels, factors)


def test_mip_locked_by_cloudvolume_is_replaced_only_after_unlocking(tmp_path):
    labels = LABELS.T
    factors = [(2, 2, 1)]
    volume = write_cloudvolume(source := tmp_path / "source", labels)
    volume.add_scale(factors[0])
    volume.commit_info()
    volume.meta.lock_mips([0, 1])
    before = read_directory_tree(source)
    with pytest.raises(ValueError, match=r"unlock_mips\(\[1\]\)"):
        write_pyramid(source, in_place=True, overwrite=True, regions="labels")
    assert read_directory_tree(source) == before
    volume.meta.unlock_mips([1])
    write_pyramid(source, in_place=True, regions="labels")
    assert_cloudvolume_reads(source, labels, factors)
    assert CloudVolume(source.as_uri()).meta.locked_mips() == {0}
