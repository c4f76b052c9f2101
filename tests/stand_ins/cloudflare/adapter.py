"""Lends one `Machine` to node, over JSON lines on stdin and stdout. It ends with stdin.

Node cannot receive descriptors, so it reopens a command's pipes through /proc and then
asks for ours to be closed.
"""

import contextlib
import json
import os
import shutil
import socket
import ssl
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).absolute().parent.parent))
from machine import Machine  # noqa: E402

CA_FILE = Path("etc/cloudflare/certs/cloudflare-containers-ca.crt")
printing = threading.Lock()


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def relay(inside, port):
    with inside, socket.create_connection(("127.0.0.1", port)) as outside:
        in_background(copy, inside, outside)
        copy(outside, inside)


def relay_all(listener, port):
    while True:
        in_background(relay, listener.accept()[0], port)


class Operations:
    def __init__(self, machine):
        self.machine, self.processes = machine, {}

    def spawn(self, argv, env):
        # The image's user has no home to write to.
        process = self.machine.spawn(argv, {"HOME": "/", **env}, cwd="/")
        self.processes[process.pid] = process
        streams = (process.stdin, process.stdout, process.stderr)
        paths = [f"/proc/{os.getpid()}/fd/{stream.fileno()}" for stream in streams]
        return {"pid": process.pid, "paths": paths}

    def hand_over_and_wait(self, pid):
        process = self.processes.pop(pid)
        for stream in (process.stdin, process.stdout, process.stderr):
            stream.close()
        status = process.wait()
        return status if status >= 0 else 128 - status

    def kill(self, pid, number):
        self.machine.kill(pid, number)

    def name(self, host):
        with open(self.machine.folder / "etc/hosts", "a") as hosts:
            hosts.write(f"127.0.0.1 {host}\n")

    def forward(self, inside, outside):
        in_background(relay_all, self.machine.listen("127.0.0.1", inside), outside)


def answer(operations, request):
    reply = {"id": request["id"]}
    try:
        reply["result"] = getattr(operations, request["operation"])(*request["arguments"])
    except OSError as error:
        reply["error"] = str(error)
    with printing:
        print(json.dumps(reply), flush=True)


def main():
    machine = Machine(sys.argv[1], writable=[f"/{CA_FILE.parent}"])
    machine.start()
    # No TLS is spoken here, but programs complain of a CA file that they cannot load.
    if certificates := ssl.get_default_verify_paths().cafile:
        shutil.copy(certificates, machine.folder / CA_FILE)
    operations = Operations(machine)
    for line in sys.stdin:
        in_background(answer, operations, json.loads(line))
    machine.destroy()
    # Threads that are still answering would trip an orderly shutdown.
    os._exit(0)


if __name__ == "__main__":
    main()
