"""Daytona's toolbox, behind its proxy: processes, files and metrics of one sandbox."""

import base64
import errno
import re
import signal
import time
from typing import NamedTuple

import multipart
from daytona_process import ToolboxProcess
from machine import MachineDown
from process_io import after
from shapes import STRINGS, check, expect
from web import Refusal, Reply, file_reply, rfc3339, route

PROXY = "DAYTONA_PROXY"
IDENTIFIER = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,128}")
ENCODING = {"text", "base64"}
SIGNAL = {f"SIG{name}" for name in "TERM KILL INT HUP QUIT USR1 USR2".split()}
SIGNAL_REQUEST = {"signal": SIGNAL, "escalateAfterMs": range(600_001), "escalateTo": SIGNAL}
START = {
    "kind": {"exec"},
    "argv": [str],
    "shellCommand": str,
    "cwd": str,
    "env": STRINGS,
    "user": {"daytona"},
    "stdin": {"open", "closed"},
    "keepLogs": {"until_cleanup", "on_exit_ttl", "none"},
    "timeoutMs": range(2**53),
    "name": IDENTIFIER,
    "tag": IDENTIFIER,
}


class Grant(NamedTuple):
    sandbox_id: str
    expires_at: float
    operations: list


def serves(request):
    return request.path.startswith("/toolbox/")


def handle(fleet, request):
    id, _, rest = request.path.removeprefix("/toolbox/").partition("/")
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    grant = fleet.tokens.get(token)
    if scheme != "Bearer" or not grant or grant.sandbox_id != id or grant.expires_at < time.time():
        raise Refusal(401, "send a current access token of this sandbox", source=PROXY)
    narrow = {"processes": "toolbox:exec", "files": "toolbox:fs"}.get(rest.partition("/")[0])
    if not {"toolbox", narrow} & set(grant.operations):
        raise Refusal(403, "the token does not grant this operation", source=PROXY)
    not_running = Refusal(409, f"sandbox {id} is not running", "SANDBOX_NOT_RUNNING", source=PROXY)
    with fleet.lock:
        sandbox = fleet.sandboxes[id]
        if sandbox.state == "deleted":
            raise Refusal(404, f"sandbox {id} not found", source=PROXY)
        if sandbox.status in ("paused", "stopped") and sandbox.policy["wake_on_request"]:
            sandbox.run()
        if sandbox.status != "running":
            raise not_running
        sandbox.active_at = time.time()
        sandbox.track(request)
    try:
        return route(Toolbox(sandbox).table(), request, f"/{rest}")
    except MachineDown as error:
        raise not_running from error


class Toolbox:
    def __init__(self, sandbox):
        self._sandbox, self._machine = sandbox, sandbox.machine

    def table(self):
        return {
            "GET /version": lambda _: Reply(200, {"version": "stand-in"}),
            "GET /system/metrics": self._metrics,
            "GET /files/download": self._download,
            "POST /files/upload": self._upload,
            "POST /processes": self._start,
            "GET /processes": self._list,
            "GET /processes/{}": lambda _, id: Reply(200, self._find(id).record()),
            "DELETE /processes/{}": self._delete,
            "GET /processes/{}/wait": self._wait,
            "GET /processes/{}/logs": self._logs,
            "POST /processes/{}/stdin": self._stdin,
            "POST /processes/{}/signals": self._signal,
        }

    def _all(self):
        return list(self._sandbox.processes.values())

    def _named(self, name):
        live = (each for each in self._all() if not each.is_terminal)
        return next((each for each in live if each.record().get("name") == name), None)

    def _find(self, id, live=False):
        process = self._sandbox.processes.get(id) or self._named(id)
        if not process or (process.is_terminal and process.record()["keepLogs"] == "none"):
            raise Refusal(404, f"process {id} not found", "PROCESS_NOT_FOUND")
        if live and process.is_terminal:
            raise Refusal(409, f"process {id} has ended", "PROCESS_TERMINAL")
        return process

    def _start(self, request):
        request.allow_query("waitMs", "logs")
        body, query = check(request.json(), START), request.query
        commands = [name for name in ("argv", "shellCommand") if name in body]
        expect(len(commands) == 1 and body[commands[0]], "the command", "argv or shellCommand")
        patience = request.whole_number("waitMs", 0) / 1000
        if "logs" in query:
            check(query["logs"], ENCODING, "logs")
            expect("waitMs" in query, "waitMs", "given with logs")
        if "name" in body and self._named(body["name"]):
            raise Refusal(409, f"a live process is named {body['name']}", "NAME_CONFLICT")
        argv = body.get("argv") or ["bash", "-c", body["shellCommand"]]
        cwd = body.get("cwd", self._machine.home)
        try:
            started = self._machine.spawn(argv, {**self._sandbox.env, **body.get("env", {})}, cwd)
        except MachineDown:
            raise
        except OSError as error:
            raise Refusal(400, f"cannot start: {error}", "PROCESS_START_FAILED") from error
        process = ToolboxProcess(started, body, cwd)
        self._sandbox.processes[process.id] = process
        process.wait(patience)
        record = process.record()
        if "logs" in query:
            record["logs"] = process.page(0, 100, query["logs"])
        return Reply(201, record)

    def _list(self, request):
        request.allow_query("state", "kind", "name", "tag")
        records = [each.record() for each in self._all()]
        wanted = request.query.items()
        items = [each for each in records if all(each.get(k) == v for k, v in wanted)]
        return Reply(200, {"items": items})

    def _delete(self, _, id):
        process = self._find(id)
        process.kill(signal.SIGKILL, group=True)
        self._sandbox.processes.pop(process.id, None)
        return Reply(204)

    def _wait(self, request, id):
        request.allow_query("timeoutMs")
        process = self._find(id)
        ended = process.wait(request.whole_number("timeoutMs", 60_000) / 1000 or None)
        return Reply(200, process.outcome() if ended else {"reason": "timed_out"})

    def _logs(self, request, id):
        request.allow_query("cursor", "encoding", "follow", "limit")
        process, query = self._find(id), request.query
        encoding = check(query.get("encoding", "text"), ENCODING, "encoding")
        position = process.position(query.get("cursor", request.headers.get("Last-Event-ID")))
        if check(query.get("follow", "false"), {"true", "false"}, "follow") == "false":
            limit = min(request.whole_number("limit", 0) or 100, 100)
            return Reply(200, process.page(position, limit, encoding))
        self._sandbox.track(request, is_output=True)
        headers = {"Content-Type": "text/event-stream"}
        return Reply(200, None, headers, process.follow(position, encoding))

    def _stdin(self, request, id):
        body = check(request.json(), {"data": str, "encoding": ENCODING, "eof": bool})
        process, data = self._find(id, live=True), body.get("data", "").encode()
        if body.get("encoding") == "base64":
            try:
                data = base64.b64decode(data + b"=" * (-len(data) % 4), b"-_", validate=True)
            except ValueError as error:
                raise Refusal(400, f"body.data is not base64: {error}") from error
        if process.record()["stdin"] != "open":
            raise Refusal(409, 'the process was not started with stdin "open"', "STDIN_UNAVAILABLE")
        if not process.input.write(data):
            raise Refusal(409, "the process's stdin is closed", "STDIN_CLOSED")
        if body.get("eof"):
            process.input.close()
        return Reply(204)

    def _signal(self, request, id):
        body, process = check(request.json(), SIGNAL_REQUEST), self._find(id, live=True)
        process.kill(signal.Signals[body.get("signal", "SIGTERM")])
        if "escalateAfterMs" in body:
            harsher = signal.Signals[body.get("escalateTo", "SIGKILL")]
            after(body["escalateAfterMs"] / 1000, process.kill, harsher)
        return Reply(204)

    def _download(self, request):
        return file_reply(self._open(request))

    def _upload(self, request):
        blocks = multipart.file_field(request)
        with self._open(request, write=True) as file:
            file.writelines(blocks)
        return Reply(200)

    def _open(self, request, write=False):
        request.allow_query("path")
        path = request.query.get("path", "")
        if not path.startswith("/"):
            raise Refusal(400, f"{path!r}: the path must be absolute", "INVALID_FILE_PATH")
        try:
            return self._machine.open(path, write)
        except MachineDown:
            raise
        except OSError as error:
            status, code = {
                errno.ENOENT: (404, "FILE_NOT_FOUND"),
                errno.EACCES: (403, "FILE_ACCESS_DENIED"),
                errno.EROFS: (403, "FILE_ACCESS_DENIED"),
            }.get(error.errno, (400, "INVALID_FILE_PATH"))
            raise Refusal(status, f"{path}: {error.strerror}", code) from error

    def _metrics(self, _):
        usage, sizes = self._machine.usage(), self._sandbox.sizes
        cpus = int(sizes["cores_max"] * 2)
        metrics = {
            "cpuCount": cpus,
            "cpuUtilization": min(1.0, usage.busy_cpus / cpus),
            "memoryUsageBytes": usage.memory_bytes,
            "memoryTotalBytes": sizes["memory_max_mib"] << 20,
            "diskUsageBytes": usage.disk_bytes,
            "diskTotalBytes": usage.disk_total_bytes,
            "timestamp": rfc3339(time.time()),
        }
        return Reply(200, metrics)
