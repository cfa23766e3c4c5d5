"""A run that is rejected or fails leaves all files unchanged."""

import json
import shutil

import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import matchdown as md
from matchdown.io.stores import compare, is_store, write_pyramid
from ome_stores import (
    STORE_DEFAULTS,
    assert_levels,
    generate_speckled_labels,
    read_directory_tree,
    write_image,
    write_image_with_labels,
    write_labels,
)

LABELS = generate_speckled_labels((32, 40))


@pytest.fixture
def source(tmp_path):
    return write_image_with_labels(
        tmp_path / "image", LABELS, "0.5", [((32, 40), (1, 1)), ((16, 20), (2, 2))]
    )


@pytest.fixture
def assert_rejected(tmp_path):
    def check_rejection(message, *arguments, **options):
        before = read_directory_tree(tmp_path)
        with pytest.raises((ValueError, TypeError, OSError), match=message):
            write_pyramid(*arguments, **options)
        assert read_directory_tree(tmp_path) == before

    return check_rejection


def test_destination_overlapping_source_is_rejected(source, tmp_path, assert_rejected):
    (tmp_path / "link").symlink_to(source)
    for destination in (source, source / "s0", source / "new", tmp_path / "image", tmp_path / "link"):
        assert_rejected("never changed", source, destination, overwrite=True)


def test_overwrite_is_required_and_replaces_only_label_images(source, tmp_path, assert_rejected):
    destination, notes = tmp_path / "out", tmp_path / "notes"
    write_pyramid(source, destination, [2, 4])
    assert_rejected("exists", source, destination)
    notes.mkdir()
    (notes / "thesis.txt").write_text("mine")
    assert_rejected("not a label image", source, notes, overwrite=True)
    write_pyramid(source, destination, [8], overwrite=True)
    assert sorted(path.name for path in destination.iterdir()) == ["0", "1", "zarr.json"]
    assert zarr.open_array(destination / "1").shape == (4, 5)


@pytest.mark.parametrize("kind", ["store", "memory", "lazy"])
def test_resume_rejects_finished_store_of_another_source(tmp_path, assert_rejected, kind):
    def create_source(name, labels):
        if kind == "store":
            return write_labels(tmp_path / name, labels)
        return labels if kind == "memory" else zarr.create_array({}, data=labels, chunks=(16, 16))

    first, second, destination = (
        create_source("a", LABELS),
        create_source("b", LABELS[::-1]),
        tmp_path / "out",
    )
    write_pyramid(first, destination, [2])
    assert write_pyramid(first, destination, [2], resume=True) == []
    assert_rejected("exists", second, destination, [2], resume=True)
    write_pyramid(second, destination, [2], resume=True, overwrite=True)
    np.testing.assert_array_equal(zarr.open_array(destination / "0")[...], LABELS[::-1])


def test_in_place_on_unmarked_image_requires_overwrite(tmp_path, assert_rejected):
    stored = [(LABELS[::step, ::step], {"scale": [step] * 2}) for step in (1, 2)]
    image = write_image(tmp_path / "unmarked", "0.5", "yx", stored, {})
    assert_rejected("may be an intensity image", image, in_place=True)
    assert_rejected("may be an intensity image", image, in_place=True, resume=True)
    write_pyramid(image, in_place=True, overwrite=True)
    assert_levels(image, [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)])


def test_first_scale_is_preserved_for_millimeter_voxels(tmp_path):
    """In cubic nanometers, their volume overflows 64 bits."""
    destination, volume = tmp_path / "out.precomputed", np.stack([LABELS] * 8)
    write_pyramid(volume, destination, [2, 4], spacing=(3, 3, 3), unit="millimeter")
    before = read_directory_tree(destination / "3000000_3000000_3000000")
    (report,) = write_pyramid(destination, factors=[8], in_place=True)
    assert report.target.shape == (5, 4, 1)
    assert read_directory_tree(destination / "3000000_3000000_3000000") == before != {}


def test_level_with_labels_missing_from_source_is_not_replaced(tmp_path, assert_rejected):
    write_pyramid(LABELS, destination := tmp_path / "out.precomputed", [2, 4])
    shutil.rmtree(destination / "1_1_1")
    assert_rejected("'2_2_1' .* has the label .* '1_1_1', has no stored chunk", destination, in_place=True)
    assert_rejected("'1_1_1', is empty but '2_2_1' has labels", destination, in_place=True, overwrite=True)
    assert_rejected("is empty", destination, tmp_path / "copy.zarr")
    stored = [(LABELS[::step, ::step], {"scale": [step] * 2}) for step in (2, 1)]
    image = write_image(tmp_path / "unordered", "0.5", "yx", stored, {"image-label": {}})
    assert_rejected("so it is not replaced", image, factors=[2], in_place=True)


def test_empty_pyramid_is_replaced(tmp_path):
    write_pyramid(np.zeros_like(LABELS), destination := tmp_path / "out.precomputed", [2, 4])
    assert [report.target.shape for report in write_pyramid(destination, factors=[8], in_place=True)] == [
        (5, 4, 1)
    ]


def test_write_pyramid_rejects_invalid_arguments(source, tmp_path, assert_rejected):
    destination = tmp_path / "out"
    assert_rejected("is not a store in any of the formats Zarr", tmp_path / "absent", destination)
    assert_rejected("pass one of .*cells", tmp_path / "image", destination)
    assert_rejected("pass one of .*cells", source.parent, destination)
    assert_rejected("is one level", source / "s0", destination)
    assert_rejected("cannot be exact", source, destination, repair=True)
    assert_rejected("coarser", source, destination, [4, 2])
    assert_rejected("as many levels", source, source.with_name("new"), [2, 4])
    assert_rejected("cannot be exact", source, destination, intact=True)
    assert_rejected("either a destination", source)
    assert_rejected("either a destination", source, destination, in_place=True)
    assert_rejected("colou?r image", np.ones((8, 8, 3), "u1"), destination)
    assert_rejected("not a single array", LABELS, in_place=True)
    assert_rejected("has its own spacing", source, destination, spacing=(1, 2))
    assert_rejected("names its axes", source, destination, axes=(1,))
    assert_rejected("not a path, or a URL", source, "ftp://127.0.0.1/out.zarr")
    assert_rejected("can only be read", source, tmp_path / "out.zarr.zip")
    assert_rejected("can only be read", source, tmp_path / "out.ome.tif")
    assert_rejected("can only be read", source, tmp_path / "out.h5/labels")
    assert_rejected("whole numbers", write_labels(tmp_path / "floats", LABELS / 2), destination)
    zarr.create_array(tmp_path / "stack", data=np.ones((2, 2, 2, 2), "uint8"))
    assert_rejected("which axes are spatial", tmp_path / "stack", destination)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda ome: ome.update(version="0.7"), "its version is 0.7"),
        (lambda ome: ome.pop("multiscales"), "no multiscales"),
        (lambda ome: ome["multiscales"][0].pop("axes"), "lacks 'axes'"),
        (lambda ome: ome["multiscales"][0]["axes"].pop(), "do not match its 1 axes"),
        (lambda ome: ome["multiscales"][0]["datasets"][0].update(path="gone"), "'gone' does not exist"),
        (lambda ome: ome["multiscales"][0]["datasets"][0].update(path="../../s0"), "is not inside"),
    ],
)
def test_write_pyramid_rejects_invalid_metadata(source, tmp_path, assert_rejected, corrupt, message):
    metadata = json.loads((source / "zarr.json").read_bytes())
    corrupt(metadata["attributes"]["ome"])
    (source / "zarr.json").write_text(json.dumps(metadata))
    assert_rejected(message, source, tmp_path / "out")


def test_unrecognized_json_is_named_in_error(source, tmp_path, assert_rejected):
    (source / ".matchdown-work").mkdir()
    (source / ".matchdown-work/plan.json").write_text('{"steps": []}')
    assert_rejected("from another version", source, in_place=True, resume=True)
    shutil.rmtree(source / ".matchdown-work")
    (source / "zarr.json").write_text("{}")
    assert_rejected("lacks the zarr_format", source, tmp_path / "out")
    assert_rejected("lacks the zarr_format", LABELS, source, overwrite=True)


def test_corrupt_chunk_is_named_and_leaves_destination_unchanged(source, tmp_path):
    write_pyramid(source, destination := tmp_path / "out", regions="components")
    before, chunk = read_directory_tree(destination), (source / "s0/c/0/0").read_bytes()
    (source / "s0/c/0/0").write_bytes(chunk[:-9])
    with pytest.raises(OSError, match=r"cannot read \[0:32, 0:40\]") as exception_info:
        write_pyramid(source, destination, overwrite=True)
    assert "source locations" not in str(exception_info.value)
    assert before == read_directory_tree(destination)
    (source / "s0/c/0/0").write_bytes(chunk)
    write_pyramid(source, destination, overwrite=True, resume=True)
    assert_levels(destination, [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)])


def test_unwritable_destination_is_named_in_error(source, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(OSError, match=r"cannot write .*file/out"):
        write_pyramid(source, tmp_path / "file/out")
    assert not is_store(tmp_path / "file/out")


def test_scheduler_runs_tasks_and_requires_shared_directories(source, tmp_path, assert_rejected, monkeypatch):
    with LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        write_pyramid(source, tmp_path / "out", scheduler=cluster.scheduler_address)
        np.testing.assert_array_equal(
            zarr.open_array(tmp_path / "out/1")[...], md.downsample(LABELS, 2, **STORE_DEFAULTS)
        )
        assert any("run_batch" in name for name in cluster.scheduler.task_prefixes)
        write_pyramid(source, tmp_path / "out.precomputed", scheduler=cluster.scheduler_address)
        assert compare(tmp_path / "out.precomputed")[0].n_regions == md.solve(LABELS, 2).n_regions
        monkeypatch.setattr(Client, "run", lambda *_: {"a worker": False})
        assert_rejected(
            "a worker cannot access it", source, tmp_path / "other", scheduler=cluster.scheduler_address
        )
