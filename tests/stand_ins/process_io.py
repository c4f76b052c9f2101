"""Moves bytes to and from a process's pipes."""

import threading

from web import BLOCK


def background(job, *arguments):
    thread = threading.Thread(target=job, args=arguments, daemon=True)
    thread.start()
    return thread


def after(seconds, job, *arguments):
    timer = threading.Timer(seconds, job, arguments)
    timer.daemon = True
    timer.start()
    return timer


def pump_output(process, deliver):
    """Calls `deliver(channel, data)` from two threads, which end with their pipes."""

    def pump(channel):
        with getattr(process, channel) as pipe:
            while data := pipe.read(BLOCK):
                deliver(channel, data)

    return [background(pump, channel) for channel in ("stdout", "stderr")]


class Input:
    """A process's standard input, safe to share between requests."""

    def __init__(self, process):
        self._pipe, self._lock = process.stdin, threading.Lock()

    def write(self, data):
        """Blocks until the process has taken it all. False if the pipe is closed."""
        with self._lock:
            rest = memoryview(data)
            try:
                while rest:
                    rest = rest[self._pipe.write(rest) :]
            except (BrokenPipeError, ValueError):
                return False
            return not self._pipe.closed

    def close(self):
        with self._lock:
            self._pipe.close()
