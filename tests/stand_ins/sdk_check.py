"""Drives a vendor's official SDK against its stand-in, with only loopback to talk to.

PYTHONPATH=target/test-tools/vendor-sdks python3 -B tests/stand_ins/sdk_check.py e2b
"""

import argparse
import fcntl
import importlib.util
import os
import shutil
import socket
import struct
import sys
import tempfile

from checking import StandIn

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def enter_new_network(vendor):
    # No other variable goes along: the SDKs read keys, URLs and proxies from them.
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in paths if path),
    }
    unshare = shutil.which("unshare") or sys.exit("unshare is missing: install util-linux")
    again = [sys.executable, "-B", os.path.abspath(__file__), vendor, "--in-namespace"]
    os.execve(unshare, [unshare, "--map-root-user", "--net", *again], env)


def require_only_loopback():
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"not importing the SDK: it could reach its vendor over {interfaces}")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vendor", choices=["e2b", "daytona"])
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.in_namespace:
        enter_new_network(options.vendor)
    require_only_loopback()
    if not importlib.util.find_spec(options.vendor):
        sys.exit(f"no {options.vendor} SDK: run scripts/setup and set PYTHONPATH, as --help shows")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = scratch
        os.chdir(scratch)  # Away from any .env file.
        with StandIn(options.vendor, scratch) as stand_in:
            checks = importlib.import_module(f"check_{options.vendor}").Checks(stand_in)
            for name, step in vars(type(checks)).items():
                if not name.startswith("_"):
                    step(checks)
                    print("ok", name.replace("_", " "), flush=True)


if __name__ == "__main__":
    main()
