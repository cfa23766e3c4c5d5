"""The JSON records of targets, levels and totals. Their keys are the names of the counts of `counts.py`."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array
from .counts import COUNTS, MAJORITY_SUFFIX, Count
from .measures import find_lost_labels

if TYPE_CHECKING:
    from .._chunked.report import ChunkedReport
    from ..io.stores import LevelLosses
    from .report import Report
    from .totals import Totals

type Record = dict[str, Any]


def make_record(
    report: Report | ChunkedReport,
    majority_report: Report | None = None,
    get_label_name: Callable[[int], str] | None = None,
) -> Record:
    """Return the record of one target. A count that a chunked report cannot have is None.

    With `majority_report`, the record also contains the counts for majority pooling. With `get_label_name`,
    it lists labels by name.
    """
    record: Record = {"target_shape": report._shape}
    record |= _compute_counts(report, [count for count in COUNTS.values() if count.in_record], get_label_name)
    if not report._is_chunked:
        record["lost_by_map"] = report.lost_by_map
        record["areas"] = report.areas | {"label": serialize_labels(report.areas["label"], get_label_name)}
    if majority_report is not None:
        counts = [count for count in COUNTS.values() if count.compare_with_majority]
        # If n_changed is 0, the two targets are equal, so majority pooling's needs no audit.
        values = _compute_counts(majority_report if report.n_changed else report, counts, get_label_name)
        record |= {name + MAJORITY_SUFFIX: value for name, value in values.items()}
    return record


def sum_records(records: Sequence[Record]) -> Record:
    """Return the sum of each count that `records` contain, and `records` itself under the key "files".

    A sum is None if any of its terms is None.
    """
    counts_by_key = {name: count for name, count in COUNTS.items() if count.in_record}
    counts_by_key |= {
        name + MAJORITY_SUFFIX: count for name, count in COUNTS.items() if count.compare_with_majority
    }
    sums: Record = {}
    for key, count in counts_by_key.items():
        if not records:
            sums[key] = None if key == "preserve" else 0
        elif key in records[0]:
            values = [record[key] for record in records]
            sums[key] = None if None in values else reduce(count.add, values)
    return sums | {"files": records}


def make_totals_record(totals: Totals) -> Record:
    """Return the record of the `Totals` of one method."""
    return dataclasses.asdict(totals) | {
        "agreement": totals.agreement,
        "area_error": totals.area_error,
        "loss_by_area": [area_bin._asdict() for area_bin in totals.loss_by_area],
    }


def make_level_record(level: LevelLosses) -> Record:
    """Return the record of one level of an existing pyramid."""
    lost_labels = serialize_labels(level.lost_labels, None)
    return level._asdict() | {"lost_labels": lost_labels, "n_lost_labels": len(lost_labels)}


def _compute_counts(
    report: Report | ChunkedReport, counts: Iterable[Count], get_label_name: Callable[[int], str] | None
) -> Record:
    values = {
        count.name: count.get_value(report) if count.in_chunked_report or not report._is_chunked else None
        for count in counts
    }
    return values | {"lost_labels": serialize_labels(find_lost_labels(report), get_label_name)}


def serialize_labels(labels: Array, get_label_name: Callable[[int], str] | None) -> list[Any]:
    """Return `labels` as names, or else as Python integers, even if their dtype is bool or float."""
    if labels.dtype.kind not in "iu":
        labels = np.vectorize(int, [object])(labels)
    label_ids: list[Any] = labels.tolist()
    return list(map(get_label_name, label_ids)) if get_label_name else label_ids
