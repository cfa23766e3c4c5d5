"""Each storage request of a run fails in turn, and no failure destroys data or publishes wrong levels."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from threading import Lock
from typing import NamedTuple

import pytest

from bucket_stores import (
    LABELS,
    OPTIONS,
    OTHER_OPTIONS,
    RUN_ID,
    WORK_DIRECTORY,
    Store,
    compute_pyramid,
    make_old_levels,
    record_states,
    run_pyramid,
)
from ome_stores import read_directory_tree

SEED = 0
ZARR_2 = Store("0.4", "cells.zarr")
ZARR_3 = Store("0.5", "cells.zarr")
NESTED_ZARR_2 = Store("0.4", "image.zarr/labels/cells", "image.zarr")
NESTED_ZARR_3 = Store("0.5", "image.zarr/labels/cells", "image.zarr")
PRECOMPUTED = Store("precomputed", "cells.precomputed")
OTHER_PRECOMPUTED = Store("precomputed", "copy.precomputed")


class Scenario(NamedTuple):
    source: Store
    destination: Store  # the source, for a run in place
    flag: str | None = None
    has_old_pyramid: bool = True
    unfinished_options: dict | None = None  # of an earlier run, killed just before it published


SCENARIOS = {
    "zarr3-copy": Scenario(ZARR_3, NESTED_ZARR_3, has_old_pyramid=False),
    "zarr3-in-place": Scenario(NESTED_ZARR_3, NESTED_ZARR_3),
    "zarr2-overwrite": Scenario(ZARR_2, NESTED_ZARR_2, "overwrite"),
    "zarr3-overwrite-unfinished": Scenario(ZARR_3, ZARR_3, "overwrite", unfinished_options=OTHER_OPTIONS),
    "zarr2-resume": Scenario(ZARR_2, ZARR_2, "resume", unfinished_options=OPTIONS),
    "precomputed-copy": Scenario(PRECOMPUTED, OTHER_PRECOMPUTED, has_old_pyramid=False),
    "precomputed-in-place": Scenario(PRECOMPUTED, PRECOMPUTED),
    "precomputed-overwrite": Scenario(PRECOMPUTED, OTHER_PRECOMPUTED, "overwrite"),
    "precomputed-overwrite-unfinished": Scenario(
        PRECOMPUTED, OTHER_PRECOMPUTED, "overwrite", has_old_pyramid=False, unfinished_options=OTHER_OPTIONS
    ),
    "precomputed-resume": Scenario(PRECOMPUTED, PRECOMPUTED, "resume", unfinished_options=OPTIONS),
}


class FaultInjector:
    """A hook that fails the request `target` with status 403, and later ones for which `keeps_failing` holds.

    Requests are concurrent, so one is identified by its method, its key and its occurrence, not its index.
    """

    def __init__(self, target=None, keeps_failing=lambda request: False):
        self.target, self.keeps_failing = target, keeps_failing
        self.log, self.has_failed = [], False
        self._counts, self._lock = Counter(), Lock()

    def __call__(self, request):
        if not request.key:  # A client probes the bucket only when it first opens it.
            return None
        name = request.method, RUN_ID.sub("<id>", request.key)
        with self._lock:
            self._counts[name] += 1
            self.log.append((*name, self._counts[name]))
            if self.log[-1] == self.target or (self.has_failed and self.keeps_failing(request)):
                self.has_failed = True
                return 403
        return None


class Experiment:
    """Runs one scenario from its initial objects, and returns the violations that each outcome shows."""

    def __init__(self, server, scenario, directory):
        self.server, self.scenario, self.random = server, scenario, random.Random(SEED)
        self.run = partial(run_pyramid, server, scenario.source, scenario.destination)
        self.keywords = OPTIONS | ({scenario.flag: True} if scenario.flag else {})
        self.expected_pyramid = compute_pyramid(OPTIONS)
        self._pyramid_cache, self._rerun_cache = {}, {}
        self._create_initial_objects(directory)
        self.old_pyramids = self._read_pyramids(self.initial_objects)
        injector = FaultInjector()
        assert self._call(self.initial_objects, injector, self.keywords) is None
        self.requests, self.final_objects = injector.log, server.bucket.copy_objects()

    def check_clean_run(self):
        objects = self.final_objects
        violations = self._check_objects(objects, is_complete=True)
        if self.scenario.unfinished_options:
            objects = self.scenario.destination.normalize_level_paths(objects)
        if leftovers := [key for key in objects if WORK_DIRECTORY in key or RUN_ID.search(key)]:
            violations.append(f"leftovers: {leftovers}")
        return violations

    def check_failed_run(self, injector):
        error = self._call(self.initial_objects, injector, self.keywords)
        objects = self.server.bucket.copy_objects()
        violations = self._check_objects(objects, is_complete=error is None) + self._check_rerun(objects)
        if not injector.has_failed:
            violations.append("request not sent: the run is not deterministic")
        if not isinstance(error, OSError | None):
            violations.append(f"not an OSError: {error!r}")
        return violations

    def check_killed_runs(self):
        self.server.bucket.objects = dict(self.initial_objects)
        states = record_states(self.server, partial(self.run, **self.keywords))
        return {
            (index, *request): self._check_objects(objects, is_complete=False) + self._check_rerun(objects)
            for index, (request, objects) in enumerate(states)
        }

    def _create_initial_objects(self, directory):
        source, destination, _, has_old_pyramid, unfinished_options = self.scenario
        objects = source.create_objects(directory, make_old_levels())
        source_path = source.level_paths[0] if source == destination else source.path
        self.source_objects = {key: objects[key] for key in objects if key.startswith(f"{source_path}/")}
        if source != destination:
            old_levels = make_old_levels(LABELS + 10) if has_old_pyramid else []
            objects |= destination.create_objects(directory, old_levels)
        user_keys = ["notes.txt", f"{destination.path}-backup/1/0"]
        if has_old_pyramid:
            user_keys += [f"{destination.path}/tables/0", f"{destination.level_paths[1]}/measurements.csv"]
        objects |= {key: key.encode() for key in user_keys}
        parent_keys = [key for key in objects if key.startswith(f"{destination.root}/s")]
        self.unrelated_objects = {key: objects[key] for key in user_keys + parent_keys}
        if unfinished_options:
            self.server.bucket.objects = objects
            states = record_states(self.server, partial(self.run, **unfinished_options))
            objects = next(state for request, state in states if request.key == destination.metadata_key)
        self.initial_objects = objects

    def _call(self, objects, hook, keywords):
        """Run on a bucket that holds `objects`, and return the exception or None."""
        self.server.bucket.objects, self.server.hook = dict(objects), hook
        try:
            self.run(**keywords)
        except Exception as error:
            return error
        return None

    def _read_pyramids(self, objects):
        visible = {key: content for key, content in objects.items() if WORK_DIRECTORY not in key}
        state = normalize_objects(visible)
        if state not in self._pyramid_cache:
            self._pyramid_cache[state] = self.scenario.destination.read_pyramids(visible)
        return self._pyramid_cache[state]

    def _check_objects(self, objects, is_complete):
        violations = []
        for name, protected in ("source", self.source_objects), ("unrelated", self.unrelated_objects):
            if changed := [key for key, content in protected.items() if objects.get(key) != content]:
                violations.append(f"{name} keys changed: {changed}")
        for reader, pyramid in self._read_pyramids(objects).items():
            if pyramid != self.expected_pyramid and (is_complete or pyramid != self.old_pyramids[reader]):
                outcome = "success" if is_complete else "failure"
                violations.append(f"wrong {reader} pyramid after {outcome}: {pyramid}")
        return violations

    def _check_rerun(self, objects):
        """Many failures leave the same objects, so each distinct state is rerun once."""
        state = normalize_objects(objects)
        if state not in self._rerun_cache:
            flag = self.random.choice(["resume", "overwrite"])
            self._rerun_cache[state] = [f"rerun with {flag}, {each}" for each in self._rerun(objects, flag)]
        return self._rerun_cache[state]

    def _rerun(self, objects, flag):
        keywords = (self.keywords if flag == "resume" else OPTIONS) | {flag: True}
        error = self._call(objects, FaultInjector(), keywords)
        result = self.server.bucket.copy_objects()
        is_rejected = isinstance(error, ValueError) and "max_changed" in str(error) and result == objects
        if flag == "resume" and is_rejected and self.scenario.unfinished_options == OTHER_OPTIONS:
            # The failed run had not yet replaced the unfinished one, whose options differ.
            return self._rerun(objects, "overwrite")
        if error:
            return [f"error: {error!r}"]
        violations = self._check_objects(result, is_complete=True)
        expected = self.final_objects
        plan = json.loads(objects.get(f"{self.scenario.destination.path}/{WORK_DIRECTORY}/plan.json", "{}"))
        if not violations and (plan.get("owner") or self.scenario.unfinished_options):
            result, expected = map(self.scenario.destination.normalize_level_paths, (result, expected))
        if differences := {key for key, _ in result.items() ^ expected.items()}:
            violations.append(f"keys differ from a clean run's: {sorted(differences)}")
        return violations


def normalize_objects(objects):
    """Return a hashable state without run ids and owner tokens."""
    return frozenset(
        (RUN_ID.sub("<id>", key), RUN_ID.sub("<id>", content.decode("latin-1")))
        for key, content in objects.items()
    )


def assert_no_violations(violations):
    lines = [
        f"{point}: {violation}"
        for point, point_violations in violations.items()
        for violation in point_violations
    ]
    failure_count = sum(map(bool, violations.values()))
    assert violations, "no fault was injected"
    assert not failure_count, "\n".join([f"{failure_count} of {len(violations)} injection points:", *lines])


@pytest.fixture
def experiment(request, s3_server, tmp_path):
    return Experiment(s3_server, SCENARIOS[request.param], tmp_path)


@pytest.mark.parametrize("experiment", SCENARIOS, indirect=True)
def test_run_without_faults_changes_only_its_levels(experiment):
    assert experiment.expected_pyramid not in [
        compute_pyramid(OTHER_OPTIONS),
        *experiment.old_pyramids.values(),
    ]
    assert experiment.check_clean_run() == []


@pytest.mark.parametrize("experiment", SCENARIOS, indirect=True)
def test_store_survives_each_failed_request(experiment):
    assert_no_violations(
        {target: experiment.check_failed_run(FaultInjector(target)) for target in experiment.requests}
    )


@pytest.mark.parametrize("experiment", ["zarr3-overwrite-unfinished", "precomputed-in-place"], indirect=True)
def test_store_survives_failure_of_all_reads_from_each_read_on(experiment):
    """Listing, writing and deleting still succeed, so a cleanup can do damage."""
    injectors = [
        FaultInjector(target, keeps_failing=lambda request: request.method == "GET")
        for target in experiment.requests
        if target[0] == "GET"
    ]
    assert_no_violations({injector.target: experiment.check_failed_run(injector) for injector in injectors})


@pytest.mark.parametrize("experiment", SCENARIOS, indirect=True)
def test_store_survives_kill_before_each_mutation(experiment):
    assert_no_violations(experiment.check_killed_runs())


# Runs the command, and makes the store's files unreadable when the run submits its first task.
UNREADABLE_FILES_SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from matchdown import cli
store, submit = Path(sys.argv[2]), ThreadPoolExecutor.submit
files = [path for path in store.rglob("*") if path.is_file()]
def revoke_and_submit(*arguments, **keywords):
    if any(store.glob(".matchdown-work/*")):
        for path in filter(Path.exists, files):
            path.chmod(0)
    return submit(*arguments, **keywords)
ThreadPoolExecutor.submit = revoke_and_submit
cli.main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("store", [ZARR_2, ZARR_3, PRECOMPUTED], ids=lambda store: store.format)
def test_local_store_is_unchanged_when_its_files_become_unreadable(tmp_path, store):
    # Root reads any file unless it drops these capabilities.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("root cannot drop its capabilities")
    store.create_objects(tmp_path, make_old_levels())
    directory = tmp_path / store.path
    expected = read_directory_tree(directory)
    command = [*prefix, sys.executable, "-c", UNREADABLE_FILES_SCRIPT, "pyramid", directory, "--in-place"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    for path in directory.rglob("*"):
        path.chmod(0o700)
    actual = {
        path: each for path, each in read_directory_tree(directory).items() if path.parts[0] != WORK_DIRECTORY
    }
    assert actual == expected
    assert result.returncode == 1
    assert str(directory) in result.stderr
    assert "Traceback" not in result.stderr
