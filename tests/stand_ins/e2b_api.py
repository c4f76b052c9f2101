"""E2B's control plane. Every template exists, and is resizable to 8 CPUs and 8 GiB."""

import math
import re
import secrets
import time
from urllib.parse import unquote_plus

import e2b_envd
import e2b_network
from fleet import Fleet, Sandbox
from shapes import STRINGS, check, expect, nullable, required
from web import Refusal, Reply, rfc3339, route

HOUR = 3600
TIMEOUT = range(24 * HOUR + 1)  # The Pro plan's limit.
RETENTION = nullable(range(HOUR, 100 * 365 * 24 * HOUR + 1))
CREATE = required(
    {
        "templateID": re.compile(".+"),
        "timeout": TIMEOUT,
        "cpuCount": range(1, 9),
        "memoryMB": range(512, 8193, 128),
        "autoPause": bool,
        "autoPauseMemory": bool,
        "autoResume": required({"enabled": bool}, "enabled"),
        "pausedRetentionSeconds": RETENTION,
        "allow_internet_access": bool,
        "network": e2b_network.network_shape(e2b_network.INGRESS),
        "metadata": STRINGS,
        "envVars": STRINGS,
    },
    "templateID",
)
IDEMPOTENCY_KEY = re.compile("[a-z0-9-]{1,255}")


class E2BSandbox(Sandbox):
    def __init__(self, fleet, create):
        super().__init__(fleet, "i" + secrets.token_hex(10), create, "user")
        self.token = secrets.token_hex(32)
        self.cpus, self.memory_mb = create.get("cpuCount", 2), create.get("memoryMB", 512)
        self.network = create.get("network", {})
        self.internet = create.get("allow_internet_access", True)
        self.retention = create.get("pausedRetentionSeconds")
        self.resumes_itself = create.get("autoResume", {}).get("enabled", False)
        self.on_timeout = "delete"
        if create.get("autoPause"):
            self.on_timeout = "pause" if create.get("autoPauseMemory", True) else "stop"
        self.paused_at = None

    def may_reach(self, host):
        return e2b_network.allows(self.network, self.internet, host)

    def outgoing_headers(self, host, headers):
        return e2b_network.transform(self.network, host, headers)

    def run_for(self, seconds):
        self.run()
        self.deadline, self.paused_at = time.time() + seconds, None

    def act(self, action):
        super().act(action)
        self.paused_at = time.time()

    def tick(self, now):
        super().tick(now)
        if now >= self.expires_at():
            self.delete()

    def expires_at(self):
        return self.paused_at + self.retention if self.paused_at and self.retention else math.inf

    def wire_state(self):
        # A pause that keeps no memory is a stopped machine.
        return "paused" if self.state == "stopped" else self.state

    def identity(self):
        return {
            "sandboxID": self.id,
            "templateID": self.create["templateID"],
            "clientID": "standin",
            "envdVersion": e2b_envd.VERSION,
            "cpuCount": self.cpus,
            "memoryMB": self.memory_mb,
        }

    def access(self):
        return {**self.identity(), "envdAccessToken": self.token, "domain": None}

    def listed(self):
        expires_at = self.expires_at()
        return {
            **self.identity(),
            "startedAt": rfc3339(self.started_at),
            "endAt": rfc3339(self.paused_at or self.deadline),
            "diskSizeMB": 10240,
            "state": self.wire_state(),
            "metadata": self.create.get("metadata", {}),
            "pausedRetentionSeconds": self.retention,
            "expiresAt": rfc3339(expires_at) if expires_at < math.inf else None,
        }


class E2B(Fleet):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._created_by_key = {}
        self._table = {
            "POST /v2/sandboxes": self._create,
            "GET /v2/sandboxes": self._list,
            "GET /sandboxes/{}": self._inspect,
            "DELETE /sandboxes/{}": self._kill,
            "POST /v2/sandboxes/{}/connect": self._connect,
            "POST /sandboxes/{}/timeout": self._extend,
            "POST /sandboxes/{}/pause": self._pause,
            "GET /sandboxes/{}/metrics": self._metrics,
            "PUT /sandboxes/{}/network": self._replace_network,
            "PUT /sandboxes/{}/paused-retention": self._set_retention,
        }

    def handle(self, request):
        if e2b_envd.serves(request):
            return e2b_envd.handle(self, request)
        if request.headers.get("X-API-Key") != self.key:
            raise Refusal(401, "Invalid API key: send the team's key as X-API-Key")
        with self.lock:
            return route(self._table, request)

    def error_body(self, request, refusal):
        if e2b_envd.serves(request):
            return e2b_envd.error_body(request, refusal)
        detail = {"error_code": refusal.code} if refusal.code else {}
        return {"code": refusal.status, "message": refusal.message, **detail}

    def _find(self, id, running=False):
        sandbox = self.sandboxes.get(id)
        if not sandbox or sandbox.state == "deleted" or (running and sandbox.state != "running"):
            raise Refusal(404, f'Sandbox "{id}" was not found, or is not running')
        return sandbox

    def _create(self, request):
        body = check(request.json(), CREATE)
        if body.get("autoResume", {}).get("enabled"):
            keeps_memory = body.get("autoPauseMemory", True)
            expect(keeps_memory, "body.autoPauseMemory", "true beside autoResume")
        key = request.headers.get("Idempotency-Key")
        if key is not None:
            check(key, IDEMPOTENCY_KEY, "Idempotency-Key")
            if earlier := self._created_by_key.get(key):
                if earlier.create != body:
                    message = "this Idempotency-Key was used with another body"
                    raise Refusal(422, message, "idempotency_request_mismatch")
                return Reply(201, earlier.access())
        sandbox = E2BSandbox(self, body)
        sandbox.run_for(body.get("timeout", 300))
        self.sandboxes[sandbox.id] = self._created_by_key[key] = sandbox
        return Reply(201, sandbox.access())

    def _list(self, request):
        request.allow_query("metadata", "state", "order", "template", "nextToken", "limit")
        query = request.query
        states = query.get("state", "running,paused").split(",")
        check(states, [{"running", "paused"}], "state")
        order = check(query.get("order", "desc"), {"asc", "desc"}, "order")
        metadata = _metadata_filter(query["metadata"]) if "metadata" in query else {}

        def wanted(sandbox):
            return (
                sandbox.wire_state() in states
                and metadata.items() <= sandbox.create.get("metadata", {}).items()
                and query.get("template") in (None, sandbox.create["templateID"])
            )

        # Real tokens are base64, so a client must escape them.
        after = query.get("nextToken", "").removesuffix("+==")
        limit = request.whole_number("limit", 100, 1, 100)
        page, last = self.page(wanted, after, limit, order == "desc")
        headers = {"X-Next-Token": f"{last}+=="} if last else {}
        return Reply(200, [sandbox.listed() for sandbox in page], headers)

    def _inspect(self, _, id):
        sandbox = self._find(id)
        lifecycle = {
            "autoResume": sandbox.resumes_itself,
            "onTimeout": "kill" if sandbox.on_timeout == "delete" else "pause",
        }
        return Reply(200, {**sandbox.listed(), **sandbox.access(), "lifecycle": lifecycle})

    def _kill(self, _, id):
        self._find(id).delete()
        return Reply(204)

    def _connect(self, request, id):
        body = check(request.json(), {"timeout": TIMEOUT, "memory": bool})
        sandbox, seconds = self._find(id), body.get("timeout", 300)
        if sandbox.state == "running":
            sandbox.deadline = max(sandbox.deadline, time.time() + seconds)
            return Reply(200, sandbox.access())
        if not body.get("memory", True):
            sandbox.stop()
        sandbox.run_for(seconds)
        return Reply(201, sandbox.access())

    def _extend(self, request, id):
        body = check(request.json(), required({"timeout": TIMEOUT}, "timeout"))
        self._find(id, running=True).deadline = time.time() + body["timeout"]
        return Reply(204)

    def _pause(self, request, id):
        body = check(request.json(optional=True), {"memory": bool, "requireHealthyGuest": bool})
        sandbox = self._find(id)
        if sandbox.state != "running":
            raise Refusal(409, f'Sandbox "{id}" is already paused')
        sandbox.act("pause" if body.get("memory", True) else "stop")
        return Reply(204)

    def _metrics(self, request, id):
        request.allow_query("start", "end")
        sandbox, now = self._find(id), time.time()
        if sandbox.state != "running":
            return Reply(200, [])
        usage = sandbox.machine.usage()
        sample = {
            "timestamp": rfc3339(now),
            "timestampUnix": int(now),
            "cpuCount": sandbox.cpus,
            "cpuUsedPct": min(100.0, 100 * usage.busy_cpus / sandbox.cpus),
            "memUsed": usage.memory_bytes,
            "memTotal": sandbox.memory_mb << 20,
            "memCache": 0,
            "diskUsed": usage.disk_bytes,
            "diskTotal": usage.disk_total_bytes,
        }
        return Reply(200, [sample])

    def _replace_network(self, request, id):
        body = check(request.json(), e2b_network.network_shape({"allow_internet_access": bool}))
        sandbox = self._find(id)
        if sandbox.state != "running":
            raise Refusal(409, f'Sandbox "{id}" is paused')
        sandbox.network, sandbox.internet = body, body.get("allow_internet_access", True)
        return Reply(204)

    def _set_retention(self, request, id):
        body = check(request.json(), {"pausedRetentionSeconds": RETENTION})
        expect(body, "body.pausedRetentionSeconds", "given")
        sandbox = self._find(id)
        sandbox.retention = body["pausedRetentionSeconds"]
        if sandbox.paused_at:
            sandbox.paused_at = time.time()
        return Reply(204)


def _metadata_filter(text):
    # As at E2B: the value is unescaped once more as a whole, then once more in its parts.
    pairs = [pair.split("=") for pair in unquote_plus(text).split("&")]
    expect(all(len(pair) == 2 for pair in pairs), "metadata", "key=value pairs joined by &")
    return {unquote_plus(key): unquote_plus(value) for key, value in pairs}
