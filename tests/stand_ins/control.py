"""The `/_test` routes, by which a test watches a stand-in and makes it misbehave."""

import re
import threading
import time

from shapes import NATURAL, POSITIVE, STRINGS, check, required
from web import Refusal, Reply, route

HOST = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+")
ROUTE = required({"host": HOST, "port": range(1024, 65536)}, "host", "port")
FAULT = required(
    {
        "method": {"GET", "POST", "PUT", "PATCH", "DELETE"},
        "path": str,
        "status": range(400, 600),
        "retry_after": NATURAL,
        "code": str,
        "headers": STRINGS,
        "times": POSITIVE,
        "after": bool,
    },
    "method",
    "path",
    "status",
)


class Control:
    def __init__(self, fleet):
        self._fleet = fleet
        self._faults, self._requests = [], []
        self._lock = threading.Lock()
        self._routes = {
            "POST /_test/route": self._add_route,
            "POST /_test/fault": self._add_fault,
            "DELETE /_test/fault": self._clear_faults,
            "POST /_test/front": lambda request: setattr(fleet, "url", request.json()["url"]),
            "POST /_test/cut": self._cut,
            "POST /_test/vanish": lambda _: fleet.delete_all(),
            "POST /_test/expire": self._expire,
            "POST /_test/expire-tokens": lambda _: fleet.tokens.clear(),
            "GET /_test/state": self._state,
        }

    def answer(self, request):
        if request.path.startswith("/_test/"):
            try:
                with self._fleet.lock:
                    return Reply(200, route(self._routes, request) or {})
            except Refusal as refusal:
                return Reply(refusal.status, {"message": refusal.message})
        arrived, fault = time.time(), self._take_fault(request)
        if not fault:
            reply = self._carry_out(request)
        else:
            if fault.get("after"):
                self._carry_out(request).close()
            reply = self._refuse(request, _injected(fault))
        entry = {"method": request.method, "path": request.path, "query": request.raw_query}
        self._requests.append({**entry, "status": reply.status, "time": arrived})
        return reply

    def _carry_out(self, request):
        try:
            return self._fleet.handle(request)
        except Refusal as refusal:
            return self._refuse(request, refusal)

    def _refuse(self, request, refusal):
        return Reply(refusal.status, self._fleet.error_body(request, refusal), refusal.headers)

    def _take_fault(self, request):
        with self._lock:
            for fault in self._faults:
                matches = fault["method"] == request.method and fault["path"].search(request.path)
                if matches and fault["times"]:
                    fault["times"] -= 1
                    return fault
        return None

    def _add_fault(self, request):
        fault = check(request.json(), FAULT)
        try:
            pattern = re.compile(fault["path"])
        except re.error as error:
            raise Refusal(400, f"body.path is not a regular expression: {error}") from error
        with self._lock:
            self._faults.append({"times": 1, **fault, "path": pattern})

    def _clear_faults(self, _):
        with self._lock:
            self._faults.clear()

    def _add_route(self, request):
        body = check(request.json(), ROUTE)
        self._fleet.routes.setdefault(body["host"], set()).add(body["port"])

    def _cut(self, _):
        for sandbox in self._fleet.living():
            sandbox.cut(only_output=True)

    def _expire(self, _):
        for sandbox in self._fleet.living():
            if sandbox.state == "running":
                sandbox.deadline = time.time()
                sandbox.act(sandbox.on_timeout)

    def _state(self, _):
        return {
            "sandboxes": [
                {"id": each.id, "state": each.state, "create": each.create}
                for each in self._fleet.living()
            ],
            "secrets": sorted(self._fleet.secrets),
            "requests": sorted(self._requests, key=lambda entry: entry["time"]),
        }


def _injected(fault):
    headers = dict(fault.get("headers", {}))
    if "retry_after" in fault:
        headers["Retry-After"] = str(fault["retry_after"])
    return Refusal(fault["status"], "a fault injected by the test", fault.get("code"), headers)
