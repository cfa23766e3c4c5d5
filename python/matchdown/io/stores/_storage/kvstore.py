"""TensorStore's key-value stores, configured with bounded retries."""

import os
from functools import lru_cache
from typing import Any

import tensorstore as ts

# About 25 s in total. TensorStore's default is 32 retries over a quarter of an hour.
RETRY_POLICY = {"max_retries": 6, "initial_delay": "0.5s", "max_delay": "8s"}

# Without these, a request to a server that accepts the connection and never answers does not time out.
os.environ.setdefault("TENSORSTORE_CURL_CONNECT_TIMEOUT_SECONDS", "30")
os.environ.setdefault("TENSORSTORE_CURL_LOW_SPEED_TIME_SECONDS", "60")
os.environ.setdefault("TENSORSTORE_CURL_LOW_SPEED_LIMIT_BYTES", "1")


@lru_cache(16)
def open_kvstore(root: str, endpoint: str | None, *, durable: bool) -> ts.KvStore:
    """Open a bucket, a host or, with an empty `root`, the file system.

    A local write is always atomic. With `durable`, it also returns only after `fsync`.
    """
    spec: Any = f"{root}/" if root else {"driver": "file"}
    if endpoint:
        spec = {"driver": "s3", "bucket": root.removeprefix("s3://"), "endpoint": endpoint.rstrip("/")}
    retries = {f"{driver}_request_retries": RETRY_POLICY for driver in ("s3", "gcs", "http")}
    return ts.KvStore.open(spec, context=ts.Context({"file_io_sync": durable, **retries})).result()
