"""Opening and reading sources: size limits, fork, links, URLs, and servers that deny or fail requests."""

import json
import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from typing import override

import dask.array as da
import distributed
import h5py
import numcodecs
import numpy as np
import pytest
import tensorstore as ts
import zarr

import matchdown as md
from matchdown._chunked.cancellation import CancellationToken
from matchdown._chunked.reader import Reader
from matchdown.io.stores import compare, find_labels, is_store, write_pyramid
from matchdown.io.stores._formats.zarr_common.arrays import open_zarr_array
from matchdown.io.stores._formats.zarr_common.layout import (
    create_array_metadata,
    get_file_shape,
    resize_metadata,
)
from matchdown.io.stores._formats.zarr_common.nodes import read_zarr_node
from matchdown.io.stores._open import open_source
from matchdown.io.stores._storage.store_path import parse_store_path
from ome_stores import write_labels

LABELS = np.arange(1, 9, dtype="u4").reshape(2, 2, 2).repeat(4, 0).repeat(4, 1).repeat(4, 2)
requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


class Handler(SimpleHTTPRequestHandler):
    @override
    def do_GET(self):
        if status := self.server.state.get_status(self.path):
            return super().send_error(status)
        file = Path(self.translate_path(self.path))
        if not (self.headers["Range"] and file.is_file()):
            return super().do_GET()
        content, (first, last) = file.read_bytes(), self.headers["Range"].removeprefix("bytes=").split("-")
        span = slice(int(first), int(last) + 1 if last else None) if first else slice(-int(last), None)
        start, stop, _ = span.indices(len(content))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(content)}")
        self.send_header("Content-Length", str(stop - start))
        self.end_headers()
        return self.wfile.write(content[span])

    @override
    def send_error(self, code, *arguments):
        super().send_error(self.server.state.missing_status if code == 404 else code)

    @override
    def log_request(self, *_):
        self.server.state.paths.append(self.path)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http_server:
        http_server.state = SimpleNamespace(
            url=f"http://127.0.0.1:{http_server.server_port}",
            missing_status=404,
            get_status=lambda _: None,
            paths=[],
        )
        Thread(target=http_server.serve_forever, args=[0.01]).start()
        yield http_server.state
        http_server.shutdown()


@pytest.fixture
def client():
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=1, threads_per_worker=1, processes=False, **options) as client:
        yield client


def read_source(name):
    reader = open_source(name, None, {}).levels[0].open()
    return reader[tuple(slice(0, length) for length in reader.shape)]


def create_empty_store(directory, kind, shape, chunks):
    """Write only metadata, and return the store's path."""
    path = directory / f"source.{kind}"
    if kind == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("labels", shape, "u4", chunks=chunks)
    elif kind in ("zarr2", "zarr3"):
        zarr.create_array(path, shape=shape, chunks=chunks, dtype="u4", zarr_format=int(kind[-1]))
    elif kind == "n5":
        path.mkdir()
        metadata = {"dimensions": shape, "blockSize": chunks, "dataType": "uint32"}
        (path / "attributes.json").write_text(json.dumps(metadata | {"compression": {"type": "raw"}}))
    else:
        (path / "s0").mkdir(parents=True)
        scale = {"key": "s0", "size": shape, "chunk_sizes": [chunks], "resolution": [1] * 3}
        info = {"type": "segmentation", "data_type": "uint32", "num_channels": 1}
        (path / "info").write_text(json.dumps(info | {"scales": [scale | {"encoding": "raw"}]}))
    return path


def run_python(code, directory):
    arguments = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("kind", ["zarr2", "zarr3", "n5", "precomputed", "h5"])
@pytest.mark.parametrize("shape", [(10**6,) * 3, (10**12, 64, 64), (2**32, 64, 64)])
def test_source_with_oversized_shape_is_rejected(tmp_path, kind, shape):
    source = create_empty_store(tmp_path, kind, shape, (64,) * 3)
    with pytest.raises(ValueError, match=r"source\..*exceeds the limit of 2\^50 voxels"):
        write_pyramid(source, tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.parametrize("kind", ["zarr2", "zarr3", "precomputed"])
@pytest.mark.parametrize("length", [8, 5000])
def test_source_with_oversized_chunk_is_rejected(tmp_path, kind, length):
    source = create_empty_store(tmp_path, kind, (length,) * 3, (5000,) * 3)
    with pytest.raises(ValueError, match=r"\(5000, 5000, 5000\).*465\.7 GiB.*limit is 8 GiB"):
        write_pyramid(source, tmp_path / "out.zarr")


def test_n5_source_with_oversized_chunk_is_rejected(tmp_path):
    source = create_empty_store(tmp_path, "n5", (5000,) * 3, (5000,) * 3)
    with pytest.raises(
        (OSError, ValueError), match=r"source\.n5.*(exceeds maximum chunk size|limit is 8 GiB)"
    ):
        write_pyramid(source, tmp_path / "out.zarr")


@pytest.mark.parametrize("function", [md.downsample, md.solve])
@pytest.mark.parametrize("library", ["zarr", "tensorstore"])
@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"shape": (5000,) * 3, "chunks": (5000,) * 3}, "a chunk of shape"),
        ({"shape": (10**6,) * 3, "chunks": (64,) * 3}, "exceeds the limit"),
        ({"shape": (5000,) * 3, "chunks": (2,) * 3, "shards": (2000,) * 3}, "the index of a shard"),
    ],
)
def test_oversized_stored_array_is_rejected(tmp_path, function, library, layout, message):
    array = zarr.create_array(tmp_path, dtype="u4", **layout)
    if library == "tensorstore":
        array = ts.open({"driver": "zarr3", "kvstore": tmp_path.as_uri()}).result()
    with pytest.raises(ValueError, match=message):
        function(array, 2)


def test_compare_with_oversized_chunk_in_coarser_level_is_rejected(tmp_path):
    write_pyramid(LABELS, tmp_path / "a.zarr", [2])
    zarr.create_array(tmp_path / "a.zarr/1", shape=(4,) * 3, chunks=(5000,) * 3, dtype="u4", overwrite=True)
    with pytest.raises(ValueError, match=r"a\.zarr/1 needs 465\.7 GiB"):
        compare(tmp_path / "a.zarr")


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_chunk_beyond_address_space_limit_raises_memory_error(tmp_path):
    zarr.create_array(tmp_path, shape=(1024,) * 3, chunks=(1024,) * 3, dtype="u8")
    code = """
import resource, zarr, dask.array, matchdown
array = zarr.open_array(".")
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
try:
    matchdown.solve(array, 2)
except MemoryError as error:
    print(error)
"""
    assert "needs 8.0 GiB when decoded, which this process cannot allocate" in run_python(code, tmp_path)


def test_large_volume_with_large_shards_is_opened(tmp_path):
    shape = (5293, 356400, 515892)
    zarr.create_array(tmp_path, shape=shape, chunks=(64,) * 3, shards=(2048,) * 3, dtype="u8")
    reader = open_source(tmp_path, None, {}).levels[0].open()
    assert (reader.shape, reader.chunks) == (shape, (64,) * 3)


@pytest.mark.parametrize(
    ("shards", "expected"), [((2048,) * 3, (512,) * 3), ((256, 512, 512), (256, 512, 512))]
)
def test_shards_of_new_level_are_reduced_only_above_limit(shards, expected):
    array = zarr.create_array({}, shape=(10240,) * 3, chunks=(64,) * 3, shards=shards, dtype="u8")
    metadata = resize_metadata(array.metadata.to_dict(), (5120,) * 3)
    assert get_file_shape(metadata) == expected


def test_transposed_shards_of_new_level_hold_whole_chunks():
    metadata = create_array_metadata(3, np.dtype("u8"), (3000, 5000, 7000)) | {"shape": [10**5] * 3}
    sharding = {"chunk_shape": [50, 70, 30], "codecs": metadata["codecs"]}
    metadata["codecs"] = [
        {"name": "transpose", "configuration": {"order": [1, 2, 0]}},
        {"name": "sharding_indexed", "configuration": sharding},
    ]
    spec = {"driver": "zarr3", "kvstore": "memory://", "metadata": resize_metadata(metadata, (50000,) * 3)}
    layout = ts.open(spec, create=True).result().chunk_layout
    assert layout.read_chunk.shape == (30, 50, 70)
    assert 8 * np.prod(layout.write_chunk.shape) <= 1 << 30


FORK_SCRIPT = """
import os, numpy as np, tensorstore as ts, matchdown as md
labels = np.eye(8, dtype="u1")
def write(name):
    from matchdown.io import stores
    return stores.write_pyramid(labels, name, [2])
{parent}
if not (pid := os.fork()):
    try:
        {child}
        print("completed", flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
assert os.waitpid(pid, 0)[1] == 0
"""


@requires_fork
@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("write('a.zarr')", "write('b.zarr')"),
        ("(report,) = write('a.zarr')", "report.target.compute(scheduler='synchronous')"),
        ("array = ts.array(labels); array.read().result()", "write('b.zarr')"),
        ("array = ts.array(labels); array.read().result()", "md.downsample(array, 2)"),
    ],
)
def test_forked_child_raises_if_parent_used_tensorstore(tmp_path, parent, child):
    assert '"spawn" or "forkserver"' in run_python(FORK_SCRIPT.format(parent=parent, child=child), tmp_path)


@requires_fork
@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("import matchdown.io.stores._open", "write('b.zarr')"),
        ("write('a.zarr')", "md.downsample(labels, 2)"),
    ],
)
def test_forked_child_works_if_only_one_process_uses_tensorstore(tmp_path, parent, child):
    assert run_python(FORK_SCRIPT.format(parent=parent, child=child), tmp_path) == "completed\n"


@pytest.fixture
def linked_file(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as part, h5py.File(tmp_path / "main.h5", "w") as main:
        part["data"] = part["group/data"] = LABELS
        main["data"] = main["group/data"] = np.full_like(LABELS, 77)
        main["external"] = main["links/only"] = h5py.ExternalLink("part.h5", "/data")
        main["external_group"] = h5py.ExternalLink("part.h5", "/group")
        main["soft"] = h5py.SoftLink("/external")
        main["dangling"] = h5py.ExternalLink("absent.h5", "/data")
    return tmp_path / "main.h5"


@pytest.mark.parametrize("key", ["external", "soft", "external_group", "external_group/data", "links"])
def test_hdf5_link_on_cluster_opens_named_dataset(client, linked_file, tmp_path, key):
    write_pyramid(linked_file / key, tmp_path / "out.zarr", [2], scheduler=client.scheduler.address)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr/0"), LABELS)


def test_dangling_hdf5_link_is_named(linked_file):
    with pytest.raises(FileNotFoundError, match=r"link to absent\.h5/data"):
        read_source(linked_file / "dangling")


@pytest.mark.parametrize("on_cluster", [False, True])
def test_persisted_dask_array_is_read(client, tmp_path, on_cluster):
    source = (da.from_array(LABELS, chunks=4) + 1).persist()
    write_pyramid(
        source, tmp_path / "out.zarr", [2], scheduler=client.scheduler.address if on_cluster else None
    )
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr/0"), LABELS + 1)


@pytest.mark.parametrize("name", ["my data", "100%20", "é#?"])
@pytest.mark.parametrize("scheme", ["file", "http"])
def test_percent_encoded_url_names_decoded_directory(server, tmp_path, scheme, name):
    image = tmp_path / name / "image.zarr"
    write_pyramid(LABELS, (image / "labels/my cells").as_uri(), [2])
    assert [path.name for path in tmp_path.iterdir()] == [name]
    zarr.open_group(image, mode="a")
    zarr.open_group(image / "labels", mode="a").attrs["ome"] = {"version": "0.5", "labels": ["my cells"]}
    url = image.as_uri() if scheme == "file" else image.as_uri().replace(tmp_path.as_uri(), server.url)
    (label_image,) = find_labels(url)
    assert is_store(url)
    assert is_store(label_image)
    np.testing.assert_array_equal(read_source(label_image), LABELS)


@pytest.mark.parametrize("kind", ["precomputed", "zarr2", "zarr3", "ome2", "ome3", "n5"])
def test_store_is_read_if_server_denies_missing_keys(server, tmp_path, kind):
    server.missing_status, path = 403, tmp_path / f"a.{kind}"
    if kind.startswith("zarr"):
        zarr.create_array(path, data=LABELS, zarr_format=int(kind[-1]))
        (path / ".zattrs").unlink(missing_ok=True)
    elif kind == "n5":
        spec = {"driver": "n5", "kvstore": path.as_uri()}
        ts.open(spec, create=True, shape=LABELS.shape, dtype="uint32").result().write(LABELS.T).result()
    elif kind == "ome2":
        write_labels(path, LABELS, "0.4")
    else:
        write_pyramid(LABELS, path, [2])
    write_pyramid(f"{server.url}/{path.name}", tmp_path / "remote.zarr", [2])
    write_pyramid(path, tmp_path / "local.zarr", [2])
    for level in "01":
        expected = zarr.open_array(tmp_path / "local.zarr" / level)
        np.testing.assert_array_equal(zarr.open_array(tmp_path / "remote.zarr" / level), expected)


def test_optional_groups_are_skipped_only_if_server_denies_missing_keys(server, tmp_path):
    zarr.open_group(tmp_path / "series.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    for name in "01":
        zarr.open_group(tmp_path / "series.zarr" / name, attributes={"ome": {"version": "0.5"}})
    zarr.open_group(tmp_path / "series.zarr/1/labels", attributes={"ome": {"labels": ["cells"]}})
    server.missing_status, url = 403, f"{server.url}/series.zarr"
    assert find_labels(url) == [f"{url}/1/labels/cells"]
    server.missing_status, server.get_status = 404, lambda path: "/1/labels/" in path and 403
    with pytest.raises(PermissionError, match="1/labels"):
        find_labels(url)


def test_precomputed_url_requests_no_other_metadata(server, tmp_path):
    write_pyramid(LABELS, tmp_path / "a.precomputed", [2])
    assert len(compare(f"precomputed://{server.url}/a.precomputed")) == 1
    assert {path for path in server.paths if path.count("/") < 3} == {"/a.precomputed/info"}


def test_store_without_readable_metadata_raises_permission_error(server):
    server.missing_status = 403
    with pytest.raises(PermissionError, match=f"{server.url}/absent.*403"):
        compare(f"{server.url}/absent")


def test_denied_attributes_are_an_error_if_server_reports_missing_keys(server, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, zarr_format=2)
    server.get_status = lambda path: path.endswith(".zattrs") and 403
    with pytest.raises(PermissionError, match=r"\.zattrs"):
        read_source(f"{server.url}/a.zarr")


def test_denied_key_on_writable_store_is_not_skipped(monkeypatch, server, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, zarr_format=2)
    server.missing_status, directory = 403, parse_store_path(f"{server.url}/a.zarr")
    monkeypatch.setattr(type(directory), "is_writable", True)
    with pytest.raises(PermissionError, match=r"zarr\.json"):
        read_zarr_node(directory)


# TensorStore has no LZMA.
@pytest.mark.parametrize("compressor", [numcodecs.Zstd(), numcodecs.LZMA()])
@pytest.mark.parametrize(("status", "error_type"), [(403, PermissionError), (400, OSError)])
def test_failed_chunk_read_names_url(server, tmp_path, compressor, status, error_type):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, zarr_format=2, compressors=compressor)
    server.get_status = lambda path: path.endswith("0.0.0") and status
    with pytest.raises(error_type, match=f"of the labels in {server.url}/a.zarr: .*{status}"):
        read_source(f"{server.url}/a.zarr")


def test_corrupt_chunk_error_names_store(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", data=LABELS)
    (tmp_path / "a.zarr/c/0/0/0").write_bytes(b"damaged")
    for source in (array, tmp_path / "a.zarr", open_zarr_array(parse_store_path(tmp_path / "a.zarr"), 3)):
        with pytest.raises(OSError, match=r"of the labels in \S*a\.zarr"):
            read_source(source)


@pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr")
@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2, "compressors": numcodecs.Zstd(checksum=True)},
        {"zarr_format": 2, "filters": numcodecs.Delta("u4")},
        {"shards": (8, 8, 8), "compressors": {"name": "numcodecs.lzma", "configuration": {}}},
    ],
)
def test_remote_array_with_zarr_python_codec_is_read(server, tmp_path, layout):
    labels = np.where(LABELS > 2, LABELS, 0)
    zarr.create_array(tmp_path / "a.zarr", data=labels, chunks=(4, 4, 4), **layout)
    write_pyramid(f"{server.url}/a.zarr", tmp_path / "out.zarr", [2])
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr/0"), labels)
    reader = open_source(f"{server.url}/a.zarr", None, {}).levels[0].open()
    np.testing.assert_array_equal(reader[4:8, 0:4, 0:4], labels[4:8, 0:4, 0:4])


def test_unknown_codec_is_named(server, tmp_path):
    metadata = create_array_metadata(2, LABELS.dtype, (8, 8, 8)) | {"shape": [8] * 3}
    (tmp_path / ".zarray").write_text(json.dumps(metadata | {"compressor": {"id": "absent-codec"}}))
    with pytest.raises(ValueError, match=f"cannot open {server.url}.*absent-codec"):
        read_source(server.url)


@pytest.mark.parametrize("successful_count", [0, 1])
def test_open_zarr_after_io_error_does_not_fall_back(server, tmp_path, successful_count):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS)
    statuses = iter([None] * successful_count + [400])
    server.get_status = lambda _: next(statuses, None)
    with pytest.raises(OSError, match=r"a\.zarr.*400"):
        open_zarr_array(parse_store_path(f"{server.url}/a.zarr"), 3)


@pytest.mark.parametrize("compressor", [numcodecs.Zstd(), numcodecs.LZMA()])
def test_retried_chunk_read_is_cancelled(server, tmp_path, compressor):
    zarr.create_array(tmp_path / "a.zarr", data=LABELS, zarr_format=2, compressors=compressor)
    reader = Reader(open_zarr_array(parse_store_path(f"{server.url}/a.zarr"), 2))
    server.get_status = lambda _: 503
    with CancellationToken(timeout=0).activate(), pytest.raises(KeyboardInterrupt):
        reader[0:8, 0:8, 0:8]
    server.get_status = lambda _: None
    np.testing.assert_array_equal(reader[0:8, 0:8, 0:8], LABELS)
