"""E2B's daemon inside a sandbox: processes over Connect with JSON, files and health."""

import base64
import json
import posixpath
import queue
import re
import signal
import struct
import time

import multipart
from e2b_process import EnvdProcess
from machine import MachineDown
from process_io import after
from shapes import POSITIVE, STRINGS, check, expect, required
from web import TICK, Refusal, Reply, file_reply, parse_json, route

VERSION = "0.6.13"
RPC = "/process.Process/"
STREAM_TYPE = "application/connect+json"
LAST_FRAME = 2
EXIT_KEPT_SECONDS = 30
SIGNALS = {"SIGNAL_SIGTERM": signal.SIGTERM, "SIGNAL_SIGKILL": signal.SIGKILL}
CONNECT_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    429: "resource_exhausted",
    500: "internal",
    503: "unavailable",
    504: "deadline_exceeded",
}
COMMAND = required({"cmd": str, "args": [str], "envs": STRINGS, "cwd": str}, "cmd")
START = required({"process": COMMAND, "tag": str, "stdin": bool}, "process")
SELECTOR = {"pid": POSITIVE, "tag": str}
BASE64 = re.compile(r"[A-Za-z0-9+/_-]*={0,2}")


def serves(request):
    return request.path.startswith(RPC) or request.path in ("/files", "/health")


def error_body(request, refusal):
    if refusal.status == 502:  # From the proxy in front of envd.
        id = request.headers.get("E2b-Sandbox-Id")
        return {"sandboxId": id, "message": refusal.message, "code": 502}
    if request.path.startswith(RPC):
        return _connect_error(refusal)
    return {"code": refusal.status, "message": refusal.message}


def handle(fleet, request):
    id = request.headers.get("E2b-Sandbox-Id")
    expect(id, "the header E2b-Sandbox-Id", "given")
    check(request.headers.get("E2b-Sandbox-Port"), {"49983"}, "the header E2b-Sandbox-Port")
    with fleet.lock:
        sandbox = fleet.sandboxes.get(id)
        if sandbox and sandbox.state == "paused" and sandbox.resumes_itself:
            sandbox.run_for(max(300, sandbox.create.get("timeout", 0)))
        if not sandbox or sandbox.state != "running":
            raise Refusal(502, "The sandbox was not found")
        sandbox.track(request)
    if request.path != "/health" and request.headers.get("X-Access-Token") != sandbox.token:
        raise Refusal(401, "unauthorized access: send the sandbox's token as X-Access-Token")
    if request.path.startswith(RPC):
        version = request.headers.get("Connect-Protocol-Version")
        check(version, {"1"}, "the header Connect-Protocol-Version")
    try:
        return route(Envd(sandbox).table(), request)
    except MachineDown as error:
        raise Refusal(502, "The sandbox was not found") from error


class Envd:
    def __init__(self, sandbox):
        self._sandbox, self._machine = sandbox, sandbox.machine

    def table(self):
        return {
            "GET /health": lambda _: Reply(204),
            "GET /files": self._download,
            "POST /files": self._upload,
            f"POST {RPC}Start": lambda request: self._stream(request, self._start),
            f"POST {RPC}Connect": lambda request: self._stream(request, self._reattach),
            f"POST {RPC}List": self._list,
            f"POST {RPC}SendInput": self._send_input,
            f"POST {RPC}CloseStdin": self._close_stdin,
            f"POST {RPC}SendSignal": self._send_signal,
        }

    def _stream(self, request, begin):
        if request.media_type != STREAM_TYPE:
            raise Refusal(415, f"Content-Type must be {STREAM_TYPE}")
        headers = {"Content-Type": STREAM_TYPE}
        try:
            keepalive = _number_header(request, "Keepalive-Ping-Interval") or 90
            limit = _number_header(request, "Connect-Timeout-Ms") / 1000
            process, listener = begin(request, _unframe(request.bytes()), limit)
        except Refusal as refusal:
            # A streaming call fails under HTTP 200.
            last = _frame({"error": _connect_error(refusal)}, LAST_FRAME)
            return Reply(200, None, headers, [last])
        self._sandbox.track(request, is_output=True)
        frames = _frames(process.pid, listener, keepalive, limit)
        return Reply(200, None, headers, frames, lambda: process.leave(listener))

    def _start(self, request, body, limit):
        config = check(body, START)["process"]
        self._check_user(_basic_user(request))
        env = {**self._sandbox.create.get("envVars", {}), **config.get("envs", {})}
        # envd starts commands through a shell, so a missing program is exit status 127.
        argv = ["/bin/sh", "-c", 'exec "$@"', "--", config["cmd"], *config.get("args", [])]
        try:
            started = self._machine.spawn(argv, env, self._resolve(config.get("cwd", "")))
        except MachineDown:
            raise
        except OSError as error:
            raise Refusal(400, f"error starting process: {error}") from error
        process = EnvdProcess(started, config, body.get("tag"))
        self._sandbox.processes[process.pid] = process
        if not body.get("stdin", True):
            process.input.close()
        if limit:
            after(limit, lambda: process.end or process.kill(signal.SIGKILL))
        listener = process.listen()
        process.watch()
        return process, listener

    def _reattach(self, _, body, __):
        process = self._select(body, {}, or_just_ended=True)
        return process, process.listen()

    def _select(self, body, fields, or_just_ended=False):
        check(body, required({"process": SELECTOR, **fields}, "process", *fields))
        expect(len(body["process"]) == 1, "body.process", "either a pid or a tag")
        [(name, value)] = body["process"].items()
        known = reversed(list(self._sandbox.processes.values()))
        for process in sorted(known, key=lambda each: bool(each.end)):
            if getattr(process, name) != value:
                continue
            if not process.end:
                return process
            if or_just_ended and time.time() < process.ended_at + EXIT_KEPT_SECONDS:
                return process
        raise Refusal(404, f"process with {name} {value} not found")

    def _list(self, request):
        check(request.json(), {})
        running = [
            {"config": each.config, "pid": each.pid, **({"tag": each.tag} if each.tag else {})}
            for each in list(self._sandbox.processes.values())
            if not each.end
        ]
        return Reply(200, {"processes": running} if running else {})

    def _send_input(self, request):
        body = request.json()
        process = self._select(body, {"input": required({"stdin": BASE64}, "stdin")})
        try:
            data = base64.urlsafe_b64decode(body["input"]["stdin"] + "==")
        except ValueError as error:
            raise Refusal(400, f"body.input.stdin is not base64: {error}") from error
        if not process.input.write(data):
            raise Refusal(500, "error writing to stdin: stdin not enabled or closed")
        return Reply(200, {})

    def _close_stdin(self, request):
        self._select(request.json(), {}).input.close()
        return Reply(200, {})

    def _send_signal(self, request):
        body = request.json()
        self._select(body, {"signal": set(SIGNALS)}).kill(SIGNALS[body["signal"]])
        return Reply(200, {})

    def _download(self, request):
        return file_reply(self._open(self._file_path(request)))

    def _upload(self, request):
        path = self._file_path(request)
        expect("Content-Encoding" not in request.headers, "the upload", "uncompressed")
        is_raw = request.media_type == "application/octet-stream"
        blocks = request.blocks if is_raw else multipart.file_field(request)
        with self._open(path, write=True) as file:
            file.writelines(blocks)
        return Reply(200, [{"name": posixpath.basename(path), "path": path, "type": "file"}])

    def _file_path(self, request):
        request.allow_query("path", "username")
        self._check_user(request.query.get("username"))
        expect(request.query.get("path"), "path", "given")
        return self._resolve(request.query["path"])

    def _open(self, path, write=False):
        try:
            return self._machine.open(path, write)
        except MachineDown:
            raise
        except FileNotFoundError as error:
            raise Refusal(404, f"path '{path}' does not exist") from error
        except IsADirectoryError as error:
            raise Refusal(400, f"path '{path}' is a directory") from error
        except OSError as error:
            raise Refusal(500, f"error opening file: {error}") from error

    def _resolve(self, path):
        home = self._machine.home
        return posixpath.normpath(posixpath.join(home, re.sub("^~(/|$)", "", path)))

    def _check_user(self, name):
        if name not in (None, self._machine.user):
            raise Refusal(401, f"invalid username {name!r}: the stand-in has only 'user'")


def _basic_user(request):
    header = request.headers.get("Authorization")
    if header is None:
        return None
    try:
        credentials = base64.b64decode(header.removeprefix("Basic "), validate=True)
        return credentials.decode().partition(":")[0]
    except ValueError as error:
        raise Refusal(401, "Authorization must be Basic, naming the user") from error


def _number_header(request, name):
    return int(check(request.headers.get(name, "0"), re.compile("[0-9]{1,10}"), name))


def _connect_error(refusal):
    code = refusal.code or CONNECT_CODES.get(refusal.status, "unknown")
    return {"code": code, "message": refusal.message}


def _frame(message, flags=0):
    payload = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(payload)) + payload


def _unframe(body):
    whole = len(body) >= 5 and struct.unpack(">BI", body[:5]) == (0, len(body) - 5)
    expect(whole, "the body", "one uncompressed frame")
    return parse_json(body[5:])


def _frames(pid, listener, keepalive, limit):
    yield _frame({"event": {"start": {"pid": pid}}})
    began = last_sent = time.monotonic()
    while not limit or time.monotonic() < began + limit:
        try:
            event = listener.get(timeout=TICK)
        except queue.Empty:
            if time.monotonic() < last_sent + keepalive:
                yield b""
                continue
            event = {"keepalive": {}}
        last_sent = time.monotonic()
        yield _frame({"event": event})
        if "end" in event:
            yield _frame({}, LAST_FRAME)
            return
    yield _frame({"error": _connect_error(Refusal(504, "deadline exceeded"))}, LAST_FRAME)
