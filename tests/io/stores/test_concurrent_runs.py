"""A run that another has taken over fails, and changes nothing.

Each run has a server of its own, which holds its requests, so the interleaving is deterministic.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import numpy as np
import pytest

from bucket_stores import (
    LABELS,
    OPTIONS,
    OTHER_OPTIONS,
    WORK_DIRECTORY,
    Store,
    compute_pyramid,
    make_old_levels,
    record_states,
    run_pyramid,
)

TIMEOUT_SECONDS = 60
ZARR = Store("0.5", "image.zarr/labels/cells", "image.zarr")
PRECOMPUTED = Store("precomputed", "cells.precomputed")
# The source, the destination, and whether the destination has a pyramid.
LAYOUTS = {
    "zarr-copy": (Store("0.5", "cells.zarr"), ZARR, False),
    "zarr-in-place": (ZARR, ZARR, True),
    "precomputed-overwrite": (Store("precomputed", "source.precomputed"), PRECOMPUTED, True),
}
REQUEST_FILTERS = {
    "task-result": lambda store, request: request.method == "PUT" and "/solve/" in request.key,
    "chunk-write": lambda store, request: request.method == "PUT" and is_coarse_chunk(store, request.key),
    "publication": lambda store, request: request == ("PUT", store.metadata_key),
    "deletion": lambda store, request: request.method == "DELETE",
}


def is_coarse_chunk(store, key):
    return store.is_chunk(key) and not key.startswith((f"{store.path}/0", f"{store.path}/1_1_1"))


class SuspendedRun:
    """A run whose requests are held in flight, from the first for which `is_trigger` holds."""

    def __init__(self, server, run, is_trigger):
        self._is_trigger, self._suspended, self._released = is_trigger, Event(), Event()
        self.held_keys = set()
        self._executor, server.hook = ThreadPoolExecutor(1), self._hold_request
        self._future = self._executor.submit(run, server)
        self._future.add_done_callback(lambda future: self._suspended.set())

    def __enter__(self):
        assert self._suspended.wait(TIMEOUT_SECONDS)
        assert not self._future.done(), f"the run ended before the trigger: {self._future.exception()!r}"
        return self

    def __exit__(self, *exception_info):
        self._released.set()
        self._executor.shutdown()

    def run_to_end(self):
        """Release the requests, and return the run's exception or None."""
        self._released.set()
        return self._future.exception(TIMEOUT_SECONDS)

    def _hold_request(self, request):
        if self._is_trigger(request):
            self._suspended.set()
        if self._suspended.is_set():
            if not self._released.is_set():
                self.held_keys.add(request.key)
            self._released.wait(TIMEOUT_SECONDS)


class Race:
    """The stores of one layout in a bucket, and the runs on them."""

    def __init__(self, start_server, directory, layout, labels=LABELS):
        self.start_server, self.labels = start_server, labels
        self.source, self.destination, has_old_pyramid = LAYOUTS[layout]
        self.bucket = start_server().bucket
        self.bucket.objects = self.source.create_objects(directory, make_old_levels(labels), labels.shape)
        if self.source != self.destination:
            old_levels = make_old_levels(labels + 10) if has_old_pyramid else []
            self.bucket.objects |= self.destination.create_objects(directory, old_levels, labels.shape)

    def run(self, server=None, **keywords):
        run_pyramid(server or self.start_server(), self.source, self.destination, **keywords)

    def suspend_run(self, trigger, **keywords):
        is_trigger = partial(REQUEST_FILTERS[trigger], self.destination)
        return SuspendedRun(self.start_server(), partial(self.run, **keywords), is_trigger)

    def compute_final_objects(self, **keywords):
        """Return what a run leaves if it is alone, and restore the bucket."""
        initial_objects = self.bucket.copy_objects()
        self.run(**keywords)
        final_objects, self.bucket.objects = self.bucket.copy_objects(), initial_objects
        return final_objects

    def kill_run(self, **keywords):
        """Leave an unfinished run that has not stored its solution."""
        server = self.start_server()
        states = record_states(server, partial(self.run, server, **keywords))
        is_trigger = partial(REQUEST_FILTERS["task-result"], self.destination)
        self.bucket.objects = next(objects for request, objects in states if is_trigger(request))

    def assert_final_state(self, options, expected_objects, late_keys=frozenset()):
        """`late_keys` were in flight, and may have landed outside the published levels."""
        objects = self.bucket.copy_objects()
        for reader, pyramid in self.destination.read_pyramids(objects).items():
            assert pyramid == compute_pyramid(options, self.labels), reader
        actual, expected = map(self.destination.normalize_level_paths, (objects, expected_objects))
        assert {key for key, _ in actual.items() ^ expected.items()} <= late_keys
        assert [key for key in objects if WORK_DIRECTORY in key] == []


@pytest.fixture(params=LAYOUTS)
def race(request, start_s3_server, tmp_path):
    return Race(start_s3_server, tmp_path, request.param)


@pytest.mark.parametrize("trigger", REQUEST_FILTERS)
def test_run_fails_after_overwriting_run_has_finished(race, trigger):
    expected_objects = race.compute_final_objects(**OTHER_OPTIONS, overwrite=True)
    with race.suspend_run(trigger, **OPTIONS, overwrite=True) as first:
        race.run(**OTHER_OPTIONS, overwrite=True)
        error = first.run_to_end()
    race.assert_final_state(OTHER_OPTIONS, expected_objects, first.held_keys)
    assert isinstance(error, OSError)


@pytest.mark.parametrize("second_trigger", ["chunk-write", "publication"])
@pytest.mark.parametrize("trigger", REQUEST_FILTERS)
def test_run_fails_while_overwriting_run_is_writing(race, trigger, second_trigger):
    expected_objects = race.compute_final_objects(**OTHER_OPTIONS, overwrite=True)
    old_pyramid = race.destination.read_pyramids(race.bucket.objects)["direct"]
    with (
        race.suspend_run(trigger, **OPTIONS, overwrite=True) as first,
        race.suspend_run(second_trigger, **OTHER_OPTIONS, overwrite=True) as second,
    ):
        error = first.run_to_end()
        for reader, pyramid in race.destination.read_pyramids(race.bucket.copy_objects()).items():
            assert pyramid in (old_pyramid, compute_pyramid(OPTIONS)), reader
        assert second.run_to_end() is None
    race.assert_final_state(OTHER_OPTIONS, expected_objects)
    assert isinstance(error, OSError)


def test_late_chunk_write_does_not_fill_chunk_that_overwriting_run_left_empty(start_s3_server, tmp_path):
    labels = np.zeros((4, 16), "uint32")
    labels[0, 0], labels[:, 8:] = 3, 1
    assert np.count_nonzero(np.array(compute_pyramid(OTHER_OPTIONS, labels)[1])[:, :4]) == 0
    race = Race(start_s3_server, tmp_path, "zarr-copy", labels)
    expected_objects = race.compute_final_objects(**OTHER_OPTIONS)
    with race.suspend_run("chunk-write", **OPTIONS) as first:
        race.run(**OTHER_OPTIONS, overwrite=True)
        error = first.run_to_end()
    race.assert_final_state(OTHER_OPTIONS, expected_objects, first.held_keys)
    assert isinstance(error, OSError)


@pytest.mark.parametrize("trigger", REQUEST_FILTERS)
def test_resumed_run_fails_after_second_resumed_run_has_finished(race, trigger):
    expected_objects = race.compute_final_objects(**OPTIONS, overwrite=True)
    race.kill_run(**OPTIONS, overwrite=True)
    with race.suspend_run(trigger, **OPTIONS, resume=True) as first:
        race.run(**OPTIONS, resume=True)
        error = first.run_to_end()
    race.assert_final_state(OPTIONS, expected_objects)
    assert isinstance(error, OSError)
