"""During an outage of the server, retries are bounded and a signal ends the command."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from threading import Event

import pytest

from bucket_stores import OPTIONS, Store, compute_pyramid, make_old_levels, run_pyramid
from matchdown.io.stores import write_pyramid
from matchdown.io.stores._storage import kvstore

STORE = Store("0.5", "cells.zarr")
START_TIMEOUT_SECONDS = 120
# Shorter than the default retries, so a command that waits for them exceeds it.
EXIT_TIMEOUT_SECONDS = 15
MAX_RETRIES = 2
# A background job of a shell inherits an ignored SIGINT.
COMMAND_SCRIPT = """
import signal
from matchdown import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.main()
"""


class Outage:
    """A hook under which the server is down from the first request for a chunk by the method `trigger`."""

    def __init__(self, server, mode, trigger):
        self.server, self.mode, self.trigger = server, mode, trigger
        self.started, self.ended, self.request_counts = Event(), Event(), Counter()

    def __call__(self, request):
        is_trigger = request.method == self.trigger and STORE.is_chunk(request.key)
        if self.ended.is_set() or not (is_trigger or self.started.is_set()):
            return None
        self.request_counts[request] += 1
        if self.mode == "stop":
            self.server.stop()
        self.started.set()
        if self.mode == "hang":
            self.ended.wait()
        return 500


@pytest.fixture
def start_outage(s3_server, tmp_path):
    s3_server.bucket.objects = STORE.create_objects(tmp_path, make_old_levels())
    outages = []

    def install_hook(mode, operation):
        s3_server.hook = Outage(s3_server, mode, "PUT" if operation == "s3-write" else "GET")
        outages.append(s3_server.hook)
        return s3_server.hook

    yield install_hook
    for outage in outages:
        outage.ended.set()


def get_url(server, operation):
    prefix = f"{server.endpoint}/" if operation == "http-read" else "s3://"
    return f"{prefix}{server.bucket.name}/{STORE.path}"


def assert_store_recovers(server):
    assert STORE.read_pyramids(server.bucket.copy_objects()) == {
        "direct": [level.tolist() for level in make_old_levels()]
    }
    run_pyramid(server, STORE, STORE, **OPTIONS, overwrite=True)
    assert STORE.read_pyramids(server.bucket.copy_objects()) == {"direct": compute_pyramid(OPTIONS)}


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
@pytest.mark.parametrize("mode", ["error", "stop", "hang"])
@pytest.mark.parametrize("operation", ["http-read", "s3-write"])
def test_command_exits_on_signal_during_outage(
    s3_server, start_s3_server, start_outage, tmp_path, operation, mode, signal_number
):
    outage = start_outage(mode, operation)
    destination = tmp_path / "copy.zarr" if operation == "http-read" else "--in-place"
    arguments = ["pyramid", get_url(s3_server, operation), destination, "--factors", "2"]
    command = [sys.executable, "-c", COMMAND_SCRIPT, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert outage.started.wait(START_TIMEOUT_SECONDS)
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=EXIT_TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode in (128 + signal_number, -signal_number), stderr
    assert "Traceback" not in stderr
    assert_store_recovers(start_s3_server())


@pytest.mark.parametrize("mode", ["error", "stop"])
@pytest.mark.parametrize("operation", ["http-read", "s3-read", "s3-write"])
def test_error_names_url_after_bounded_retries(
    s3_server, start_s3_server, start_outage, monkeypatch, tmp_path, operation, mode
):
    policy = {"max_retries": MAX_RETRIES, "initial_delay": "1ms", "max_delay": "2ms"}
    for name, value in policy.items():
        monkeypatch.setitem(kvstore.RETRY_POLICY, name, value)
    outage, url = start_outage(mode, operation), get_url(s3_server, operation)
    keywords = {"in_place": True} if operation == "s3-write" else {"destination": tmp_path / "copy.zarr"}
    with pytest.raises(OSError, match=re.escape(url)):
        write_pyramid(url, factors=[2], threads=1, **keywords, **OPTIONS)
    chunk_counts = [count for request, count in outage.request_counts.items() if STORE.is_chunk(request.key)]
    assert 1 <= max(chunk_counts) <= 1 + MAX_RETRIES
    assert_store_recovers(start_s3_server())


@pytest.mark.parametrize("operation", ["s3-read", "s3-write"])
def test_run_succeeds_after_transient_error(s3_server, start_outage, monkeypatch, operation):
    monkeypatch.setitem(kvstore.RETRY_POLICY, "initial_delay", "1ms")
    outage = start_outage("error", operation)

    def fail_once(request):
        if status := outage(request):
            outage.ended.set()
        return status

    s3_server.hook = fail_once
    run_pyramid(s3_server, STORE, STORE, **OPTIONS)
    assert outage.started.is_set()
    assert STORE.read_pyramids(s3_server.bucket.copy_objects()) == {"direct": compute_pyramid(OPTIONS)}
