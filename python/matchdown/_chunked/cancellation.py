"""Cancellation of the tasks that run on other threads, and of the requests that they wait for."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

POLL_SECONDS = 0.2
# A request that has been pending for this long is reported, at most once in each interval.
REPORT_AFTER_SECONDS = 5
REPORT_INTERVAL_SECONDS = 30

_logger = logging.getLogger("matchdown")
_last_report_time = -math.inf


class CancellationToken:
    """A flag that cancels tasks on other threads of this process. It is set after `timeout` seconds."""

    def __init__(self, timeout: float = math.inf) -> None:
        self._deadline = time.monotonic() + timeout

    @property
    def is_set(self) -> bool:
        return time.monotonic() >= self._deadline

    def cancel(self) -> None:
        self._deadline = -math.inf

    def raise_if_set(self) -> None:
        if self.is_set:
            raise KeyboardInterrupt

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make `wait_for_request` on this thread poll the token."""
        previous = _active_token.set(self)
        try:
            yield
        finally:
            _active_token.reset(previous)


_active_token: ContextVar[CancellationToken | None] = ContextVar("active_token", default=None)


def wait_for_request(future: Any, resource: object) -> Any:
    """Return the result of a TensorStore future that accesses `resource`.

    Only the main thread receives signals, so other threads poll the active token while TensorStore retries.
    """
    start_time = time.monotonic()
    while True:
        try:
            return future.result(timeout=POLL_SECONDS)
        except TimeoutError:
            if future.done():
                return future.result()
        if (token := _active_token.get()) and token.is_set:
            future.cancel()
            raise KeyboardInterrupt
        _report_delay(resource, start_time)


def _report_delay(resource: object, start_time: float) -> None:
    global _last_report_time
    now = time.monotonic()
    if now - start_time >= REPORT_AFTER_SECONDS and now - _last_report_time >= REPORT_INTERVAL_SECONDS:
        _last_report_time = now
        _logger.warning(
            "A request for %s has been pending for %.0f s. Failed requests are retried a few times.",
            resource,
            now - start_time,
        )
