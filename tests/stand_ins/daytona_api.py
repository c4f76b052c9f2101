"""Daytona's v2 control plane. Every image exists."""

import hashlib
import json
import re
import secrets
import time

import daytona_toolbox
from daytona_sandbox import CREATE, LIFECYCLE, DaytonaSandbox
from daytona_secrets import Secrets
from fleet import Fleet
from shapes import check, expect, mapping
from web import Refusal, Reply, parse_json, rfc3339, route

CODES = {
    400: "BAD_REQUEST",
    401: "UNAUTHORIZED",
    402: "PAYMENT_REQUIRED",
    403: "FORBIDDEN",
    404: "NOT_FOUND",
    405: "METHOD_NOT_ALLOWED",
    408: "REQUEST_TIMEOUT",
    409: "CONFLICT",
    413: "PAYLOAD_TOO_LARGE",
    415: "UNSUPPORTED_MEDIA_TYPE",
    429: "RATE_LIMITED",
    502: "BAD_GATEWAY",
    503: "SERVICE_UNAVAILABLE",
    504: "GATEWAY_TIMEOUT",
}
STATUSES = set(
    "queued pending assigned booting running pausing paused stopping stopped "
    "deleting deleted failed lost".split()
)
OPERATIONS = ["toolbox", "toolbox:exec", "toolbox:fs", "toolbox:git", "desktop", "ssh"]
OPERATIONS += ["sandbox:stop", "sandbox:pause", "sandbox:delete"]
MINT = {"operations": [set(OPERATIONS)], "ports": [range(1, 65536)], "ttl_seconds": range(1, 86401)}
IDEMPOTENCY_KEY = re.compile("[ -~]{1,256}")
# A replay may differ in these.
NOT_COMPARED = ("wait_seconds", "create_timeout_seconds", "idempotency_key")


class Daytona(Fleet):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.vault = Secrets(self.secrets)
        self._created_by_key = {}
        self._waits = {
            "GET /sandboxes/batch-wait": self._batch_wait,
            "GET /sandboxes/{}": self._inspect,
        }
        self._table = {
            "POST /sandboxes": self._create,
            "GET /sandboxes": self._list,
            "GET /sandboxes/search": self._search,
            "DELETE /sandboxes/{}": self._delete,
            "POST /sandboxes/{}/stop": self._stop,
            "POST /sandboxes/{}/start": self._start,
            "POST /sandboxes/{}/pause": self._pause,
            "POST /sandboxes/{}/resume": self._resume,
            "PATCH /sandboxes/{}/lifecycle-policy": self._update_policy,
            "POST /sandboxes/{}/reset-idle-timer": self._reset_idle_timer,
            "POST /sandboxes/{}/access-token": self._access_token,
            **self.vault.table(),
        }

    def handle(self, request):
        if daytona_toolbox.serves(request):
            return daytona_toolbox.handle(self, request)
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            raise Refusal(401, "invalid credentials: send the API key as a bearer token")
        if request.method == "GET" and re.fullmatch("/sandboxes/(?!search$)[^/]+", request.path):
            return route(self._waits, request)  # These may block, so they take no lock.
        with self.lock:
            return route(self._table, request)

    def error_body(self, request, refusal):
        usual_source = "DAYTONA_DAEMON" if daytona_toolbox.serves(request) else "DAYTONA_API"
        body = {
            "code": refusal.code or CODES.get(refusal.status, "INTERNAL_SERVER_ERROR"),
            "message": refusal.message,
            "source": refusal.source or usual_source,
        }
        if refusal.headers.get("Retry-After", "").isdecimal():
            body["retry_after_seconds"] = int(refusal.headers["Retry-After"])
        return body

    def _find(self, id):
        if id not in self.sandboxes:
            raise Refusal(404, f"sandbox {id} not found")
        return self.sandboxes[id]

    def _find_living(self, id):
        sandbox = self._find(id)
        if sandbox.state == "deleted":
            raise Refusal(409, f"sandbox {id} is {sandbox.status}")
        return sandbox

    def _mint(self, sandbox, seconds=3600, operations=OPERATIONS):
        token, expires_at = "dtn_sbx_" + secrets.token_hex(24), time.time() + seconds
        self.tokens[token] = daytona_toolbox.Grant(sandbox.id, expires_at, operations)
        return token, rfc3339(expires_at)

    def _create(self, request):
        body = check(request.json(), CREATE)
        key = request.headers.get("Idempotency-Key", body.get("idempotency_key"))
        if key is None:
            raise Refusal(400, "send an Idempotency-Key", "IDEMPOTENCY_KEY_REQUIRED")
        check(key, IDEMPOTENCY_KEY, "Idempotency-Key")
        sandbox, token, expires_at = self._created_by_key.get(key), None, None
        if sandbox and sandbox.state != "deleted":
            if _compared(sandbox.create) != _compared(body):
                message = "this Idempotency-Key was used with another body"
                raise Refusal(409, message, "IDEMPOTENCY_KEY_REUSED")
        else:
            sandbox = DaytonaSandbox(self, body)
            sandbox.run()
            sandbox.pass_through("pending")
            self.sandboxes[sandbox.id] = self._created_by_key[key] = sandbox
            token, expires_at = self._mint(sandbox)
        # A cap of 0 says that the server skipped its wait, as a busy one may.
        access = {"access_token": token, "access_token_expires_at": expires_at}
        return Reply(202, {**sandbox.summary(), **access, "wait_cap_seconds": 0})

    def _inspect(self, request, id):
        request.allow_query("wait", "wait_exact", "timeout_ms")
        return Reply(200, self._settled(request, [self._find(id)])[0])

    def _batch_wait(self, request):
        request.allow_query("ids", "wait", "wait_exact", "timeout_ms")
        expect(request.query.get("ids"), "ids", "given")
        known = [self.sandboxes.get(id) for id in request.query["ids"].split(",")]
        return Reply(200, {"sandboxes": self._settled(request, list(filter(None, known)))})

    def _settled(self, request, sandboxes):
        wanted = request.query.get("wait", request.query.get("wait_exact"))
        if wanted is not None:
            check(wanted, STATUSES, "wait")
            until = time.monotonic() + request.whole_number("timeout_ms", 30000) / 1000
            while time.monotonic() < until:
                if all(each.status in (wanted, "deleted") for each in sandboxes):
                    break
                time.sleep(0.02)
        with self.lock:
            return [each.detail() for each in sandboxes]

    def _list(self, request):
        request.allow_query("cursor", "limit")
        return Reply(200, self._listing(request, lambda each: each.state != "deleted"))

    def _search(self, request):
        request.allow_query("labels", "status", "name_prefix", "id_prefix", "cursor", "limit")
        query = request.query
        labels = parse_json(query.get("labels", "{}"))
        check(labels, mapping(re.compile(".+"), str), "labels")
        # Unless they are filtered out, deleted sandboxes are found too.
        states = query["status"].split(",") if "status" in query else list(STATUSES)
        check(states, [STATUSES], "status")

        def wanted(sandbox):
            return (
                sandbox.status in states
                and labels.items() <= sandbox.create.get("labels", {}).items()
                and sandbox.name.startswith(query.get("name_prefix", ""))
                and sandbox.id.startswith(query.get("id_prefix", ""))
            )

        total = sum(map(wanted, self.sandboxes.values()))
        return Reply(
            200, {**self._listing(request, wanted), "total": total, "total_relation": "eq"}
        )

    def _listing(self, request, wanted):
        filters = sorted(
            item for item in request.query.items() if item[0] not in ("cursor", "limit")
        )
        seal = hashlib.sha256(json.dumps(filters).encode()).hexdigest()[:8] + "+/"
        cursor = request.query.get("cursor", seal)
        expect(cursor.startswith(seal), "cursor", "sent with the filters that produced it")
        limit = request.whole_number("limit", 100, 1, 200)
        page, last = self.page(wanted, cursor.removeprefix(seal), limit)
        return {
            "sandboxes": [{**each.detail(), "cursor": seal + each.id} for each in page],
            "next_cursor": last and seal + last,
        }

    def _delete(self, _, id):
        sandbox = self._find(id)
        if sandbox.status == "deleted":
            raise Refusal(404, f"sandbox {id} not found")
        if sandbox.state != "deleted":
            sandbox.delete()
        return _accepted(sandbox, "deleting")

    def _changeable(self, id, *states):
        sandbox = self._find_living(id)
        if not sandbox.persistent:
            raise Refusal(409, f"sandbox {id} is not persistent")
        if sandbox.status != sandbox.state:
            message = f"sandbox {id} is {sandbox.status}"
            raise Refusal(409, message, "SANDBOX_TRANSITION_IN_PROGRESS")
        if sandbox.state not in states:
            raise Refusal(409, f"sandbox {id} is {sandbox.state}, not {' or '.join(states)}")
        return sandbox

    def _stop(self, _, id):
        sandbox = self._changeable(id, "running", "paused")
        sandbox.stop()
        return _accepted(sandbox, "stopping")

    def _start(self, _, id):
        sandbox = self._changeable(id, "stopped", "paused")
        sandbox.stop()  # A start is a cold boot, even from a pause.
        sandbox.run()
        return _accepted(sandbox, "booting")

    def _pause(self, _, id):
        sandbox = self._changeable(id, "running")
        sandbox.pause()
        return _accepted(sandbox, "pausing")

    def _resume(self, _, id):
        sandbox = self._changeable(id, "paused")
        sandbox.run()
        return _accepted(sandbox, "booting")

    def _update_policy(self, request, id):
        changes, sandbox = check(request.json(), LIFECYCLE), self._find_living(id)
        expect(changes, "the body", "at least one setting")
        sandbox.update_policy(changes)
        return Reply(200, {"id": id, "lifecycle_policy": sandbox.lifecycle()})

    def _reset_idle_timer(self, _, id):
        sandbox = self._find_living(id)
        sandbox.active_at = time.time()
        return Reply(200, {"id": id, "lifecycle_policy": sandbox.lifecycle()})

    def _access_token(self, request, id):
        body, sandbox = check(request.json(optional=True), MINT), self._find_living(id)
        operations = body.get("operations", OPERATIONS)
        token, expires_at = self._mint(sandbox, body.get("ttl_seconds", 3600), operations)
        grant = {"operations": operations, "ports": body.get("ports"), "token_type": "Bearer"}
        return Reply(200, {"access_token": token, "expires_at": expires_at, **grant})


def _compared(body):
    return {name: value for name, value in body.items() if name not in NOT_COMPARED}


def _accepted(sandbox, status):
    sandbox.pass_through(status)
    return Reply(202, {"id": sandbox.id, "status": status})
