"""The steps, in order, that `sdk_check.py` takes with Daytona's SDK."""

import base64
import os
from datetime import timedelta
from pathlib import Path

from checking import KEY, START_COUNTER, Model, equal, eventually, raises
from daytona import Daytona
from daytona.v2 import Resources, errors

AWKWARD = "a&b=c d+e%41/é"
LASTING = {"timeout_seconds": 600, "on_timeout": "stop"}


class Checks:
    def __init__(self, stand_in):
        self.stand_in = stand_in
        os.environ.update(
            DAYTONA_V2_API_URL=stand_in.url, DAYTONA_API_KEY=KEY, DAYTONA_SANDBOX_EVENTS="off"
        )
        self.client = Daytona()
        self.api = self.client.v2

    def create_and_inspect(self):
        self.box = self.api.create(
            "agent",
            env={"COLOUR": "teal"},
            labels={"run": AWKWARD},
            resources=Resources(cpu=1, cpu_max=1.5, memory_mib=1024, memory_max_mib=1024),
            persistent=True,
            lifecycle_policy=LASTING,
        )
        read = self.api.get(self.box.id)
        equal((read.state, dict(read.labels), read.persistent), ("started", {"run": AWKWARD}, True))

    def refuse_bad_requests(self):
        equal(self.stand_in.send("GET", "/sandboxes", None, {"Authorization": "Bearer x"})[0], 401)
        with raises(errors.BadRequestError, "DAYTONA_X"):
            self.api.create(env={"DAYTONA_X": "1"})
        with raises(errors.BadRequestError, "ABSENT"):
            self.api.create(secrets=["ABSENT"])
        headers = {"Authorization": f"Bearer {KEY}", "Idempotency-Key": "bad"}
        for body in (
            {"memoryMib": 1},
            {"cpu": "1"},
            {"cores_max": 0.7},
            {"lifecycle_policy": {"on_timeout": "pause"}},
            {"network_policy": {"block_all": False, "allow_domains": ["model.test"]}},
        ):
            equal(self.stand_in.send("POST", "/sandboxes", body, headers)[0], 400)
        version = f"/toolbox/{self.box.id}/version"
        equal(self.stand_in.send("GET", version, None, headers)[0], 401)
        token = {"Authorization": f"Bearer {self.box.access_token}"}
        equal(self.stand_in.send("GET", version, None, token)[0], 200)

    def retry_a_create_whose_answer_was_lost(self):
        fault = {"method": "POST", "path": "^/sandboxes$"}
        self.stand_in.control("fault", **fault, status=503, after=True)
        box = self.api.create(idempotency_key="once")
        equal(self.stand_in.statuses("POST", "/sandboxes")[-2:], [503, 202])
        equal(set(self.stand_in.states()), {self.box.id, box.id})
        equal((box.access_token, box.process.run("echo hi").stdout), (None, "hi\n"))
        with raises(errors.ConflictError, "another body"):
            self.api.create(labels={"a": "b"}, idempotency_key="once")
        with raises(errors.ConflictError, "not persistent"):
            box.pause()
        box.delete()
        equal(self.api.get(box.id).state, "destroyed")
        self.stand_in.control("fault", **fault, status=429, code="LIMIT_EXCEEDED", times=2)
        with raises(errors.LimitExceededError):
            self.api.create()
        self.stand_in.control("fault", "DELETE")

    def search_in_pages(self):
        others = [self.api.create(labels={"run": run}) for run in (AWKWARD, "other", AWKWARD)]
        filters = {"labels": {"run": AWKWARD}, "states": ["started"]}
        first = self.api.search(**filters)
        second = self.api.search(**filters, cursor=first.next_cursor)
        found = [[each.id for each in page.items] for page in (first, second)]
        equal(found, [[others[2].id, others[0].id], [self.box.id]])
        equal((first.total, second.next_cursor), (3, None))
        with raises(errors.BadRequestError, "cursor"):
            self.api.search(cursor=first.next_cursor)
        for each in others:
            each.delete()

    def run_commands(self):
        script = "echo $COLOUR $X $(id -u); pwd >&2; exit 3"
        result = self.box.process.run(argv=["sh", "-c", script], env={"X": "y"})
        equal((result.stdout, result.stderr), ("teal y 1000\n", "/home/daytona\n"))
        equal(result.exit_code, 3)
        with raises(errors.ProcessStartFailedError):
            self.box.process.start(argv=["absent"])

    def stream_stdin(self):
        data, command = os.urandom(200_000), self.box.process.start(argv=["cat"], stdin="open")
        command.write_stdin(data)
        command.close_stdin()
        *logs, state, eof = command.stream_logs(encoding="base64")
        equal(b"".join(base64.b64decode(each.frame.data) for each in logs), data)
        equal((state.result.exit_code, eof.type), (0, "eof"))

    def reattach_after_a_cut(self):
        command = self.box.process.start("echo first; read x; echo got $x", stdin="open")
        events = command.stream_logs()
        first = next(events)
        self.stand_in.control("cut")
        with raises(errors.ConnectionError):
            next(events)
        command.write_stdin("it\n")
        rest = [
            each.frame.data
            for each in command.stream_logs(cursor=first.cursor)
            if each.type == "log"
        ]
        equal((first.frame.data, rest), ("first\n", ["got it\n"]))

    def signal_a_command(self):
        command = self.box.process.start(argv=["sleep", "1000"], tag="nap")
        equal([each.id for each in self.box.process.list(tag="nap").items], [command.id])
        with raises(errors.StdinUnavailableError):
            command.write_stdin("x")
        command.kill()
        equal((command.wait().reason, command.wait().signal), ("signaled", "TERM"))
        command.delete()
        with raises(errors.ProcessNotFoundError):
            command.get()
        late = self.box.process.start(argv=["sleep", "1000"], execution_timeout=0.2)
        equal(late.wait().reason, "timed_out")

    def move_files(self):
        data = os.urandom(3 << 20)
        Path("up").write_bytes(data)
        self.box.fs.upload_file("up", "/tmp/deep/a b.bin")
        self.box.fs.write_bytes("/tmp/same.bin", data)
        equal(self.box.process.run("cmp /tmp/deep/* /tmp/same.bin").exit_code, 0)
        equal(self.box.fs.read_bytes("/tmp/same.bin"), data)
        with raises(errors.FileNotFoundError):
            self.box.fs.read_bytes("/tmp/absent")

    def read_metrics(self):
        before = self.box.metrics()
        hog = ["python3", "-c", "x = b'x' * (64 << 20); input()"]
        command = self.box.process.start(argv=hog, stdin="open")
        grown = before.memory_usage_bytes + (60 << 20)
        eventually(lambda: self.box.metrics().memory_usage_bytes > grown)
        command.kill()
        equal((before.cpu_count, before.memory_total_bytes), (3, 1 << 30))

    def renew_the_token(self):
        old = self.box.access_token
        self.stand_in.control("expire-tokens")
        equal(self.box.process.run("echo hi").stdout, "hi\n")
        assert self.box.access_token != old
        equal(self.stand_in.statuses("POST", f"/toolbox/{self.box.id}/processes")[-2:], [401, 201])
        narrow = self.box.create_access_token(operations=["toolbox:fs"]).access_token
        with raises(errors.ForbiddenError):
            self.api.get(self.box.id, access_token=narrow).process.run("true")

    def extend(self):
        before = self.box.reset_idle_timer().timeout_at
        policy = self.box.update_lifecycle_policy(timeout_seconds=3600)
        assert policy.timeout_at - before >= timedelta(seconds=3000)
        equal(policy.on_timeout, "stop")

    def pause_and_resume(self):
        self.box.process.run(START_COUNTER)
        eventually(lambda: self.stand_in.is_counting(self.box.id))
        command = self.box.process.start("echo up; sleep 1000")
        events = command.stream_logs()
        next(events)
        self.box.pause()
        with raises(errors.ConnectionError):
            next(events)
        with raises(errors.SandboxNotRunningError):
            self.box.process.run("true")
        assert not self.stand_in.is_counting(self.box.id)
        self.box.resume()
        eventually(lambda: self.stand_in.is_counting(self.box.id))
        equal(command.get().state, "running")

    def stop_and_start(self):
        self.box.stop()
        with raises(errors.ConflictError):
            self.box.resume()
        self.box.start()
        assert not self.stand_in.is_counting(self.box.id)
        equal(self.box.process.run("test -s /tmp/count").exit_code, 0)

    def time_out(self):
        doomed = self.api.create()
        doomed.update_lifecycle_policy(timeout_seconds=1)
        eventually(lambda: doomed.id not in self.stand_in.states())
        kept = self.api.create(persistent=True)
        self.stand_in.control("expire")
        equal(self.stand_in.states(), {self.box.id: "stopped", kept.id: "paused"})
        self.stand_in.control("vanish")
        equal(self.api.get(kept.id).state, "destroyed")

    def store_secrets(self):
        for name in ("MODEL", "SPARE_1", "SPARE_2"):
            self.api.secrets.set(name, "real", allowed_domains=["Model.Test"])
        with raises(errors.SecretAlreadyExistsError):
            self.api.secrets.set("MODEL", "x", allowed_domains=["*"], if_not_exists=True)
        equal(list(self.api.secrets.get("MODEL").allowed_domains), ["model.test"])
        equal([each.name for each in self.api.secrets.iter()], ["MODEL", "SPARE_1", "SPARE_2"])
        self.api.secrets.delete("SPARE_1")
        equal(self.stand_in.state()["secrets"], ["MODEL", "SPARE_2"])

    def filter_egress_and_substitute_secrets(self):
        model = Model()
        for host in ("model.test", "other.test", "blocked.test"):
            self.stand_in.control("route", host=host, port=model.port)
        process = self.api.create(
            network_policy={"allow_domains": ["model.test", "other.test"]},
            secrets=[{"name": "MODEL", "env": "API_KEY"}],
        ).process
        # The model finishes only once its first line has come all the way through.
        events = process.start(model.call("model.test", "$API_KEY")).stream_logs()
        equal(next(events).frame.data, "real\n")
        model.release.set()
        equal(next(events).frame.data, "body")
        placeholder = process.run("echo $API_KEY").stdout
        assert placeholder.startswith("dtn_secret_")
        equal(process.run(model.call("other.test", "$API_KEY")).stdout, placeholder + "body")
        for host in ("blocked.test", "127.0.0.1"):
            equal(process.run(model.call(host, "$API_KEY")).stdout, "unreachable")

    def end_sandboxes_when_stdin_closes(self):
        self.api.create().process.run(START_COUNTER)
        self.client.close()
        self.stand_in.check_sandboxes_end_with_it(lambda process: process.stdin.close())
        equal(list(self.stand_in.folder.iterdir()), [])
