"""A process as envd keeps it: output goes to whoever listens now, and is otherwise lost."""

import base64
import queue
import signal
import threading
import time
from contextlib import suppress

from machine import MachineDown
from process_io import Input, background, pump_output
from web import TICK


class EnvdProcess:
    def __init__(self, process, config, tag):
        self.pid, self.config, self.tag = process.pid, config, tag
        self.input = Input(process)
        self.end = self.ended_at = None
        self._process = process
        self._listeners = []
        self._lock = threading.Lock()
        self._signalled = False

    def watch(self):
        """Starts reading. Call it after the first `listen`, or early output is lost."""
        background(self._finish, pump_output(self._process, self._output))

    def listen(self):
        listener = queue.Queue(16)
        with self._lock:
            if self.end:
                listener.put({"end": self.end})
            else:
                self._listeners.append(listener)
        return listener

    def leave(self, listener):
        with self._lock, suppress(ValueError):
            self._listeners.remove(listener)

    def kill(self, number):
        self._signalled = True
        with suppress(MachineDown):
            self._process.kill(number)  # Only the process itself, not its group.

    def _output(self, channel, data):
        if self._listeners:
            self._publish({"data": {channel: base64.b64encode(data).decode()}})

    def _publish(self, event):
        for listener in list(self._listeners):
            while listener in self._listeners:
                with suppress(queue.Full):
                    listener.put(event, timeout=TICK)
                    break

    def _finish(self, pumps):
        status = self._process.wait()
        # A child that holds the pipes open holds back the end too, until a signal.
        for pump in pumps:
            pump.join(TICK)
            while pump.is_alive() and not self._signalled:
                pump.join(TICK)
        with self._lock:
            self.ended_at, self.end = time.time(), _end_event(status)
        self._publish({"end": self.end})
        self.input.close()


def _end_event(status):
    # Protobuf's JSON leaves out zero and false.
    if status < 0:
        text = f"signal: {signal.strsignal(-status).lower()}"
        return {"exitCode": -1, "status": text, "error": text}
    text = f"exit status {status}"
    failure = {"exitCode": status, "error": text} if status else {}
    return {"exited": True, "status": text, **failure}
