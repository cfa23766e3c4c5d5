import os

import pytest

from s3_server import Bucket, S3Server


@pytest.fixture
def start_s3_server(monkeypatch):
    """A function that starts another server of one bucket, and makes it the endpoint of later calls."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "testing")
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(f"AWS_{name}", os.devnull)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bucket, servers = Bucket(), []

    def start_server():
        servers.append(S3Server(bucket))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", servers[-1].endpoint)
        return servers[-1]

    yield start_server
    for server in servers:
        server.stop()


@pytest.fixture
def s3_server(start_s3_server):
    return start_s3_server()
