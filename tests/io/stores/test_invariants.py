"""What a run may delete, when it may resume, and what it keeps of a store's metadata."""

import json
import os
import shutil

import dask.array as da
import numpy as np
import pytest
import tensorstore as ts
import zarr
from click.testing import CliRunner
from PIL import Image

import matchdown as md
from matchdown._chunked import blocks
from matchdown.cli._app import app
from matchdown.io.stores import compare, write_pyramid
from matchdown.io.stores._checkpointing.executor import CheckpointingExecutor
from matchdown.io.stores._formats.ome_zarr.consolidated import ConsolidatedGroup
from matchdown.io.stores._formats.ome_zarr.writer import OmeZarrWriter
from matchdown.io.stores._storage.store_path import StorePath
from ome_stores import (
    STORE_DEFAULTS,
    assert_levels,
    generate_speckled_labels,
    read_directory_tree,
    read_ome_attributes,
    write_group,
    write_image_with_labels,
    write_labels,
)

LABELS = generate_speckled_labels((32, 48))
PYRAMID = [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)]

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1024)


def raise_interrupt(*_):
    raise KeyboardInterrupt


def interrupt_after_reading(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CheckpointingExecutor, "solve_levels", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_pyramid(*arguments, **options)


def write_named_levels(directory, paths, zarr_format=3, attributes=None, is_marked=True):
    """Write a label image whose levels are strided copies at `paths`."""
    datasets = [
        {"path": path, "coordinateTransformations": [{"type": "scale", "scale": [2**index] * 2}]}
        for index, path in enumerate(paths)
    ]
    multiscale = {"axes": [{"name": name, "type": "space"} for name in "yx"], "datasets": datasets}
    marker = {"image-label": {}} if is_marked else {}
    group = write_group(directory, {2: "0.4", 3: "0.5"}[zarr_format], multiscales=[multiscale], **marker)
    for index, path in enumerate(paths):
        group.create_array(
            path, data=LABELS[:: 2**index, :: 2**index], chunks=(16, 16), attributes=attributes
        )
    return directory


def get_paths(directory):
    return [dataset["path"] for dataset in read_ome_attributes(directory)["multiscales"][0]["datasets"]]


@pytest.mark.parametrize("flags", [{"overwrite": True}, {"overwrite": True, "resume": True}])
@pytest.mark.parametrize("name", ["1/measurements.csv", "1/0", "1"])
def test_unlisted_file_at_a_level_path_is_rejected(tmp_path, flags, name):
    store = write_named_levels(tmp_path / "cells.zarr", ["0"], is_marked=False)
    (store / name).parent.mkdir(exist_ok=True)
    (store / name).write_text("id,area")
    before = read_directory_tree(tmp_path)
    with pytest.raises(FileExistsError, match="does not list it as a level"):
        write_pyramid(store, factors=[2], in_place=True, **flags)
    assert read_directory_tree(tmp_path) == before


def test_user_files_in_replaced_levels_are_kept(tmp_path):
    store = write_named_levels(tmp_path / "cells.zarr", ["0", "1", "2", "3"])
    for name in ("1/notes.txt", "2/tables/areas.csv", "3/.DS_Store"):
        (store / name).parent.mkdir(exist_ok=True)
        (store / name).write_text("mine")
    write_pyramid(store, factors=[2], in_place=True)
    assert_levels(store, PYRAMID)
    assert (store / "1/notes.txt").read_text() == "mine"
    assert [path.name for path in (store / "2").rglob("*")] == ["tables", "areas.csv"]
    assert not (store / "3").exists()


def test_linked_level_is_unlinked_without_deleting_its_files(tmp_path):
    store = write_named_levels(tmp_path / "cells.zarr", ["0", "1"])
    (store / "1").symlink_to(shutil.move(store / "1", tmp_path / "shared"))
    before = read_directory_tree(tmp_path / "shared")
    write_pyramid(store, in_place=True)
    assert_levels(store, PYRAMID)
    assert read_directory_tree(tmp_path / "shared") == before


def test_level_that_links_to_the_source_is_rejected(tmp_path):
    store = write_named_levels(tmp_path / "cells.zarr", ["0"])
    (store / "1").symlink_to(store / "0")
    with pytest.raises(ValueError, match="shares a directory with the first"):
        write_pyramid(store, factors=[2], in_place=True, overwrite=True)
    assert_levels(store, [LABELS])


def test_new_levels_are_flushed_before_old_ones_are_deleted(tmp_path, monkeypatch):
    store, events = write_named_levels(tmp_path / "cells.zarr", ["0", "1"]), []
    write, sync = StorePath.write_if_equal, StorePath.sync_directories

    def record_write(directory, writes, durable=True):
        writes = list(writes)
        if ".matchdown-work" not in str(directory):
            kinds = ["delete" if content is None else "write" for _, content, _ in writes]
            events.extend((kind, directory.name[:2], durable) for kind in kinds)
        return write(directory, writes, durable=durable)

    def record_sync(directory, ancestor):
        events.append(("sync", directory.name[:2], True))
        sync(directory, ancestor)

    monkeypatch.setattr(StorePath, "write_if_equal", record_write)
    monkeypatch.setattr(StorePath, "sync_directories", record_sync)
    write_pyramid(store, in_place=True, threads=1)
    assert all(durable for kind, _, durable in events if kind == "write")
    steps = [f"{kind} {name}" for kind, name, _ in events]
    distinct = [step for step, previous in zip(steps, [None, *steps], strict=False) if step != previous]
    staged = ["write 1-", "sync 1-", "write ce", "delete 1", "sync 1"]
    assert distinct == [*staged, "write 1", "sync 1", "write ce", "delete 1-"]


@pytest.mark.parametrize("in_place", [False, True])
def test_resume_rejects_an_edited_store(tmp_path, in_place):
    source = write_labels(tmp_path / "in", LABELS, chunks=(16, 16))
    arguments = source, None if in_place else tmp_path / "out", [2]
    interrupt_after_reading(*arguments, in_place=in_place)
    zarr.open_array(source / "s0")[0, 0] = 777
    before = read_directory_tree(tmp_path)
    with pytest.raises(ValueError, match="differs in its source's files"):
        write_pyramid(*arguments, in_place=in_place, resume=True)
    assert read_directory_tree(tmp_path) == before


@pytest.mark.parametrize("wrap", [np.asarray, lambda labels: da.from_array(labels, 16)])
@pytest.mark.parametrize("is_finished", [False, True])
def test_resume_rejects_another_array_or_spacing(tmp_path, wrap, is_finished):
    edited, destination = LABELS.copy(), tmp_path / "out"
    edited[-1, 1] += 1
    (write_pyramid if is_finished else interrupt_after_reading)(wrap(LABELS), destination, [2])
    before = read_directory_tree(destination)
    for labels, options, cause in ((edited, {}, "source's pixels"), (LABELS, {"spacing": (2, 2)}, "spacing")):
        with pytest.raises((ValueError, FileExistsError), match="exists" if is_finished else f"its {cause}"):
            write_pyramid(wrap(labels), destination, [2], resume=True, **options)
    assert read_directory_tree(destination) == before
    assert len(write_pyramid(wrap(LABELS), destination, [2], resume=True)) == (0 if is_finished else 1)
    assert_levels(destination, PYRAMID)


def test_resume_in_place_recomputes_a_finished_pyramid_after_an_edit(tmp_path):
    store = write_labels(tmp_path / "in", LABELS, chunks=(16, 16))
    write_pyramid(store, factors=[2], in_place=True)
    assert write_pyramid(store, factors=[2], in_place=True, resume=True) == []
    zarr.open_array(store / "s0")[:2, :2] = 777
    write_pyramid(store, factors=[2], in_place=True, resume=True)
    assert zarr.open_array(store / "s1")[0, 0] == 777


def test_resume_rejects_another_directory_of_slices(tmp_path):
    exit_codes = []
    for label in (1, 2):
        (directory := tmp_path / f"patient_{label}").mkdir()
        for index in range(9):
            Image.fromarray(np.full((16, 16), label * (index < 3), "u1")).save(directory / f"s{index}.png")
        command = ["pyramid", str(directory), str(tmp_path / "out.zarr"), "--stack", "--resume"]
        exit_codes.append(CliRunner().invoke(app, command).exit_code)
    assert exit_codes == [0, 1]
    assert np.unique(zarr.open_array(tmp_path / "out.zarr/0")[...]).tolist() == [0, 1]


def test_resume_recomputes_truncated_results_and_ignores_system_files(tmp_path):
    destination = tmp_path / "out"
    interrupt_after_reading(LABELS, destination, [2])
    results = destination / ".matchdown-work/read"
    os.truncate(results / "0", 0)
    os.truncate(results / "1", 30)
    for name in ("read/._0", ".DS_Store", "read/2.__lock"):
        (destination / ".matchdown-work" / name).touch()
    write_pyramid(LABELS, destination, [2], resume=True)
    assert_levels(destination, PYRAMID)
    assert sorted(path.name for path in destination.iterdir()) == ["0", "1", "zarr.json"]


def test_unfinished_run_of_work_version_2_is_restarted(tmp_path):
    store = write_named_levels(tmp_path / "cells.zarr", ["0", "1"])
    shutil.copytree(store / "1", store / "1-0123abcd")
    plan = {
        "request": {"in_place": True, "version": [2, "0.2.0"]},
        "grids": [[[32, 48], [16, 24], [2, 2]]],
        "block": [32, 48],
        "paths": ["0", "1"],
        "staged": ["0", "1-0123abcd"],
        "old": ["1"],
    }
    (store / ".matchdown-work/read").mkdir(parents=True)
    for name, content in {"plan.json": json.dumps(plan), "cleared": "", "read/0": "old"}.items():
        (store / ".matchdown-work" / name).write_text(content)
    with pytest.raises(ValueError, match="differs in its version of matchdown"):
        write_pyramid(store, in_place=True, resume=True)
    write_pyramid(store, in_place=True, overwrite=True)
    assert_levels(store, PYRAMID)
    assert sorted(path.name for path in store.iterdir()) == ["0", "1", "zarr.json"]


@pytest.mark.parametrize("suffix", ["zarr", "precomputed"])
def test_binary_mask_keeps_its_objects_by_default(tmp_path, suffix):
    mask = np.zeros((64, 64), "u1")
    mask[:16, :16] = mask[30:34, 30:34] = mask[50:54, 10:14] = 1
    write_pyramid(mask, store := tmp_path / f"mask.{suffix}", [2])
    (report,) = write_pyramid(store, factors=[8], in_place=True)
    assert (report.n_regions, report.n_lost, report.target.compute().sum()) == (3, 0, 6)
    assert compare(store)[0].n_regions == 3


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_array_dimensions_are_kept(tmp_path, zarr_format):
    paths, attributes = ["scale0/image", "scale1/image"], {"_ARRAY_DIMENSIONS": ["y", "x"]}
    store = write_named_levels(tmp_path / "cells.zarr", paths, zarr_format, attributes)
    zarr.open_group(store / "scale1").create_array("y", data=np.arange(16))
    zarr.consolidate_metadata(store)
    write_pyramid(store, in_place=True)
    write_pyramid(store, tmp_path / "copy.zarr")
    assert get_paths(store) == paths
    consolidated = zarr.open_group(store, use_consolidated=True)
    assert sorted(consolidated["scale1"]) == ["image", "y"]
    for level in (consolidated["scale1/image"], zarr.open_array(tmp_path / "copy.zarr/1")):
        assert level.attrs.asdict() == attributes


@pytest.mark.parametrize(
    ("old", "expected"),
    [(["1", "2"], ["1", "2", "3"]), (["10", "20"], ["10", "20", "2"]), (["full"], ["full", "1", "2"])],
)
def test_level_paths_without_a_zero_are_reused(tmp_path, old, expected):
    store = write_named_levels(tmp_path / "cells.zarr", old)
    write_pyramid(store, factors=[2, 4], in_place=True)
    assert get_paths(store) == expected
    assert_levels(store, [LABELS, *md.pyramid(LABELS, [2, 4], **STORE_DEFAULTS)])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_consolidated_metadata_is_parsed_a_bounded_number_of_times(tmp_path, monkeypatch, zarr_format):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 20)
    parse, root_reads = StorePath._parse_json, []

    def record_parse(directory, key, content):
        root_reads.append(directory.name == "image.zarr")
        return parse(directory, key, content)

    monkeypatch.setattr(StorePath, "_parse_json", record_parse)
    read_counts = []
    for image_count in (8, 24):
        store, names = tmp_path / f"{image_count}/image.zarr", [f"l{index}" for index in range(image_count)]
        zarr.create_group(store, zarr_format=zarr_format)
        write_group(store / "labels", {2: "0.4", 3: "0.5"}[zarr_format], labels=names)
        for name in names:
            write_named_levels(store / "labels" / name, ["0", "1", "2"], zarr_format)
        zarr.consolidate_metadata(store)
        root_reads.clear()
        assert CliRunner().invoke(app, ["pyramid", str(store), "--in-place", "--factors", "2"]).exit_code == 0
        read_counts.append(sum(root_reads))
        for _, image in zarr.open_group(store, use_consolidated=True)["labels"].groups():
            assert sorted(image) == ["0", "1"]
            np.testing.assert_array_equal(image["1"][...], PYRAMID[1])
    assert read_counts[0] == read_counts[1]


def interrupt_before_publishing(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OmeZarrWriter, "publish", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_pyramid(*arguments, **options)


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_unfinished_run_is_not_continued_in_another_format(tmp_path, flag):
    interrupt_before_publishing(LABELS, destination := tmp_path / "out", [2])
    with pytest.raises(FileExistsError, match="in the format OME-Zarr"):
        write_pyramid(LABELS, f"precomputed://{destination}", [2], **{flag: True})


@pytest.mark.parametrize("in_place", [False, True])
def test_resume_rewrites_deleted_staged_levels(tmp_path, in_place):
    source = write_named_levels(tmp_path / "in", ["0", "1"])
    destination = source if in_place else tmp_path / "out"
    arguments = source, None if in_place else destination, [2]
    interrupt_before_publishing(*arguments, in_place=in_place)
    for level in list(destination.glob("1-*" if in_place else "[01]")):
        shutil.rmtree(level)
    write_pyramid(*arguments, in_place=in_place, resume=True)
    assert_levels(destination, PYRAMID)


def test_resume_rejects_levels_that_another_tool_has_published(tmp_path):
    store = write_named_levels(tmp_path / "in", ["0"])
    interrupt_after_reading(store, factors=[4], in_place=True)
    other = write_named_levels(tmp_path / "other", ["0", "1"])
    shutil.move(other / "1", store)
    shutil.copy(other / "zarr.json", store)
    with pytest.raises(ValueError, match="have changed since"):
        write_pyramid(store, factors=[4], in_place=True, resume=True)


def test_overwrite_rejects_a_level_behind_a_link(tmp_path):
    source, destination = (write_named_levels(tmp_path / name, ["scale0/image"]) for name in ("in", "out"))
    shutil.rmtree(destination / "scale0")
    (destination / "scale0").symlink_to(source / "scale0")
    with pytest.raises(ValueError, match="behind a symbolic link"):
        write_pyramid(source, destination, [2], overwrite=True)
    assert_levels(source, [LABELS])


@pytest.mark.parametrize(
    "open_array",
    [
        zarr.open_array,
        da.from_zarr,
        lambda path: ts.open({"driver": "zarr3", "kvstore": f"file://{path}/"}).result(),
    ],
)
def test_array_within_the_destination_is_rejected(tmp_path, open_array):
    store = write_named_levels(tmp_path / "cells.zarr", ["0", "1"])
    with pytest.raises(ValueError, match="is never changed"):
        write_pyramid(open_array(str(store / "1")), store, [2], overwrite=True)


def test_own_consolidated_metadata_is_published_with_the_levels(tmp_path, monkeypatch):
    store = write_named_levels(tmp_path / "cells.zarr", ["0", "1"])
    zarr.consolidate_metadata(store)
    monkeypatch.setattr(ConsolidatedGroup, "refresh", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_pyramid(store, in_place=True)
    group = zarr.open_group(store, use_consolidated=True)
    assert [group[path][...].tolist() for path in get_paths(store)] == [level.tolist() for level in PYRAMID]


@pytest.mark.parametrize("link", ["labels", "labels/cells"])
def test_linked_label_image_updates_its_parent(tmp_path, link):
    image = tmp_path / "image.zarr"
    cells = write_image_with_labels(image, LABELS, "0.5", [((32, 48), (1, 1)), ((16, 24), (2, 2))])
    zarr.consolidate_metadata(image)
    (image / link).symlink_to(shutil.move(image / link, tmp_path / "elsewhere"))
    write_pyramid(cells, in_place=True)
    level = zarr.open_group(image, use_consolidated=True)["labels/cells/s1"]
    np.testing.assert_array_equal(level[...], PYRAMID[1])


def test_in_place_rejects_metadata_of_both_zarr_formats(tmp_path):
    store = write_named_levels(tmp_path / "cells.zarr", ["0", "1"])
    (store / ".zattrs").write_text(json.dumps(read_ome_attributes(store)))
    with pytest.raises(ValueError, match="both Zarr 2 and Zarr 3"):
        write_pyramid(store, in_place=True)
