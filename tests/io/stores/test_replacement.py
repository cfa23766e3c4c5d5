"""In-place runs do not replace a level that has labels where the first level has no chunks."""

import gzip
from functools import partial

import numpy as np
import pytest
import tensorstore as ts
import zarr

from matchdown._chunked.reader import Reader
from matchdown._chunked.tasks import Job
from matchdown._options.schema import Options
from matchdown.io.stores import write_pyramid
from matchdown.io.stores._open import open_source
from matchdown.io.stores._run.replacement import check_source_covers_levels
from ome_stores import read_directory_tree, write_image

CHUNKS = (8, 8)


def write_zarr(directory, first, coarse, factor, version="0.5", **layout):
    levels = [(first, {"scale": [1, 1]}), (coarse, {"scale": [factor] * 2})]
    return write_image(directory, version, "yx", levels, {"image-label": {}}, chunks=CHUNKS, **layout)


def write_precomputed(directory, first, coarse, factor, *, is_gzipped=False, **layout):
    for labels, width in ((first, 1), (coarse, factor)):
        scale = {"size": [*labels.shape, 1], "resolution": [width, width, 1], "chunk_size": [*CHUNKS, 1]}
        scale |= {"voxel_offset": [-5 // width, 11 // width, 3], "encoding": "raw"}
        spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{directory}/"}
        spec |= {"multiscale_metadata": {"type": "segmentation", "data_type": "uint32", "num_channels": 1}}
        array = ts.open(spec | {"scale_metadata": scale | layout}, create=True).result()
        array[..., 3, 0].write(labels).result()
    for path in list(directory.glob("*/*")) if is_gzipped else ():
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    return directory


SHARDING = {"@type": "neuroglancer_uint64_sharded_v1", "hash": "murmurhash3_x86_128", "preshift_bits": 1}
SHARDING |= {"minishard_bits": 1, "shard_bits": 1}
WRITERS = {
    "zarr2": partial(write_zarr, version="0.4"),
    "zarr3": write_zarr,
    "zarr3-sharded": partial(write_zarr, shards=(32, 64)),
    "zarr3-index-first": partial(write_zarr, shards={"shape": (32, 64), "index_location": "start"}),
    "precomputed": write_precomputed,
    "precomputed-gzipped": partial(write_precomputed, is_gzipped=True),
    "precomputed-sharded": partial(write_precomputed, sharding=SHARDING),
    "precomputed-gzipped-index": partial(
        write_precomputed, sharding=SHARDING | {"minishard_index_encoding": "gzip"}
    ),
}
for_each_format = pytest.mark.parametrize("write_store", WRITERS.values(), ids=WRITERS)


def check_store(directory, **options):
    source = open_source(directory, None, {})
    job = Job.from_reader(source.levels[0].open(), source.space.axes, Options(**options))
    check_source_covers_levels(source, job, allow_erased=False)


def create_incomplete_levels():
    first = np.ones((32, 56), "u4")
    first[8:16, 40:48] = 7
    coarse = first[::2, ::2].copy()
    first[8:16, 40:48] = 0
    return first, coarse


@pytest.fixture
def read_boxes(monkeypatch):
    boxes, read_box = [], Reader.__getitem__

    def record_read(reader, box):
        boxes.append(box)
        return read_box(reader, box)

    monkeypatch.setattr(Reader, "__getitem__", record_read)
    return boxes


@for_each_format
def test_missing_chunk_under_old_labels_is_rejected_without_overwrite(tmp_path, write_store):
    store = write_store(tmp_path / "store", *create_incomplete_levels(), 2)
    before = read_directory_tree(store)
    with pytest.raises(ValueError, match=r"'(s1|2_2_1)' .* label 7 at index \(6, 22.*overwrite=True"):
        write_pyramid(store, in_place=True, regions="labels")
    assert read_directory_tree(store) == before
    (report,) = write_pyramid(store, in_place=True, overwrite=True, regions="labels")
    assert np.unique(np.asarray(report.target)).tolist() == [0, 1]


@for_each_format
def test_old_chunks_are_decoded_only_under_missing_chunks(tmp_path, write_store, read_boxes):
    first, _ = create_incomplete_levels()
    check_store(write_store(tmp_path / "store", first, first[::2, ::2], 2))
    assert [box[:2] for box in read_boxes] == [np.s_[0:8, 16:24]]


@for_each_format
def test_complete_first_level_decodes_nothing(tmp_path, write_store, read_boxes):
    check_store(write_store(tmp_path / "store", np.ones((32, 56), "u4"), np.ones((16, 28), "u4"), 2))
    assert read_boxes == []


def test_huge_empty_volume_decodes_nothing(tmp_path, read_boxes):
    store = write_zarr(tmp_path / "store", np.zeros((8, 8), "u4"), np.zeros((4, 4), "u4"), 2)
    for path, length in (("s0", 10**7), ("s1", 10**7 // 2)):
        zarr.open_array(store / path).resize((length, length))
    check_store(store)
    assert read_boxes == []


@pytest.mark.parametrize("option", ["background", "ignore"])
def test_background_and_ignored_values_are_not_labels(tmp_path, option, read_boxes):
    check_store(write_zarr(tmp_path / "store", *create_incomplete_levels(), 2), **{option: 7})
    assert len(read_boxes) == 1


def test_fill_value_is_not_a_label(tmp_path, read_boxes):
    first, coarse = create_incomplete_levels()
    check_store(write_zarr(tmp_path / "store", np.where(first, first, 7), coarse, 2, fill_value=7))
    assert len(read_boxes) == 1


@pytest.mark.parametrize("format_name", ["zarr3", "precomputed"])
@pytest.mark.parametrize("factor", [2, 3, 5])
@pytest.mark.parametrize("round_length", [np.floor, np.ceil])
@pytest.mark.parametrize("is_stretched", [False, True])
def test_valid_sparse_pyramid_is_accepted(
    tmp_path, format_name, factor, round_length, is_stretched, read_boxes
):
    """Maximum pooling spreads labels at least as far as nearest or mode do."""
    first = np.kron(np.random.default_rng(factor).random((8, 8)) < 0.2, np.ones(CHUNKS)).astype("u4")[
        :61, :59
    ]
    coarse = first
    for axis, length in enumerate(first.shape):
        cell_count = int(round_length(length / factor))
        starts = (np.arange(cell_count) * (length / cell_count if is_stretched else factor)).astype(int)
        coarse = np.maximum.reduceat(coarse, starts, axis)
    check_store(WRITERS[format_name](tmp_path / "store", first, coarse, factor))
    assert 0 < len(read_boxes) == len(set(read_boxes))
