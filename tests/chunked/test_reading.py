"""The reads, memory use and input validation for chunked arrays."""

import os
import subprocess
import sys
from collections import Counter

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import tensorstore as ts
import zarr
from dask.callbacks import Callback

import matchdown as md
from matchdown._chunked import blocks, tasks
from matchdown.errors import SizeLimitError

LABELS = np.random.default_rng(0).integers(5, size=(24, 24))


class CountingArray:
    """An array that counts the reads of each chunk."""

    shape = LABELS.shape
    dtype = LABELS.dtype
    ndim = LABELS.ndim

    def __init__(self, chunks):
        self.reads = Counter()
        self.lazy = da.from_array(self, chunks, name=False, meta=LABELS[:0, :0])

    def __getitem__(self, box):
        self.reads[tuple(span.start for span in box)] += 1
        return LABELS[box]


@pytest.mark.parametrize("chunks", [8, 7])
def test_pyramid_reads_each_chunk_once(chunks):
    source = CountingArray(chunks)
    md.pyramid(source.lazy, [2, 3, 4, 8])
    assert list(source.reads.values()) == [1] * source.lazy.npartitions


def test_dask_memory_is_bounded_when_cells_cross_chunks():
    source = da.ones((160, 160), np.uint8, chunks=16)
    cached_sizes = []

    def record_cache_size(key, result, graph, state, worker):
        cached_sizes.append(
            sum(np.size(value) for value in state["cache"].values() if isinstance(value, np.ndarray))
        )

    with Callback(posttask=record_cache_size), dask.config.set(scheduler="synchronous"):
        levels = md.pyramid(source, shapes=[(79, 79), (53, 53), (39, 39)])
        assert 0 < max(cached_sizes) < source.size / 8
        da.store(levels, [np.empty(level.shape) for level in levels])
        assert max(cached_sizes) < source.size / 3


def test_target_slice_reads_only_its_chunk():
    source = CountingArray(8)
    target = md.downsample(source.lazy, 4)
    source.reads.clear()
    np.testing.assert_array_equal(target[2:4, 4:].compute(), md.downsample(LABELS, 4)[2:4, 4:])
    assert source.reads == {(8, 16): 1}


def test_zarr_is_read_in_blocks_of_whole_chunks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 12 * 12 * LABELS.itemsize)
    target = md.downsample(zarr.create_array({}, data=LABELS, chunks=(3, 6)), 2)
    assert target.chunks == ((6, 6), (6, 6))


def test_rectilinear_zarr_gives_in_memory_target():
    labels = np.random.default_rng(0).integers(0, 5, (8, 8), "u2")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        array = zarr.create_array({}, shape=(8, 8), dtype="u2", chunks=[[3, 5], [8]])
        array[:] = labels
        assert np.array_equal(md.downsample(array, 2).compute(), md.downsample(labels, 2))


def test_hdf5_and_tensorstore_are_lazy(tmp_path):
    with h5py.File(tmp_path / "ids.h5", "w") as file:
        for labels in (
            file.create_dataset("ids", data=LABELS, chunks=(8, 8)),
            ts.array(LABELS).translate_by[3],
        ):
            np.testing.assert_array_equal(md.downsample(labels, 2).compute(), md.downsample(LABELS, 2))


def test_truncated_chunk_error_names_box(tmp_path):
    labels = zarr.create_array(tmp_path / "ids", data=LABELS, chunks=(8, 8))
    (tmp_path / "ids/c/1/1").write_bytes((tmp_path / "ids/c/1/1").read_bytes()[:-5])
    with pytest.raises(OSError, match=r"cannot read \[0:24, 0:24\] of the labels"):
        md.downsample(labels, 2)


def test_interrupt_sets_cancellation_token(monkeypatch):
    tokens = []

    def raise_interrupt(job, box, group_index, index_in_group, grid, axis, token, blocks):
        tokens.append(token)
        raise KeyboardInterrupt

    monkeypatch.setattr(tasks.Job, "solve_level", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        md.downsample(zarr.create_array({}, data=LABELS), 2)
    assert tokens[0].is_set


def test_lazy_target_ignores_later_mutation_of_options():
    background = [0, 1]
    target = md.downsample(da.from_array(LABELS, 8), 2, background=iter(background))
    expected = md.downsample(LABELS, 2, background=background)
    background.clear()
    np.testing.assert_array_equal(target.compute(), expected)


@pytest.mark.parametrize(
    "call",
    [
        md.label_regions,
        lambda labels: md.audit(labels, LABELS),
        lambda labels: md.baselines.majority(labels, 2),
    ],
)
def test_in_memory_functions_reject_chunked_arrays(call):
    for labels in (da.from_array(LABELS, 8), zarr.create_array({}, data=LABELS)):
        with pytest.raises(TypeError, match="would load whole"):
            call(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factor": 2, "repair": True}, "repair=True .* cannot be exact over chunks"),
        ({"factor": 2, "intact": True}, "intact=True .* cannot be exact over chunks"),
        ({"factor": 2, "channel_axis": 0}, "channel_axis=0 .* cannot be exact over chunks"),
        ({"factor": 2, "kappa": 2}, "kappa"),
        ({"factor": 2, "threads": 0}, "threads"),
        ({"factor": 0}, "factor"),
    ],
)
def test_invalid_options_are_rejected_before_any_read(options, message):
    source = CountingArray(8)
    with pytest.raises(ValueError, match=message):
        md.downsample(source.lazy, **options)
    assert not source.reads


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda labels: labels / 2, "whole numbers"),
        (lambda labels: labels[labels[:, 0] > 0], "compute_chunk_sizes"),
        (lambda labels: labels.astype(complex), "dtype complex"),
        (lambda labels: da.ma.masked_equal(labels, 0), "masked"),
        (lambda labels: labels.map_blocks(lambda chunk: chunk[1:]), "declares a chunk of shape"),
        (lambda labels: labels.map_blocks(lambda chunk: chunk * 100, dtype="u1"), "dtype uint8, but"),
    ],
)
def test_invalid_dask_arrays_are_rejected(corrupt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        md.downsample(corrupt(da.from_array(LABELS, 8)), 2)


def test_oversized_summary_is_rejected(monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SUMMARY_BYTES", 1000)
    with pytest.raises(ValueError, match="too many contested regions"):
        md.downsample(da.from_array(LABELS, 8), 2)


@pytest.mark.parametrize("factors", [[2, 4], [3, 5]])
def test_oversized_table_is_rejected_from_sampled_blocks(monkeypatch, factors):
    monkeypatch.setattr(tasks, "MAX_SUMMARY_BYTES", 50_000)
    labels = np.random.default_rng(0).integers(3, size=(256, 256), dtype="u1")
    chunks_read = []
    source = da.from_array(labels, 16).map_blocks(
        lambda chunk: chunks_read.append(chunk) or chunk, meta=labels
    )
    with pytest.raises(SizeLimitError, match=rf"level with factor \({factors[0]}, {factors[0]}\) needs"):
        md.pyramid(source, factors, preserve="area", regions="labels")
    assert len(chunks_read) <= 36


def test_table_within_limit_is_solved_after_estimate(monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SUMMARY_BYTES", 200_000)
    labels = np.random.default_rng(0).integers(3, size=(128, 128), dtype="u1")
    options = {"preserve": "area", "regions": "labels"}
    target = md.downsample(da.from_array(labels, 8), 2, **options)
    np.testing.assert_array_equal(target.compute(), md.downsample(labels, 2, **options))


def test_summary_omits_safe_regions_and_background(monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SUMMARY_BYTES", 10_000)
    labels = np.ones((256, 256), np.uint8)
    labels[::8], labels[:, ::8], labels[4::8, 4::8] = 2, 2, 0
    with dask.config.set(scheduler="synchronous"):
        assert md.solve(da.from_array(labels, 64), 2).n_regions == 32 * 32 + 1


def test_summary_prunes_cells_of_thin_regions(monkeypatch):
    # Each of 32 lines crosses 128 cells, and has the majority in none.
    monkeypatch.setattr(tasks, "MAX_SUMMARY_BYTES", 2000)
    labels = np.zeros((128, 512), np.uint8)
    labels[::4] = np.arange(1, 33)[:, None]
    assert md.solve(da.from_array(labels, (128, 256)), 4, regions="labels").n_changed == 32


def test_stores_import_does_not_load_optional_libraries():
    script = "import sys, matchdown.io.stores; assert not {'dask', 'zarr', 'tensorstore'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_dask_target_supports_query_planning():
    script = """if True:
        import dask.array as da, numpy as np, matchdown as md
        labels = np.random.default_rng(0).integers(5, size=(24, 24))
        target = md.downsample(da.from_array(labels, 7) + 1, 2)
        assert isinstance(target, da.Array)
        assert ((target + 1)[1:].compute() == md.downsample(labels + 1, 2)[1:] + 1).all()
    """
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
