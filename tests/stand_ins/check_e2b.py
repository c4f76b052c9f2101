"""The steps, in order, that `sdk_check.py` takes with E2B's SDK."""

import os
from datetime import timedelta

from checking import KEY, START_COUNTER, Model, equal, eventually, raises
from e2b import (
    AuthenticationException,
    CommandExitException,
    FileNotFoundException,
    NotFoundException,
    Sandbox,
    SandboxException,
    SandboxQuery,
    SandboxState,
)

AWKWARD = "a&b=c d+e%41/é"


def _check_is_cut(command):
    with raises(SandboxException):
        try:
            command.wait()
        except CommandExitException as error:
            raise AssertionError("the stream ended properly") from error


class Checks:
    def __init__(self, stand_in):
        self.stand_in = stand_in
        os.environ.update(E2B_API_URL=stand_in.url, E2B_SANDBOX_URL=stand_in.url, E2B_API_KEY=KEY)

    def create_and_inspect(self):
        self.box = Sandbox.create(
            "claude", 600, {"run": AWKWARD}, {"COLOUR": "teal"}, cpu_count=4, memory_mb=1024
        )
        info = self.box.get_info()
        equal((info.template_id, info.metadata), ("claude", {"run": AWKWARD}))
        equal((info.cpu_count, info.memory_mb, info.state), (4, 1024, SandboxState.RUNNING))
        assert self.box.is_running()

    def refuse_bad_requests(self):
        with raises(AuthenticationException):
            Sandbox.create(api_key="e2b_" + "1" * 40)
        with raises(SandboxException, "denyOut"):
            Sandbox.create(network={"allow_out": ["model.test"]})
        for extra in ({"timeoutMs": 1}, {"timeout": "1"}, {"metadata": {"a": 1}}):
            body = {"templateID": "base", **extra}
            equal(self.stand_in.send("POST", "/v2/sandboxes", body, {"X-API-Key": KEY})[0], 400)
        routed = {"E2b-Sandbox-Id": self.box.sandbox_id, "E2b-Sandbox-Port": "49983"}
        equal(self.stand_in.send("GET", "/files?path=/etc/hosts", None, routed)[0], 401)
        equal(self.stand_in.send("GET", "/health")[0], 400)

    def retry_a_create_whose_answer_was_lost(self):
        fault = {"method": "POST", "path": "^/v2/sandboxes$", "status": 503, "after": True}
        self.stand_in.control("fault", **fault)
        box = Sandbox.create(idempotency_key="once")
        equal(self.stand_in.statuses("POST", "/v2/sandboxes")[-2:], [503, 201])
        equal(set(self.stand_in.states()), {self.box.sandbox_id, box.sandbox_id})
        with raises(SandboxException, "another body"):
            Sandbox.create(timeout=7, idempotency_key="once")
        equal((box.kill(), box.kill(), box.is_running()), (True, False, False))

    def list_in_pages(self):
        others = [Sandbox.create(metadata={"run": run}) for run in (AWKWARD, "other", AWKWARD)]
        pages = Sandbox.list(SandboxQuery(metadata={"run": AWKWARD}))
        found = []
        while pages.has_next:
            found.append([each.sandbox_id for each in pages.next_items()])
        equal(found, [[others[2].sandbox_id, others[0].sandbox_id], [self.box.sandbox_id]])
        for each in others:
            each.kill()

    def run_commands(self):
        result = self.box.commands.run("echo $COLOUR $X $(id -u); pwd >&2", envs={"X": "y"})
        equal((result.stdout, result.stderr), ("teal y 1000\n", "/home/user\n"))
        with raises(CommandExitException, "code 3"):
            self.box.commands.run("exit 3")
        with raises(SandboxException, "/nowhere"):
            self.box.commands.run("true", cwd="/nowhere")

    def stream_stdin(self):
        command = self.box.commands.run("tr a-z A-Z", background=True, stdin=True)
        command.send_stdin("one ")
        command.send_stdin("two")
        command.close_stdin()
        equal(command.wait().stdout, "ONE TWO")

    def reattach_after_a_cut(self):
        command = self.box.commands.run("read x; echo got $x", background=True, stdin=True)
        self.stand_in.control("cut")
        _check_is_cut(command)
        equal([each.pid for each in self.box.commands.list()], [command.pid])
        again = self.box.commands.connect(command.pid)
        self.box.commands.send_stdin(command.pid, "it\n")
        equal(again.wait().stdout, "got it\n")

    def signal_a_command(self):
        command = self.box.commands.run("sleep 1000", background=True)
        assert command.kill()
        with raises(CommandExitException, "code -1"):
            command.wait()
        assert not command.kill()

    def move_files(self):
        data = os.urandom(3 << 20)
        for path, is_raw in (("deep/a b.bin", False), ("/tmp/raw.bin", True)):
            self.box.files.write(path, data, use_octet_stream=is_raw)
            equal(bytes(self.box.files.read(path, format="bytes")), data)
        self.box.commands.run("cmp ~/deep/a\\ b.bin /tmp/raw.bin")
        with raises(FileNotFoundException):
            self.box.files.read("/tmp/absent")

    def read_metrics(self):
        [before] = self.box.get_metrics()
        hog = "python3 -c \"x = b'x' * (64 << 20); input()\""
        command = self.box.commands.run(hog, background=True, stdin=True)
        eventually(lambda: self.box.get_metrics()[0].mem_used > before.mem_used + (60 << 20))
        command.kill()
        equal((before.cpu_count, before.mem_total), (4, 1 << 30))

    def extend(self):
        before = self.box.get_info().end_at
        self.box.set_timeout(3600)
        extended = self.box.get_info().end_at
        assert extended - before >= timedelta(seconds=3000)
        self.box.connect(timeout=5)
        equal(self.box.get_info().end_at, extended)

    def pause_and_resume(self):
        id = self.box.sandbox_id
        self.box.commands.run(START_COUNTER)
        eventually(lambda: self.stand_in.is_counting(id))
        command = self.box.commands.run("sleep 1000", background=True)
        self.box.set_paused_retention(3600)
        equal((self.box.pause(), self.box.pause(), self.box.is_running()), (True, False, False))
        _check_is_cut(command)
        with raises(SandboxException):
            self.box.commands.run("true")
        with raises(NotFoundException):
            self.box.set_timeout(60)
        assert not self.stand_in.is_counting(id)
        [paused] = Sandbox.list(SandboxQuery(state=[SandboxState.PAUSED])).next_items()
        equal(paused.paused_expires_at - paused.end_at, timedelta(hours=1))
        self.box = Sandbox.connect(id)
        eventually(lambda: self.stand_in.is_counting(id))
        assert self.box.commands.kill(command.pid)

    def time_out(self):
        doomed = Sandbox.create(timeout=1)
        eventually(lambda: doomed.sandbox_id not in self.stand_in.states())
        kept = Sandbox.create(lifecycle={"on_timeout": "pause"})
        self.stand_in.control("expire")
        equal(self.stand_in.states(), {kept.sandbox_id: "paused"})
        self.stand_in.control("vanish")
        with raises(NotFoundException):
            kept.connect()

    def filter_egress_and_add_headers(self):
        model = Model()
        for host in ("model.test", "other.test"):
            self.stand_in.control("route", host=host, port=model.port)
        network = {
            "allow_out": ["model.test"],
            "deny_out": ["0.0.0.0/0"],
            "rules": {"model.test": [{"transform": {"headers": {"X-Api-Key": "real"}}}]},
        }
        box = Sandbox.create(network=network)
        # The model finishes only once its first line has come all the way through.
        call = model.call("model.test", "dummy")
        equal(box.commands.run(call, on_stdout=lambda _: model.release.set()).stdout, "real\nbody")
        for host in ("other.test", "127.0.0.1"):
            equal(box.commands.run(model.call(host, "dummy")).stdout, "unreachable")
        box.update_network({"allow_out": ["other.test"], "deny_out": ["0.0.0.0/0"]})
        equal(box.commands.run(model.call("other.test", "dummy")).stdout, "dummy\nbody")
        equal(box.commands.run(call).stdout, "unreachable")

    def end_sandboxes_when_killed(self):
        box = Sandbox.create()
        box.commands.run(START_COUNTER)
        box.pause()
        self.stand_in.check_sandboxes_end_with_it(lambda process: process.kill())
