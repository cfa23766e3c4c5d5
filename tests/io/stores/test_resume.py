"""Runs in place, and runs that are stopped at any moment."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from unittest.mock import Mock

import numpy as np
import pytest
import zarr

import matchdown as md
from matchdown._chunked import blocks, estimate, tasks
from matchdown._chunked.tasks import Job
from matchdown.io.stores import is_store, write_pyramid
from matchdown.io.stores._checkpointing.executor import CheckpointingExecutor
from matchdown.io.stores._storage.store_path import StorePath
from ome_stores import (
    STORE_DEFAULTS,
    assert_levels,
    generate_speckled_labels,
    open_levels,
    read_directory_tree,
    write_image,
    write_labels,
)

LABELS = generate_speckled_labels((48, 80))
OLD_LEVELS = [LABELS, LABELS[::2, ::2], LABELS[::4, ::4], LABELS[::8, ::8]]
NEW_LEVELS = [LABELS, *md.pyramid(LABELS, [2, 4], **STORE_DEFAULTS)]
# Runs the command, and sends itself a signal before the `nth` write to a path that contains `text`.
SIGNAL_SCRIPT = """
import itertools, os, sys
from matchdown import cli
from matchdown._chunked import blocks
from matchdown.io.stores._storage.store_path import StorePath
blocks.BLOCK_BYTES, write, seen = 1024, StorePath.write_if_equal, itertools.count(1)
number, text, nth, *sys.argv[1:] = sys.argv[1:]
def signal_and_write(directory, writes, **options):
    writes = list(writes)
    if any(text in str(directory / key) for key, *_ in writes) and next(seen) == int(nth):
        os.kill(os.getpid(), int(number))
    return write(directory, writes, **options)
StorePath.write_if_equal = signal_and_write
cli.main()
"""


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1024)


@pytest.fixture
def summarized_boxes(monkeypatch):
    boxes = []
    summarize_block = Job.summarize_block

    def record_box(job, extent_groups, audited_cells, token, box, block):
        boxes.append(box)
        return summarize_block(job, extent_groups, audited_cells, token, box, block)

    monkeypatch.setattr(Job, "summarize_block", record_box)
    return boxes


def write_old_pyramid(directory, version="0.5"):
    stored = [(level, {"scale": [2**n] * 2}) for n, level in enumerate(OLD_LEVELS)]
    return write_image(directory / "cells", version, "yx", stored, {"image-label": {}}, chunks=(16, 16))


def install_interrupt(patch, nth, after=lambda: None):
    """Call `after` each change to a store, and raise `KeyboardInterrupt` instead of the `nth` change."""
    changes = count(1)

    write = StorePath.write_if_equal

    def write_or_interrupt(*arguments, **options):
        if next(changes) == nth:
            raise KeyboardInterrupt
        generations = write(*arguments, **options)
        after()
        return generations

    patch.setattr(StorePath, "write_if_equal", write_or_interrupt)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_reader_finds_complete_pyramid_after_each_write(tmp_path, monkeypatch, version):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 20)
    root = zarr.create_group(tmp_path / "root", zarr_format=3 if version == "0.5" else 2).store.root
    store, visible_pyramids = write_old_pyramid(root, version), []
    zarr.consolidate_metadata(root)
    source_file_versions = {
        path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (store / "s0").rglob("*")
    }

    def record_visible_pyramid():
        for group in (zarr.open_group(store, mode="r"), zarr.open_group(root, mode="r")["cells"]):
            datasets = group.attrs.get("ome", group.attrs)["multiscales"][0]["datasets"]
            visible_levels = [group[entry["path"]][...].tolist() for entry in datasets[1:]]
            visible_pyramids.append(
                [[level.tolist() for level in pyramid[1:]] for pyramid in (OLD_LEVELS, NEW_LEVELS)].index(
                    visible_levels
                )
            )

    install_interrupt(monkeypatch, None, record_visible_pyramid)
    write_pyramid(store, factors=[2, 4], in_place=True, threads=1)
    assert (visible_pyramids[0], visible_pyramids[-2:]) == (0, [1, 1])
    assert [path.name for path in sorted(store.iterdir()) if path.is_dir()] == ["s0", "s1", "s2"]
    assert sorted(zarr.open_group(root, mode="r")["cells"]) == ["s0", "s1", "s2"]
    assert source_file_versions == {
        path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (store / "s0").rglob("*")
    }
    assert len({level.metadata.to_dict().get("dimension_separator") for level in open_levels(store)}) == 1


@pytest.mark.parametrize("mode", ["in place", "over", "new"])
def test_resume_after_any_interrupt_gives_identical_store(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8192)
    source, initial_directory, run_directory = (
        write_old_pyramid(tmp_path / "source"),
        tmp_path / "start",
        tmp_path / "work",
    )
    initial_directory.mkdir()
    if mode != "new":
        write_pyramid(source, initial_directory / "cells", [3, 6, 12])
    arguments = [run_directory / "cells", None] if mode == "in place" else [source, run_directory / "cells"]
    options = {"factors": [2, 4], "in_place": mode == "in place", "overwrite": mode == "over", "threads": 1}
    stores = []
    for nth in count(1, {"in place": 3, "over": 8, "new": 4}[mode]):
        shutil.copytree(initial_directory, run_directory)
        try:
            with monkeypatch.context() as patch:
                install_interrupt(patch, nth)
                write_pyramid(*arguments, **options)
            break
        except KeyboardInterrupt:
            write_pyramid(*arguments, **options, resume=True)
        stores.append(read_directory_tree(run_directory))
        shutil.rmtree(run_directory)
    assert_levels(run_directory / "cells", NEW_LEVELS)
    assert len(stores) > 5
    assert [nth for nth, store in enumerate(stores, 1) if store != read_directory_tree(run_directory)] == []


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("name", "text", "nth"),
    [
        ("KILL", "read/", 12),
        ("KILL", "merge-1/", 2),
        ("KILL", "solve/", 2),
        ("KILL", "write-1/", 2),
        ("KILL", "move-", 1),
        ("TERM", "read/", 5),
    ],
)
def test_resume_after_kill_skips_finished_blocks(tmp_path, summarized_boxes, name, text, nth):
    store, signal_number = write_old_pyramid(tmp_path / "killed"), getattr(signal, f"SIG{name}")
    # The copy keeps the modification times, which are part of the published checksum.
    reference_store = shutil.copytree(store, tmp_path / "whole/cells")
    arguments = [int(signal_number), text, nth, "pyramid", store, "--in-place", "--factors", 2, 4, "-j", 1]
    process = subprocess.run(
        [sys.executable, "-c", SIGNAL_SCRIPT, *map(str, arguments)], capture_output=True, text=True
    )
    assert (process.returncode, "--resume" in process.stderr) == {
        "KILL": (-signal_number, False),
        "TERM": (143, True),
    }[name]
    finished_count = len(list(store.glob(".matchdown-work/read/*[0-9]")))
    write_pyramid(store, factors=[2, 4], in_place=True, resume=True)
    assert finished_count >= 4
    assert finished_count + len(summarized_boxes) == 15
    write_pyramid(reference_store, factors=[2, 4], in_place=True)
    assert read_directory_tree(store) == read_directory_tree(reference_store)


def test_unfinished_run_is_not_a_store_and_rejects_other_options(tmp_path, monkeypatch):
    source, destination = write_labels(tmp_path / "in", LABELS, chunks=(16, 16)), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        install_interrupt(patch, 20)
        write_pyramid(source, destination, [2, 4, 8], threads=1)
    assert not is_store(destination)
    with pytest.raises(FileExistsError, match="unfinished run"):
        write_pyramid(source, destination, [2, 4, 8])
    with pytest.raises(ValueError, match="differs in its kappa and factors"):
        write_pyramid(source, destination, [2, 4], kappa=0.5, resume=True)
    write_pyramid(source, destination, [2, 4], overwrite=True)
    assert_levels(destination, NEW_LEVELS)
    assert sorted(path.name for path in destination.iterdir()) == ["0", "1", "2", "zarr.json"]


@pytest.mark.parametrize(
    ("preserve", "message"),
    [("regions", "too many contested regions"), ("auto", r"level with factor \(2, 2\) needs")],
)
def test_memory_estimate_fails_before_reading_all_blocks(
    tmp_path, monkeypatch, summarized_boxes, capsys, preserve, message
):
    monkeypatch.setattr(estimate, "MIN_BLOCKS_TO_ESTIMATE", 64)
    monkeypatch.setattr(tasks, "MAX_SUMMARY_BYTES", 30_000)
    zarr.create_array(
        tmp_path / "in",
        data=np.random.default_rng(0).integers(99, size=(160, 160), dtype="u4"),
        chunks=(16, 16),
    )
    with pytest.raises(ValueError, match=message):
        write_pyramid(tmp_path / "in", tmp_path / "out", [2], progress=True, preserve=preserve)
    assert "The central step will need about" in capsys.readouterr().err
    assert len(summarized_boxes) <= 16
    assert not (tmp_path / "out").exists()


def test_plan_preserves_shifted_grids(tmp_path, monkeypatch):
    labels = np.random.default_rng(0).integers(5, size=(21, 18), dtype="u1")
    arguments = {"factors": [2, 4], "offset": (3, 5)}
    expected_reports = write_pyramid(labels, tmp_path / "expected.precomputed", **arguments)
    with monkeypatch.context() as patch:
        patch.setattr(CheckpointingExecutor, "assemble_level", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            write_pyramid(labels, tmp_path / "out.precomputed", **arguments)
    reports = write_pyramid(labels, tmp_path / "out.precomputed", **arguments, resume=True)
    for report, expected in zip(reports, expected_reports, strict=True):
        assert (report.grid, report._foreground_areas) == (expected.grid, expected._foreground_areas)
        np.testing.assert_array_equal(report.target.compute(), expected.target.compute())
