"""Serves a stand-in for a sandbox vendor on loopback until standard input closes."""

import argparse
import json
import os
import resource
import sys
import threading
from pathlib import Path
from socketserver import ThreadingTCPServer

from control import Control
from daytona_api import Daytona
from e2b_api import E2B
from web import Handler

VENDORS = {"e2b": E2B, "daytona": Daytona}


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendor", choices=VENDORS)
    parser.add_argument("--dir", type=Path, required=True, help="for the sandboxes' files")
    parser.add_argument("--key", required=True, help="the only API key to accept")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))

    server = Server(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_address[1]}"
    fleet = VENDORS[options.vendor](options.dir, options.key, url)
    server.answer = Control(fleet).answer
    for job in (server.serve_forever, fleet.enforce_deadlines):
        threading.Thread(target=job, daemon=True).start()
    print(json.dumps({"url": url}), flush=True)

    sys.stdin.buffer.read()
    with fleet.lock:
        fleet.delete_all()
        os._exit(0)  # Threads are still blocked on their connections.


if __name__ == "__main__":
    main()
