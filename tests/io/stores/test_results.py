"""The stored results of tasks."""

from dataclasses import replace

import numpy as np
import pytest

from matchdown.io.stores._checkpointing.results import find_finished_tasks, read_results, write_result
from matchdown.io.stores._storage.lock import RunLock
from matchdown.io.stores._storage.store_path import MISSING, parse_store_path

PARTS = [b"", b"abc", np.arange(200, dtype="u1")]


@pytest.fixture
def lock(tmp_path):
    lock = RunLock.acquire(parse_store_path(tmp_path), {"run_id": "first"}, MISSING)
    write_result(lock, "read", 0, PARTS)
    return lock


def test_result_round_trips(lock):
    (result,) = read_results(lock, "read", [0])
    assert result.get_parts() == list(map(bytes, PARTS))
    assert find_finished_tasks(lock, "read") == {0}


def test_result_of_another_run_is_not_finished(lock):
    assert find_finished_tasks(replace(lock, run_id="second"), "read") == set()


def test_corrupted_result_is_detected(lock, tmp_path):
    content = (tmp_path / "read/0").read_bytes()
    for corrupted in b"", content[:-1], content[:-1] + bytes([content[-1] ^ 1]):
        (tmp_path / "read/0").write_bytes(corrupted)
        assert find_finished_tasks(lock, "read") == set()
        with pytest.raises(OSError, match="read/0 is missing or corrupt"):
            next(read_results(lock, "read", [0]))
