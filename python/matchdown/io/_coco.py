"""The JSON index of COCO panoptic maps."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from .._options.validation import parse_int
from .._typing import Array
from ..errors import InvalidFileError, InvalidLabelsError


class TargetAnnotation(NamedTuple):
    """The annotation of a target."""

    annotation: dict[str, Any]
    shape: tuple[int, ...]


class Annotation(NamedTuple):
    """The annotation of one source map."""

    entry: Mapping[str, Any]
    segments: dict[int, Mapping[str, Any]]
    crowds: tuple[int, ...]

    def categories(self) -> dict[int, Any]:
        """Return the category of each segment that has one."""
        return {
            segment_id: segment["category_id"]
            for segment_id, segment in self.segments.items()
            if "category_id" in segment
        }

    def describe_target(self, target: Array, file_name: str) -> TargetAnnotation:
        """Return the annotation with the areas and boxes of `target`, and without the lost segments."""
        if target.ndim != 2:
            raise InvalidLabelsError(f"a COCO map has two axes, not shape {target.shape}")
        extents = _compute_extents(target)
        if unknown_ids := extents.keys() - self.segments.keys() - {0}:
            raise InvalidFileError(
                f"has the id {min(unknown_ids)}, which its entry in the COCO JSON does not list"
            )
        segments = [
            {**segment, **extents[segment_id]}
            for segment_id, segment in self.segments.items()
            if segment_id in extents
        ]
        return TargetAnnotation(
            {**self.entry, "file_name": file_name, "segments_info": segments}, target.shape
        )


class CocoIndex:
    """A panoptic JSON file."""

    def __init__(self, path: Path) -> None:
        self._annotations: dict[str, Annotation] = {}
        try:
            self._document = json.loads(path.read_bytes())
            self._images = {image["id"]: image for image in self._document.get("images", [])}
            self.things = [
                category["id"] for category in self._document.get("categories", []) if category.get("isthing")
            ]
            for entry in self._document["annotations"]:
                self._add_annotation(entry)
        except KeyError as error:
            raise InvalidFileError(
                f"is not a COCO panoptic JSON: the key {error} is missing", path=path
            ) from error
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InvalidFileError(t"is not a COCO panoptic JSON: {error}", path=path) from error

    def _add_annotation(self, entry: Mapping[str, Any]) -> None:
        segments = {parse_int(segment["id"], "a segment's id"): segment for segment in entry["segments_info"]}
        crowd_flags = {segment_id: segment.get("iscrowd", 0) for segment_id, segment in segments.items()}
        if invalid_flags := [flag for flag in crowd_flags.values() if flag not in (0, 1)]:
            raise ValueError(f"iscrowd must be 0 or 1, not {invalid_flags[0]!r}")
        name = normalize("NFC", entry["file_name"]).replace("\\", "/")
        if name in self._annotations:
            raise ValueError(f"it has two annotations for {name}")
        self._annotations[name] = Annotation(
            entry, segments, tuple([segment_id for segment_id, flag in crowd_flags.items() if flag])
        )

    def find(self, path: Path) -> Annotation:
        """Return the annotation whose file name is the longest suffix of `path`."""
        parts = path.absolute().parts
        for start in range(len(parts)):
            if annotation := self._annotations.get(normalize("NFC", "/".join(parts[start:]))):
                return annotation
        raise InvalidFileError("has no annotation in the COCO JSON", path=path)

    def encode(self, targets: Iterable[TargetAnnotation]) -> bytes:
        """Return the JSON index of `targets`. Keys are sorted, so the source's key order has no effect."""
        annotations = []
        images = []
        for annotation, (height, width) in targets:
            annotations.append(annotation)
            if image := self._images.get(annotation.get("image_id")):
                images.append({**image, "height": height, "width": width})
        document = {**self._document, "annotations": annotations, "images": images}
        return json.dumps(document, sort_keys=True).encode()


def _compute_extents(labels: Array) -> dict[int, dict[str, Any]]:
    """Return the area and the box (left, top, width, height) of each id."""
    order = labels.argsort(axis=None, kind="stable")
    ids, starts, areas = np.unique(labels.flat[order], return_index=True, return_counts=True)
    points = np.stack(np.divmod(order, labels.shape[1])[::-1], axis=1)
    minimum = np.minimum.reduceat(points, starts)
    maximum = np.maximum.reduceat(points, starts)
    boxes = np.hstack([minimum, maximum - minimum + 1]).tolist()
    return {
        int(segment_id): {"area": area, "bbox": box}
        for segment_id, area, box in zip(ids, areas.tolist(), boxes, strict=True)
    }
