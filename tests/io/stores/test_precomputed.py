"""Precomputed volumes: the storage layout of new scales, the keys of `info`, and locked mips."""

import gzip
import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import tensorstore as ts

import matchdown as md
from matchdown._chunked import blocks
from matchdown.io.stores import compare, write_pyramid
from matchdown.io.stores._formats.precomputed import writer as precomputed_writer
from matchdown.io.stores._formats.precomputed.scales import iter_stored_chunks, read_volume
from matchdown.io.stores._formats.precomputed.writer import PrecomputedWriter
from matchdown.io.stores._storage.store_path import StorePath, parse_store_path
from ome_stores import STORE_DEFAULTS, generate_speckled_labels, read_directory_tree

LABELS = generate_speckled_labels((44, 32, 9))
FACTORS = [2, 4]
SHARDING = {
    "@type": "neuroglancer_uint64_sharded_v1",
    "hash": "murmurhash3_x86_128",
    "preshift_bits": 0,
    "minishard_bits": 2,
    "shard_bits": 1,
    "minishard_index_encoding": "gzip",
    "data_encoding": "gzip",
}


def open_scale(directory, mip):
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{directory}/", "scale_index": mip}
    return ts.open(spec).result()[..., 0]


def create_volume(directory, **scale_metadata):
    scale = {"size": LABELS.shape, "resolution": [1, 1, 1], "voxel_offset": [-8, 16, 4]}
    spec = {
        "driver": "neuroglancer_precomputed",
        "kvstore": f"file://{directory}/",
        "multiscale_metadata": {"type": "segmentation", "data_type": "uint32", "num_channels": 1},
        "scale_metadata": scale | {"chunk_size": [8, 8, 4], "encoding": "raw"} | scale_metadata,
    }
    ts.open(spec, create=True).result()[..., 0].write(LABELS).result()
    return directory


def read_info(directory):
    return json.loads((directory / "info").read_text())


def update_info(directory, **changes):
    (directory / "info").write_text(json.dumps(read_info(directory) | changes))


def update_scale(directory, mip, **changes):
    scales = read_info(directory)["scales"]
    scales[mip] |= changes
    update_info(directory, scales=scales)


def gzip_chunks(directory):
    for path in list(directory.glob("*/*")):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


def create_writer(source_directory, destination):
    source = read_volume(parse_store_path(source_directory), read_info(source_directory))
    return PrecomputedWriter(source, source.levels[0].open(), parse_store_path(destination), False)


def write_levels(source, destination=None, **options):
    return write_pyramid(
        source, destination, FACTORS, in_place=destination is None, regions="labels", **options
    )


def assert_pyramid(directory):
    expected_levels = [LABELS, *md.pyramid(LABELS, FACTORS, regions="labels", **STORE_DEFAULTS)]
    assert len(read_info(directory)["scales"]) == len(expected_levels)
    for mip, expected in enumerate(expected_levels):
        np.testing.assert_array_equal(open_scale(directory, mip).read().result(), expected)


def test_new_scales_do_not_inherit_keys_of_the_source_scale(tmp_path):
    source = create_volume(tmp_path / "source")
    update_scale(source, 0, hidden=True, locked=True, note="a", chunk_sizes=[[8, 8, 4], [44, 32, 1]])
    first_scale = read_info(source)["scales"][0]
    write_levels(source, tmp_path / "copy")
    write_levels(source)
    assert read_info(source)["scales"][0] == first_scale
    for scale in read_info(source)["scales"][1:] + read_info(tmp_path / "copy")["scales"]:
        assert scale.keys() == {"key", "size", "resolution", "voxel_offset", "encoding", "chunk_sizes"}
        assert scale["chunk_sizes"] == [[8, 8, 4]]


@pytest.mark.parametrize("encoding", ["raw", "compressed_segmentation"])
@pytest.mark.parametrize(("max_chunk_count", "shard_count"), [(8, 12), (4096, 1)])
def test_sharded_source_gives_sharded_scales(tmp_path, monkeypatch, encoding, max_chunk_count, shard_count):
    monkeypatch.setattr(precomputed_writer, "MAX_SHARD_CHUNKS", max_chunk_count)
    source, copy = create_volume(tmp_path / "source", sharding=SHARDING, encoding=encoding), tmp_path / "copy"
    write_levels(source, copy)
    write_levels(source)
    write_levels(source)
    assert len(list(copy.glob("1_1_1/*"))) == shard_count
    for directory in (source, copy):
        assert_pyramid(directory)
        assert {path.suffix for path in directory.glob("*/*")} == {".shard"}
        for scale in read_info(directory)["scales"]:
            assert (scale["encoding"], scale["sharding"]["data_encoding"]) == (encoding, "gzip")


def test_shards_hold_empty_chunks(tmp_path):
    source, copy = create_volume(tmp_path / "source", sharding=SHARDING), tmp_path / "copy"
    open_scale(source, 0)[:24].write(0).result()
    write_levels(source, copy)
    scales = read_info(copy)["scales"]
    chunks = [set(iter_stored_chunks(parse_store_path(copy), scale)) for scale in scales]
    assert chunks == [set(np.ndindex(grid_shape)) for grid_shape in [(6, 4, 3), (3, 2, 2), (2, 1, 1)]]


def test_shards_of_a_large_volume_have_bounded_size(tmp_path):
    source = create_volume(tmp_path / "source", sharding=SHARDING)
    update_scale(source, 0, size=[100_000, 100_000, 100], chunk_sizes=[[64, 64, 64]])
    level = create_writer(source, tmp_path / "copy").describe_level("1_1_1", None)
    assert 4 * np.prod(level.file_shape) <= precomputed_writer.MAX_SHARD_BYTES
    assert level.file_shape[:2] == (512, 512)


def test_gzipped_source_gives_gzipped_scales(tmp_path):
    gzip_chunks(source := create_volume(tmp_path / "source"))
    reports = write_levels(source, tmp_path / "copy")
    np.testing.assert_array_equal(
        reports[0].target, md.downsample(LABELS, 2, regions="labels", **STORE_DEFAULTS)
    )
    write_levels(source)
    write_levels(source)
    for directory in (source, tmp_path / "copy"):
        for path in list(directory.glob("*/*")):
            assert path.suffix == ".gz"
            path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        assert_pyramid(directory)


def test_gzipped_source_gives_chunks_without_suffix_in_a_bucket(tmp_path):
    gzip_chunks(source := create_volume(tmp_path / "source"))
    level = create_writer(source, "s3://bucket/copy").describe_level("1_1_1", None)
    box = np.s_[0:8, 0:8, 0:4]
    assert level.encode_files(box, LABELS[box]) == {"-8-0_16-24_4-8": LABELS[box].tobytes("F")}


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        *[(f"-8-0_-16--8_0-4{suffix}", True) for suffix in ("", ".gz", ".br", ".zstd", ".xz", ".bz2")],
        ("0a.shard", True),
        *[(key, False) for key in ("0-8_0-8_0-4.csv", "0-8_0-8", "a/0-8_0-8_0-4", "notes.shard", "info")],
    ],
)
def test_level_files_are_only_chunks_and_shards(tmp_path, key, expected):
    assert create_writer(create_volume(tmp_path / "source"), tmp_path / "copy").is_level_file(key) == expected


def test_level_paths_raise_if_info_is_unreadable(tmp_path, monkeypatch):
    writer = create_writer(create_volume(tmp_path / "source"), tmp_path / "copy")
    assert writer.read_level_paths() is None

    def raise_error(*_):
        raise PermissionError("denied")

    monkeypatch.setattr(StorePath, "read_many", raise_error)
    with pytest.raises(PermissionError, match="denied"):
        writer.read_level_paths()


@pytest.mark.parametrize("flag", ["overwrite", "resume"])
@pytest.mark.parametrize(("order", "mip"), [(1, 2), (-1, 0)])
def test_locked_mip_is_not_replaced_in_place(tmp_path, flag, order, mip):
    write_pyramid(source := create_volume(tmp_path / "source"), factors=[2, 8], in_place=True)
    update_info(source, scales=read_info(source)["scales"][::order])
    update_scale(source, mip, locked=True)
    before = read_directory_tree(source)
    with pytest.raises(ValueError, match=rf"unlock_mips\(\[{mip}\]\)"):
        write_levels(source, **{flag: True})
    assert read_directory_tree(source) == before


def test_locked_first_mip_is_not_overwritten_by_a_copy(tmp_path):
    update_scale(destination := create_volume(tmp_path / "destination"), 0, locked=True)
    before = read_directory_tree(destination)
    with pytest.raises(ValueError, match=r"unlock_mips\(\[0\]\)"):
        write_levels(create_volume(tmp_path / "source"), destination, overwrite=True)
    assert read_directory_tree(destination) == before


def run_before_publishing(monkeypatch, callback):
    publish = PrecomputedWriter.publish

    def publish_after_callback(*arguments):
        callback()
        publish(*arguments)

    monkeypatch.setattr(PrecomputedWriter, "publish", publish_after_callback)


def test_keys_added_during_an_in_place_run_are_kept(tmp_path, monkeypatch):
    source = create_volume(tmp_path / "source")
    run_before_publishing(monkeypatch, partial(update_info, source, mesh="meshes"))
    run_before_publishing(monkeypatch, partial(update_scale, source, 0, locked=True))
    write_levels(source)
    assert (read_info(source)["mesh"], read_info(source)["scales"][0]["locked"]) == ("meshes", True)
    assert_pyramid(source)


def test_mip_locked_during_a_run_is_not_replaced(tmp_path, monkeypatch):
    write_levels(source := create_volume(tmp_path / "source"))
    run_before_publishing(monkeypatch, partial(update_scale, source, 1, locked=True))
    with pytest.raises(ValueError, match="locked mips"):
        write_pyramid(source, factors=[8], in_place=True, regions="labels")
    assert_pyramid(source)


def test_copy_keeps_plain_keys_and_names_dropped_references(tmp_path, caplog):
    source, destination = create_volume(tmp_path / "source"), create_volume(tmp_path / "destination")
    (source / "synapses").mkdir()
    update_info(source, mesh="mesh", segment_properties="properties", contacts="synapses", species="mouse")
    update_info(destination, skeletons="skeletons", author="someone")
    write_levels(source, destination, overwrite=True)
    standard_keys = {"@type", "type", "data_type", "num_channels", "scales", "matchdown"}
    assert read_info(destination).keys() == standard_keys | {"species"}
    (message,) = [record.message for record in caplog.records if "dropped" in record.message]
    assert message.endswith("mesh='mesh', segment_properties='properties', contacts='synapses'.")


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_relative_scale_keys_are_resolved_locally_and_on_a_server(tmp_path, monkeypatch, is_gzipped):
    write_levels(base := create_volume(tmp_path / "base"))
    if is_gzipped:
        gzip_chunks(base)
    (view := tmp_path / "view").mkdir()
    shutil.copy(base / "info", view)
    update_info(
        view, scales=[scale | {"key": f"../base/{scale['key']}"} for scale in read_info(base)["scales"]]
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(128)
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            write_levels(f"http://127.0.0.1:{server.server_port}/view", tmp_path / "download")
        finally:
            server.shutdown()
    assert_pyramid(tmp_path / "download")
    assert compare(view, regions="labels")[0].n_regions == len(np.unique(LABELS)) - 1


def test_unsupported_encoding_is_named(tmp_path):
    update_scale(source := create_volume(tmp_path / "source"), 0, encoding="crackle")
    with pytest.raises(ValueError, match="'crackle', which matchdown does not support"):
        compare(source)


def test_unsorted_scales_are_sorted_with_a_warning(tmp_path, caplog):
    write_levels(source := create_volume(tmp_path / "source"))
    update_info(source, scales=read_info(source)["scales"][::-1])
    write_levels(source)
    assert_pyramid(source)
    assert caplog.text.count("changes from mip 2 to mip 0") == 1


def pad_to_global_cells(labels, offset, factor):
    """Prepend the label 255, so that `labels` starts at a multiple of `factor`."""
    padding = [(start % step, 0) for start, step in zip(offset, factor, strict=True)]
    return np.pad(labels, padding, constant_values=255)


def count_agreeing_pixels(labels, target, factor):
    cell_indices = [np.arange(length) // step for length, step in zip(labels.shape, factor, strict=True)]
    return np.count_nonzero(target[np.ix_(*cell_indices)] == labels)


@pytest.mark.parametrize("seed", range(12))
def test_cells_are_at_global_multiples_of_factor(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", 8000)
    rng = np.random.default_rng(seed)
    offset = rng.integers(-30, 30, 3).tolist()
    factors = [[(2, 2, 1), (4, 4, 2), (8, 8, 4)], [(3, 2, 2), (7, 5, 3)], [(2, 2, 2), (20, 17, 4)]][seed % 3]
    dtype = ["uint8", "uint16", "uint32", "uint64"][seed % 4]
    labels = generate_speckled_labels((70, 37, 9), seed, dtype)
    options = {"ties": "lowest", "preserve": ["auto", "regions"][seed % 2]}
    destination = tmp_path / "out.precomputed"
    if seed < 6:
        reports = write_pyramid(labels, destination, factors, axis_names="xyz", offset=offset, **options)
    else:
        write_pyramid(labels, destination, [2], axis_names="xyz", offset=offset)
        reports = write_pyramid(destination, None, factors, in_place=True, **options)
    stored_losses = compare(destination, **options)
    for mip, (factor, report, losses) in enumerate(zip(factors, reports, stored_losses, strict=True), 1):
        padded = pad_to_global_cells(labels, offset, factor)
        expected = md.solve(padded, factor, ignore=255, **options)
        scale = open_scale(destination, mip)
        assert scale.domain == ts.downsample(open_scale(destination, 0), factor, "mode").domain
        # Optimal targets may tie, so their objective values are compared.
        agreement = count_agreeing_pixels(padded, scale.read().result(), factor)
        assert agreement == count_agreeing_pixels(padded, expected.target, factor)
        assert (report.preserve, report.n_changed) == (expected.preserve, expected.n_changed)
        assert report.n_lost == losses.n_lost == losses.n_lost_by_matchdown == expected.n_lost
        assert report._foreground_areas == (losses.n_object_pixels, losses.n_target_object_pixels)
        first_centers = np.add(scale.origin, 0.5) * factor - 0.5 - offset
        assert report.grid.offset == tuple(first_centers)


@pytest.mark.parametrize("offset", [1, 2, 3, 7])
def test_shifted_majority_equals_tensorstore_mode(tmp_path, offset):
    labels = np.random.default_rng(offset).integers(1, 4, (150, 9, 5), "u1")
    destination = tmp_path / "out.precomputed"
    options = {"ties": "lowest", "max_changed": 0}
    write_pyramid(labels, destination, [2, 4, 8], axis_names="xyz", offset=[offset] * 3, **options)
    for mip in (1, 2, 3):
        expected = ts.downsample(open_scale(destination, 0), [2**mip] * 3, "mode").read().result()
        np.testing.assert_array_equal(open_scale(destination, mip).read().result(), expected)


@pytest.mark.parametrize(("cropped_count", "expected_lost_count"), [(0, 0), (1, 0), (2, 16)])
def test_compare_uses_voxel_offsets(tmp_path, cropped_count, expected_lost_count):
    labels = np.zeros((15, 15, 15), "u4")
    labels[1::4, 1::4, 1::4] = np.arange(1, 65).reshape(4, 4, 4)
    volume = tmp_path / "volume.precomputed"
    write_pyramid(labels, volume, [2], axis_names="xyz", offset=(1, 1, 1))
    update_info(volume, scales=read_info(volume)["scales"][:1])
    coarse = ts.downsample(open_scale(volume, 0), [2, 2, 2], "max")[cropped_count:]
    scale = {"key": "max", "size": coarse.shape, "voxel_offset": coarse.origin, "resolution": [2, 2, 2]}
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{volume}/", "scale_metadata": scale}
    ts.open(spec, create=True).result()[..., 0].write(coarse).result()
    assert compare(volume)[0].n_lost == expected_lost_count
