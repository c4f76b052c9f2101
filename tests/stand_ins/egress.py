"""The only way out of a sandbox: a relay to one routed host, under the sandbox's policy."""

import http.client
import ipaddress
import socket
import threading
from contextlib import suppress

from web import BLOCK, Handler, Reply

# Where every routed host is said to live, for policies written as address ranges.
PUBLIC_ADDRESS = ipaddress.ip_address("203.0.113.1")
HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "expect", "upgrade"}


def matches_domain(host, patterns):
    return any(
        host == pattern or (pattern.startswith("*") and host.endswith(pattern[1:]))
        for pattern in map(str.lower, patterns)
    )


def parse_network(text, strict=False):
    try:
        return ipaddress.ip_network(text, strict)
    except ValueError:
        return None


def covers_routed_hosts(entries):
    return any(PUBLIC_ADDRESS in (parse_network(entry) or ()) for entry in entries)


class Relay:
    def __init__(self, sandbox, host, address, port):
        self._sandbox, self._host, self._port = sandbox, host, port
        self._listener = sandbox.machine.listen(address, port)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with self._listener, suppress(OSError):
            while True:
                accepted = self._listener.accept()
                threading.Thread(target=self._serve, args=accepted, daemon=True).start()

    def _serve(self, connection, peer):
        with connection:
            Handler(connection, peer, self)

    def answer(self, request):
        named = request.headers.get("Host", "").partition(":")[0].lower()
        if named != self._host or not self._sandbox.may_reach(self._host):
            raise ConnectionError("a firewall drops the connection without a word")
        self._sandbox.track(request)
        headers = [item for item in request.headers.items() if item[0].lower() not in HOP_BY_HOP]
        chunked = "Transfer-Encoding" in request.headers
        upstream = http.client.HTTPConnection("127.0.0.1", self._port)
        upstream.putrequest(
            request.method, request.target, skip_host=True, skip_accept_encoding=True
        )
        for name, value in self._sandbox.outgoing_headers(self._host, headers):
            upstream.putheader(name, value)
        if chunked:
            upstream.putheader("Transfer-Encoding", "chunked")
        upstream.endheaders(request.blocks, encode_chunked=chunked)
        response = upstream.getresponse()
        passed = {k: v for k, v in response.getheaders() if k.lower() not in HOP_BY_HOP}
        return Reply(response.status, None, passed, _body(response), upstream.close)


def _body(response):
    with response:
        try:
            yield from iter(lambda: response.read1(BLOCK), b"")
        except http.client.IncompleteRead as error:
            raise ConnectionError("the host's answer broke off") from error
        if response.length:
            raise ConnectionError("the host's answer broke off")
