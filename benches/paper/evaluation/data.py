"""Find datasets in a directory, and read their maps lazily."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from matchdown import io
from matchdown.io._formats import get_suffix


class Sample(NamedTuple):
    labels: np.ndarray
    background: tuple[int, ...] = (0,)
    segments: list[dict] | None = None
    """The segments of a panoptic map, whose background is void and crowds."""


class Dataset(NamedTuple):
    name: str
    readers: list[Callable[[], Sample]]


def find_datasets(directory: Path) -> Iterator[Dataset]:
    """Yield `directory` if it is a dataset, and otherwise its subdirectories that are datasets."""
    if readers := _make_readers(directory):
        yield Dataset(directory.resolve().name, readers)
        return
    for subdirectory in sorted(path for path in directory.iterdir() if path.is_dir()):
        if readers := _make_readers(subdirectory):
            yield Dataset(subdirectory.name, readers)


def _make_readers(directory: Path) -> list[Callable[[], Sample]]:
    """Return a reader for each map of a COCO panoptic index, or else for each label file in `labels/`."""
    for index_path in sorted(directory.glob("panoptic*.json")):
        annotations = json.loads(index_path.read_bytes())["annotations"]
        return [partial(_read_panoptic, index_path.with_suffix(""), annotation) for annotation in annotations]
    paths = sorted((directory / "labels").glob("[!.]*"))
    return [partial(_read_sample, path) for path in paths if get_suffix(path.name)]


def _read_sample(path: Path) -> Sample:
    file = io.read(path)
    if file.axes is not None and len(file.axes) < file.labels.ndim:
        raise ValueError(
            f"{path} contains several maps, with axes {file.axis_names}: save each in a separate file"
        )
    return Sample(file.labels)


def _read_panoptic(directory: Path, annotation: dict) -> Sample:
    segments = annotation["segments_info"]
    crowds = [segment["id"] for segment in segments if segment["iscrowd"]]
    return Sample(io.read(directory / annotation["file_name"], rgb_ids=True).labels, (0, *crowds), segments)
