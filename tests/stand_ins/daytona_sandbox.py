"""A Daytona v2 sandbox: what may be asked for, its policies, and how it is described."""

import math
import re
import secrets
import time

from daytona_secrets import DOMAIN, attachment_shape, normal_domains
from egress import covers_routed_hosts, matches_domain, parse_network
from fleet import Sandbox
from shapes import (
    INT32,
    NATURAL,
    POSITIVE,
    STRINGS,
    check,
    expect,
    mapping,
    nullable,
    positive_number,
)
from web import Refusal, rfc3339

# Changes are accepted first and finish later, so a client that does not poll fails.
TRANSITION_SECONDS = 0.1
ACTION = {"stop", "pause", "delete"}
LIFECYCLE = {
    "timeout_seconds": POSITIVE,
    "on_timeout": ACTION,
    "idle_expiry_seconds": range(-1, INT32),
    "on_idle_timeout": ACTION,
    "wake_on_request": bool,
}
VARIABLE = re.compile(
    r"DAYTONA_(API_URL|OTEL_ENDPOINT|DOCKER_START)|(?!DAYTONA_)[A-Za-z_][A-Za-z0-9_]*"
)


def _network_shape(policy, where):
    fields = {
        "block_all": nullable(bool),
        "allow_domains": nullable([DOMAIN]),
        "allow_cidrs": [str],
    }
    check(policy, fields, where)
    if policy.get("allow_domains") is not None and policy.get("block_all") is False:
        message = "allow_domains cannot go with block_all: false"
        raise Refusal(400, message, "NETWORK_POLICY_DOMAINS_REQUIRE_BLOCK_ALL")
    for entry in policy.get("allow_cidrs", []):
        network = parse_network(entry, strict=True)
        expect(network and network.version == 4, f"{where}.allow_cidrs", "aligned IPv4 ranges")
        expect(_blocks(policy), f"{where}.block_all", "true beside allow_cidrs")


def _blocks(policy):
    return bool(policy.get("block_all")) or policy.get("allow_domains") is not None


def _cores_shape(cores, where):
    positive_number(cores, where)
    expect(cores <= 64 and cores % 0.5 == 0, where, "a multiple of 0.5, up to 64")


CREATE = {
    "image": re.compile(r"\S+"),
    "name": re.compile(r".*\S.*"),
    "user": {"daytona"},
    "region_id": str,
    "env": mapping(VARIABLE, str),
    "labels": STRINGS,
    "cpu": positive_number,
    "cores_max": _cores_shape,
    "memory_mib": POSITIVE,
    "memory_max_mib": POSITIVE,
    "disk_mib": POSITIVE,
    "disk_max_mib": POSITIVE,
    "persistent": bool,
    "spot": bool,
    "wait_seconds": NATURAL,
    "create_timeout_seconds": range(-1, INT32),
    "idempotency_key": str,
    "lifecycle_policy": LIFECYCLE,
    "network_policy": nullable(_network_shape),
    "secrets": [attachment_shape],
}
# reservation, its limit, and a default for each
SIZES = [
    ("cpu", "cores_max", 0.5, 16),
    ("memory_mib", "memory_max_mib", 512, 65536),
    ("disk_mib", "disk_max_mib", 1024, 262144),
]


class DaytonaSandbox(Sandbox):
    def __init__(self, fleet, create):
        super().__init__(fleet, "sbx_" + secrets.token_hex(10), create, "daytona")
        self.name = create.get("name", f"sandbox-{self.id[-8:]}")
        self.persistent = create.get("persistent", False)
        self.sizes = _sizes(create)
        self._vault, self._toolbox_url = fleet.vault, f"{fleet.url}/toolbox"
        placeholders, self._secret_names = fleet.vault.attach(create.get("secrets", []))
        self.env = {**create.get("env", {}), **placeholders}
        self.policy = {
            "timeout_seconds": 300,
            "on_timeout": "pause" if self.persistent else "delete",
            "idle_expiry_seconds": None,
            "on_idle_timeout": None,
            "wake_on_request": False,
        }
        self.update_policy(create.get("lifecycle_policy", {}))
        self.active_at = time.time()
        self._passing, self._passing_until = None, 0

    @property
    def on_timeout(self):
        return self.policy["on_timeout"]

    @property
    def status(self):
        return self._passing if time.monotonic() < self._passing_until else self.state

    def pass_through(self, status):
        self._passing, self._passing_until = status, time.monotonic() + TRANSITION_SECONDS

    def act(self, action):
        self._passing_until = 0
        super().act(action)

    def run(self):
        super().run()
        self.active_at = time.time()
        self.deadline = self.active_at + self.policy["timeout_seconds"]

    def tick(self, now):
        super().tick(now)
        # Whether a paused or stopped sandbox can idle out is undocumented: here it cannot.
        if self.state == "running":
            if any(not each.is_terminal for each in list(self.processes.values())):
                self.active_at = now
            if now >= self._idle_deadline():
                self.act(self.policy["on_idle_timeout"])

    def update_policy(self, changes):
        policy = {**self.policy, **changes}
        if policy["idle_expiry_seconds"] == -1:
            policy["idle_expiry_seconds"] = policy["on_idle_timeout"] = None
        elif policy["idle_expiry_seconds"] is not None:
            expect(policy["on_idle_timeout"], "on_idle_timeout", "given with idle_expiry_seconds")
            policy["idle_expiry_seconds"] = max(60, policy["idle_expiry_seconds"])
        if not self.persistent:
            expect(not policy["wake_on_request"], "wake_on_request", "false unless persistent")
            for name in ("on_timeout", "on_idle_timeout"):
                expect(policy[name] in (None, "delete"), name, "delete unless persistent")
        self.policy = policy
        if "timeout_seconds" in changes:
            self.deadline = time.time() + policy["timeout_seconds"]

    def may_reach(self, host):
        policy = self.create.get("network_policy") or {}
        return (
            not _blocks(policy)
            or matches_domain(host, normal_domains(policy.get("allow_domains") or []))
            or covers_routed_hosts(policy.get("allow_cidrs", []))
        )

    def outgoing_headers(self, host, headers):
        names = self._secret_names
        return [(name, self._vault.substitute(names, host, text)) for name, text in headers]

    def _idle_deadline(self):
        return self.active_at + (self.policy["idle_expiry_seconds"] or math.inf)

    def lifecycle(self):
        def armed(deadline):
            return rfc3339(deadline) if self.state == "running" and deadline < math.inf else None

        return {
            **self.policy,
            "timeout_at": armed(self.deadline),
            "idle_timeout_at": armed(self._idle_deadline()),
            "last_activity_at": rfc3339(self.active_at),
        }

    def summary(self):
        return {
            "id": self.id,
            "name": self.name,
            "status": self.status,
            "toolbox_proxy_url": self._toolbox_url,
            "lifecycle_policy": self.lifecycle(),
        }

    def detail(self):
        return {
            **self.summary(),
            **self.sizes,
            "class": "linux",
            "region_id": self.create.get("region_id", "earth"),
            "port_map": [],
            "labels": self.create.get("labels", {}),
            "persistent": self.persistent,
            "user": self.machine.user,
            "error": None,
            "created_at": rfc3339(self.created_at),
            "started_at": rfc3339(self.started_at),
        }


def _sizes(create):
    sizes = {}
    for reserved, limit, least, most in SIZES:
        sizes[reserved] = create.get(reserved, least)
        sizes[limit] = create.get(limit, max(most, math.ceil(sizes[reserved])))
        expect(sizes[reserved] <= sizes[limit], f"body.{limit}", f"at least {reserved}")
    return sizes
