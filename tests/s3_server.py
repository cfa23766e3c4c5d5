"""An in-memory S3 server on loopback, whose hook can fail or block any request.

It ignores signatures, so it also serves its objects as a web server does.
"""

import hashlib
import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Lock, Thread
from typing import NamedTuple, override
from urllib.parse import parse_qsl, unquote
from uuid import uuid4
from xml.sax.saxutils import escape

ERROR_CODES = {
    403: "AccessDenied",
    404: "NoSuchKey",
    412: "PreconditionFailed",
    416: "InvalidRange",
    500: "InternalError",
}


class Request(NamedTuple):
    method: str  # GET, HEAD, PUT, DELETE or LIST
    key: str  # the prefix, for LIST

    @property
    def is_mutation(self):
        return self.method in ("PUT", "DELETE")


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple[str, ...] = ()


class Bucket:
    """The objects, which several servers may share so that each client has a hook of its own."""

    def __init__(self):
        # Clients cache their connection settings by URL, and the system reuses port numbers.
        self.name = f"bucket-{uuid4().hex[:12]}"
        self.objects: dict[str, bytes] = {}
        self._lock = Lock()

    def copy_objects(self):
        with self._lock:
            return dict(self.objects)

    def apply_request(self, request, query, headers, body):
        """Evaluate the conditions of `request` and apply it, atomically."""
        with self._lock:
            if request.method == "LIST":
                return self._list_objects(request.key, query)
            if not request.key:
                return Response(200, headers=("x-amz-bucket-region: us-east-1",))
            content = self.objects.get(request.key)
            etag = None if content is None else compute_etag(content)
            if content is None and (not request.is_mutation or "if-match" in headers):
                return make_error(404)
            if headers.get("if-match", "*") not in ("*", etag):
                return make_error(412)
            if etag and headers.get("if-none-match") in ("*", etag):
                return make_error(412) if request.is_mutation else Response(304, headers=(f"ETag: {etag}",))
            if request.method == "PUT":
                self.objects[request.key] = body
                return Response(200, headers=(f"ETag: {compute_etag(body)}",))
            if request.method == "DELETE":
                self.objects.pop(request.key, None)
                return Response(204)
            return read_range(content, headers.get("range"), etag)

    def _list_objects(self, prefix, query):
        start = query.get("continuation-token") or query.get("start-after", "")
        keys = sorted(key for key in self.objects if key.startswith(prefix) and key > start)
        page = keys[: int(query.get("max-keys", 1000))]
        elements = [f"<KeyCount>{len(page)}</KeyCount><IsTruncated>{str(page != keys).lower()}</IsTruncated>"]
        if page != keys:
            elements.append(f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>")
        elements += [
            f"<Contents><Key>{escape(key)}</Key><Size>{len(self.objects[key])}</Size>"
            f"<ETag>{compute_etag(self.objects[key])}</ETag>"
            "<LastModified>2020-01-01T00:00:00.000Z</LastModified></Contents>"
            for key in page
        ]
        return Response(200, f"<ListBucketResult>{''.join(elements)}</ListBucketResult>".encode())


class S3Server(ThreadingTCPServer):
    """`hook(request)` runs before each request. It may block, and returns an error status or None."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, bucket):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.bucket, self.connections = bucket, set()
        self.hook: Callable[[Request], int | None] = lambda request: None
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        """Refuse new connections and close the open ones."""
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class RequestHandler(StreamRequestHandler):
    disable_nagle_algorithm = True

    @override
    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            while line := self.rfile.readline():
                self._serve_request(*line.decode().split()[:2])
        self.server.connections.discard(self.connection)

    def _serve_request(self, method, target):
        headers = {}
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        if headers.get("expect") == "100-continue":
            self.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body_size = int(headers.get("content-length", 0))
        if len(body := self.rfile.read(body_size)) < body_size:
            raise ConnectionResetError(f"the body has {len(body)} of {body_size} bytes")
        path, _, query_string = target.partition("?")
        query, key = dict(parse_qsl(query_string)), unquote(path[1:].partition("/")[2])
        request = Request("LIST", query.get("prefix", "")) if "list-type" in query else Request(method, key)
        status = self.server.hook(request)
        bucket = self.server.bucket
        response = make_error(status) if status else bucket.apply_request(request, query, headers, body)
        lines = [
            f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}",
            f"Content-Length: {len(response.body)}",
            *response.headers,
            "\r\n",
        ]
        self.connection.sendall("\r\n".join(lines).encode() + (b"" if method == "HEAD" else response.body))


def compute_etag(content):
    return f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"'


def make_error(status):
    return Response(status, f"<Error><Code>{ERROR_CODES[status]}</Code></Error>".encode())


def read_range(content, range_header, etag):
    if range_header is None:
        return Response(200, content, (f"ETag: {etag}",))
    first, last = range_header.removeprefix("bytes=").split("-")
    span = slice(int(first), int(last) + 1 if last else None) if first else slice(-int(last), None)
    start, stop, _ = span.indices(len(content))
    if start >= stop:
        return make_error(416)
    headers = f"ETag: {etag}", f"Content-Range: bytes {start}-{stop - 1}/{len(content)}"
    return Response(206, content[start:stop], headers)
