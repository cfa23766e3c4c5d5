"""The methods as the paper runs them: on a map of region ids, so that each cell names its region."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import matchdown as md

# In the paper, every face-connected component is a region, and the lowest label wins a tie.
PAPER_OPTIONS = {"connectivity": 1, "min_area": 1, "ties": "lowest"}
downsample = partial(md.downsample, **PAPER_OPTIONS)


class Source(NamedTuple):
    labels: np.ndarray
    ids: np.ndarray
    """The id of each connected component, including background, from 1. The lowest id wins a tie."""
    label_by_id: np.ndarray
    background: list[int]
    """The ids of the background's pieces, which are never counted."""

    @classmethod
    def from_labels(cls, labels: np.ndarray, background: tuple[int, ...], void_last: bool) -> Source:
        ids = md.label_regions(labels, background=None, connectivity=1)
        label_by_id = np.zeros(ids.max() + 1, labels.dtype)
        label_by_id[ids] = labels
        is_background = np.isin(label_by_id, background)
        is_background[0] = False
        if void_last:
            order = np.argsort(is_background, kind="stable")
            ids = np.argsort(order)[ids]
            label_by_id = label_by_id[order]
            is_background = is_background[order]
        return cls(labels, ids.astype(np.uint32), label_by_id, np.flatnonzero(is_background).tolist())


type Method = Callable[[Source, int], np.ndarray]


def _make_id_method(function: Callable[..., np.ndarray], **options: object) -> Method:
    return lambda source, factor: function(source.ids, factor, **options)


def _make_object_method(function: Callable[..., np.ndarray], **options: object) -> Method:
    return lambda source, factor: function(source.ids, factor, background=source.background, **options)


def _pool_maximum(source: Source, factor: int) -> np.ndarray:
    """Max-pool the labels, and assign each cell to the largest piece of its label."""
    winners = md.upsample(md.baselines.max_pool(source.labels, factor), source.labels.shape, factor)
    return md.baselines.dilated(np.where(source.labels == winners, source.ids, 0), factor)


def _downsample_with_priority(source: Source, factor: int) -> np.ndarray:
    return downsample(source.ids, factor, background=None, priority=dict.fromkeys(source.background, -1))


def _downsample_repeatedly(method: Method, source: Source, factor: int) -> np.ndarray:
    """Downsample the previous level by 2 repeatedly, as most pyramid builders do."""
    for _ in range(factor.bit_length() - 1):
        source = source._replace(ids=method(source, 2))
    return source.ids


def _downsample_whole_labels(source: Source, factor: int) -> np.ndarray:
    """Downsample with the id of each label's first piece in place of all its pieces."""
    _, first_ids, inverse = np.unique(source.label_by_id[1:], return_index=True, return_inverse=True)
    merged = (first_ids[inverse] + 1)[source.ids - 1]
    return downsample(merged, factor, background=source.background, regions="labels")


METHODS: dict[str, Method] = {
    "strided": _make_id_method(md.baselines.strided),
    "cell_center": _make_id_method(md.baselines.cell_center),
    "nearest_exact": _make_id_method(md.baselines.nearest_exact),
    "bilinear_argmax": _make_id_method(md.baselines.bilinear_argmax),
    "majority": _make_id_method(md.baselines.majority),
    "majority, background loses ties": _make_object_method(md.baselines.majority),
    "max_pool": _pool_maximum,
    "dilated": _make_object_method(md.baselines.dilated),
    "smallest_region": _make_object_method(md.baselines.smallest_region),
    "greedy_rescue": _make_id_method(md.baselines.greedy_rescue, background=None),
    "maximal_rescue": _make_id_method(md.baselines.maximal_rescue, background=None),
    "MatchDown": _make_id_method(downsample, background=None, large_first=False),
    "MatchDown-P": _downsample_with_priority,
    # Each id remains one region at every level of a repeated pyramid, even if it becomes disconnected.
    "background=0": _make_object_method(downsample, regions="labels"),
}
KAPPA_METHODS = {
    f"kappa={kappa}": _make_object_method(downsample, kappa=kappa) for kappa in (0, 0.05, 0.1, 0.25, 0.5)
}
VARIANTS: dict[str, Method] = {
    **KAPPA_METHODS,
    "repair=True": _make_object_method(downsample, repair=True),
    'regions="labels"': _downsample_whole_labels,
    **{
        f"{name}, repeated": partial(_downsample_repeatedly, METHODS[name])
        for name in ("majority", "background=0")
    },
}
