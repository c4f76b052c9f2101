"""HTTP/1.1 for the stand-ins: requests, replies, routing and streams that can be cut."""

import json
import os
import re
import select
import socket
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

BLOCK = 1 << 16
LARGEST_JSON = 32 << 20
# How often a quiet stream yields b"", so that a departed client is noticed.
TICK = 0.2


class Refusal(Exception):
    """An error answer, which each vendor words in its own shape."""

    def __init__(self, status, message, code=None, headers=None, source=None):
        super().__init__(message)
        self.status, self.message, self.code = status, message, code
        self.headers, self.source = headers or {}, source


@dataclass
class Reply:
    status: int
    json: object = None
    headers: dict = field(default_factory=dict)
    chunks: Iterable[bytes] | None = None  # Chunked, unless there is a Content-Length.
    close: Callable[[], None] = lambda: None


class Request:
    def __init__(self, handler):
        self.method, self.target, self.headers = handler.command, handler.path, handler.headers
        self.path, _, self.raw_query = self.target.partition("?")
        self.query = dict(parse_qsl(self.raw_query, keep_blank_values=True))
        self.media_type = self.headers.get("Content-Type", "").partition(";")[0].strip()
        self.connection = handler.connection
        self.is_finished = False
        self.blocks = self._read(handler.rfile)

    def cut(self):
        if not self.is_finished:
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def bytes(self):
        body = bytearray()
        for block in self.blocks:
            body += block
            if len(body) > LARGEST_JSON:
                raise Refusal(413, f"the body is over {LARGEST_JSON} bytes")
        return bytes(body)

    def json(self, optional=False):
        body = self.bytes()
        if optional and not body:
            return {}
        if self.media_type != "application/json":
            raise Refusal(415, f"Content-Type is {self.media_type!r}, not application/json")
        return parse_json(body)

    def allow_query(self, *names):
        if unknown := sorted(set(self.query) - set(names)):
            raise Refusal(400, f"unknown query parameters {unknown}; known: {list(names)}")

    def whole_number(self, name, default, low=0, high=2**31 - 1):
        text = self.query.get(name, str(default))
        if not re.fullmatch("[0-9]+", text) or not low <= int(text) <= high:
            raise Refusal(400, f"{name} must be a whole number from {low} to {high}")
        return int(text)

    def _read(self, wire):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield from _exactly(wire, int(self.headers.get("Content-Length", 0)))
            return
        while True:
            size = re.match(rb"[0-9a-fA-F]+", wire.readline(BLOCK))
            if not size:
                raise ConnectionError("the chunked body broke off")
            if int(size[0], 16) == 0:
                break
            yield from _exactly(wire, int(size[0], 16))
            wire.readline(2)
        while wire.readline(BLOCK).strip():
            pass  # Trailers.


def _exactly(wire, count):
    while count:
        block = wire.read(min(count, BLOCK))
        if not block:
            raise ConnectionError("the body broke off")
        count -= len(block)
        yield block


def parse_json(text):
    try:
        return json.loads(text)
    except ValueError as error:
        raise Refusal(400, f"not JSON: {error}") from error


def rfc3339(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def file_reply(file):
    headers = {"Content-Type": "application/octet-stream"}
    size = os.fstat(file.fileno()).st_size
    if not size:  # Files under /proc have content but no size.
        return Reply(200, None, headers, iter(lambda: file.read(BLOCK), b""), file.close)
    headers["Content-Length"] = size
    return Reply(200, None, headers, _exactly(file, size), file.close)


def route(table, request, path=None):
    """Calls the handler in `table`, {"METHOD /path/{}": handler}, with each `{}` of the path."""
    path, other_method = path or request.path, False
    for line, handler in table.items():
        method, pattern = line.split()
        if found := re.fullmatch(re.escape(pattern).replace(r"\{\}", "([^/]+)"), path):
            if method == request.method:
                return handler(request, *map(unquote, found.groups()))
            other_method = True
    raise Refusal(405 if other_method else 404, f"no route for {request.method} {path}")


class Handler(BaseHTTPRequestHandler):
    """Serves one connection from `server.answer(request)`, which returns a `Reply`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def respond(self):
        request = Request(self)
        try:
            reply = self.server.answer(request)
        except ConnectionError:
            raise
        except Exception as error:
            traceback.print_exc()
            reply = Reply(500, {"message": f"the stand-in itself failed: {error!r}"})
        try:
            for _ in request.blocks:
                pass  # An unread body would be taken for the next request.
            self._send(request, reply)
        finally:
            request.is_finished = True
            reply.close()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def _send(self, request, reply):
        headers, chunks = dict(reply.headers), reply.chunks
        if chunks is None:
            chunks = [b"" if reply.json is None else json.dumps(reply.json).encode()]
            if reply.json is not None:
                headers["Content-Type"] = "application/json"
            headers["Content-Length"] = len(chunks[0])
        bodiless = request.method == "HEAD" or reply.status in (204, 304)
        chunked = "content-length" not in map(str.lower, headers) and not bodiless
        if chunked:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response_only(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [] if bodiless else chunks:
            if chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if chunked else chunk)
            elif reply.chunks is not None and self._client_left():
                raise ConnectionError("the client left")
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _client_left(self):
        poller = select.poll()
        poller.register(self.connection, select.POLLRDHUP)
        return bool(poller.poll(0))
