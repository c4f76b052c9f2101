"""Wraps the project's check so that each run of it is counted and timed, and some fail."""

import threading

from .server import Response, serve
from .timeline import Span, Timeline

# Of so many checks that pass, one is made to fail.
FLAKE_INTERVAL = 9


class FlakyCheck:
    def __init__(self, command: str, timeline: Timeline) -> None:
        self.timeline = timeline
        self.lock = threading.Lock()
        self.spans: list[Span] = []
        self.passes = 0
        self.port = serve({"/begin": self.begin, "/end": self.end}, timeline)
        curl = f"curl -sS --noproxy localhost localhost:{self.port}"
        self.command = (
            f'id=$({curl}/begin -d ""); ({command}); exit "$({curl}/end -d "$id $?" || echo 1)"'
        )

    def begin(self, _body: bytes) -> Response:
        with self.lock:
            self.spans.append(self.timeline.begin("check"))
            return Response(200, str(len(self.spans) - 1))

    def end(self, body: bytes) -> Response:
        """Takes a check's number and exit status, and answers with the status to exit with."""
        number, status = map(int, body.split())
        with self.lock:
            self.spans[number].close()
            if status != 0:
                self.timeline.count("checks that truly failed")
                return Response(200, str(status))
            self.passes += 1
            if self.passes % FLAKE_INTERVAL == 0:
                self.timeline.count("checks that were made to fail")
                return Response(200, "1")
        return Response(200, "0")
