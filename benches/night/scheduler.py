"""Runs `git pcc work` through kills, a usage limit and an outage, until it ends by itself."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .machine import HarnessError, Machine
from .model import Model
from .timeline import Timeline

KILLS = 3
LIMIT_SECONDS = 20
OUTAGE_SECONDS = 15
POLL_SECONDS = 0.1


@dataclass
class Disturbance:
    description: str
    # It happens at the first moment that suits it, once this share of the tasks has landed.
    progress: float
    is_the_moment: Callable[[], bool]
    happen: Callable[[], None]


class Scheduler:
    def __init__(self, machine: Machine, model: Model, timeline: Timeline) -> None:
        self.machine = machine
        self.model = model
        self.timeline = timeline
        self.process: subprocess.Popen[bytes]
        self.started_at = 0.0
        self.cpu_seconds = 0.0
        self.landed = 0
        self.has_just_landed = False

    def work(self, arguments: list[str], timeout: float) -> int:
        """Returns the exit status of the last `git pcc work`."""
        pending = [
            Disturbance("a kill in an agent's run", 0.1, lambda: self.is_busy("agent"), self.kill),
            Disturbance("a usage limit", 0.25, lambda: self.is_busy("agent"), self.begin_limit),
            Disturbance("a kill in a check", 0.4, lambda: self.is_busy("check"), self.kill),
            Disturbance("an outage", 0.55, lambda: self.is_busy("agent"), self.begin_outage),
            Disturbance("a kill in a landing", 0.7, lambda: self.has_just_landed, self.kill),
        ]
        history = self.model.history
        reflog = self.machine.checkout / ".git/logs/refs/heads/main"
        reflog_size = 0
        deadline = time.time() + timeout
        self.start(arguments)
        try:
            while not self.has_ended():
                if time.time() > deadline:
                    raise HarnessError(f"the night outlasted --timeout; see {self.machine.logs}")
                landed_before = self.landed
                if reflog.stat().st_size != reflog_size:
                    reflog_size = reflog.stat().st_size
                    self.landed = len(history.landed_in("main"))
                self.has_just_landed = self.landed > landed_before
                progress = self.landed / len(history.changes)
                if pending and progress >= pending[0].progress and pending[0].is_the_moment():
                    disturbance = pending.pop(0)
                    self.timeline.note(f"{disturbance.description}, with {self.landed} landed")
                    disturbance.happen()
                time.sleep(POLL_SECONDS)
        finally:
            status = self.end()
        return status

    def start(self, arguments: list[str]) -> None:
        self.started_at = time.time()
        with (self.machine.logs / "work.log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.machine.git_pcc, "work", *arguments],
                cwd=self.machine.checkout,
                env=self.machine.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def has_ended(self) -> bool:
        """Leaves an ended process unreaped, so that its CPU time can still be read."""
        return (
            os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        )

    def end(self) -> int:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = fields[11:13]
        self.cpu_seconds += (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
        os.kill(self.process.pid, signal.SIGKILL)
        return self.process.wait()

    def is_busy(self, kind: str) -> bool:
        """Whether this scheduler has an agent that is past its first turn, or a running check."""
        spans = [span for span in self.timeline.of_kind(kind) if span.start > self.started_at]
        return any(
            span.is_open
            and time.time() - span.end < 2
            and (kind == "check" or span.end > span.start + 2)
            for span in spans
        )

    def kill(self) -> None:
        self.end()
        self.timeline.count("kills")
        self.start([])

    def begin_limit(self) -> None:
        self.model.limit_ends_at = int(self.timeline.begin("wait", LIMIT_SECONDS).end)

    def begin_outage(self) -> None:
        self.model.outage_ends_at = self.timeline.begin("wait", OUTAGE_SECONDS).end
