"""Other packages' metrics, for the interop tests and the benchmarks.

They need consecutive ids with background present: some allocate by the value of an id.
"""

import contextlib
import importlib
import importlib.util
import resource
import sys
import types
from pathlib import Path
from unittest import mock

import ctc_metrics.metrics
import ctc_metrics.utils.representations
import hotcoco
import numpy as np
import panopticapi.evaluation
import py_sod_metrics
import stardist.matching
import tifffile
from PIL import Image


def import_metrics_module(package, *stubs):
    """Import `package.metrics` without the parent package, which requires PyTorch or napari."""
    modules = {name: types.ModuleType(name) for name in (package, *stubs)}
    modules[package].__path__ = list(importlib.util.find_spec(package).submodule_search_locations)
    with mock.patch.dict(sys.modules, modules):
        return importlib.import_module(f"{package}.metrics")


cellpose = import_metrics_module("cellpose", "cellpose.utils")
segmentation_game = import_metrics_module("the_segmentation_game")
stardist_matching = stardist.matching.matching
stardist_dataset = stardist.matching.matching_dataset


@contextlib.contextmanager
def limit_memory(gigabytes=8):
    """On Linux, limit the growth of the address space to `gigabytes`."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    if sys.platform == "linux":
        used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (gigabytes << 30), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def relabel_consecutive(labels):
    return np.searchsorted(np.union1d(labels, [0]), labels).astype(np.int32)


def write_tiffs(directory, truth, pred):
    paths = [str(directory / name) for name in ("truth.tif", "pred.tif")]
    for path, labels in zip(paths, (truth, pred), strict=True):
        tifffile.imwrite(path, labels, photometric="minisblack")
    return paths


def compute_ctc_seg(frames):
    """Return SEG over pairs of TIFF files."""
    matches = [ctc_metrics.utils.representations.match(*paths) for paths in frames]
    return ctc_metrics.metrics.seg([match[0] for match in matches], [match[4] for match in matches])


def write_panoptic(path, labels, categories, crowd=(), image_id=0):
    """Write a COCO panoptic PNG, and return its annotation."""
    Image.fromarray(labels.astype("<u4", order="C")[..., None].view(np.uint8)[..., :3]).save(
        path, compress_level=1
    )
    areas = np.bincount(labels.ravel())
    segments = [
        {"id": label, "category_id": category, "iscrowd": int(label in crowd), "area": int(areas[label])}
        for label, category in categories.items()
    ]
    return {"image_id": image_id, "file_name": path.name, "segments_info": segments}


def compute_panopticapi_stats(directory, annotation_pairs, categories):
    with contextlib.redirect_stdout(None):
        return panopticapi.evaluation.pq_compute_single_core(
            0, annotation_pairs, directory, directory, categories
        )


def make_hotcoco_index(annotations, shape, category_count):
    return {
        "images": [{"id": 0, "height": shape[0], "width": shape[1], "file_name": "image.png"}],
        "annotations": annotations,
        "categories": [
            {"id": category, "name": str(category), "isthing": 1} for category in range(category_count)
        ],
    }


def make_rle_annotations(labels, categories):
    """Return COCO annotations that hold each segment's mask, which is hotcoco's input in memory."""
    flat = labels.ravel("F")
    starts = np.flatnonzero(np.diff(flat, prepend=-1))
    runs = np.column_stack([starts, [*starts[1:], flat.size]])
    ids = flat[starts]
    annotations = []
    for label, category in categories.items():
        counts = np.diff(runs[ids == label].ravel(), prepend=0, append=flat.size).tolist()
        mask = hotcoco.mask.fr_py_objects({"size": list(labels.shape), "counts": counts}, *labels.shape)
        annotations.append(
            {
                "id": label,
                "image_id": 0,
                "category_id": category,
                "segmentation": mask,
                "area": sum(counts[1::2]),
            }
        )
    return annotations


def compute_hotcoco_pq(evaluator):
    evaluator.evaluate()
    return evaluator.results()["All"]["pq"]


def evaluate_hotcoco_semantic(truth, pred, class_count):
    evaluator = hotcoco.semantic.SemanticEval(class_count)
    evaluator.update(truth, pred)
    return evaluator


def compute_sod_metric(measure, pairs, **options):
    """Return the result of PySODMetrics' `Emeasure`, `Smeasure` or `WeightedFmeasure` over some pairs."""
    evaluator = getattr(py_sod_metrics, measure)(**options)
    for mask, pred in pairs:
        evaluator.step(pred, mask, normalize=False)
    (result,) = evaluator.get_results().values()
    return result
