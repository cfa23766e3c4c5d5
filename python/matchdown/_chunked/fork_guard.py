"""Raises `ForkError` where TensorStore would abort a forked child process.

TensorStore aborts only if it started a thread before the fork, which its metrics record.
"""

import os
import sys

from ..errors import ForkError

# Each of these counters is registered when the first thread of its kind starts.
THREAD_METRICS = ("/tensorstore/thread_pool/started", "/tensorstore/http/request_started")

_was_used_before_fork = False
_is_unusable = False


def check_tensorstore_usable() -> None:
    """Raise `RuntimeError` if this process was forked from one that had used TensorStore."""
    if _is_unusable:
        raise ForkError(
            "TensorStore cannot run in this process, which was forked after its parent had used it. "
            'Use the "spawn" or "forkserver" start method: multiprocessing.get_context("spawn"), '
            'or DataLoader(..., multiprocessing_context="spawn")'
        )


def _record_use() -> None:
    global _was_used_before_fork
    collect_metrics = getattr(sys.modules.get("tensorstore"), "experimental_collect_matching_metrics", None)
    if collect_metrics and not _was_used_before_fork:
        _was_used_before_fork = any(map(collect_metrics, THREAD_METRICS))


def _update_child_state() -> None:
    global _is_unusable
    _is_unusable = _was_used_before_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_record_use, after_in_child=_update_child_state)
