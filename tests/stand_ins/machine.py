"""A small Linux machine made of one bubblewrap sandbox, for stand-ins to run commands in.

    machine = Machine(folder)               # files live in `folder`
    machine.start()
    process = machine.spawn(["cat"])        # .stdin .stdout .stderr .kill() .wait()
    machine.open("/tmp/file", write=True)   # a path as seen from inside
    machine.freeze(); machine.thaw()
    machine.stop()                          # ends processes, keeps files
    machine.destroy()

Methods may be called from any thread. They raise `OSError` as the call inside did, or
`MachineDown`. A machine ends with the process that started it, however that ends.
"""

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UID = 1000
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]
# Not all of /etc: the host's git, pip and proxy settings must not leak in.
SHARED_SETTINGS = ["alternatives", "ld.so.cache", "os-release", "ssl/certs", "terminfo"]
EVERY_OTHER_PROCESS = -1


class MachineDown(OSError):
    def __init__(self):
        super().__init__(errno.EHOSTDOWN, "the machine is not running")


class Usage(NamedTuple):
    busy_cpus: float  # Averaged since the previous reading.
    memory_bytes: int
    disk_bytes: int
    disk_total_bytes: int


class Process:
    """A command in a machine. Its three streams are unbuffered binary pipes."""

    def __init__(self, machine, pid, channel, stdin, stdout, stderr):
        self.pid, self.stdin, self.stdout, self.stderr = pid, stdin, stdout, stderr
        self._machine, self._channel = machine, channel
        self._status = None
        self._waiting = threading.Lock()

    def kill(self, number=signal.SIGKILL, group=False):
        self._machine.kill(-self.pid if group else self.pid, number)

    def wait(self):
        """The exit code, or minus the signal that ended it."""
        with self._waiting:
            if self._status is None:
                try:
                    self._status = _receive(self._channel)[0]["status"]
                except MachineDown:
                    self._status = -signal.SIGKILL
                self._channel.close()
            return self._status


class Machine:
    def __init__(self, folder, user="user", hosts=None, writable=()):
        """`hosts` maps names to addresses; `writable` adds folders to tmp and home."""
        self.folder = Path(folder).absolute()
        self.user, self.home = user, f"/home/{user}"
        self._hosts = hosts or {}
        self._writable = ["/tmp", "/var/tmp", self.home, *writable]
        self._control = self._bubblewrap = None
        self._is_frozen = False

    def start(self):
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        python = os.path.realpath(shutil.which("python3", path=PATH) or sys.executable)
        with theirs:
            self._bubblewrap = subprocess.Popen(
                [shutil.which("bwrap") or "bwrap", *self._layout(python)]
                + [python, "-ISB", "/run/guest.py", str(theirs.fileno())],
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._control, self._is_frozen = control, False
        self._last_reading = (time.monotonic(), self._call("usage")[0]["cpu_seconds"])

    def stop(self):
        control, self._control = self._control, None
        if control:
            control.shutdown(socket.SHUT_RDWR)
            self._bubblewrap.wait()
            control.close()

    def destroy(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def freeze(self):
        self._is_frozen = True
        self.kill(EVERY_OTHER_PROCESS, signal.SIGSTOP)

    def thaw(self):
        self._is_frozen = False
        self.kill(EVERY_OTHER_PROCESS, signal.SIGCONT)

    def kill(self, pid, number):
        self._call("kill", pid=pid, number=number)

    def spawn(self, argv, env=None, cwd=None):
        env = {"PATH": PATH, "HOME": self.home, "USER": self.user, **(env or {})}
        stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
        theirs = [stdin[0], stdout[1], stderr[1]]
        ours = [open(stdin[1], "wb", 0), open(stdout[0], "rb", 0), open(stderr[0], "rb", 0)]
        try:
            channel = self._ask("spawn", theirs, argv=argv, env=env, cwd=cwd or self.home)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        process = Process(self, _receive(channel)[0]["pid"], channel, *ours)
        if self._is_frozen:  # It started while the machine was being frozen.
            process.kill(signal.SIGSTOP, group=True)
        return process

    def open(self, path, write=False):
        """Opens a file with the sandbox's view and rights. Writing creates its folders."""
        _, [descriptor] = self._call("open_file", path=path, write=write)
        return open(descriptor, "wb" if write else "rb")

    def listen(self, address, port):
        """A listening socket on the sandbox's loopback, for the host to accept from."""
        _, [descriptor] = self._call("listen", address=address, port=port)
        return socket.socket(fileno=descriptor)

    def usage(self):
        reading, _ = self._call("usage")
        (then, spent), now = self._last_reading, time.monotonic()
        self._last_reading = (now, reading["cpu_seconds"])
        disk = shutil.disk_usage(self.folder)
        busy = max(0.0, reading["cpu_seconds"] - spent) / (now - then)
        return Usage(busy, reading["memory_bytes"], disk.used, disk.total)

    def _ask(self, operation, descriptors=(), **arguments):
        control = self._control
        if not control:
            raise MachineDown
        channel, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(control, [b"?"], [theirs.fileno(), *descriptors])
            channel.sendall(json.dumps({"operation": operation, **arguments}).encode() + b"\n")
        except OSError as error:
            raise MachineDown from error
        return channel

    def _call(self, operation, **arguments):
        with self._ask(operation, **arguments) as channel:
            return _receive(channel)

    def _layout(self, python):
        # No --die-with-parent: it follows the starting thread, not the process.
        options = ["--unshare-all", "--unshare-user", "--as-pid-1", "--new-session"]
        options += ["--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL"]
        options += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for path in SYSTEM:
            if os.path.islink(path):
                options += ["--symlink", os.readlink(path), path]
            else:
                options += ["--ro-bind-try", path, path]
        if not python.startswith("/usr/"):
            options += ["--ro-bind", sys.base_prefix, sys.base_prefix]
        for name in SHARED_SETTINGS:
            options += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        for name, text in self._own_settings().items():
            file = self.folder / "etc" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            options += ["--ro-bind", file, f"/etc/{name}"]
        for path in self._writable:
            backing = self.folder / path.lstrip("/")
            backing.mkdir(parents=True, exist_ok=True)
            options += ["--bind", backing, path]
        options += ["--ro-bind", Path(__file__).absolute().with_name("guest.py"), "/run/guest.py"]
        return options + ["--remount-ro", "/", "--chdir", "/"]

    def _own_settings(self):
        hosts = {"localhost": "127.0.0.1", "sandbox": "127.0.0.1", **self._hosts}
        return {
            "hosts": "".join(f"{address} {name}\n" for name, address in hosts.items()),
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "passwd": f"{self.user}:x:{UID}:{UID}::{self.home}:/bin/bash\n",
            "group": f"{self.user}:x:{UID}:\n",
        }


def _receive(channel):
    """One line of JSON and its descriptors, leaving the next line unread."""
    line, descriptors = b"", []
    while not line.endswith(b"\n"):
        try:
            byte, attached, _, _ = socket.recv_fds(channel, 1, 1)
        except ConnectionError:
            byte = b""
        if not byte:
            raise MachineDown
        line += byte
        descriptors += attached
    message = json.loads(line)
    if "error" in message:
        raise OSError(*message["error"])
    return message, descriptors
