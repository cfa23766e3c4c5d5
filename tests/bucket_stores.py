"""Tiny stores as the objects of a bucket, and readers for them that share no code with matchdown."""

import json
import re
import warnings
from dataclasses import dataclass

import numpy as np
import tensorstore as ts
import zarr
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

import matchdown as md
from matchdown.io.stores import write_pyramid
from ome_stores import write_group, write_image

WORK_DIRECTORY = ".matchdown-work"
RUN_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{8}(?:[0-9a-f]{24})?(?![0-9a-f])")
CHUNKS = (4, 4)
# Majority pooling loses the labels 3 and 4, so the two sets of options give different levels.
LABELS = np.repeat(np.array([[1] * 4 + [2] * 4], "uint32"), 4, axis=0)
LABELS[0, 0], LABELS[3, 7] = 3, 4
OPTIONS = {"regions": "labels", "max_changed": None}
OTHER_OPTIONS = {"regions": "labels", "max_changed": 0.0}


@dataclass(frozen=True)
class Store:
    """A pyramid of two levels at `path`. With `root`, that is a label image of a consolidated image."""

    format: str  # "0.4", "0.5" or "precomputed"
    path: str
    root: str | None = None

    @property
    def metadata_key(self):
        return f"{self.path}/" + {"0.4": ".zattrs", "0.5": "zarr.json", "precomputed": "info"}[self.format]

    @property
    def level_paths(self):
        """The levels that `create_objects` writes."""
        names = ("1_1_1", "2_2_1") if self.format == "precomputed" else ("s0", "s1")
        return [f"{self.path}/{name}" for name in names]

    def is_chunk(self, key):
        is_in_level = key.startswith(f"{self.path}/") and WORK_DIRECTORY not in key
        return is_in_level and bool(re.fullmatch(r"[-_.\d]+", key.rpartition("/")[2]))

    def create_objects(self, directory, levels, shape=LABELS.shape):
        """Return the objects of `levels`, which may be empty, and of the parent image, which has `shape`."""
        if self.root:
            shapes = [shape, tuple(length // 2 for length in shape)]
            images = [np.ones(each, "uint8") for each in shapes]
            write_image(directory / self.root, self.format, "yx", add_scales(images))
            names = [self.path.rpartition("/")[2]] if levels else []
            write_group(directory / self.root / "labels", self.format, labels=names)
        if levels and self.format == "precomputed":
            write_precomputed(directory / self.path, levels)
        elif levels:
            parts = {"image-label": {}}
            write_image(directory / self.path, self.format, "yx", add_scales(levels), parts, chunks=CHUNKS)
        if self.root:
            with warnings.catch_warnings(action="ignore"):  # Zarr 3 does not specify consolidated metadata.
                zarr.consolidate_metadata(directory / self.root)
        files = [path for path in (directory / (self.root or self.path)).rglob("*") if path.is_file()]
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}

    def normalize_level_paths(self, objects):
        """Return `objects` with each published level named by its index.

        On S3, a run that takes over from one that may be alive publishes under names of its own.
        """
        metadata = json.loads(objects[self.metadata_key])
        ome = metadata.get("attributes", {}).get("ome", metadata)
        levels = metadata.get("scales") or ome["multiscales"][0]["datasets"]
        paths = [level.get("key") or level["path"] for level in levels]
        group = self.path.removeprefix(f"{self.root}/")
        normalized = {}
        for key, content in objects.items():
            is_metadata = key.endswith(("zarr.json", ".zattrs", ".zmetadata", "/info"))
            for index, path in enumerate(paths):
                if not key.endswith(".csv"):
                    key = key.replace(f"{self.path}/{path}/", f"{self.path}/level-{index}/")
                if is_metadata and (key == self.metadata_key or key.rpartition("/")[0] == self.root):
                    pattern = rf'(?<="key": "){path}(?=")|(?<="{group}/){path}(?=["/])'
                    content = re.sub(pattern, f"level-{index}", content.decode()).encode()
            if is_metadata:
                content = json.dumps(rename_datasets(json.loads(content)), sort_keys=True).encode()
            normalized[key] = content
        return normalized

    def read_pyramids(self, objects):
        """Return the levels that each kind of reader finds, as nested lists, or None if it finds no store."""
        if self.format == "precomputed":
            return {"direct": read_precomputed(objects, self.path)}
        store = MemoryStore({key: Buffer.from_bytes(value) for key, value in objects.items()}, read_only=True)
        pyramids = {"direct": read_ome(store, self.path, "", use_consolidated=False)}
        if self.root:
            member = self.path.removeprefix(f"{self.root}/")
            pyramids["consolidated"] = read_ome(store, self.root, member, use_consolidated=True)
        return pyramids


def rename_datasets(document):
    """Replace the path of each OME-Zarr level in a JSON document by its index."""
    if isinstance(document, list):
        return list(map(rename_datasets, document))
    if not isinstance(document, dict):
        return document
    if "datasets" in document:
        datasets = [dataset | {"path": index} for index, dataset in enumerate(document["datasets"])]
        return document | {"datasets": datasets}
    return {name: rename_datasets(value) for name, value in document.items()}


def add_scales(levels):
    return [(level, {"scale": [2**index] * 2}) for index, level in enumerate(levels)]


def write_precomputed(directory, levels):
    for index, level in enumerate(levels):
        scale = {"size": [*level.shape, 1], "resolution": [2**index, 2**index, 1], "encoding": "raw"}
        spec = {
            "driver": "neuroglancer_precomputed",
            "kvstore": {"driver": "file", "path": f"{directory}/"},
            "multiscale_metadata": {"type": "segmentation", "data_type": "uint32", "num_channels": 1},
            "scale_metadata": scale | {"chunk_size": [*CHUNKS, 1]},
        }
        ts.open(spec, create=True).result()[..., 0, 0].write(level).result()


def read_precomputed(objects, path):
    if f"{path}/info" not in objects:
        return None
    memory = ts.KvStore.open("memory://").result()
    for key, content in objects.items():
        memory[key] = content
    specs = [
        {"driver": "neuroglancer_precomputed", "scale_index": index}
        for index in range(len(json.loads(objects[f"{path}/info"])["scales"]))
    ]
    arrays = [ts.open(spec, kvstore=memory + f"{path}/", read=True).result() for spec in specs]
    return [array[..., 0, 0].read().result().tolist() for array in arrays]


def read_ome(store, root, member, use_consolidated):
    try:
        group = zarr.open_group(store, path=root, mode="r", use_consolidated=use_consolidated)
        group = group[member] if member else group
    except FileNotFoundError, KeyError:
        return None
    multiscales = group.attrs.get("ome", group.attrs).get("multiscales")
    if multiscales is None:
        return None
    arrays = {entry["path"]: group.get(entry["path"]) for entry in multiscales[0]["datasets"]}
    return [f"{path} is missing" if array is None else array[...].tolist() for path, array in arrays.items()]


def make_old_levels(labels=LABELS):
    """Return a pyramid whose coarser level has no pixel in common with one that matchdown writes."""
    return [labels, labels[::2, ::2] + 100]


def compute_pyramid(options, labels=LABELS):
    return [level.tolist() for level in (labels, *md.pyramid(labels, [2], **options))]


def run_pyramid(server, source, destination, **keywords):
    """Call `write_pyramid` on two `Store`s of the bucket, in place if they are the same."""
    source_url, destination_url = (f"s3://{server.bucket.name}/{each.path}" for each in (source, destination))
    factors = [(2, 2, 1) if source.format == "precomputed" else 2]
    if source == destination:
        return write_pyramid(source_url, factors=factors, in_place=True, threads=1, **keywords)
    return write_pyramid(source_url, destination_url, factors, threads=1, **keywords)


def record_states(server, run):
    """Call `run`, and return each mutation with the objects before it: what a kill at that moment leaves."""
    states = []

    def record_state(request):
        if request.is_mutation:
            states.append((request, server.bucket.copy_objects()))

    server.hook = record_state
    run()
    server.hook = lambda request: None
    return states
