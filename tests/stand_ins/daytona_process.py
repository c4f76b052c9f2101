"""A process as Daytona's toolbox keeps it: a record, and a log that replays from a cursor."""

import base64
import codecs
import json
import re
import secrets
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import islice

from machine import MachineDown
from process_io import Input, after, background, pump_output
from web import TICK, Refusal, rfc3339

# The real log is bounded too, at a size that is not documented.
LOG_BYTES = 64 << 20
DRAIN_SECONDS = 2
COMMENT_SECONDS = 5


class ToolboxProcess:
    def __init__(self, process, request, cwd):
        self.id = "proc_" + secrets.token_hex(8)
        self.input = Input(process)
        self.is_terminal = False
        self._process = process
        self._frames, self._dropped, self._bytes = deque(), 0, 0
        self._changed = threading.Condition()
        self._timed_out = False
        echoed = {name: value for name, value in request.items() if name != "env"}
        self._record = {
            "kind": "exec",
            "stdin": "closed",
            "keepLogs": "on_exit_ttl",
            **echoed,
            "id": self.id,
            "state": "running",
            "cwd": cwd,
            "pid": process.pid,
            "createdAt": rfc3339(time.time()),
            "startedAt": rfc3339(time.time()),
        }
        if self._record["stdin"] == "closed":
            self.input.close()
        if request.get("timeoutMs"):
            after(request["timeoutMs"] / 1000, self._time_out)
        background(self._finish, pump_output(process, self._append))

    def record(self):
        with self._changed:
            return {**self._record, "truncatedHead": self._dropped > 0}

    def outcome(self):
        return {k: v for k, v in self.record().items() if k in ("reason", "exitCode", "signal")}

    def wait(self, seconds):
        with self._changed:
            return self._changed.wait_for(lambda: self.is_terminal, seconds)

    def kill(self, number, group=False):
        if not self.is_terminal:
            with suppress(MachineDown):
                self._process.kill(number, group)

    def position(self, cursor):
        """How many frames come up to and including `cursor`."""
        found = re.fullmatch("c([0-9]+)", cursor or "c0")
        with self._changed:
            if not found or int(found[1]) > self._dropped + len(self._frames):
                raise Refusal(400, f"{cursor!r} is not a cursor of this log", "INVALID_CURSOR")
        return int(found[1])

    def page(self, position, limit, encoding):
        first, frames, is_last = self._read(position, limit)
        if 0 < position < first:
            raise Refusal(409, "the output at this cursor was dropped", "CURSOR_EXPIRED")
        return {
            "frames": list(map(_encoder(encoding), frames)),
            "nextCursor": f"c{first + len(frames)}",
            "eof": is_last,
            "truncatedHead": self._dropped > 0,
        }

    def follow(self, position, encoding):
        encode, last_comment = _encoder(encoding), time.monotonic()
        while True:
            first, frames, is_last = self._read(position, 16, wait=TICK)
            if first > position:
                warning = {"cursor": f"c{position}", "firstAvailableCursor": f"c{first + 1}"}
                yield _event("warning", {**warning, "message": "older output was dropped"})
            for frame in frames:
                yield _event("log", encode(frame))
            position = first + len(frames)
            if is_last:
                yield _event("state", {**self.record(), "cursor": f"c{position}"})
                yield _event("eof", {"cursor": f"c{position}"})
                return
            if time.monotonic() > last_comment + COMMENT_SECONDS:
                last_comment = time.monotonic()
                yield b": keepalive\n\n"
            yield b""

    def _read(self, position, limit, wait=0):
        with self._changed:
            self._changed.wait_for(
                lambda: self.is_terminal or position < self._dropped + len(self._frames), wait
            )
            skip = max(0, position - self._dropped)
            frames = list(islice(self._frames, skip, skip + limit))
            is_last = self.is_terminal and skip + len(frames) == len(self._frames)
            return self._dropped + skip, frames, is_last

    def _append(self, channel, data):
        with self._changed:
            if self.is_terminal:
                return
            cursor = f"c{self._dropped + len(self._frames) + 1}"
            frame = {"channel": channel, "cursor": cursor, "data": data}
            self._frames.append({**frame, "timestamp": time.time_ns() // 1_000_000})
            self._bytes += len(data)
            while self._bytes > LOG_BYTES:
                self._bytes -= len(self._frames.popleft()["data"])
                self._dropped += 1
            self._changed.notify_all()

    def _time_out(self):
        self._timed_out = True
        self.kill(signal.SIGKILL, group=True)

    def _finish(self, pumps):
        status = self._process.wait()
        outcome = {"reason": "exited", "exitCode": status}
        if status < 0:
            reason = "timed_out" if self._timed_out else "signaled"
            outcome = {"reason": reason, "signal": signal.Signals(-status).name}
        # A child that keeps the pipes open gets only this long.
        until = time.monotonic() + DRAIN_SECONDS
        for pump in pumps:
            pump.join(max(0, until - time.monotonic()))
        with self._changed:
            del self._record["pid"]
            self._record.update(outcome, state="terminal", exitedAt=rfc3339(time.time()))
            self.is_terminal = True
            self._changed.notify_all()
        self.input.close()


def _encoder(encoding):
    decoder = codecs.getincrementaldecoder("utf-8")
    decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}

    def encode(frame):
        if encoding == "base64":
            return {**frame, "data": base64.b64encode(frame["data"]).decode()}
        return {**frame, "data": decoders[frame["channel"]].decode(frame["data"])}

    return encode


def _event(name, data):
    return f"event: {name}\nid: {data['cursor']}\ndata: {json.dumps(data)}\n\n".encode()
