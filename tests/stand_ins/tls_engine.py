"""Puts the local Docker engine behind TLS on loopback, as `dockerd --tlsverify` would be.

Writes ca.pem, cert.pem and key.pem to the folder given, prints its port, and ends with its stdin.
"""

import asyncio
import contextlib
import os
import ssl
import subprocess
import sys

ENGINE = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")


def issue(certificate, key, subject, *more):
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    command = ["openssl", "req", "-x509", *new_key, "-subj", subject, "-out", certificate, *more]
    subprocess.run(command, check=True, capture_output=True)


def make_context():
    issue("ca.pem", "ca-key.pem", "/CN=test authority")
    leaf = ["-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:false"]
    issue("server.pem", "server-key.pem", "/CN=engine", *leaf, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("cert.pem", "key.pem", "/CN=client", *leaf)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    context.load_cert_chain("server.pem", "server-key.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    return context


async def pour(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def carry(reader, writer):
    from_engine, to_engine = await asyncio.open_unix_connection(ENGINE)
    await asyncio.gather(pour(reader, to_engine), pour(from_engine, writer))


async def main():
    os.chdir(sys.argv[1])
    server = await asyncio.start_server(carry, "127.0.0.1", 0, ssl=make_context())
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


asyncio.run(main())
