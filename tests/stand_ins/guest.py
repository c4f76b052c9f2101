"""The first process of a `Machine`: it does, inside the sandbox, what the host asks.

Each request is one packet on the control socket, carrying a fresh stream socket for the
conversation and any further descriptors. When the control socket closes this process
exits, and the kernel ends everything else in its PID namespace.
"""

import errno
import json
import os
import select
import signal
import socket
import stat
import subprocess
import sys

# pid -> (the Popen, kept so that it does not reap behind our back; where to report)
children = {}


def send(channel, message, descriptors=()):
    try:
        socket.send_fds(channel, [json.dumps(message).encode() + b"\n"], descriptors)
    except OSError:
        pass  # The host stopped listening.


def spawn(channel, streams, argv, env, cwd):
    stdin, stdout, stderr = streams
    child = subprocess.Popen(
        argv,
        env=env,
        cwd=cwd,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    children[child.pid] = (child, channel.dup())
    send(channel, {"pid": child.pid})


def reap():
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if pid == 0:
            return
        if pid in children:
            child, channel = children.pop(pid)
            child.returncode = os.waitstatus_to_exitcode(status)
            send(channel, {"status": child.returncode})
            channel.close()


def kill(channel, _, pid, number):
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass
    send(channel, {})


def open_file(channel, _, path, write):
    if write:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if write else os.O_RDONLY
    # Without O_NONBLOCK a named pipe would stall every other request.
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o644)
    try:
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        os.set_blocking(descriptor, True)
        send(channel, {}, [descriptor])
    finally:
        os.close(descriptor)


def listen(channel, _, address, port):
    with socket.create_server((address, port), backlog=128) as listener:
        send(channel, {}, [listener.fileno()])


def usage(channel, _):
    ticks = pages = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except OSError:
            continue  # It exited meanwhile.
        ticks += sum(map(int, fields[11:15]))
        pages += int(fields[21])
    send(
        channel,
        {
            "cpu_seconds": ticks / os.sysconf("SC_CLK_TCK"),
            "memory_bytes": pages * os.sysconf("SC_PAGE_SIZE"),
        },
    )


OPERATIONS = {each.__name__: each for each in (spawn, kill, open_file, listen, usage)}


def answer(descriptors):
    with socket.socket(fileno=descriptors[0]) as channel:
        try:
            with channel.makefile("rb") as reader:
                request = json.loads(reader.readline())
            OPERATIONS[request.pop("operation")](channel, descriptors[1:], **request)
        except OSError as error:
            send(channel, {"error": [error.errno, error.strerror, error.filename]})
        except ValueError as error:
            send(channel, {"error": [errno.EINVAL, str(error), None]})
    for descriptor in descriptors[1:]:
        os.close(descriptor)


def main():
    # Freezing signals pid -1, which is safe only in a PID namespace of our own.
    if os.getpid() != 1:
        sys.exit("guest.py runs only as a sandbox's first process: use machine.Machine")
    control = socket.socket(fileno=int(sys.argv[1]))
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        ready, _, _ = select.select([control, woken], [], [])
        if woken in ready:
            os.read(woken, 4096)
            reap()
        if control in ready:
            packet, descriptors, _, _ = socket.recv_fds(control, 1, 4)
            if not packet:
                os._exit(0)
            answer(descriptors)


if __name__ == "__main__":
    main()
