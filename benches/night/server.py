"""An HTTP server on loopback that gives each POST request to a function."""

import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .timeline import Timeline


@dataclass
class Response:
    status: int
    body: str
    headers: dict[str, str] = field(default_factory=dict)


def serve(routes: dict[str, Callable[[bytes], Response]], timeline: Timeline) -> int:
    """Serves these paths until the harness ends, and returns the port."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            route = routes.get(self.path.partition("?")[0])
            try:
                response = route(body) if route else Response(404, "")
            except Exception:
                timeline.errors.append(traceback.format_exc())
                response = Response(400, "The script has failed.")
            data = response.body.encode()
            try:
                self.send_response(response.status)
                for name, value in {**response.headers, "content-length": str(len(data))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)
            except ConnectionError:
                timeline.note("a client has gone before its answer")

        def log_message(self, format: str, *args: object) -> None:
            """Keeps the requests off the terminal."""

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port
