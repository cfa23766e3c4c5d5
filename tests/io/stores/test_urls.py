"""Stores in a bucket and on the web, on servers that these tests start on loopback."""

import gzip
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import matchdown as md
from matchdown.io.stores import compare, write_pyramid
from ome_stores import STORE_DEFAULTS, assert_levels, generate_speckled_labels, open_levels, write_labels

LABELS = generate_speckled_labels((33, 45))


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    credentials = dict.fromkeys(["ACCESS_KEY_ID", "SECRET_ACCESS_KEY"], "testing") | {"REGION": "us-east-1"}
    files = dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(tmp_path / "absent"))
    for name, value in (
        credentials | files | {"ENDPOINT_URL_S3": endpoint, "EC2_METADATA_DISABLED": "true"}
    ).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    bucket = boto3.resource("s3", endpoint_url=endpoint, region_name="us-east-1").create_bucket(
        Bucket="cells"
    )
    yield bucket
    bucket.objects.delete()
    server.stop()


@pytest.fixture
def server_url(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["a b.zarr", "old.zarr", "cells.precomputed"])
def test_http_store_is_read_only(server_url, tmp_path, name):
    labels = np.where(np.arange(45) < 32, generate_speckled_labels((6, 33, 45)), 0).astype("u4")
    source = write_labels(tmp_path / "in", labels, "0.4" if "old" in name else "0.5", chunks=(6, 16, 16))
    (report,) = write_pyramid(source, tmp_path / name, [2])
    assert compare(f"{server_url}/{name}")[0].n_lost == report.n_lost
    write_pyramid(f"{server_url}/{name}", tmp_path / "down.zarr")
    write_pyramid(tmp_path / name, tmp_path / "local.zarr")
    assert_levels(tmp_path / "down.zarr", [level[:] for level in open_levels(tmp_path / "local.zarr")])
    with pytest.raises(ValueError, match="can only be read"):
        write_pyramid(f"{server_url}/{name}", in_place=True)
    with pytest.raises(FileNotFoundError, match="absent"):
        compare(f"{server_url}/absent")


@pytest.mark.parametrize("suffix", [".gz", ".br"])
def test_compressed_http_chunks_are_not_treated_as_missing(server_url, tmp_path, suffix):
    source = write_labels(
        tmp_path / "in", generate_speckled_labels((6, 33, 45)).astype("u4"), chunks=(6, 16, 16)
    )
    write_pyramid(source, tmp_path / "cells.precomputed", [2])
    write_pyramid(tmp_path / "cells.precomputed", tmp_path / "plain.zarr")
    for chunk in list((tmp_path / "cells.precomputed").glob("*/*")):
        chunk.with_suffix(suffix).write_bytes(gzip.compress(chunk.read_bytes()))
        chunk.unlink()
    if suffix == ".br":
        with pytest.raises(OSError, match=r"compressed as \.br"):
            write_pyramid(f"{server_url}/cells.precomputed", tmp_path / "down.zarr")
    else:
        write_pyramid(f"{server_url}/cells.precomputed", tmp_path / "down.zarr")
        assert_levels(tmp_path / "down.zarr", [level[:] for level in open_levels(tmp_path / "plain.zarr")])


def test_s3_store_supports_upload_in_place_and_download(bucket, tmp_path):
    source, url = write_labels(tmp_path / "in", LABELS, chunks=(16, 32)), "s3://cells/a b/x.zarr"
    write_pyramid(source, url, [3, 6, 12])
    with pytest.raises(FileExistsError):
        write_pyramid(source, url)
    (report,) = write_pyramid(url, factors=[2], in_place=True)
    expected = md.solve(LABELS, 2, **STORE_DEFAULTS)
    np.testing.assert_array_equal(report.target.compute(), expected.target)
    assert compare(url)[0].n_lost == expected.n_lost
    assert {each.key.split("/")[2] for each in bucket.objects.all()} == {"0", "1", "zarr.json"}
    write_pyramid(url, "precomputed://s3://cells/y")
    write_pyramid(url, tmp_path / "down")
    assert_levels(tmp_path / "down", [LABELS, expected.target])
    assert compare("precomputed://s3://cells/y")[0].n_lost == expected.n_lost
    assert sorted(path.name for path in tmp_path.iterdir()) == ["down", "in"]


def test_missing_bucket_is_named_in_error(bucket, tmp_path):
    with pytest.raises(OSError, match=r"s3://absent/x\.zarr"):
        write_pyramid(LABELS, "s3://absent/x.zarr")
