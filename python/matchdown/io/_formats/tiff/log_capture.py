"""Capture of tifffile's log. For a corrupt file, tifffile returns partial data and only logs an error."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tifffile

_thread_state = threading.local()
_logger = tifffile.logger()


@contextmanager
def capture_errors() -> Iterator[list[str]]:
    """Collect the errors that tifffile logs in this thread, and suppress its other log records."""
    _thread_state.errors = collected = list[str]()
    try:
        yield collected
    finally:
        del _thread_state.errors


def _log_error(message: object, *arguments: Any, stacklevel: int = 1, **keywords: Any) -> None:
    if hasattr(_thread_state, "errors"):
        _thread_state.errors.append(re.sub("^<[^>]*> ", "", str(message)))
    else:
        logging.Logger.error(_logger, message, *arguments, stacklevel=stacklevel + 1, **keywords)


# A handler or a filter would receive no records once a program sets a level or calls `logging.disable`.
_logger.error = _log_error  # type: ignore[method-assign, assignment]
_logger.addFilter(lambda _: not hasattr(_thread_state, "errors"))
