"""What the SDK checks share: a running stand-in, a host to route to, and assertions."""

import http.client
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY = "e2b_" + "0" * 40  # In the form that the E2B SDK insists on.
# Counts in a file ten times a second, in a session of its own.
START_COUNTER = (
    "setsid sh -c 'while :; do echo >> /tmp/count; sleep 0.1; done' >/dev/null 2>&1 </dev/null &"
)


class StandIn:
    def __init__(self, vendor, scratch):
        self.folder = Path(scratch, "sandboxes")
        serve = Path(__file__).with_name("serve.py")
        self.process = subprocess.Popen(
            [sys.executable, "-B", serve, vendor, "--dir", self.folder, "--key", KEY],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.url = json.loads(self.process.stdout.readline())["url"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()

    def send(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        headers = {"Content-Type": "application/json", **(headers or {})}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read()
        connection.close()
        return response.status, json.loads(text) if text else None

    def control(self, name, method="POST", /, **body):
        status, answer = self.send(method, f"/_test/{name}", body)
        assert status == 200, answer
        return answer

    def state(self):
        return self.control("state", "GET")

    def states(self):
        return {each["id"]: each["state"] for each in self.state()["sandboxes"]}

    def statuses(self, method, path):
        requests = self.state()["requests"]
        return [
            each["status"] for each in requests if (each["method"], each["path"]) == (method, path)
        ]

    def count(self, id):
        """How far START_COUNTER got, read from outside so that a pause does not hide it."""
        file = self.folder / id / "tmp/count"
        return file.stat().st_size if file.exists() else 0

    def is_counting(self, id):
        before = self.count(id)
        time.sleep(0.5)
        return self.count(id) > before

    def descendants(self):
        parents = {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            if fields := _stat(pid):
                parents[pid] = fields[1]
        found = [str(self.process.pid)]
        for ancestor in found:
            found += [pid for pid, parent in parents.items() if parent == ancestor]
        return found[1:]

    def check_sandboxes_end_with_it(self, end):
        pids = self.descendants()
        assert pids
        end(self.process)
        eventually(lambda: all(_stat(pid)[:1] in ([], ["Z"]) for pid in pids))


def _stat(pid):
    try:
        return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


class Model:
    """Streams a request's x-api-key back, and holds the rest until `release` is set."""

    def __init__(self):
        release = self.release = threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response_only(200)
                self.end_headers()
                self.wfile.write(f"{','.join(self.headers.get_all('x-api-key'))}\n".encode())
                release.wait()
                self.wfile.write(body)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def call(self, host, key):
        """A shell command that prints the key the model saw, then `body`; or `unreachable`."""
        url = f"http://{host}:{self.port}/v1"
        return f'curl -sN -H "x-api-key: {key}" -d body {url} || printf unreachable'


def equal(found, wanted):
    assert found == wanted, f"{found!r:.300} is not {wanted!r:.300}"


def eventually(holds):
    until = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < until, "it never came true"
        time.sleep(0.05)


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
