"""Add four levels to a large OME-Zarr volume in place, beside plain pooling of its chunks by tinybrain.

    python -m benches.scripts.large_volume [--tiles 4 4 8] [--data DIRECTORY]

Each contender runs in a process of its own, for its peak memory. The stores are deleted afterwards.
"""

import argparse
import resource
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import tensorstore as ts
import tinybrain
import zarr

from benches.common import maps
from benches.common.measure import print_table, time_call
from matchdown.io.stores import write_pyramid
from matchdown.io.stores._checkpointing.executor import CheckpointingExecutor
from matchdown.io.stores._checkpointing.runner import DEFAULT_THREAD_COUNT
from matchdown.io.stores._run.plan import WORK_DIRECTORY

FACTORS = [2, 4, 8, 16]


def iter_boxes(shape, block_shape):
    for index in np.ndindex(*(-(-n // width) for n, width in zip(shape, block_shape, strict=True))):
        yield (
            index,
            tuple(slice(i * width, (i + 1) * width) for i, width in zip(index, block_shape, strict=True)),
        )


def map_in_threads(function, items):
    with ThreadPoolExecutor(DEFAULT_THREAD_COUNT) as pool:
        return list(pool.map(lambda item: function(*item), items))


def create_label_image(path, shape, chunk):
    """Return the empty first level of a new label image."""
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
    multiscale = {"axes": [{"name": name, "type": "space"} for name in "zyx"], "datasets": [level]}
    attributes = {"ome": {"version": "0.5", "multiscales": [multiscale], "image-label": {}}}
    group = zarr.create_group(path, attributes=attributes)
    return group.create_array(
        "0", shape=shape, chunks=(chunk,) * 3, dtype="uint32", dimension_names=list("zyx")
    )


class TiledVolume:
    """Mirrored copies of a 256^3 map, each with ids of its own. A box must lie within one."""

    chunks = (128,) * 3
    dtype = np.dtype(np.uint32)

    def __init__(self, counts, data):
        (case,) = maps.load("neurons", data)
        ids, tile = np.unique(case.labels, return_inverse=True)
        self.tile = np.ascontiguousarray(tile.reshape(case.labels.shape).T + (ids[0] != 0), self.dtype)
        self.counts = counts
        self.id_count = len(ids)
        self.shape = tuple(256 * n for n in counts)

    def __getitem__(self, box):
        index = [span.start // 256 for span in box]
        mirrored = np.flip(self.tile, [axis for axis, i in enumerate(index) if i % 2])
        part = mirrored[tuple(slice(span.start % 256, (span.stop - 1) % 256 + 1) for span in box)]
        return (part + int(np.ravel_multi_index(index, self.counts)) * self.id_count) * (part > 0)


def make_source(path, counts, chunk, data):
    tiles = TiledVolume(counts, data)
    store = create_label_image(path, tiles.shape, chunk)
    map_in_threads(
        lambda _, box: store.__setitem__(box, tiles[box]), iter_boxes(store.shape, tiles.tile.shape)
    )


def pool_and_write(image, reopen):
    """Keep each block's cells in chunks of their own, which needs no gathering."""
    store = zarr.open_array(image / "0", mode="r")
    block_shape = [2 * width for width in store.chunks]
    source = reopen(store)
    levels = [
        reopen(
            zarr.create_array(
                image / str(level_index),
                shape=[n // factor for n in store.shape],
                chunks=[width // factor for width in block_shape],
                dtype=store.dtype,
                config={"write_empty_chunks": True},
            )
        )
        for level_index, factor in enumerate(FACTORS, 1)
    ]

    def write_block(_, box):
        # tinybrain assumes Fortran order.
        pooled = tinybrain.downsample_segmentation(
            np.asarray(source[box]).T, (2, 2, 2), num_mips=len(FACTORS)
        )
        for level, factor, cells in zip(levels, FACTORS, pooled, strict=True):
            level[tuple(slice(span.start // factor, span.stop // factor) for span in box)] = cells.T

    map_in_threads(write_block, iter_boxes(store.shape, block_shape))


def tinybrain_on_zarr(image):
    pool_and_write(image, lambda array: array)


def tinybrain_on_tensorstore(image):
    spec = {"driver": "zarr3"}
    context = ts.Context({"file_io_sync": False})
    pool_and_write(
        image, lambda array: ts.open(spec | {"kvstore": f"{array.store}/"}, context=context).result()
    )


def in_place(image, factors=FACTORS, **options):
    reports = write_pyramid(image, factors=factors, in_place=True, **options)
    assert all(
        report.n_lost == report.lower_bound + report.n_given_up < report.n_regions for report in reports
    )


def in_place_preserving_regions(image):
    in_place(image, preserve="regions")


def in_place_preserving_whole_labels(image):
    in_place(image, regions="labels", preserve="regions")


def in_place_off_the_chunks(image):
    """Every level's cells cross the chunk boundaries at different offsets."""
    in_place(image, [factor + 1 for factor in FACTORS], preserve="regions")


def first_read_of_an_empty_10240_cube(image):
    create_label_image(image := image.with_name("empty.zarr"), (10240,) * 3, 128)
    with (
        patch.object(CheckpointingExecutor, "_run_summarize_task", side_effect=InterruptedError),
        suppress(InterruptedError),
    ):
        write_pyramid(image, in_place=True)
    assert not (image / WORK_DIRECTORY).exists()
    shutil.rmtree(image)


CONTENDERS = [
    tinybrain_on_zarr,
    tinybrain_on_tensorstore,
    in_place,
    in_place_preserving_regions,
    in_place_preserving_whole_labels,
    in_place_off_the_chunks,
    first_read_of_an_empty_10240_cube,
]


def measure(contender, image):
    """Return the seconds and the peak memory of `contender`, and restore `image`."""
    metadata = (image / "zarr.json").read_bytes()
    seconds, _ = time_call(lambda: contender(image))
    (image / "zarr.json").write_bytes(metadata)
    for level in image.glob("[1-9]"):
        shutil.rmtree(level)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    names = [contender.__name__ for contender in CONTENDERS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiles", type=int, nargs=3, default=[4, 4, 8], help="of 64 MiB, along each axis")
    parser.add_argument("--chunk", type=int, default=128, choices=[32, 64, 128, 256])
    parser.add_argument("--data", type=Path, help="a directory of real maps (default: a synthetic map)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()

    runs = {contender: [] for contender in CONTENDERS if contender.__name__ in arguments.only}
    with tempfile.TemporaryDirectory() as directory:
        image = Path(directory, "image.zarr")
        run_in_new_process(make_source, image, arguments.tiles, arguments.chunk, arguments.data)
        store = zarr.open_array(image / "0", mode="r")
        title = f"{store.shape}: {store.nbytes / 2**30:g} GiB, {store.nbytes_stored() / 2**20:.0f} MiB stored"
        for _ in range(arguments.rounds):
            for contender, results in runs.items():
                results.append(run_in_new_process(measure, contender, image))

    rows = []
    baseline = median(seconds for seconds, _ in next(iter(runs.values())))
    for contender, results in runs.items():
        times, peaks = zip(*results, strict=True)
        rows.append([contender.__name__, median(times), median(times) / baseline, max(peaks) / 2**20])
    headings = [f"On {DEFAULT_THREAD_COUNT} threads", "Seconds", "Relative", "Peak MiB"]
    print_table(title, headings, rows)


if __name__ == "__main__":
    main()
