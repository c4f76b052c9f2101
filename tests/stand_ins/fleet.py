"""What both vendors share: sandboxes with a lifecycle, and the account that holds them."""

import math
import threading
import time
import weakref

from egress import Relay
from machine import Machine
from web import Refusal

PAGE_SIZE = 2


class Sandbox:
    """Vendors add `may_reach(host)`, `outgoing_headers(host, headers)` and `on_timeout`."""

    def __init__(self, fleet, id, create, user):
        self.id, self.create = id, create
        self.state = "stopped"  # Or running, paused, deleted.
        self.created_at = self.started_at = time.time()
        self.deadline = math.inf
        self.processes = {}
        self._routes = [
            (host, f"127.77.0.{number}", port)
            for number, (host, ports) in enumerate(fleet.routes.items(), 1)
            for port in ports
        ]
        hosts = {host: address for host, address, _ in self._routes}
        self.machine = Machine(fleet.folder / id, user, hosts)
        self._relays = []
        self._requests = weakref.WeakKeyDictionary()
        self._tracking = threading.Lock()

    def run(self):
        if self.state == "paused":
            # First, or a woken process's own first request could be refused.
            self.state = "running"
            self.machine.thaw()
        else:
            self.machine.start()
            self._relays = [Relay(self, *route) for route in self._routes]
            self.state = "running"
        self.started_at = time.time()

    def pause(self):
        self.machine.freeze()
        self.state = "paused"
        self.cut()

    def stop(self, state="stopped"):
        self.state = state
        self.cut()  # First, so that no client hears how its process died.
        for relay in self._relays:
            relay.close()
        self.machine.stop()
        self.processes = {}

    def delete(self):
        self.stop("deleted")
        self.machine.destroy()

    def act(self, action):
        {"pause": self.pause, "stop": self.stop, "delete": self.delete}[action]()

    def tick(self, now):
        if self.state == "running" and now >= self.deadline:
            self.act(self.on_timeout)

    def track(self, request, is_output=False):
        """Ties a request to this sandbox, to be cut when the sandbox stops running."""
        with self._tracking:
            self._requests[request] = is_output
        if self.state != "running":
            request.cut()

    def cut(self, only_output=False):
        with self._tracking:
            requests = list(self._requests.items())
        for request, is_output in requests:
            if is_output or not only_output:
                request.cut()


class Fleet:
    """Vendors add `handle(request)` and `error_body(request, refusal)`."""

    def __init__(self, folder, key, url):
        self.folder, self.key, self.url = folder, key, url
        self.lock = threading.RLock()  # Held for every change of a sandbox's state.
        self.sandboxes = {}  # In order of creation, deleted ones included.
        self.secrets = {}
        self.tokens = {}
        self.routes = {}  # host -> ports

    def living(self):
        with self.lock:
            return [each for each in self.sandboxes.values() if each.state != "deleted"]

    def enforce_deadlines(self):
        while True:
            time.sleep(0.05)
            with self.lock:
                for sandbox in self.living():
                    sandbox.tick(time.time())

    def delete_all(self):
        with self.lock:
            for sandbox in self.living():
                sandbox.delete()

    def page(self, wanted, after, limit, newest_first=True):
        """The sandboxes that follow the id `after`, and the id to go on from, if any."""
        ids = list(self.sandboxes)[:: -1 if newest_first else 1]
        if after:
            if after not in ids:
                raise Refusal(400, "the cursor is not one that this list gave out")
            ids = ids[ids.index(after) + 1 :]
        rest = [self.sandboxes[id] for id in ids if wanted(self.sandboxes[id])]
        page = rest[: min(limit, PAGE_SIZE)]
        return page, page[-1].id if len(rest) > len(page) else None
